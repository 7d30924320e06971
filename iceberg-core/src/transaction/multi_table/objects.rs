//! What a transaction has read of, and done to, one table or view.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::read_set::ReadSet;
use crate::Table;
use crate::ident::{Kind, TableIdent};
use crate::spec::{MAIN_BRANCH, RefKind, TableMetadata};
use crate::table::Read;
use crate::transaction::{NewFiles, Transaction};
use crate::view::{View, ViewDefinition};

#[derive(Debug)]
pub(super) struct Object {
    /// Its name in the catalog, unless the transaction creates it.
    pub(super) from: Option<TableIdent>,
    /// Its name in the transaction, unless it has been dropped or is yet to be created.
    pub(super) to: Option<TableIdent>,
    pub(super) content: Content,
}

#[derive(Debug)]
pub(super) enum Content {
    Table(Box<StagedTable>),
    View(Box<StagedView>),
}

pub(super) struct StagedTable {
    /// All steps so far. Its base is the version that the transaction found, and its preview the one that it sees.
    pub(super) changes: Transaction,
    pub(super) reads: ReadSet,
    /// What the steps add to the table.
    pub(super) data_files: NewFiles,
    /// Manifests, of which the commit keeps some.
    pub(super) metadata_files: NewFiles,
}

#[derive(Debug)]
pub(super) struct StagedView {
    pub(super) base: Option<View>,
    pub(super) current: View,
    pub(super) versions: Vec<ViewDefinition>,
}

impl Object {
    pub(super) fn kind(&self) -> Kind {
        match self.content {
            Content::Table(_) => Kind::Table,
            Content::View(_) => Kind::View,
        }
    }

    pub(super) fn table(&mut self) -> Option<&mut StagedTable> {
        match &mut self.content {
            Content::Table(table) => Some(table),
            Content::View(_) => None,
        }
    }

    /// Whether it will exist with other metadata than it was found with.
    pub(super) fn has_new_content(&self) -> bool {
        let is_edited = match &self.content {
            Content::Table(table) => !table.changes.steps.is_empty(),
            Content::View(view) => !view.versions.is_empty(),
        };
        self.to.is_some() && (is_edited || self.from.is_none())
    }

    pub(super) fn is_changed(&self) -> bool {
        self.from != self.to || self.has_new_content()
    }

    /// Whether the outcome depends on what the catalog held.
    pub(super) fn is_read(&self) -> bool {
        self.from.is_some()
            && match &self.content {
                Content::Table(table) => !table.reads.is_empty(),
                Content::View(_) => true,
            }
    }
}

impl StagedTable {
    pub(super) fn new(base: &Table) -> Box<Self> {
        Box::new(Self {
            changes: Transaction::new(base),
            reads: ReadSet::default(),
            data_files: NewFiles::new(base),
            metadata_files: NewFiles::new(base),
        })
    }

    /// Takes over the steps of `more`, which have made `metadata` of the current version.
    pub(super) fn extend(&mut self, more: Transaction, metadata: Arc<TableMetadata>) {
        let changes = &self.changes;
        if changes.preview.metadata().snapshots().len() > changes.base.metadata().snapshots().len()
        {
            let added = changes.steps.iter().flat_map(|step| step.added_files());
            let added: HashSet<_> = added.map(|file| file.path()).collect();
            let reads: Vec<_> =
                more.steps.iter().filter_map(|step| step.read_behind(&added)).collect();
            reads.into_iter().for_each(|read| self.note_read(read));
        }
        self.changes.steps.extend(more.steps);
        self.changes.redefines |= more.redefines;
        self.changes.preview = self.changes.base.with_metadata(metadata);
    }

    /// Records a read of the current version as one of the version that was found.
    pub(super) fn note_read(&mut self, read: Read) {
        let (base, current) = (self.changes.base.metadata(), self.changes.preview.metadata());
        let reference = match &read {
            Read::Rows { reference, .. } => reference,
            Read::Lineage if current.last_sequence_number == base.last_sequence_number => return,
            _ => return self.reads.add(read),
        };
        // The transaction can put a tag only on a given snapshot, and one that is committed never changes.
        let tag = current.refs().get(reference).filter(|it| it.kind() == RefKind::Tag);
        if tag.is_some_and(|tag| base.snapshot(tag.snapshot_id()).is_some()) {
            return self.reads.add(read);
        }
        let history = current
            .snapshot_of_ref(reference)
            .into_iter()
            .flat_map(|head| current.ancestors(head.id));
        let committed = history.map(|snapshot| snapshot.id).find(|id| base.snapshot(*id).is_some());
        let found = base.snapshot_of_ref(reference).map(|head| head.id);
        match (committed, found) {
            _ if committed == found && (found.is_some() || reference == MAIN_BRANCH) => {
                self.reads.add(read)
            }
            // The transaction has replaced the table, so all of these rows are its own.
            (None, Some(_)) => {}
            // It has made or moved the branch.
            _ => self.reads.add(Read::Snapshots),
        }
    }
}

impl fmt::Debug for StagedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.changes.fmt(f)
    }
}
