//! `*`: the columns that it gives, which have no metadata columns and one copy of each merged key.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, ObjectNamePart, ReplaceSelectItem, SelectItem,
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
        let mut columns = scope.inputs.iter().flat_map(Input::shown).cloned().collect_vec();
        if let Some(Qualifier::ObjectName(name)) = qualifier {
            let mut parts = names::parts(name);
            let positions = scope.inputs_named(&parts);
            columns = positions.iter().flat_map(|&at| scope.inputs[at].columns.clone()).collect();
            if let Some(&position) = positions.first() {
                scope.respell_qualifier(position, &mut parts);
                *name = parts.into();
            }
        }

        let respell = |ident: &mut Ident, columns: &[Column]| -> Result<()> {
            if let Some(name) = names::find(ident, columns.iter().map(Column::name))? {
                *ident = names::exact(name, ident.span);
            }
            Ok(())
        };
        for ident in left_out(options) {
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

/// The names after EXCLUDE and EXCEPT.
fn left_out(options: &mut WildcardAdditionalOptions) -> Vec<&mut Ident> {
    let excluded = match &mut options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &mut [],
    };
    let excluded = excluded.iter_mut().flat_map(|name| &mut name.0).filter_map(|part| match part {
        ObjectNamePart::Identifier(ident) => Some(ident),
        ObjectNamePart::Function(_) => None,
    });
    let excepted = options.opt_except.iter_mut().flat_map(|except| {
        [&mut except.first_element].into_iter().chain(&mut except.additional_elements)
    });
    excluded.chain(excepted).collect()
}

/// The item of a select list that gives a column, or the value of a merged key, under its name.
pub(super) fn key_item(expr: Expr, name: &str) -> SelectItem {
    match &expr {
        Expr::Function(_) => {
            SelectItem::ExprWithAlias { expr, alias: names::exact(name, Span::empty()) }
        }
        _ => SelectItem::UnnamedExpr(expr),
    }
}

/// Keeps out of each wildcard the copies of merged keys, and the metadata columns that the query turned out to use.
pub(super) fn narrow(items: &mut Vec<SelectItem>, scope: &Scope) -> Result<()> {
    let used: Vec<&str> = scope.inputs.iter().flat_map(metadata_column_names).collect();
    let has_keys = scope.inputs.iter().any(|input| input.key.is_some());
    if used.is_empty() && !has_keys {
        return Ok(());
    }
    // `* EXCLUDE` needs names that only one table has.
    let mut stored = scope.inputs.iter().flat_map(|input| &input.columns).map(Column::name);
    let shared = has_keys || !used.iter().all_unique() || stored.any(|name| used.contains(&name));
    for item in std::mem::take(items) {
        match item {
            SelectItem::Wildcard(options) if !shared => {
                items.push(SelectItem::Wildcard(exclude(options, &used)))
            }
            SelectItem::Wildcard(options) => items.extend(table_by_table(options, scope)?),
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

/// Writes `*` as `a.*, b.*`, each with its share of the options.
fn table_by_table(
    mut options: WildcardAdditionalOptions,
    scope: &Scope,
) -> Result<Vec<SelectItem>> {
    let left_out = left_out(&mut options).into_iter().map(|name| name.clone()).collect_vec();
    let replaced = options.opt_replace.iter().flat_map(|replace| &replace.items).collect_vec();
    for name in left_out.iter().chain(replaced.iter().map(|item| &item.column_name)) {
        names::require(
            "column",
            name,
            scope.inputs.iter().flat_map(Input::shown).map(Column::name),
        )?;
    }
    let mut items = Vec::new();
    for input in &scope.inputs {
        let left_out = left_out.iter().map(|name| &*name.value).filter(|name| input.shows(name));
        let hidden = left_out.chain(input.merged.iter().map(String::as_str)).collect_vec();
        let replaced = replaced.iter().filter(|item| input.shows(&item.column_name.value));
        let replaced = replaced.map(|&item| item.clone()).collect_vec();
        match (&input.key, replaced.first()) {
            (Some(_), _) if !hidden.is_empty() => {}
            (Some(_), Some(item)) => items.push(SelectItem::ExprWithAlias {
                expr: item.expr.clone(),
                alias: item.column_name.clone(),
            }),
            (Some(key), None) => items.push(key_item(key.clone(), input.columns[0].name())),
            (None, _) if input.qualifier.is_empty() => {
                let message = "* needs a name for each table here, so give the subquery an alias";
                return Err(error_at(options.wildcard_token.0.span, message));
            }
            (None, _) => {
                let name = input.qualifier.iter().map(|part| names::exact(part, Span::empty()));
                let own = WildcardAdditionalOptions {
                    wildcard_token: options.wildcard_token.clone(),
                    opt_replace: (!replaced.is_empty())
                        .then_some(ReplaceSelectItem { items: replaced }),
                    ..Default::default()
                };
                let hidden = hidden.into_iter().chain(metadata_column_names(input)).collect_vec();
                let name = Qualifier::ObjectName(name.collect_vec().into());
                items.push(SelectItem::QualifiedWildcard(name, exclude(own, &hidden)));
            }
        }
    }
    Ok(items)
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
