//! The column side of a comparison, seen through the casts and functions that keep its order.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Cast, Expr};
use iceberg_core::columnar::{Layout, type_to_arrow};
use iceberg_core::expr::{Column, Comparison, Predicate};
use iceberg_core::spec::{Datum, Field, Schema, Type};
use icesql_functions::comparison::Canonical;
use icesql_functions::time::truncate::Period;
use icesql_rules::type_resolution::AS_UUID;
use icesql_workarounds::null_struct_fields::SPREAD_NULLS;

use super::times::{Derivation, Step, threshold, unit_length};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// Types whose values are whole multiples of a unit.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    /// This many units make 1.
    Number(i128),
    /// This many units make a day.
    Instant(i128),
    TimeOfDay(i128),
}

impl Scale {
    fn of(data_type: &DataType) -> Option<Self> {
        let per_day = |unit: &TimeUnit| match unit {
            TimeUnit::Second => NANOS_PER_DAY / 1_000_000_000,
            TimeUnit::Millisecond => NANOS_PER_DAY / 1_000_000,
            TimeUnit::Microsecond => NANOS_PER_DAY / 1000,
            TimeUnit::Nanosecond => NANOS_PER_DAY,
        };
        Some(match data_type {
            _ if data_type.is_integer() => Self::Number(1),
            DataType::Decimal128(_, scale) => {
                Self::Number(10i128.checked_pow((*scale).try_into().ok()?)?)
            }
            DataType::Date32 => Self::Instant(1),
            DataType::Timestamp(unit, _) => Self::Instant(per_day(unit)),
            DataType::Time32(unit) | DataType::Time64(unit) => Self::TimeOfDay(per_day(unit)),
            _ => return None,
        })
    }

    /// The units of two scales that measure the same thing.
    fn units(self, other: Self) -> Option<(i128, i128)> {
        match (self, other) {
            (Self::Number(own), Self::Number(other))
            | (Self::Instant(own), Self::Instant(other))
            | (Self::TimeOfDay(own), Self::TimeOfDay(other)) => Some((own, other)),
            _ => None,
        }
    }
}

pub(super) struct Operand {
    pub(super) column: Column,
    /// The expression's type, after its casts.
    data_type: DataType,
    /// What was done to a date or a timestamp, first step first.
    steps: Vec<Step>,
}

impl Operand {
    pub(super) fn of(expr: &Expr, schema: &Schema) -> Option<Self> {
        // Pruning allows for either sign of a zero or a NaN.
        if let Some(value) = Canonical::argument(expr) {
            return Self::of(value, schema);
        }
        match expr {
            Expr::Alias(alias) => Self::of(&alias.expr, schema),
            Expr::Cast(Cast { expr, field }) => Self::of(expr, schema)?.cast(field.data_type()),
            Expr::ScalarFunction(call) if field_of(expr, schema).is_none() => {
                let derivation = Derivation::of(call)?;
                let time = Self::of(derivation.time, schema)?;
                let (steps, data_type) = derivation.steps(&time.data_type)?;
                Some(Self { data_type, steps: [time.steps, steps].concat(), column: time.column })
            }
            _ => {
                let field = field_of(expr, schema).filter(|field| field.ty().is_comparable())?;
                Some(Self {
                    column: Column::of(field),
                    data_type: type_to_arrow(field.ty(), Layout::Plain),
                    steps: Vec::new(),
                })
            }
        }
    }

