//! Estimates how many rows a plan returns, from the statistics of its scans.
//!
//! DataFusion's own estimates give most filters one fixed selectivity and need distinct counts
//! for joins. Iceberg always knows rows and bounds but seldom distinct counts, so these estimates
//! are built for that case. They only ever choose between equivalent plans.

mod keys;
mod selectivity;
mod values;

use datafusion::common::JoinType;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::CastExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::union::UnionExec;
use icesql_functions::comparison::Canonical;

pub(super) use self::keys::{
    RESIDUAL_SELECTIVITY, key_combinations, matched_share, unmatched_share,
};
pub(super) use self::values::Values;
use super::Plan;
use super::aggregate::HashAggregateExec;
use super::expressions::column_index;
use super::filter::AdaptiveFilterExec;
use super::shared::SharedExec;

/// Plans nested deeper are not estimated, which bounds time and stack.
const MAX_DEPTH: usize = 128;

/// What a plan is expected to return.
#[derive(Debug, Clone)]
pub(super) struct Estimate {
    pub(super) rows: f64,
    pub(super) columns: Vec<Values>,
}

impl Estimate {
    /// `None` if a scan does not know its row count.
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        estimate(plan, 0)
    }

    fn values_of(&self, expr: &PhysicalExprRef) -> Values {
        let expr = Canonical::physical_argument(expr).unwrap_or(expr);
        let source = expr.downcast_ref::<CastExpr>().map_or(expr, CastExpr::expr);
        match column_index(source).and_then(|index| self.columns.get(index)) {
            Some(values) if column_index(expr).is_some() => *values,
            Some(values) => Values { range: None, ..*values },
            None => Values::unknown(self.rows),
        }
    }

    pub(super) fn project(self, projection: Option<&[usize]>) -> Self {
        let Some(indices) = projection else { return self };
        Self {
            rows: self.rows,
            columns: indices.iter().map(|&index| self.columns[index]).collect(),
        }
    }
}

fn estimate(plan: &Plan, depth: usize) -> Option<Estimate> {
    if depth > MAX_DEPTH {
        return None;
    }
    let input = |child: &Plan| estimate(child, depth + 1);
    let mut result = if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        selectivity::apply(filter.predicate(), input(filter.input())?)
            .project(filter.projection().as_deref())
    } else if let Some(filter) = plan.downcast_ref::<AdaptiveFilterExec>() {
        let apply = |rows, predicate| selectivity::apply(predicate, rows);
        filter.predicates().fold(input(filter.input())?, apply).project(filter.projection())
    } else if let Some(aggregate) = plan.downcast_ref::<HashAggregateExec>() {
        input(aggregate.replaced())?
    } else if let Some(shared) = plan.downcast_ref::<SharedExec>() {
        shared.estimate(Estimate::of)?.clone()?.project(Some(shared.columns()))
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let input = input(projection.input())?;
        Estimate {
            rows: input.rows,
            columns: projection.expr().iter().map(|it| input.values_of(&it.expr)).collect(),
        }
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        grouped(aggregate, input(aggregate.input())?)
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        joined(join, input(join.left())?, input(join.right())?).project(join.projection.as_deref())
    } else if plan.is::<UnionExec>() {
        let rows = plan
            .children()
            .into_iter()
            .map(|child| Some(input(child)?.rows))
            .sum::<Option<f64>>()?;
        Estimate { rows, columns: vec![] }
    } else if let [child] = plan.children()[..]
        && matches!(
            plan.cardinality_effect(),
            CardinalityEffect::Equal | CardinalityEffect::LowerEqual
        )
        && plan.schema().fields().starts_with(child.schema().fields())
    {
        input(child)?
    } else {
        reported(plan)?
    };
    result.rows = result.rows.min(plan.fetch().map_or(f64::MAX, |fetch| fetch as f64)).max(1.0);
    result.columns.resize(plan.schema().fields().len(), Values::unknown(result.rows));
    Some(result)
}

fn reported(plan: &Plan) -> Option<Estimate> {
    let statistics =
        StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).ok()?;
    let rows = (*statistics.num_rows.get_value()? as f64).max(1.0);
    Some(Estimate {
        rows,
        columns: statistics.column_statistics.iter().map(|it| Values::reported(it, rows)).collect(),
    })
}

fn grouped(aggregate: &AggregateExec, input: Estimate) -> Estimate {
    let keys = aggregate.group_expr().expr();
    let mut columns: Vec<_> = keys.iter().map(|(key, _)| input.values_of(key)).collect();
    let rows = match aggregate.mode().input_mode() {
        AggregateInputMode::Raw => {
            columns.iter().map(|key| key.distinct).product::<f64>().min(input.rows)
        }
        AggregateInputMode::Partial => input.rows,
    };
    columns.resize(keys.len() + aggregate.aggr_expr().len(), Values::aggregated(rows));
    Estimate { rows, columns }
}

fn joined(join: &HashJoinExec, left: Estimate, right: Estimate) -> Estimate {
    let keys: Vec<_> =
        join.on().iter().map(|(a, b)| (left.values_of(a), right.values_of(b))).collect();
    let swapped: Vec<_> = keys.iter().map(|&(a, b)| (b, a)).collect();
    let residual = if join.filter().is_some() { RESIDUAL_SELECTIVITY } else { 1.0 };
    let pairs =
        left.rows * right.rows / key_combinations(&keys, [left.rows, right.rows], true) * residual;
    let of_left = matched_share(&keys, right.rows) * residual;
    let of_right = matched_share(&swapped, left.rows) * residual;
    let both = |rows| Estimate { rows, columns: [&left.columns[..], &right.columns[..]].concat() };
    match join.join_type() {
        JoinType::Inner => both(pairs),
        JoinType::Left => both(pairs.max(left.rows)),
        JoinType::Right => both(pairs.max(right.rows)),
        JoinType::Full => both(pairs.max(left.rows).max(right.rows)),
        JoinType::LeftSemi => Estimate { rows: left.rows * of_left, ..left },
        JoinType::RightSemi => Estimate { rows: right.rows * of_right, ..right },
        JoinType::LeftAnti => Estimate { rows: left.rows * unmatched_share(of_left), ..left },
        JoinType::RightAnti => Estimate { rows: right.rows * unmatched_share(of_right), ..right },
        JoinType::LeftMark => marked(left),
        JoinType::RightMark => marked(right),
    }
}

fn marked(mut input: Estimate) -> Estimate {
    input.columns.push(Values::unknown(2.0));
    input
}
