//! Changing tables atomically.
//!
//! A [`Transaction`] is a list of steps. Committing plays them onto the table's metadata and asks the
//! catalog to accept the result. If another writer got there first, the steps are played again onto
//! what that writer left, each checking that it still makes sense.
//!
//! A [`CatalogTransaction`] holds such transactions back, and commits those of several tables together.

mod attempt;
mod backoff;
mod change;
mod cherry_pick;
mod create;
mod merge;
mod multi_table;
mod new_files;
mod produce;
mod refs;
mod removal;
mod retry;
mod summary;
mod unchanged;
mod validate;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

pub(crate) use self::attempt::{Attempt, NewSnapshot};
pub use self::change::SnapshotChange;
pub use self::multi_table::{CatalogSnapshot, CatalogTransaction};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::new_files::NewFiles;
pub use self::refs::{RefChange, RefMode};
pub(crate) use self::summary::Summary;
use crate::commit::{Draft, PartitionChange, SchemaChange, SortTerm, TableCreation, TableUpdate};
use crate::manifest::DataFile;
use crate::spec::{
    MAIN_BRANCH, PartitionStatisticsFile, Properties, StatisticsFile, TableMetadata,
};
use crate::table::Read;
use crate::{Result, Table};

/// Changes to one table, which become visible together or not at all.
#[must_use = "a transaction does nothing until it is committed"]
pub struct Transaction {
    base: Table,
    preview: Table,
    steps: Vec<Box<dyn Step>>,
    /// Whether the steps hand out field, spec or order ids, which a concurrent change would invalidate.
    redefines: bool,
}

/// One part of a transaction, played once in each attempt.
#[async_trait]
pub(crate) trait Step: Send + Sync {
    async fn play(&mut self, attempt: &mut Attempt) -> Result<()>;

    /// The files that it adds to the table.
    fn added_files(&self) -> &[DataFile] {
        &[]
    }

    /// What it takes from the table, where it follows snapshots that are not committed yet and that add the files at
    /// `uncommitted`. Other writers' commits would come before those, out of sight of the step's own checks.
    fn read_behind(&self, _uncommitted: &HashSet<&str>) -> Option<Read> {
        Some(Read::Metadata)
    }
}

/// A step that needs nothing but the metadata.
struct Edit<F>(F);

#[async_trait]
impl<F: Fn(&mut Draft) -> Result<()> + Send + Sync> Step for Edit<F> {
    async fn play(&mut self, attempt: &mut Attempt) -> Result<()> {
        self.0(&mut attempt.draft)
    }

    fn read_behind(&self, _: &HashSet<&str>) -> Option<Read> {
        None
    }
}

impl Transaction {
    /// Begins changing `table`. A staged table is created by the commit.
    pub fn new(table: &Table) -> Self {
        Self { base: table.clone(), preview: table.clone(), steps: Vec::new(), redefines: false }
    }

    /// Begins replacing `table` with an empty one of another definition. Its history, tags and other branches stay.
    pub fn replace(table: &Table, creation: TableCreation) -> Result<Self> {
        let mut transaction = Self::new(table);
        transaction.redefine(move |draft| draft.define(&creation))?;
        Ok(transaction)
    }

    /// Makes the commit a [`Conflict`](crate::Error::Conflict) if another writer has changed the rows of `main`
    /// since the transaction began. A [replacement](Self::replace) that derives from those rows needs this.
    pub fn require_unchanged_rows(&mut self) {
        let read = self.base.metadata().snapshot_of_ref(MAIN_BRANCH).map(|head| head.id);
        // First, as later steps may move the branch.
        self.steps.insert(0, Box::new(unchanged::RowsUnchanged(read)));
    }

    /// Makes the commit fail unless the table that it is played onto passes `check`.
    pub(crate) fn require(
        &mut self,
        check: impl Fn(&TableMetadata) -> Result<()> + Send + Sync + 'static,
    ) {
        self.steps.insert(0, Box::new(Edit(move |draft: &mut Draft| check(draft.metadata()))));
    }

