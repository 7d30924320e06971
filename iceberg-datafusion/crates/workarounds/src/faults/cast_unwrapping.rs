//! Pruning drops the cast from `CAST(x AS t) = literal` where that changes the result, as when the literal is
//! finer than a timestamp `x`.
//!
//! No filter is pushed below an operator that has such a cast: in its condition, a key or a column that it computes.

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::Transformed;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, TryCastExpr};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;

use crate::barrier::{BarrierExec, Blocked};
use crate::rules::Plan;
use crate::{Example, Fix, Workaround, rules};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "cast_unwrapping",
    upstream: &["https://github.com/apache/datafusion/blob/55.3.0/datafusion/expr-common/src/casts.rs"],
    fix: Fix::Session(|builder| {
        let rules = rules::physical(builder);
        // The guard of `filter_routing` takes the barriers away again.
        for name in ["FilterPushdown", "FilterPushdown(Post)"] {
            let rule = rules::for_each_node("cast_barriers", add_barriers);
            rules.insert(rules::position(rules, name)?, rule);
        }
        Ok(())
    }),
    examples: &[Example {
        sql: "COPY (SELECT CAST(day AS TIMESTAMP(6)) AS ts FROM (VALUES ('2025-01-01'), ('2025-01-02')) v(day))
              TO '$DIR/t.parquet';
              CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION '$DIR/t.parquet';
              SET datafusion.optimizer.max_passes = 0;
              SELECT count(*) FROM t WHERE CAST(ts AS TIMESTAMP(9)) < TIMESTAMP '2025-01-01 00:00:00.0000005'",
        rows: &["1"],
    }],
};

fn add_barriers(node: Plan) -> Result<Transformed<Plan>> {
    let exprs: Vec<(&PhysicalExprRef, &Plan)> =
        if let Some(filter) = node.downcast_ref::<FilterExec>() {
            vec![(filter.predicate(), filter.input())]
        } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            projection.expr().iter().map(|column| (&column.expr, projection.input())).collect()
        } else if let Some(join) = node.downcast_ref::<HashJoinExec>() {
            join.on().iter().map(|(_, probed)| (probed, join.right())).collect()
        } else if let Some(sort) = node.downcast_ref::<SortExec>() {
            sort.expr().iter().map(|key| (&key.expr, sort.input())).collect()
        } else {
            Vec::new()
        };
    let mut misleads = false;
    for (expr, input) in exprs {
        misleads |= has_misleading_cast(expr, &input.schema())?;
    }
    if !misleads {
        return Ok(Transformed::no(node));
    }
    node.map_children(|input| Ok(Transformed::yes(BarrierExec::over(input, Blocked::Pushdown))))
}

/// Whether DataFusion could prune wrongly by this filter.
pub fn has_misleading_cast(filter: &PhysicalExprRef, schema: &Schema) -> Result<bool> {
    filter.exists(|expr| match expr.downcast_ref::<CastExpr>() {
        Some(cast) => {
            // The variable of a lambda has no type in `schema`.
            let (from, to) = (cast.expr().data_type(schema), cast.cast_type());
            Ok(from.is_ok_and(|from| changes_values(&from, to) || reorders(&from, to)))
        }
        None => Ok(expr.is::<TryCastExpr>()),
    })
}

/// Whether comparing the result of this cast can differ from comparing its operand.
fn changes_values(from: &DataType, to: &DataType) -> bool {
    let scale = |data_type: &DataType| match *data_type {
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale)
        | DataType::Decimal256(_, scale) => scale,
        _ => 0,
    };
    match (from, to) {
        (DataType::Timestamp(own, _), DataType::Timestamp(other, _)) if own != other => true,
        (DataType::Date32, DataType::Timestamp(..)) => true,
        (DataType::Timestamp(_, None), DataType::Timestamp(_, Some(zone))) => {
            !matches!(zone.as_ref(), "UTC" | "+00:00")
        }
        _ => !to.is_floating() && scale(to) < scale(from),
    }
}

/// Whether this cast can put two values in the other order.
pub fn reorders(from: &DataType, to: &DataType) -> bool {
    let is_ordered =
        |ty: &DataType| ty.is_numeric() || ty.is_temporal() || *ty == DataType::Boolean;
    match (from, to) {
        (DataType::Timestamp(..), DataType::Time32(_) | DataType::Time64(_)) => true,
        (_, DataType::Boolean) if from.is_numeric() => true,
        _ => from.is_string() && is_ordered(to) || is_ordered(from) && to.is_string(),
    }
}
