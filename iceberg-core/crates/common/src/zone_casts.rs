//! Casts of dates and times under a session's time zone, as in PostgreSQL.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewArray};
use arrow::compute::{CastOptions, binary, cast, cast_with_options};
use arrow::datatypes::{DataType, Int64Type};
use arrow::error::Result;

use crate::time_text;
use crate::zones::{Zone, counts, out_of_range, per_second};

impl Zone {
    /// Whether [`Self::cast`] can differ from Arrow's cast.
    pub fn changes_cast(self, from: &DataType, to: &DataType) -> bool {
        use DataType::{Date32, Date64, Duration, Interval, Time32, Time64, Timestamp};
        let is_local = |instant| !self.reading(instant).is_ok_and(Self::is_utc);
        match (from, to) {
            (Timestamp(from, _), Timestamp(to, _)) if to < from => true,
            (Timestamp(_, Some(_)), Timestamp(_, None) | Date32 | Time32(_) | Time64(_)) => {
                is_local(from)
            }
            (Timestamp(_, None) | Date32 | Date64, Timestamp(_, Some(_))) => is_local(to),
            (_, Timestamp(..) | Date32 | Interval(_)) if from.is_string() => true,
            (Timestamp(..) | Time32(_) | Time64(_) | Duration(_) | Interval(_), _) => {
                to.is_string()
            }
            _ => false,
        }
    }

    /// Casts values in a session of this zone. Digits that the result has no room for round down.
    pub fn cast(self, values: &ArrayRef, to: &DataType, options: &CastOptions) -> Result<ArrayRef> {
        use DataType::{Date32, Interval, Timestamp};
        let from = values.data_type();
        let plain = |values: &dyn Array, to: &DataType| cast_with_options(values, to, options);
        let shift = |counts: Int64Array, shift: &dyn Fn(i64) -> Option<i64>| match options.safe {
            true => Ok(counts.unary_opt::<_, Int64Type>(shift)),
            false => counts.try_unary(|count| shift(count).ok_or_else(out_of_range)),
        };
        match (from, to) {
            _ if !self.changes_cast(from, to) => plain(values, to),
            _ if to.is_string() => plain(&time_text::format(values, self.reading(from)?)?, to),
            (Timestamp(unit, label), Timestamp(coarser, _)) if coarser < unit => {
                let ratio = per_second(*unit) / per_second(*coarser);
                let floors = counts(values)?.unary::<_, Int64Type>(|count| count.div_euclid(ratio));
                self.cast(&cast(&floors, &Timestamp(*coarser, label.clone()))?, to, options)
            }
            (Timestamp(unit, Some(_)), _) => {
                let (zone, units) = (self.reading(from)?, per_second(*unit));
                let local = shift(counts(values)?, &|instant| zone.to_local(instant, units))?;
                plain(&cast(&local, &Timestamp(*unit, None))?, to)
            }
            (_, Timestamp(unit, label)) => {
                let (zone, units) = (self.reading(to)?, per_second(*unit));
                let read_at = |values: &dyn Array, offset: Option<&str>| {
                    counts(&plain(values, &Timestamp(*unit, offset.map(Into::into)))?)
                };
                if !from.is_string() {
                    let local = read_at(values, None)?;
                    return cast(&shift(local, &|local| zone.to_instant(local, units))?, to);
                }
                let texts =
                    time_text::with_seconds(cast(values, &DataType::Utf8View)?.as_string_view());
                let mut times = read_at(&texts, None)?;
                if zone.is_utc() {
                    return cast(&times, to);
                }
                // Text that states its offset means the same instant wherever it is read.
                times =
                    binary(&times, &read_at(&texts, Some("+01:00"))?, |time, elsewhere| {
                        match (time == elsewhere, label) {
                            (true, None) => zone.to_local(time, units).unwrap_or(time),
                            (false, Some(_)) => zone.to_instant(time, units).unwrap_or(time),
                            _ => time,
                        }
                    })?;
                cast(&times, to)
            }
            (_, Date32 | Interval(_)) => {
                let texts = cast(values, &DataType::Utf8View)?;
                let texts = texts.as_string_view().iter();
                let texts: StringViewArray = match to {
                    Date32 => texts.map(|text| text.map(time_text::date_as_written)).collect(),
                    _ => texts.map(|text| text.map(time_text::with_named_units)).collect(),
                };
                plain(&texts, to)
            }
            _ => plain(values, to),
        }
    }
}
