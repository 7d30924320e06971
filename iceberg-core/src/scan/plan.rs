//! Plans a scan: manifests by their partition ranges, then files by partition and by metrics.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};

use super::{DeleteIndex, FileScanTask, ScanPlan, ScanReport, Version};
use crate::expr::{Predicate, Rows};
use crate::manifest::{FileContent, ManifestContent, ManifestFile, Metrics, Selected, Selection};
use crate::{Error, Result, Table};

/// A scan that is being described. [`Table::scan`] starts one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Scan {
    table: Table,
    version: Version,
    filter: Predicate,
    metrics: Metrics,
    limit: Option<u64>,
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

    /// Reads the manifests, and lists the files.
    pub fn plan(self) -> BoxFuture<'static, Result<ScanPlan>> {
        async move { self.run().await }.boxed()
    }

    #[tracing::instrument(name = "plan_scan", skip_all, fields(table = self.table.name(), files))]
    async fn run(&self) -> Result<ScanPlan> {
        self.table.note_read_at(&self.version, &self.filter);
        let Some(snapshot) = self.table.snapshot_at(&self.version)? else {
            return Ok(ScanPlan::default());
        };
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
        let ahead = if first_is_enough { 1 } else { Table::MANIFEST_CONCURRENCY };
        let mut selections = std::pin::pin!(self.select(data, metrics, ahead));
        let (mut tasks, mut certain_rows) = (Vec::new(), 0u64);
        'manifests: while let Some(selected) = selections.try_next().await? {
            report.manifests_read += u64::from(!selected.skipped);
            report.files_in_partitions += selected.files_in_partitions;
            for (entry, rows) in selected.entries {
                if entry.file.content != FileContent::Data {
                    return Err(Error::corrupt(
                        &entry.file.path,
                        "a data manifest lists it as a delete file",
                    ));
                }
                let task = FileScanTask { deletes: index.deletes_for(&entry)?, entry, rows };
                certain_rows = certain_rows
                    .saturating_add(task.live_rows().filter(|_| rows == Rows::All).unwrap_or(0));
                tasks.push(task);
                if self.limit.is_some_and(|limit| certain_rows >= limit) {
                    report.stopped_at_limit = true;
                    break 'manifests;
                }
            }
        }
        tracing::Span::current().record("files", tasks.len());
        Ok(ScanPlan { tasks, report })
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
