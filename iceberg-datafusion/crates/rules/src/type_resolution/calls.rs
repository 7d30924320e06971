//! Replaces calls of DataFusion's functions of times, text, floats and lists.
//!
//! | Call | Becomes |
//! | --- | --- |
//! | `extract(hour FROM instant)` | `extract(hour FROM CAST(instant AS TIMESTAMP))` |
//! | `extract(hour FROM b - a)` | `interval_part('hour', b - a)` |
//! | `nvl(a, b)`, which knows only numbers and text | `coalesce(a, b)` |
//! | `round(float, 2)`, `trunc(float, 2)` | `round_float`, `trunc_float` |
//! | `reverse(list)`, `concat(list, list)` | `array_reverse`, `array_concat` |

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions::datetime::date_part::DatePartFunc;
use datafusion::functions::math::round::RoundFunc;
use datafusion::functions::math::trunc::TruncFunc;
use datafusion::functions::string::concat::ConcatFunc;
use datafusion::functions::unicode::reverse::ReverseFunc;
use datafusion::functions_nested::expr_fn::{array_concat, array_reverse};
use datafusion::functions_nested::range::Range;
use datafusion::functions_nested::string::ArrayToString;
use datafusion::logical_expr::binary::type_union_coercion;
use datafusion::logical_expr::expr::{ScalarFunction, WindowFunction};
use datafusion::logical_expr::{Case, Expr, WindowFunctionDefinition, cast, lit};
use icesql_common::zones::Zone;
use icesql_functions::kernels::{ROUND_FLOAT, TRUNC_FLOAT};
use icesql_functions::replacements::{NVL, NVL2, replacement};
use icesql_functions::time::arithmetic::INTERVAL_PART;
use icesql_functions::time::cast::with_parts_cast;
use icesql_functions::time::parse::FROM_UNIXTIME;
use icesql_functions::time::{TIMESTAMP, is_instant, unit_of};

use super::{type_of, unify, zones};

/// Tells whether `expr` changed.
pub(super) fn replace(zone: &str, expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::ScalarFunction(call) = expr else { return Ok(false) };
    let ours = replacement(&call.func).map(|ours| call.func = ours.in_zone(zone).into());
    let replaced = rewritten(zone, call, schema)?.map(|new| *expr = new);
    Ok(ours.or(replaced).is_some())
}

/// Puts the instants of a window call in the session's zone: its keys, whose `RANGE` may count days,
/// and the default of `lag` and `lead`. Tells whether anything changed.
pub(super) fn window(zone: &str, call: &mut WindowFunction, schema: &DFSchema) -> Result<bool> {
    let order = call.params.order_by.iter_mut().map(|key| &mut key.expr);
    let is_labelled = zones::label(zone, order.chain(&mut call.params.partition_by), schema);
    if let WindowFunctionDefinition::WindowUDF(function) = &call.fun
        && ["lag", "lead"].contains(&function.name())
        && let [value, _, default] = call.params.args.as_mut_slice()
        && let (from, to) = (type_of(default, schema), type_of(value, schema))
    {
        super::structs::check_same_fields(&[from.clone(), to.clone()])?;
        if zones::needs_function(zone, &from, &to)? {
            *default = zones::convert(zone, std::mem::take(default), &from, &to)?;
            return Ok(true);
        }
        // The default would be cut to the places of the value, or not fit its type.
        let overflows = default.as_literal().is_some_and(|default| default.cast_to(&to).is_err());
        if to.is_numeric() && from.is_numeric() && (overflows || places(&from) > places(&to)) {
            let wide = type_union_coercion(&from, &to).filter(|_| !from.is_floating());
            *value = cast(std::mem::take(value), wide.unwrap_or(DataType::Float64));
            return Ok(true);
        }
    }
    Ok(is_labelled)
}

fn places(data_type: &DataType) -> i8 {
    match *data_type {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => scale,
        _ if data_type.is_floating() => i8::MAX,
        _ => 0,
    }
}

