//! Hides from DataFusion that some columns determine the others, where it would conclude too much.
//!
//! It drops the group and sort keys that follow such columns. But it still takes them to be unique after
//! `unnest` has repeated their rows, and it takes a cast of one for the column itself.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};

use crate::optimizer::struct_fields;

/// The same node, over an input without dependencies if it would misuse them. `None` if it would not.
pub(super) fn guarded(node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let [input] = node.inputs()[..] else { return Ok(None) };
    let dependencies = input.schema().functional_dependencies();
    if dependencies.is_empty() {
        return Ok(None);
    }
    let names = input.schema().field_names();
    let passes_for_a_column = |key: &Expr| {
        !matches!(key.clone().unalias(), Expr::Column(_))
            && names.contains(&key.schema_name().to_string())
    };
    let is_at_risk = match node {
        LogicalPlan::Unnest(_) => true,
        LogicalPlan::Sort(sort) => sort.expr.iter().any(|key| passes_for_a_column(&key.expr)),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.iter().any(passes_for_a_column),
        _ => false,
    };
    if !is_at_risk {
        return Ok(None);
    }
    // No dependency is followed through a function, even one that changes nothing.
    let column = |(index, (table, field))| {
        let column = Expr::from((table, field));
        match dependencies.iter().any(|dependency| dependency.source_indices.contains(&index)) {
            true => struct_fields::function()
                .call(vec![column])
                .alias_qualified(table.cloned(), field.name()),
            false => column,
        }
    };
    let columns = input.schema().iter().enumerate().map(column);
    let hidden = LogicalPlanBuilder::from(Arc::new(input.clone())).project(columns)?.build()?;
    let exprs =
        if matches!(node, LogicalPlan::Unnest(_)) { Vec::new() } else { node.expressions() };
    node.with_new_exprs(exprs, vec![hidden]).map(Some)
}
