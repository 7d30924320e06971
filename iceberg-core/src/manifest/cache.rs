//! Manifests and manifest lists kept between scans. They never change, so they are never stale.
//!
//! A manifest stays compressed. What makes a second lookup fast is the range of each column that a
//! filter has tested, which is learnt while decoding and lets later filters skip the whole manifest.

use std::sync::Arc;

use parking_lot::Mutex;

use super::ManifestFile;
use super::avro::Container;
use super::layout::Step;
use crate::Table;
use crate::expr::{Column, Rows, ValueRange};
use crate::spec::{Datum, Scalar, Type};
use crate::storage::{CacheKey, ManifestCache};

/// About what a manifest's header, steps and ranges take.
const PARSED_HEADER_BYTES: u64 = 8 << 10;

/// A file's place in the cache of its table's storage.
pub(super) struct Key {
    cache: Arc<ManifestCache>,
    key: CacheKey,
}

impl Key {
    pub(super) fn new(table: &Table, location: &str, version: u64) -> Self {
        let storage = table.storage();
        let key = CacheKey {
            scope: storage.cache_scope(),
            table: table.metadata().uuid(),
            location: storage.actual_location(location),
            version,
        };
        Self { cache: Arc::clone(storage.manifest_cache()), key }
    }

    pub(super) fn manifest(&self) -> Option<Arc<LoadedManifest>> {
        self.cache.manifests.get(&self.key)?.downcast().ok()
    }

    pub(super) fn keep_manifest(self, manifest: Arc<LoadedManifest>) {
        let bytes = manifest.length + PARSED_HEADER_BYTES;
        self.cache.manifests.insert(self.key, manifest, bytes);
    }

    pub(super) fn list(&self) -> Option<Arc<[ManifestFile]>> {
        self.cache.lists.get(&self.key)?.downcast_ref().cloned()
    }

    pub(super) fn keep_list(self, list: &Arc<[ManifestFile]>) {
        let each = list
            .iter()
            .map(|file| size_of::<ManifestFile>() + file.path.len() + 96 * file.partitions.len());
        let bytes = each.sum::<usize>() as u64;
        self.cache.lists.insert(self.key, Arc::new(Arc::clone(list)), bytes);
    }
}

#[derive(Debug)]
pub(super) struct LoadedManifest {
    pub(super) container: Container,
    pub(super) length: u64,
    pub(super) steps: Vec<Step>,
    pub(super) ranges: Mutex<Vec<ColumnRange>>,
}

/// The range of one column over a manifest's live files.
#[derive(Debug)]
pub(super) struct ColumnRange {
    pub(super) column: Column,
    lower: Extreme,
    upper: Extreme,
    /// Nulls and NaNs, once a file has been seen.
    special: Option<(Rows, Rows)>,
}

#[derive(Debug)]
enum Extreme {
    Unseen,
    Known(Datum),
    Unknown,
}

impl Extreme {
    #[inline]
    fn include(&mut self, bound: Option<Scalar<'_>>, ty: &Type, further: std::cmp::Ordering) {
        match (&*self, bound) {
            (Self::Unknown, _) => {}
            (Self::Known(known), Some(bound)) if bound.cmp(&known.scalar()) != further => {}
            _ => {
                *self = bound
                    .and_then(|bound| Datum::from_scalar(bound, ty))
                    .map_or(Self::Unknown, Self::Known)
            }
        }
    }

    fn scalar(&self) -> Option<Scalar<'_>> {
        if let Self::Known(value) = self { Some(value.scalar()) } else { None }
    }
}

impl ColumnRange {
    pub(super) fn new(column: Column) -> Self {
        Self { column, lower: Extreme::Unseen, upper: Extreme::Unseen, special: None }
    }

    #[inline]
    pub(super) fn include(&mut self, file: &ValueRange<'_>) {
        let (nulls, nans) = self.special.unwrap_or((file.nulls, file.nans));
        self.special = Some((nulls.union(file.nulls), nans.union(file.nans)));
        if file.nulls != Rows::All {
            self.lower.include(file.lower, &self.column.ty, std::cmp::Ordering::Less);
            self.upper.include(file.upper, &self.column.ty, std::cmp::Ordering::Greater);
        }
    }

    pub(super) fn range(&self) -> ValueRange<'_> {
        let (nulls, nans) = self.special.unwrap_or((Rows::Some, Rows::Some));
        ValueRange {
            lower: self.lower.scalar(),
            upper: self.upper.scalar(),
            upper_is_prefix: false,
            nulls,
            nans,
        }
    }
}
