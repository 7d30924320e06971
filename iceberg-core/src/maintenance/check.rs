//! Checking that a table's metadata and its files agree.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::{StreamExt, stream};
use icesql_common::progress::{Stage, counted};

use crate::manifest::{FileContent, ManifestEntry, ManifestFile, Metrics};
use crate::ownership::reach;
use crate::spec::Snapshot;
use crate::{Error, Result, Table};

/// How often to check again because snapshots expired, and took their files along, during a check.
const RECHECKS: usize = 3;

/// A kind of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ProblemKind {
    /// A file that a snapshot needs is not there.
    MissingFile,
    /// A file's size is not the recorded one.
    WrongSize,
    /// A manifest or manifest list cannot be decoded.
    UnreadableFile,
    /// A snapshot lists a file twice, or two deletion vectors for one data file.
    DuplicateEntry,
    /// Metadata refers to something that the table does not have.
    BrokenReference,
    /// A recorded count of files or rows is not the actual one.
    WrongCount,
}

impl ProblemKind {
    /// A name such as `missing_file`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::MissingFile => "missing_file",
            Self::WrongSize => "wrong_size",
            Self::UnreadableFile => "unreadable_file",
            Self::DuplicateEntry => "duplicate_entry",
            Self::BrokenReference => "broken_reference",
            Self::WrongCount => "wrong_count",
        }
    }
}

/// Something wrong with a table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Problem {
    /// What kind of thing.
    pub kind: ProblemKind,
    /// The file at fault.
    pub location: String,
    /// The latest snapshot that it affects.
    pub snapshot_id: i64,
    /// What was expected, and what was found.
    pub detail: String,
}

/// Checks every file of every snapshot for presence and size, and the metadata for consistency. It reads no data file.
pub async fn check_table(table: &Table) -> Result<Vec<Problem>> {
    let mut table = table.clone();
    let mut problems = Checker::run(&table).await?;
    for _ in 0..RECHECKS {
        if problems.is_empty() {
            break;
        }
        let latest = table.refresh().await?;
        if problems.iter().all(|problem| latest.metadata().snapshot(problem.snapshot_id).is_some())
        {
            break;
        }
        table = latest;
        problems = Checker::run(&table).await?;
    }
    Ok(problems.into_iter().collect())
}

/// A file that should exist.
struct Expected {
    what: &'static str,
    size: Option<u64>,
    snapshot_id: i64,
}

struct Checker<'a> {
    table: &'a Table,
    expected: BTreeMap<String, Expected>,
    problems: BTreeSet<Problem>,
}

impl<'a> Checker<'a> {
    async fn run(table: &'a Table) -> Result<BTreeSet<Problem>> {
        let metadata = table.metadata();
        let mut checker = Self { table, expected: BTreeMap::new(), problems: BTreeSet::new() };
        let heads: HashSet<i64> = metadata.refs.values().map(|named| named.snapshot_id).collect();
        let stage = Stage::begin("snapshots checked", Some(metadata.snapshots().len() as u64));
        for snapshot in metadata.snapshots().iter().rev() {
            checker.check_snapshot(snapshot, heads.contains(&snapshot.id)).await?;
            stage.advance(1);
        }
        for (snapshot_id, path, size) in reach::statistics(metadata) {
            checker.expect(path, "statistics file", Some(size), snapshot_id);
        }
        checker.check_files().await?;
        Ok(checker.problems)
    }

    fn report(
        &mut self,
        kind: ProblemKind,
        location: &str,
        snapshot_id: i64,
        detail: impl Into<String>,
    ) {
        self.problems.insert(Problem {
            kind,
            location: location.to_owned(),
            snapshot_id,
            detail: detail.into(),
        });
    }

    /// Returns whether the file is news.
    fn expect(
        &mut self,
        location: &str,
        what: &'static str,
        size: Option<u64>,
        snapshot_id: i64,
    ) -> bool {
        let is_new = !self.expected.contains_key(location);
        if is_new {
            self.expected.insert(location.to_owned(), Expected { what, size, snapshot_id });
        }
        is_new
    }

