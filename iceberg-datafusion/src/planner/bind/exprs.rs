//! Binding an expression.
//!
//! Each name and subquery in it is bound here, and gives way to a *slot*: a stand-in column of the same type.
//! DataFusion plans the rest, and then the slots are filled.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::planner::PlannerContext;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Subscript,
    TypedString, Value, VisitMut, VisitorMut,
};

use super::outputs::Output;
use super::scope::Scope;
use super::{Binder, calls, numbers, placeholders, refuse, rows, volatile, windows};
use crate::names;
use crate::planner::parameters::has_parameter;
use crate::planner::relations::MARK;

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: ast::Expr, scope: &Scope) -> Result<Expr> {
        Visitor::new(self, scope, 0).bind(expr)
    }

    /// An item of a select list, under the name that it has without an alias.
    pub(super) fn named_expr(&mut self, mut expr: ast::Expr, scope: &Scope) -> Result<Output> {
        while let ast::Expr::Nested(inner) = expr {
            expr = *inner;
        }
        calls::keyword_as_column(&mut expr, self.planner.state());
        if let Some(parts) = path(&expr) {
            let found = self.resolve(parts, scope, false)?;
            if found.parts == parts.len() {
                return Ok(found.value);
            }
        }
        let ends_in_field = match &expr {
            ast::Expr::CompoundFieldAccess { access_chain, .. } => {
                matches!(access_chain.last(), Some(AccessExpr::Dot(_)))
            }
            other => matches!(other, ast::Expr::CompoundIdentifier(_)),
        };
        // A name must not change with the values that are bound.
        let written = has_parameter(&expr).then(|| expr.to_string());
        let mut visitor = Visitor::new(self, scope, 0);
        let planned = visitor.plan(expr)?;
        let field = match &planned {
            Expr::ScalarFunction(call) if ends_in_field => call.args.last(),
            _ => None,
        };
        let name = match field.and_then(Expr::as_literal).and_then(|name| name.try_as_str()?) {
            Some(field) => field.to_owned(),
            None => written.unwrap_or_else(|| planned.schema_name().to_string()),
        };
        Ok(Output { table: None, name, expr: visitor.fill(planned)? })
    }
}

/// The parts of an expression that is a name, and no variable such as `@x`.
fn path(expr: &ast::Expr) -> Option<&[Ident]> {
    let parts = match expr {
        ast::Expr::Identifier(name) => std::slice::from_ref(name),
        ast::Expr::CompoundIdentifier(parts) => parts,
        _ => return None,
    };
    let is_name = |first: &Ident| match first.quote_style {
        Some(quote) => quote != MARK,
        None => !first.value.starts_with('@'),
    };
    parts.first().is_some_and(is_name).then_some(parts)
}

pub(super) struct Visitor<'v, 'a> {
    pub(super) binder: &'v mut Binder<'a>,
    pub(super) scope: &'v Scope,
    /// How many aggregate calls the visit is inside of.
    aggregates: usize,
    slots: Vec<Field>,
    /// What each slot stands for, by its name.
    values: HashMap<String, Expr>,
}

impl<'v, 'a> Visitor<'v, 'a> {
    fn new(binder: &'v mut Binder<'a>, scope: &'v Scope, aggregates: usize) -> Self {
        Self { binder, scope, aggregates, slots: Vec::new(), values: HashMap::new() }
    }

    fn bind(mut self, expr: ast::Expr) -> Result<Expr> {
        let planned = self.plan(expr)?;
        self.fill(planned)
    }

    /// Binds a part of the expression that is being visited.
    pub(super) fn operand(&mut self, expr: ast::Expr) -> Result<Expr> {
        Visitor::new(self.binder, self.scope, self.aggregates).bind(expr)
    }

    fn plan(&mut self, mut expr: ast::Expr) -> Result<Expr> {
        if let ControlFlow::Break(error) = expr.visit(self) {
            return Err(error);
        }
        let slots = std::mem::take(&mut self.slots).into();
        let schema = DFSchema::from_unqualified_fields(slots, HashMap::new())?;
        let Binder { expressions, planner, .. } = &mut *self.binder;
        let planned = expressions.sql_to_expr(expr, &schema, &mut PlannerContext::new());
        let planned = placeholders::refine(planned.map_err(|error| planner.reword(error))?)?;
        // A bound parameter stands in a slot.
        let is_constant = |value: &Expr| {
            let slot = value.try_as_col().and_then(|slot| self.values.get(&slot.name));
            slot.unwrap_or(value).as_literal().is_some()
        };
        calls::fit_arguments(planned, &schema, is_constant)
    }

