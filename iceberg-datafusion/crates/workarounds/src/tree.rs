//! What rewrites of logical and physical plans share.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, ColumnarValue, Expr, LogicalPlan, Operator};
use itertools::Itertools;

/// The columns that a node's expressions can read.
pub fn input_schema(node: &LogicalPlan) -> Result<DFSchemaRef> {
    Ok(match (node, node.inputs().as_slice()) {
        (LogicalPlan::TableScan(scan), _) => Arc::new(DFSchema::try_from_qualified_schema(
            scan.table_name.clone(),
            &scan.source.schema(),
        )?),
        (_, [input]) => Arc::clone(input.schema()),
        (_, inputs) => Arc::new(merge_schema(inputs)),
    })
}

/// Whether any part of a node's own expressions passes `test`.
pub fn mentions(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    let search = node.apply_expressions(|expr| {
        let is_found = expr.exists(|part| Ok(test(part)))?;
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}

/// Rewrites each of a node's expressions. Its columns keep their names.
pub fn map_named(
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

/// Joins `terms` by `operator` in a balanced tree, so that many of them take little stack.
pub fn balanced(terms: impl IntoIterator<Item = Expr>, operator: Operator) -> Option<Expr> {
    let join = |left, right| BinaryExpr::new(Box::new(left), operator, Box::new(right));
    terms.into_iter().tree_reduce(|left, right| Expr::BinaryExpr(join(left, right)))
}

/// The new child of a node that has one.
pub fn only_child<T>(children: Vec<T>) -> Result<T> {
    let count = children.len();
    (children.into_iter().exactly_one())
        .map_err(|_| internal_datafusion_err!("a node with one child was given {count}"))
}

/// Applies a function of arrays to an argument, which stays a scalar if it is one.
pub fn map_values(
    argument: &ColumnarValue,
    function: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    Ok(match argument {
        ColumnarValue::Array(values) => function(values)?.into(),
        ColumnarValue::Scalar(value) => {
            ScalarValue::try_from_array(&function(&value.to_array()?)?, 0)?.into()
        }
    })
}
