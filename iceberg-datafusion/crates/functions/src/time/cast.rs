//! Casts that depend on the session's time zone, at any depth of a value, and `AT TIME ZONE`.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, StringViewArray, UInt64Array,
    make_array,
};
use datafusion::arrow::compute::{self, CastOptions};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use icesql_common::zones::{STRICT, Zone, counts, out_of_range, per_second};

use super::{TIMESTAMP, is_instant, is_text, unit_of, working_type};
use crate::definition::{Call, Definition};

/// Its first argument, in the type of its second.
pub static CAST: Definition = Definition {
    names: &["cast_in_zone"],
    takes: "a value and an example of a type",
    returns: |types, _| types.get(1).cloned(),
    run: |call| cast(&call.array(0)?, call.result, call.zone, &STRICT),
};

/// The same, with NULL for a value that cannot be cast.
pub static TRY_CAST: Definition = Definition {
    names: &["try_cast_in_zone"],
    run: |call| cast(&call.array(0)?, call.result, call.zone, &CastOptions::default()),
    ..CAST
};

pub static TO_LOCAL_TIME: Definition = Definition {
    names: &["to_local_time"],
    takes: "a timestamp",
    returns: |types, _| match types {
        [DataType::Timestamp(unit, _)] => Some(DataType::Timestamp(*unit, None)),
        [other] => is_text(other).then_some(TIMESTAMP),
        _ => None,
    },
    ..CAST
};

/// `timezone(zone, time)` is `time AT TIME ZONE zone`. Text and dates count as instants.
pub static TIMEZONE: Definition = Definition {
    names: &["timezone"],
    takes: "the name of a time zone and a timestamp",
    returns: |types, session| match types {
        [zone, DataType::Timestamp(unit, None)] if is_text(zone) => {
            Some(DataType::Timestamp(*unit, Some(session.into())))
        }
        [zone, time] if is_text(zone) => match working_type(time)? {
            DataType::Timestamp(unit, _) => Some(DataType::Timestamp(unit, None)),
            _ => None,
        },
        _ => None,
    },
    run: at_time_zone,
};

fn at_time_zone(call: &Call) -> Result<ArrayRef> {
    let (unit, gives_instant) = (unit_of(call.result), is_instant(call.result));
    let given = DataType::Timestamp(unit, (!gives_instant).then(|| "UTC".into()));
    let shift = if gives_instant { Zone::to_instant } else { Zone::to_local };
    let (names, times) = (call.texts(0)?, counts(&call.cast(1, &given)?)?);
    let mut last = ("UTC", Zone::named("UTC")?);
    let shifted = names.iter().zip(&times).map(|(name, time)| {
        let Some(name) = name else { return Ok(None) };
        if name != last.0 {
            last = (name, Zone::named(name)?);
        }
        time.map(|time| shift(last.1, time, per_second(unit)).ok_or_else(out_of_range)).transpose()
    });
    Ok(compute::cast(&shifted.collect::<Result<Int64Array, _>>()?, call.result)?)
}

/// Whether a type is a list, a struct or a map.
pub fn is_container(data_type: &DataType) -> bool {
    !children(data_type).is_empty()
}

fn children(data_type: &DataType) -> &[FieldRef] {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct};
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            std::slice::from_ref(item)
        }
        Struct(fields) => fields,
        _ => &[],
    }
}

/// `from`, with each part that Arrow would cast wrongly given the type that it has in `to`. Where
/// `to` is text, it stands for every part.
pub fn with_parts_cast(from: &DataType, to: &DataType, zone: Zone) -> DataType {
    map_parts(from, Some(to), &|from, to| to.filter(|to| zone.changes_cast(from, to)).cloned())
}

/// `own`, with each local time, date or text made an instant where `other` has one.
pub fn with_instants_of(own: &DataType, other: &DataType) -> DataType {
    map_parts(own, Some(other), &|part, other| {
        let DataType::Timestamp(unit, label @ Some(_)) = other? else { return None };
        let is_local =
            part.is_string() || matches!(part, DataType::Date32 | DataType::Timestamp(_, None));
        is_local.then(|| DataType::Timestamp(unit_of(part).max(*unit), label.clone()))
    })
}

