//! Encodes batches as Parquet files of a target size, and uploads them.

use std::collections::{HashMap, VecDeque};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use icesql_common::batch_size;
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::SchemaDescriptor;
use tokio::task::JoinHandle;

use super::keys::Term;
use super::locations::Locations;
use super::metrics::{FloatSummary, MetricsPlan};
use super::properties::{MIB, field_id};
use crate::manifest::DataFile;
use crate::spec::FieldId;
use crate::storage::FileWriter;
use crate::transaction::NewFiles;
use crate::{Error, Result, Table};

/// A file under this size is uploaded in one request.
const PART_SIZE: usize = 8 * MIB;
const CONCURRENT_UPLOADS: usize = 16;
const MIN_ROWS_AT_ONCE: usize = 100;

/// What the Parquet files of one writer have in common.
pub(super) struct Layout {
    pub(super) schema: SchemaRef,
    pub(super) parquet_schema: SchemaDescriptor,
    pub(super) properties: WriterProperties,
    pub(super) metrics: MetricsPlan,
    /// The columns whose NaNs are counted.
    pub(super) floats: Vec<(FieldId, Term)>,
    pub(super) target_size: usize,
    pub(super) suffix: &'static str,
}

/// The files of one partition, of which at most one is open.
pub(super) struct Series {
    /// What is known of each file before it is written.
    template: DataFile,
    open: Option<OpenFile>,
}

impl Series {
    pub(super) fn new(template: DataFile) -> Self {
        Self { template, open: None }
    }

    pub(super) fn memory_size(&self) -> usize {
        self.open.as_ref().map_or(0, |file| file.encoder.memory_size())
    }
}

struct OpenFile {
    location: String,
    encoder: ArrowWriter<Vec<u8>>,
    upload: Option<FileWriter>,
    rows: usize,
    floats: HashMap<FieldId, FloatSummary>,
}

impl OpenFile {
    fn failure(&self, cause: ParquetError) -> Error {
        Error::invalid(format!("cannot write {}: {cause}", self.location))
    }
}

/// Names files and uploads them in the background.
pub(super) struct Uploads {
    table: Table,
    locations: Locations,
    new_files: NewFiles,
    running: VecDeque<JoinHandle<Result<()>>>,
}

impl Uploads {
    pub(super) fn new(table: &Table, new_files: NewFiles) -> Result<Self> {
        table.check_writable()?;
        Ok(Self {
            table: table.clone(),
            locations: Locations::new(table.metadata())?,
            new_files,
            running: VecDeque::new(),
        })
    }

    /// A new location in the partition of `file`.
    pub(super) fn location(&mut self, file: &DataFile, suffix: &str) -> Result<String> {
        let metadata = self.table.metadata();
        Ok(self.locations.next(
            metadata,
            metadata.spec_by_id(file.spec_id)?,
            &file.partition,
            suffix,
        ))
    }

    /// Stores the last bytes of a file, which are all of it unless an upload has `begun`.
    pub(super) async fn complete(
        &mut self,
        location: String,
        begun: Option<FileWriter>,
        rest: Bytes,
    ) -> Result<()> {
        self.wait_until(CONCURRENT_UPLOADS - 1).await?;
        let storage = self.table.storage().clone();
        self.running.push_back(self.new_files.publish(location.clone(), async move {
            let Some(mut upload) = begun else { return storage.put(&location, rest).await };
            upload.write(rest).await?;
            upload.finish().await.map(drop)
        }));
        Ok(())
    }

    /// Waits until at most this many uploads are running.
    pub(super) async fn wait_until(&mut self, running: usize) -> Result<()> {
        while self.running.len() > running
            && let Some(upload) = self.running.pop_front()
        {
            upload.await??;
        }
        Ok(())
    }
}

/// Writes series of Parquet files.
pub(super) struct Output {
    layout: Layout,
    uploads: Uploads,
    /// How the last row group's size compared with the encoder's estimate, which ignores most compression.
    shrinkage: f64,
    closed: Vec<DataFile>,
}

impl Output {
    pub(super) fn new(layout: Layout, uploads: Uploads) -> Self {
        Self { layout, uploads, shrinkage: 1.0, closed: Vec::new() }
    }

