//! The `arrow` format: an Arrow IPC stream for each result.

use futures::TryStreamExt;
use iceberg_datafusion::arrow::ipc::writer::StreamWriter;
use iceberg_datafusion::datafusion::execution::SendableRecordBatchStream;
use icesql_common::compact;

use super::Output;
use crate::error::{Error, Result};

pub(crate) async fn print(mut rows: SendableRecordBatchStream, output: &mut Output) -> Result<()> {
    if output.is_terminal() {
        return Err(Error::failed("the arrow format is binary; send it to a file or a pipe"));
    }
    // The schema waits for the first batch, so a query that fails at once prints nothing.
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
    while let Some(batch) = rows.try_next().await? {
        // A few string views can refer to a whole page of text, which would all be written.
        let batch = if batch.num_columns() > 0 { compact(&batch)? } else { batch };
        writer.write(&batch)?;
        output.write_bytes(&std::mem::take(writer.get_mut()))?;
        tokio::task::yield_now().await;
    }
    output.write_bytes(&writer.into_inner()?)
}
