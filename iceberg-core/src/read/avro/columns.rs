//! Turns Avro values into Arrow arrays, for the wanted fields only.

use std::sync::Arc;

use apache_avro::Schema as AvroSchema;
use apache_avro::schema::{NamesRef, RecordSchema, ResolvedSchema};
use apache_avro::types::Value;
use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array,
    Int32Array, Int64Array, ListArray, MapArray, NullArray, StringArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field as ArrowField, Fields, TimeUnit};
use itertools::Itertools;

use crate::read::Cause;
use crate::read::matching::{Members, Stored, Target};
use crate::spec::{Field, FieldId, NameMapping, Type, decimal_from_bytes};

/// The wanted fields of a record: each one's stored position, wanted name and shape.
pub(super) struct Record(Vec<(usize, String, Column)>);

enum Column {
    Primitive(DataType),
    Struct(Record),
    List(Box<Column>),
    /// An Avro map, whose keys are strings.
    Map(Box<Column>),
    /// A map stored as an array of records of a key and a value.
    Pairs(Record),
}

impl Record {
    pub(super) fn of_row(
        schema: &AvroSchema,
        fields: &[Field],
        mapping: Option<&NameMapping>,
    ) -> Result<Self, Cause> {
        let AvroSchema::Record(record) = schema else {
            return Err("its rows are not records".into());
        };
        let members = Members::of_row(fields, mapping, &stored_fields(record))?;
        Self::new(
            record,
            members.targets(&stored_fields(record)),
            ResolvedSchema::new(schema)?.get_names(),
        )
    }

    fn new(
        record: &RecordSchema,
        targets: Vec<Option<Target<'_>>>,
        names: &NamesRef<'_>,
    ) -> Result<Self, Cause> {
        let mut columns = Vec::new();
        for (position, (stored, target)) in record.fields.iter().zip(targets).enumerate() {
            if let Some(target) = target {
                columns.push((
                    position,
                    target.field.name.clone(),
                    Column::new(&stored.schema, target, names)?,
                ));
            }
        }
        Ok(Self(columns))
    }

    pub(super) fn build(&self, values: &[&Value]) -> Result<StructArray, Cause> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (position, name, column) in &self.0 {
            let members = values.iter().map(|value| match value {
                Value::Record(members) => {
                    members.get(*position).map_or(&Value::Null, |(_, member)| bare(member))
                }
                _ => &Value::Null,
            });
            let array = column.build(&members.collect_vec())?;
            fields.push(ArrowField::new(name, array.data_type().clone(), true));
            arrays.push(array);
        }
        Ok(StructArray::try_new_with_length(fields.into(), arrays, nulls(values), values.len())?)
    }
}

impl Column {
    /// Recursion follows the wanted type, so it ends even where the Avro schema refers to itself.
    fn new(schema: &AvroSchema, target: Target<'_>, names: &NamesRef<'_>) -> Result<Self, Cause> {
        let shape = match (
            plain(schema, names),
            target.members(),
            target.element(),
            target.key_and_value(),
        ) {
            (AvroSchema::Record(record), Some(members), _, _) => Some(Self::Struct(Record::new(
                record,
                members.targets(&stored_fields(record)),
                names,
            )?)),
            (AvroSchema::Record(record), ..) if target.field.ty == Type::Variant => {
                let parts = record
                    .fields
                    .iter()
                    .map(|part| (part.name.clone(), Self::Primitive(DataType::Binary)));
                Some(Self::Struct(Record(
                    parts.enumerate().map(|(at, (name, part))| (at, name, part)).collect(),
                )))
            }
            (AvroSchema::Array(array), _, Some(element), _) => {
                Some(Self::List(Box::new(Self::new(&array.items, element, names)?)))
            }
            (AvroSchema::Array(array), _, _, Some(both)) => match plain(&array.items, names) {
                AvroSchema::Record(pair) if pair.fields.len() == 2 => {
                    Some(Self::Pairs(Record::new(pair, both.map(Some).into(), names)?))
                }
                _ => None,
            },
            (AvroSchema::Map(map), _, _, Some([_, value])) => {
                Some(Self::Map(Box::new(Self::new(&map.types, value, names)?)))
            }
            (other, ..) => primitive_type(other).map(Self::Primitive),
        };
        let Field { name, ty, .. } = target.field;
        shape.ok_or_else(|| {
            format!("column {name} is stored as an Avro type that cannot be read as {ty}").into()
        })
    }

