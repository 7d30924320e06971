//! Making a table that was copied or moved its catalog's own.
//!
//! Its metadata is written anew, under new names, and then committed. No file is changed or deleted.

use async_trait::async_trait;
use bytes::Bytes;
use uuid::Uuid;

use super::TableIdent;
use crate::clock::now_ms;
use crate::commit::keys;
use crate::ownership::data_file_prefix;
use crate::relocation::{Destination, Rewriter, Rewritten};
use crate::spec::TableMetadata;
use crate::storage::{Storage, canonical, parent};
use crate::table::{Adoption, DATA_PATHS, TableState, resolved};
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
    fn storage(&self) -> Storage {
        self.table.storage().with_relocation(None)
    }
}

/// `None` if the table is the catalog's own already. `commit` makes the new metadata current.
pub(super) async fn adopt<F: Future<Output = Result<()>>>(
    name: &TableIdent,
    state: TableState,
    commit: impl FnOnce(TableMetadata) -> F,
) -> Result<Option<Adoption>> {
    if state.storage.relocation().is_none() {
        return Ok(None);
    }
    let table = Table::of_location(state, name.to_string(), None);
    let (old, storage) = (table.metadata(), table.storage());
    let is_shared = |folder: &str| canonical(&storage.actual_location(folder)) == canonical(folder);
    if ["data", "metadata"].iter().any(|folder| is_shared(&resolved(old, folder))) {
        return Ok(Some(Adoption::left(name, "its folder is the original's, or a link to it")));
    }
    let destination = InPlace {
        table: table.clone(),
        written: NewFiles::in_storage(storage.with_relocation(None)),
    };
    let rewritten = Rewriter::run(&table, old.snapshots(), &destination).await;
    let mut new = destination.written.discard_on_error(rewritten).await?.metadata(old)?;
    // Those versions still point at the original.
    new.metadata_log.clear();
    new.last_updated_ms = new.last_updated_ms.max(now_ms());
    let paths = DATA_PATHS.into_iter().chain([keys::METADATA_PATH]);
    let outside: Vec<_> = paths
        .filter(|key| old.properties.get(*key).is_some_and(|path| is_shared(&resolved(old, path))))
        .collect();
    new.properties.retain(|key, _| !outside.contains(&key.as_str()));

    destination.written.hand_to(|_| commit(new)).await?;
    let note = (!outside.is_empty()).then(|| format!("{} lay outside the warehouse and is unset; the files there are read, and never deleted", outside.join(" and ")));
    Ok(Some(Adoption::done(name, note)))
}

/// What was done with each table or view of a catalog, or an error that names all that failed.
pub(super) fn report(
    catalog: &str,
    outcomes: Vec<(TableIdent, Result<Option<Adoption>>)>,
) -> Result<Vec<Adoption>> {
    let is_unknown = outcomes.iter().any(|(_, it)| matches!(it, Err(Error::CommitUnknown(_))));
    let (mut adoptions, mut failures) = (Vec::new(), Vec::new());
    for (name, outcome) in outcomes {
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
    Err(match is_unknown {
        true => Error::CommitUnknown(cause),
        false => Error::Catalog { catalog: catalog.to_owned(), cause },
    })
}
