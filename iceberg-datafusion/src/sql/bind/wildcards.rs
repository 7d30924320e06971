//! `*`: the columns that it gives, and keeping metadata columns out of it.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, ObjectName, ObjectNamePart, SelectItem,
    SelectItemQualifiedWildcardKind as Qualifier, WildcardAdditionalOptions,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use itertools::Itertools;

use super::scope::{Column, Input, Scope};
use super::{Binder, refuse};
use crate::sql::error::error_at;
use crate::sql::names;

impl Binder {
    /// Binds `*` or `qualifier.*`, and gives its columns.
    pub(super) fn wildcard(
        &mut self,
        qualifier: Option<&mut Qualifier>,
        options: &mut WildcardAdditionalOptions,
    ) -> Result<Vec<Column>> {
        refuse(options.opt_ilike.is_some(), "ILIKE after *")?;
        refuse(options.opt_alias.is_some(), "an alias for *")?;
        let scope = self.scope();
        let mut positions = scope.inputs_named(&[]);
        if let Some(Qualifier::ObjectName(name)) = qualifier {
            let mut parts = names::parts(name);
            positions = scope.inputs_named(&parts);
            if let Some(&position) = positions.first() {
                scope.respell_qualifier(position, &mut parts);
                *name = parts.into();
            }
        }
        let mut columns: Vec<Column> =
            positions.iter().flat_map(|&at| scope.inputs[at].columns.clone()).collect();

        let respell = |ident: &mut Ident, columns: &[Column]| -> Result<()> {
            if let Some(name) = names::find(ident, columns.iter().map(Column::name))? {
                *ident = names::exact(name, ident.span);
            }
            Ok(())
        };
        let mut left_out: Vec<&mut Ident> = Vec::new();
        let excluded = match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &mut [],
        };
        left_out.extend(excluded.iter_mut().flat_map(|name| &mut name.0).filter_map(|part| {
            match part {
                ObjectNamePart::Identifier(ident) => Some(ident),
                ObjectNamePart::Function(_) => None,
            }
        }));
        if let Some(except) = &mut options.opt_except {
            left_out.extend(
                [&mut except.first_element].into_iter().chain(&mut except.additional_elements),
            );
        }
        for ident in left_out {
            respell(ident, &columns)?;
            columns.retain(|column| column.name != ident.value);
        }
        for replacement in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items) {
            respell(&mut replacement.column_name, &columns)?;
            self.exprs(&mut replacement.expr)?;
            let replaced =
                columns.iter_mut().filter(|column| column.name == replacement.column_name.value);
            replaced.for_each(|column| column.data_type = None);
        }
        Ok(columns)
    }
}

/// Excludes from each wildcard the metadata columns that the query turned out to use.
pub(super) fn hide_metadata_columns(
    items: &mut Vec<SelectItem>,
    scope: &Scope,
    merges_columns: bool,
) -> Result<()> {
    let used: Vec<&str> = scope.inputs.iter().flat_map(metadata_column_names).collect();
    if used.is_empty() {
        return Ok(());
    }
    // `* EXCLUDE` needs names that only one table has.
    let stored = scope.inputs.iter().flat_map(|input| &input.columns).map(Column::name);
    let shared = !used.iter().all_unique() || stored.into_iter().any(|name| used.contains(&name));
    for item in std::mem::take(items) {
        match item {
            SelectItem::Wildcard(options) if !shared => {
                items.push(SelectItem::Wildcard(exclude(options, &used)))
            }
            SelectItem::Wildcard(options) => {
                let plain = WildcardAdditionalOptions {
                    wildcard_token: options.wildcard_token.clone(),
                    ..Default::default()
                };
                if merges_columns
                    || options != plain
                    || scope.inputs.iter().any(|input| input.qualifier.is_empty())
                {
                    let message = "several tables here have the same metadata column, so write table.* instead of *";
                    return Err(error_at(options.wildcard_token.0.span, message));
                }
                items.extend(scope.inputs.iter().map(|input| {
                    let name: Vec<Ident> = input
                        .qualifier
                        .iter()
                        .map(|part| names::exact(part, Span::empty()))
                        .collect();
                    let hidden: Vec<&str> = metadata_column_names(input).collect();
                    SelectItem::QualifiedWildcard(
                        Qualifier::ObjectName(name.into()),
                        exclude(plain.clone(), &hidden),
                    )
                }));
            }
            SelectItem::QualifiedWildcard(Qualifier::ObjectName(name), options) => {
                let inputs = scope.inputs_named(&names::parts(&name));
                let hidden: Vec<&str> = inputs
                    .iter()
                    .flat_map(|&at| metadata_column_names(&scope.inputs[at]))
                    .collect();
                items.push(SelectItem::QualifiedWildcard(
                    Qualifier::ObjectName(name),
                    exclude(options, &hidden),
                ));
            }
            other => items.push(other),
        }
    }
    Ok(())
}

fn metadata_column_names(input: &Input) -> impl Iterator<Item = &str> {
    input.metadata_columns.iter().map(|column| column.name())
}

fn exclude(mut options: WildcardAdditionalOptions, columns: &[&str]) -> WildcardAdditionalOptions {
    let mut excluded = match options.opt_exclude.take() {
        Some(ExcludeSelectItem::Single(name)) => vec![name],
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => Vec::new(),
    };
    excluded.extend(
        columns.iter().map(|name| ObjectName::from(vec![names::exact(*name, Span::empty())])),
    );
    options.opt_exclude = (!excluded.is_empty()).then_some(ExcludeSelectItem::Multiple(excluded));
    options
}
