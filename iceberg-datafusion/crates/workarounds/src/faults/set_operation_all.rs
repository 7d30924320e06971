//! `EXCEPT ALL` and `INTERSECT ALL`, which DataFusion plans without regard to how often a row occurs.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder, ident,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "set_operation_all",
    upstream: &[
        "https://github.com/apache/datafusion/issues/12956",
        "https://github.com/apache/datafusion/issues/12955",
    ],
    fix: Fix::Plan(|node| match node {
        LogicalPlan::Join(join) if ignores_counts(&join) => with_counts(join).map(Transformed::yes),
        node => Ok(Transformed::no(node)),
    }),
    examples: &[
        Example {
            sql: "SELECT a FROM (VALUES (1), (1)) l(a) EXCEPT ALL SELECT b FROM (VALUES (1)) r(b)",
            rows: &["1"],
        },
        Example {
            sql: "SELECT a FROM (VALUES (1), (1)) l(a) INTERSECT ALL SELECT b FROM (VALUES (1)) r(b)",
            rows: &["1"],
        },
    ],
};

/// The names of the columns that number the copies of a row, on each side.
const COPY: [&str; 2] = ["$left_copy", "$right_copy"];

/// Whether this is DataFusion's plan for one of them. Without `ALL`, its left side is distinct.
fn ignores_counts(join: &Join) -> bool {
    let is_whole = |side: &LogicalPlan| side.schema().fields().len() == join.on.len();
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.filter.is_none()
        && is_whole(&join.left)
        && is_whole(&join.right)
        && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)))
        && !join.schema.has_column_with_unqualified_name(COPY[0])
}

/// Numbers the copies of each row, so that the nth on the left meets only the nth on the right.
fn with_counts(join: Join) -> Result<LogicalPlan> {
    let (left_keys, right_keys) = join.on.iter().cloned().unzip();
    let columns = join.left.schema().columns();
    let left = numbered(join.left, left_keys, COPY[0])?;
    let right = numbered(join.right, right_keys, COPY[1])?;
    let mut on = join.on;
    on.push((ident(COPY[0]), ident(COPY[1])));
    let (kind, constraint, nulls) = (join.join_type, join.join_constraint, join.null_equality);
    let join = Join::try_new(left, right, on, None, kind, constraint, nulls, false)?;
    LogicalPlanBuilder::from(LogicalPlan::Join(join))
        .project(columns.into_iter().map(Expr::from))?
        .build()
}

fn numbered(side: Arc<LogicalPlan>, keys: Vec<Expr>, name: &str) -> Result<Arc<LogicalPlan>> {
    let copy = row_number().partition_by(keys).build()?.alias(name);
    LogicalPlanBuilder::from(side).window([copy])?.build().map(Arc::new)
}

/// Swaps the sides of each join that the optimizer has made to look like one of those set operations, so that it keeps
/// its meaning when it is analyzed again, as in DataFusion's `CREATE TABLE AS`. It must be the last logical rule.
#[derive(Debug)]
pub struct MirroredSemiJoins;

impl OptimizerRule for MirroredSemiJoins {
    fn name(&self) -> &str {
        "mirrored_semi_joins"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match node {
            LogicalPlan::Join(join) if ignores_counts(&join) => {
                Ok(Transformed::yes(LogicalPlan::Join(Join {
                    left: join.right,
                    right: join.left,
                    on: join.on.into_iter().map(|(left, right)| (right, left)).collect(),
                    join_type: join.join_type.swap(),
                    ..join
                })))
            }
            node => Ok(Transformed::no(node)),
        }
    }
}