    fn cast(mut self, to: &DataType) -> Option<Self> {
        use DataType::{
            Binary, BinaryView, Date32, Decimal128, FixedSizeBinary, Float32, Float64, Int32, Int64,
        };
        use DataType::{LargeBinary, LargeUtf8, Time64, Timestamp, Utf8, Utf8View};
        let is_utc =
            |zone: Option<&str>| zone.is_none_or(|zone| matches!(zone, "UTC" | "+00:00" | "Z"));
        let is_finer =
            || Scale::of(&self.data_type)?.units(Scale::of(to)?).map(|(from, to)| to >= from);
        let keeps_values = match (&self.data_type, to) {
            (Timestamp(_, zone), Date32) if is_utc(zone.as_deref()) => {
                self.steps.push(Step::Floor(Period::DAY));
                true
            }
            (from, to) if from == to => true,
            (Int32, Int64) | (Float32, Float64) => true,
            (Utf8 | Utf8View | LargeUtf8, Utf8 | Utf8View | LargeUtf8) => true,
            (
                Binary | BinaryView | LargeBinary | FixedSizeBinary(_),
                Binary | BinaryView | LargeBinary,
            ) => true,
            // A cast that overflows fails the query, so it matches no row wrongly.
            (Int32 | Int64 | Decimal128(..), Decimal128(..)) | (Time64(_), Time64(_)) => {
                is_finer()?
            }
            (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => is_finer()?,
            (Timestamp(_, from), Timestamp(_, to)) => {
                is_utc(from.as_deref()) && is_utc(to.as_deref()) && is_finer()?
            }
            (Date32, Timestamp(_, zone)) => is_utc(zone.as_deref()),
            _ => false,
        };
        keeps_values.then(|| Self { data_type: to.clone(), ..self })
    }

    pub(super) fn compare(
        &self,
        comparison: Comparison,
        literal: &ScalarValue,
    ) -> Option<Predicate> {
        if !self.steps.is_empty() {
            return self.compare_through_steps(comparison, literal);
        }
        let (first, last) = self.values_equal_to(literal)?;
        let compare = |comparison, value| self.column.compare(comparison, value).ok();
        match comparison {
            Comparison::Lt | Comparison::GtEq => compare(comparison, first),
            Comparison::Gt | Comparison::LtEq => compare(comparison, last),
            _ if first == last => compare(comparison, first),
            _ => {
                let equal = compare(Comparison::GtEq, first)?.and(compare(Comparison::LtEq, last)?);
                Some(if comparison == Comparison::Eq { equal } else { !equal })
            }
        }
    }

    fn compare_through_steps(
        &self,
        comparison: Comparison,
        literal: &ScalarValue,
    ) -> Option<Predicate> {
        let ty = self.column.ty();
        let unit = unit_length(&type_to_arrow(ty, Layout::Plain))?;
        let from = |time: i128| {
            let first = Datum::Long((time + unit - 1).div_euclid(unit).try_into().ok()?);
            self.column.compare(Comparison::GtEq, first.as_type(ty)?).ok()
        };
        let reaches = |result| match threshold(&self.steps, result)? {
            (low, high) if low == high => from(low),
            (low, high) => Some(from(low)?.and(from(high)?.or(Predicate::opaque()))),
        };
        let scale = match &self.data_type {
            other if *other != literal.data_type() => return None,
            year if year.is_integer() => 1,
            time => unit_length(time)?,
        };
        let value = units_of(literal)? * scale;
        let equal = || Some(reaches(value)?.and(!reaches(value + 1)?));
        Some(match comparison {
            Comparison::GtEq => reaches(value)?,
            Comparison::Gt => reaches(value + 1)?,
            Comparison::Lt => !reaches(value)?,
            Comparison::LtEq => !reaches(value + 1)?,
            Comparison::Eq => equal()?,
            Comparison::NotEq => !equal()?,
            _ => return None,
        })
    }

    /// The lowest and highest value of the column that equal `literal`. They cross where it lies between two.
    pub(super) fn values_equal_to(&self, literal: &ScalarValue) -> Option<(Datum, Datum)> {
        let ty = self.steps.is_empty().then(|| self.column.ty())?;
        let Some(scale) = Scale::of(&type_to_arrow(ty, Layout::Plain)) else {
            let value = unscaled_datum(literal, ty)?;
            return Some((value.clone(), value));
        };
        // Only an expression that has not been through type coercion can mix zones.
        if matches!(literal.data_type(), DataType::Timestamp(..))
            && literal.data_type() != self.data_type
        {
            return None;
        }
        let (own, other) = scale.units(Scale::of(&literal.data_type())?)?;
        let value = units_of(literal)?;
        let (first, last) = if own >= other {
            let first = value.checked_mul(own / other)?;
            (first, first)
        } else {
            let below = value.div_euclid(other / own);
            (below + i128::from(value.rem_euclid(other / own) != 0), below)
        };
        let datum = |value: i128| match ty {
            Type::Decimal { .. } => Some(Datum::Decimal(value)),
            _ => Datum::Long(value.try_into().ok()?).as_type(ty),
        };
        Some((datum(first)?, datum(last)?))
    }
}

fn field_of<'a>(expr: &Expr, schema: &'a Schema) -> Option<&'a Field> {
    match expr {
        Expr::Column(column) => schema.fields().iter().find(|field| field.name() == column.name),
        Expr::ScalarFunction(call) if [SPREAD_NULLS, AS_UUID.name()].contains(&call.name()) => {
            field_of(call.args.first()?, schema)
        }
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let (parent, names) = call.args.split_first()?;
            names.iter().try_fold(field_of(parent, schema)?, |parent, name| {
                let Type::Struct(fields) = parent.ty() else { return None };
                let name = name.as_literal()?.try_as_str()??;
                fields.iter().find(|field| field.name() == name)
            })
        }
        _ => None,
    }
}

fn units_of(literal: &ScalarValue) -> Option<i128> {
    use ScalarValue::*;
    match literal {
        Int8(value) => value.map(Into::into),
        Int16(value) => value.map(Into::into),
        UInt8(value) => value.map(Into::into),
        UInt16(value) => value.map(Into::into),
        UInt32(value) => value.map(Into::into),
        UInt64(value) => value.map(Into::into),
        Int32(value) | Date32(value) | Time32Second(value) | Time32Millisecond(value) => {
            value.map(Into::into)
        }
        Int64(value) | Time64Microsecond(value) | Time64Nanosecond(value) => value.map(Into::into),
        TimestampSecond(value, _) | TimestampMillisecond(value, _) => value.map(Into::into),
        TimestampMicrosecond(value, _) | TimestampNanosecond(value, _) => value.map(Into::into),
        Decimal128(value, ..) => *value,
        _ => None,
    }
}

fn unscaled_datum(literal: &ScalarValue, ty: &Type) -> Option<Datum> {
    use ScalarValue::*;
    let datum = match literal {
        Boolean(value) => Datum::Boolean((*value)?),
        Float32(value) => Datum::Float((*value)?),
        Float64(value) => Datum::Double((*value)?),
        Utf8(text) | Utf8View(text) | LargeUtf8(text) => Datum::String(text.clone()?),
        Binary(bytes) | BinaryView(bytes) | LargeBinary(bytes) | FixedSizeBinary(_, bytes) => {
            match ty {
                Type::Uuid => Datum::from_bytes(bytes.as_ref()?, ty)?,
                _ => Datum::Bytes(bytes.clone()?),
            }
        }
        _ => return None,
    };
    datum.as_type(ty)
}
