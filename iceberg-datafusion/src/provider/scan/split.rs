//! Cuts planned files into splits, and deals them out to partitions.

use std::ops::Range;

use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;
use datafusion::error::Result;
use datafusion::prelude::SessionConfig;
use iceberg_core::manifest::{DataFile, FileFormat};
use itertools::Itertools;
use object_store::ObjectMeta;
use object_store::path::Path;

use super::rows::ScanContext;

/// Row groups smaller than this share a split.
const MIN_SPLIT_BYTES: u64 = 4 << 20;
/// The size of a split where the manifest does not say where row groups start.
const BLIND_SPLIT_BYTES: u64 = 32 << 20;

/// The row groups of a file that start within a range of bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Split {
    /// The file's position among the scan's tasks.
    pub(super) task: usize,
    pub(super) bytes: Range<u64>,
}

/// Each group ends in an entry without a [`Split`], which lets its partition help with the others' splits.
pub(super) fn file_groups(context: &ScanContext, config: &SessionConfig) -> Result<Vec<FileGroup>> {
    let mut entries = Vec::new();
    for (task, file) in context.tasks.iter().map(|task| task.file()).enumerate() {
        // The path is only shown: the table's storage opens the location as recorded.
        let name = Path::from_iter(file.path().rsplit('/').take(1));
        let ranges = byte_ranges(file);
        for bytes in &ranges {
            let mut entry = entry(name.clone(), file.file_size_in_bytes());
            if ranges.len() > 1 {
                entry = entry.with_range(bytes.start as i64, bytes.end as i64);
            }
            entries.push(entry.with_extension(Split { task, bytes: bytes.clone() }));
        }
    }
    let batches = context.rows.div_ceil(config.batch_size() as u64) as usize;
    let partitions = config.target_partitions().min(entries.len().max(batches)).max(1);
    let helps = partitions > 1
        && batches > 1
        && config.options().execution.enable_file_stream_work_stealing;

    // Partitions steal from the groups in order, so contiguous runs keep the files in table order.
    let total = entries.len();
    let mut entries = entries.into_iter();
    let mut groups: Vec<Vec<_>> = (0..partitions)
        .map(|group| {
            entries
                .by_ref()
                .take(
                    (total * (group + 1)).div_ceil(partitions)
                        - (total * group).div_ceil(partitions),
                )
                .collect()
        })
        .collect();
    for group in groups.iter_mut().filter(|_| helps) {
        group.push(entry(Path::from("shared"), 0));
    }
    Ok(groups.into_iter().map(FileGroup::new).collect())
}

/// An entry for each manifest, whose files are listed only when a partition comes to it.
pub(super) fn groups_of_parts(
    parts: Vec<iceberg_core::scan::ScanPart>,
    config: &SessionConfig,
) -> Vec<FileGroup> {
    let entries = parts.into_iter().map(|part| {
        entry(Path::from_iter(part.manifest().rsplit('/').take(1)), 0).with_extension(part)
    });
    let entries = entries.collect_vec();
    let each = entries.len().div_ceil(config.target_partitions());
    entries.chunks(each).map(|entries| FileGroup::new(entries.to_vec())).collect()
}

pub(super) fn splits(context: &ScanContext) -> impl Iterator<Item = Split> {
    let files = context.tasks.iter().map(|task| byte_ranges(task.file())).enumerate();
    files.flat_map(|(task, ranges)| ranges.into_iter().map(move |bytes| Split { task, bytes }))
}

fn entry(location: Path, size: u64) -> PartitionedFile {
    PartitionedFile::new_from_meta(ObjectMeta {
        location,
        size,
        last_modified: Default::default(),
        e_tag: None,
        version: None,
    })
}

/// Ranges that cover the file without overlap, whatever offsets the manifest records.
fn byte_ranges(file: &DataFile) -> Vec<Range<u64>> {
    let size = file.file_size_in_bytes();
    let candidates: Vec<u64> = match (file.format(), file.split_offsets()) {
        (FileFormat::Parquet, []) => {
            (0..size).step_by(BLIND_SPLIT_BYTES.max(size / 1024) as usize).collect()
        }
        (FileFormat::Parquet, offsets) => {
            offsets.iter().filter_map(|offset| u64::try_from(*offset).ok()).collect()
        }
        _ => Vec::new(),
    };
    let mut starts = vec![0];
    for start in candidates {
        if start < size && starts.last().is_some_and(|last| start >= last + MIN_SPLIT_BYTES) {
            starts.push(start);
        }
    }
    starts.into_iter().chain([size]).tuple_windows().map(|(start, end)| start..end).collect()
}
