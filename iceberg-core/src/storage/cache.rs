//! The cache that a [`Storage`](super::Storage) keeps manifests in.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use icesql_common::cache::{ByteCache, FromFile};
use uuid::Uuid;

const DEFAULT_BYTES: usize = 224 << 20;
/// Lists have a part of their own, since every scan starts with one.
const PARTS_PER_LIST_PART: u64 = 7;

/// Manifests and manifest lists that are kept between scans. They never change, so it is never stale.
///
/// Each [`Storage`](super::Storage) has its own, of 224 MiB, unless it is
/// [given one](super::Storage::with_manifest_cache) to share.
pub struct ManifestCache {
    pub(crate) manifests: Part,
    pub(crate) lists: Part,
}

type Part = ByteCache<CacheKey, Arc<dyn Any + Send + Sync>>;

/// Identifies the contents of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CacheKey {
    pub(crate) scope: u64,
    pub(crate) table: Uuid,
    pub(crate) location: String,
    /// A manifest's length, or the id of a manifest list's snapshot.
    pub(crate) version: u64,
}

impl FromFile for CacheKey {
    fn location(&self) -> &str {
        &self.location
    }
}

impl ManifestCache {
    /// A cache of at most this many bytes.
    pub fn new(bytes: usize) -> Self {
        let lists = bytes as u64 / PARTS_PER_LIST_PART;
        Self { manifests: Part::new(bytes as u64 - lists), lists: Part::new(lists) }
    }

    /// The bytes now held.
    pub fn used_bytes(&self) -> usize {
        (self.manifests.used() + self.lists.used()) as usize
    }
}

impl Default for ManifestCache {
    fn default() -> Self {
        Self::new(DEFAULT_BYTES)
    }
}

impl fmt::Debug for ManifestCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManifestCache").field("used", &self.used_bytes()).finish_non_exhaustive()
    }
}
