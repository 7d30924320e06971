//! What a snapshot adds and removes, and what it must not overlap with.

use crate::expr::Predicate;
use crate::manifest::DataFile;
use crate::spec::{MAIN_BRANCH, Operation, Properties};

pub(super) const WAP_ID: &str = "wap.id";

/// The files that one snapshot adds and removes, and the conditions under which that is still right.
///
/// The conditions are checked in each attempt to commit. One that fails is an [`Error::Conflict`](crate::Error::Conflict).
#[derive(Clone, Debug)]
#[must_use]
pub struct SnapshotChange {
    pub(super) operation: Operation,
    pub(super) branch: String,
    /// Whether the branch stays where it is.
    pub(super) is_staged: bool,
    pub(super) added: Vec<DataFile>,
    pub(super) removed: Vec<DataFile>,
    pub(super) scope: Scope,
    pub(super) targets: Vec<DataFile>,
    /// `Some(None)` where the branch was read while it was empty.
    pub(super) read_at: Option<Option<i64>>,
    pub(super) unless_added: Option<Predicate>,
    pub(super) unless_present: bool,
    pub(super) data_sequence_number: Option<i64>,
    pub(super) drop_dangling_deletes: bool,
    pub(super) summary: Properties,
}

/// What a change removes beyond the files that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Named,
    /// Whatever is in the partitions of the added files.
    Partitions,
    /// The same, but the data files there must be exactly the named ones.
    UnchangedPartitions,
    All,
}

impl SnapshotChange {
    /// A change to `main` that does nothing yet.
    pub fn new(operation: Operation) -> Self {
        Self {
            operation,
            branch: MAIN_BRANCH.to_owned(),
            is_staged: false,
            added: Vec::new(),
            removed: Vec::new(),
            scope: Scope::Named,
            targets: Vec::new(),
            read_at: None,
            unless_added: None,
            unless_present: false,
            data_sequence_number: None,
            drop_dangling_deletes: false,
            summary: Properties::new(),
        }
    }

    /// Changes this branch, which must exist, in place of `main`.
    pub fn on_branch(mut self, name: impl Into<String>) -> Self {
        self.branch = name.into();
        self
    }

    /// Adds the snapshot under this `wap.id` without moving the branch. [`cherry_pick`](super::Transaction::cherry_pick)
    /// publishes it.
    pub fn staged(self, wap_id: impl Into<String>) -> Self {
        Self { is_staged: true, ..self }.with_summary(WAP_ID, wap_id)
    }

    /// Adds data files, delete files or deletion vectors.
    pub fn add_files(mut self, files: impl IntoIterator<Item = DataFile>) -> Self {
        self.added.extend(files);
        self
    }

    /// Removes files, which must still be in the table. Deletes that reach only a removed data file go with it.
    pub fn remove_files(mut self, files: impl IntoIterator<Item = DataFile>) -> Self {
        self.removed.extend(files);
        self
    }

    /// Removes every file that the branch holds when the change commits.
    pub fn remove_all(mut self) -> Self {
        self.scope = Scope::All;
        self
    }

    /// Removes whatever the partitions of the added files hold when the change commits.
    ///
    /// It is an error if a file under another partition spec may hold rows of those partitions.
    pub fn replace_partitions(mut self) -> Self {
        self.scope = Scope::Partitions;
        self
    }

    /// Names the data files that the added position deletes refer to, which must still be in the table.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn deletes_rows_of(mut self, files: impl IntoIterator<Item = DataFile>) -> Self {
        self.targets.extend(files);
        self
    }

    /// Names the snapshot that the change was worked out from, or `None` if there was none.
    ///
    /// The branch must descend from it, and no commit since may have deleted rows of a data file that
    /// this change removes or deletes from.
    pub fn read_at(mut self, snapshot_id: Option<i64>) -> Self {
        self.read_at = Some(snapshot_id);
        self
    }

    /// Requires that no commit since the read has added a data file that may hold rows matching `filter`.
    pub fn unless_added(mut self, filter: Predicate) -> Self {
        self.unless_added = Some(filter);
        self
    }

    /// Requires that none of the added data files is in the table already. Only files written elsewhere can be.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn unless_present(mut self) -> Self {
        self.unless_present = true;
        self
    }

    /// Gives the added files the age of an earlier commit, so that later equality deletes reach them and do not conflict.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn with_data_sequence_number(mut self, sequence_number: i64) -> Self {
        self.data_sequence_number = Some(sequence_number);
        self
    }

    /// Also removes every delete file that can match no data file afterwards. This reads all manifests.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn drop_dangling_deletes(mut self) -> Self {
        // An append removes no file.
        self.drop_dangling_deletes = self.operation != Operation::Append;
        self
    }

    /// Adds an entry to the snapshot's summary.
    pub fn with_summary(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.summary.insert(key.into(), value.into());
        self
    }
}
