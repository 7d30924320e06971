//! System tables: a table's own metadata as rows, under the names and columns that Spark gives them.

mod columns;
mod files;
mod health;
mod history;
mod manifests;
mod partition_statistics;
mod partitions;
mod position_deletes;
mod pruning;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;

use self::columns::{Column, Columns, RowStream};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::health::{Check, Remedy, diagnose};
use self::partitions::PartitionType;
use crate::expr::Predicate;
use crate::manifest::{ManifestContent, ManifestEntry, ManifestFile, Metrics};
use crate::read::Batches;
use crate::scan::Version;
use crate::spec::{Schema, Snapshot};
use crate::table::Read;
use crate::{Error, Result, Table};

/// A view of a table's metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SystemTable {
    /// Each snapshot that has not expired.
    Snapshots,
    /// Each change of the current snapshot.
    History,
    /// Branches and tags.
    Refs,
    /// The current metadata file and those before it.
    MetadataLogEntries,
    /// The manifests of one snapshot.
    Manifests,
    /// The entries of those manifests, removed files included.
    Entries,
    /// The data and delete files of one snapshot.
    Files,
    /// The data files of one snapshot.
    DataFiles,
    /// The delete files of one snapshot.
    DeleteFiles,
    /// Totals for each partition of one snapshot.
    Partitions,
    /// The manifests of every snapshot.
    AllManifests,
    /// The entries of every manifest.
    AllEntries,
    /// The files of every manifest.
    AllFiles,
    /// The data files of every manifest.
    AllDataFiles,
    /// The delete files of every manifest.
    AllDeleteFiles,
    /// What needs maintenance, and the call that does it.
    Health,
    /// The positions in the delete files and deletion vectors of one snapshot.
    PositionDeletes,
}

impl SystemTable {
    /// Every system table.
    pub const ALL: &[Self] = &[
        Self::Snapshots,
        Self::History,
        Self::Refs,
        Self::MetadataLogEntries,
        Self::Manifests,
        Self::Entries,
        Self::Files,
        Self::DataFiles,
        Self::DeleteFiles,
        Self::Partitions,
        Self::AllManifests,
        Self::AllEntries,
        Self::AllFiles,
        Self::AllDataFiles,
        Self::AllDeleteFiles,
        Self::Health,
        Self::PositionDeletes,
    ];

    /// Its name in SQL.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Snapshots => "snapshots",
            Self::History => "history",
            Self::Refs => "refs",
            Self::MetadataLogEntries => "metadata_log_entries",
            Self::Manifests => "manifests",
            Self::Entries => "entries",
            Self::Files => "files",
            Self::DataFiles => "data_files",
            Self::DeleteFiles => "delete_files",
            Self::Partitions => "partitions",
            Self::AllManifests => "all_manifests",
            Self::AllEntries => "all_entries",
            Self::AllFiles => "all_files",
            Self::AllDataFiles => "all_data_files",
            Self::AllDeleteFiles => "all_delete_files",
            Self::Health => "health",
            Self::PositionDeletes => "position_deletes",
        }
    }

    /// The system table with this name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|table| table.name().eq_ignore_ascii_case(name))
    }
}

/// One system table of one version of a table. [`Table::inspect`] makes one. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Inspection {
    kind: SystemTable,
    subject: Arc<Subject>,
}

impl Table {
    /// Prepares to read a system table, which reads no file yet.
    ///
    /// At a version other than the current one, the tables that span snapshots cover that version's
    /// snapshot and its ancestors. `refs` and `metadata_log_entries` have no past, and refuse one.
    pub fn inspect(&self, kind: SystemTable, version: &Version) -> Result<Inspection> {
        let is_pinned = *version != Version::Current;
        if is_pinned && matches!(kind, SystemTable::Refs | SystemTable::MetadataLogEntries) {
            return Err(Error::Unsupported(format!("time travel on the {} table", kind.name())));
        }
        self.note_read(|| Some(Read::Metadata));
        Ok(Inspection { kind, subject: Arc::new(Subject::new(self, version)?) })
    }
}

