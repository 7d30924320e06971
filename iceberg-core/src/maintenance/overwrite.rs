//! Keeping an export from replacing a file of a table or catalog.

use std::sync::Arc;

use futures::{StreamExt, stream};

use crate::catalog::{Catalog, NAMESPACE_FILE};
use crate::ownership::imports::{enclosing_tables, first_referenced, importers};
use crate::ownership::{has_imported, is_marker, is_metadata_name, is_written_for};
use crate::storage::{Storage, canonical, file_name, local_path, parent};
use crate::table::{FileName, metadata_files};
use crate::{Error, Result, Table};

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// How Parquet, ORC, Avro and Puffin files start.
const TABLE_FILE_MAGIC: [&[u8]; 4] = [b"PAR1", b"ORC", b"Obj\x01", b"PFA1"];

/// Refuses a location that belongs to a table or catalog, however it is spelled.
///
/// Only if a file is there that could be a table's are the tables of `catalogs` searched for it.
pub async fn check_overwritable(
    storage: &Storage,
    location: &str,
    catalogs: &[Arc<dyn Catalog>],
) -> Result<()> {
    let file = canonical(location);
    let undecided = |error| {
        Error::Invalid(format!(
            "cannot tell whether a table reads {location}: {error}. Choose another name, or delete the file first"
        ))
    };
    let cause = if is_catalog_file(storage, &file).await? {
        "it belongs to a catalog or another SQLite database".to_owned()
    } else if is_in_metadata_folder(storage, &file).await? {
        "it belongs to a table's metadata".to_owned()
    } else if is_written_for(storage, &file, None).await.or_else(false_if_denied)? {
        "that is the name of a table's data file".to_owned()
    } else if let Some(table) = reader_of(storage, &file, catalogs).await.map_err(undecided)? {
        format!("it is a file of table {table}")
    } else {
        return Ok(());
    };
    Err(Error::SharedFiles(format!("cannot write {location}: {cause}. Choose another name")))
}

/// Credentials for an export may allow nothing but writing.
fn false_if_denied(error: Error) -> Result<bool> {
    if error.is_denied() || error.is_missing_file() { Ok(false) } else { Err(error) }
}

async fn starts_with(storage: &Storage, file: &str, magic: &[&[u8]]) -> Result<bool> {
    let read = async {
        let length = storage.head(file).await?.size.min(SQLITE_MAGIC.len() as u64);
        if length == 0 {
            return Ok(false);
        }
        let start = storage.read_range(file, 0..length).await?;
        Ok(magic.iter().any(|magic| start.starts_with(magic)))
    };
    read.await.or_else(false_if_denied)
}

async fn is_catalog_file(storage: &Storage, file: &str) -> Result<bool> {
    let database = ["-journal", "-wal", "-shm"].iter().find_map(|end| file.strip_suffix(end));
    let database = database.unwrap_or(file);
    Ok(file_name(file) == NAMESPACE_FILE
        || (local_path(file).is_some()
            && (file_name(database) == "catalog.db"
                || starts_with(storage, database, &[SQLITE_MAGIC]).await?)))
}

/// A new file counts too: it could pass for the table's next version.
async fn is_in_metadata_folder(storage: &Storage, file: &str) -> Result<bool> {
    if is_marker(file) {
        return Ok(true);
    }
    if !is_metadata_name(file) && FileName::of(file).is_none() && !file.ends_with(".avro") {
        return Ok(false);
    }
    let versions = metadata_files(storage, parent(file)).await;
    versions
        .map(|versions| versions.iter().any(|version| is_metadata_name(&version.location)))
        .or_else(false_if_denied)
}

/// The name of a table that reads `file`, though no known writer named it.
async fn reader_of(
    storage: &Storage,
    file: &str,
    catalogs: &[Arc<dyn Catalog>],
) -> Result<Option<String>> {
    if !starts_with(storage, file, &TABLE_FILE_MAGIC).await? {
        return Ok(None);
    }
    let files = [file.to_owned()];
    let mut tables = Vec::new();
    for catalog in catalogs {
        tables.extend(tables_with_imports(catalog).await);
    }
    // A catalog has the credentials for its tables, which `storage` may lack.
    let known: Vec<_> = tables.iter().map(|table| table.metadata().uuid.to_string()).collect();
    tables.extend(importers(storage, file, &known).await?);
    tables.extend(enclosing_tables(storage, &files).await);
    for table in tables {
        if first_referenced(&table, &files).await?.is_some() {
            return Ok(Some(table.name()));
        }
    }
    Ok(None)
}

/// Other engines' imports leave no marker. What the user may not list or load is passed over.
async fn tables_with_imports(catalog: &Arc<dyn Catalog>) -> Vec<Table> {
    let mut namespaces = catalog.list_namespaces(None).await.unwrap_or_default();
    let mut loads = Vec::new();
    while let Some(namespace) = namespaces.pop() {
        namespaces.extend(catalog.list_namespaces(Some(&namespace)).await.unwrap_or_default());
        for ident in catalog.list_tables(&namespace).await.unwrap_or_default() {
            let catalog = Arc::clone(catalog);
            loads.push(async move {
                Table::load(catalog, &ident)
                    .await
                    .ok()
                    .filter(|table| has_imported(table.metadata()))
            });
        }
    }
    let loaded: Vec<_> =
        stream::iter(loads).buffer_unordered(Table::MANIFEST_CONCURRENCY).collect().await;
    loaded.into_iter().flatten().collect()
}
