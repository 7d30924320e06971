//! Finding a table's latest metadata in its folder, with no catalog to ask.

use std::sync::Arc;

use itertools::Itertools;

use super::{FileName, MetadataCache, TableState, read_version};
use crate::spec::TableMetadata;
use crate::storage::{FileInfo, Storage, file_name};
use crate::{Error, Result};

pub(crate) fn hint_location(metadata_folder: &str) -> String {
    format!("{metadata_folder}/version-hint.text")
}

/// A version number, or the name of a metadata file without its suffix.
pub(crate) async fn read_hint(storage: &Storage, metadata_folder: &str) -> Result<Option<String>> {
    let hint = storage.read_if_present(&hint_location(metadata_folder)).await?;
    Ok(hint.map(|hint| String::from_utf8_lossy(&hint).trim().to_owned()))
}

pub(crate) async fn metadata_files(
    storage: &Storage,
    metadata_folder: &str,
) -> Result<Vec<FileInfo>> {
    let mut files = storage.children(metadata_folder).await?.files;
    files.retain(|file| FileName::of(&file.location).is_some());
    Ok(files)
}

/// The metadata file that was written last, unless it is no table's.
pub(crate) async fn newest_version(
    storage: &Storage,
    metadata_folder: &str,
) -> Result<Option<(String, TableMetadata)>> {
    let files = metadata_files(storage, metadata_folder).await?;
    let Some(newest) = files.into_iter().max_by_key(|file| file.modified_ms) else {
        return Ok(None);
    };
    let metadata = read_version(storage, &newest.location).await?;
    Ok(metadata.map(|metadata| (newest.location, metadata)))
}

/// The highest version in a metadata folder. A version hint may be stale, so it only settles ties.
pub(crate) async fn latest_in(
    folder: &str,
    storage: &Storage,
    cache: &MetadataCache,
) -> Result<Option<TableState>> {
    let files = metadata_files(storage, folder).await?;
    // A folder table that joins a catalog starts counting again, so the two kinds of number do not compare.
    let (sequential, others): (Vec<_>, Vec<_>) = files
        .iter()
        .partition(|file| matches!(FileName::of(&file.location), Some(FileName::Sequential(_))));
    let others = others
        .into_iter()
        .filter(|file| sequential.is_empty() || version(file).is_some())
        .collect_vec();

    let mut heads: Vec<(&str, Arc<TableMetadata>)> = Vec::new();
    for kind in [sequential, others] {
        let highest = kind.into_iter().max_set_by_key(|file| version(file));
        let file = match highest[..] {
            [] => continue,
            [only] => only,
            _ => settle_tie(folder, &highest, storage).await?,
        };
        heads.push((&file.location, cache.read(storage, &file.location).await?));
    }
    let Some((file, metadata)) =
        heads.into_iter().max_by_key(|(_, metadata)| metadata.last_updated_ms())
    else {
        return Ok(None);
    };
    check_single_table(folder, &files, file, &metadata, storage).await?;
    Ok(Some(TableState::new(metadata, Some(file.to_owned()), storage.clone())))
}

fn version(file: &FileInfo) -> Option<u64> {
    FileName::of(&file.location)?.version()
}

async fn settle_tie<'a>(
    folder: &str,
    tied: &[&'a FileInfo],
    storage: &Storage,
) -> Result<&'a FileInfo> {
    let hint = read_hint(storage, folder).await?;
    let hinted = tied.iter().find(|file| FileName::stem(&file.location) == hint.as_deref());
    hinted.copied().ok_or_else(|| {
        let names = tied.iter().map(|file| file_name(&file.location)).sorted().join(", ");
        Error::Invalid(format!(
            "cannot tell the current version in {folder}: open one of {names} instead"
        ))
    })
}

/// A second table in the folder shows at the lowest version or as the newest file, so only those are read.
async fn check_single_table(
    folder: &str,
    files: &[FileInfo],
    latest_file: &str,
    latest: &TableMetadata,
    storage: &Storage,
) -> Result<()> {
    let is_known = |file: &str| {
        file == latest_file
            || latest
                .metadata_log()
                .iter()
                .any(|entry| file_name(&entry.metadata_file) == file_name(file))
    };
    let lowest =
        files.iter().filter(|file| version(file).is_some()).min_set_by_key(|file| version(file));
    let newest = files.iter().max_by_key(|file| file.modified_ms);
    let suspects =
        lowest.into_iter().chain(newest).map(|file| file.location.as_str()).unique().collect_vec();
    for file in suspects {
        if is_known(file) {
            continue;
        }
        // An old file that is gone or damaged says nothing about the latest.
        let Some(other) = read_version(storage, file).await? else { continue };
        if other.uuid() != latest.uuid() && !other.uuid().is_nil() {
            return Err(Error::Invalid(format!(
                "{folder} holds the metadata of more than one table ({} and {} differ in UUID): \
                 open the metadata file that you mean instead",
                file_name(latest_file),
                file_name(file),
            )));
        }
    }
    Ok(())
}
