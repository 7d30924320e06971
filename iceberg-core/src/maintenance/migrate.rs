//! Making an Iceberg table of files that are there already.

use std::sync::Arc;

use crate::commit::{TableCreation, format_version, keys};
use crate::ident::TableIdent;
use crate::spec::{FormatVersion, Properties};
use crate::storage::{canonical, is_inside};
use crate::table::{Catalog, HiveTable};
use crate::write::{FileSource, Import, add_files, describe_source};
use crate::{Error, Result, Table};

/// A table to make of a source's files.
#[derive(Debug)]
pub struct Migration {
    /// Its catalog.
    pub catalog: Arc<dyn Catalog>,
    /// Its name.
    pub name: TableIdent,
    /// Its properties, beside the source's.
    pub properties: Properties,
    /// How many footers to read at once.
    pub parallelism: usize,
    /// Whether a file that is deleted meanwhile is passed over.
    pub ignore_missing: bool,
}

impl Migration {
    /// Makes a table that reads the source's files, and leaves the source as it is. Returns how many files it has.
    pub async fn snapshot(
        mut self,
        source: FileSource<'_>,
        location: Option<&str>,
    ) -> Result<usize> {
        let home = canonical(&source.location());
        if location.map(canonical).is_some_and(|asked| asked == home || is_inside(&asked, &home)) {
            return Err(Error::invalid(
                "the location of a snapshot must lie outside its source, which would read its files",
            ));
        }
        self.properties.extend([
            (keys::GC_ENABLED.into(), "false".into()),
            ("snapshot".into(), "true".into()),
        ]);
        self.create(source, location).await
    }

    /// Makes the source's folder that of the table.
    pub async fn migrate_folder(mut self, source: FileSource<'_>) -> Result<usize> {
        self.properties.insert("migrated".into(), "true".into());
        if self.catalog.storage().await?.head(&source.location()).await.is_ok() {
            return Err(Error::Invalid(format!(
                "{} is a file, and a table needs a folder",
                source.location()
            )));
        }
        self.create(source, Some(&source.location())).await
    }

    /// Replaces the Hive table of the same name, which goes on as `backup` unless `drop_backup` is set.
    pub async fn migrate_hive(
        self,
        table: &HiveTable,
        backup: &TableIdent,
        drop_backup: bool,
    ) -> Result<usize> {
        if table.is_bucketed {
            return Err(Error::Unsupported(format!(
                "migrating {}, whose buckets would be lost,",
                self.name
            )));
        }
        let (catalog, name) = (Arc::clone(&self.catalog), self.name.clone());
        // Once it has another name, no writer adds a partition or file that would be missed.
        catalog.rename_hive_table(&name, Some(backup)).await?;
        let migrated = async {
            let table = catalog.load_hive_table(backup).await?;
            let table = table
                .ok_or_else(|| Error::Conflict(format!("another writer has dropped {backup}")))?;
            self.migrate_folder(FileSource::Hive(&table)).await
        };
        match migrated.await {
            Ok(files) if drop_backup => {
                catalog
                    .rename_hive_table(backup, None)
                    .await
                    .map_err(Error::after(format!("table {name} is migrated")))?;
                Ok(files)
            }
            done @ (Ok(_) | Err(Error::CommitUnknown(_))) => done,
            Err(error) => match catalog.rename_hive_table(backup, Some(&name)).await {
                Ok(()) => Err(error),
                Err(cause) => Err(Error::Invalid(format!(
                    "{error}. The Hive table is left as {backup}: {cause}"
                ))),
            },
        }
    }

    async fn create(self, source: FileSource<'_>, location: Option<&str>) -> Result<usize> {
        let version = format_version(&self.properties)?.unwrap_or(FormatVersion::V2);
        let creation = describe_source(&self.catalog.storage().await?, source, version)
            .await?
            .with_properties(self.properties);
        let table = Table::stage(
            self.catalog,
            &self.name,
            location.into_iter().fold(creation, TableCreation::with_location),
        )
        .await?;
        let import = Import {
            source,
            partition_filter: &Default::default(),
            check_duplicates: false,
            parallelism: self.parallelism,
            ignore_missing: self.ignore_missing,
        };
        let added = add_files(&table, import).await;
        table.abandon().await;
        added.map(|files| files.len())
    }
}