impl Inspection {
    /// The columns.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.open(None)?.0)
    }

    /// The columns by which a [filter](Self::filter) can leave out manifests.
    pub fn pruning_schema(&self) -> Result<Schema> {
        self.subject.pruning_schema(self.kind)
    }

    /// Reads no manifest whose rows all fail a filter over the [pruning schema](Self::pruning_schema). The rows of the
    /// others are still to be tested.
    pub fn filter(&self, filter: Predicate) -> Self {
        Self {
            kind: self.kind,
            subject: Arc::new(Subject { filter, ..Subject::clone(&self.subject) }),
        }
    }

    /// The rows, with only the columns at these positions if any are given. Manifests are read as needed.
    pub fn read(
        &self,
        projection: Option<&[usize]>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        Ok(self.open(projection)?.1)
    }

    fn open(&self, projection: Option<&[usize]>) -> Result<(SchemaRef, Batches)> {
        use ManifestContent::{Data, Deletes};
        let subject = &self.subject;
        let entries = |columns: Vec<Column<ManifestEntry>>, span, content, live_only| {
            let columns = Columns::new(subject, columns, projection)?;
            let metrics = if columns.names().any(files::needs_metrics) {
                Metrics::All
            } else {
                Metrics::NONE
            };
            columns.stream(subject.entries(span, content, live_only, metrics))
        };
        let files = |span, content| entries(files::file_columns(subject), span, content, true);
        macro_rules! table {
            ($columns:expr, $rows:expr) => {
                Columns::new(subject, $columns, projection)?.stream($rows)
            };
        }
        match self.kind {
            SystemTable::Snapshots => {
                table!(history::snapshot_columns(), at_once(subject.snapshots(Span::All)))
            }
            SystemTable::History => {
                table!(history::history_columns(), at_once(history::history(subject)))
            }
            SystemTable::Refs => table!(history::ref_columns(), at_once(history::refs(subject))),
            SystemTable::MetadataLogEntries => {
                table!(history::log_columns(), at_once(history::log(subject)))
            }
            SystemTable::Manifests => {
                table!(manifests::columns(Span::One), subject.manifests(Span::One))
            }
            SystemTable::AllManifests => {
                table!(manifests::columns(Span::All), subject.manifests(Span::All))
            }
            SystemTable::Entries => entries(files::entry_columns(), Span::One, None, false),
            SystemTable::AllEntries => entries(files::entry_columns(), Span::All, None, false),
            SystemTable::Files => files(Span::One, None),
            SystemTable::DataFiles => files(Span::One, Some(Data)),
            SystemTable::DeleteFiles => files(Span::One, Some(Deletes)),
            SystemTable::AllFiles => files(Span::All, None),
            SystemTable::AllDataFiles => files(Span::All, Some(Data)),
            SystemTable::AllDeleteFiles => files(Span::All, Some(Deletes)),
            SystemTable::Health => {
                table!(
                    health::columns(),
                    stream::once(health::checks(Arc::clone(subject), None)).boxed()
                )
            }
            SystemTable::PositionDeletes => {
                let columns =
                    Columns::new(subject, position_deletes::columns(subject), projection)?;
                let with_row = columns.names().any(|name| name == position_deletes::ROW);
                columns.stream(position_deletes::rows(subject, with_row))
            }
            SystemTable::Partitions => {
                table!(
                    partitions::columns(subject),
                    stream::once(partitions::totals(Arc::clone(subject))).boxed()
                )
            }
        }
    }
}

fn at_once<R: Send + 'static>(rows: Vec<R>) -> RowStream<R> {
    stream::iter([Ok(rows)]).boxed()
}

/// Whether a system table covers one snapshot or many.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Span {
    One,
    All,
}

/// The table that is being inspected, at the version asked for.
#[derive(Clone, Debug)]
struct Subject {
    table: Table,
    snapshot: Option<Arc<Snapshot>>,
    is_pinned: bool,
    schema: Arc<Schema>,
    partition_type: PartitionType,
    filter: Predicate,
}

impl Subject {
    fn new(table: &Table, version: &Version) -> Result<Self> {
        Ok(Self {
            table: table.clone(),
            snapshot: table.snapshot_at(version)?.cloned(),
            is_pinned: *version != Version::Current,
            schema: Arc::clone(table.schema_at(version)?),
            partition_type: PartitionType::of(table.metadata()),
            filter: Predicate::always(),
        })
    }

    /// The snapshot and its ancestors, newest first.
    fn lineage(&self) -> impl Iterator<Item = &Arc<Snapshot>> {
        self.snapshot.iter().flat_map(|snapshot| self.table.metadata().ancestors(snapshot.id))
    }

    fn snapshots(&self, span: Span) -> Vec<Arc<Snapshot>> {
        match span {
            Span::One => self.snapshot.iter().cloned().collect(),
            Span::All if self.is_pinned => {
                self.lineage().collect_vec().into_iter().rev().cloned().collect()
            }
            Span::All => self.table.metadata().snapshots().to_vec(),
        }
    }

    /// Each snapshot's manifests, beside its id.
    fn manifests(&self, span: Span) -> RowStream<(i64, ManifestFile)> {
        let table = self.table.clone();
        let mut snapshots = self.snapshots(span);
        snapshots.retain(|snapshot| self.admits_snapshot(snapshot.id));
        let lists = stream::iter(snapshots).map(move |snapshot| {
            let table = table.clone();
            async move {
                Ok(table
                    .manifests(&snapshot)
                    .await?
                    .iter()
                    .map(|manifest| (snapshot.id, manifest.clone()))
                    .collect())
            }
        });
        lists.buffered(Table::MANIFEST_CONCURRENCY).boxed()
    }

    /// A manifest that several snapshots share is read once.
    fn entries(
        &self,
        span: Span,
        content: Option<ManifestContent>,
        live_only: bool,
        metrics: Metrics,
    ) -> RowStream<ManifestEntry> {
        let (subject, mut lists) = (self.clone(), self.manifests(span));
        let entries = async move {
            let (mut seen, mut wanted) = (foldhash::HashSet::default(), Vec::new());
            while let Some(list) = lists.try_next().await? {
                wanted.extend(list.into_iter().map(|listed| listed.1).filter(|manifest| {
                    content.is_none_or(|content| manifest.content == content)
                        && !(live_only && manifest.live_files_count() == Some(0))
                        && subject.admits_manifest(manifest)
                        && seen.insert(manifest.path.clone())
                }));
            }
            Ok(subject.table.entry_stream(wanted, metrics))
        };
        let keep = move |entries: Vec<ManifestEntry>| {
            entries.into_iter().filter(|entry| !live_only || entry.is_live()).collect()
        };
        entries.try_flatten_stream().map_ok(keep).boxed()
    }
}
