//! The select list: its items, their names, and `*`.

use datafusion::common::TableReference;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, ExcludeSelectItem, Ident, SelectItem, SelectItemQualifiedWildcardKind as Qualifier,
    Value, WildcardAdditionalOptions,
};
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
        let mut outputs = Vec::new();
        for item in items {
            let output = match item {
                SelectItem::UnnamedExpr(expr) => self.named_expr(expr, scope)?,
                SelectItem::ExprWithAlias { expr, alias } => {
                    Output { table: None, name: alias.value, expr: self.expr(expr, scope)? }
                }
                SelectItem::Wildcard(options) => {
                    outputs.extend(self.wildcard(&[], options, scope)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(Qualifier::ObjectName(table), options) => {
                    outputs.extend(self.wildcard(&names::parts(&table), options, scope)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(Qualifier::Expr(_), _) => {
                    return refuse(true, "* after an expression").map(|()| outputs);
                }
                SelectItem::ExprWithAliases { .. } => {
                    return refuse(true, "a list of aliases for one item").map(|()| outputs);
                }
            };
            outputs.extend(unnest::struct_fields(output, &scope.schema)?);
        }
        Ok(outputs)
    }

    /// The columns of `*` or `table.*`.
    fn wildcard(
        &mut self,
        table: &[Ident],
        options: WildcardAdditionalOptions,
        scope: &Scope,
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
        refuse(opt_rename.is_some(), "RENAME after *")?;
        refuse(opt_alias.is_some(), "an alias for *")?;
        let mut columns = scope.columns_of(table);
        if columns.is_empty() && !table.is_empty() {
            return Err(self.unknown_table("table or alias", table, scope));
        }
        columns.retain(|column| column.visibility != Visibility::Hidden);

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
            let of_table = scope.columns_of(if own_table.is_empty() { table } else { own_table });
            let is_of_table =
                |column: &Binding| of_table.iter().any(|it| it.column == column.column);
            let known = columns.iter().copied().filter(|column| is_of_table(column));
            let name = names::require("column", name, known.map(|column| column.name.as_str()))?;
            columns.retain(|column| column.name != name || !is_of_table(column));
        }
        if columns.is_empty() {
            return Err(error_at(wildcard_token.0.span, "* gives no column here"));
        }

        let mut outputs = columns.iter().map(|&column| Output::from(column)).collect_vec();
        for item in opt_replace.into_iter().flat_map(|replace| replace.items) {
            let known = columns.iter().map(|column| column.name.as_str());
            let name = names::require("column", &item.column_name, known)?;
            let expr = self.expr(item.expr, scope)?;
            for output in outputs.iter_mut().filter(|output| output.name == name) {
                (output.table, output.expr) = (None, expr.clone());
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
