//! What is fixed when an engine starts.

use std::panic::{RefUnwindSafe, UnwindSafe};

use iceberg_core::storage::Storage;

/// How an [`Engine`](crate::Engine), or a single [`IcebergSession`](crate::IcebergSession), is set up.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    pub(super) read_only: bool,
    pub(super) memory_limit: Option<usize>,
    pub(super) data_cache: Option<usize>,
    pub(super) storage: Option<Storage>,
}

// The options only hand the storage on, so a panic cannot leave them half changed.
impl UnwindSafe for SessionOptions {}
impl RefUnwindSafe for SessionOptions {}

impl SessionOptions {
    /// Refuses every statement that would write to a catalog, a table or a file.
    pub fn with_read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Bounds the bytes that all running statements hold together. Past it they spill to disk. The default is
    /// 60% of what the process may use.
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Bounds the bytes of decoded columns that are kept between queries; 0 keeps none.
    ///
    /// The default is 2 GiB, or a quarter of the memory limit if that is less. It counts toward that limit and
    /// shrinks as statements need the memory, unless both sizes are given.
    pub fn with_data_cache(mut self, bytes: usize) -> Self {
        self.data_cache = Some(bytes);
        self
    }

    /// Reaches all files through the [stores](Storage::with_store) and the
    /// [manifest cache](Storage::with_manifest_cache) of `storage`. Each catalog keeps its own properties.
    pub fn with_storage(mut self, storage: Storage) -> Self {
        self.storage = Some(storage);
        self
    }
}
