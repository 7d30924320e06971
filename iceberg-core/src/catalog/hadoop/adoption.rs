//! Adopting the tables of a warehouse that was copied or moved.

use super::{HadoopCatalog, sequential_version, version_file};
use crate::catalog::{Catalog, TableIdent, adoption};
use crate::spec::TableMetadata;
use crate::table::{Adoption, encode_table, is_gzipped};
use crate::{Error, Result};

impl HadoopCatalog {
    pub(super) async fn adopt_all(&self) -> Result<Vec<Adoption>> {
        let (mut namespaces, mut tables) = (self.list_namespaces(None).await?, Vec::new());
        while let Some(namespace) = namespaces.pop() {
            tables.extend(self.list_tables(&namespace).await?);
            namespaces.extend(self.list_namespaces(Some(&namespace)).await?);
        }
        tables.sort();
        let mut outcomes = Vec::new();
        for name in tables {
            let outcome = self.adopt_table(&name).await;
            outcomes.push((name, outcome));
        }
        adoption::report(&self.name, outcomes)
    }

    async fn adopt_table(&self, name: &TableIdent) -> Result<Option<Adoption>> {
        let state = self.load_table(name).await?;
        let Some(version) = sequential_version(&state).map(|version| version + 1) else {
            return Ok(Some(Adoption::left(name, "another catalog keeps track of its versions")));
        };
        let (folder, gzip) =
            (format!("{}/metadata", self.table_folder(name)?), is_gzipped(&state.metadata));
        let commit = |new: TableMetadata| async move {
            if !self
                .create_version(&version_file(&folder, version, gzip), &encode_table(&new, gzip)?)
                .await?
            {
                return Err(Error::Conflict(format!("another writer has changed {name}")));
            }
            self.write_hint(&folder, version).await;
            Ok(())
        };
        adoption::adopt(name, state, commit).await
    }
}
