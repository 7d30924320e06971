//! Walks that the rules over logical plans share.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Whether any part of a node's own expressions passes `test`.
pub(crate) fn mentions(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    let search = node.apply_expressions(|expr| {
        let is_found = expr.exists(|part| Ok(test(part)))?;
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}

/// Rewrites each of a node's expressions. Its columns keep their names.
pub(crate) fn map_named(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let mut named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut named),
        _ => named(expr),
    })
}
