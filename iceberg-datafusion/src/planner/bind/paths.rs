//! Names, and the fields and subscripts after them, as in `o.items[1].sku`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{ExprSchemable, lit};
use datafusion::sql::sqlparser::ast::{self, AccessExpr, Function, Ident, Subscript, Value};
use icesql_functions::kernels::FIELD_OF_EACH;
use icesql_functions::{Dialect, type_name};

use super::exprs::{Typed, Visitor, path, take};
use super::outputs::Output;
use super::{calls, subqueries};
use crate::error::error_at;
use crate::names;

impl Visitor<'_, '_> {
    /// If `expr` is a name or a path, binds all but its last step.
    pub(super) fn access(&mut self, expr: &mut ast::Expr) -> Result<()> {
        let (mut root, mut chain) = match expr {
            ast::Expr::CompoundFieldAccess { root, access_chain } => {
                (take(root), std::mem::take(access_chain))
            }
            _ if path(expr).is_some() => (take(expr), Vec::new()),
            _ => return Ok(()),
        };
        if let Some(first) = path(&root) {
            let fields: Vec<Ident> = chain.iter().map_while(field_of).collect();
            let parts = [first, &fields].concat();
            let (column, length) = self.column_of(&parts)?;
            let dots = parts[length..]
                .iter()
                .map(|field| AccessExpr::Dot(ast::Expr::Identifier(field.clone())));
            chain.splice(..fields.len(), dots);
            root = ast::Expr::Identifier(self.slot(column.label, column.value, &column.field));
        }
        // Only these need the type of what they follow.
        let is_bound_here = |access: &AccessExpr| match access {
            AccessExpr::Subscript(Subscript::Index { index: ast::Expr::Value(key) }) => {
                self.dialect != Dialect::Icesql
                    && !matches!(key.value, Value::SingleQuotedString(_))
            }
            AccessExpr::Subscript(Subscript::Index { .. }) => true,
            AccessExpr::Subscript(_) => self.dialect != Dialect::Icesql,
            AccessExpr::Dot(_) => true,
        };
        let rest =
            chain.split_off(chain.iter().rposition(is_bound_here).map_or(0, |last| last + 1));
        for access in chain {
            let parent = self.typed(root)?;
            root = match (field_of(&access), access) {
                (Some(field), _) => self.field(parent, field)?,
                (None, AccessExpr::Subscript(Subscript::Index { index }))
                    if self.dialect != Dialect::Icesql =>
                {
                    let index = self.typed(index)?;
                    match self.overloaded(
                        "[]",
                        None,
                        vec![parent.clone().into(), index.clone().into()],
                    )? {
                        Some(element) => self.node(Typed {
                            label: format!("{}[{}]", parent.label, index.label),
                            ..element
                        }),
                        None => self.subscript(parent, index),
                    }
                }
                // DataFusion takes only a constant for a key.
                (None, AccessExpr::Subscript(Subscript::Index { index }))
                    if matches!(parent.data_type(), DataType::Map(..)) =>
                {
                    let label = format!("{}[{index}]", parent.label);
                    let call = calls::call("try_element_at", [self.node(parent), index]);
                    let value = self.typed(call)?;
                    self.node(Typed { label, ..value })
                }
                (None, access) => followed_by(self.node(parent), vec![access]),
            };
        }
        *expr = followed_by(root, rest);
        Ok(())
    }

    /// The column or lambda parameter that the first parts of a name mean, and how many those are.
    fn column_of(&mut self, parts: &[Ident]) -> Result<(Typed, usize)> {
        let mut parameters = self.lambda_parameters.iter().rev();
        if let Some((_, parameter)) =
            parameters.find(|(name, _)| names::matches(&parts[0], &name.value))
        {
            return Ok((parameter.clone(), 1));
        }
        let prefers_outputs = self.scope.prefers_outputs && self.aggregates == 0;
        let found =
            self.binder.resolve(parts, self.scope, prefers_outputs, self.needs_final_types)?;
        let Output { table, name, expr } = found.value;
        self.binder.count_copied(&expr)?;
        if self.is_in_lambda()
            && super::contains(&expr, |part| subqueries::subquery_of(part).is_some())
        {
            return Err(error_at(
                names::span(parts),
                "a lambda cannot use the result of a subquery",
            ));
        }
        let label = table.map_or_else(|| name.clone(), |table| format!("{table}.{name}"));
        Ok((Typed { label, value: expr, field: found.field }, found.parts))
    }

