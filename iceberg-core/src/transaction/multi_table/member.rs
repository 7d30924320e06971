//! What a table does with its commits and its reads while it is in a transaction.

use std::sync::{Arc, Weak};

use super::ended;
use super::staging::StagingCatalog;
use crate::ident::{Kind, TableIdent};
use crate::table::{Enclosing, Read};
use crate::transaction::{Attempt, Transaction};
use crate::{Result, Table};

/// A table's place in a transaction.
#[derive(Debug)]
pub(in crate::transaction) struct Member {
    pub(super) catalog: Weak<StagingCatalog>,
    pub(super) index: usize,
    pub(super) name: TableIdent,
    /// Whether the table gets that name only with its first commit.
    pub(super) creates: bool,
}

impl Member {
    fn catalog(&self) -> Result<Arc<StagingCatalog>> {
        self.catalog.upgrade().ok_or_else(ended)
    }

    /// Plays a table's steps onto what the transaction sees, and keeps them and `data_files` for its commit.
    pub(in crate::transaction) async fn stage(
        &self,
        mut steps: Transaction,
        data_files: Vec<String>,
    ) -> Result<Table> {
        let catalog = self.catalog()?;
        let _turn = catalog.turn.lock().await;
        let (current, mut attempt) = catalog.with_table(self.index, |table| {
            table.data_files.hold(data_files);
            (
                table.changes.preview.clone(),
                Attempt::new(&table.changes.preview, &table.metadata_files),
            )
        })?;
        steps.check_replayable(current.metadata())?;
        for step in &mut steps.steps {
            step.play(&mut attempt).await?;
        }
        // Steps that change nothing here are kept too: they may change the version that they are committed onto.
        let metadata = attempt
            .draft
            .commit_onto(current.metadata())
            .apply_to(current.metadata().as_ref().clone())?;
        catalog.change(Some(self.index), Some(&self.name), true, |objects| {
            let object = objects.get_mut(self.index).ok_or_else(ended)?;
            if !self.creates && object.to.as_ref() != Some(&self.name) {
                return Err(Kind::Table.missing(&self.name));
            }
            object.to = Some(self.name.clone());
            object.table().ok_or_else(ended)?.extend(steps, metadata.into());
            Ok(())
        })?;
        Ok(Table::of_catalog(
            catalog.state(self.index, &self.name, false)?,
            Arc::clone(&catalog) as _,
            &self.name,
        ))
    }
}

impl Enclosing for Member {
    fn check_may_change(&self) -> Result<()> {
        let catalog = self.catalog()?;
        catalog.check_change(&catalog.objects.lock(), Some(self.index), Some(&self.name), true)
    }

    fn note_read(&self, read: Read) {
        // A table may be read after its transaction has ended.
        drop(
            self.catalog().and_then(|it| it.with_table(self.index, |table| table.note_read(read))),
        );
    }
}
