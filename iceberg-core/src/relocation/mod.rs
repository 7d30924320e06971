//! Rewriting the files that name other files, for a table that lies, or will lie, somewhere else.
//!
//! Those are position deletes, manifests, manifest lists and metadata files. Each records the size of those
//! below it, so they are rewritten in that order.

mod deletes;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use icesql_common::progress::counted;

use crate::commit::keys;
use crate::manifest::write::{encode_manifest_list, encode_manifests};
use crate::manifest::{DataFile, FileContent, ManifestContent, ManifestFile, Metrics};
use crate::ownership::reach::{self, IfMissing};
use crate::spec::{Snapshot, TableMetadata};
use crate::table::DATA_PATHS;
use crate::{Result, Table};

const CONCURRENT_FILES: usize = 8;

/// What a rewritten file is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rewritten {
    PositionDeletes,
    DeletionVectors,
    Manifest,
    /// Of the snapshot with this id.
    ManifestList(i64),
}

/// Where a table is going.
#[async_trait]
pub(crate) trait Destination: Sync {
    /// The new location of a folder, or of a file that is not rewritten.
    fn map(&self, location: &str) -> Result<String>;

    /// Takes note of a data or equality delete file that some snapshot reads.
    fn note_unchanged(&self, _location: &str) {}

    /// Stores the new contents of the file at `location`, and returns where the table will find them.
    async fn store(&self, kind: Rewritten, location: &str, contents: Bytes) -> Result<String>;
}

pub(crate) struct Rewriter<'a> {
    table: &'a Table,
    destination: &'a dyn Destination,
    /// By old location. A manifest without entries is left out of the new lists.
    manifests: HashMap<String, Option<ManifestFile>>,
    lists: HashMap<String, String>,
}

impl<'a> Rewriter<'a> {
    /// Rewrites what these snapshots reach.
    pub(crate) async fn run(
        table: &'a Table,
        snapshots: &[Arc<Snapshot>],
        destination: &'a dyn Destination,
    ) -> Result<Self> {
        let mut rewriter =
            Self { table, destination, manifests: HashMap::new(), lists: HashMap::new() };
        let mut manifests = reach::manifests(table, snapshots, IfMissing::Fail).await?;
        let all: Vec<_> = manifests.values().cloned().collect();

        manifests.retain(|_, manifest| manifest.content == ManifestContent::Deletes);
        let mut files = BTreeMap::new();
        reach::for_each_file(table, &manifests, IfMissing::Fail, |file| {
            files.extend(
                (file.content == FileContent::PositionDeletes).then(|| (file.path.clone(), file)),
            );
        })
        .await?;
        let rewrites = files.into_values().map(|file| async move {
            Ok((file.path.clone(), deletes::rewrite(table, &file, destination).await?))
        });
        let deletes = collect("delete files rewritten", rewrites.collect()).await?;

        let rewrites = all.into_iter().map(|manifest| rewriter.manifest(manifest, &deletes));
        rewriter.manifests = collect("manifests rewritten", rewrites.collect()).await?;
        let listed =
            snapshots.iter().filter_map(|snapshot| Some((snapshot, snapshot.manifest_list()?)));
        let rewrites = listed.map(|(snapshot, location)| rewriter.list(snapshot, location));
        rewriter.lists = collect("manifest lists rewritten", rewrites.collect()).await?;
        Ok(rewriter)
    }

    async fn manifest(
        &self,
        old: ManifestFile,
        deletes: &HashMap<String, deletes::NewFile>,
    ) -> Result<(String, Option<ManifestFile>)> {
        // Each list may give the manifest another first row id, so its files must go on inheriting theirs.
        let old = ManifestFile { first_row_id: None, ..old };
        let mut entries = self.table.entries(&old, Metrics::All).await?;
        for entry in &mut entries {
            if entry.is_live() && entry.file.content != FileContent::PositionDeletes {
                self.destination.note_unchanged(&entry.file.path);
            }
            self.relocate(&mut entry.file, deletes)?;
        }
        let Some((new, contents)) =
            encode_manifests(self.table.metadata(), old.added_snapshot_id, entries, u64::MAX)?
                .pop()
        else {
            return Ok((old.path, None));
        };
        let path = self.destination.store(Rewritten::Manifest, &old.path, contents.into()).await?;
        Ok((old.path, Some(ManifestFile { path, ..new })))
    }

