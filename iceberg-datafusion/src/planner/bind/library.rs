//! Calls of the [library](icesql_functions::library), and operators that a dialect defines there.
//!
//! The arguments are bound first, in the query's dialect. Their types choose an overload, whose body is then bound with
//! slots in place of its parameters. So no name in an argument can mean anything of the body's.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Function, UnaryOperator, Value};
use icesql_functions::library::{self, Class, Fit, Library, Overload, Parameter};
use icesql_functions::time::truncate::Period;
use icesql_functions::{Dialect, json, type_name};
use itertools::Itertools;

use super::exprs::{Typed, Visitor, take};
use super::{aggregate_clauses, calls};
use crate::error::{ErrorKind, error_at, hinted, locate};
use crate::names;
use crate::planner::types;
use crate::syntax::parse;

/// A bound argument, or a lambda, which is bound once the types of its parameters are known.
#[derive(Clone)]
pub(super) enum Argument {
    Value(Typed),
    Lambda(Box<ast::Expr>),
}

impl From<Typed> for Argument {
    fn from(value: Typed) -> Self {
        Self::Value(value)
    }
}

impl Argument {
    fn fit(&self, class: Class, dialect: Dialect) -> Option<Fit> {
        match self {
            Self::Lambda(_) => (class == Class::LAMBDA).then_some(Fit::Exact),
            Self::Value(typed) => {
                let word =
                    typed.value.as_literal().filter(|it| !it.is_null()).map(ToString::to_string);
                class.fit(typed.data_type(), word.as_deref(), dialect)
            }
        }
    }

    fn type_name(&self) -> String {
        match self {
            Self::Value(typed) => type_name(typed.data_type()),
            Self::Lambda(_) => "lambda".to_owned(),
        }
    }
}

/// The name of a call or an operator in the library, and its operands.
fn invocation(expr: &mut ast::Expr) -> Option<(String, Vec<&mut ast::Expr>)> {
    match expr {
        ast::Expr::Function(call) => Some((names::of_function(call), calls::arguments_mut(call)?)),
        ast::Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. } => None,
        ast::Expr::BinaryOp { left, op, right } => Some((op.to_string(), vec![left, right])),
        ast::Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => {
            Some(("~".to_owned(), vec![expr]))
        }
        _ => None,
    }
}

impl Visitor<'_, '_> {
    /// If the library defines what `expr` calls, replaces it by a slot.
    pub(super) fn library_call(&mut self, expr: &mut ast::Expr) -> Result<()> {
        let state = self.binder.planner.state();
        let is_call = matches!(expr, ast::Expr::Function(_));
        let Some((name, operands)) = invocation(expr) else { return Ok(()) };
        let (count, is_redefined) = (operands.len(), self.redefines(&name));
        let overloads = self.overloads(&name);
        if self.dialect == Dialect::Trino && !is_redefined {
            return Err(super::trino::refusal(&name));
        }
        if overloads.is_empty() || library::is_applications(state, &name) {
            return Ok(());
        }
        // What the library does not take may be for DataFusion's function or operator of this name.
        let is_the_last_word = match self.dialect {
            Dialect::Trino => true,
            _ => is_call && (is_redefined || !calls::is_registered(&name, state)),
        };
        if !is_the_last_word && !overloads.iter().any(|overload| overload.takes(count)) {
            return Ok(());
        }
        let label = expr.to_string();
        let is_aggregate =
            usize::from(aggregate_clauses::takes_them(&name, state) && !calls::has_over(expr));
        self.aggregates += is_aggregate;
        let arguments = self.arguments(expr, &overloads);
        self.aggregates -= is_aggregate;
        let arguments = arguments?;
        let given = arguments.iter().map(Argument::type_name).join(", ");
        let span = match &*expr {
            ast::Expr::Function(call) => names::span(&names::parts(&call.name)),
            _ => ast::Spanned::span(&*expr),
        };
        let result = self
            .overloaded(&name, Some(expr), arguments.clone())
            .map_err(|error| locate(error, span))?;
        match result {
            Some(result) => *expr = self.node(Typed { label, ..result }),
            None if is_the_last_word && self.dialect == Dialect::Trino => {
                return Err(super::trino::refusal(&format!("{name} of ({given})")));
            }
            None if is_the_last_word => {
                let usage =
                    overloads.iter().map(|overload| overload.usage(&name)).unique().join(" or ");
                let error = hinted(
                    span,
                    format!("{name} does not take ({given})"),
                    Some(format!("write {usage}")),
                );
                return Err(ErrorKind::UndefinedFunction.mark(error));
            }
            None => {
                let nodes =
                    arguments.into_iter().map(|argument| self.node_of(argument)).collect_vec();
                let operands = invocation(expr).into_iter().flat_map(|(_, operands)| operands);
                operands.zip(nodes).for_each(|(operand, node)| *operand = node);
            }
        }
        Ok(())
    }

    /// Whether the visited dialect has a meaning of its own for this name.
    fn redefines(&self, name: &str) -> bool {
        self.dialect != Dialect::Icesql && !Library::of(self.dialect).overloads(name).is_empty()
    }

