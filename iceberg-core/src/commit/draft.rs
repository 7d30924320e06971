//! Table metadata under revision.

use super::{Commit, TableRequirement, TableUpdate};
use crate::Result;
use crate::spec::TableMetadata;

/// Metadata with some updates applied, and those updates.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub(super) metadata: TableMetadata,
    pub(super) last_added: LastAdded,
    updates: Vec<TableUpdate>,
}

/// The ids that [`TableUpdate::LAST_ADDED`] stands for.
#[derive(Clone, Debug, Default)]
pub(super) struct LastAdded {
    pub(super) schema: Option<i32>,
    pub(super) spec: Option<i32>,
    pub(super) sort_order: Option<i32>,
}

impl Draft {
    pub(crate) fn new(metadata: TableMetadata) -> Self {
        Self { metadata, last_added: LastAdded::default(), updates: Vec::new() }
    }

    pub(crate) fn metadata(&self) -> &TableMetadata {
        &self.metadata
    }

    pub(crate) fn into_metadata(self) -> TableMetadata {
        self.metadata
    }

    pub(crate) fn is_unchanged(&self) -> bool {
        self.updates.is_empty()
    }

    /// Applies an update, and records it for the commit.
    pub(crate) fn push(&mut self, update: TableUpdate) -> Result<()> {
        self.apply(&update)?;
        self.updates.push(update);
        Ok(())
    }

    /// The commit that makes these changes to `base`, the metadata that the draft began as.
    pub(crate) fn commit_onto(&self, base: &TableMetadata) -> Commit {
        Commit::new(TableRequirement::of(base, &self.updates), self.updates.clone())
    }

    /// The commit that creates `staged`, the metadata that the draft began as, with these changes.
    pub(crate) fn commit_creating(&self, staged: &TableMetadata) -> Commit {
        let mut commit = Commit::create(staged);
        commit.updates.extend_from_slice(&self.updates);
        commit
    }
}
