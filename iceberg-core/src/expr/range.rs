//! What is known of one column's values in a group of rows, and what follows for a condition.

use std::cmp::Ordering;

use super::{Condition, Test};
use crate::spec::{Datum, Scalar, Type};

/// How many rows of a group match a filter, as far as metadata can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Rows {
    /// Certainly none.
    None,
    /// Any number, so the rows must be read to know.
    Some,
    /// Certainly all.
    All,
}

impl Rows {
    pub(crate) fn all_or_none(all: bool) -> Self {
        if all { Self::All } else { Self::None }
    }

    fn known(none: bool, all: bool) -> Self {
        match (none, all) {
            (true, false) => Self::None,
            (false, true) => Self::All,
            _ => Self::Some,
        }
    }

    /// The answer for two groups of rows together.
    pub(crate) fn union(self, other: Self) -> Self {
        if self == other { self } else { Self::Some }
    }

    /// Asks a second source about the same rows, unless the first was certain.
    pub(crate) fn or_ask(self, other: impl FnOnce() -> Self) -> Self {
        if self == Self::Some { other() } else { self }
    }

    fn negated_if(self, negated: bool) -> Self {
        match self {
            Self::None if negated => Self::All,
            Self::All if negated => Self::None,
            same => same,
        }
    }
}

/// Bounds on the values that are neither null nor NaN, and how many rows are either.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueRange<'a> {
    pub(crate) lower: Option<Scalar<'a>>,
    pub(crate) upper: Option<Scalar<'a>>,
    /// Values that start with `upper` are in range too.
    pub(crate) upper_is_prefix: bool,
    pub(crate) nulls: Rows,
    /// Of the rows that are not null.
    pub(crate) nans: Rows,
}

impl<'a> ValueRange<'a> {
    /// Every row holds `value`.
    pub(crate) fn only(value: Option<Scalar<'a>>) -> Self {
        let nans = Rows::all_or_none(value.is_some_and(Scalar::is_nan));
        let bound = value.filter(|value| !value.is_nan());
        Self {
            lower: bound,
            upper: bound,
            upper_is_prefix: false,
            nulls: Rows::all_or_none(value.is_none()),
            nans,
        }
    }

    /// Reads stored bounds, leaving out whatever writers disagree about.
    #[inline]
    pub(crate) fn stored(
        lower: Option<&'a [u8]>,
        upper: Option<&'a [u8]>,
        nulls: Rows,
        nans: Rows,
        ty: &Type,
    ) -> Self {
        let decode = |bound: Option<&'a [u8]>| Scalar::from_bytes(bound?, ty);
        let (lower, upper) = match (decode(lower), decode(upper)) {
            (lower, upper)
                if lower.is_some_and(Scalar::is_nan) || upper.is_some_and(Scalar::is_nan) =>
            {
                (None, None)
            }
            (lower, upper) if *ty == Type::Uuid && lower != upper => {
                in_either_uuid_order(lower, upper).unzip()
            }
            (Some(lower), Some(upper)) if lower > upper => (None, None),
            bounds => bounds,
        };
        Self {
            lower,
            upper,
            upper_is_prefix: false,
            nulls,
            nans: if ty.is_floating() { nans } else { Rows::None },
        }
    }

    #[inline]
    pub(crate) fn rows_passing(&self, condition: &Condition) -> Rows {
        match (&condition.test, self.nulls) {
            (Test::IsNull, nulls) => nulls.negated_if(condition.negated),
            (_, Rows::All) => Rows::None,
            (test, Rows::None) => self.values_passing(test).negated_if(condition.negated),
            (test, Rows::Some) => {
                self.values_passing(test).negated_if(condition.negated).union(Rows::None)
            }
        }
    }

    /// Among the rows that are not null.
    fn values_passing(&self, test: &Test) -> Rows {
        let of_nans = match test {
            Test::IsNan => return self.nans,
            // Engines sort NaN first or last, some by its sign.
            Test::Below(_) | Test::Above(_) => Rows::Some,
            _ => Rows::None,
        };
        match self.nans {
            Rows::None => self.bounded_passing(test),
            Rows::Some => self.bounded_passing(test).union(of_nans),
            Rows::All => of_nans,
        }
    }

    /// Among the rows that are neither null nor NaN.
    fn bounded_passing(&self, test: &Test) -> Rows {
        let lower = |value: &Datum| self.lower_against(value.scalar());
        let upper = |value: &Datum| self.upper_against(value.scalar());
        match test {
            Test::IsNull | Test::IsNan => Rows::None,
            Test::Below(value) => Rows::known(lower(value).is_ge(), upper(value).is_lt()),
            Test::Above(value) => Rows::known(upper(value).is_le(), lower(value).is_gt()),
            Test::In(values) => match values
                .get(values.partition_point(|value| lower(value).is_gt()))
            {
                Some(first) => {
                    Rows::known(upper(first).is_lt(), lower(first).is_eq() && upper(first).is_eq())
                }
                None => Rows::None,
            },
            Test::StartsWith(prefix) => {
                let starts = |bound| matches!(bound, Some(Scalar::Bytes(bound)) if bound.starts_with(prefix.as_bytes()));
                let prefix = Scalar::Bytes(prefix.as_bytes());
                let none = self.upper_against(prefix).is_lt()
                    || (self.lower_against(prefix).is_gt() && !starts(self.lower));
                Rows::known(none, starts(self.lower) && starts(self.upper))
            }
        }
    }

    // Engines disagree on whether -0.0 equals 0.0, so a bound of zero reaches past both.
    fn lower_against(&self, value: Scalar<'_>) -> Ordering {
        match (self.lower, value) {
            (Some(Scalar::Float(0.0)), Scalar::Float(0.0)) | (None, _) => Ordering::Less,
            (Some(lower), _) => lower.cmp(&value),
        }
    }

    fn upper_against(&self, value: Scalar<'_>) -> Ordering {
        match (self.upper, value) {
            (Some(Scalar::Float(0.0)), Scalar::Float(0.0)) | (None, _) => Ordering::Greater,
            (Some(Scalar::Bytes(upper)), Scalar::Bytes(value))
                if self.upper_is_prefix && value.starts_with(upper) =>
            {
                Ordering::Greater
            }
            (Some(upper), _) => upper.cmp(&value),
        }
    }
}

/// Java orders UUIDs by signed halves and Parquet by bytes. Within one sign they agree on the first half.
fn in_either_uuid_order<'a>(
    lower: Option<Scalar<'_>>,
    upper: Option<Scalar<'_>>,
) -> Option<(Scalar<'a>, Scalar<'a>)> {
    let (Scalar::Integer(lower), Scalar::Integer(upper)) = (lower?, upper?) else { return None };
    let second_half = i128::from(u64::MAX);
    ((lower < 0) == (upper < 0))
        .then_some((Scalar::Integer(lower & !second_half), Scalar::Integer(upper | second_half)))
}