fn rewritten(zone: &str, call: &ScalarFunction, schema: &DFSchema) -> Result<Option<Expr>> {
    let (function, inner) = (&call.func, call.func.inner());
    let is_list = |value: &Expr| {
        use DataType::{FixedSizeList, LargeList, List};
        matches!(type_of(value, schema), List(_) | LargeList(_) | FixedSizeList(..))
    };
    let is_float_to_places = |value: &Expr, places: &Expr| {
        matches!(type_of(value, schema), DataType::Float32 | DataType::Float64)
            && type_of(places, schema).is_integer()
    };
    Ok(Some(match call.args.as_slice() {
        [part, value] if inner.is::<DatePartFunc>() => {
            return date_part(zone, call, part, value, schema);
        }
        [seconds, named] if FROM_UNIXTIME.zone_of(function).is_some() => {
            let name = named.as_literal().and_then(ScalarValue::try_as_str).flatten();
            let Some(name) = name else { return Ok(None) };
            Zone::named(name)?;
            let label = if Zone::is_neutral(name) { zones::EXPLICIT_UTC } else { name };
            let to = DataType::Timestamp(TimeUnit::Microsecond, Some(label.into()));
            cast(function.call(vec![seconds.clone()]), to)
        }
        [_, _] if NVL.zone_of(function).is_some() => {
            let mut values = call.args.clone();
            unify(zone, values.iter_mut().collect(), schema)?;
            // Unlike `coalesce`, it takes text beside any other scalar.
            let types = [0, 1].map(|index| type_of(&values[index], schema));
            if let Some(common) = type_union_coercion(&types[0], &types[1])
                && types.iter().any(DataType::is_string)
            {
                for (value, from) in values
                    .iter_mut()
                    .zip(&types)
                    .filter(|(_, ty)| !ty.is_string() || !common.is_string())
                {
                    *value = zones::convert(zone, std::mem::take(value), from, &common)?;
                }
            }
            coalesce(values)
        }
        [test, present, absent] if NVL2.zone_of(function).is_some() => {
            let branch = (test.clone().is_not_null().into(), present.clone().into());
            Expr::Case(Case::new(None, vec![branch], Some(absent.clone().into())))
        }
        [value, places] if inner.is::<RoundFunc>() && is_float_to_places(value, places) => {
            ROUND_FLOAT.call(zone, call.args.clone())
        }
        [value, places] if inner.is::<TruncFunc>() && is_float_to_places(value, places) => {
            TRUNC_FLOAT.call(zone, call.args.clone())
        }
        [list] if inner.is::<ReverseFunc>() && is_list(list) => array_reverse(list.clone()),
        lists if inner.is::<ConcatFunc>() && lists.iter().all(is_list) => {
            array_concat(lists.into())
        }
        [list, others @ ..] if inner.is::<ArrayToString>() => {
            let from = type_of(list, schema);
            let to = with_parts_cast(&from, &DataType::Utf8, Zone::named(zone)?);
            if to == from {
                return Ok(None);
            }
            function.call([&[zones::convert(zone, list.clone(), &from, &to)?], others].concat())
        }
        bounds if inner.is::<Range>() => {
            super::times::check_step(bounds)?;
            let mut bounds = bounds.to_vec();
            let is_unified = unify(zone, bounds.iter_mut().take(2).collect(), schema)?;
            if !(zones::label(zone, &mut bounds, schema) || is_unified) {
                return Ok(None);
            }
            function.call(bounds)
        }
        _ => return Ok(None),
    }))
}

fn date_part(
    zone: &str,
    call: &ScalarFunction,
    part: &Expr,
    value: &Expr,
    schema: &DFSchema,
) -> Result<Option<Expr>> {
    let name = part.as_literal().and_then(ScalarValue::try_as_str).flatten().unwrap_or_default();
    let (from, is_epoch) = (type_of(value, schema), name.to_lowercase().contains("epoch"));
    let to = match &from {
        DataType::Duration(_) | DataType::Interval(_) => {
            let result = type_of(&Expr::ScalarFunction(call.clone()), schema);
            let arguments = vec![part.clone(), value.clone(), lit(ScalarValue::try_from(result)?)];
            return Ok(Some(INTERVAL_PART.call(zone, arguments)));
        }
        _ if from.is_string() && is_epoch => {
            DataType::Timestamp(TimeUnit::Microsecond, Some(zone.into()))
        }
        _ if from.is_string() => TIMESTAMP,
        _ if is_instant(&from) && !is_epoch && !Zone::named(zone)?.reading(&from)?.is_utc() => {
            DataType::Timestamp(unit_of(&from), None)
        }
        _ => return Ok(None),
    };
    Ok(Some(call.func.call(vec![part.clone(), zones::convert(zone, value.clone(), &from, &to)?])))
}