    fn fill(&mut self, planned: Expr) -> Result<Expr> {
        let filled = planned.transform_up(|part| {
            Ok(Transformed::yes(match part {
                Expr::Column(slot) => match self.values.get(&slot.name) {
                    Some(value) => value.clone(),
                    None => Expr::Column(slot),
                },
                Expr::Alias(alias) => *alias.expr,
                Expr::Placeholder(parameter) => {
                    let data_type = parameter.field.map(|field| field.data_type().clone());
                    self.binder.planner.parameters().note(&parameter.id, data_type.clone());
                    lit(data_type.map_or(Ok(ScalarValue::Null), ScalarValue::try_from)?)
                }
                call if call.is_volatile_node() => volatile::tagged(call, &mut self.binder.names),
                other => other,
            }))
        });
        filled.data()
    }

    /// A slot for `value`. DataFusion names the expression after `label`.
    pub(super) fn slot(&mut self, mut label: String, value: Expr, field: &Field) -> Ident {
        while self.values.get(&label).is_some_and(|taken| *taken != value) {
            label = format!("{label}#{}", self.slots.len());
        }
        if self.values.insert(label.clone(), value).is_none() {
            self.slots.push(field.clone().with_name(&label).with_nullable(true));
        }
        Ident::with_quote(MARK, label)
    }

    /// A slot for a column, followed by the exact names of its fields. Also gives the type at the end.
    fn name(&mut self, parts: &[Ident]) -> Result<(ast::Expr, Option<DataType>)> {
        let prefers_outputs = self.scope.prefers_outputs && self.aggregates == 0;
        let found = self.binder.resolve(parts, self.scope, prefers_outputs)?;
        let Output { table, name, expr } = found.value;
        let label = table.map_or_else(|| name.clone(), |table| format!("{table}.{name}"));
        let slot = self.slot(label, expr, &found.field);
        let mut fields = parts[found.parts..].to_vec();
        let data_type = Some(found.field.data_type().clone());
        let data_type = fields.iter_mut().try_fold(data_type, field_type)?;
        let bound = match fields.is_empty() {
            true => ast::Expr::Identifier(slot),
            false => ast::Expr::CompoundIdentifier([vec![slot], fields].concat()),
        };
        Ok((bound, data_type))
    }

    /// A node of the syntax tree for a parameter's value. Some functions need to see a literal while they are planned.
    fn parameter(&mut self, name: String, value: &ScalarValue) -> ast::Expr {
        match (value, value.try_as_str()) {
            (_, Some(Some(text))) => ast::Expr::value(Value::SingleQuotedString(text.to_owned())),
            (ScalarValue::Int64(Some(number)), _) => {
                ast::Expr::value(Value::Number(number.to_string(), false))
            }
            _ => {
                let field = Field::new(&name, value.data_type(), true);
                ast::Expr::Identifier(self.slot(name, lit(value.clone()), &field))
            }
        }
    }

