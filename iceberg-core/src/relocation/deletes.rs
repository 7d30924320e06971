//! Rewriting the paths of data files inside position deletes and deletion vectors.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use bytes::Bytes;
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::{Destination, Rewritten};
use crate::manifest::{ColumnMetrics, DataFile, FileFormat};
use crate::puffin::with_data_files;
use crate::read::read_positions;
use crate::spec::{DELETE_FILE_PATH_ID, DELETE_POS_ID, Field, Type};
use crate::write::encode_parquet;
use crate::{Result, Table};

const BATCH_ROWS: usize = 8192;

pub(super) struct NewFile {
    path: String,
    size: u64,
    /// The rows, and the bounds of their paths. Deletion vectors stay where they were in their file.
    positions: Option<(u64, ColumnMetrics)>,
}

impl NewFile {
    pub(super) fn describe(&self, file: &mut DataFile) {
        (file.path, file.file_size_in_bytes) = (self.path.clone(), self.size);
        if let Some((rows, paths)) = &self.positions {
            (file.format, file.record_count) = (FileFormat::Parquet, *rows);
            (file.metrics, file.split_offsets) = (vec![paths.clone()], Vec::new());
        }
    }
}

pub(super) async fn rewrite(
    table: &Table,
    file: &DataFile,
    destination: &dyn Destination,
) -> Result<NewFile> {
    let (kind, contents, positions) = if file.is_deletion_vector() {
        let contents = table.storage().read(&file.path).await?;
        (
            Rewritten::DeletionVectors,
            with_data_files(&file.path, &contents, |path| destination.map(path))?,
            None,
        )
    } else {
        let mut moved: BTreeMap<String, RoaringTreemap> = BTreeMap::new();
        for (path, positions) in read_positions(table, file).await? {
            *moved.entry(destination.map(&path)?).or_default() |= &*positions;
        }
        let rows = moved.values().map(RoaringTreemap::len).sum();
        let paths = ColumnMetrics {
            field_id: DELETE_FILE_PATH_ID,
            lower_bound: moved.keys().next().map(|path| path.as_bytes().into()),
            upper_bound: moved.keys().last().map(|path| path.as_bytes().into()),
            ..ColumnMetrics::default()
        };
        (Rewritten::PositionDeletes, encode(table, &moved)?, Some((rows, paths)))
    };
    let size = contents.len() as u64;
    Ok(NewFile { path: destination.store(kind, &file.path, contents).await?, size, positions })
}

fn encode(table: &Table, positions: &BTreeMap<String, RoaringTreemap>) -> Result<Bytes> {
    let fields = [
        Field::required(DELETE_FILE_PATH_ID, "file_path", Type::String),
        Field::required(DELETE_POS_ID, "pos", Type::Long),
    ];
    let batches = positions.iter().flat_map(|(path, positions)| {
        positions.iter().map(u64::cast_signed).batching(move |rest| {
            let chunk = Int64Array::from_iter_values(rest.take(BATCH_ROWS));
            let paths = StringArray::from_iter_values(repeat_n(path, chunk.len()));
            (!chunk.is_empty()).then(|| vec![Arc::new(paths) as ArrayRef, Arc::new(chunk)])
        })
    });
    encode_parquet(table.metadata(), &fields, batches)
}
