//! Kernels that are written for one row. [`by_row`] makes the loop over typed columns around one.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryViewArray, BooleanArray, ListBuilder,
    PrimitiveArray, StringArray, StringBuilder, StringViewArray,
};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Float64Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use icesql_common::zones::{STRICT, Zone};

use crate::definition::Call;

/// What a kernel gives for one row.
pub(super) type Row<T> = Result<Option<T>>;

/// The definition of a function that is NULL where an argument is, and otherwise calls the Rust function of its name.
macro_rules! by_row {
    ($function:ident($($name:ident: $input:ident),+) -> $output:ident) => {
        crate::definition::Definition {
            names: &[stringify!($function)],
            takes: stringify!($($name),+),
            returns: |types, _| {
                let [$($name),+] = types else { return None };
                [$($name.is_null() || $input::accepts($name)),+].iter().all(|suits| *suits).then($output::data_type)
            },
            run: |call| {
                let mut position = 0;
                $(position += 1; let $name = $input::read(call, position - 1)?;)+
                $output::collect((0..call.rows).map(|row| {
                    $(let Some($name) = $name.get(row) else { return Ok(None) };)+
                    $function($($name),+)
                }))
            },
        }
    };
}
pub(super) use by_row;

/// An argument in the type `to`, and what to multiply a row by to find it there. A constant is not repeated.
fn argument(call: &Call, position: usize, to: &DataType) -> Result<(ArrayRef, usize)> {
    let (values, step) = match &call.arguments[position] {
        ColumnarValue::Array(values) => (Arc::clone(values), 1),
        ColumnarValue::Scalar(value) => (value.to_array()?, 0),
    };
    Ok((call.zone.cast(&values, to, &STRICT)?, step))
}

/// Declares a kind of column: its array, the type that it is read in, and the values that it gives.
macro_rules! column {
    ($name:ident, $array:ty, $data_type:expr, $value:ty, $accepts:expr) => {
        pub(super) struct $name($array, usize);

        impl $name {
            pub(super) fn accepts(data_type: &DataType) -> bool {
                $accepts(data_type)
            }

            pub(super) fn read(call: &Call, position: usize) -> Result<Self> {
                let (values, step) = argument(call, position, &$data_type)?;
                Ok(Self(values.to_data().into(), step))
            }

            #[inline]
            pub(super) fn get(&self, row: usize) -> Option<$value> {
                self.0.is_valid(row * self.1).then(|| self.0.value(row * self.1))
            }
        }
    };
}

column!(Text, StringViewArray, DataType::Utf8View, &str, DataType::is_string);
column!(Bytes, BinaryViewArray, DataType::BinaryView, &[u8], DataType::is_binary);
column!(Boolean, BooleanArray, DataType::Boolean, bool, |it: &DataType| *it == DataType::Boolean);

pub(super) struct Primitive<T: ArrowPrimitiveType>(PrimitiveArray<T>, usize);

pub(super) type Int = Primitive<Int32Type>;
pub(super) type Long = Primitive<Int64Type>;
pub(super) type Double = Primitive<Float64Type>;
/// Days since 1970.
pub(super) type Date = Primitive<Date32Type>;
/// Microseconds since 1970 on a local clock. An instant is read on the session's.
pub(super) type LocalTime = Primitive<TimestampMicrosecondType>;
pub(super) type Interval = Primitive<IntervalMonthDayNanoType>;

impl<T: ArrowPrimitiveType> Primitive<T> {
    pub(super) fn accepts(given: &DataType) -> bool {
        match T::DATA_TYPE {
            DataType::Float64 => given.is_numeric(),
            DataType::Interval(_) => matches!(given, DataType::Interval(_) | DataType::Duration(_)),
            DataType::Timestamp(..) => matches!(given, DataType::Timestamp(..) | DataType::Date32),
            own => own == *given || own.is_integer() && given.is_integer(),
        }
    }

    pub(super) fn read(call: &Call, position: usize) -> Result<Self> {
        let (values, step) = argument(call, position, &T::DATA_TYPE)?;
        Ok(Self(values.as_primitive().clone(), step))
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Option<T::Native> {
        self.0.is_valid(row * self.1).then(|| self.0.value(row * self.1))
    }

    pub(super) fn data_type() -> DataType {
        T::DATA_TYPE
    }

    pub(super) fn collect(rows: impl Iterator<Item = Row<T::Native>>) -> Result<ArrayRef> {
        let mut values = PrimitiveArray::<T>::builder(rows.size_hint().0);
        for row in rows {
            values.append_option(row?);
        }
        Ok(Arc::new(values.finish()))
    }
}

impl Text {
    pub(super) fn data_type() -> DataType {
        DataType::Utf8
    }

    pub(super) fn collect<T: AsRef<str>>(rows: impl Iterator<Item = Row<T>>) -> Result<ArrayRef> {
        Ok(Arc::new(rows.collect::<Result<StringArray>>()?))
    }
}

impl Bytes {
    pub(super) fn data_type() -> DataType {
        DataType::Binary
    }

    pub(super) fn collect<T: AsRef<[u8]>>(rows: impl Iterator<Item = Row<T>>) -> Result<ArrayRef> {
        Ok(Arc::new(rows.collect::<Result<BinaryArray>>()?))
    }
}

impl Boolean {
    pub(super) fn data_type() -> DataType {
        DataType::Boolean
    }

    pub(super) fn collect(rows: impl Iterator<Item = Row<bool>>) -> Result<ArrayRef> {
        Ok(Arc::new(rows.collect::<Result<BooleanArray>>()?))
    }
}

/// A list of texts, as a result.
pub(super) struct Texts;

impl Texts {
    pub(super) fn data_type() -> DataType {
        DataType::new_list(DataType::Utf8, true)
    }

    pub(super) fn collect<T: AsRef<str>>(
        rows: impl Iterator<Item = Row<Vec<T>>>,
    ) -> Result<ArrayRef> {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for row in rows {
            lists.append_option(row?.map(|texts| texts.into_iter().map(Some)));
        }
        Ok(Arc::new(lists.finish()))
    }
}

/// What a text stands for, such as a regular expression.
pub(super) trait Compile: Sized {
    fn compile(text: &str) -> Result<Self>;
}

impl Compile for Zone {
    fn compile(name: &str) -> Result<Self> {
        Ok(Self::named(name)?)
    }
}

/// A column of such texts. Each distinct one is compiled once.
pub(super) struct Compiled<T> {
    values: Vec<T>,
    positions: Vec<Option<usize>>,
    step: usize,
}

pub(super) type TimeZone = Compiled<Zone>;

impl<T: Compile> Compiled<T> {
    pub(super) fn accepts(data_type: &DataType) -> bool {
        data_type.is_string()
    }

    pub(super) fn read(call: &Call, position: usize) -> Result<Self> {
        let Text(texts, step) = Text::read(call, position)?;
        let (mut values, mut known) = (Vec::new(), HashMap::new());
        let positions = texts.iter().map(|text| {
            let Some(text) = text else { return Ok(None) };
            let position = *known.entry(text).or_insert(values.len());
            if position == values.len() {
                values.push(T::compile(text)?);
            }
            Ok(Some(position))
        });
        let positions = positions.collect::<Result<_>>()?;
        Ok(Self { values, positions, step })
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Option<&T> {
        self.positions[row * self.step].map(|position| &self.values[position])
    }
}
