//! Keeps `grouping(key)` equal to its key, which type resolution may have put under an alias.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions_aggregate::grouping::Grouping;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

use icesql_workarounds::tree::map_named;

pub(super) fn match_keys(aggregate: Aggregate) -> Result<LogicalPlan> {
    let keys = grouping_set_to_exprlist(&aggregate.group_expr)?.into_iter();
    let aliased: Vec<Expr> = keys.filter(|key| matches!(key, Expr::Alias(_))).cloned().collect();
    let plan = LogicalPlan::Aggregate(aggregate);
    if aliased.is_empty() {
        return Ok(plan);
    }
    let match_key = |mut expr: Expr| {
        let Expr::AggregateFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
        let is_grouping = call.func.inner().is::<Grouping>();
        for argument in call.params.args.iter_mut().filter(|_| is_grouping) {
            let bare = argument.clone().unalias();
            if let Some(key) = aliased.iter().find(|key| (*key).clone().unalias() == bare) {
                argument.clone_from(key);
            }
        }
        Ok(Transformed::new_transformed(expr, is_grouping))
    };
    map_named(plan, |expr| expr.transform_up(match_key)).data()
}
