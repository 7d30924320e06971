//! Comparisons of a function of a date or timestamp column, as bounds on the column.
//!
//! In Oslo, `CAST(instant AS DATE) = '2025-03-29'` is `instant >= '2025-03-28 23:00Z'` and
//! `instant < '2025-03-29 23:00Z'`. Times here are nanoseconds since 1970, and a date is its midnight.

use chrono::NaiveDate;
use datafusion::arrow::datatypes::{DataType, Date32Type};
use datafusion::functions::datetime::date_part::DatePartFunc;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::ScalarFunction;
use icesql_common::zones::{Zone, per_second};
use icesql_functions::time::cast::{CAST, TIMEZONE, TO_LOCAL_TIME};
use icesql_functions::time::parse::TO_DATE;
use icesql_functions::time::truncate::{DATE_TRUNC, Period};
use icesql_functions::time::{DAY, NANOS, is_instant, unit_of};
use itertools::Itertools;

const SECOND: i128 = NANOS as i128;
const HOUR: i128 = 3600 * SECOND;

/// One thing that is done to a time.
#[derive(Debug, Clone, Copy)]
pub(super) enum Step {
    ToLocal(Zone),
    ToInstant(Zone),
    Floor(Period),
    /// Goes back by less than a period.
    Within(Period),
    /// Gives the number of the year.
    Year,
}

/// A call that is steps on one of its arguments.
pub(super) struct Derivation<'a> {
    call: &'a ScalarFunction,
    pub(super) time: &'a Expr,
    /// The unit or zone that comes before the time.
    name: &'a str,
}

impl<'a> Derivation<'a> {
    pub(super) fn of(call: &'a ScalarFunction) -> Option<Self> {
        let (name, time) = match call.args.as_slice() {
            [time] => ("", time),
            [time, _] if CAST.zone_of(&call.func).is_some() => ("", time),
            [name, time] => (name.as_literal()?.try_as_str()??, time),
            _ => return None,
        };
        Some(Self { call, time, name })
    }

    /// The steps that the call takes on a time of type `from`, and the type of its result.
    pub(super) fn steps(&self, from: &DataType) -> Option<(Vec<Step>, DataType)> {
        let function = &self.call.func;
        if !matches!(from, DataType::Date32 | DataType::Timestamp(..)) {
            return None;
        }
        if function.inner().is::<DatePartFunc>() {
            let is_utc = Zone::named("UTC").ok()?.reading(from).ok()?.is_utc();
            let is_year = is_utc && self.name.eq_ignore_ascii_case("year");
            return is_year.then(|| (vec![Step::Year], DataType::Int32));
        }
        let known = [&CAST, &TO_DATE, &TO_LOCAL_TIME, &TIMEZONE, &DATE_TRUNC];
        let session = Zone::named(known.iter().find_map(|known| known.zone_of(function))?).ok()?;
        let types = self.call.args.iter().map(|argument| match argument.as_literal() {
            Some(literal) => literal.data_type(),
            None => from.clone(),
        });
        let to = function.return_type(&types.collect_vec()).ok()?;
        let zone = session.reading(if is_instant(from) { from } else { &to }).ok()?;
        let mut steps = if DATE_TRUNC.zone_of(function).is_some() {
            match Period::named(self.name).ok()? {
                period if !is_instant(from) || zone.is_utc() => vec![Step::Floor(period)],
                period if period.is_below_day() => vec![Step::Within(period)],
                period => vec![Step::ToLocal(zone), Step::Floor(period), Step::ToInstant(zone)],
            }
        } else if TIMEZONE.zone_of(function).is_some() {
            let named = Zone::named(self.name).ok()?;
            match from {
                DataType::Timestamp(_, None) => vec![Step::ToInstant(named)],
                DataType::Timestamp(_, Some(_)) => vec![Step::ToLocal(named)],
                _ => return None,
            }
        } else {
            match (is_instant(from), is_instant(&to)) {
                (true, false) => vec![Step::ToLocal(zone)],
                (false, true) => vec![Step::ToInstant(zone)],
                _ => Vec::new(),
            }
        };
        match &to {
            DataType::Date32 => steps.push(Step::Floor(Period::DAY)),
            DataType::Timestamp(unit, _) if *unit < unit_of(from) => {
                steps.push(Step::Floor(Period::Fixed(NANOS / per_second(*unit))));
            }
            DataType::Timestamp(..) => {}
            _ => return None,
        }
        Some((steps, to))
    }
}

/// The nanoseconds in one unit of a date or timestamp type.
pub(super) fn unit_length(data_type: &DataType) -> Option<i128> {
    match data_type {
        DataType::Date32 => Some(i128::from(DAY) * SECOND),
        DataType::Timestamp(unit, _) => Some((NANOS / per_second(*unit)).into()),
        _ => None,
    }
}

/// Where the result of `steps` reaches `result`: for no input below the first of these, and for every
/// input from the second on. They differ only where the clocks change.
pub(super) fn threshold(steps: &[Step], result: i128) -> Option<(i128, i128)> {
    steps.iter().try_rfold((result, result), |(low, high), step| {
        Some((step.threshold(low)?.0, step.threshold(high)?.1))
    })
}

impl Step {
    fn threshold(self, result: i128) -> Option<(i128, i128)> {
        let exactly = |input| Some((input, input));
        match self {
            Self::ToLocal(zone) => unshifted(result, |instant| zone.offset_at(instant)),
            Self::ToInstant(zone) => unshifted(result, |local| -zone.offset_of_local(local)),
            Self::Floor(period) => exactly(ceiling(period, result)?),
            Self::Within(period) => Some((result, result + period.longest() - 1)),
            Self::Year => {
                let first = NaiveDate::from_yo_opt(result.try_into().ok()?, 1)?;
                exactly(
                    i128::from(Date32Type::from_naive_date(first))
                        * unit_length(&DataType::Date32)?,
                )
            }
        }
    }
}

/// The first start of a period that is not before `time`.
fn ceiling(period: Period, time: i128) -> Option<i128> {
    let floor = |time: i128| match period {
        Period::Fixed(length) => Some(time - time.rem_euclid(length.into())),
        _ => Some(i128::from(period.floor(time.div_euclid(SECOND).try_into().ok()?, 1)?) * SECOND),
    };
    let start = floor(time)?;
    if start == time { Some(time) } else { floor(start + period.longest()) }
}

/// The threshold of a step that adds `shift` seconds, which is less than a day and holds for hours.
fn unshifted(result: i128, shift: impl Fn(i64) -> i64) -> Option<(i128, i128)> {
    let narrow = |(low, high): (i128, i128)| {
        let hours = (0..).map(|hour| low + hour * HOUR).take_while(|time| *time < high);
        let seconds = hours.chain([high]).map(|time| i64::try_from(time.div_euclid(SECOND)).ok());
        let shifts = seconds.map(|second| Some(i128::from(shift(second?)) * SECOND));
        let (least, most) =
            shifts.collect::<Option<Vec<_>>>()?.into_iter().minmax().into_option()?;
        Some((result - most, result - least))
    };
    narrow(narrow((result - 24 * HOUR, result + 24 * HOUR))?)
}
