//! Records deleted positions: as Parquet files in format version 2, and as deletion vectors in version 3.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringViewBuilder};
use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::metrics::{MetricsPlan, Mode};
use super::output::{Layout, Output, Series, Uploads};
use super::parquet_schema::parquet_schema;
use super::properties;
use crate::manifest::{DataFile, FileContent, FileFormat};
use crate::puffin::PuffinWriter;
use crate::spec::{DELETE_FILE_PATH_ID, DELETE_POS_ID, Field, FormatVersion, TableMetadata, Type};
use crate::transaction::NewFiles;
use crate::{Error, Result, Table};

const BATCH_ROWS: usize = 8192;

/// How many data files the positions of one delete file lie in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Granularity {
    /// One, so that it can be replaced when that file gets more deletes, and dropped with it.
    File,
    /// Any of one partition.
    Partition,
}

impl Granularity {
    /// Follows `write.delete.granularity`. A deletion vector always covers one file.
    pub fn of(table: &TableMetadata) -> Result<Self> {
        let choices = [("file", Self::File), ("partition", Self::Partition)];
        let chosen = properties::choice(table, "write.delete.granularity", &choices)?;
        Ok(chosen.filter(|_| table.format_version() < FormatVersion::V3).unwrap_or(Self::File))
    }
}

/// Writes delete files for positions in data files, each under the spec and partition of its data file.
///
/// A deletion vector replaces all earlier position deletes of its file, so its positions must include theirs.
pub async fn write_position_deletes(
    table: &Table,
    mut deletes: Vec<(&DataFile, &RoaringTreemap)>,
    target_size: usize,
    new_files: &NewFiles,
) -> Result<Vec<DataFile>> {
    deletes.retain(|(_, positions)| !positions.is_empty());
    deletes.sort_by_key(|&(file, _)| (file.spec_id, &file.partition, &file.path));
    let uploads = Uploads::new(table, new_files.clone())?;
    match table.metadata().format_version() {
        FormatVersion::V1 => {
            Err(Error::invalid("a table of format version 1 cannot have delete files"))
        }
        FormatVersion::V2 => write_files(table.metadata(), &deletes, target_size, uploads).await,
        _ => write_vectors(&deletes, target_size, uploads).await,
    }
}

fn deletes_in(data: &DataFile, granularity: Granularity) -> DataFile {
    DataFile {
        content: FileContent::PositionDeletes,
        spec_id: data.spec_id,
        partition: data.partition.clone(),
        referenced_data_file: (granularity == Granularity::File).then(|| data.path.clone()),
        ..DataFile::default()
    }
}

async fn write_files(
    table: &TableMetadata,
    deletes: &[(&DataFile, &RoaringTreemap)],
    target_size: usize,
    uploads: Uploads,
) -> Result<Vec<DataFile>> {
    let fields = [
        Field::required(DELETE_FILE_PATH_ID, "file_path", Type::String),
        Field::required(DELETE_POS_ID, "pos", Type::Long),
    ];
    let schema = Arc::new(ArrowSchema::new(vec![
        ArrowField::new("file_path", DataType::Utf8View, false),
        ArrowField::new("pos", DataType::Int64, false),
    ]));
    let layout = Layout {
        schema: Arc::clone(&schema),
        parquet_schema: parquet_schema(&fields).map_err(Error::invalid)?,
        // Whole paths as bounds tell readers which data files a delete file can touch.
        properties: properties::for_deletes(table)?
            .set_statistics_truncate_length(None)
            .set_column_dictionary_enabled("pos".into(), false)
            .build(),
        metrics: MetricsPlan::uniform(&fields, Mode::FULL),
        floats: Vec::new(),
        target_size,
        suffix: "-deletes.parquet",
    };
    let granularity = Granularity::of(table)?;
    let mut output = Output::new(layout, uploads);
    let groups = deletes
        .chunk_by(|a, b| deletes_in(a.0, granularity) == deletes_in(b.0, granularity))
        .collect_vec();
    for group in groups {
        let mut series = Series::new(deletes_in(group[0].0, granularity));
        for (file, positions) in group {
            let mut positions = positions.iter().peekable();
            while positions.peek().is_some() {
                let chunk = Int64Array::from_iter_values(
                    positions.by_ref().take(BATCH_ROWS).map(u64::cast_signed),
                );
                let mut paths = StringViewBuilder::with_capacity(chunk.len());
                paths.try_append_value_n(&file.path, chunk.len())?;
                let batch = RecordBatch::try_new(
                    Arc::clone(&schema),
                    vec![Arc::new(paths.finish()), Arc::new(chunk)],
                )?;
                output.write(&mut series, &batch).await?;
            }
        }
        output.close(&mut series).await?;
    }
    output.finish().await
}

async fn write_vectors(
    deletes: &[(&DataFile, &RoaringTreemap)],
    target_size: usize,
    mut uploads: Uploads,
) -> Result<Vec<DataFile>> {
    let mut written = Vec::new();
    let mut remaining = deletes.iter().peekable();
    while let Some((first, _)) = remaining.peek() {
        let location = uploads.location(first, "-deletes.puffin")?;
        let mut puffin = PuffinWriter::new();
        let mut vectors = Vec::new();
        for (file, positions) in remaining.by_ref() {
            let blob = puffin.add_deletion_vector(&file.path, (*positions).clone())?;
            vectors.push(DataFile {
                path: location.clone(),
                format: FileFormat::Puffin,
                record_count: positions.len(),
                content_offset: Some(blob.start),
                content_size_in_bytes: Some(blob.end - blob.start),
                ..deletes_in(file, Granularity::File)
            });
            if blob.end >= target_size as u64 {
                break;
            }
        }
        let bytes = puffin.finish()?.bytes;
        written.extend(
            vectors
                .into_iter()
                .map(|vector| DataFile { file_size_in_bytes: bytes.len() as u64, ..vector }),
        );
        uploads.complete(location, None, bytes).await?;
    }
    uploads.wait_until(0).await?;
    Ok(written)
}
