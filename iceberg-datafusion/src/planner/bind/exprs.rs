//! Binding an expression.
//!
//! Each name, subquery and call of the library in it is bound here, and gives way to a *slot*: a stand-in column of the
//! same type. DataFusion plans the rest, and then the slots are filled.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use datafusion::sql::planner::PlannerContext;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, Ident, TypedString, Value, VisitMut, VisitorMut,
};
use icesql_functions::Dialect;
use icesql_rules::type_resolution;

use super::outputs::Output;
use super::scope::Scope;
use super::{
    Binder, calls, forms, numbers, placeholders, quantifiers, refuse, rows, volatile, windows,
};
use crate::planner::parameters::has_placeholder;
use crate::planner::relations::MARK;

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: ast::Expr, scope: &Scope) -> Result<Expr> {
        Visitor::new(self, scope).operand(expr)
    }

    /// An expression under the name that it has without an alias, and its final type.
    pub(super) fn typed_expr(
        &mut self,
        expr: ast::Expr,
        scope: &Scope,
    ) -> Result<(Output, DataType)> {
        let mut visitor = Visitor::new(self, scope);
        let Typed { label, value, field } = visitor.typed(expr)?;
        Ok((Output { table: None, name: label, expr: value }, field.data_type().clone()))
    }

    /// An item of a select list, under the name that it has without an alias.
    pub(super) fn named_expr(&mut self, mut expr: ast::Expr, scope: &Scope) -> Result<Output> {
        while let ast::Expr::Nested(inner) = expr {
            expr = *inner;
        }
        calls::keyword_as_column(&mut expr, self.planner.state());
        if let Some(parts) = path(&expr) {
            let found = self.resolve(parts, scope, false, false)?;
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
        // A name must not change with the values that are bound, nor show how an interval is stored.
        let is_interval = |part: &ast::Expr| {
            if matches!(part, ast::Expr::Interval(_)) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let is_foreign = self.planner.dialect() != Dialect::Icesql
            && !matches!(expr, ast::Expr::Cast { .. } | ast::Expr::Subquery(_));
        let written = is_foreign
            || has_placeholder(&expr)
            || ast::visit_expressions(&expr, is_interval).is_break();
        let written = written.then(|| expr.to_string());
        let mut visitor = Visitor::new(self, scope);
        let (planned, _) = visitor.plan(expr)?;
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
pub(super) fn path(expr: &ast::Expr) -> Option<&[Ident]> {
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

/// Takes an expression out of the tree.
pub(super) fn take(expr: &mut ast::Expr) -> ast::Expr {
    std::mem::replace(expr, ast::Expr::value(Value::Null))
}

/// A bound expression with the type that it will have once types are resolved.
#[derive(Clone)]
pub(super) struct Typed {
    /// What DataFusion would call it.
    pub(super) label: String,
    pub(super) value: Expr,
    pub(super) field: FieldRef,
}

impl Typed {
    pub(super) fn data_type(&self) -> &DataType {
        self.field.data_type()
    }
}

pub(super) struct Visitor<'v, 'a> {
    pub(super) binder: &'v mut Binder<'a>,
    pub(super) scope: &'v Scope,
    /// That of the part that is being visited. The body of a library function is in our own.
    pub(super) dialect: Dialect,
    /// How many aggregate calls the visit is inside of.
    pub(super) aggregates: usize,
    /// The parameters of the lambdas that the visit is inside of, innermost last.
    pub(super) lambda_parameters: Vec<(Ident, Typed)>,
    /// How many aggregate calls lie around the innermost lambda.
    pub(super) aggregates_around_lambda: usize,
    /// Whether slots must have their final types, which cost more to find.
    pub(super) needs_final_types: bool,
    /// What each slot stands for, by its name.
    slots: HashMap<String, (Expr, FieldRef)>,
}

impl<'v, 'a> Visitor<'v, 'a> {
    fn new(binder: &'v mut Binder<'a>, scope: &'v Scope) -> Self {
        Self {
            dialect: binder.planner.dialect(),
            binder,
            scope,
            aggregates: 0,
            lambda_parameters: Vec::new(),
            aggregates_around_lambda: 0,
            needs_final_types: false,
            slots: HashMap::new(),
        }
    }

    /// Whether the visited part is computed for each element of a list. An aggregate's argument is computed before that.
    pub(super) fn is_in_lambda(&self) -> bool {
        !self.lambda_parameters.is_empty() && self.aggregates == self.aggregates_around_lambda
    }

    /// Binds a part of the expression that is being visited.
    pub(super) fn operand(&mut self, expr: ast::Expr) -> Result<Expr> {
        let (planned, _) = self.plan(expr)?;
        self.fill(planned)
    }

    /// The same, with its final type.
    pub(super) fn typed(&mut self, expr: ast::Expr) -> Result<Typed> {
        let needed = std::mem::replace(&mut self.needs_final_types, true);
        let planned = self.plan(expr);
        self.needs_final_types = needed;
        let (planned, schema) = planned?;
        let resolved = type_resolution::resolve_expr(
            &self.binder.planner.time_zone(),
            planned.clone(),
            &schema,
        )?;
        let (_, field) = resolved.to_field(&schema)?;
        let label = planned.schema_name().to_string();
        let value = as_final(planned, &field, &schema);
        Ok(Typed { label, value: self.fill(value)?, field })
    }

    /// The same, for an expression in another dialect than the one being visited.
    pub(super) fn typed_in(&mut self, dialect: Dialect, expr: ast::Expr) -> Result<Typed> {
        let visited = std::mem::replace(&mut self.dialect, dialect);
        let typed = self.typed(expr);
        self.dialect = visited;
        typed
    }

    /// The expression over its slots, and their schema.
    fn plan(&mut self, mut expr: ast::Expr) -> Result<(Expr, DFSchema)> {
        if let ControlFlow::Break(error) = expr.visit(self) {
            return Err(error);
        }
        let mut used = HashMap::new();
        let _ = ast::visit_expressions(&expr, |part| {
            let first = match part {
                ast::Expr::Identifier(name) => Some(name),
                ast::Expr::CompoundIdentifier(parts) => parts.first(),
                _ => None,
            };
            let slot = first.and_then(|name| self.slots.get_key_value(&name.value));
            used.extend(slot.map(|(name, (_, field))| (name, Arc::clone(field))));
            ControlFlow::<()>::Continue(())
        });
        let schema =
            DFSchema::from_unqualified_fields(used.into_values().collect(), HashMap::new())?;
        let Binder { expressions, planner, .. } = &mut *self.binder;
        let planned = expressions.sql_to_expr(expr, &schema, &mut PlannerContext::new());
        let planned = placeholders::refine(planned.map_err(|error| planner.reword(error))?)?;
        let planned = planned.transform_up(|part| {
            let slot = part.try_as_col().and_then(|slot| self.slots.get(&slot.name));
            Ok(match (slot, &part) {
                // The type of a call can depend on a constant.
                (Some((constant @ Expr::Literal(..), _)), _) => Transformed::yes(constant.clone()),
                (_, Expr::Literal(ScalarValue::Int64(Some(number)), _))
                    if self.dialect == Dialect::Spark
                        && let Ok(int) = i32::try_from(*number) =>
                {
                    Transformed::yes(lit(int))
                }
                _ => Transformed::no(part),
            })
        });
        Ok((calls::fit_arguments(planned.data()?, &schema)?, schema))
    }

    fn fill(&mut self, planned: Expr) -> Result<Expr> {
        let filled = planned.transform_up(|part| {
            Ok(Transformed::yes(match part {
                Expr::Column(slot) => match self.slots.get(&slot.name) {
                    Some((value, _)) => value.clone(),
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
        let is_other = |(taken, own): &(Expr, FieldRef)| {
            *taken != value || own.data_type() != field.data_type()
        };
        while self.slots.get(&label).is_some_and(is_other) {
            label = format!("{label}#{}", self.slots.len());
        }
        let field = Arc::new(field.clone().with_name(&label).with_nullable(true));
        self.slots.insert(label.clone(), (value, field));
        Ident::with_quote(MARK, label)
    }

    /// A node of the syntax tree for a bound value. Some functions need to see text while they are planned.
    pub(super) fn node(&mut self, Typed { label, value, field }: Typed) -> ast::Expr {
        match value.as_literal() {
            Some(ScalarValue::Utf8(Some(text))) => {
                ast::Expr::value(Value::SingleQuotedString(text.clone()))
            }
            _ => ast::Expr::Identifier(self.slot(label, value, &field)),
        }
    }

    /// Such a node for a constant.
    pub(super) fn constant(&mut self, label: String, value: ScalarValue) -> ast::Expr {
        let value = value.try_as_str().flatten().map_or_else(|| value.clone(), ScalarValue::from);
        let field = Arc::new(Field::new(&label, value.data_type(), true));
        self.node(Typed { label, value: lit(value), field })
    }

    /// Binds the top of `expr`.
    fn enter(&mut self, expr: &mut ast::Expr) -> Result<()> {
        if let Some(value) = self.binder.planner.value_of(expr)? {
            *expr = match value {
                // The bounds of a window's frame must be literals.
                ScalarValue::Int64(Some(number)) => {
                    ast::Expr::value(Value::Number(number.to_string(), false))
                }
                _ => self.constant(expr.to_string(), value.clone()),
            };
            return Ok(());
        }
        let state = self.binder.planner.state();
        calls::keyword_as_column(expr, state);
        forms::translate(expr, self.dialect)?;
        if let ast::Expr::Function(call) = expr {
            calls::resolve_transform(call, self.binder.planner.sources())?;
            calls::check(call, state)?;
            calls::protect_sort_keys(call);
            call.over.iter_mut().try_for_each(|over| windows::write_out(over, self.scope))?;
        }
        match self.dialect {
            Dialect::Spark => self.as_in_spark(expr)?,
            Dialect::Trino => self.as_in_trino(expr)?,
            _ => self.quantified_list(expr)?,
        }
        // Spark compares rows as structs.
        if let Some(comparison) = rows::spelled_out(expr).filter(|_| self.dialect != Dialect::Spark)
        {
            *expr = comparison;
        }
        self.higher_order_call(expr)?;
        if self.dialect == Dialect::Icesql {
            numbers::choose_types(expr);
        }
        self.library_call(expr)?;
        quantifiers::translate_any(expr);
        calls::check_json_keys(expr)?;
        forms::unsupported(expr).map_or(Ok(()), |form| refuse(true, form))?;
        self.subquery(expr)?;
        self.access(expr)?;
        match expr {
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
                numbers::make_inexact(expr)
            }
            _ => numbers::make_doubles(expr),
        }
        self.aggregates += usize::from(calls::is_aggregate(expr, state));
        Ok(())
    }
}

/// Until types are resolved, a `CASE` or a column of a `UNION` has the type of its first branch. A cast to the final
/// one lets what is planned over it count on that.
pub(super) fn as_final(value: Expr, field: &Field, schema: &DFSchema) -> Expr {
    match value.get_type(schema) {
        Ok(own) if own == *field.data_type() => value,
        _ => cast(value, field.data_type().clone()),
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
