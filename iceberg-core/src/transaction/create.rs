//! Creating a table.

use std::sync::Arc;

use super::Transaction;
use crate::commit::TableCreation;
use crate::ident::TableIdent;
use crate::ownership::{check_apart, check_vacant};
use crate::table::Catalog;
use crate::{Result, Table};

impl Table {
    /// Creates an empty table.
    pub async fn create(
        catalog: Arc<dyn Catalog>,
        ident: &TableIdent,
        creation: TableCreation,
    ) -> Result<Self> {
        Transaction::new(&Self::stage(catalog, ident, creation).await?).commit().await
    }

    /// A new table that files can be written for, but that nobody else sees until its first commit.
    ///
    /// A REST server that cannot stage shows it empty meanwhile. See [`abandon`](Self::abandon).
    pub async fn stage(
        catalog: Arc<dyn Catalog>,
        ident: &TableIdent,
        creation: TableCreation,
    ) -> Result<Self> {
        let is_placed = creation.location().is_some();
        let state = catalog.stage_table(ident, creation).await?;
        let mut checked = check_apart(&state.storage, None, &state.metadata).await;
        if is_placed && checked.is_ok() {
            checked = check_vacant(&state.storage, &state.metadata, &Default::default()).await;
        }
        if checked.is_err() {
            state.abandon().await;
        }
        checked.map(|()| Self::of_catalog(state, catalog, ident))
    }
}