    fn overloads(&self, name: &str) -> Vec<&'static Overload> {
        Library::of(if self.redefines(name) { self.dialect } else { Dialect::Icesql })
            .overloads(name)
    }

    /// Takes the arguments out of a call and binds them. Its other clauses are bound in place.
    fn arguments(
        &mut self,
        expr: &mut ast::Expr,
        overloads: &[&Overload],
    ) -> Result<Vec<Argument>> {
        if let ast::Expr::Function(call) = expr {
            for operand in aggregate_clauses::operands(call) {
                let typed = self.typed(take(operand))?;
                *operand = ast::Expr::Nested(Box::new(self.node(typed)));
            }
        }
        let operands = invocation(expr).map(|(_, operands)| operands).unwrap_or_default();
        let count = operands.len();
        let takes_unit = |overload: &&Overload| {
            overload.takes(count) && overload.parameter(0).is_some_and(|it| it.class == Class::UNIT)
        };
        let bind = |(position, operand): (usize, &mut ast::Expr)| {
            Ok(match take(operand) {
                lambda @ ast::Expr::Lambda(_) => Argument::Lambda(Box::new(lambda)),
                ast::Expr::Identifier(word)
                    if position == 0
                        && word.quote_style.is_none()
                        && overloads.iter().any(takes_unit)
                        && Period::named(&word.value).is_ok() =>
                {
                    self.typed(ast::Expr::value(Value::SingleQuotedString(word.value)))?.into()
                }
                value => self.typed(value)?.into(),
            })
        };
        operands.into_iter().enumerate().map(bind).collect()
    }

    fn node_of(&mut self, argument: Argument) -> ast::Expr {
        match argument {
            Argument::Value(typed) => self.node(typed),
            Argument::Lambda(lambda) => *lambda,
        }
    }

    /// Binds the overload of `name` that suits the arguments best, if any does. `call` is what was written.
    pub(super) fn overloaded(
        &mut self,
        name: &str,
        call: Option<&ast::Expr>,
        arguments: Vec<Argument>,
    ) -> Result<Option<Typed>> {
        // DataFusion's function has the first right to what must be converted.
        let converts =
            self.redefines(name) || !calls::is_registered(name, self.binder.planner.state());
        let fits = |overload: &'static Overload| {
            let fit = |(position, argument): (usize, &Argument)| {
                let fit = argument.fit(overload.parameter(position)?.class, self.dialect)?;
                let is_null = matches!(argument, Argument::Value(it) if it.data_type().is_null());
                (converts
                    || position > 0
                    || matches!(fit, Fit::Exact)
                    || !is_null && matches!(fit, Fit::Free(_)))
                .then_some(fit)
            };
            let suits = overload.takes(arguments.len())
                && (!overload.needs_over || call.is_some_and(calls::has_over));
            Some((
                overload,
                arguments
                    .iter()
                    .enumerate()
                    .map(fit)
                    .collect::<Option<Vec<_>>>()
                    .filter(|_| suits)?,
            ))
        };
        let conversions =
            |fits: &[Fit]| fits.iter().filter(|fit| matches!(fit, Fit::Converted(_))).count();
        let best = self
            .overloads(name)
            .into_iter()
            .filter_map(fits)
            .min_by_key(|(_, fits)| conversions(fits));
        let Some((overload, fits)) = best else { return Ok(None) };

        let given = arguments.iter().map(Argument::type_name).join(", ");
        let mut body = parse::expr(overload.body, Dialect::Icesql)?;
        let mut values: HashMap<&str, Vec<ast::Expr>> = HashMap::new();
        for (position, (argument, fit)) in arguments.into_iter().zip(fits).enumerate() {
            let Some(parameter) = overload.parameter(position) else { continue };
            let argument = match argument {
                Argument::Value(typed) => {
                    let uses = uses_of(parameter.name, &body);
                    if uses > 1 && typed.value.is_volatile() {
                        return plan_err!(
                            "{name} cannot take a value such as random() here; compute it in a subquery"
                        );
                    }
                    (1..uses).try_for_each(|_| self.binder.count_copied(&typed.value))?;
                    self.converted(typed, parameter, fit)?.into()
                }
                lambda @ Argument::Lambda(_) => lambda,
            };
            values.entry(parameter.name).or_default().push(self.node_of(argument));
        }
        for parameter in &overload.parameters {
            if !values.contains_key(parameter.name) {
                let default = parameter
                    .default
                    .map(|default| parse::expr(default, Dialect::Icesql))
                    .transpose()?;
                values.insert(parameter.name, default.into_iter().collect());
            }
        }
        let written = call
            .and_then(|call| if let ast::Expr::Function(call) = call { Some(call) } else { None });
        let _ = ast::visit_expressions_mut(&mut body, |part| {
            if let (ast::Expr::Function(inner), Some(call)) = (&mut *part, call)
                && names::of_function(inner) == "same"
            {
                rename(part, call);
            }
            ControlFlow::<()>::Continue(())
        });
        if let Some(call) = written {
            aggregate_clauses::hand_down(call, &mut body, self.binder.planner.state())?;
        }
        substitute(&mut body, &values);
        let result = self.typed_in(Dialect::Icesql, body);
        result.map(Some).map_err(|error| without_internals(error, name, &given))
    }

    fn converted(&mut self, typed: Typed, parameter: &Parameter, fit: Fit) -> Result<Typed> {
        let with_type = |value: Expr, to: DataType| Typed {
            label: typed.label.clone(),
            value,
            field: Arc::new(Field::new("", to, true)),
        };
        if parameter.class == Class::TYPE {
            let Some(text) = typed.value.as_literal().and_then(ScalarValue::try_as_str).flatten()
            else {
                return plan_err!("the type must be a literal, such as 'a INT, b STRING'");
            };
            let to = types::spelled(text, self.dialect)?;
            return Ok(with_type(lit(ScalarValue::try_new_null(&to)?), to));
        }
        let (Fit::Free(mut to) | Fit::Converted(mut to)) = fit else { return Ok(typed) };
        if let (Some(literal), DataType::Decimal128(precision, 0)) =
            (typed.value.as_literal(), &mut to)
        {
            // As in Spark, a literal has just the digits that it is written with.
            *precision =
                literal.to_string().bytes().filter(u8::is_ascii_digit).count().max(1) as u8;
        }
        match typed.value.as_literal() {
            Some(literal) if literal.is_null() => {
                Ok(with_type(lit(ScalarValue::try_new_null(&to)?), to))
            }
            Some(literal) if literal.data_type().is_integer() && to.is_integer() => {
                Ok(with_type(lit(literal.cast_to(&to)?), to))
            }
            _ if json::is_value(typed.data_type()) => {
                let as_text = if parameter.name == "json" { json::to_json } else { json::to_text };
                Ok(with_type(cast(as_text(typed.value.clone()), to.clone()), to))
            }
            _ if self.dialect == Dialect::Spark => self.spark_cast(typed, to, false),
            _ => Ok(with_type(cast(typed.value.clone(), to.clone()), to)),
        }
    }
}

