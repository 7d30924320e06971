//! Committing several changes at once: write each new metadata file, then replace all the pointers.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::PointerCatalog;
use crate::catalog::metastore::Replacement;
use crate::catalog::{in_catalog, placement};
use crate::commit::Commit;
use crate::ident::{Kind, TableIdent};
use crate::ownership::{Markers, warn_unless_denied};
use crate::storage::parent;
use crate::table::{
    Catalog, ContentChange, Entry, EntryChange, FileName, TableState, encode_table, is_gzipped,
    metadata_folder,
};
use crate::{Error, Result};

/// A change, with its new metadata file if it has one.
struct Prepared<'a> {
    change: &'a EntryChange,
    written: Option<Entry>,
    /// The table's new version.
    state: Option<TableState>,
}

impl Prepared<'_> {
    fn entry(&self) -> Option<&Entry> {
        self.written.as_ref().or(self.change.expected.as_ref())
    }
}

impl PointerCatalog {
    pub(super) async fn commit_together(&self, changes: &[EntryChange]) -> Result<()> {
        let (mut prepared, mut files) = (Vec::new(), Vec::new());
        let replaced = async {
            for change in changes {
                prepared.push(self.prepare(change, &mut files).await?);
            }
            self.replace_pointers(&prepared).await
        };
        match replaced.await {
            Ok(()) => self.mark_all_folders(&prepared).await,
            Err(unknown @ Error::CommitUnknown(_)) => return Err(unknown),
            Err(error) => {
                for file in &files {
                    self.storage.discard(file).await;
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// Adds the file that it writes to `files`.
    async fn prepare<'a>(
        &self,
        change: &'a EntryChange,
        files: &mut Vec<String>,
    ) -> Result<Prepared<'a>> {
        let mut prepared = Prepared { change, written: None, state: None };
        let Some(name) = &change.to else { return Ok(prepared) };
        if change.from != change.to {
            placement::check_name(name.name())?;
            self.namespace_properties(name.namespace()).await?;
        }
        let (entry, contents) = match &change.content {
            ContentChange::None => return Ok(prepared),
            ContentChange::Table(commit) => {
                let (state, contents) = self.next_table_file(change, commit).await?;
                let entry = Entry::table(state.metadata_file().unwrap_or_default());
                prepared.state = Some(state);
                (entry, contents)
            }
            ContentChange::View(versions) => {
                let base = match &change.expected {
                    Some(entry) => Some(self.metastore.pointer_to(entry).await?),
                    None => None,
                };
                let (file, contents) = self.next_view_file(name, base.as_ref(), versions).await?;
                (Entry::view(file), contents)
            }
        };
        let file = &entry.metadata_file;
        files.push(file.clone());
        self.storage.put(file, contents).await.map_err(in_catalog(&self.name))?;
        if change.expected.as_ref().is_none_or(|old| parent(&old.metadata_file) != parent(file)) {
            self.metastore.claim(file).await?;
        }
        Ok(Prepared { written: Some(entry), ..prepared })
    }

    async fn next_table_file(
        &self,
        change: &EntryChange,
        commit: &Commit,
    ) -> Result<(TableState, Bytes)> {
        let next = match change.from.as_ref().zip(change.expected.as_ref()) {
            Some((name, entry)) => {
                let base = self.load_table_at(name, entry).await?;
                base.check_writable(name)?;
                commit.apply(Some((&base.metadata, &entry.metadata_file)))?
            }
            None => {
                let created = commit.apply(None)?;
                self.check_unoccupied(&created).await?;
                created
            }
        };
        let from = change.expected.as_ref().map(Entry::metadata_file);
        let file = FileName::unique_after(from, &metadata_folder(&next), is_gzipped(&next));
        let contents = encode_table(&next, is_gzipped(&next))?;
        let metadata = self.cache.insert(&file, &contents, next);
        Ok((TableState::new(metadata, Some(file), self.storage.clone()), contents))
    }

    async fn replace_pointers(&self, prepared: &[Prepared<'_>]) -> Result<()> {
        // In order of name, so that two transactions cannot each hold a lock that the other waits for.
        let mut by_name: BTreeMap<&TableIdent, (Option<&Entry>, Option<&Entry>)> = BTreeMap::new();
        for it in prepared {
            if let Some(name) = &it.change.from {
                by_name.entry(name).or_default().0 = it.change.expected.as_ref();
            }
            if let Some(name) = &it.change.to {
                by_name.entry(name).or_default().1 = it.entry();
            }
        }
        let replacements: Vec<_> =
            by_name.into_iter().map(|(name, (from, to))| Replacement { name, from, to }).collect();
        let witness = prepared.iter().find_map(|it| it.change.to.as_ref().zip(it.written.as_ref()));
        match (self.metastore.replace_all(&replacements).await, witness) {
            (Ok(true), _) => Ok(()),
            (Ok(false), _) => {
                Err(Error::Conflict("another writer has changed one of its tables".into()))
            }
            (Err(Error::CommitUnknown(_)), Some((name, entry)))
                if self.has_had(name, &entry.metadata_file).await =>
            {
                Ok(())
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Dropped tables come first, as their folders are then marked with the tables that took their names.
    async fn mark_all_folders(&self, prepared: &[Prepared<'_>]) {
        for it in prepared.iter().filter(|it| it.change.to.is_none()) {
            if let Some(state) = self.state_of(it).await {
                Markers::of(&state).note_drop(&state).await.unwrap_or_else(warn_unless_denied);
            }
        }
        for it in prepared {
            let Some(name) = &it.change.to else { continue };
            if let (Some(state), ContentChange::Table(commit)) = (&it.state, &it.change.content) {
                self.after_commit(name, state, commit).await;
            }
            if it.change.from.as_ref().is_some_and(|from| from != name)
                && let Some(state) = self.state_of(it).await
            {
                self.after_naming(name, &state).await;
            }
        }
    }

    async fn state_of(&self, prepared: &Prepared<'_>) -> Option<TableState> {
        let entry = prepared.entry().filter(|entry| entry.kind == Kind::Table)?;
        let pointer = self.metastore.pointer_to(entry).await.map_err(warn_unless_denied).ok()?;
        self.state_to_mark(&pointer).await
    }
}
