//! Metadata files: how they are named, encoded and cached.

use std::fmt;
use std::hash::BuildHasher;
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flate2::write::GzEncoder;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use uuid::Uuid;

use crate::commit::keys;
use crate::spec::TableMetadata;
use crate::storage::{Storage, file_name, parent};
use crate::{Error, Result};

/// Counted in bytes of the files.
const CACHE_CAPACITY: u64 = 128 << 20;
const SUFFIXES: [&str; 3] = [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"];

/// What the name of a metadata file says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileName {
    /// `v3.metadata.json`: creating the file was the commit.
    Sequential(u64),
    /// `00003-UUID.metadata.json`: a catalog says whether it was committed.
    Unique(u64),
    Unnumbered,
}

impl FileName {
    /// `None` if this is no metadata file's location.
    pub(crate) fn of(location: &str) -> Option<Self> {
        let stem = Self::stem(location)?;
        let sequential =
            stem.strip_prefix('v').and_then(|number| number.parse().ok()).map(Self::Sequential);
        let unique =
            || stem.split_once('-').and_then(|(number, _)| number.parse().ok()).map(Self::Unique);
        Some(sequential.or_else(unique).unwrap_or(Self::Unnumbered))
    }

    pub(crate) fn stem(location: &str) -> Option<&str> {
        SUFFIXES.iter().find_map(|suffix| file_name(location).strip_suffix(suffix))
    }

    pub(crate) fn version(self) -> Option<u64> {
        match self {
            Self::Sequential(version) | Self::Unique(version) => Some(version),
            Self::Unnumbered => None,
        }
    }

    pub(crate) fn suffix(gzip: bool) -> &'static str {
        if gzip { SUFFIXES[0] } else { SUFFIXES[2] }
    }

    /// A new file in `folder`, numbered after `previous`.
    pub(crate) fn unique_after(previous: Option<&str>, folder: &str, gzip: bool) -> String {
        let version = previous
            .and_then(Self::of)
            .and_then(Self::version)
            .map_or(0, |last| last.saturating_add(1));
        format!("{folder}/{version:05}-{}{}", Uuid::new_v4(), Self::suffix(gzip))
    }
}

/// `None` if the file is gone, or is not table metadata.
pub(crate) async fn read_version(storage: &Storage, file: &str) -> Result<Option<TableMetadata>> {
    let contents = storage.read_if_present(file).await?;
    Ok(contents.and_then(|contents| TableMetadata::parse(file, &contents).ok()))
}

impl TableMetadata {
    /// Whether both describe one table. In format version 1, only the location may say so.
    pub(crate) fn is_version_of(&self, table: &Self) -> bool {
        if self.uuid.is_nil() { self.location == table.location } else { self.uuid == table.uuid }
    }

    /// Whether commits delete the metadata files that leave the log.
    pub(crate) fn deletes_old_versions(&self) -> bool {
        matches!(self.property(keys::DELETE_AFTER_COMMIT), Ok(Some(true)))
    }

    /// False where `gc.enabled` forbids deleting its files.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn collects_garbage(&self) -> bool {
        !matches!(self.property(keys::GC_ENABLED), Ok(Some(false)))
    }
}

pub(crate) fn is_gzipped(metadata: &TableMetadata) -> bool {
    metadata
        .properties()
        .get("write.metadata.compression-codec")
        .is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"))
}

pub(crate) fn encode(metadata: &impl serde::Serialize) -> Result<Bytes> {
    serde_json::to_vec(metadata).map(Bytes::from).map_err(not_encoded)
}

pub(crate) fn encode_table(metadata: &TableMetadata, gzip: bool) -> Result<Bytes> {
    let json = metadata.to_json().map_err(not_encoded)?;
    if !gzip {
        return Ok(json.into());
    }
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&json).and_then(|()| encoder.finish()).map(Bytes::from).map_err(not_encoded)
}

fn not_encoded(cause: impl fmt::Display) -> Error {
    Error::Internal(format!("cannot encode metadata: {cause}"))
}

#[derive(Clone)]
struct Parsed {
    file: String,
    checksum: u64,
    bytes: u64,
    metadata: Arc<TableMetadata>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Parsed> for BySize {
    fn weight(&self, _: &String, parsed: &Parsed) -> u64 {
        parsed.bytes.max(1)
    }
}

/// The metadata last seen in each folder, so that an unchanged table is not parsed again.
pub(crate) struct MetadataCache(Cache<String, Parsed, BySize>);

impl Default for MetadataCache {
    fn default() -> Self {
        // So few expected entries keep the cache in one shard, where one large table can use all of it.
        Self(Cache::with_weighter(32, CACHE_CAPACITY, BySize))
    }
}

impl MetadataCache {
    /// Only a name with a UUID is trusted unread: a table that is created again reuses any other.
    pub(crate) async fn read(&self, storage: &Storage, file: &str) -> Result<Arc<TableMetadata>> {
        let uuid = FileName::stem(file)
            .and_then(|stem| stem.split_once('-'))
            .map(|(_, uuid)| Uuid::try_parse(uuid));
        match self.get(file) {
            Some(parsed) if matches!(uuid, Some(Ok(_))) => Ok(parsed.metadata),
            _ => self.parse(file, &storage.read(file).await?),
        }
    }

    pub(crate) fn parse(&self, file: &str, contents: &[u8]) -> Result<Arc<TableMetadata>> {
        match self.get(file) {
            Some(parsed) if parsed.checksum == checksum(contents) => Ok(parsed.metadata),
            _ => Ok(self.insert(file, contents, TableMetadata::parse(file, contents)?)),
        }
    }

    pub(crate) fn insert(
        &self,
        file: &str,
        contents: &[u8],
        metadata: TableMetadata,
    ) -> Arc<TableMetadata> {
        let metadata = Arc::new(metadata);
        let (checksum, bytes) = (checksum(contents), contents.len() as u64);
        let parsed =
            Parsed { file: file.to_owned(), checksum, bytes, metadata: Arc::clone(&metadata) };
        self.0.insert(parent(file).to_owned(), parsed);
        metadata
    }

    fn get(&self, file: &str) -> Option<Parsed> {
        self.0.get(parent(file)).filter(|parsed| parsed.file == file)
    }
}

fn checksum(contents: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(contents)
}

impl fmt::Debug for MetadataCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetadataCache").finish_non_exhaustive()
    }
}