    fn relocate(
        &self,
        file: &mut DataFile,
        deletes: &HashMap<String, deletes::NewFile>,
    ) -> Result<()> {
        file.referenced_data_file = file
            .referenced_data_file
            .as_deref()
            .map(|path| self.destination.map(path))
            .transpose()?;
        match deletes.get(&file.path) {
            Some(new) => new.describe(file),
            None => {
                file.path = self.destination.map(&file.path)?;
                // The entry of a removed delete file, whose bounds are the old paths.
                if file.content == FileContent::PositionDeletes {
                    file.metrics.clear();
                }
            }
        }
        Ok(())
    }

    async fn list(&self, snapshot: &Snapshot, location: &str) -> Result<(String, String)> {
        let relocate = |old: &ManifestFile| {
            let new = self.manifests.get(&old.path)?.clone()?;
            let ManifestFile {
                sequence_number,
                min_sequence_number,
                added_snapshot_id,
                first_row_id,
                ..
            } = *old;
            Some(ManifestFile {
                sequence_number,
                min_sequence_number,
                added_snapshot_id,
                first_row_id,
                ..new
            })
        };
        let manifests: Vec<_> =
            self.table.manifests(snapshot).await?.iter().filter_map(relocate).collect();
        let contents = encode_manifest_list(self.table.metadata(), snapshot, &manifests)?;
        let stored =
            self.destination.store(Rewritten::ManifestList(snapshot.id), location, contents.into());
        Ok((location.to_owned(), stored.await?))
    }

    /// A version of the table's metadata, with every location at the destination.
    pub(crate) fn metadata(&self, old: &TableMetadata) -> Result<TableMetadata> {
        let map = |location: &mut String| self.destination.map(location).map(|new| *location = new);
        let mut new = old.clone();
        map(&mut new.location)?;
        for key in DATA_PATHS.into_iter().chain([keys::METADATA_PATH]) {
            let is_absolute = |path: &&mut String| path.starts_with('/') || path.contains(":/");
            new.properties.get_mut(key).filter(is_absolute).map(map).transpose()?;
        }
        new.metadata_log.iter_mut().try_for_each(|entry| map(&mut entry.metadata_file))?;
        new.statistics.iter_mut().try_for_each(|file| map(&mut file.statistics_path))?;
        new.partition_statistics.iter_mut().try_for_each(|file| map(&mut file.statistics_path))?;
        new.snapshots = old
            .snapshots()
            .iter()
            .map(|snapshot| self.snapshot(snapshot).map(Arc::new))
            .collect::<Result<_>>()?;
        Ok(new)
    }

    fn snapshot(&self, old: &Snapshot) -> Result<Snapshot> {
        let list =
            |old: &str| self.lists.get(old).cloned().map_or_else(|| self.destination.map(old), Ok);
        let manifest = |old: &String| match self.manifests.get(old) {
            Some(new) => new.as_ref().map(|new| Ok(new.path.clone())),
            None => Some(self.destination.map(old)),
        };
        Ok(Snapshot {
            manifest_list: old.manifest_list().map(list).transpose()?,
            manifests: old
                .manifests
                .as_ref()
                .map(|paths| paths.iter().filter_map(manifest).collect())
                .transpose()?,
            ..old.clone()
        })
    }
}

async fn collect<T: Send>(
    stage: &'static str,
    work: Vec<impl Future<Output = Result<(String, T)>> + Send>,
) -> Result<HashMap<String, T>> {
    counted(stage, stream::iter(work).buffer_unordered(CONCURRENT_FILES)).try_collect().await
}
