//! Avro container files whose records are described by a list of columns.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Write;

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, DeflateSettings, Schema, ZstandardSettings};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use icesql_common::progress::Stage;
use serde::ser::{SerializeTuple, SerializeTupleStruct};
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::commit::keys;
use crate::manifest::avro::MAGIC;
use crate::spec::{FieldId, TableMetadata};
use crate::{Error, Result};

const BLOCK_BYTES: usize = 64 << 10;

/// The name of the record that holds partition values, which Java looks for.
pub(super) const PARTITION_RECORD: &str = "r102";

/// A value on its way into a file.
pub(super) enum Cell<'a> {
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    OwnedBytes(Vec<u8>),
    Optional(Option<Box<Cell<'a>>>),
    List(Vec<Cell<'a>>),
    /// A record of two or more fields.
    Record(Vec<Cell<'a>>),
    Partition(Vec<Cell<'a>>),
    Counts(Vec<(FieldId, i64)>),
    Bounds(Vec<(FieldId, Cell<'a>)>),
}

impl<'a> Cell<'a> {
    pub(super) fn optional(value: Option<Cell<'a>>) -> Self {
        Self::Optional(value.map(Box::new))
    }
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Boolean(value) => serializer.serialize_bool(*value),
            Self::Int(value) => serializer.serialize_i32(*value),
            Self::Long(value) => serializer.serialize_i64(*value),
            Self::Float(value) => serializer.serialize_f32(*value),
            Self::Double(value) => serializer.serialize_f64(*value),
            Self::Text(value) => serializer.serialize_str(value),
            Self::Bytes(value) => serializer.serialize_bytes(value),
            Self::OwnedBytes(value) => serializer.serialize_bytes(value),
            Self::Optional(value) => value.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Counts(pairs) => pairs.serialize(serializer),
            Self::Bounds(pairs) => pairs.serialize(serializer),
            Self::Record(fields) => {
                let mut record = serializer.serialize_tuple(fields.len())?;
                fields.iter().try_for_each(|field| record.serialize_element(field))?;
                record.end()
            }
            Self::Partition(fields) => {
                let mut record =
                    serializer.serialize_tuple_struct(PARTITION_RECORD, fields.len())?;
                fields.iter().try_for_each(|field| record.serialize_field(field))?;
                record.end()
            }
        }
    }
}

type Getter<T> = Box<dyn for<'a> Fn(&'a T) -> Option<Cell<'a>> + Send + Sync>;

/// The fields of a record type, each with the way to take its value from a `T`.
pub(super) struct Columns<T> {
    fields: Vec<serde_json::Value>,
    getters: Vec<(bool, Getter<T>)>,
}

impl<T> Columns<T> {
    pub(super) fn new() -> Self {
        Self { fields: Vec::new(), getters: Vec::new() }
    }

    /// Adds a field. A required one without a value fails the write.
    pub(super) fn add(
        &mut self,
        required: bool,
        id: FieldId,
        name: &str,
        ty: impl Into<serde_json::Value>,
        value: impl for<'a> Fn(&'a T) -> Option<Cell<'a>> + Send + Sync + 'static,
    ) {
        self.fields.push(field(required, id, name, ty.into()));
        self.getters.push((required, Box::new(value)));
    }

    pub(super) fn schema(&self, name: &str) -> serde_json::Value {
        record(name, self.fields.clone())
    }

    pub(super) fn cells<'a>(&self, item: &'a T) -> Cell<'a> {
        let cell = |(required, getter): &(bool, Getter<T>)| match getter(item) {
            Some(value) if *required => value,
            value => Cell::optional(value),
        };
        Cell::Record(self.getters.iter().map(cell).collect())
    }
}

pub(super) fn field(
    required: bool,
    id: FieldId,
    name: &str,
    ty: serde_json::Value,
) -> serde_json::Value {
    if required {
        json!({"name": name, "type": ty, "field-id": id})
    } else {
        json!({"name": name, "type": ["null", ty], "default": null, "field-id": id})
    }
}

