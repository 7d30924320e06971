//! Each call of a function such as `random()` has one value for a row, however often an alias repeats it.
//!
//! While a SELECT is bound, such a call has a tag, so that its copies are equal and other calls are not.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::columns::{UniqueNames, find, replace};
use super::select::Clauses;
use super::{Binder, contains};

pub(super) fn tagged(call: Expr, names: &mut UniqueNames) -> Expr {
    call.alias(names.unique("$call"))
}

pub(super) fn untagged(expr: Expr) -> Expr {
    let stripped = expr.transform_up(|part| match part {
        Expr::Alias(tag) => Ok(Transformed::yes(*tag.expr)),
        other => Ok(Transformed::no(other)),
    });
    stripped.data().unwrap_or_default()
}

/// Whether two expressions are written alike, as a key of GROUP BY and its mention in the select list are.
pub(super) fn are_alike(first: &Expr, second: &Expr) -> bool {
    first == second
        || std::mem::discriminant(first) == std::mem::discriminant(second)
            && first.is_volatile()
            && untagged(first.clone()) == untagged(second.clone())
}

impl Binder<'_> {
    /// Has the plan compute the calls that the clauses hold more than once, as far as it can yet.
    pub(super) fn compute_repeated_calls(
        &mut self,
        plan: LogicalPlan,
        clauses: &mut Clauses,
    ) -> Result<LogicalPlan> {
        let comes_later = |part: &Expr| matches!(part, Expr::WindowFunction(_) | Expr::Unnest(_));
        let is_ready = |part: &Expr| matches!(part, Expr::Alias(_)) && !contains(part, comes_later);
        let repeated = find(clauses.exprs(), is_ready)?.into_iter().duplicates().collect_vec();
        let mut columns = repeated.clone();
        let plan = self.compute(plan, &mut columns)?;
        replace(clauses.exprs(), &repeated, &columns)?;
        Ok(plan)
    }
}