    fn build(&self, values: &[&Value]) -> Result<ArrayRef, Cause> {
        match self {
            Self::Primitive(data_type) => primitives(values, data_type),
            Self::Struct(record) => Ok(Arc::new(record.build(values)?)),
            Self::List(element) => {
                let (offsets, items) = items(values);
                let items = element.build(&items)?;
                let field = Arc::new(ArrowField::new_list_field(items.data_type().clone(), true));
                Ok(Arc::new(ListArray::try_new(field, offsets, items, nulls(values))?))
            }
            Self::Pairs(pair) => {
                let (offsets, pairs) = items(values);
                map(pair.build(&pairs)?.into_parts().1, offsets, nulls(values))
            }
            Self::Map(value) => {
                // apache-avro forgets the stored order; sorting at least gives the same one each time.
                let maps = values.iter().map(|value| match value {
                    Value::Map(entries) => entries.iter().sorted_by_key(|entry| entry.0).collect(),
                    _ => Vec::new(),
                });
                let maps = maps.collect_vec();
                let keys = Arc::new(
                    maps.iter().flatten().map(|entry| Some(entry.0)).collect::<StringArray>(),
                );
                let items =
                    value.build(&maps.iter().flatten().map(|entry| bare(entry.1)).collect_vec())?;
                map(
                    vec![keys, items],
                    OffsetBuffer::from_lengths(maps.iter().map(Vec::len)),
                    nulls(values),
                )
            }
        }
    }
}

fn stored_fields(record: &RecordSchema) -> Vec<Stored<'_>> {
    let stored = record.fields.iter().map(|field| {
        let id = field
            .custom_attributes
            .get("field-id")
            .and_then(|id| FieldId::try_from(id.as_i64()?).ok());
        Stored { name: &field.name, id }
    });
    stored.collect()
}

/// The type behind a name, or beside null in a union.
fn plain<'a>(schema: &'a AvroSchema, names: &NamesRef<'a>) -> &'a AvroSchema {
    match schema {
        AvroSchema::Ref { name } => names.get(name).copied().unwrap_or(schema),
        AvroSchema::Union(union) => {
            let only = union
                .variants()
                .iter()
                .filter(|variant| !matches!(variant, AvroSchema::Null))
                .exactly_one();
            only.map_or(schema, |only| plain(only, names))
        }
        _ => schema,
    }
}

fn primitive_type(schema: &AvroSchema) -> Option<DataType> {
    let timestamp = |unit| DataType::Timestamp(unit, None);
    Some(match schema {
        AvroSchema::Null => DataType::Null,
        AvroSchema::Boolean => DataType::Boolean,
        AvroSchema::Int => DataType::Int32,
        AvroSchema::Long => DataType::Int64,
        AvroSchema::Float => DataType::Float32,
        AvroSchema::Double => DataType::Float64,
        AvroSchema::String | AvroSchema::Enum(_) => DataType::Utf8,
        AvroSchema::Bytes | AvroSchema::Fixed(_) | AvroSchema::Uuid(_) => DataType::Binary,
        AvroSchema::Decimal(decimal) => DataType::Decimal128(
            decimal.precision.get().try_into().ok()?,
            decimal.scale.try_into().ok()?,
        ),
        AvroSchema::Date => DataType::Date32,
        AvroSchema::TimeMillis => DataType::Time32(TimeUnit::Millisecond),
        AvroSchema::TimeMicros => DataType::Time64(TimeUnit::Microsecond),
        AvroSchema::TimestampMillis | AvroSchema::LocalTimestampMillis => {
            timestamp(TimeUnit::Millisecond)
        }
        AvroSchema::TimestampMicros | AvroSchema::LocalTimestampMicros => {
            timestamp(TimeUnit::Microsecond)
        }
        AvroSchema::TimestampNanos | AvroSchema::LocalTimestampNanos => {
            timestamp(TimeUnit::Nanosecond)
        }
        _ => return None,
    })
}

