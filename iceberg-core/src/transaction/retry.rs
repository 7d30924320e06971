//! The commit loop: retrying after conflicts, and finding out what became of a commit that got no answer.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Attempt, Transaction};
use crate::commit::keys;
use crate::maintenance::{Territory, check_collectable};
use crate::manifest::DataFile;
use crate::ownership::check_unshared;
use crate::spec::TableMetadata;
use crate::table::{check_apart, check_vacant};
use crate::write::NewFiles;
use crate::{Error, Result, Table};

/// How often in a row a catalog may report a conflict while the table stays the same.
const MAX_STALLS: u32 = 8;

/// What a catalog made of an attempt.
enum Verdict {
    Committed(Table),
    /// With the table's latest version.
    Refused(Error, Table),
}

impl Transaction {
    /// Commits, and returns the version that the steps were last played onto along with the new one.
    pub(crate) fn commit_with_base(mut self) -> BoxFuture<'static, Result<(Table, Table)>> {
        async move {
            self.base.check_writable()?;
            self.check_folders().await?;
            let new_files = NewFiles::new(&self.base);
            let outcome = self.attempt_until_settled(&new_files).await;
            if let Ok((base, committed)) = &outcome {
                new_files.hold(unlogged_versions(base, committed).await);
            }
            new_files.discard().await;
            outcome
        }
        .boxed()
    }

    async fn check_folders(&self) -> Result<()> {
        let (base, after) = (&self.base, self.preview.metadata());
        check_apart(base.storage(), Some(base.metadata()), after).await?;
        if base.metadata_folder() != self.preview.metadata_folder() {
            // The record of the other catalog would stay behind.
            check_unshared(base, &base.name(), "move the table's metadata").await?;
        }
        if base.metadata().location() != after.location() {
            let added = self.steps.iter().flat_map(|step| step.added_files());
            let added: HashSet<_> = added.map(DataFile::path).collect();
            check_vacant(base.storage(), after, &added).await?;
        }
        Ok(())
    }

    async fn attempt_until_settled(&mut self, new_files: &NewFiles) -> Result<(Table, Table)> {
        let mut backoff = Backoff::new(self.preview.metadata())?;
        let mut base = self.base.clone();
        loop {
            let mut attempt = Attempt::new(&base, new_files);
            let (error, latest) = match self.play(&mut attempt).await {
                Ok(()) if attempt.draft.is_unchanged() && !base.is_staged() => {
                    return Ok((base.clone(), base));
                }
                Ok(()) => {
                    // From here until the verdict, the files may be part of the table, even if this future is dropped.
                    let mut files = new_files.release();
                    let verdict = submit(&base, &attempt, &backoff).await;
                    match &verdict {
                        Ok(Verdict::Committed(_)) | Err(Error::CommitUnknown(_)) => {
                            files.retain(|file| !attempt.files.contains(file))
                        }
                        Ok(Verdict::Refused(..)) | Err(_) => {}
                    }
                    new_files.hold(files);
                    match verdict? {
                        Verdict::Committed(table) => return Ok((base, table)),
                        Verdict::Refused(error, latest) => (error, latest),
                    }
                }
                // Expiry deletes the manifests of a head that has since been replaced.
                Err(error) if error.is_missing_file() && !base.is_staged() => {
                    let latest = base.refresh().await?;
                    if latest.metadata() == base.metadata() {
                        return Err(error);
                    }
                    (error, latest)
                }
                Err(error) => return Err(error),
            };
            backoff.count(error, latest.metadata() != base.metadata())?;
            self.check_replayable(latest.metadata())?;
            base = latest;
        }
    }

    async fn play(&mut self, attempt: &mut Attempt) -> Result<()> {
        for step in &mut self.steps {
            step.play(attempt).await?;
        }
        attempt.keep_main_branch().await
    }

    fn check_replayable(&self, latest: &TableMetadata) -> Result<()> {
        let first = self.base.metadata();
        let definition = |table: &TableMetadata| {
            [
                table.schema().id(),
                table.last_column_id,
                table.spec().id,
                table.last_partition_id,
                table.sort_order().id,
            ]
        };
        if !first.uuid.is_nil() && first.uuid != latest.uuid {
            Err(Error::Conflict(format!("{} has been dropped and created again", self.base.name())))
        } else if self.redefines && definition(first) != definition(latest) {
            Err(Error::Conflict(format!(
                "another writer has changed the schema, partitioning or sort order of {}",
                self.base.name()
            )))
        } else {
            Ok(())
        }
    }
}

