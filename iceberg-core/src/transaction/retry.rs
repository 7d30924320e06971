//! The commit loop: retrying after conflicts, and finding out what became of a commit that got no answer.

use std::collections::HashSet;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tracing::Instrument;

use super::backoff::Backoff;
use super::multi_table::Member;
use super::{Attempt, NewFiles, Transaction};
use crate::ident::TableIdent;
use crate::manifest::DataFile;
use crate::ownership::{
    DeletableRoots, check_apart, check_collectable, check_unshared, check_vacant,
};
use crate::spec::TableMetadata;
use crate::table::Catalog;
use crate::{Error, Result, Table};

/// What a catalog made of an attempt.
pub(super) enum Verdict {
    Committed(Table),
    /// With the table's latest version.
    Refused(Error, Table),
}

impl Transaction {
    /// Commits, and returns the version that the steps were last played onto along with the new one.
    pub(crate) fn commit_with_base(self) -> BoxFuture<'static, Result<(Table, Table)>> {
        self.commit_with_files(Vec::new())
    }

    /// Inside a transaction over several tables, that one takes charge of the data files at `locations`.
    pub(super) fn commit_with_files(
        mut self,
        locations: Vec<String>,
    ) -> BoxFuture<'static, Result<(Table, Table)>> {
        let span = tracing::info_span!("commit", table = self.base.name());
        async move {
            self.base.check_writable()?;
            self.check_folders().await?;
            let base = self.base.clone();
            if let Some(member) = base.enclosing::<Member>() {
                return Ok((base.clone(), member.stage(self, locations).await?));
            }
            let new_files = NewFiles::new(&self.base);
            let outcome = self.commit_with_retries(&new_files).await;
            if let Ok((base, committed)) = &outcome {
                new_files.hold(unlogged_versions(base, committed).await);
            }
            new_files.discard().await;
            match (&base.state().provisional, &outcome) {
                (Some(provisional), Ok(_) | Err(Error::CommitUnknown(_))) => provisional.keep(),
                _ => base.abandon().await,
            }
            outcome
        }
        .instrument(span)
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

    async fn commit_with_retries(&mut self, new_files: &NewFiles) -> Result<(Table, Table)> {
        let mut backoff = Backoff::new(Some(self.preview.metadata()))?;
        let mut base = self.base.clone();
        loop {
            let mut attempt = Attempt::new(&base, new_files);
            let (error, latest) = match self.play(&mut attempt).await {
                Ok(()) if attempt.draft.is_unchanged() && base.exists() => {
                    return Ok((base.clone(), base));
                }
                Ok(()) => {
                    // From here until the verdict, the files may be part of the table, even if this future is dropped.
                    let mut files = new_files.release();
                    let verdict = submit(&attempt, &backoff).await;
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
                Err(error) if error.is_missing_file() && base.exists() => {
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

    pub(super) async fn play(&mut self, attempt: &mut Attempt) -> Result<()> {
        for step in &mut self.steps {
            step.play(attempt).await?;
        }
        attempt.keep_main_branch().await
    }

    pub(super) fn check_replayable(&self, latest: &TableMetadata) -> Result<()> {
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

async fn submit(attempt: &Attempt, backoff: &Backoff) -> Result<Verdict> {
    let base = &attempt.base;
    match (base.commit(attempt.commit()).await, base.catalog().zip(base.ident())) {
        (Ok(table), _) => Ok(Verdict::Committed(table)),
        (Err(error), Some((catalog, name))) => {
            look_into(error, attempt, catalog, name, backoff).await
        }
        (Err(error), None) => Err(error),
    }
}

/// Finds out what became of an attempt that ended in `error`, from the table that it would have left under `name`.
pub(super) async fn look_into(
    error: Error,
    attempt: &Attempt,
    catalog: &Arc<dyn Catalog>,
    name: &TableIdent,
    backoff: &Backoff,
) -> Result<Verdict> {
    let reload = || Table::load(Arc::clone(catalog), name);
    match error {
        // A request that was sent twice conflicts with its own first success, so a refusal is checked too.
        refusal @ (Error::Conflict(_) | Error::AlreadyExists { .. }) => {
            tokio::time::sleep(backoff.pause()).await;
            match reload().await {
                Ok(latest) if attempt.has_landed(&latest) => Ok(Verdict::Committed(latest)),
                Ok(latest) if attempt.base.exists() => Ok(Verdict::Refused(refusal, latest)),
                Ok(_) | Err(Error::NotFound { .. } | Error::Conflict(_)) => Err(refusal),
                Err(error) if attempt.is_recognisable() => {
                    Err(Error::CommitUnknown(format!("{refusal}, and then {error}")))
                }
                Err(error) => Err(error),
            }
        }
        unknown @ Error::CommitUnknown(_) if attempt.is_recognisable() => {
            for check in 0..=backoff.status_checks {
                tokio::time::sleep(backoff.status_check_wait * check).await;
                if let Some(latest) = reload().await.ok().filter(|it| attempt.has_landed(it)) {
                    return Ok(Verdict::Committed(latest));
                }
            }
            // The request may still be on its way, so not finding it proves nothing.
            Err(unknown)
        }
        error => Err(error),
    }
}

/// The metadata files that a commit pushed out of the log, if the table asks for those to be deleted.
pub(super) async fn unlogged_versions(base: &Table, committed: &Table) -> Vec<String> {
    let metadata = committed.metadata();
    if !metadata.deletes_old_versions() || check_collectable(committed, "delete").is_err() {
        return Vec::new();
    }
    let logged: HashSet<_> =
        metadata.metadata_log.iter().map(|entry| &entry.metadata_file).collect();
    let roots = DeletableRoots::of_metadata(committed);
    let before = base.metadata().metadata_log.iter().map(|entry| &entry.metadata_file);
    let is_deletable = |file: &str| roots.holds(file) && committed.storage().may_delete(file);
    let unlogged: Vec<_> =
        before.filter(|file| !logged.contains(file) && is_deletable(file)).cloned().collect();
    // Another catalog may still point at one of them.
    if unlogged.is_empty() || check_unshared(committed, "", "delete").await.is_err() {
        return Vec::new();
    }
    unlogged
}