    /// The field of a struct, the value of a map's key, or for a list of structs the list of that field.
    fn field(&mut self, parent: Typed, field: Ident) -> Result<ast::Expr> {
        let (fields, is_list) = match parent.data_type() {
            DataType::Struct(fields) => (fields, false),
            DataType::List(element) if let DataType::Struct(fields) = element.data_type() => {
                (fields, true)
            }
            DataType::Map(..) | DataType::Null => {
                return Ok(followed_by(self.node(parent), vec![key(field.value)]));
            }
            other => {
                let message =
                    format!("{} is {}, which has no field {field}", parent.label, type_name(other));
                return Err(error_at(field.span, message));
            }
        };
        let name =
            names::require("field", &field, fields.iter().map(|field| field.name().as_str()))?
                .to_owned();
        if !is_list {
            return Ok(followed_by(self.node(parent), vec![key(name)]));
        }
        let (zone, example) =
            (self.binder.planner.time_zone(), named_struct(vec![lit(name.as_str()), lit(0)]));
        let empty = lit(ScalarValue::try_new_null(parent.data_type())?);
        let data_type =
            FIELD_OF_EACH.call(&zone, vec![empty, example.clone()]).get_type(&DFSchema::empty())?;
        let value = FIELD_OF_EACH.call(&zone, vec![parent.value, example]);
        Ok(self.node(Typed {
            field: Arc::new(Field::new(&name, data_type, true)),
            label: name,
            value,
        }))
    }

    /// A subscript that means in the visited dialect what it does in ours.
    fn subscript(&mut self, parent: Typed, index: Typed) -> ast::Expr {
        let index = self.node(index);
        followed_by(self.node(parent), vec![AccessExpr::Subscript(Subscript::Index { index })])
    }

    pub(super) fn takes_list_of_floats(&self, call: &Function) -> bool {
        let element = |argument: &ast::Expr| {
            let parts = path(argument)?;
            let found = self.binder.resolve(parts, self.scope, false, false).ok()?;
            let inner = parts[found.parts..].iter().try_fold(found.field, |parent, name| {
                match parent.data_type() {
                    DataType::Struct(fields) => {
                        fields.iter().find(|it| names::matches(name, it.name())).cloned()
                    }
                    _ => None,
                }
            });
            match inner?.data_type() {
                DataType::List(element) | DataType::LargeList(element) => {
                    Some(element.data_type().clone())
                }
                DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
                    Some(pair.last()?.data_type().clone())
                }
                _ => None,
            }
        };
        let arguments = calls::arguments(call).unwrap_or_default();
        arguments.len() > 1 && arguments.into_iter().filter_map(element).any(|it| it.is_floating())
    }
}

fn field_of(access: &AccessExpr) -> Option<Ident> {
    match access {
        AccessExpr::Dot(ast::Expr::Identifier(field)) => Some(field.clone()),
        _ => None,
    }
}

/// DataFusion takes a field after a subscript only as `['name']`.
fn key(name: String) -> AccessExpr {
    AccessExpr::Subscript(Subscript::Index {
        index: ast::Expr::value(Value::SingleQuotedString(name)),
    })
}

fn followed_by(root: ast::Expr, access_chain: Vec<AccessExpr>) -> ast::Expr {
    match (root, access_chain) {
        (root, chain) if chain.is_empty() => root,
        (ast::Expr::CompoundFieldAccess { root, access_chain }, more) => {
            ast::Expr::CompoundFieldAccess { root, access_chain: [access_chain, more].concat() }
        }
        (root, access_chain) => {
            ast::Expr::CompoundFieldAccess { root: Box::new(root), access_chain }
        }
    }
}
