//! A temporary file of batches, each of which can be read on its own.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{exec_datafusion_err, not_impl_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SpillFile, SpillWriter};

use super::Task;

pub(crate) struct SpillFileWriter {
    file: Arc<dyn SpillFile>,
    writer: Box<dyn SpillWriter>,
    length: u64,
}

impl SpillFileWriter {
    pub(super) fn create(task: &Task) -> Result<Self> {
        let file = match task.context.runtime_env().disk_manager.create_tmp_file("spilling") {
            Err(DataFusionError::IoError(cause)) => return Err(unwritable(cause).into()),
            file => file?,
        };
        task.spills.spill_file_count.add(1);
        Ok(Self { writer: file.open_writer()?, file, length: 0 })
    }

    pub(super) fn write(&mut self, batch: &RecordBatch, task: &Task) -> Result<SpilledBatch> {
        let mut encoder = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        encoder.write(batch)?;
        let bytes = encoder.into_inner()?;
        self.writer.write_all(&bytes).and_then(|()| self.writer.flush()).map_err(unwritable)?;
        task.spills.spilled_bytes.add(bytes.len());
        task.spills.spilled_rows.add(batch.num_rows());
        let start = self.length;
        self.length += bytes.len() as u64;
        Ok(SpilledBatch { file: Arc::clone(&self.file), start })
    }
}

fn unwritable(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot spill rows: {cause}"))
}

/// The file is deleted with the last of these.
#[derive(Clone)]
pub(super) struct SpilledBatch {
    file: Arc<dyn SpillFile>,
    start: u64,
}

impl SpilledBatch {
    pub(super) fn read(&self) -> Result<RecordBatch> {
        let path = self.file.path();
        let mut file = File::open(
            path.ok_or_else(|| not_impl_datafusion_err!("spilling to a remote store"))?,
        )?;
        file.seek(SeekFrom::Start(self.start))?;
        let batch = StreamReader::try_new(BufReader::new(file), None)?.next().transpose()?;
        batch.ok_or_else(|| exec_datafusion_err!("a spill file was cut short"))
    }
}