async fn submit(base: &Table, attempt: &Attempt, backoff: &Backoff) -> Result<Verdict> {
    let commit = match base.is_staged() {
        true => attempt.draft.commit_creating(base.metadata()),
        false => attempt.draft.commit_onto(base.metadata()),
    };
    let is_recognisable = base.is_staged() || !attempt.snapshot_ids.is_empty();
    let has_landed = |latest: &Table| {
        let latest = latest.metadata();
        // A snapshot that has expired already may still be named as a parent.
        let mut ids = latest
            .snapshots()
            .iter()
            .flat_map(|snapshot| [Some(snapshot.id), snapshot.parent_id])
            .flatten();
        if base.is_staged() {
            latest.uuid == base.metadata().uuid
        } else {
            ids.any(|id| attempt.snapshot_ids.contains(&id))
        }
    };
    match base.commit(commit).await {
        Ok(table) => Ok(Verdict::Committed(table)),
        // A request that was sent twice conflicts with its own first success, so a refusal is checked too.
        Err(refusal @ (Error::Conflict(_) | Error::AlreadyExists { .. })) => {
            tokio::time::sleep(backoff.pause()).await;
            match reload(base).await {
                Ok(latest) if has_landed(&latest) => Ok(Verdict::Committed(latest)),
                Ok(latest) if !base.is_staged() => Ok(Verdict::Refused(refusal, latest)),
                Ok(_) | Err(Error::NotFound { .. } | Error::Conflict(_)) => Err(refusal),
                Err(error) if is_recognisable => {
                    Err(Error::CommitUnknown(format!("{refusal}, and then {error}")))
                }
                Err(error) => Err(error),
            }
        }
        Err(unknown @ Error::CommitUnknown(_)) if is_recognisable => {
            for check in 0..=backoff.status_checks {
                tokio::time::sleep(backoff.status_check_wait * check).await;
                if let Some(latest) = reload(base).await.ok().filter(has_landed) {
                    return Ok(Verdict::Committed(latest));
                }
            }
            // The request may still be on its way, so not finding it proves nothing.
            Err(unknown)
        }
        Err(error) => Err(error),
    }
}

/// What the catalog has under the table's name, even if the table was only staged.
async fn reload(table: &Table) -> Result<Table> {
    match table.catalog().zip(table.ident()) {
        Some((catalog, ident)) => Table::load(Arc::clone(catalog), ident).await,
        None => table.refresh().await,
    }
}

/// The metadata files that a commit pushed out of the log, if the table asks for those to be deleted.
async fn unlogged_versions(base: &Table, committed: &Table) -> Vec<String> {
    let metadata = committed.metadata();
    if !metadata.deletes_old_versions() || check_collectable(committed, "delete").is_err() {
        return Vec::new();
    }
    let logged: HashSet<_> =
        metadata.metadata_log.iter().map(|entry| &entry.metadata_file).collect();
    let territory = Territory::of_metadata(committed);
    let before = base.metadata().metadata_log.iter().map(|entry| &entry.metadata_file);
    let is_deletable = |file: &str| territory.holds(file) && committed.storage().may_delete(file);
    let unlogged: Vec<_> =
        before.filter(|file| !logged.contains(file) && is_deletable(file)).cloned().collect();
    // Another catalog may still point at one of them.
    if unlogged.is_empty() || check_unshared(committed, "", "delete").await.is_err() {
        return Vec::new();
    }
    unlogged
}

struct Backoff {
    /// Unless the table sets a number, only the timeout ends retrying: each lost race is another writer's progress.
    max_retries: Option<u32>,
    min_wait: Duration,
    max_wait: Duration,
    timeout: Duration,
    status_checks: u32,
    status_check_wait: Duration,
    started: Instant,
    failures: u32,
    stalls: u32,
}

impl Backoff {
    fn new(table: &TableMetadata) -> Result<Self> {
        let millis = |key, default: u64| -> Result<Duration> {
            Ok(Duration::from_millis(table.property(key)?.unwrap_or(default).min(u32::MAX.into())))
        };
        Ok(Self {
            max_retries: table.property(keys::RETRIES)?,
            min_wait: millis(keys::RETRY_MIN_WAIT, 20)?,
            max_wait: millis(keys::RETRY_MAX_WAIT, 2_000)?,
            timeout: millis(keys::RETRY_TIMEOUT, 1_800_000)?,
            status_checks: table.property(keys::STATUS_CHECKS)?.unwrap_or(3),
            status_check_wait: millis(keys::STATUS_CHECK_WAIT, 200)?,
            started: Instant::now(),
            failures: 0,
            stalls: 0,
        })
    }

    /// The first failure only shows that the table moved on while files were being written, so it costs no wait and no retry.
    fn pause(&self) -> Duration {
        match self.failures.checked_sub(1) {
            None => Duration::ZERO,
            Some(retries) => {
                let longest = self.min_wait.saturating_mul(2 << retries.min(20)).min(self.max_wait);
                longest.mul_f64(rand::random_range(0.25..=1.0))
            }
        }
    }

    /// Records a failed attempt, and passes its error on if it was the last.
    fn count(&mut self, error: Error, table_changed: bool) -> Result<()> {
        self.failures += 1;
        self.stalls = if table_changed { 0 } else { self.stalls + 1 };
        let is_last = self.max_retries.is_some_and(|retries| self.failures - 1 > retries)
            || self.stalls > MAX_STALLS
            || (self.failures > 1 && self.started.elapsed() > self.timeout);
        match error {
            _ if !is_last => Ok(()),
            Error::Conflict(cause) => {
                Err(Error::Conflict(format!("{cause}; gave up after {} attempts", self.failures)))
            }
            other => Err(other),
        }
    }
}
