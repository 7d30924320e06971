//! Counting the catalogs that hold a table, so that none deletes files which another still reads.
//!
//! The catalog that created a table leaves no marker. Each `register_table` adds one, unless the table
//! had been dropped, and each `DROP TABLE` takes one away. With none to take, the drop leaves a tombstone.

use itertools::Itertools;
use uuid::Uuid;

use super::{MARKER_PREFIX, Markers};
use crate::storage::{FileInfo, file_name, parent};
use crate::table::{FileName, TableState, metadata_files};
use crate::{Error, Result, Table};

impl Markers {
    fn registrations_prefix(&self) -> String {
        format!("{}/{MARKER_PREFIX}registrations/{}-", self.folder, self.table)
    }

    async fn registrations(&self) -> Result<Vec<FileInfo>> {
        let prefix = self.registrations_prefix();
        let files = self
            .storage
            .or_unlisted(self.storage.children(parent(&prefix)).await)?
            .files
            .into_iter();
        Ok(files.filter(|file| file.location.starts_with(&prefix)).collect())
    }

    /// Counts one more catalog, and then runs `register`, which adds the table to it as `name`.
    pub(crate) async fn registering(
        &self,
        name: &str,
        register: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let marker = format!("{}{}", self.registrations_prefix(), Uuid::new_v4());
        let is_counted = async {
            if self.is_dropped().await? {
                return Ok(false);
            }
            self.storage.put(&marker, name.to_owned().into()).await.map(|()| true)
        };
        let outcome = match is_counted.await {
            Ok(false) => return register.await,
            // Whoever may not write to a table cannot delete its files either.
            Err(error) if error.is_denied() => return register.await,
            Ok(true) => register.await,
            Err(error) => Err(error),
        };
        if !matches!(outcome, Ok(()) | Err(Error::CommitUnknown(_))) {
            self.storage.discard(&marker).await;
        }
        outcome
    }

    /// Closes the folder if the version that has been registered, `state`, is not the latest there.
    pub(crate) async fn note_registered(&self, state: &TableState) -> Result<()> {
        let files = metadata_files(&self.storage, &self.folder).await?;
        let Some(own) = files.iter().find(|file| is_file_of(state, file)) else { return Ok(()) };
        let version = |file: &FileInfo| FileName::of(&file.location)?.version();
        let is_later =
            |file: &FileInfo| version(file) > version(own) && file.modified_ms >= own.modified_ms;
        if files.iter().any(is_later) { self.mark_forked().await } else { Ok(()) }
    }

    /// Counts one catalog less, after the table has been dropped from it at the version `state`.
    pub(crate) async fn note_drop(&self, state: &TableState) -> Result<()> {
        let registrations = self.registrations().await?;
        let Some(marker) = registrations.first() else { return self.mark_dropped().await };
        // What this catalog committed while both held the table is unknown to the other.
        let files = metadata_files(&self.storage, &self.folder).await?;
        if files.iter().any(|file| is_file_of(state, file) && file.modified_ms > marker.modified_ms)
        {
            self.mark_forked().await?;
        }
        self.storage.delete(&marker.location).await
    }
}

fn is_file_of(state: &TableState, file: &FileInfo) -> bool {
    state.metadata_file().map(file_name) == Some(file_name(&file.location))
}

/// Also looks in the table's earlier metadata folders, from which an older version may have been registered.
async fn registrations(table: &Table) -> Result<Vec<String>> {
    let (metadata, own) = (table.metadata(), table.metadata_folder());
    let usual = format!("{}/metadata", metadata.location().trim_end_matches('/'));
    let logged = metadata.metadata_log.iter().map(|entry| parent(&entry.metadata_file));
    let folders: Vec<_> = [own.as_str(), &usual].into_iter().chain(logged).unique().collect();
    let mut found = Vec::new();
    for folder in folders {
        match Markers::at(table.storage(), folder, metadata).registrations().await {
            Ok(markers) => found.extend(markers.into_iter().map(|marker| marker.location)),
            Err(error) if folder == own => return Err(error),
            // Credentials for a former location may be gone.
            Err(_) => {}
        }
    }
    Ok(found)
}

/// Refuses `action` on the table called `name` while a second catalog may hold it.
pub(crate) async fn check_unshared(table: &Table, name: &str, action: &str) -> Result<()> {
    if registrations(table).await?.is_empty() {
        return Ok(());
    }
    Err(Error::SharedFiles(format!(
        "cannot {action}: since register_table, another catalog may hold {name} too and need its files. \
         DROP it there without PURGE or, if no other catalog uses it, CALL system.claim_files on it"
    )))
}

/// Declares that no other catalog uses a table, so that this one may delete its files again.
///
/// Returns how many other registrations were on record.
pub async fn claim_files(table: &Table) -> Result<usize> {
    table.check_no_transaction("claim files")?;
    table.check_writable()?;
    let markers = registrations(table).await?;
    let count = markers.iter().map(|marker| crate::storage::canonical(marker)).unique().count();
    table.storage().delete_all(markers).await?;
    Ok(count)
}