    /// Adds rows to a series, closing each file that reaches the target size.
    pub(super) async fn write(&mut self, series: &mut Series, batch: &RecordBatch) -> Result<()> {
        let target = self.layout.target_size;
        let mut start = 0;
        while start < batch.num_rows() {
            let file = match &mut series.open {
                Some(file) => file,
                closed => closed.insert(self.open(&series.template)?),
            };
            let size = self.estimated_size(file);
            // Until some rows are encoded, allow for their growing.
            let (bytes, rows) = if file.rows == 0 {
                (2 * batch_size(batch), batch.num_rows())
            } else {
                (size, file.rows)
            };
            let fitting =
                (target.saturating_sub(size) as f64 * rows as f64 / bytes as f64) as usize;
            let rows =
                batch.slice(start, fitting.max(MIN_ROWS_AT_ONCE).min(batch.num_rows() - start));
            start += rows.num_rows();

            for (id, term) in &self.layout.floats {
                file.floats.entry(*id).or_default().add(&term.evaluate(&rows)?);
            }
            file.encoder.write(&rows).map_err(|cause| file.failure(cause))?;
            file.rows += rows.num_rows();
            if self.estimated_size(file) >= target {
                self.end_row_group(series).await?;
                if series
                    .open
                    .as_ref()
                    .is_some_and(|file| file.encoder.bytes_written() >= target - target / 8)
                {
                    self.close(series).await?;
                }
            } else {
                self.send_encoded(file).await?;
            }
        }
        Ok(())
    }

    /// Frees the memory of the row group being built.
    pub(super) async fn end_row_group(&mut self, series: &mut Series) -> Result<()> {
        let Some(file) = &mut series.open else { return Ok(()) };
        let (before, estimate) = (file.encoder.bytes_written(), file.encoder.in_progress_size());
        file.encoder.flush().map_err(|cause| file.failure(cause))?;
        if estimate > 0 {
            self.shrinkage =
                ((file.encoder.bytes_written() - before) as f64 / estimate as f64).clamp(0.1, 1.0);
        }
        self.send_encoded(file).await
    }

    /// Closes the series' open file, if it has one.
    pub(super) async fn close(&mut self, series: &mut Series) -> Result<()> {
        let Some(mut file) = series.open.take() else { return Ok(()) };
        let footer = file.encoder.finish().map_err(|cause| file.failure(cause))?;
        self.closed.push(DataFile {
            path: file.location.clone(),
            record_count: file.rows as u64,
            file_size_in_bytes: file.encoder.bytes_written() as u64,
            metrics: self.layout.metrics.measure(&footer, field_id, &file.floats),
            split_offsets: split_offsets(&footer),
            ..series.template.clone()
        });
        let rest = std::mem::take(file.encoder.inner_mut());
        self.uploads.complete(file.location, file.upload, rest.into()).await
    }

    /// The closed files, once they are stored.
    pub(super) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.uploads.wait_until(0).await?;
        Ok(self.closed)
    }

    fn open(&mut self, template: &DataFile) -> Result<OpenFile> {
        let location = self.uploads.location(template, self.layout.suffix)?;
        let options = ArrowWriterOptions::new()
            .with_properties(self.layout.properties.clone())
            .with_parquet_schema(self.layout.parquet_schema.clone())
            .with_skip_arrow_metadata(true);
        let encoder =
            ArrowWriter::try_new_with_options(Vec::new(), self.layout.schema.clone(), options)
                .map_err(|cause| Error::invalid(format!("cannot write {location}: {cause}")))?;
        Ok(OpenFile { location, encoder, upload: None, rows: 0, floats: HashMap::new() })
    }

    fn estimated_size(&self, file: &OpenFile) -> usize {
        file.encoder.bytes_written()
            + (file.encoder.in_progress_size() as f64 * self.shrinkage) as usize
    }

    async fn send_encoded(&mut self, file: &mut OpenFile) -> Result<()> {
        if file.encoder.inner().len() < PART_SIZE {
            return Ok(());
        }
        let upload = match &mut file.upload {
            Some(upload) => upload,
            none => none.insert(self.uploads.table.storage().writer(&file.location)?),
        };
        upload.write(std::mem::take(file.encoder.inner_mut()).into()).await
    }
}

/// Where each row group starts.
pub(super) fn split_offsets(footer: &ParquetMetaData) -> Vec<i64> {
    let start = |group: &RowGroupMetaData| {
        let chunk = group.columns().first()?;
        Some(
            chunk
                .dictionary_page_offset()
                .filter(|offset| *offset > 0)
                .unwrap_or(chunk.data_page_offset()),
        )
    };
    let mut offsets: Vec<_> = footer.row_groups().iter().filter_map(start).collect();
    offsets.sort_unstable();
    offsets
}
