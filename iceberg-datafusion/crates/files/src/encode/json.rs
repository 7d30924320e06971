//! JSON and JSON lines.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, MapArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow::error::Result;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use icesql_functions::json::json_text;

use super::Printer;
use super::cells::{Cells, EXACT, is_uuid};

pub(super) struct Json {
    keys: Vec<String>,
    is_array: bool,
    started: bool,
}

impl Json {
    pub(super) fn lines(schema: &Schema) -> Self {
        Self { keys: keys(schema), is_array: false, started: false }
    }

    pub(super) fn array(schema: &Schema) -> Self {
        Self { is_array: true, ..Self::lines(schema) }
    }
}

/// Numbers the repeats of a column name, since JSON readers keep one value a key.
fn keys(schema: &Schema) -> Vec<String> {
    let mut taken: HashSet<String> =
        schema.fields().iter().map(|field| field.name().clone()).collect();
    let mut seen = HashSet::new();
    let unique = |field: &FieldRef| {
        if seen.insert(field.name().clone()) {
            return quoted(field.name());
        }
        let free =
            (2..).map(|n| format!("{}_{n}", field.name())).find(|name| taken.insert(name.clone()));
        quoted(&free.unwrap_or_default())
    };
    schema.fields().iter().map(unique).collect()
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Lossless))
}

/// The same rows with lists, maps and structs as JSON text, which tells `['a, b']` from `['a', 'b']`.
pub(super) fn nested_as_text(batch: &RecordBatch) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (batch.schema().fields().to_vec(), batch.columns().to_vec());
    for (field, column) in fields.iter_mut().zip(&mut columns) {
        if field.data_type().is_nested() {
            *column = Arc::new(json_texts(field, column)?);
            *field = Arc::new(Field::new(field.name(), DataType::Utf8, true));
        }
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)
}

/// Each value of a column as JSON.
pub fn json_texts(field: &FieldRef, array: &dyn Array) -> Result<StringArray> {
    let options = options();
    let mut encoder = make_encoder(field, array, &options)?;
    let texts = (0..array.len()).map(|row| {
        (!encoder.is_null(row)).then(|| {
            let mut bytes = Vec::new();
            encoder.encode(row, &mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        })
    });
    Ok(texts.collect())
}

impl Printer for Json {
    fn batch(&mut self, batch: &RecordBatch, out: &mut String) -> Result<()> {
        let options = options();
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let mut encoders = columns
            .map(|(field, array)| make_encoder(field, array, &options))
            .collect::<Result<Vec<_>>>()?;
        let mut bytes = Vec::new();
        for row in 0..batch.num_rows() {
            if self.is_array {
                bytes.extend(if self.started { b",\n" } else { b"[\n" });
            }
            self.started = true;
            bytes.push(b'{');
            for (index, (key, encoder)) in self.keys.iter().zip(&mut encoders).enumerate() {
                push_member(index, key, encoder, row, &mut bytes);
            }
            bytes.extend_from_slice(if self.is_array { b"}" } else { b"}\n" });
        }
        out.push_str(&String::from_utf8_lossy(&bytes));
        Ok(())
    }

    fn finish(&mut self, out: &mut String) -> Result<()> {
        if self.is_array {
            out.push_str(if self.started { "\n]\n" } else { "[]\n" });
        }
        Ok(())
    }
}

fn push_member(
    index: usize,
    key: &str,
    values: &mut NullableEncoder<'_>,
    row: usize,
    out: &mut Vec<u8>,
) {
    if index > 0 {
        out.push(b',');
    }
    out.extend(key.as_bytes());
    out.push(b':');
    if values.is_null(row) { out.extend(b"null") } else { values.encode(row, out) }
}

/// Covers what Arrow's encoder would lose or refuse: NaN and infinities (which it writes as null),
/// times out of range (as an error message in the value), UUIDs, variants, and maps with other keys than text.
#[derive(Debug)]
struct Lossless;

impl EncoderFactory for Lossless {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>> {
        let data_type = array.data_type();
        let encoder: Box<dyn Encoder> = if let Some(json) = json_text(field, array)? {
            Box::new(Rendered(json))
        } else if data_type.is_floating() {
            let finite = |text: &str| text.ends_with(|c: char| c.is_ascii_digit());
            Box::new(Rendered(render(field, array, |text| {
                if finite(text) { text.to_owned() } else { quoted(text) }
            })?))
        } else if data_type.is_temporal() || is_uuid(field) {
            Box::new(Rendered(render(field, array, quoted)?))
        } else if let (DataType::Map(..), Some(map)) = (data_type, array.as_map_opt()) {
            let fields = map.entries().fields();
            let keys = render(&fields[0], map.keys(), quoted)?;
            Box::new(Maps { map, keys, values: make_encoder(&fields[1], map.values(), options)? })
        } else {
            return Ok(None);
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

fn render(
    field: &FieldRef,
    array: &dyn Array,
    to_json: impl Fn(&str) -> String,
) -> Result<StringArray> {
    let cells = Cells::new(field, array, &EXACT)?;
    let mut buffer = String::new();
    (0..array.len()).map(|row| Ok(cells.get(row, &mut buffer)?.map(&to_json))).collect()
}

/// Values that are JSON text already.
struct Rendered(StringArray);

impl Encoder for Rendered {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        out.extend(if self.0.is_null(row) { "null" } else { self.0.value(row) }.as_bytes());
    }
}

struct Maps<'a> {
    map: &'a MapArray,
    keys: StringArray,
    values: NullableEncoder<'a>,
}

impl Encoder for Maps<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let offsets = self.map.value_offsets();
        out.push(b'{');
        for (index, entry) in (offsets[row] as usize..offsets[row + 1] as usize).enumerate() {
            push_member(index, self.keys.value(entry), &mut self.values, entry, out);
        }
        out.push(b'}');
    }
}
