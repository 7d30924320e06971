//! Calls of the kernels that take a lambda.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, ScalarValue, Spans, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::binary::type_union_coercion;
use datafusion::logical_expr::expr::{HigherOrderFunction, Lambda, LambdaVariable};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};
use datafusion::sql::sqlparser::ast::{self, LambdaFunction};
use icesql_functions::kernels::{self, lambdas::HigherOrder};
use itertools::Itertools;

use super::exprs::{Typed, Visitor, take};
use super::{calls, contains, refuse};
use crate::error::error_at;
use crate::names;

/// The lambda of a fold may be bound twice, so time can double with each level.
const MAX_DEPTH: usize = 8;

impl Visitor<'_, '_> {
    /// If `expr` is such a call, replaces it by a slot.
    pub(super) fn higher_order_call(&mut self, expr: &mut ast::Expr) -> Result<()> {
        let ast::Expr::Function(call) = expr else { return Ok(()) };
        let name = names::of_function(call);
        let Some(kernel) = name.strip_prefix(kernels::PREFIX).and_then(HigherOrder::named) else {
            return Ok(());
        };
        let mut arguments = calls::arguments_mut(call).unwrap_or_default();
        let Some(ast::Expr::Lambda(lambda)) = arguments.pop().map(take) else {
            return plan_err!("{name} needs a lambda");
        };
        let mut values: Vec<_> =
            arguments.into_iter().map(|argument| self.typed(take(argument))).try_collect()?;
        for value in values.iter_mut().take(1) {
            if let DataType::LargeList(element) | DataType::FixedSizeList(element, _) =
                value.data_type().clone()
            {
                convert(value, DataType::List(element));
            }
        }
        let (mut parameters, mut body) = self.lambda(kernel, &lambda, &values)?;
        // The total of a fold has a type that holds both its start and what the lambda gives.
        if let (HigherOrder::Fold, [_, start]) = (kernel, values.as_mut_slice())
            && let Some(common) = type_union_coercion(start.data_type(), body.data_type())
            && common != *start.data_type()
        {
            convert(start, if body.data_type().is_floating() { DataType::Float64 } else { common });
            (parameters, body) = self.lambda(kernel, &lambda, &values)?;
        }
        let call = |values: Vec<Expr>, body: Expr| {
            let lambda = Expr::Lambda(Lambda::new(parameters.clone(), body));
            Expr::HigherOrderFunction(HigherOrderFunction::new(
                kernel.function(),
                [values, vec![lambda]].concat(),
            ))
        };
        let example = |typed: &Typed| ScalarValue::try_new_null(typed.data_type()).map(lit);
        let (_, field) = call(values.iter().map(example).try_collect()?, example(&body)?)
            .to_field(&DFSchema::empty())?;
        let value = call(values.into_iter().map(|typed| typed.value).collect(), body.value);
        *expr = self.node(Typed { label: name, value, field });
        Ok(())
    }

    /// The names of a lambda's parameters in the plan, and its body. The names depend only on the depth, so that two
    /// lambdas that are written alike are equal.
    fn lambda(
        &mut self,
        kernel: HigherOrder,
        lambda: &LambdaFunction,
        values: &[Typed],
    ) -> Result<(Vec<String>, Typed)> {
        let offered =
            kernel.parameters(&values.iter().map(|it| it.data_type().clone()).collect_vec())?;
        let written = lambda.params.iter().map(|parameter| parameter.name.clone()).collect_vec();
        let fail = |message: String| Err(error_at(names::span(&written), message));
        // Only the position of an element may be left out.
        let is_indexed = kernel == HigherOrder::Apply
            && offered.len() == 2
            && *offered[1].data_type() == DataType::Int32;
        if written.len() != offered.len() && !(is_indexed && written.len() == 1) {
            return fail(format!(
                "this lambda has {} parameters, but is given {} values",
                written.len(),
                offered.len()
            ));
        }
        if !written.iter().map(|name| name.value.to_lowercase()).all_unique() {
            return fail("two parameters of this lambda have the same name".to_owned());
        }
        let outer = self.lambda_parameters.len();
        if outer >= 2 * MAX_DEPTH {
            return fail(format!(
                "nested lambdas may have at most {} parameters in all",
                2 * MAX_DEPTH
            ));
        }
        let mut parameters = Vec::new();
        for (written, field) in written.iter().zip(offered) {
            let name = format!("${}", self.lambda_parameters.len());
            let field = Arc::new(Field::clone(&field).with_name(&name));
            let value = Expr::LambdaVariable(LambdaVariable {
                name: name.clone(),
                field: Some(Arc::clone(&field)),
                spans: Spans::new(),
            });
            self.lambda_parameters
                .push((written.clone(), Typed { label: written.value.clone(), value, field }));
            parameters.push(name);
        }
        let around = std::mem::replace(&mut self.aggregates_around_lambda, self.aggregates);
        let body = self.typed_in(self.binder.planner.dialect(), lambda.body.as_ref().clone());
        self.lambda_parameters.truncate(outer);
        self.aggregates_around_lambda = around;
        let body = body?;
        let is_own = |part: &Expr| matches!(part, Expr::LambdaVariable(variable) if parameters.contains(&variable.name));
        let spans_rows = |part: &Expr| {
            matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_))
        };
        let is_misused = contains(&body.value, |part| spans_rows(part) && contains(part, is_own));
        refuse(is_misused, "an aggregate, a window function or unnest of a lambda's parameter")?;
        Ok((parameters, body))
    }
}

fn convert(typed: &mut Typed, to: DataType) {
    typed.value = cast(std::mem::take(&mut typed.value), to.clone());
    typed.field = Arc::new(Field::new("", to, true));
}
