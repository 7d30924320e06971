//! Arithmetic on dates and times, and comparing what comes of it.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
    TimeUnit,
};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Operator, ScalarUDF, Volatility, cast, create_udf,
};

use super::{type_of, unify};
use crate::convert::map_values;

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const NANOSECONDS: DataType = DataType::Decimal128(38, 0);

/// The length of an interval, in which a day has 24 hours and a month 30 days, as in PostgreSQL.
pub(super) static LENGTH: LazyLock<ScalarUDF> = LazyLock::new(|| {
    let length = |IntervalMonthDayNano { months, days, nanoseconds }| {
        (30 * i128::from(months) + i128::from(days)) * 86_400_000_000_000 + i128::from(nanoseconds)
    };
    let function = Arc::new(move |arguments: &[_]| {
        map_values(&arguments[0], |intervals| {
            let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
            Ok(Arc::new(intervals.unary::<_, Decimal128Type>(length).with_data_type(NANOSECONDS)))
        })
    });
    create_udf("interval_length", vec![INTERVAL], NANOSECONDS, Volatility::Immutable, function)
});

/// Makes a comparison of intervals one of their lengths. Arrow's puts 1 day after 36 hours.
pub(super) fn compare_lengths(operands: &mut [&mut Expr], schema: &DFSchema) -> bool {
    let types: Vec<_> = operands.iter().map(|operand| type_of(operand, schema)).collect();
    let is_span = |ty: &DataType| matches!(ty, DataType::Interval(_) | DataType::Duration(_));
    let applies = types.iter().any(is_span)
        && types.iter().all(|ty| is_span(ty) || ty.is_string() || ty.is_null())
        && !types.iter().all(|ty| matches!(ty, DataType::Duration(_)));
    for operand in operands.iter_mut().filter(|_| applies) {
        **operand = LENGTH.call(vec![cast(std::mem::take(*operand), INTERVAL)]);
    }
    applies
}

/// Settles `+` and `-`. Tells whether anything changed.
pub(super) fn arithmetic(zone: &str, binary: &mut BinaryExpr, schema: &DFSchema) -> Result<bool> {
    use DataType::{Date32, Int64, Interval, Timestamp};
    let BinaryExpr { left, op, right } = binary;
    let convert = |side: &mut Expr, to: DataType| *side = cast(std::mem::take(side), to);
    let moment = Timestamp(TimeUnit::Microsecond, None);
    match (type_of(left, schema), *op, type_of(right, schema)) {
        (Timestamp(..), Operator::Minus, Timestamp(..)) => {
            return unify(zone, vec![left, right], schema);
        }
        // DataFusion's estimates take this for a duration, and fail when it turns out to be days.
        (Date32, Operator::Minus, Date32) => {
            [left, right].into_iter().for_each(|side| convert(side, Int64))
        }
        // A date would lose the hours.
        (Date32, _, Interval(_)) if !is_whole_days(right) => convert(left, moment),
        (Interval(_), Operator::Plus, Date32) if !is_whole_days(left) => convert(right, moment),
        _ => return Ok(false),
    }
    Ok(true)
}

fn is_whole_days(interval: &Expr) -> bool {
    match interval {
        Expr::Literal(ScalarValue::IntervalMonthDayNano(value), _) => {
            value.is_none_or(|value| value.nanoseconds == 0)
        }
        Expr::Negative(interval) => is_whole_days(interval),
        _ => false,
    }
}
