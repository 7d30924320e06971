//! Plans a scan: manifests by their partition ranges, then files by partition and by metrics.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};

use super::part::{Planner, ScanPart};
use super::{DeleteIndex, FileScanTask, RemotePlanner, ScanPlan, ScanReport, Version};
use crate::expr::{Predicate, Rows};
use crate::manifest::{ManifestContent, ManifestFile, Metrics, Selected, Selection};
use crate::{Result, Table};

/// Without a filter, the manifests that are read ahead list about this many files.
const MAX_FILES_AHEAD: u64 = 20_000;

/// A scan that is being described. [`Table::scan`] starts one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Scan {
    table: Table,
    version: Version,
    filter: Predicate,
    metrics: Metrics,
    limit: Option<u64>,
    reads_manifests: bool,
}

impl Table {
    /// Starts a scan of every row of the current snapshot.
    pub fn scan(&self) -> Scan {
        Scan {
            table: self.clone(),
            version: Version::Current,
            filter: Predicate::always(),
            metrics: Metrics::NONE,
            limit: None,
            reads_manifests: false,
        }
    }
}

impl Scan {
    /// Reads another version.
    pub fn at(self, version: Version) -> Self {
        Self { version, ..self }
    }

    /// Leaves out files that hold no matching row. The rows of the others are still to be tested.
    pub fn filter(self, filter: Predicate) -> Self {
        Self { filter: self.filter.and(filter), ..self }
    }

    /// Keeps column metrics on the planned files. By default none are promised.
    pub fn with_metrics(self, metrics: Metrics) -> Self {
        Self { metrics, ..self }
    }

    /// Stops once the planned files are certain to hold this many matching rows.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Reads the manifests even if the table's catalog plans its scans. Only they have sequence numbers and metrics.
    pub fn by_manifests(self) -> Self {
        Self { reads_manifests: true, ..self }
    }

