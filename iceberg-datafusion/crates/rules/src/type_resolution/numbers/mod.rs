//! The meaning of decimals, comparisons and counts, where DataFusion's is not that of SQL.
//!
//! Each rewrite leaves its own result as it is, or at least keeps its meaning.

mod comparisons;
mod decimals;
mod inner_nulls;
mod integers;
mod keys;
mod unsigned;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

pub use self::unsigned::is_unsigned_count;

/// The functions that these rewrites may put into a plan.
pub(super) fn functions() -> impl Iterator<Item = datafusion::logical_expr::ScalarUDF> {
    use icesql_functions::comparison::{Canonical, Choice};
    use icesql_functions::decimal::DecimalOperation::{self, Ceil, Check, Divide, Floor};
    let choices =
        [Choice::NullIf, Choice::Greatest, Choice::Least, Choice::Sign].map(Choice::function);
    let decimals = [Divide, Ceil, Floor, Check].map(DecimalOperation::function);
    choices
        .into_iter()
        .chain(decimals)
        .chain([Canonical::function(), icesql_functions::float::ROUND_EVEN.clone()])
}

/// Rewrites the top of an expression whose operands are resolved.
pub(super) fn rewrite_expr(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    integers::check_bitwise(&expr, schema)?;
    let changed = decimals::rewrite(&mut expr, schema)?
        | comparisons::rewrite(&mut expr, schema)?
        | inner_nulls::rewrite(&mut expr, schema)?
        | integers::rewrite(&mut expr, schema)
        | unsigned::rewrite_call(&mut expr);
    Ok(Transformed::new_transformed(expr, changed))
}

/// Rewrites a node whose inputs and expressions are resolved.
pub(super) fn rewrite_node(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    keys::rewrite(plan)?.transform_data(unsigned::rewrite_node)
}
