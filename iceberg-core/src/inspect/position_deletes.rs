//! `position_deletes`: each position in the delete files and deletion vectors of a snapshot.

use std::sync::Arc;

use arrow::array::new_null_array;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::columns::{Column, RowStream, ints, longs, strings};
use super::{Span, Subject};
use crate::columnar::{Layout, type_to_arrow};
use crate::manifest::{DataFile, FileContent, ManifestContent, Metrics};
use crate::read::read_positions;
use crate::spec::{DELETE_FILE_PATH_ID, DELETE_POS_ID, FormatVersion, Type};
use crate::{Error, Result};

pub(super) const ROW: &str = "row";
const CONCURRENT_FILES: usize = 8;
const ROWS_AT_ONCE: usize = 8192;

pub(super) struct Deleted {
    delete: Arc<DataFile>,
    data_file: Arc<str>,
    position: u64,
}

pub(super) fn columns(subject: &Subject) -> Vec<Column<Deleted>> {
    let mut columns: Vec<Column<Deleted>> = vec![
        ("file_path", |rows, _| strings(rows, |row| Some(&row.data_file))),
        ("pos", |rows, _| longs(rows, |row| Some(row.position))),
        (ROW, |rows, subject| {
            let ty = Type::Struct(subject.schema.fields().to_vec());
            Ok(new_null_array(&type_to_arrow(&ty, Layout::Plain), rows.len()))
        }),
    ];
    if !subject.partition_type.is_empty() {
        columns.push(("partition", |rows, subject| {
            subject.partition_type.array(
                &rows.iter().map(|row| subject.partition_type.values_of(&row.delete)).collect_vec(),
            )
        }));
    }
    columns.push(("spec_id", |rows, _| ints(rows, |row| Some(row.delete.spec_id))));
    columns.push(("delete_file_path", |rows, _| strings(rows, |row| Some(&row.delete.path))));
    if subject.table.metadata().format_version >= FormatVersion::V3 {
        columns.push(("content_offset", |rows, _| longs(rows, |row| row.delete.content_offset)));
        columns.push(("content_size_in_bytes", |rows, _| {
            longs(rows, |row| row.delete.content_size_in_bytes)
        }));
    }
    columns
}

pub(super) fn rows(subject: &Subject, with_row: bool) -> RowStream<Deleted> {
    let table = subject.table.clone();
    let entries = subject.entries(Span::One, Some(ManifestContent::Deletes), true, Metrics::All);
    let files = entries.map_ok(|entries| {
        let files = entries.into_iter().map(|entry| entry.file);
        stream::iter(
            files.filter(|file| file.content == FileContent::PositionDeletes).map(Result::<_>::Ok),
        )
    });
    let read = move |file: DataFile| {
        let table = table.clone();
        async move {
            if with_row
                && file
                    .metrics
                    .iter()
                    .any(|column| ![DELETE_FILE_PATH_ID, DELETE_POS_ID].contains(&column.field_id))
            {
                return Err(Error::Unsupported(format!(
                    "reading the deleted rows that {} holds, as column row,",
                    file.path
                )));
            }
            let (by_data_file, delete) = (read_positions(&table, &file).await?, Arc::new(file));
            let mut rows = by_data_file.into_iter().flat_map(move |(path, positions)| {
                let (delete, data_file) = (Arc::clone(&delete), Arc::<str>::from(path));
                let row = move |position| Deleted {
                    delete: Arc::clone(&delete),
                    data_file: Arc::clone(&data_file),
                    position,
                };
                Arc::unwrap_or_clone(positions).into_iter().map(row)
            });
            let chunk = move || {
                Some(rows.by_ref().take(ROWS_AT_ONCE).collect_vec())
                    .filter(|chunk| !chunk.is_empty())
            };
            Ok(stream::iter(std::iter::from_fn(chunk).map(Ok)))
        }
    };
    files.try_flatten().map_ok(read).try_buffered(CONCURRENT_FILES).try_flatten().boxed()
}