fn uses_of(parameter: &str, body: &ast::Expr) -> usize {
    let mut uses = 0;
    let _ = ast::visit_expressions(body, |part| {
        uses += usize::from(matches!(part, ast::Expr::Identifier(name) if name.value == parameter));
        ControlFlow::<()>::Continue(())
    });
    uses
}

/// Makes `same(..)` a use of the function or operator of `call`.
fn rename(same: &mut ast::Expr, call: &ast::Expr) {
    let ast::Expr::Function(inner) = same else { return };
    match call {
        ast::Expr::Function(Function { name, .. }) => inner.name.clone_from(name),
        ast::Expr::BinaryOp { op, .. } => {
            if let Some([left, right]) = calls::arguments_mut(inner).as_deref_mut() {
                *same = ast::Expr::BinaryOp {
                    left: Box::new(take(left)),
                    op: op.clone(),
                    right: Box::new(take(right)),
                };
            }
        }
        _ => {}
    }
}

/// Puts the values in place of the parameters. In a call, one parameter may stand for any number of arguments.
fn substitute(body: &mut ast::Expr, values: &HashMap<&str, Vec<ast::Expr>>) {
    let values_of = |expr: &ast::Expr| match expr {
        ast::Expr::Identifier(name) if name.quote_style.is_none() => {
            values.get(name.value.as_str())
        }
        _ => None,
    };
    // The visit goes upward, so it never meets what it has put in.
    let _ = ast::visit_expressions_mut(body, |part| {
        if let Some([only]) = values_of(part).map(Vec::as_slice) {
            *part = only.clone();
        } else if let ast::Expr::Function(call) = part
            && let Some(arguments) = calls::arguments(call)
        {
            let spread = |argument: &ast::Expr| {
                values_of(argument).cloned().unwrap_or_else(|| vec![argument.clone()])
            };
            let arguments = arguments.into_iter().flat_map(spread).collect();
            calls::set_arguments(call, arguments);
        }
        ControlFlow::<()>::Continue(())
    });
}

/// An error about the types in a body names functions that the query does not have.
fn without_internals(error: DataFusionError, name: &str, given: &str) -> DataFusionError {
    let text = error.to_string();
    let is_about_types = ["No function matches", "user-defined coercion", " takes "]
        .iter()
        .any(|words| text.contains(words));
    match crate::sql_error::span_of(&error).is_none() && is_about_types {
        true => ErrorKind::UndefinedFunction.mark(error_at(
            datafusion::sql::sqlparser::tokenizer::Span::empty(),
            format!("{name} does not take ({given})"),
        )),
        false => error,
    }
}

impl super::Binder<'_> {
    /// Counts an expression that is written into the plan once more. A few that each use the last one twice would
    /// otherwise make a plan of any size.
    pub(super) fn count_copied(&mut self, expr: &Expr) -> Result<()> {
        const MAX_COPIED: usize = 200_000;
        expr.apply_children(|child| {
            child.apply(|_| {
                self.copied += 1;
                Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
            })
        })?;
        if self.copied > MAX_COPIED {
            return plan_err!(
                "with its aliases and functions written out, the statement has more than {MAX_COPIED} operations"
            );
        }
        Ok(())
    }
}
