//! What the metadata files around a table say about who else uses its files.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use crate::ownership::check_unshared;
use crate::storage::{FileInfo, canonical, file_name, parent};
use crate::table::{FileName, read_hint, read_version};
use crate::{Error, Result, Table};

/// Each holds a whole version of the metadata in memory.
const CONCURRENT_VERSIONS: usize = 8;

/// The metadata files that a table's log does not name.
pub(super) struct UnlistedMetadata {
    /// The table, in a version that is no older than any file surveyed.
    pub(super) latest: Table,
    /// Versions that have left the log, or were never committed.
    pub(super) own: Vec<String>,
    /// Those of other tables and of views.
    pub(super) foreign: Vec<String>,
}

impl UnlistedMetadata {
    /// Reads the metadata files among `listed`, and refuses `action` if another catalog holds the table.
    pub(super) async fn read(table: &Table, listed: &[FileInfo], action: &str) -> Result<Self> {
        check_unshared(table, &table.name(), action).await?;
        let own_folder = table.metadata_folder();
        let hint = table.storage().or_unlisted(read_hint(table.storage(), &own_folder).await)?;
        let latest = table.refresh().await?;
        let ours = latest.metadata();
        if ours.uuid != table.metadata().uuid {
            return Err(Error::Conflict(format!(
                "{} has been dropped and created again",
                table.name()
            )));
        }
        let logged = ours.metadata_log.iter().map(|entry| entry.metadata_file.as_str());
        let logged: HashSet<_> = logged.chain(latest.metadata_file()).map(canonical).collect();
        let reads: Vec<_> = listed
            .iter()
            .map(|file| &file.location)
            .filter(|file| FileName::of(file).is_some() && !logged.contains(&canonical(file)))
            .map(|file| async move {
                Ok::<_, Error>((file.clone(), read_version(table.storage(), file).await?))
            })
            .collect();
        let mut reads = stream::iter(reads).buffered(CONCURRENT_VERSIONS);

        let (mut own, mut foreign) = (Vec::new(), Vec::new());
        let (mut later, mut built_upon) = (Vec::new(), HashSet::new());
        while let Some((file, metadata)) = reads.try_next().await? {
            match metadata {
                Some(other) if other.is_version_of(ours) => {
                    later.extend(
                        (other.last_updated_ms > ours.last_updated_ms).then(|| file.clone()),
                    );
                    let base = other.metadata_log.last();
                    built_upon.extend(base.map(|entry| file_name(&entry.metadata_file).to_owned()));
                    own.push(file);
                }
                // What a crash left half written.
                None if canonical(parent(&file)) == canonical(&own_folder) => {}
                _ => foreign.push(file),
            }
        }
        // A commit that failed leaves a later version too, but nothing ever refers to that.
        let is_committed = |file: &&String| {
            built_upon.contains(file_name(file))
                || FileName::stem(file) == hint.as_deref()
                || matches!(FileName::of(file), Some(FileName::Sequential(_)))
        };
        match later.iter().find(is_committed) {
            Some(file) => Err(Error::SharedFiles(format!(
                "cannot {action}: {} has later versions that were committed through another catalog, \
                 such as {file}, and they need its files",
                table.name()
            ))),
            None => Ok(Self { latest: latest.clone(), own, foreign }),
        }
    }
}
