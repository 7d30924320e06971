//! Making the tables and views of a copied or moved warehouse its own.
//!
//! Their metadata is written anew, under new names, and then the pointer is swapped. No file is changed or deleted.

use async_trait::async_trait;
use bytes::Bytes;
use itertools::Itertools;
use uuid::Uuid;

use super::PointerCatalog;
use crate::catalog::metastore::{Original, Pointer, Swap};
use crate::catalog::{Catalog, TableIdent};
use crate::clock::now_ms;
use crate::commit::keys;
use crate::ident::Kind;
use crate::ownership::data_file_prefix;
use crate::relocation::{Destination, Rewriter, Rewritten};
use crate::spec::Properties;
use crate::storage::{canonical, parent, relative_to};
use crate::table::{
    Adoption, DATA_PATHS, FileName, TableState, encode, is_gzipped, metadata_folder, resolved,
};
use crate::transaction::NewFiles;
use crate::{Error, Result, Table};

/// The place where the table's storage finds its files.
struct InPlace {
    table: Table,
    written: NewFiles,
}

#[async_trait]
impl Destination for InPlace {
    fn map(&self, location: &str) -> Result<String> {
        Ok(self.table.storage().actual_location(location))
    }

    async fn store(&self, kind: Rewritten, location: &str, contents: Bytes) -> Result<String> {
        let (unique, prefix) = (Uuid::new_v4(), data_file_prefix(self.table.metadata()));
        let name = match kind {
            Rewritten::PositionDeletes => format!("{prefix}{unique}-00001-deletes.parquet"),
            Rewritten::DeletionVectors => format!("{prefix}{unique}-00001-deletes.puffin"),
            Rewritten::Manifest => format!("{unique}-m0.avro"),
            Rewritten::ManifestList(id) => format!("snap-{id}-1-{unique}.avro"),
        };
        // A file that did not come along lies in a folder of the original's.
        let (home, moved) = (self.map(self.table.metadata().location())?, self.map(location)?);
        let folder = match kind {
            _ if moved != location => parent(&moved).to_owned(),
            Rewritten::Manifest | Rewritten::ManifestList(_) => format!("{home}/metadata"),
            Rewritten::PositionDeletes | Rewritten::DeletionVectors => format!("{home}/data"),
        };
        let file = format!("{folder}/{name}");
        self.written.adopt_file(&file);
        self.storage().put(&file, contents).await?;
        Ok(file)
    }
}

impl InPlace {
    /// The copy may lie inside the original, where a new location would be moved once more.
    fn storage(&self) -> crate::storage::Storage {
        self.table.storage().with_relocation(None)
    }
}

impl PointerCatalog {
    pub(super) async fn adopt_all(&self) -> Result<Vec<Adoption>> {
        let mut entries = Vec::new();
        for (name, entry) in self.metastore.entries_of(None).await? {
            entries.push((name, self.metastore.pointer_to(&entry).await?));
        }
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        // First, as only the entries that are not adopted yet tell where the original was.
        for original in entries
            .iter()
            .filter_map(|(_, pointer)| pointer.original.as_ref())
            .unique_by(|it| (&it.folder, &it.copied_to))
        {
            self.adopt_namespaces(original).await?;
        }
        let (mut adoptions, mut failures) = (Vec::new(), Vec::new());
        for (name, pointer) in entries {
            let outcome = match (&pointer.original, pointer.kind) {
                (Some(Original { copied_to: None, .. }), _) => Ok(Some(Adoption::left(
                    &name,
                    "it lies outside the warehouse, so the original may still use its files",
                ))),
                (Some(_), Kind::View) => self.adopt_view(&name, &pointer).await.map(Some),
                (_, Kind::Table) => self.adopt_table(&name, &pointer).await,
                _ => Ok(None),
            };
            match outcome {
                Ok(adoption) => adoptions.extend(adoption),
                Err(error) => failures.push(format!("{name}: {error}")),
            }
        }
        if failures.is_empty() {
            return Ok(adoptions);
        }
        let cause = format!(
            "cannot adopt {}. The others have been adopted where they could be",
            failures.join("; ")
        );
        Err(Error::Catalog { catalog: self.name.clone(), cause })
    }