    /// Binds the top of `expr`.
    fn enter(&mut self, expr: &mut ast::Expr) -> Result<()> {
        if let Some(value) = self.binder.planner.parameters().value(expr)? {
            *expr = self.parameter(expr.to_string(), value);
            return Ok(());
        }
        let state = self.binder.planner.state();
        calls::keyword_as_column(expr, state);
        if let ast::Expr::Function(call) = expr {
            calls::check(call, state)?;
            calls::translate(call, state);
            call.over.iter_mut().try_for_each(|over| windows::write_out(over, self.scope))?;
        }
        calls::translate_at_time_zone(expr);
        calls::translate_any(expr);
        if let Some(comparison) = rows::spelled_out(expr) {
            *expr = comparison;
        }
        calls::check_json_keys(expr)?;
        unsupported(expr).map_or(Ok(()), |form| refuse(true, form))?;
        self.subquery(expr)?;
        if let Some(parts) = path(expr) {
            *expr = self.name(parts)?.0;
        }
        match expr {
            ast::Expr::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain)?;
            }
            // A literal keeps its digits, here too.
            ast::Expr::TypedString(TypedString {
                data_type: ast::DataType::Timestamp(precision @ None, _),
                value,
                ..
            }) => {
                let text = value.to_string();
                let fraction = text.rsplit_once('.').map_or("", |(_, fraction)| fraction);
                *precision =
                    (fraction.bytes().take_while(u8::is_ascii_digit).count() > 6).then_some(9);
            }
            // DataFusion takes a row only if it starts with a name or a literal.
            ast::Expr::Tuple(values) if !values.is_empty() => {
                *expr = ast::Expr::Struct { values: std::mem::take(values), fields: Vec::new() };
            }
            // `array_has(doubles, 0.1)` would fail before the types of a plan are resolved.
            ast::Expr::Function(call) if self.takes_list_of_floats(call) => {
                numbers::make_inexact(expr);
            }
            _ => numbers::choose_types(expr),
        }
        self.aggregates += usize::from(calls::is_aggregate(expr, state));
        Ok(())
    }

    fn takes_list_of_floats(&self, call: &Function) -> bool {
        let FunctionArguments::List(list) = &call.args else { return false };
        let element = |argument: &FunctionArg| {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(name)) = argument else { return None };
            let parts = path(name)?;
            let found = self.binder.resolve(parts, self.scope, false).ok()?;
            let column = Some(found.field.data_type().clone());
            element_type(
                parts[found.parts..].to_vec().iter_mut().try_fold(column, field_type).ok()?,
            )
        };
        list.args.len() > 1 && list.args.iter().filter_map(element).any(|it| it.is_floating())
    }

    /// Binds `a.b[1].c`. DataFusion takes a field after a subscript only as `['c']`, so it is made that.
    fn access(&mut self, root: &mut ast::Expr, chain: &mut Vec<AccessExpr>) -> Result<()> {
        let mut data_type = None;
        let field = |access: &AccessExpr| match access {
            AccessExpr::Dot(ast::Expr::Identifier(field)) => Some(field.clone()),
            _ => None,
        };
        if let Some(first) = path(root) {
            let fields: Vec<Ident> = chain.iter().map_while(field).collect();
            chain.drain(..fields.len());
            (*root, data_type) = self.name(&[first, &fields].concat())?;
        }
        for access in chain {
            data_type = match (field(access), &*access) {
                (Some(mut field), _) => {
                    let data_type = field_type(data_type, &mut field)?;
                    let key = Value::SingleQuotedString(field.value).with_span(field.span);
                    *access =
                        AccessExpr::Subscript(Subscript::Index { index: ast::Expr::Value(key) });
                    data_type
                }
                (None, AccessExpr::Subscript(Subscript::Index { .. })) => element_type(data_type),
                _ => None,
            };
        }
        Ok(())
    }
}

impl VisitorMut for Visitor<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<DataFusionError> {
        self.enter(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<DataFusionError> {
        let state = self.binder.planner.state();
        self.aggregates -= usize::from(calls::is_aggregate(expr, state));
        numbers::make_signed(expr, state);
        ControlFlow::Continue(())
    }
}

/// The name of a form that the parser accepts, but that has no meaning here.
fn unsupported(expr: &ast::Expr) -> Option<&'static str> {
    Some(match expr {
        // DataFusion would take the pattern for a regular expression.
        ast::Expr::SimilarTo { .. } => "SIMILAR TO (write LIKE or ~)",
        ast::Expr::RLike { .. } => "RLIKE or REGEXP (write ~)",
        ast::Expr::Collate { .. } => "COLLATE",
        ast::Expr::Convert { .. } => "CONVERT (write CAST)",
        ast::Expr::InUnnest { .. } => "IN UNNEST (write array_has)",
        ast::Expr::IsNormalized { .. } => "IS NORMALIZED",
        ast::Expr::MatchAgainst { .. } => "MATCH ... AGAINST",
        ast::Expr::MemberOf(_) => "MEMBER OF (write array_has)",
        ast::Expr::OuterJoin(_) => "(+) (write LEFT JOIN)",
        ast::Expr::Prefixed { .. } => "a character set before a string",
        ast::Expr::Prior(_) => "PRIOR",
        _ => return None,
    })
}

/// Respells `field` as in the struct `parent`, and gives its type. The keys of a map keep their case.
fn field_type(parent: Option<DataType>, field: &mut Ident) -> Result<Option<DataType>> {
    let Some(DataType::Struct(fields)) = parent else {
        *field = names::exact(&field.value, field.span);
        return Ok(element_type(parent));
    };
    let name = names::require("field", field, fields.iter().map(|field| field.name().as_str()))?;
    *field = names::exact(name, field.span);
    Ok(fields.find(name).map(|(_, field)| field.data_type().clone()))
}

/// The type that a subscript of a list or map gives.
fn element_type(parent: Option<DataType>) -> Option<DataType> {
    match parent? {
        DataType::List(element) | DataType::LargeList(element) => Some(element.data_type().clone()),
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) => pair.last().map(|value| value.data_type().clone()),
            _ => None,
        },
        _ => None,
    }
}
