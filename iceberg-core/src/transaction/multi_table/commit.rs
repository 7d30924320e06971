//! Committing a transaction's part in one catalog.
//!
//! Each attempt loads the latest version of what was read or changed, checks the reads, plays the steps, and submits
//! the result on condition that none of those versions has moved. A lost race starts another attempt.

use std::sync::Arc;

use super::objects::{Content, Object};
use super::prepare::Prepared;
use crate::ident::{Kind, Namespace, TableIdent};
use crate::table::{Atomicity, Catalog, ContentChange, EntryChange};
use crate::transaction::backoff::Backoff;
use crate::transaction::retry::{Verdict, look_into, unlogged_versions};
use crate::{Error, Result, Table};

pub(super) struct Part {
    pub(super) catalog: Arc<dyn Catalog>,
    pub(super) atomicity: Atomicity,
    pub(super) objects: Vec<Object>,
    /// The namespaces that it has created, oldest first.
    pub(super) namespaces: Vec<Namespace>,
}

/// Deletes the files that no commit has taken and, unless it `may_have_committed`, the transaction's namespaces.
pub(super) async fn discard(parts: Vec<Part>, may_have_committed: bool) {
    for mut part in parts {
        for table in part.objects.iter_mut().filter_map(Object::table) {
            table.data_files.discard().await;
            table.metadata_files.discard().await;
        }
        for namespace in part.namespaces.iter().rev().filter(|_| !may_have_committed) {
            if let Err(error) = part.catalog.drop_namespace(namespace).await {
                tracing::warn!(%error, "a rollback left a new namespace in place");
            }
        }
    }
}

impl Part {
    pub(super) fn has_changes(&self) -> bool {
        self.objects.iter().any(Object::is_changed)
    }

    /// How many tables and views were read.
    pub(super) fn reads(&self) -> usize {
        self.objects.iter().filter(|object| object.is_read()).count()
    }

    /// Without changes, this only checks the reads.
    pub(super) async fn commit(&mut self) -> Result<()> {
        let first =
            self.objects.iter_mut().filter(|it| it.has_new_content()).find_map(Object::table);
        let mut backoff =
            Backoff::new(first.map(|table| table.changes.preview.metadata().as_ref()))?;
        let mut last_versions = Vec::new();
        loop {
            let prepared = self.prepare_all().await?;
            if prepared.iter().all(|it| it.change.is_guard()) {
                return Ok(());
            }
            let Some(refusal) = self.try_commit(&prepared, &backoff).await? else {
                self.delete_old_versions(&prepared).await;
                return Ok(());
            };
            let versions: Vec<_> = prepared.iter().map(|it| it.version.clone()).collect();
            let has_moved = versions != std::mem::replace(&mut last_versions, versions.clone());
            if let Err(error) = backoff.count(refusal, has_moved) {
                let name = prepared
                    .iter()
                    .find_map(|it| it.change.to.as_ref().or(it.change.from.as_ref()));
                return Err(name.into_iter().fold(error, |error, name| self.conflict(name, error)));
            }
        }
    }

    async fn prepare_all(&mut self) -> Result<Vec<Prepared>> {
        let mut prepared = Vec::new();
        for index in 0..self.objects.len() {
            let object = &self.objects[index];
            let name = object.from.clone().or(object.to.clone());
            if let Some(name) = name.filter(|_| object.is_changed() || object.is_read()) {
                prepared
                    .push(self.prepare(index).await.map_err(|error| self.conflict(&name, error))?);
            }
        }
        for name in self.objects.iter().filter_map(|object| object.to.as_ref()) {
            if self.atomicity == Atomicity::TablesAndNames
                && self.objects.iter().all(|object| object.from.as_ref() != Some(name))
                && let Some(entry) =
                    self.catalog.load_entries(Some(std::slice::from_ref(name))).await?.get(name)
            {
                return Err(self.conflict(name, entry.kind.taken(name)));
            }
        }
        Ok(prepared)
    }

    /// Each step has worked once, so if it no longer makes sense, another writer is the cause.
    fn conflict(&self, name: &TableIdent, error: Error) -> Error {
        let cause = match error {
            Error::Conflict(cause) => cause,
            Error::NotFound { .. } | Error::AlreadyExists { .. } | Error::Invalid(_) => {
                error.to_string()
            }
            other => return other,
        };
        let catalog = self.catalog.name();
        Error::Conflict(format!(
            "{catalog}.{name} changed during the transaction: {cause}. Nothing was committed; retry the transaction"
        ))
    }

    async fn prepare(&mut self, index: usize) -> Result<Prepared> {
        let object = &mut self.objects[index];
        let (from, to, has_new_content) =
            (object.from.clone(), object.to.clone(), object.has_new_content());
        let change = EntryChange { from, to, expected: None, content: ContentChange::None };
        let mut prepared = Prepared { index, change, version: None, attempt: None };
        match &mut object.content {
            Content::Table(table) => {
                prepared.add_table(&self.catalog, self.atomicity, table, has_new_content).await?
            }
            Content::View(view) => prepared.add_view(&self.catalog, view, has_new_content).await?,
        }
        Ok(prepared)
    }