/// A type with each part that is no container replaced, given its counterpart in another type.
fn map_parts(
    own: &DataType,
    other: Option<&DataType>,
    replace: &dyn Fn(&DataType, Option<&DataType>) -> Option<DataType>,
) -> DataType {
    let others = other.map_or(&[][..], children);
    let by_name = others.iter().any(|other| children(own).iter().any(|f| f.name() == other.name()));
    let mut fields = children(own).iter().enumerate().map(|(index, field)| {
        let counterpart = match by_name {
            true => others.iter().find(|other| other.name() == field.name()),
            false => others.get(index),
        };
        let counterpart = counterpart.map(|field| field.data_type());
        let counterpart = counterpart.or(other.filter(|other| other.is_string()));
        let data_type = map_parts(field.data_type(), counterpart, replace);
        Arc::new(Field::clone(field).with_data_type(data_type))
    });
    if matches!(own, DataType::Struct(_)) {
        return DataType::Struct(fields.collect());
    }
    match (own, fields.next()) {
        (DataType::List(_), Some(item)) => DataType::List(item),
        (DataType::LargeList(_), Some(item)) => DataType::LargeList(item),
        (DataType::FixedSizeList(_, size), Some(item)) => DataType::FixedSizeList(item, *size),
        (DataType::Map(_, sorted), Some(entry)) => DataType::Map(entry, *sorted),
        _ => replace(own, other).unwrap_or_else(|| own.clone()),
    }
}

/// Casts the parts of `values` to those of `to`, which has the same shape.
fn cast_parts(values: &ArrayRef, to: &DataType, zone: Zone, how: &CastOptions) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(Arc::clone(values));
    }
    if !is_container(to) {
        return Ok(zone.cast(values, to, how)?);
    }
    // Values that no row refers to could fail the cast.
    let all = UInt64Array::from_iter_values(0..values.len() as u64);
    let data = compute::take(values, &all, None)?.to_data();
    let parts = data.child_data().iter().zip(children(to)).map(|(part, field)| {
        Ok(cast_parts(&make_array(part.clone()), field.data_type(), zone, how)?.to_data())
    });
    let parts = parts.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().data_type(to.clone()).child_data(parts).build()?))
}

pub fn cast(
    values: &ArrayRef,
    to: &DataType,
    zone: Zone,
    how: &CastOptions<'static>,
) -> Result<ArrayRef> {
    let mut values = cast_parts(values, &with_parts_cast(values.data_type(), to, zone), zone, how)?;
    if is_container(values.data_type()) && to.is_string() {
        let cells = ArrayFormatter::try_new(&values, &FormatOptions::new().with_null("NULL"))?;
        let text = |row| values.is_valid(row).then(|| cells.value(row).try_to_string()).transpose();
        let texts = (0..values.len()).map(text).collect::<Result<StringViewArray, _>>()?;
        drop(cells);
        values = Arc::new(texts);
    }
    let rows = values.len();
    ColumnarValue::Array(values).cast_to(to, Some(how))?.into_array(rows)
}

/// A type with its instants labelled with the session's zone. With `all`, even those that have a
/// zone of their own.
pub fn labelled(data_type: &DataType, zone: &str, all: bool) -> DataType {
    map_parts(data_type, None, &|part, _| match part {
        DataType::Timestamp(unit, Some(label)) if all || Zone::is_neutral(label) => {
            Some(DataType::Timestamp(*unit, Some(zone.into())))
        }
        _ => None,
    })
}

/// The schema in which a session shows a result: that of [`labelled`].
pub fn shown_schema(schema: &Schema, zone: &str) -> SchemaRef {
    let fields = schema
        .fields()
        .iter()
        .map(|field| Field::clone(field).with_data_type(labelled(field.data_type(), zone, false)));
    Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone()))
}

/// A batch in its [`shown_schema`].
pub fn shown_batch(batch: &RecordBatch, zone: &str) -> Result<RecordBatch> {
    let (schema, rules) = (shown_schema(batch.schema_ref(), zone), Zone::named(zone)?);
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(values, to)| cast_parts(values, to.data_type(), rules, &STRICT));
    let columns = columns.collect::<Result<_>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema, columns, &rows)?)
}
