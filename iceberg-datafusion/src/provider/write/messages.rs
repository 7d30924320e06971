//! What writers tell the commit, as record batches of a kind and a payload.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{AsArray, LargeBinaryArray, RecordBatch, UInt8Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt8Type};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{exec_err, internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use iceberg_core::manifest::DataFile;
use roaring::RoaringTreemap;

use super::Input;

/// A data file, as JSON.
const FILE: u8 = 0;
/// Unwritten rows, as an Arrow stream.
const ROWS: u8 = 1;
/// The location of a data file as a JSON string, and then a bitmap of positions in it.
const POSITIONS: u8 = 2;
/// A count of new rows, as JSON.
const INSERTED: u8 = 3;

pub(super) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let fields = vec![
        Field::new("kind", DataType::UInt8, false),
        Field::new("payload", DataType::LargeBinary, false),
    ];
    Arc::new(Schema::new(fields))
});

/// The work of one writer, or of all.
#[derive(Default)]
pub(crate) struct Written {
    pub(crate) files: Vec<DataFile>,
    /// Rows too few to be worth files of their own, to be written together with those of other writers.
    pub(crate) unwritten: Vec<RecordBatch>,
    /// The positions that were updated or deleted, by data file.
    pub(crate) changed: HashMap<String, RoaringTreemap>,
    /// How many rows replace no other.
    pub(crate) inserted: u64,
}

impl Written {
    /// Notes that these positions of a file change. Unless `repeats`, none of them may have changed before.
    pub(super) fn change(
        &mut self,
        file: &str,
        positions: RoaringTreemap,
        repeats: bool,
    ) -> Result<()> {
        match self.changed.get_mut(file) {
            Some(earlier) if !repeats && !earlier.is_disjoint(&positions) => {
                return changed_twice();
            }
            Some(earlier) => *earlier |= positions,
            None => drop(self.changed.insert(file.to_owned(), positions)),
        }
        Ok(())
    }

    pub(super) fn encode(&self) -> Result<RecordBatch> {
        let mut messages = vec![(INSERTED, json(&self.inserted)?)];
        for file in &self.files {
            messages.push((FILE, json(file)?));
        }
        for batch in &self.unwritten {
            let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
            stream.write(batch)?;
            messages.push((ROWS, stream.into_inner()?));
        }
        for (file, positions) in &self.changed {
            let mut payload = json(file)?;
            positions.serialize_into(&mut payload)?;
            messages.push((POSITIONS, payload));
        }
        let kinds = UInt8Array::from_iter_values(messages.iter().map(|(kind, _)| *kind));
        let payloads =
            LargeBinaryArray::from_iter_values(messages.iter().map(|(_, payload)| payload));
        Ok(RecordBatch::try_new(Arc::clone(&SCHEMA), vec![Arc::new(kinds), Arc::new(payloads)])?)
    }

    /// Adds up the messages of every writer.
    pub(super) async fn gather(
        mut messages: SendableRecordBatchStream,
        input: Input,
    ) -> Result<Self> {
        let mut all = Self::default();
        while let Some(batch) = messages.try_next().await? {
            let kinds = batch.column(0).as_primitive::<UInt8Type>().values();
            for (kind, mut payload) in
                kinds.iter().zip(batch.column(1).as_binary::<i64>().iter().flatten())
            {
                match *kind {
                    FILE => all.files.push(take_json(&mut payload)?),
                    INSERTED => all.inserted += take_json::<u64>(&mut payload)?,
                    ROWS => all.unwritten.extend(
                        StreamReader::try_new(payload, None)?.collect::<Result<Vec<_>, _>>()?,
                    ),
                    POSITIONS => {
                        let file: String = take_json(&mut payload)?;
                        let repeats = input == Input::Changes { repeats: true };
                        all.change(&file, RoaringTreemap::deserialize_from(payload)?, repeats)?;
                    }
                    other => return internal_err!("a writer sent a message of kind {other}"),
                }
            }
        }
        Ok(all)
    }
}

pub(super) fn changed_twice<T>() -> Result<T> {
    exec_err!(
        "a row of the target matches more than one source row; remove the duplicates from the source"
    )
}

fn json(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value)
        .map_err(|cause| internal_datafusion_err!("cannot encode a writer's message: {cause}"))
}

/// Reads the JSON value that `payload` starts with, and leaves the rest.
fn take_json<T: serde::de::DeserializeOwned>(payload: &mut &[u8]) -> Result<T> {
    let mut values = serde_json::Deserializer::from_slice(payload).into_iter();
    let Some(Ok(value)) = values.next() else {
        return internal_err!("a writer's message is malformed");
    };
    *payload = &payload[values.byte_offset()..];
    Ok(value)
}