pub(super) fn record(name: &str, fields: Vec<serde_json::Value>) -> serde_json::Value {
    json!({"type": "record", "name": name, "fields": fields})
}

/// Everything that files with one schema and one header have in common.
pub(super) struct Container<T> {
    columns: Columns<T>,
    schema: Schema,
    codec: Codec,
    /// Written by us, because apache-avro would drop attributes such as `adjust-to-utc` from the schema.
    header: Vec<u8>,
}

impl<T> Container<T> {
    pub(super) fn new(
        table: &TableMetadata,
        name: &str,
        columns: Columns<T>,
        header: Vec<(&str, String)>,
    ) -> Result<Self> {
        let codec = match table
            .property::<String>(keys::AVRO_CODEC)?
            .map(|name| name.to_ascii_lowercase())
            .as_deref()
        {
            Some("zstd") => Codec::Zstandard(ZstandardSettings::new(1)),
            Some("snappy") => Codec::Snappy,
            Some("uncompressed") => Codec::Null,
            _ => Codec::Deflate(DeflateSettings::default()),
        };
        let json = columns.schema(name);
        let mut entries: HashMap<String, Value> = header
            .into_iter()
            .map(|(key, value)| (key.to_owned(), Value::Bytes(value.into())))
            .collect();
        entries.insert("avro.schema".into(), Value::Bytes(json.to_string().into()));
        entries.insert("avro.codec".into(), codec.into());

        let mut header = MAGIC.to_vec();
        let header_schema =
            Schema::parse(json!({"type": "map", "values": "bytes"})).map_err(fault)?;
        let header_writer = GenericDatumWriter::builder(&header_schema).build().map_err(fault)?;
        header_writer.write_value(&mut header, Value::Map(entries)).map_err(fault)?;
        Ok(Self { columns, schema: Schema::parse(json).map_err(fault)?, codec, header })
    }

    /// Encodes items until the file reaches `target_bytes`. Returns the file, and how many it holds: at least one, if any.
    pub(super) fn encode(&self, items: &[T], target_bytes: u64) -> Result<(Vec<u8>, usize)> {
        let marker: [u8; 16] = rand::random();
        let mut file = [self.header.as_slice(), &marker].concat();
        let records = GenericDatumWriter::builder(&self.schema).build().map_err(fault)?;
        let long = Schema::Long;
        let lengths = GenericDatumWriter::builder(&long).build().map_err(fault)?;
        let (mut block, mut flushed) = (Vec::new(), 0);
        let stage = Stage::begin("manifest entries written", Some(items.len() as u64));
        for (count, item) in (1..).zip(items) {
            records.write_ser(&mut block, &self.columns.cells(item)).map_err(fault)?;
            let is_full = |file: &[u8]| file.len() as u64 >= target_bytes;
            if block.len() < BLOCK_BYTES && count < items.len() && !is_full(&file) {
                continue;
            }
            let block = self.compress(std::mem::take(&mut block))?;
            for length in [count - flushed, block.len()] {
                lengths.write_value(&mut file, length as i64).map_err(fault)?;
            }
            file.extend(block);
            file.extend(marker);
            stage.advance(count - flushed);
            flushed = count;
            if is_full(&file) {
                break;
            }
        }
        Ok((file, flushed))
    }

    fn compress(&self, mut block: Vec<u8>) -> Result<Vec<u8>> {
        // apache-avro deflates with miniz_oxide, which is slower than zlib-rs.
        if let Codec::Deflate(_) = self.codec {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
            return encoder.write_all(&block).and_then(|()| encoder.finish()).map_err(fault);
        }
        self.codec.compress(&mut block).map_err(fault)?;
        Ok(block)
    }
}

fn fault(cause: impl Display) -> Error {
    Error::Internal(format!("cannot encode a manifest: {cause}"))
}
