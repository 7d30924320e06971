//! What another process must know about a table to read and write its data files.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Result;
use crate::catalog::{TableIdent, connect};
use crate::spec::{Properties, TableMetadata};
use crate::storage::Storage;
use crate::storage::location::Relocation;
use crate::table::{Table, TableState};

/// The properties that decide how data files are read and written. Any other may hold a secret.
const PROPERTY_PREFIXES: [&str; 4] = ["encryption.key-id", "read.", "schema.", "write."];

/// A table's schemas, specs and file settings, without its history or any credential.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortableTable {
    home: TableHome,
    metadata: Arc<TableMetadata>,
    relocation: Option<Arc<Relocation>>,
}

/// Where a table was found, which decides whose credentials open its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TableHome {
    /// In the catalog of this name.
    Catalog(String, TableIdent),
    /// In this folder or metadata file.
    Location(String),
}

impl PortableTable {
    /// `None` where no other process can reach the files: they are in this one's memory or own store, or need
    /// credentials that a catalog vends for a table which it does not list yet, or with the plan of a scan.
    pub fn of(table: &Table) -> Option<Self> {
        if table.metadata().location().starts_with("memory:")
            || table.storage().given_store(table.metadata().location()).is_some()
            || (table.is_staged() && table.storage().has_vended_credentials())
            || table.state().planner.is_some()
        {
            return None;
        }
        let mut metadata = TableMetadata {
            snapshots: Default::default(),
            refs: Default::default(),
            snapshot_log: Vec::new(),
            metadata_log: Vec::new(),
            statistics: Vec::new(),
            partition_statistics: Vec::new(),
            encryption_keys: Vec::new(),
            ..TableMetadata::clone(table.metadata())
        };
        metadata
            .properties
            .retain(|key, _| PROPERTY_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
        let home = match table.catalog().zip(table.ident()) {
            Some((catalog, ident)) => TableHome::Catalog(catalog.name().to_owned(), ident.clone()),
            None => TableHome::Location(table.name()),
        };
        Some(Self { home, metadata: Arc::new(metadata), relocation: table.storage().relocation() })
    }

    /// Where the table was found.
    pub fn home(&self) -> &TableHome {
        &self.home
    }

    /// The table's identity.
    pub fn uuid(&self) -> Uuid {
        self.metadata.uuid()
    }

    /// The table, with its files in `storage`. Its catalog is an empty one, so nothing can be committed.
    pub fn open(&self, storage: &Storage) -> Result<Table> {
        let storage = storage.with_relocation(self.relocation.clone());
        let state = TableState::new(Arc::clone(&self.metadata), None, storage);
        Ok(match &self.home {
            TableHome::Catalog(name, ident) => {
                Table::of_catalog(state, connect(name, "memory:", Properties::new())?, ident)
            }
            TableHome::Location(location) => Table::of_location(state, location.clone(), None),
        })
    }
}
