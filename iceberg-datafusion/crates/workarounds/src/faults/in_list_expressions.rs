//! An item of an `IN` list is taken for a constant if it gives one value for an empty batch, as a CASE does.
//!
//! Items that read a column or a subquery are compared one by one:
//! `x IN (1, 2, CASE .. END)` becomes `x IN (1, 2) OR x = CASE .. END`.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Expr, Operator};

use crate::tree::balanced;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "in_list_expressions",
    upstream: &["https://github.com/apache/datafusion/pull/26083"],
    fix: Fix::Expr(compare_one_by_one),
    examples: &[Example {
        sql: "CREATE TABLE t (id INT, k INT) AS VALUES (1, 10), (2, 20);
              SELECT id FROM t WHERE id IN (7, 8, 9, CASE WHEN k > 15 THEN 2 WHEN k > 5 THEN 7 ELSE 1 END)",
        rows: &["2"],
    }],
};

/// Whether an item may have another value in each row, or has none until the query runs.
pub(super) fn varies(item: &Expr) -> bool {
    let is_input = |part: &Expr| {
        Ok(part.is_volatile_node()
            || matches!(part, Expr::Column(_) | Expr::ScalarSubquery(_) | Expr::LambdaVariable(_)))
    };
    !matches!(item.exists(is_input), Ok(false))
}

fn compare_one_by_one(expr: &mut Expr, _: &DFSchema) -> Result<bool> {
    let Expr::InList(InList { expr: operand, list, negated }) = expr else { return Ok(false) };
    let varying: Vec<_> = list.extract_if(.., |item| varies(item)).collect();
    if varying.is_empty() {
        return Ok(false);
    }
    let (operand, constants) = (operand.as_ref(), std::mem::take(list));
    let listed = (!constants.is_empty()).then(|| operand.clone().in_list(constants, false));
    let tests = listed.into_iter().chain(varying.into_iter().map(|item| operand.clone().eq(item)));
    let any = balanced(tests, Operator::Or).unwrap_or_default();
    *expr = if *negated { !any } else { any };
    Ok(true)
}
