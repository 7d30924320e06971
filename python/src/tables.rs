//! Python's data as tables.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{StreamExt, stream};
use iceberg_datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use iceberg_datafusion::arrow::datatypes::{Schema, SchemaRef};
use iceberg_datafusion::arrow::error::ArrowError;
use iceberg_datafusion::datafusion::catalog::{MemTable, TableProvider};
use iceberg_datafusion::datafusion::datasource::{ViewTable, provider_as_source};
use iceberg_datafusion::datafusion::error::Result;
use iceberg_datafusion::datafusion::logical_expr::LogicalPlanBuilder;
use iceberg_datafusion::datafusion::physical_plan::stream::{
    RecordBatchReceiverStream, RecordBatchStreamAdapter,
};
use iceberg_datafusion::datafusion::prelude::SessionConfig;
use iceberg_datafusion::one_pass_table;

use crate::exit::UntilExit;

/// Scans of one name count as the same, so each frame has a number.
static FRAMES: AtomicU64 = AtomicU64::new(0);

type Reader = Box<dyn RecordBatchReader + Send>;

/// The reader's batches, without what pandas notes in a schema. Large ones are cut up, which copies nothing.
fn batches(
    reader: Reader,
    rows: usize,
) -> (SchemaRef, impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send) {
    let schema = Arc::new(Schema::new(reader.schema().fields().clone()));
    let plain = Arc::clone(&schema);
    let pieces = reader.flat_map(move |batch| {
        match batch
            .and_then(|batch| RecordBatch::try_new(Arc::clone(&plain), batch.columns().to_vec()))
        {
            Ok(batch) => {
                let starts = (0..batch.num_rows()).step_by(rows);
                starts
                    .map(|start| Ok(batch.slice(start, rows.min(batch.num_rows() - start))))
                    .collect()
            }
            Err(error) => vec![Err(error)],
        }
    });
    (schema, pieces)
}

/// Reads all the batches now.
pub(crate) fn in_memory(reader: Reader, config: &SessionConfig) -> Result<Arc<dyn TableProvider>> {
    let (schema, batches) = batches(reader, config.batch_size());
    let rows = Arc::new(MemTable::try_new(schema, vec![batches.collect::<Result<_, _>>()?])?);
    // As a view, it takes no INSERT that was meant for a table of the same name.
    let scan = LogicalPlanBuilder::scan(
        format!("frame{}", FRAMES.fetch_add(1, Ordering::Relaxed)),
        provider_as_source(rows),
        None,
    )?;
    Ok(Arc::new(ViewTable::new(scan.build()?, None)))
}

/// Reads them as the first statement that scans the table needs them.
pub(crate) fn streamed(reader: Reader, config: &SessionConfig) -> Result<Arc<dyn TableProvider>> {
    let (schema, batches) = batches(reader, config.batch_size());
    let mut batches = UntilExit::new(batches);
    let mut rows = RecordBatchReceiverStream::builder(Arc::clone(&schema), 2);
    let start = async move {
        let sender = rows.tx();
        rows.spawn_blocking(move || {
            // Sending fails once the statement needs no more.
            let unsent =
                batches.try_for_each(|batch| sender.blocking_send(batch.map_err(Into::into)));
            drop(UntilExit::new(unsent));
            Ok(())
        });
        rows.build()
    };
    one_pass_table(Box::pin(RecordBatchStreamAdapter::new(schema, stream::once(start).flatten())))
}
