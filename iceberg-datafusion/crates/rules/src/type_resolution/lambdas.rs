//! Lambdas that read columns.
//!
//! To learn whether a CASE can be NULL, DataFusion evaluates its conditions on a batch without columns, and counts on
//! an error if they read any. A lambda would get its own parameters in their place. So a call names those columns among
//! its other arguments too, which are evaluated first.

use datafusion::logical_expr::Expr;
use icesql_functions::kernels::FIRST;
use itertools::Itertools;

/// Tells whether `expr` changed.
pub(super) fn expose_columns(zone: &str, expr: &mut Expr) -> bool {
    let Expr::HigherOrderFunction(call) = expr else { return false };
    let [list, .., lambda @ Expr::Lambda(_)] = call.args.as_mut_slice() else { return false };
    let exposed = list.column_refs();
    let columns = lambda.column_refs().into_iter().filter(|column| !exposed.contains(column));
    let columns = columns.sorted().cloned().map(Expr::Column).collect_vec();
    if columns.is_empty() {
        return false;
    }
    *list = FIRST.call(zone, [std::mem::take(list)].into_iter().chain(columns).collect());
    true
}
