//! The rows of a result, a batch at a time.

use std::sync::Arc;

use futures::TryStreamExt;
use iceberg_datafusion::ErrorKind;
use iceberg_datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use iceberg_datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use iceberg_datafusion::datafusion::error::Result;
use iceberg_datafusion::datafusion::execution::SendableRecordBatchStream;
use icesql_functions::json::json_text;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3_arrow::{PyRecordBatch, PySchema};

use crate::error::{raise, refuse};
use crate::runtime::{Held, Progress, wait};

#[pyclass(frozen, module = "icesql._native")]
pub(crate) struct Rows {
    schema: SchemaRef,
    state: Held<Mutex<State>>,
    progress: Progress,
}

enum State {
    Open(SendableRecordBatchStream),
    Ended,
    /// A read is under way, or has failed. Either way, to say that the rows have ended would be wrong.
    Taken,
}

impl Rows {
    pub(crate) fn new(stream: SendableRecordBatchStream, progress: Progress) -> PyResult<Self> {
        let schema = readable(&RecordBatch::new_empty(stream.schema()), &stream.schema())
            .map_err(raise)?
            .schema();
        Ok(Self { schema, state: Held::new(Mutex::new(State::Open(stream))), progress })
    }
}

#[pymethods]
impl Rows {
    #[getter]
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        PySchema::new(Arc::clone(&self.schema)).into_pyarrow(py)
    }

    /// `None` at the end.
    fn next_batch<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let state = std::mem::replace(&mut *self.state.lock(), State::Taken);
        let (batch, state) = match state {
            State::Ended => (None, State::Ended),
            State::Taken => {
                let message = "the query has failed or was interrupted, or another thread is reading its rows; run it again";
                return Err(refuse(ErrorKind::InvalidStatement, message));
            }
            State::Open(mut stream) => {
                let watcher = Arc::clone(&self.progress.watcher);
                wait(py, &self.progress, async move {
                    Ok(match stream.try_next().await? {
                        Some(batch) => {
                            (Some(readable(&batch, &stream.schema())?), State::Open(stream))
                        }
                        None => {
                            watcher.clear();
                            (None, State::Ended)
                        }
                    })
                })?
            }
        };
        *self.state.lock() = state;
        batch.map(|batch| PyRecordBatch::new(batch).into_pyarrow(py)).transpose()
    }
}

/// The batch with variants as JSON text, since no library of Python's reads their bytes. Other columns are not copied.
fn readable(batch: &RecordBatch, schema: &Schema) -> Result<RecordBatch> {
    let mut columns: Vec<(Field, ArrayRef)> = Vec::new();
    for (field, values) in schema.fields().iter().zip(batch.columns()) {
        columns.push(match json_text(field, values)? {
            Some(texts) => (Field::new(field.name(), DataType::Utf8, true), Arc::new(texts)),
            None => (Field::clone(field).with_nullable(true), Arc::clone(values)),
        });
    }
    let (fields, columns): (Vec<_>, _) = columns.into_iter().unzip();
    let options = RecordBatchOptions::new()
        .with_row_count(Some(batch.num_rows()))
        .with_match_field_names(false);
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
}
