//! Arithmetic on dates and times, and comparing what comes of it.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
    TimeUnit,
};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Operator, ScalarUDF, Volatility, binary_expr, cast, create_udf,
};
use icesql_common::zones::Zone;
use icesql_functions::time::TIMESTAMP;
use icesql_functions::time::arithmetic::{ADD_DAYS, ADD_INTERVAL};
use icesql_workarounds::tree::map_values;

use super::{type_of, unify};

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

/// Replaces the sums and differences that need a function or another form. Tells whether `expr` was one.
///
/// DataFusion would add days in UTC and stop at the year 2262. It would also rename the sums that it
/// has to coerce, which it then misses in a `ROLLUP`.
pub(super) fn replace_sum(zone: &str, expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use DataType::{Date32, Duration, Int64, Interval, Time32, Time64, Timestamp};
    if matches!(expr, Expr::Negative(value) if matches!(type_of(value, schema), Timestamp(..))) {
        return plan_err!("a timestamp cannot be negated");
    }
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) =
        expr
    else {
        return Ok(false);
    };
    let (mut base, mut step) = ((type_of(left, schema), left), (type_of(right, schema), right));
    if *op == Operator::Plus && matches!(step.0, Date32 | Timestamp(..)) {
        std::mem::swap(&mut base, &mut step);
    }
    let take = |side: &mut Expr| std::mem::take(side);
    let signed = |step: Expr| if *op == Operator::Minus { -step } else { step };
    let span =
        |time: &mut Expr, unit| cast(cast(cast(take(time), Time64(unit)), Int64), Duration(unit));
    *expr = match (&base.0, &step.0) {
        (Date32, days) if days.is_integer() => {
            ADD_DAYS.call(zone, vec![take(base.1), signed(cast(take(step.1), Int64))])
        }
        (Date32, Time32(_) | Time64(_)) => {
            binary_expr(cast(take(base.1), TIMESTAMP), *op, span(step.1, TimeUnit::Microsecond))
        }
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => {
            let interval = |time| cast(span(time, TimeUnit::Nanosecond), INTERVAL);
            binary_expr(interval(base.1), *op, interval(step.1))
        }
        (Timestamp(_, Some(_)), Interval(_)) if !Zone::named(zone)?.reading(&base.0)?.is_utc() => {
            ADD_INTERVAL.call(zone, vec![take(base.1), signed(take(step.1))])
        }
        _ => return Ok(false),
    };
    Ok(true)
}

/// Gives the timestamps that bound the table function `generate_series` the only unit that it takes.
pub fn series_bounds(zone: &str, arguments: &mut [Expr]) -> Result<()> {
    let schema = DFSchema::empty();
    let is_of_times = arguments.first().is_some_and(|first| type_of(first, &schema).is_temporal());
    for (position, argument) in arguments.iter_mut().enumerate() {
        match type_of(argument, &schema) {
            own if own.is_integer() => *argument = cast(std::mem::take(argument), DataType::Int64),
            own if own.is_string() && is_of_times && position == 2 => {
                let step = DataType::Interval(IntervalUnit::MonthDayNano);
                *argument = match argument.as_literal() {
                    Some(text) => Expr::Literal(text.cast_to(&step)?, None),
                    None => cast(std::mem::take(argument), step),
                };
            }
            own if own.is_numeric() || own.is_nested() || own.is_string() && !is_of_times => {
                return plan_err!("a series is of integers, dates or timestamps, not of {own}");
            }
            _ => {}
        }
    }
    check_step(arguments)?;
    unify(zone, arguments.iter_mut().take(2).collect(), &schema)?;
    for bound in arguments {
        if let DataType::Timestamp(_, label) = type_of(bound, &schema) {
            let to = DataType::Timestamp(TimeUnit::Nanosecond, label.map(|_| zone.into()));
            *bound = cast(std::mem::take(bound), to);
        }
    }
    Ok(())
}

/// Makes a timestamp of a date that would lose the hours of an interval. Tells whether it did.
pub fn widen_date(binary: &mut BinaryExpr, schema: &DFSchema) -> bool {
    use DataType::{Date32, Interval};
    let BinaryExpr { left, op, right } = binary;
    let date = match (type_of(left, schema), *op, type_of(right, schema)) {
        (Date32, Operator::Plus | Operator::Minus, Interval(_)) if !is_whole_days(right) => left,
        (Interval(_), Operator::Plus, Date32) if !is_whole_days(left) => right,
        _ => return false,
    };
    **date = cast(std::mem::take(date.as_mut()), TIMESTAMP);
    true
}

/// Resolves `+` and `-`. Tells whether anything changed.
pub(super) fn arithmetic(zone: &str, binary: &mut BinaryExpr, schema: &DFSchema) -> Result<bool> {
    use DataType::{Date32, Int64, Timestamp};
    if widen_date(binary, schema) {
        return Ok(true);
    }
    let BinaryExpr { left, op, right } = binary;
    let convert = |side: &mut Expr, to: DataType| *side = cast(std::mem::take(side), to);
    match (type_of(left, schema), *op, type_of(right, schema)) {
        (Timestamp(..), Operator::Minus, Timestamp(..) | Date32)
        | (Date32, Operator::Minus, Timestamp(..)) => {
            return unify(zone, vec![left, right], schema);
        }
        // DataFusion's estimates take this for a duration, and fail when it turns out to be days.
        (Date32, Operator::Minus, Date32) => {
            [left, right].into_iter().for_each(|side| convert(side, Int64))
        }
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

/// DataFusion cannot tell which way a step such as `1 month -1 day` goes, and gives an empty series.
pub(super) fn check_step(bounds: &[Expr]) -> Result<()> {
    if let Some(ScalarValue::IntervalMonthDayNano(Some(step))) =
        bounds.get(2).and_then(Expr::as_literal)
        && let parts = [step.months.into(), step.days.into(), step.nanoseconds]
        && parts.iter().any(|part| *part < 0)
        && parts.iter().any(|part| *part > 0)
    {
        return plan_err!("the parts of a series' step must all have one sign");
    }
    Ok(())
}
