//! Dropping a table whose folder is its only entry in the catalog.

use super::HadoopCatalog;
use crate::catalog::{Catalog, TableIdent};
use crate::commit::keys;
use crate::ownership::{check_unshared, foreign_file};
use crate::table::{TableState, hint_location, metadata_files};
use crate::{Error, Result, Table};

impl HadoopCatalog {
    /// Refuses if anything would go along that is not the table's alone.
    async fn check_droppable(
        &self,
        name: &TableIdent,
        state: &TableState,
        deletes_files: bool,
    ) -> Result<()> {
        let table = Table::at_version(state.clone());
        check_unshared(&table, &name.to_string(), "drop the table and its folder").await?;
        if !deletes_files {
            return Ok(());
        }
        let other = match self.table_inside(&self.table_folder(name)?).await? {
            Some(other) => format!("the table in {other}. Drop that one first"),
            None => match foreign_file(&table).await? {
                Some(file) => format!("{file}, which is not the table's. Move that away first"),
                None => return Ok(()),
            },
        };
        Err(Error::SharedFiles(format!(
            "cannot drop table {name}: its folder would go, and with it {other}"
        )))
    }

    /// The folder is the table, so it goes, as in Spark. The latest metadata file goes last of its kind,
    /// and before any data, so that an interrupted drop leaves the whole table or none.
    pub(super) async fn delete_table(&self, table: &TableIdent) -> Result<()> {
        let state = self.load_table(table).await?;
        state.check_writable(table)?;
        let folder = self.table_folder(table)?;
        let deletes_files = state.metadata.property(keys::GC_ENABLED)?.unwrap_or(true);
        self.check_droppable(table, &state, deletes_files).await?;
        let metadata_folder = format!("{folder}/metadata");
        self.storage.delete(&hint_location(&metadata_folder)).await?;
        let versions = metadata_files(&self.storage, &metadata_folder)
            .await?
            .into_iter()
            .map(|file| file.location);
        let (latest, earlier) = versions.partition(|file| state.metadata_file() == Some(file));
        self.storage.delete_all(earlier).await?;
        self.storage.delete_all(latest).await.map_err(self.unless_refused())?;
        if deletes_files {
            let deleted = self.storage.delete_folder(&folder).await;
            deleted.map_err(Error::after(format!("table {table} is dropped")))?;
        }
        Ok(())
    }
}
