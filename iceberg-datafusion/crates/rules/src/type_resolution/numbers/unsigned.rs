//! Ranks, lengths and counts as BIGINT. DataFusion's are unsigned, which SQL and Iceberg have no type for.
//!
//! `cardinality(a)` becomes `CAST(cardinality(a) AS BIGINT)`. A cast cannot stand around a window function or an
//! aggregate, so `rank()` gets its cast in a projection above.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::approx_distinct::ApproxDistinct;
use datafusion::functions_aggregate::regr::regr_count_udaf;
use datafusion::functions_nested::{cardinality, dimension, length, position};
use datafusion::functions_window::ntile::ntile_udwf;
use datafusion::functions_window::rank::{dense_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{
    AggregateUDF, Expr, LogicalPlan, ScalarUDF, WindowFunctionDefinition, WindowUDF, cast, ident,
};
use icesql_workarounds::Corrected;

use super::keys::{named_as, project};

/// How the name of a column ends that a projection above makes signed.
const UNSIGNED: &str = "$unsigned";

static LENGTHS: LazyLock<[Arc<ScalarUDF>; 5]> = LazyLock::new(|| {
    [
        cardinality::cardinality_udf(),
        dimension::array_ndims_udf(),
        length::array_length_udf(),
        position::array_position_udf(),
        datafusion_functions_json::udfs::json_length_udf(),
    ]
});

pub(super) fn rewrite_call(expr: &mut Expr) -> bool {
    let Expr::ScalarFunction(call) = &*expr else { return false };
    let signed = if LENGTHS.contains(&call.func) {
        DataType::Int64
    } else if [dimension::array_dims_udf(), position::array_positions_udf()].contains(&call.func) {
        DataType::new_list(DataType::Int64, true)
    } else {
        return false;
    };
    *expr = cast(std::mem::take(expr), signed);
    true
}

pub(super) fn rewrite_node(mut plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let schema = Arc::clone(plan.schema());
    let calls = match &mut plan {
        LogicalPlan::Window(window) => &mut window.window_expr,
        LogicalPlan::Aggregate(aggregate) => &mut aggregate.aggr_expr,
        _ => return Ok(Transformed::no(plan)),
    };
    let first = schema.fields().len() - calls.len();
    let mut columns = None;
    for (index, call) in (first..).zip(calls) {
        let field = schema.field(index);
        if *field.data_type() == DataType::UInt64
            && !field.name().ends_with(UNSIGNED)
            && counts(call)
        {
            let name = format!("{}{UNSIGNED}", field.name());
            *call = std::mem::take(call).unalias().alias(&name);
            let columns: &mut Vec<_> =
                columns.get_or_insert_with(|| schema.iter().map(Expr::from).collect());
            columns[index] = named_as(cast(ident(name), DataType::Int64), &columns[index]);
        }
    }
    let Some(columns) = columns else { return Ok(Transformed::no(plan)) };
    Ok(Transformed::yes(Arc::unwrap_or_clone(project(
        columns,
        Arc::new(plan.recompute_schema()?),
    )?)))
}

fn counts(call: &Expr) -> bool {
    match call {
        Expr::Alias(alias) => counts(&alias.expr),
        Expr::AggregateFunction(call) => is_count(&call.func),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => is_count(function),
            WindowFunctionDefinition::WindowUDF(function) => is_rank(function),
        },
        _ => false,
    }
}

fn is_count(function: &AggregateUDF) -> bool {
    let function = Corrected::original(function);
    function.inner().is::<ApproxDistinct>() || *function == *regr_count_udaf()
}

fn is_rank(function: &WindowUDF) -> bool {
    [row_number_udwf(), rank_udwf(), dense_rank_udwf(), ntile_udwf()]
        .iter()
        .any(|rank| **rank == *function)
}

/// Whether the function of this name is one of these, and gives a single number.
pub fn is_unsigned_count(state: &SessionState, name: &str) -> bool {
    state.scalar_functions().get(name).is_some_and(|function| LENGTHS.contains(function))
        || state.aggregate_functions().get(name).is_some_and(|function| is_count(function))
        || state.window_functions().get(name).is_some_and(|function| is_rank(function))
}
