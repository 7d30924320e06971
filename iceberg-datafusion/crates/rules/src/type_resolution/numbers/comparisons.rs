//! One order and one equality for floats and intervals, in every expression that compares them.
//!
//! `x IN (0, y)` becomes `canonical(x) IN (0.0, canonical(y))`. So -0.0 equals 0.0, every NaN is one value above
//! all numbers, and intervals go by their length.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::functions::core::greatest::GreatestFunc;
use datafusion::functions::core::least::LeastFunc;
use datafusion::functions::core::nullif::NullIfFunc;
use datafusion::functions_aggregate::approx_distinct::ApproxDistinct;
use datafusion::functions_aggregate::approx_median::ApproxMedian;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::median::Median;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::percentile_cont::PercentileCont;
use datafusion::functions_nested::all_default_nested_functions;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::expr::{InSubquery, ScalarFunction, SetComparison};
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Expr, ExprSchemable, Operator, ScalarUDF, WindowFunctionDefinition,
    lit,
};
use icesql_functions::comparison::{Canonical, Choice};
use icesql_workarounds::canonical;

use super::keys;
use crate::type_resolution::type_of;

/// The functions of lists that compare elements, and whose result has none.
const SEARCHING: [&str; 5] =
    ["array_has", "array_has_all", "array_has_any", "array_position", "array_positions"];
/// Those whose result has elements.
const SELECTING: [&str; 13] = [
    "array_distinct",
    "array_except",
    "array_intersect",
    "array_max",
    "array_min",
    "array_remove",
    "array_remove_all",
    "array_remove_n",
    "array_replace",
    "array_replace_all",
    "array_replace_n",
    "array_sort",
    "array_union",
];

static OF_LISTS: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(all_default_nested_functions);

pub(super) fn rewrite(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => compare(vec![left, right], schema),
        Expr::Between(between) => {
            compare(vec![&mut between.expr, &mut between.low, &mut between.high], schema)
        }
        Expr::InList(list) => {
            compare([list.expr.as_mut()].into_iter().chain(&mut list.list).collect(), schema)
        }
        Expr::Case(case) => {
            let Some(operand) = case.expr.as_deref_mut() else { return Ok(false) };
            let whens = case.when_then_expr.iter_mut().map(|(when, _)| when.as_mut());
            compare([operand].into_iter().chain(whens).collect(), schema)
        }
        Expr::InSubquery(InSubquery { expr, subquery, .. })
        | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
            let [column] = subquery.subquery.schema().fields().as_ref() else { return Ok(false) };
            let Some(common) = common_type(
                &[type_of(expr, schema), column.data_type().clone()],
                canonical::applies_to,
            ) else {
                return Ok(false);
            };
            subquery.subquery = keys::with_canonical_column(&subquery.subquery, &common)?;
            convert(expr, &common, schema)
        }
        Expr::ScalarFunction(call) => rewrite_call(call, schema),
        Expr::AggregateFunction(call) => {
            let params = &mut call.params;
            let sorts =
                make_all_canonical(params.order_by.iter_mut().map(|key| &mut key.expr), schema)?;
            Ok(sorts | rewrite_argument(&call.func, params.distinct, &mut params.args, schema)?)
        }
        Expr::WindowFunction(call) => {
            let params = &mut call.params;
            let sorts = params.order_by.iter_mut().map(|key| &mut key.expr);
            let changed = make_all_canonical(sorts.chain(&mut params.partition_by), schema)?;
            let WindowFunctionDefinition::AggregateUDF(function) = &call.fun else {
                return Ok(changed);
            };
            Ok(changed | rewrite_argument(function, params.distinct, &mut params.args, schema)?)
        }
        _ => Ok(false),
    }
}

/// Brings expressions that are compared with each other into canonical form.
pub(super) fn compare(operands: Vec<&mut Expr>, schema: &DFSchema) -> Result<bool> {
    let types: Vec<_> = operands.iter().map(|operand| type_of(operand, schema)).collect();
    let Some(common) = common_type(&types, canonical::applies_to) else { return Ok(false) };
    operands
        .into_iter()
        .try_fold(false, |changed, operand| Ok(changed | convert(operand, &common, schema)?))
}

