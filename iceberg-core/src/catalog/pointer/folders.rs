//! Keeping version hints and tombstones true, for readers that open a table by its folder.

use super::{ATTEMPTS, PointerCatalog};
use crate::Result;
use crate::catalog::metastore::{Original, Pointer};
use crate::catalog::{Catalog, TableIdent, placement};
use crate::commit::Commit;
use crate::ownership::{Markers, warn_unless_denied};
use crate::storage::{canonical, parent};
use crate::table::{FileName, TableState, hint_location, metadata_folder};

impl PointerCatalog {
    /// `None` if the table's folder belongs to the original of a copied warehouse, or its metadata is lost.
    pub(super) async fn state_to_mark(&self, pointer: &Pointer) -> Option<TableState> {
        if matches!(pointer.original, Some(Original { copied_to: None, .. })) {
            return None;
        }
        self.read_table(pointer).await.map_err(warn_unless_denied).ok()
    }

    pub(super) async fn after_commit(
        &self,
        name: &TableIdent,
        state: &TableState,
        commit: &Commit,
    ) {
        let moved = Markers::note_move(state, commit, &name.to_string()).await;
        // The first commit makes up for whoever gave the table its name without marking any folder.
        let is_first = self.named.lock().insert(state.metadata.uuid);
        let is_plain = commit.creates() && self.is_in_default_folder(name, state);
        if !is_plain && (is_first || !matches!(moved, Ok(false))) {
            self.mark_folders(name, state).await.map(drop).unwrap_or_else(warn_unless_denied);
        }
        moved.map(drop).unwrap_or_else(warn_unless_denied);
        self.update_hint(name, state).await;
    }

    /// For a table that has been renamed or registered.
    pub(super) async fn after_naming(&self, name: &TableIdent, state: &TableState) {
        match self.mark_folders(name, state).await {
            Ok(true) => self.update_hint(name, state).await,
            Ok(false) => {}
            Err(error) => warn_unless_denied(error),
        }
    }

    /// Returns whether the table's own folder now lacks a hint.
    async fn mark_folders(&self, name: &TableIdent, state: &TableState) -> Result<bool> {
        let (markers, shown) = (Markers::of(state), name.to_string());
        if self.is_in_default_folder(name, state) {
            return markers.note_live(&shown, Some(&metadata_folder(&state.metadata))).await;
        }
        let namespace = self.namespace_properties(name.namespace()).await?;
        let usual =
            self.default_folder(name, &namespace).map(|folder| format!("{folder}/metadata"));
        let lacks_hint = markers.note_live(&shown, usual.as_deref()).await?;
        if let Some(usual) = usual
            && self.storage.holds_files(&usual).await?
            && !self.has_rightful_table(name, &usual).await?
        {
            markers.supersede(&shown, &usual).await?;
        }
        Ok(lacks_hint)
    }

    /// Names that differ only in punctuation have the same default folder, and the first to come keeps it.
    async fn has_rightful_table(&self, name: &TableIdent, metadata_folder: &str) -> Result<bool> {
        let (folder, folder_name) =
            (canonical(metadata_folder), placement::folder_name(name.name()));
        Ok(self.metastore.entries(name.namespace()).await?.iter().any(|(other, pointer)| {
            placement::folder_name(other) == folder_name
                && canonical(parent(&pointer.file)) == folder
        }))
    }

    /// Asks the catalog nothing, and so is false in a namespace with a location of its own.
    fn is_in_default_folder(&self, name: &TableIdent, state: &TableState) -> bool {
        let folder = self.default_folder(name, &Default::default());
        folder
            .is_some_and(|folder| format!("{folder}/metadata") == metadata_folder(&state.metadata))
    }

    pub(super) async fn update_hint(&self, name: &TableIdent, state: &TableState) {
        if self.metastore.capabilities().version_hints
            && let Err(error) = self.write_hint(name, state).await
        {
            tracing::warn!(%error, "left a stale version hint");
        }
    }

    /// Writers race to leave their hints, so whoever finds a later commit after writing names that one instead.
    async fn write_hint(&self, name: &TableIdent, state: &TableState) -> Result<()> {
        let markers = Markers::of(state);
        if !self.is_in_default_folder(name, state) && markers.has_tombstone().await? {
            return Ok(());
        }
        let mut file = state.metadata_file().unwrap_or_default().to_owned();
        for _ in 0..ATTEMPTS {
            let stem = FileName::stem(&file).unwrap_or_default().to_owned();
            state.storage.put_unsynced(&hint_location(parent(&file)), stem.into()).await?;
            match self.pointer(name).await? {
                Some(latest) if latest.file == file => break,
                Some(latest) if parent(&latest.file) == parent(&file) => file = latest.file,
                // The table has been dropped, moved or renamed meanwhile.
                _ if markers.has_tombstone().await? => return markers.void_hint().await,
                _ => break,
            }
        }
        Ok(())
    }
}