    /// Returns the catalog's refusal if another attempt may succeed.
    async fn try_commit(
        &mut self,
        prepared: &[Prepared],
        backoff: &Backoff,
    ) -> Result<Option<Error>> {
        // From here until the verdict, the files may be part of their tables, even if this future is dropped.
        let mut released = Vec::new();
        for it in prepared {
            if let Some((attempt, table)) = it.attempt.as_ref().zip(self.objects[it.index].table())
            {
                released.push((
                    it.index,
                    attempt,
                    table.data_files.release(),
                    table.metadata_files.release(),
                ));
            }
        }
        let verdict = self.verdict(prepared, backoff).await;
        for (index, attempt, mut data_files, mut metadata_files) in released {
            if matches!(verdict, Ok(None) | Err(Error::CommitUnknown(_))) {
                data_files.clear();
                metadata_files.retain(|file| !attempt.files.contains(file));
            }
            if let Some(table) = self.objects[index].table() {
                table.data_files.hold(data_files);
                table.metadata_files.hold(metadata_files);
            }
        }
        verdict
    }

    async fn verdict(&self, prepared: &[Prepared], backoff: &Backoff) -> Result<Option<Error>> {
        let Err(error) = self.submit(prepared.iter().map(|it| it.change.clone()).collect()).await
        else {
            return Ok(None);
        };
        let mut attempts =
            prepared.iter().filter_map(|it| it.attempt.as_ref().zip(it.change.to.as_ref()));
        let verdict = match attempts.find(|(attempt, _)| attempt.is_recognisable()) {
            Some((attempt, name)) => look_into(error, attempt, &self.catalog, name, backoff).await,
            None => {
                tokio::time::sleep(backoff.pause()).await;
                Err(error)
            }
        };
        match verdict {
            Ok(Verdict::Committed(_)) => Ok(None),
            Ok(Verdict::Refused(refusal, _)) | Err(refusal @ Error::Conflict(_)) => {
                Ok(Some(refusal))
            }
            Err(taken @ (Error::AlreadyExists { .. } | Error::NotFound { .. })) => {
                let name = prepared
                    .iter()
                    .find(|it| it.change.from != it.change.to)
                    .and_then(|it| it.change.to.as_ref());
                Err(name.into_iter().fold(taken, |error, name| self.conflict(name, error)))
            }
            Err(error) => Err(error),
        }
    }

    async fn submit(&self, mut changes: Vec<EntryChange>) -> Result<()> {
        let catalog = &self.catalog;
        if self.atomicity == Atomicity::TablesAndNames {
            return catalog.commit_transaction(changes).await;
        }
        changes.retain(|change| !change.is_guard() || change.as_table_commit().is_some());
        if self.atomicity == Atomicity::Tables
            && changes.iter().any(EntryChange::is_guard)
            && changes.iter().all(|change| change.as_table_commit().is_some())
        {
            match catalog.commit_transaction(changes.clone()).await {
                // A server may want the right to write even to a table that is only guarded.
                Err(Error::Catalog { .. }) => {}
                outcome => return outcome,
            }
        }
        // The reads were checked a moment ago, which is all that such a catalog allows.
        changes.retain(|change| !change.is_guard());
        let [EntryChange { from, to, content, expected: _ }] = changes.as_slice() else {
            return catalog.commit_transaction(changes).await;
        };
        let is_view = self
            .objects
            .iter()
            .any(|it| it.from == *from && it.to == *to && it.kind() == Kind::View);
        match (from, to, content) {
            (_, Some(name), ContentChange::Table(commit)) => {
                catalog.commit_table(name, commit.clone()).await.map(drop)
            }
            (_, Some(name), ContentChange::View(versions)) => {
                let Some(last) = versions.last() else { return Ok(()) };
                catalog.create_view(name, last.clone(), from.is_some()).await
            }
            (Some(from), Some(to), ContentChange::None) if is_view => {
                catalog.rename_view(from, to).await
            }
            (Some(from), Some(to), ContentChange::None) => catalog.rename_table(from, to).await,
            (Some(name), None, _) if is_view => catalog.drop_view(name).await,
            (Some(name), None, _) => catalog.drop_table(name).await,
            (None, ..) => Ok(()),
        }
    }

    async fn delete_old_versions(&mut self, prepared: &[Prepared]) {
        for it in prepared {
            if let Some((attempt, name)) = it.attempt.as_ref().zip(it.change.to.as_ref())
                && attempt.draft.metadata().deletes_old_versions()
                && let Ok(latest) = Table::load(Arc::clone(&self.catalog), name).await
                && latest.metadata().is_version_of(attempt.base.metadata())
            {
                let unlogged = unlogged_versions(&attempt.base, &latest).await;
                if let Some(table) = self.objects[it.index].table() {
                    table.metadata_files.hold(unlogged);
                }
            }
        }
    }
}