    /// Turns a file's own fault into a problem. A failure of storage says nothing about the table, and ends the check.
    fn decoded<T>(
        &mut self,
        read: Result<T>,
        location: &str,
        snapshot_id: i64,
    ) -> Result<Option<T>> {
        match read {
            Ok(contents) => return Ok(Some(contents)),
            Err(error) if error.is_missing_file() => {}
            Err(Error::Corrupt { cause, .. }) => {
                self.report(ProblemKind::UnreadableFile, location, snapshot_id, cause)
            }
            Err(error @ Error::NotFound { .. }) => {
                self.report(ProblemKind::BrokenReference, location, snapshot_id, error.to_string())
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// Each manifest is read once, and again for each head of a branch or tag, whose files are checked as a whole.
    async fn check_snapshot(&mut self, snapshot: &Snapshot, is_head: bool) -> Result<()> {
        let (table, id) = (self.table, snapshot.id);
        let metadata_file = table.metadata_file().unwrap_or_default();
        if let Some(schema_id) = snapshot
            .schema_id
            .filter(|schema_id| table.metadata().schema_by_id(*schema_id).is_none())
        {
            self.report(
                ProblemKind::BrokenReference,
                metadata_file,
                id,
                format!("schema {schema_id} does not exist"),
            );
        }
        if snapshot.sequence_number > table.metadata().last_sequence_number {
            let detail =
                format!("sequence number {} is beyond the table's last", snapshot.sequence_number);
            self.report(ProblemKind::BrokenReference, metadata_file, id, detail);
        }
        if let Some(list) = snapshot.manifest_list() {
            self.expect(list, "manifest list", None, id);
        }
        for path in snapshot.manifests.iter().flatten().filter(|_| snapshot.manifest_list.is_none())
        {
            self.expect(path, "manifest", None, id);
        }
        let list = snapshot.manifest_list().unwrap_or(metadata_file);
        let Some(manifests) = self.decoded(table.manifests(snapshot).await, list, id)? else {
            return Ok(());
        };

        let is_wanted = |manifest: &&ManifestFile| {
            self.expect(&manifest.path, "manifest", Some(manifest.length), id)
                || is_head
                || snapshot.manifest_list.is_none()
        };
        let wanted: Vec<_> = manifests.iter().filter(is_wanted).collect();
        let reads: Vec<_> = wanted
            .into_iter()
            .map(|manifest| async move { (manifest, table.entries(manifest, Metrics::NONE).await) })
            .collect();
        let reads = stream::iter(reads).buffered(Table::MANIFEST_CONCURRENCY);
        let mut reads = counted("manifests checked", reads);
        let (mut census, mut is_complete) = (Census::default(), is_head);
        while let Some((manifest, read)) = reads.next().await {
            match self.decoded(read, &manifest.path, id)? {
                Some(entries) => self.check_manifest(manifest, entries, id, &mut census),
                None => is_complete = false,
            }
        }
        for (key, actual) in
            [("total-data-files", census.data_files), ("total-records", census.records)]
        {
            if let Some(recorded) =
                snapshot.summary_count(key).filter(|recorded| is_complete && *recorded != actual)
            {
                self.report(
                    ProblemKind::WrongCount,
                    list,
                    id,
                    format!("the summary has {key} {recorded}, but the manifests have {actual}"),
                );
            }
        }
        Ok(())
    }

    fn check_manifest(
        &mut self,
        manifest: &ManifestFile,
        entries: Vec<ManifestEntry>,
        id: i64,
        census: &mut Census,
    ) {
        let live = entries.iter().filter(|entry| entry.is_live()).count() as u64;
        if let Some(recorded) = manifest.live_files_count().filter(|recorded| *recorded != live) {
            self.report(
                ProblemKind::WrongCount,
                &manifest.path,
                id,
                format!("it has {live} live files, but is recorded with {recorded}"),
            );
        }
        for file in entries.into_iter().filter(ManifestEntry::is_live).map(|entry| entry.file) {
            let holds_data = file.content == FileContent::Data;
            self.expect(
                &file.path,
                if holds_data { "data file" } else { "delete file" },
                Some(file.file_size_in_bytes),
                id,
            );
            if holds_data {
                census.data_files += 1;
                census.records = census.records.saturating_add(file.record_count);
            }
            if file.is_deletion_vector() {
                let end = file
                    .content_offset
                    .zip(file.content_size_in_bytes)
                    .and_then(|(start, length)| start.checked_add(length));
                match file
                    .referenced_data_file()
                    .filter(|_| end.is_some_and(|end| end <= file.file_size_in_bytes))
                {
                    None => self.report(
                        ProblemKind::BrokenReference,
                        &file.path,
                        id,
                        "a deletion vector lacks its data file or its place in this file",
                    ),
                    Some(data_file) => {
                        if let Some(other) =
                            census.vectors.insert(data_file.to_owned(), file.path.clone())
                        {
                            self.report(
                                ProblemKind::DuplicateEntry,
                                data_file,
                                id,
                                format!("it has deletion vectors in {other} and {}", file.path),
                            );
                        }
                    }
                }
            }
            if let Some((path, _)) = census.files.replace((file.path, file.content_offset)) {
                self.report(
                    ProblemKind::DuplicateEntry,
                    &path,
                    id,
                    "the snapshot lists it more than once",
                );
            }
        }
    }

    async fn check_files(&mut self) -> Result<()> {
        let storage = self.table.storage();
        let heads = stream::iter(std::mem::take(&mut self.expected))
            .map(|(location, expected): (String, Expected)| async move {
                (storage.head(&location).await, location, expected)
            })
            .buffer_unordered(Table::MANIFEST_CONCURRENCY);
        let mut heads = counted("files checked", heads);
        while let Some((head, location, Expected { what, size, snapshot_id })) = heads.next().await
        {
            match (head, size) {
                (Ok(found), Some(size)) if found.size != size => {
                    let detail =
                        format!("the {what} has {} bytes, but is recorded with {size}", found.size);
                    self.report(ProblemKind::WrongSize, &location, snapshot_id, detail);
                }
                (Ok(_), _) => {}
                (Err(error), _) if error.is_missing_file() => {
                    self.report(
                        ProblemKind::MissingFile,
                        &location,
                        snapshot_id,
                        format!("the {what} does not exist"),
                    );
                }
                (Err(error), _) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The live files of one snapshot.
#[derive(Default)]
struct Census {
    files: HashSet<(String, Option<u64>)>,
    /// The file of each data file's deletion vector.
    vectors: HashMap<String, String>,
    data_files: u64,
    records: u64,
}