fn primitives(values: &[&Value], data_type: &DataType) -> Result<ArrayRef, Cause> {
    macro_rules! gather {
        ($array:ty, $($pattern:pat => $native:expr),+) => {
            Arc::new(values.iter().map(|value| match value { $($pattern => Some($native),)+ _ => None }).collect::<$array>())
        };
    }
    let array: ArrayRef = match data_type {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Boolean => gather!(BooleanArray, Value::Boolean(value) => *value),
        DataType::Float32 => gather!(Float32Array, Value::Float(value) => *value),
        DataType::Float64 => gather!(Float64Array, Value::Double(value) => *value),
        DataType::Utf8 => gather!(StringArray, Value::String(text) | Value::Enum(_, text) => text),
        DataType::Binary => gather!(
            BinaryArray,
            Value::Bytes(bytes) | Value::Fixed(_, bytes) => bytes.as_slice(),
            Value::Uuid(uuid) => uuid.as_bytes().as_slice()
        ),
        DataType::Int32 | DataType::Date32 | DataType::Time32(_) => {
            gather!(Int32Array, Value::Int(value) | Value::Date(value) | Value::TimeMillis(value) => *value)
        }
        DataType::Decimal128(precision, scale) => {
            let digits = values.iter().map(|value| match value {
                Value::Decimal(decimal) => Ok(Some(
                    decimal_from_bytes(&Vec::try_from(decimal)?)
                        .ok_or("a decimal is not 1 to 16 bytes long")?,
                )),
                _ => Ok(None),
            });
            Arc::new(
                digits
                    .collect::<Result<Decimal128Array, Cause>>()?
                    .with_precision_and_scale(*precision, *scale)?,
            )
        }
        _ => gather!(
            Int64Array,
            Value::Long(value) | Value::TimeMicros(value) => *value,
            Value::TimestampMillis(value) | Value::LocalTimestampMillis(value) => *value,
            Value::TimestampMicros(value) | Value::LocalTimestampMicros(value) => *value,
            Value::TimestampNanos(value) | Value::LocalTimestampNanos(value) => *value
        ),
    };
    Ok(cast(&array, data_type)?)
}

fn bare(value: &Value) -> &Value {
    if let Value::Union(_, inner) = value { inner } else { value }
}

fn nulls(values: &[&Value]) -> Option<NullBuffer> {
    let valid: NullBuffer = values.iter().map(|value| !matches!(value, Value::Null)).collect();
    Some(valid).filter(|valid| valid.null_count() > 0)
}

/// The items of all the arrays, and where each array's begin.
fn items<'a>(values: &[&'a Value]) -> (OffsetBuffer<i32>, Vec<&'a Value>) {
    let arrays = values
        .iter()
        .map(|&value| if let Value::Array(items) = value { items.as_slice() } else { &[] });
    (
        OffsetBuffer::from_lengths(arrays.clone().map(<[_]>::len)),
        arrays.flatten().map(bare).collect(),
    )
}

fn map(
    key_and_value: Vec<ArrayRef>,
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, Cause> {
    let parts = [("key", false), ("value", true)].into_iter().zip(&key_and_value);
    let fields: Fields = parts
        .map(|((name, nullable), part)| ArrowField::new(name, part.data_type().clone(), nullable))
        .collect();
    let entries = StructArray::try_new(fields, key_and_value, None)?;
    let field = Arc::new(ArrowField::new("entries", entries.data_type().clone(), false));
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
}