    /// The table as it was before.
    pub(crate) fn base(&self) -> &Table {
        &self.base
    }

    /// The table with the changes so far to its definition and properties, for writing files that fit it.
    pub fn table(&self) -> &Table {
        &self.preview
    }

    /// Evolves the schema.
    pub fn alter_schema(&mut self, changes: Vec<SchemaChange>) -> Result<()> {
        self.redefine(move |draft| draft.alter_schema(&changes))
    }

    /// Changes how new files are partitioned.
    pub fn alter_partitioning(&mut self, changes: Vec<PartitionChange>) -> Result<()> {
        self.redefine(move |draft| draft.alter_partitioning(&changes))
    }

    /// Changes how new files are sorted. With no terms, they are not.
    pub fn set_sort_order(&mut self, terms: Vec<SortTerm>) -> Result<()> {
        self.redefine(move |draft| draft.set_sort_order(&terms))
    }

    /// Sets table properties. `format-version` among them upgrades the table.
    pub fn set_properties(&mut self, properties: Properties) -> Result<()> {
        self.edit(move |draft| draft.set_properties(&properties))
    }

    /// Removes those of these properties that are set.
    pub fn remove_properties(&mut self, keys: Vec<String>) -> Result<()> {
        self.edit(move |draft| draft.remove_properties(&keys))
    }

    /// Changes the folder that new files go under. Existing files stay where they are.
    pub fn set_location(&mut self, location: impl Into<String>) -> Result<()> {
        let location = location.into();
        self.edit(move |draft| draft.set_location(&location))
    }

    /// Records statistics, in place of any that their snapshot has.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn set_statistics(&mut self, statistics: StatisticsFile) -> Result<()> {
        let update =
            TableUpdate::SetStatistics { snapshot_id: Some(statistics.snapshot_id), statistics };
        self.edit(move |draft| draft.push(update.clone()))
    }

    /// Records partition statistics, in place of any that their snapshot has.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn set_partition_statistics(
        &mut self,
        partition_statistics: PartitionStatisticsFile,
    ) -> Result<()> {
        let update = TableUpdate::SetPartitionStatistics { partition_statistics };
        self.edit(move |draft| draft.push(update.clone()))
    }

    /// Adds a snapshot, unless the change turns out to add and remove no file.
    pub fn add(&mut self, change: SnapshotChange) {
        self.push(produce::Producer::new(change, Arc::clone(self.preview.metadata())));
    }

    /// Commits, retrying while other writers get there first, and returns the table's new version.
    ///
    /// After any error but [`CommitUnknown`](crate::Error::CommitUnknown), the table is as it was and the
    /// transaction's manifests are deleted; data files are their writer's to delete.
    /// [`Conflict`](crate::Error::Conflict) means that the changes must be worked out again.
    ///
    /// For a table that was loaded in a [`CatalogTransaction`], this only adds the changes to that one.
    pub async fn commit(self) -> Result<Table> {
        Ok(self.commit_with_base().await?.1)
    }

    pub(crate) fn push(&mut self, step: impl Step + 'static) {
        self.steps.push(Box::new(step));
    }

    /// Adds a step, after trying it so that a mistake is reported at once.
    pub(crate) fn edit(
        &mut self,
        edit: impl Fn(&mut Draft) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let mut draft = Draft::new(TableMetadata::clone(self.preview.metadata()));
        edit(&mut draft)?;
        self.preview = self.preview.with_metadata(draft.into_metadata());
        self.push(Edit(edit));
        Ok(())
    }

    fn redefine(
        &mut self,
        edit: impl Fn(&mut Draft) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.edit(edit)?;
        self.redefines = true;
        Ok(())
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("table", &self.base.name())
            .field("steps", &self.steps.len())
            .finish()
    }
}