    async fn adopt_namespaces(&self, original: &Original) -> Result<()> {
        let Some(copy) = &original.copied_to else { return Ok(()) };
        for namespace in self.metastore.namespaces().await? {
            let location = self.namespace_properties(&namespace).await?.remove("location");
            let old = location.filter(|location| {
                relative_to(location, copy).is_none()
                    || relative_to(&original.folder, copy).is_some()
            });
            if let Some(rest) = old.and_then(|location| relative_to(&location, &original.folder)) {
                let set = Properties::from([("location".to_owned(), format!("{copy}{rest}"))]);
                self.metastore.update_namespace(&namespace, set, &[]).await?;
            }
        }
        Ok(())
    }

    async fn adopt_view(&self, name: &TableIdent, pointer: &Pointer) -> Result<Adoption> {
        let mut view = self.read_view(pointer).await?;
        view.location = self.storage_of(pointer).actual_location(&view.location);
        let folder = self.storage_of(pointer).actual_location(parent(&pointer.file));
        let file = FileName::unique_after(Some(&pointer.file), &folder, false);
        self.swap_in(
            name,
            &Swap { from: Some(&pointer.file), to: &file, table: None },
            encode(&view, false)?,
        )
        .await?;
        Ok(Adoption::done(name, None))
    }

    /// `None` if the table is the catalog's own already.
    async fn adopt_table(&self, name: &TableIdent, pointer: &Pointer) -> Result<Option<Adoption>> {
        let state = self.read_table(pointer).await?;
        if state.storage.relocation().is_none() {
            return Ok(None);
        }
        let table = Table::of_location(state, name.to_string(), None);
        let (old, storage) = (table.metadata(), table.storage());
        let is_shared =
            |folder: &str| canonical(&storage.actual_location(folder)) == canonical(folder);
        if ["data", "metadata"].iter().any(|folder| is_shared(&resolved(old, folder))) {
            return Ok(Some(Adoption::left(name, "its folder is the original's, or a link to it")));
        }
        let destination =
            InPlace { table: table.clone(), written: NewFiles::in_storage(self.storage.clone()) };
        let rewritten = Rewriter::run(&table, old.snapshots(), &destination).await;
        let mut new = destination.written.discard_on_error(rewritten).await?.metadata(old)?;
        // Those versions still point at the original.
        new.metadata_log.clear();
        new.last_updated_ms = new.last_updated_ms.max(now_ms());
        let paths = DATA_PATHS.into_iter().chain([keys::METADATA_PATH]);
        let outside: Vec<_> = paths
            .filter(|key| {
                old.properties.get(*key).is_some_and(|path| is_shared(&resolved(old, path)))
            })
            .collect();
        new.properties.retain(|key, _| !outside.contains(&key.as_str()));

        let file =
            FileName::unique_after(Some(&pointer.file), &metadata_folder(&new), is_gzipped(&new));
        let (swap, files) = (
            Swap { from: Some(&pointer.file), to: &file, table: Some(&new) },
            destination.written.release(),
        );
        let swapped = self.swap_in(name, &swap, encode(&new, is_gzipped(&new))?).await;
        if swapped.as_ref().is_err_and(|error| !matches!(error, Error::CommitUnknown(_))) {
            destination.written.hold(files);
        }
        destination.written.discard_on_error(swapped).await?;
        self.update_hint(name, &TableState::new(new.into(), Some(file), self.storage.clone()))
            .await;
        let note = (!outside.is_empty()).then(|| format!("{} lay outside the warehouse and is unset; the files there are read, and never deleted", outside.join(" and ")));
        Ok(Some(Adoption::done(name, note)))
    }

    async fn swap_in(&self, name: &TableIdent, swap: &Swap<'_>, contents: Bytes) -> Result<()> {
        match self.write_and_swap(name, swap, contents).await? {
            true => Ok(()),
            false => Err(Error::Conflict(format!("another writer has changed {name}"))),
        }
    }
}
