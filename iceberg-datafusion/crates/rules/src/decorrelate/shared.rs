//! Shares the subplans whose copies must all have the same rows.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{TableReference, not_impl_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::build::{self, Context};
use crate::shared::SharedTable;

/// The start of the alias that marks a plan to be shared once it no longer mentions an outer row.
const DEFERRED: &str = "$deferred$";

/// The start of the alias that marks a WITH query whose uses must all have the same rows.
pub const COMPUTED_ONCE: &str = "$once";

/// Shares each query that has that mark and is used more than once.
pub(super) fn share_marked(context: &Context, plan: LogicalPlan) -> Result<LogicalPlan> {
    let mark = |node: &LogicalPlan| match node {
        LogicalPlan::SubqueryAlias(node) if node.alias.table().starts_with(COMPUTED_ONCE) => {
            Some(node.clone())
        }
        _ => None,
    };
    // What a marked query holds is used once, however often that query is.
    let mut uses = HashMap::<_, usize>::new();
    plan.apply_with_subqueries(|node| {
        let Some(marked) = mark(node) else { return Ok(TreeNodeRecursion::Continue) };
        let count = uses.entry(marked.alias).or_default();
        *count += 1;
        Ok(if *count > 1 { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    })?;
    if uses.values().all(|count| *count == 1) {
        return Ok(plan);
    }
    let mut shared = HashMap::new();
    let replaced = plan.transform_up_with_subqueries(|node| {
        let Some(marked) = mark(&node).filter(|marked| uses[&marked.alias] > 1) else {
            return Ok(Transformed::no(node));
        };
        if !shared.contains_key(&marked.alias) {
            let rows = super::rewrite(context, marked.input.as_ref().clone())?;
            let columns = build::named_as(build::columns(rows.schema()), &marked.schema);
            shared.insert(marked.alias.clone(), share(context, build::project(rows, columns)?)?);
        }
        Ok(Transformed::yes(shared[&marked.alias].clone()))
    });
    replaced.data()
}

/// A plan with the same columns, all of whose copies give the same rows.
pub(super) fn share(context: &Context, plan: LogicalPlan) -> Result<LogicalPlan> {
    if reads_work_table(&plan)? {
        return not_impl_err!(
            "in a recursive query, a subquery that refers to the recursive table other than by equalities is not supported"
        );
    }
    let schema = Arc::clone(plan.schema());
    let plan = build::project(plan, context.aliases(build::columns(&schema)).0)?;
    let source = if plan.all_out_ref_exprs().is_empty() {
        SharedTable::scan_of(&context.fresh("shared"), plan, false)?
    } else {
        LogicalPlanBuilder::from(plan)
            .alias(TableReference::bare(context.fresh(DEFERRED)))?
            .build()?
    };
    let columns = build::named_as(build::columns(source.schema()), &schema);
    build::project(source, columns)
}

pub(super) fn is_deferred(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::SubqueryAlias(node) if node.alias.table().starts_with(DEFERRED))
}

/// Whether a plan reads the last round of a recursive query around it.
fn reads_work_table(plan: &LogicalPlan) -> Result<bool> {
    let walk = plan.apply(|node| {
        Ok(match node {
            LogicalPlan::RecursiveQuery(_) => TreeNodeRecursion::Jump,
            LogicalPlan::TableScan(scan)
                if source_as_provider(&scan.source)
                    .is_ok_and(|table| (table.as_ref() as &dyn Any).is::<CteWorkTable>()) =>
            {
                TreeNodeRecursion::Stop
            }
            _ => TreeNodeRecursion::Continue,
        })
    });
    Ok(walk? == TreeNodeRecursion::Stop)
}