/// The type in which values of these types are compared, if it passes `test`.
fn common_type(types: &[DataType], test: fn(&DataType) -> bool) -> Option<DataType> {
    let first = types.iter().find(|data_type| test(data_type))?;
    let common =
        types.iter().try_fold(first.clone(), |common, next| comparison_coercion(&common, next));
    common.filter(test)
}

/// Brings an expression into the canonical form of type `to`.
pub(super) fn convert(expr: &mut Expr, to: &DataType, schema: &DFSchema) -> Result<bool> {
    let from = type_of(expr, schema);
    // Neither gives -0.0 or NaN.
    if from.is_null() || from.is_integer() {
        return Ok(false);
    }
    if from != *to {
        *expr = std::mem::take(expr).cast_to(to, schema)?;
    }
    make_canonical(expr, schema)
}

pub(super) fn make_all_canonical<'a>(
    exprs: impl IntoIterator<Item = &'a mut Expr>,
    schema: &DFSchema,
) -> Result<bool> {
    exprs.into_iter().try_fold(false, |changed, expr| Ok(changed | make_canonical(expr, schema)?))
}

/// Tells whether the expression had to change.
pub(super) fn make_canonical(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    if is_canonical(expr) || !canonical::applies_to(&type_of(expr, schema)) {
        return Ok(false);
    }
    *expr = match std::mem::take(expr) {
        Expr::Literal(value, _) => {
            lit(ScalarValue::try_from_array(&canonical::of(&value.to_array()?)?, 0)?)
        }
        other => Canonical::function().call(vec![other]),
    };
    Ok(true)
}

pub(super) fn is_canonical(expr: &Expr) -> bool {
    match expr {
        Expr::Alias(alias) => is_canonical(&alias.expr),
        _ => Canonical::argument(expr).is_some(),
    }
}

fn rewrite_call(call: &mut ScalarFunction, schema: &DFSchema) -> Result<bool> {
    let types = |call: &ScalarFunction| {
        call.args.iter().map(|value| type_of(value, schema)).collect::<Vec<_>>()
    };
    let choice = match call.func.inner() {
        inner if inner.is::<NullIfFunc>() && call.args.len() == 2 => Choice::NullIf,
        inner if inner.is::<GreatestFunc>() => Choice::Greatest,
        inner if inner.is::<LeastFunc>() => Choice::Least,
        _ => {
            let selects = SELECTING.contains(&call.name());
            if !(selects || SEARCHING.contains(&call.name())) || !OF_LISTS.contains(&call.func) {
                return Ok(false);
            }
            if selects && types(call).iter().any(canonical::has_intervals) {
                return not_impl_err!(
                    "{} of intervals is not supported: unnest the list",
                    call.name()
                );
            }
            return make_all_canonical(&mut call.args, schema);
        }
    };
    let needs_care =
        |data_type: &DataType| data_type.is_nested() || canonical::applies_to(data_type);
    let Some(common) = common_type(&types(call), needs_care) else { return Ok(false) };
    call.args[0] = std::mem::take(&mut call.args[0]).cast_to(&common, schema)?;
    call.func = choice.function().into();
    Ok(true)
}

/// The first argument of an aggregate that compares its values. `min` and `max` of a float or an interval, and
/// `DISTINCT` intervals, are left to the accumulators, which give back the value as it came.
fn rewrite_argument(
    function: &AggregateUDF,
    is_distinct: bool,
    arguments: &mut [Expr],
    schema: &DFSchema,
) -> Result<bool> {
    let (inner, Some(argument)) = (function.inner(), arguments.first_mut()) else {
        return Ok(false);
    };
    let compares = if inner.is::<Min>() || inner.is::<Max>() {
        type_of(argument, schema).is_nested()
    } else if is_distinct {
        inner.is::<Count>() || !canonical::has_intervals(&type_of(argument, schema))
    } else {
        inner.is::<ApproxDistinct>()
            || inner.is::<ApproxMedian>()
            || inner.is::<Median>()
            || inner.is::<PercentileCont>()
    };
    Ok(compares && make_canonical(argument, schema)?)
}