    /// Lists the files.
    pub fn plan(self) -> BoxFuture<'static, Result<ScanPlan>> {
        async move { Ok(self.run(usize::MAX, &mut |_| {}).await?.0) }.boxed()
    }

    /// Like [`Self::plan`], and shows `visit` the files of each manifest. If the list would take more than `max_bytes`,
    /// it is left empty, and comes in parts that are planned again when they are needed.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    #[cfg_attr(not(feature = "internal"), expect(dead_code))]
    pub(crate) fn plan_within<'a>(
        self,
        max_bytes: usize,
        visit: &'a mut (dyn FnMut(&[FileScanTask]) + Send),
    ) -> BoxFuture<'a, Result<(ScanPlan, Vec<ScanPart>)>> {
        async move { self.run(max_bytes, visit).await }.boxed()
    }

    #[tracing::instrument(name = "plan_scan", skip_all, fields(table = self.table.name(), files))]
    async fn run(
        &self,
        max_bytes: usize,
        visit: &mut (dyn FnMut(&[FileScanTask]) + Send),
    ) -> Result<(ScanPlan, Vec<ScanPart>)> {
        self.table.note_read_at(&self.version, &self.filter);
        let Some(snapshot) = self.table.snapshot_at(&self.version)? else {
            return Ok(Default::default());
        };
        if let Some(server) = <dyn RemotePlanner>::of(&self.table)
            && !self.reads_manifests
            && server.knows(snapshot)
        {
            let tasks = server.plan(snapshot, &self.filter).await?;
            visit(&tasks);
            let report = ScanReport {
                snapshot_id: Some(snapshot.id),
                files_in_partitions: tasks.len() as u64,
                ..ScanReport::default()
            };
            return Ok((ScanPlan { tasks, report }, Vec::new()));
        }
        let manifests = self.table.manifests(snapshot).await?;
        let all_data =
            || manifests.iter().filter(|manifest| manifest.content == ManifestContent::Data);
        let mut report = ScanReport {
            snapshot_id: Some(snapshot.id),
            manifests: all_data().count() as u64,
            files: all_data().try_fold(0, |files: u64, manifest| {
                files.checked_add(manifest.live_files_count()?)
            }),
            ..ScanReport::default()
        };
        let (data, deletes) = self.candidates(&manifests)?;
        let index = self.index(if data.is_empty() { Vec::new() } else { deletes }).await?;
        let metrics = match &self.metrics {
            Metrics::Of(ids) => Metrics::Of(ids | &index.key_ids()),
            Metrics::All => Metrics::All,
        };

        // Where the first manifest may well meet the limit, reading ahead would be wasted.
        let first_is_enough = self.limit.is_some_and(|limit| {
            self.filter == Predicate::always()
                && data.first().is_some_and(|first| first.live_rows_count() >= Some(limit))
        });
        let most_files = data.iter().filter_map(ManifestFile::live_files_count).max().unwrap_or(0);
        // A filter most often leaves few files of each, and then reading far ahead costs little memory.
        let ahead = match self.filter == Predicate::always() {
            _ if first_is_enough => 1,
            true => (MAX_FILES_AHEAD / most_files.max(1))
                .clamp(2, Table::MANIFEST_CONCURRENCY as u64) as usize,
            false => Table::MANIFEST_CONCURRENCY,
        };
        let selection = Arc::new(Selection {
            filter: self.filter.clone(),
            metrics: metrics.clone(),
            keep_deleted: false,
        });
        let planner = Arc::new(Planner { table: self.table.clone(), selection, index });
        let mut selections =
            std::pin::pin!(self.select(data.clone(), metrics, ahead).zip(stream::iter(data)));
        let (mut tasks, mut parts, mut files, mut bytes, mut certain_rows) =
            (Vec::new(), Vec::new(), 0, 0, 0u64);
        while !report.stopped_at_limit
            && let Some((selected, manifest)) = selections.next().await
        {
            let selected = selected?;
            report.manifests_read += u64::from(!selected.skipped);
            report.files_in_partitions += selected.files_in_partitions;
            let first = tasks.len();
            for (entry, rows) in selected.entries {
                let task = planner.task(entry, rows)?;
                certain_rows = certain_rows
                    .saturating_add(task.live_rows().filter(|_| rows == Rows::All).unwrap_or(0));
                bytes += task.memory_size();
                tasks.push(task);
                if self.limit.is_some_and(|limit| certain_rows >= limit) {
                    report.stopped_at_limit = true;
                    break;
                }
            }
            visit(&tasks[first..]);
            files += tasks.len() - first;
            parts.extend(
                (tasks.len() > first).then(|| ScanPart { planner: Arc::clone(&planner), manifest }),
            );
            if bytes > max_bytes {
                tasks = Vec::new();
            }
        }
        tracing::Span::current().record("files", files);
        Ok((ScanPlan { tasks, report }, if bytes > max_bytes { parts } else { Vec::new() }))
    }

    /// The data manifests and the delete manifests whose partition ranges admit a match.
    fn candidates(
        &self,
        manifests: &[ManifestFile],
    ) -> Result<(Vec<ManifestFile>, Vec<ManifestFile>)> {
        let (mut data, mut deletes) = (Vec::new(), Vec::new());
        for manifest in manifests.iter().filter(|manifest| manifest.live_files_count() != Some(0)) {
            let spec = self.table.metadata().spec_by_id(manifest.spec_id)?;
            if self.filter.rows_in_manifest(manifest, spec) != Rows::None {
                if manifest.content == ManifestContent::Data { &mut data } else { &mut deletes }
                    .push(manifest.clone());
            }
        }
        Ok((data, deletes))
    }

    async fn index(&self, manifests: Vec<ManifestFile>) -> Result<DeleteIndex> {
        let selected: Vec<_> =
            self.select(manifests, Metrics::All, Table::MANIFEST_CONCURRENCY).try_collect().await?;
        let entries =
            selected.into_iter().flat_map(|selected| selected.entries).map(|(entry, _)| entry);
        DeleteIndex::new(self.table.metadata(), entries)
    }

    fn select(
        &self,
        manifests: Vec<ManifestFile>,
        metrics: Metrics,
        ahead: usize,
    ) -> impl Stream<Item = Result<Selected>> {
        let selection =
            Arc::new(Selection { filter: self.filter.clone(), metrics, keep_deleted: false });
        let read = move |manifest| {
            let selection = Arc::clone(&selection);
            async move { self.table.select_entries(&manifest, &selection).await }.boxed()
        };
        stream::iter(manifests).map(read).buffered(ahead)
    }
}
