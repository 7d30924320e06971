//! Decoded Parquet columns, kept between queries.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use datafusion::arrow::array::{Array, ArrayData, ArrayRef};
use iceberg_core::Table;
use iceberg_core::manifest::DataFile;
use icesql_common::cache::{ByteCache, FromFile};
use quick_cache::sync::Cache;
use uuid::Uuid;

/// Keeping more than this on a first reading would slow it, as the memory must be found and cleared.
const SMALL_SCAN_BYTES: u64 = 32 << 20;

/// A cache of decoded columns and of remote files' bytes, bounded in bytes and shared by queries and snapshots.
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
    max_bytes: usize,
    capacity: AtomicUsize,
    columns: ByteCache<ColumnKey, Arc<[ArrayRef]>>,
    /// Ranges of remote files as they are stored. They come first, as they save more for each byte held.
    stored: ByteCache<(FileKey, Range<u64>), Bytes>,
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
            max_bytes: bytes,
            capacity: bytes.into(),
            columns: ByteCache::new(bytes as u64),
            stored: ByteCache::new(bytes as u64 / 4 * 3),
            seen: Cache::new(65_536),
            retries: Cache::new(16_384),
        }
    }

    /// The bytes now held.
    pub fn used_bytes(&self) -> usize {
        (self.columns.used() + self.stored.used()) as usize
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.max_bytes > 0
    }

    /// Gives up what it holds beyond `bytes`, or takes back what it gave up.
    pub(crate) fn fit_within(&self, bytes: usize) {
        // In steps, as this is called whenever a query's memory changes.
        let step = (self.max_bytes / 16).max(1);
        let capacity = if bytes >= self.max_bytes { self.max_bytes } else { bytes - bytes % step };
        if self.capacity.swap(capacity, Relaxed) != capacity {
            self.stored.set_capacity(capacity as u64 / 4 * 3);
            self.leave_rest_to_columns();
        }
    }

    fn leave_rest_to_columns(&self) {
        self.columns
            .set_capacity((self.capacity.load(Relaxed) as u64).saturating_sub(self.stored.used()));
    }

    pub(super) fn stored(&self, file: &FileKey, range: &Range<u64>) -> Option<Bytes> {
        self.stored.get(&(file.clone(), range.clone()))
    }

    pub(super) fn insert_stored(&self, file: &FileKey, range: Range<u64>, bytes: &[u8]) {
        // A copy, as one request may have fetched much else.
        let copy = Bytes::copy_from_slice(bytes);
        self.stored.insert((file.clone(), range), copy, bytes.len() as u64);
        self.leave_rest_to_columns();
    }

    /// A column of a row group, in batches.
    pub(super) fn column(&self, key: &ColumnKey) -> Option<Arc<[ArrayRef]>> {
        self.columns.get(key)
    }

    /// Whether to keep a column that is about to be decoded, given the bytes read of its row group and in all.
    pub(super) fn admits(&self, key: ColumnKey, group_bytes: u64, scan_bytes: u64) -> bool {
        // A row group is held whole before it is added.
        if group_bytes > self.columns.capacity() / 2 {
            return false;
        }
        let is_small =
            scan_bytes.max(group_bytes) <= SMALL_SCAN_BYTES.min(self.columns.capacity() / 16);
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
        let bytes = buffers.values().sum::<usize>() + 256 * batches.len();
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
    pub(super) fn is_remote(&self) -> bool {
        self.location
            .split_once("://")
            .is_some_and(|(scheme, _)| !["file", "memory"].contains(&scheme))
    }

    pub(super) fn new(table: &Table, file: &DataFile) -> Self {
        Self {
            scope: table.storage().cache_scope(),
            table: table.metadata().uuid(),
            location: table.storage().actual_location(file.path()).into(),
            size: file.file_size_in_bytes(),
        }
    }
}

impl FromFile for FileKey {
    fn location(&self) -> &str {
        &self.location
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

impl FromFile for ColumnKey {
    fn location(&self) -> &str {
        self.row_group.location()
    }
}
