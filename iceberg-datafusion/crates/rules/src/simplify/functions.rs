//! The rewrites that functions ask for themselves. Some have no other way to run.

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};

/// DataFusion's functions that run as they are. Their rewrites are only for speed, and several lose a
/// NULL, an error or a digit: `power(x, 0)` becomes 1, and `log(x, x)` too.
const LEFT_ALONE: [&str; 9] = [
    "array_has",
    "concat",
    "concat_ws",
    "get_field",
    "log",
    "percentile_cont",
    "power",
    "regexp_like",
    "starts_with",
];

pub(super) fn expand(expr: Expr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    match expr {
        Expr::ScalarFunction(ScalarFunction { func, args })
            if !LEFT_ALONE.contains(&func.name()) =>
        {
            Ok(match func.simplify(args, context)? {
                ExprSimplifyResult::Simplified(expanded) => Transformed::yes(expanded),
                ExprSimplifyResult::Original(args) => {
                    Transformed::no(Expr::ScalarFunction(ScalarFunction { func, args }))
                }
            })
        }
        Expr::AggregateFunction(call) if !LEFT_ALONE.contains(&call.func.name()) => {
            match call.func.simplify() {
                Some(expand) => expand(call, context).map(Transformed::yes),
                None => Ok(Transformed::no(Expr::AggregateFunction(call))),
            }
        }
        Expr::WindowFunction(call) => match call.simplify() {
            Some(expand) => expand(*call, context).map(Transformed::yes),
            None => Ok(Transformed::no(Expr::WindowFunction(call))),
        },
        _ => Ok(Transformed::no(expr)),
    }
}
