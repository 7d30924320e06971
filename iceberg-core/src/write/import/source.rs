//! Finding the files to import, and the partition values that their place gives them.

use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::percent_decode_str;

use crate::ownership::is_metadata_name;
use crate::storage::{FileInfo, Storage, absolute, parent};
use crate::table::{FileName, HivePartition, HiveTable};
use crate::{Error, Result};

const CONCURRENT_LISTINGS: usize = 16;

/// Where files are imported from.
#[derive(Clone, Copy, Debug)]
pub enum FileSource<'a> {
    /// A Parquet file, or a folder of them at any depth, where `column=value` folders give partition values.
    Location(&'a str),
    /// The partitions that a metastore lists, wherever they lie.
    Hive(&'a HiveTable),
}

pub(super) struct Listed {
    pub(super) location: String,
    pub(super) size: u64,
    /// Partition columns and their values, outermost first.
    pub(super) own: Vec<(String, String)>,
    /// Those of the folders above the source.
    pub(super) above: Vec<(String, String)>,
}

impl FileSource<'_> {
    /// The folder or file.
    pub fn location(&self) -> String {
        absolute(match self {
            Self::Location(location) => location,
            Self::Hive(table) => &table.location,
        })
    }

    pub(super) async fn list(&self, storage: &Storage) -> Result<Vec<Listed>> {
        let Self::Hive(table) = self else {
            let files = list_folder(storage, &self.location()).await?;
            return match files.iter().find(|file| FileName::of(&file.location).is_some()) {
                Some(Listed { location, .. }) => Err(Error::Invalid(format!(
                    "{location} is an Iceberg table's metadata. Use register_table, or delete it if a failed migration left it"
                ))),
                None => Ok(files),
            };
        };
        let listings: Vec<_> = table
            .partitions
            .iter()
            .map(|partition| list_partition(storage, table, partition))
            .collect();
        stream::iter(listings).buffered(CONCURRENT_LISTINGS).try_concat().await
    }
}

async fn list_folder(storage: &Storage, root: &str) -> Result<Vec<Listed>> {
    let files = match storage.head(root).await {
        Ok(file) => vec![file],
        Err(error) if error.is_missing_file() => storage.list(root).try_collect().await?,
        Err(error) => return Err(error),
    };
    let listed = files.into_iter().filter_map(|FileInfo { location, size, .. }| {
        let below =
            location.strip_prefix(root).filter(|below| !is_hidden(below) && !is_manifest(below))?;
        let (own, mut above) = (folder_values(below), folder_values(&location));
        above.truncate(above.len() - own.len());
        Some(Listed { location, size, own, above })
    });
    Ok(listed.collect())
}

/// A migration that failed may have left some, which must not be in the way of the next.
fn is_manifest(below: &str) -> bool {
    parent(below) == "/metadata" && below.ends_with(".avro") && is_metadata_name(below)
}

async fn list_partition(
    storage: &Storage,
    table: &HiveTable,
    partition: &HivePartition,
) -> Result<Vec<Listed>> {
    let names = table.partition_columns.iter().map(|column| column.name.clone());
    let (root, own): (_, Vec<_>) =
        (absolute(&partition.location), names.zip(partition.values.iter().cloned()).collect());
    let (mut files, mut listed) = (storage.list(&root), Vec::new());
    while let Some(FileInfo { location, size, .. }) = files.try_next().await? {
        let below = location.strip_prefix(&root).unwrap_or_default();
        if is_hidden(below) || is_manifest(below) || size == 0 {
            continue;
        }
        // Whether Hive reads other folders depends on its settings.
        if below
            .rsplit('/')
            .skip(1)
            .any(|folder| !folder.is_empty() && !folder.starts_with("HIVE_UNION_SUBDIR_"))
        {
            return Err(Error::Invalid(format!(
                "cannot tell whether {location}, which lies in a folder of its own, belongs to {}",
                table.name
            )));
        }
        listed.push(Listed { location, size, own: own.clone(), above: Vec::new() });
    }
    Ok(listed)
}

/// Markers, checksums and the leftovers of failed jobs.
fn is_hidden(path: &str) -> bool {
    path.split('/').any(|name| name.starts_with(['.', '_']) && !name.contains('='))
}

fn folder_values(path: &str) -> Vec<(String, String)> {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    folders
        .filter_map(|folder| folder.split_once('='))
        .map(|(name, value)| (decoded(name), decoded(value)))
        .collect()
}
