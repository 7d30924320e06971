//! The select list: its items, their names, and `*`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, TableReference};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, ExcludeSelectItem, Ident, RenameSelectItem, SelectItem,
    SelectItemQualifiedWildcardKind as Qualifier, Value, WildcardAdditionalOptions,
};
use icesql_functions::type_name;
use itertools::Itertools;

use super::columns::{Binding, Visibility};
use super::scope::Scope;
use super::{Binder, refuse, unnest};
use crate::error::error_at;
use crate::names;

/// One column of a select list.
#[derive(Clone)]
pub(super) struct Output {
    /// That of a column which is selected as it is.
    pub(super) table: Option<TableReference>,
    pub(super) name: String,
    pub(super) expr: Expr,
}

impl From<&Binding> for Output {
    fn from(column: &Binding) -> Self {
        Self { table: column.table.clone(), name: column.name.clone(), expr: column.expr() }
    }
}

impl Binder<'_> {
    pub(super) fn outputs(&mut self, items: Vec<SelectItem>, scope: &Scope) -> Result<Vec<Output>> {
        let (mut outputs, mut generators) = (Vec::new(), 0);
        for item in items {
            let (expr, aliases) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, Vec::new()),
                SelectItem::ExprWithAlias { expr, alias } => (expr, vec![alias]),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases),
                SelectItem::Wildcard(options) => {
                    outputs.extend(self.wildcard(&[], options, scope)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(Qualifier::ObjectName(table), options) => {
                    outputs.extend(self.wildcard(&names::parts(&table), options, scope)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(Qualifier::Expr(row), options) => {
                    outputs.extend(self.fields(row, options, scope)?);
                    continue;
                }
            };
            let mut columns = match self.generator_in(&expr) {
                Some(generator) => {
                    generators += 1;
                    refuse(
                        generators > 1,
                        "a second explode in one select list (write LATERAL VIEW)",
                    )?;
                    self.generate(&generator, false, scope)?
                }
                None => {
                    let output = match aliases.first() {
                        Some(alias) => Output {
                            table: None,
                            name: alias.value.clone(),
                            expr: self.expr(expr, scope)?,
                        },
                        None => self.named_expr(expr, scope)?,
                    };
                    let is_whole = aliases.len() == 1;
                    let columns = unnest::struct_fields(output.clone(), &scope.schema)?;
                    // The fields of an unnested struct keep their names under one alias.
                    if is_whole && columns.iter().any(|column| column.expr != output.expr) {
                        outputs.extend(columns);
                        continue;
                    }
                    columns
                }
            };
            if !aliases.is_empty() && aliases.len() != columns.len() {
                let message = format!(
                    "this item gives {} columns, but has {} aliases",
                    columns.len(),
                    aliases.len()
                );
                return Err(error_at(names::span(&aliases), message));
            }
            for (column, alias) in columns.iter_mut().zip(aliases) {
                column.name = alias.value;
                scope.aliases.borrow_mut().push(column.clone());
            }
            outputs.extend(columns);
        }
        Ok(outputs)
    }

    /// The columns of `row.*`, where that is a struct.
    fn fields(
        &mut self,
        row: ast::Expr,
        options: WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Output>> {
        let (Output { name, expr, .. }, data_type) = self.typed_expr(row, scope)?;
        let DataType::Struct(fields) = &data_type else {
            return Err(error_at(
                options.wildcard_token.0.span,
                format!("{name} is {}, which has no fields", type_name(&data_type)),
            ));
        };
        // They are chosen as the columns of a table are.
        let bindings = fields.iter().map(|field| {
            Binding::new(None, field.name().clone(), Column::new_unqualified(field.name()))
        });
        let bindings = bindings.collect_vec();
        let value = |field: &Binding| Output {
            expr: get_field(expr.clone(), field.name.as_str()),
            ..field.into()
        };
        fields.iter().try_for_each(|_| self.count_copied(&expr))?;
        self.chosen(bindings.iter().collect(), options, scope, value)
    }

    /// The columns of `*` or `table.*`.
    fn wildcard(
        &mut self,
        table: &[Ident],
        options: WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Output>> {
        let mut columns = scope.columns_of(table);
        if columns.is_empty() && !table.is_empty() {
            if self.resolve(table, scope, false, false).is_err() {
                return Err(self.unknown_table("table or alias", table, scope));
            }
            return self.fields(ast::Expr::CompoundIdentifier(table.to_vec()), options, scope);
        }
        columns.retain(|column| column.visibility != Visibility::Hidden);
        self.chosen(columns, options, scope, |column| column.into())
    }

    /// Applies what follows a `*`, such as EXCLUDE and REPLACE.
    fn chosen(
        &mut self,
        mut columns: Vec<&Binding>,
        options: WildcardAdditionalOptions,
        scope: &Scope,
        output: impl Fn(&Binding) -> Output,
    ) -> Result<Vec<Output>> {
        let WildcardAdditionalOptions {
            wildcard_token,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        refuse(opt_ilike.is_some(), "ILIKE after *")?;

        refuse(opt_alias.is_some(), "an alias for *")?;
        let excluded = match opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![name],
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => Vec::new(),
        };
        let excepted = opt_except.into_iter().flat_map(|except| {
            [except.first_element].into_iter().chain(except.additional_elements)
        });
        for name in excluded.iter().map(names::parts).chain(excepted.map(|name| vec![name])) {
            let Some((name, own_table)) = name.split_last() else { continue };
            let of_table = scope.columns_of(own_table);
            let is_of_table = |column: &Binding| {
                own_table.is_empty() || of_table.iter().any(|it| it.column == column.column)
            };
            let known = columns.iter().copied().filter(|column| is_of_table(column));
            let name = names::require("column", name, known.map(|column| column.name.as_str()))?;
            columns.retain(|column| column.name != name || !is_of_table(column));
        }
        if columns.is_empty() {
            return Err(error_at(wildcard_token.0.span, "* gives no column here"));
        }

        let mut outputs = columns.iter().map(|&column| output(column)).collect_vec();
        for item in opt_replace.into_iter().flat_map(|replace| replace.items) {
            let known = columns.iter().map(|column| column.name.as_str());
            let name = names::require("column", &item.column_name, known)?;
            let expr = self.expr(item.expr, scope)?;
            for output in outputs.iter_mut().filter(|output| output.name == name) {
                (output.table, output.expr) = (None, expr.clone());
            }
        }
        let renames = match opt_rename {
            Some(RenameSelectItem::Single(rename)) => vec![rename],
            Some(RenameSelectItem::Multiple(renames)) => renames,
            None => Vec::new(),
        };
        for rename in renames {
            let name = names::require(
                "column",
                &rename.ident,
                columns.iter().map(|column| column.name.as_str()),
            )?;
            for (output, _) in
                outputs.iter_mut().zip(&columns).filter(|(_, column)| column.name == name)
            {
                (output.table, output.name) = (None, rename.alias.value.clone());
            }
        }
        Ok(outputs)
    }
}

/// The output that a number stands for in `clause`, if `key` is a number.
pub(super) fn at_position<'s>(
    key: &ast::Expr,
    clause: &str,
    scope: &'s Scope,
) -> Result<Option<&'s Output>> {
    let ast::Expr::Value(value) = key else { return Ok(None) };
    let Value::Number(digits, _) = &value.value else { return Ok(None) };
    let index = digits.parse::<usize>().ok().and_then(|position| position.checked_sub(1));
    index.and_then(|index| scope.outputs.get(index)).map(Some).ok_or_else(|| {
        let count = scope.outputs.len();
        let message =
            format!("{clause} {digits} is not a position in the select list, 1 to {count}");
        error_at(value.span, message)
    })
}
