//! Planned files in few bytes, for another process to read.

use std::collections::HashMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::FileScanTask;
use crate::expr::Rows;
use crate::manifest::{ColumnMetrics, ManifestEntry};
use crate::{Error, Result};

/// Many data files share a delete file, so each names its own by their positions in one list.
#[derive(Serialize, Deserialize)]
struct Packed<T> {
    deletes: Vec<Arc<ManifestEntry>>,
    files: Vec<(ManifestEntry, Vec<usize>, Rows, T)>,
}

/// Compresses tasks, each with a note. Of a data file's metrics only its NaN counts stay: the
/// others have done their pruning, or are also in its footer.
pub fn pack_tasks<'a, T: Serialize>(
    tasks: impl Iterator<Item = (&'a FileScanTask, T)>,
) -> Result<Vec<u8>> {
    let mut packed = Packed { deletes: Vec::new(), files: Vec::new() };
    let mut positions = HashMap::new();
    for (task, note) in tasks {
        let deletes = task.deletes.iter().map(|delete| {
            *positions.entry(Arc::as_ptr(delete)).or_insert_with(|| {
                packed.deletes.push(Arc::clone(delete));
                packed.deletes.len() - 1
            })
        });
        let deletes = deletes.collect();
        let mut entry = task.entry.clone();
        entry.file.split_offsets.clear();
        entry.file.metrics.retain_mut(|metrics| {
            let ColumnMetrics { field_id, nan_count, .. } = *metrics;
            *metrics = ColumnMetrics { field_id, nan_count, ..ColumnMetrics::default() };
            nan_count.is_some()
        });
        packed.files.push((entry, deletes, task.rows, note));
    }
    let json = serde_json::to_vec(&packed).map_err(malformed)?;
    zstd::bulk::compress(&json, zstd::DEFAULT_COMPRESSION_LEVEL).map_err(malformed)
}

/// The reverse of [`pack_tasks`].
pub fn unpack_tasks<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<(FileScanTask, T)>> {
    let json = zstd::decode_all(bytes).map_err(malformed)?;
    let Packed { deletes, files } = serde_json::from_slice(&json).map_err(malformed)?;
    let task = |(entry, positions, rows, note): (_, Vec<usize>, _, T)| {
        let deletes = positions.iter().map(|position| deletes.get(*position).cloned());
        let deletes =
            deletes.collect::<Option<_>>().ok_or_else(|| malformed("a delete file is missing"))?;
        Ok((FileScanTask { entry, deletes, rows }, note))
    };
    files.into_iter().map(task).collect()
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("a packed list of files is malformed: {cause}"))
}
