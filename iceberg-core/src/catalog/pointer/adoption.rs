//! Adopting the tables, views and namespaces of a folder catalog that was copied or moved.

use bytes::Bytes;
use itertools::Itertools;

use super::PointerCatalog;
use crate::catalog::metastore::{Original, Pointer, Swap};
use crate::catalog::{Catalog, TableIdent, adoption};
use crate::ident::Kind;
use crate::spec::{Properties, TableMetadata};
use crate::storage::{parent, relative_to};
use crate::table::{
    Adoption, FileName, TableState, encode, encode_table, is_gzipped, metadata_folder,
};
use crate::{Error, Result};

impl PointerCatalog {
    pub(super) async fn adopt_all(&self) -> Result<Vec<Adoption>> {
        let mut entries = Vec::new();
        for (name, entry) in self.metastore.entries_of(None).await? {
            entries.push((name, self.metastore.pointer_to(&entry).await?));
        }
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        // First, as only the entries that are not adopted yet tell where the original was.
        let mut originals = entries.iter().filter_map(|(_, it)| it.original.clone()).collect_vec();
        for namespace in self.metastore.namespaces().await? {
            originals
                .extend(self.original_of(&self.namespace_properties(&namespace).await?).await?);
        }
        for original in originals.iter().unique_by(|it| (&it.folder, &it.copied_to)) {
            self.adopt_namespaces(original).await?;
        }
        let mut outcomes = Vec::new();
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
            outcomes.push((name, outcome));
        }
        adoption::report(&self.name, outcomes)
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
            encode(&view)?,
        )
        .await?;
        Ok(Adoption::done(name, None))
    }

    /// `None` if the table is the catalog's own already.
    async fn adopt_table(&self, name: &TableIdent, pointer: &Pointer) -> Result<Option<Adoption>> {
        let commit = |new: TableMetadata| async move {
            let gzip = is_gzipped(&new);
            let file = FileName::unique_after(Some(&pointer.file), &metadata_folder(&new), gzip);
            let swap = Swap { from: Some(&pointer.file), to: &file, table: Some(&new) };
            self.swap_in(name, &swap, encode_table(&new, gzip)?).await?;
            self.update_hint(name, &TableState::new(new.into(), Some(file), self.storage.clone()))
                .await;
            Ok(())
        };
        adoption::adopt(name, self.read_table(pointer).await?, commit).await
    }

    async fn swap_in(&self, name: &TableIdent, swap: &Swap<'_>, contents: Bytes) -> Result<()> {
        match self.write_and_swap(name, swap, contents).await? {
            true => Ok(()),
            false => Err(Error::Conflict(format!("another writer has changed {name}"))),
        }
    }
}
