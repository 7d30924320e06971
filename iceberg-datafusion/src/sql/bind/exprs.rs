//! Binding the names and literals within expressions.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    Query, SetExpr, Subscript, TypedString, Value, Values, VisitMut, VisitorMut,
};

use super::scope::{self, Column, Resolved};
use super::{Binder, calls, keep_case, numbers, refuse, rows};

impl Binder {
    /// Binds every expression in `tree`, and the queries in those.
    pub(super) fn exprs(&mut self, tree: &mut impl VisitMut) -> Result<()> {
        match tree.visit(&mut Visitor { binder: self, bound: None }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(error) => Err(error),
        }
    }

    /// Binds an item of a select list, and gives its column if it is just that.
    pub(super) fn selected_column(&mut self, expr: &mut Expr) -> Result<Option<Column>> {
        let found = match expr {
            Expr::Identifier(_) => self.name(expr)?,
            Expr::CompoundIdentifier(_) => self.dotted_name(expr)?,
            Expr::Nested(inner) => return self.selected_column(inner),
            _ => return self.exprs(expr).map(|()| None),
        };
        let Some(found) = found else {
            return Ok(match expr {
                Expr::Identifier(name) => Some(Column::as_written(name)),
                Expr::CompoundIdentifier(parts) => parts.last().map(Column::as_written),
                _ => None,
            });
        };
        Ok(Some(match found.is_field {
            false => found.column,
            // It has no name that could be written without quotes, but an alias may need its type.
            true => Column { name: String::new(), data_type: found.data_type },
        }))
    }

    /// Binds a name that stands alone.
    fn name(&mut self, expr: &mut Expr) -> Result<Option<Resolved>> {
        let Expr::Identifier(name) = expr else { return Ok(None) };
        let found = self.resolve(std::slice::from_mut(name))?;
        if let Some(key) = self.merged_key(name) {
            *expr = key;
        }
        Ok(found)
    }

    /// Binds the top of `expr`.
    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        if let Expr::Function(call) = expr {
            self.check_call(call)?;
            self.translate_call(call);
            call.over.iter_mut().try_for_each(|over| self.write_out(over))?;
        }
        calls::translate_at_time_zone(expr);
        if let Some(comparison) = rows::spelled_out(expr) {
            *expr = comparison;
        }
        self.spell_out_list(expr);
        calls::check_json_keys(expr)?;
        // DataFusion would take the pattern for a regular expression.
        refuse(matches!(expr, Expr::SimilarTo { .. }), "SIMILAR TO (write LIKE or ~)")?;
        match expr {
            Expr::Identifier(_) => drop(self.name(expr)?),
            Expr::CompoundIdentifier(_) => drop(self.dotted_name(expr)?),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            // A literal keeps its digits, here too.
            Expr::TypedString(TypedString {
                data_type: DataType::Timestamp(precision @ None, _),
                value,
                ..
            }) => {
                let text = value.to_string();
                let fraction = text.rsplit_once('.').map_or("", |(_, fraction)| fraction);
                *precision =
                    (fraction.bytes().take_while(u8::is_ascii_digit).count() > 6).then_some(9);
            }
            Expr::Named { name, .. } => keep_case(name),
            // `array_has(doubles, 0.1)` would fail before the types of a plan are settled.
            Expr::Function(call) if self.takes_list_of_floats(call) => numbers::make_inexact(expr),
            _ => numbers::choose_types(expr),
        }
        Ok(())
    }

    fn takes_list_of_floats(&mut self, call: &Function) -> bool {
        let FunctionArguments::List(list) = &call.args else { return false };
        list.args.len() > 1
            && list.args.iter().any(|argument| {
                let mut parts = match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(name))) => {
                        vec![name.clone()]
                    }
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::CompoundIdentifier(
                        parts,
                    ))) => parts.clone(),
                    _ => return false,
                };
                let data_type =
                    self.resolve(&mut parts).ok().flatten().and_then(|found| found.data_type);
                scope::element_type(data_type).is_some_and(|element| element.is_floating())
            })
    }

    /// Binds `a.b[1].c`. DataFusion takes a field after a subscript only as `['c']`, so it is made that.
    fn access(&mut self, root: &mut Expr, chain: &mut Vec<AccessExpr>) -> Result<()> {
        let mut data_type = None;
        let field = |access: &AccessExpr| match access {
            AccessExpr::Dot(Expr::Identifier(field)) => Some(field.clone()),
            _ => None,
        };
        if let Expr::Identifier(first) = root {
            let mut parts: Vec<Ident> =
                [first.clone()].into_iter().chain(chain.iter().map_while(field)).collect();
            chain.drain(..parts.len() - 1);
            data_type = self.resolve(&mut parts)?.and_then(|found| found.data_type);
            *root = if parts.len() == 1 {
                Expr::Identifier(parts.remove(0))
            } else {
                Expr::CompoundIdentifier(parts)
            };
        }
        for access in chain {
            data_type = match (field(access), &*access) {
                (Some(mut field), _) => {
                    let data_type = scope::field_type(data_type, &mut field)?;
                    let index =
                        Expr::Value(Value::SingleQuotedString(field.value).with_span(field.span));
                    *access = AccessExpr::Subscript(Subscript::Index { index });
                    data_type
                }
                (None, AccessExpr::Subscript(Subscript::Index { .. })) => {
                    scope::element_type(data_type)
                }
                _ => None,
            };
        }
        Ok(())
    }
}

struct Visitor<'a> {
    binder: &'a mut Binder,
    /// A subquery has its own scopes, so it is bound whole and kept here while the visit passes it by.
    bound: Option<Query>,
}

impl VisitorMut for Visitor<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        if let Err(error) = self.binder.query(query) {
            return ControlFlow::Break(error);
        }
        let nothing = Query {
            with: None,
            body: Box::new(SetExpr::Values(Values {
                explicit_row: false,
                value_keyword: false,
                rows: Vec::new(),
            })),
            order_by: None,
            limit_clause: None,
            fetch: None,
            locks: Vec::new(),
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators: Vec::new(),
        };
        self.bound = Some(std::mem::replace(query, nothing));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        if let Some(bound) = self.bound.take() {
            *query = bound;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        self.binder.expr(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        numbers::make_signed(expr, &self.binder.state);
        ControlFlow::Continue(())
    }
}
