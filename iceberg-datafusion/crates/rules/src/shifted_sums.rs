//! Computes many sums of one integer plus constants from one sum and one count.
//!
//! ```text
//! SELECT sum(x + 1), sum(x + 2), sum(x + 3) FROM t
//!
//! Aggregate: sum(x + 1), ..   =>   Projection: total + 1 * n, total + 2 * n, total + 3 * n
//!                                    Aggregate: sum(x) AS total, count(x) AS n, min(x), max(x)
//! ```
//!
//! Each constant is also added to the greatest or least `x`, so that an overflow is still an error.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, max, min, sum};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, cast, ident, lit, when};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use icesql_workarounds::Corrected;
use itertools::Itertools;

use crate::decorrelate::build;
use crate::type_resolution::is_checked;

/// Fewer sums are as fast to compute one by one.
const MIN_SUMS: usize = 3;

#[derive(Debug)]
pub(super) struct ShiftedSums;

impl OptimizerRule for ShiftedSums {
    fn name(&self) -> &str {
        "shifted_sums"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let shifts = aggregate.aggr_expr.iter().map(Shift::of).collect_vec();
        let counts = shifts.iter().flatten().map(Shift::value).counts();
        let values =
            shifts.iter().flatten().map(Shift::value).unique().filter(|it| counts[it] >= MIN_SUMS);
        let values =
            values.map(|value| (value, config.alias_generator().next("$shifted"))).collect_vec();
        if values.is_empty() {
            return Ok(Transformed::no(plan));
        }

        let mut outputs = build::columns(&aggregate.schema);
        let (first, mut calls) = (outputs.len() - shifts.len(), Vec::new());
        for ((output, call), shift) in
            outputs[first..].iter_mut().zip(&aggregate.aggr_expr).zip(&shifts)
        {
            let found = shift
                .as_ref()
                .and_then(|it| Some((it, values.iter().find(|(value, _)| *value == it.value())?)));
            match found {
                Some((shift, (_, name))) => *output = shift.result(name)?,
                None => calls.push(call.clone()),
            }
        }
        for (value, name) in values {
            let total = sum(cast(value.clone(), DataType::Decimal128(19, 0)));
            let parts = [
                ("sum", total),
                ("count", count(value.clone())),
                ("min", min(value.clone())),
                ("max", max(value.clone())),
            ];
            calls.extend(parts.map(|(part, call)| call.alias(format!("{name}{part}"))));
        }
        let rows =
            Aggregate::try_new(aggregate.input.clone(), aggregate.group_expr.clone(), calls)?;
        build::project(LogicalPlan::Aggregate(rows), build::named_as(outputs, &aggregate.schema))
            .map(Transformed::yes)
    }
}

/// `sum(x + c)` or `sum(x - c)`.
struct Shift<'a> {
    /// The checked arithmetic, whose arguments are the operator, `x` and `c`.
    call: &'a ScalarFunction,
    added: i128,
}

impl<'a> Shift<'a> {
    fn of(named: &'a Expr) -> Option<Self> {
        let total = match named {
            Expr::Alias(alias) => return Self::of(&alias.expr),
            Expr::AggregateFunction(total) => total,
            _ => return None,
        };
        let is_plain = Corrected::original(&total.func).inner().is::<Sum>()
            && !total.params.distinct
            && total.params.filter.is_none()
            && total.params.order_by.is_empty();
        let [Expr::ScalarFunction(call)] = &total.params.args[..] else { return None };
        let [operator, value, constant] = &call.args[..] else { return None };
        let ScalarValue::Int64(Some(constant)) = *constant.as_literal()? else { return None };
        let added = match operator.as_literal()?.try_as_str()?? {
            "+" => i128::from(constant),
            "-" => -i128::from(constant),
            _ => return None,
        };
        (is_plain && is_checked(call) && !value.is_volatile()).then_some(Self { call, added })
    }

    fn value(&self) -> &'a Expr {
        &self.call.args[1]
    }

    /// The sum, from the aggregates whose names start with `name`.
    fn result(&self, name: &str) -> Result<Expr> {
        let part = |part: &str| ident(format!("{name}{part}"));
        let mut furthest = self.call.clone();
        furthest.args[1] = part(if self.added < 0 { "min" } else { "max" });
        let added = lit(ScalarValue::Decimal128(Some(self.added), 19, 0));
        let total = part("sum") + cast(part("count"), DataType::Decimal128(19, 0)) * added;
        when(Expr::ScalarFunction(furthest).is_not_null(), cast(total, DataType::Int64)).end()
    }
}
