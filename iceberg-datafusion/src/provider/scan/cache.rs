//! Decoded Parquet columns, kept between queries.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayData, ArrayRef};
use iceberg_core::Table;
use iceberg_core::manifest::DataFile;
use icesql_common::cache::ByteCache;
use quick_cache::sync::Cache;
use uuid::Uuid;

/// Keeping more than this on a first reading would slow it, as the memory must be found and cleared.
const SMALL_SCAN_BYTES: u64 = 32 << 20;

/// A cache of decoded columns, bounded in bytes and shared by queries and snapshots.
///
/// Data files never change and deletes are applied afterwards, so it is never stale. A large scan
/// keeps only the columns that were read before. Scans find it in the session's settings:
///
/// ```
/// # use std::sync::Arc;
/// # use iceberg_datafusion::{DataCache, datafusion::prelude::SessionConfig};
/// let config = SessionConfig::new().with_extension(Arc::new(DataCache::new(1 << 30)));
/// ```
pub struct DataCache {
    columns: ByteCache<ColumnKey, Arc<[ArrayRef]>>,
    /// Columns that a large scan has read without keeping them.
    seen: Cache<ColumnKey, ()>,
    /// How much of a row group the next read should decode, where the last left it uncached.
    retries: Cache<RowGroupKey, Coverage>,
}

/// How far a read trades decoding less now against having the columns cached later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Coverage {
    /// Prune pages, and decode other columns only for rows that pass a selective filter.
    MatchingRows,
    /// Prune pages only.
    MatchingPages,
    /// Decode every row.
    Whole,
}

impl DataCache {
    /// A cache of at most this many bytes. With 0 nothing is kept.
    pub fn new(bytes: usize) -> Self {
        Self {
            columns: ByteCache::new(bytes as u64),
            seen: Cache::new(65_536),
            retries: Cache::new(16_384),
        }
    }

    /// The bytes now held.
    pub fn used_bytes(&self) -> usize {
        self.columns.used() as usize
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.columns.capacity() > 0
    }

    /// A column of a row group, in batches.
    pub(super) fn column(&self, key: &ColumnKey) -> Option<Arc<[ArrayRef]>> {
        self.columns.get(key)
    }

    /// Whether to keep a column that is about to be decoded, by a scan of this many bytes in all.
    pub(super) fn admits(&self, key: ColumnKey, scan_bytes: u64) -> bool {
        let is_small = scan_bytes <= SMALL_SCAN_BYTES.min(self.columns.capacity() / 16);
        let admitted = is_small || self.seen.get(&key).is_some();
        if !admitted {
            self.seen.insert(key, ());
        }
        admitted
    }

    pub(super) fn insert(&self, key: ColumnKey, batches: Vec<ArrayRef>) {
        // Batches share dictionaries and pages, which count once.
        let mut buffers = HashMap::new();
        batches.iter().for_each(|batch| collect_buffers(&batch.to_data(), &mut buffers));
        let bytes = buffers.values().sum::<usize>() + 256 * (batches.len() + 1);
        self.columns.insert(key, batches.into(), bytes as u64);
    }

    pub(super) fn coverage(&self, key: &RowGroupKey) -> Coverage {
        self.retries.get(key).unwrap_or(Coverage::MatchingRows)
    }

    pub(super) fn set_coverage(&self, key: RowGroupKey, coverage: Coverage) {
        self.retries.insert(key, coverage);
    }
}

impl fmt::Debug for DataCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataCache")
            .field("capacity", &self.columns.capacity())
            .field("used", &self.used_bytes())
            .finish()
    }
}

fn collect_buffers(data: &ArrayData, sizes: &mut HashMap<usize, usize>) {
    for buffer in data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer())) {
        sizes.insert(buffer.data_ptr().as_ptr() as usize, buffer.capacity().max(buffer.len()));
    }
    data.child_data().iter().for_each(|child| collect_buffers(child, sizes));
}

/// Identifies the contents of a data file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct FileKey {
    scope: u64,
    table: Uuid,
    location: Arc<str>,
    size: u64,
}

impl FileKey {
    pub(super) fn new(table: &Table, file: &DataFile) -> Self {
        Self {
            scope: table.storage().cache_scope(),
            table: table.metadata().uuid(),
            location: table.storage().actual_location(file.path()).into(),
            size: file.file_size_in_bytes(),
        }
    }
}

pub(super) type RowGroupKey = (FileKey, usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ColumnKey {
    pub(super) row_group: RowGroupKey,
    /// A hash of all that decides how the column decodes: its id, type, defaults and name mapping.
    pub(super) reading: u64,
    pub(super) batch_size: usize,
}
