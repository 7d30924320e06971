//! Simplifies expressions, in place of DataFusion's `simplify_expressions`.
//!
//! That rule has about a hundred rewrites, and some of them change results. This one has a short list,
//! each of which holds for every value and for NULL. None relies on a column being declared NOT NULL.
//!
//! | Module | Rewrites | Optional |
//! | --- | --- | --- |
//! | `constants` | `1 + 2` to `3`; branches of a CASE that are never taken | No: `LIMIT` and some functions need literals |
//! | `functions` | `coalesce` to CASE, `now()` to its value | No: these cannot run as they are |
//! | `predicates` | `NOT`, `BETWEEN`, `AND` and `OR`, into the forms that pushdown and pruning know | Yes |
//! | `comparisons` | `CAST(x AS BIGINT) = 5` to `x = 5`; a year of a date to a range of dates | Yes |
//!
//! ```text
//! SELECT * FROM t WHERE NOT (1 + 2 < CAST(x AS BIGINT))
//!
//! Filter: NOT 1 + 2 < CAST(x AS BIGINT)   =>   Filter: x <= 3
//! ```

mod comparisons;
mod constants;
mod functions;
mod predicates;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use icesql_workarounds::tree::{input_schema, map_named};

pub(super) use self::predicates::is_comparison;
use super::options::rewrites_are_on;

/// One rewrite can open the way to another, but seldom more often than this.
const MAX_ROUNDS: usize = 3;

/// The rule.
#[derive(Debug)]
pub(super) struct Simplify;

impl OptimizerRule for Simplify {
    fn name(&self) -> &str {
        "simplify"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let context = SimplifyContext::builder()
            .with_schema(input_schema(&node)?)
            .with_config_options(config.options())
            .with_query_execution_start_time(config.query_execution_start_time())
            .build();
        map_named(node, |expr| rewrite(expr, &context))
    }
}

/// Simplifies one expression whose types have been coerced.
pub fn expression(expr: Expr, context: &SimplifyContext) -> Result<Expr> {
    rewrite(expr, context).data()
}

fn rewrite(mut expr: Expr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let optional = rewrites_are_on(context.config_options());
    let rewrite_node = |node| {
        let node = functions::expand(node, context)?
            .transform_data(|node| constants::fold(node, context))?;
        match optional {
            true => (node.transform_data(|node| Ok(predicates::normalize(node)))?)
                .transform_data(|node| comparisons::expose_column(node, context)),
            false => Ok(node),
        }
    };
    let mut changed = false;
    for _ in 0..MAX_ROUNDS {
        let round = expr.transform_up(rewrite_node)?;
        expr = round.data;
        if !round.transformed {
            break;
        }
        changed = true;
    }
    Ok(Transformed::new_transformed(expr, changed))
}
