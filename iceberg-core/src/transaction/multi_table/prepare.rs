//! Playing one object's changes onto its latest version.

use std::sync::Arc;

use super::CatalogSnapshot;
use super::objects::{StagedTable, StagedView};
use crate::ident::Kind;
use crate::table::{Atomicity, Catalog, ContentChange, Entry, EntryChange};
use crate::transaction::Attempt;
use crate::{Error, Result, Table};

/// One object's share of an attempt.
pub(super) struct Prepared {
    pub(super) index: usize,
    pub(super) change: EntryChange,
    /// The metadata file that it was worked out from.
    pub(super) version: Option<String>,
    pub(super) attempt: Option<Attempt>,
}

impl Prepared {
    pub(super) async fn add_table(
        &mut self,
        catalog: &Arc<dyn Catalog>,
        atomicity: Atomicity,
        table: &mut StagedTable,
        has_new_content: bool,
    ) -> Result<()> {
        loop {
            let latest = match &self.change.from {
                Some(name) => Table::load(Arc::clone(catalog), name).await?,
                None => table.changes.base.clone(),
            };
            let version = latest.metadata_file().map(str::to_owned);
            let is_new_version = std::mem::replace(&mut self.version, version.clone()) != version;
            self.change.expected =
                version.filter(|_| atomicity == Atomicity::TablesAndNames).map(Entry::table);
            match self.play(table, &latest, atomicity, has_new_content).await {
                // Expiry deletes the manifests of a head that has since been replaced.
                Err(error) if error.is_missing_file() && is_new_version => {}
                outcome => return outcome,
            }
        }
    }

    async fn play(
        &mut self,
        table: &mut StagedTable,
        latest: &Table,
        atomicity: Atomicity,
        has_new_content: bool,
    ) -> Result<()> {
        table.changes.check_replayable(latest.metadata())?;
        table.reads.check(table.changes.base.metadata(), latest).await?;
        let mut attempt = Attempt::new(latest, &table.metadata_files);
        if has_new_content {
            table.changes.play(&mut attempt).await?;
        }
        let has_updates = has_new_content && (latest.is_staged() || !attempt.draft.is_unchanged());
        // Where entries are compared, they guard all that was read.
        let is_guarded = atomicity != Atomicity::TablesAndNames
            && self.change.from == self.change.to
            && !table.reads.is_empty();
        self.change.content = match (is_guarded, has_updates) {
            (true, _) => {
                ContentChange::Table(attempt.commit().requiring_unchanged(latest.metadata()))
            }
            (false, true) => ContentChange::Table(attempt.commit()),
            (false, false) => ContentChange::None,
        };
        self.attempt = has_updates.then_some(attempt);
        Ok(())
    }

    pub(super) async fn add_view(
        &mut self,
        catalog: &Arc<dyn Catalog>,
        view: &StagedView,
        has_new_content: bool,
    ) -> Result<()> {
        if let Some((name, found)) = self.change.from.as_ref().zip(view.base.as_ref()) {
            let latest = CatalogSnapshot::incremental(Arc::clone(catalog));
            if !latest.load_view(name).await?.is_same_version(found) {
                return Err(Error::Conflict("another writer has replaced the view".into()));
            }
            self.change.expected = latest.entry_of(name, Kind::View).await?;
        }
        if has_new_content {
            self.change.content = ContentChange::View(view.versions.clone());
        }
        Ok(())
    }
}
