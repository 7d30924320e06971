//! What local disk needs beyond an object store's calls: syncing, and real folders.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};

use super::client::failure;
use super::{FileInfo, file_name, local_path};
use crate::{Error, Result};

/// A local file about to be written, and the folders whose entries that will change.
pub(super) struct PendingSync(Vec<PathBuf>);

impl PendingSync {
    pub(super) fn before_writing(location: &str) -> Self {
        let Some(file) = local_path(location).and_then(|path| std::path::absolute(path).ok())
        else {
            return Self(Vec::new());
        };
        let new_folders = file.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        Self(file.ancestors().take(new_folders + 2).map(Path::to_owned).collect())
    }

    /// Makes the file and its name survive a power cut.
    pub(super) async fn run(self) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let sync_all = move || {
            self.0.iter().try_for_each(|path| {
                sync(path).map_err(|cause| {
                    Error::storage(&path.to_string_lossy(), failure("local", cause))
                })
            })
        };
        tokio::task::spawn_blocking(sync_all).await?
    }
}

fn sync(path: &Path) -> io::Result<()> {
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some file systems cannot sync a folder.
        Err(error)
            if path.is_dir()
                && matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

/// Returns whether `folder` itself is gone.
pub(super) fn remove_empty_folders(folder: &Path) -> bool {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_empty_folders(&entry.path());
        }
    }
    fs::remove_dir(folder).is_ok()
}

/// The local store writes `NAME#1` and renames it. It neither lists nor deletes such a file.
pub(super) fn is_unfinished(location: &str) -> bool {
    let number = file_name(location).split_once('#').map(|(_, number)| number);
    number.is_some_and(|number| !number.is_empty() && number.bytes().all(|c| c.is_ascii_digit()))
}

/// The name that a file has, or would have had if it is unfinished.
pub(crate) fn finished_name(location: &str) -> &str {
    let name = file_name(location);
    // On HDFS a draft is `.NAME.tmp.1`.
    if let Some((name, number)) = name.strip_prefix('.').and_then(|name| name.rsplit_once(".tmp."))
        && number.parse::<u64>().is_ok()
    {
        return finished_name(name);
    }
    name.split_once('#').filter(|_| is_unfinished(name)).map_or(name, |(name, _)| name)
}

/// The unfinished files under `folder`, whose location is `location`. It follows no link.
pub(super) fn unfinished_uploads(folder: &Path, location: &str) -> Vec<FileInfo> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let location = format!("{location}/{}", entry.file_name().to_string_lossy());
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(unfinished_uploads(&entry.path(), &location));
        } else if is_unfinished(&location)
            && let Ok(details) = entry.metadata()
            && let Ok(modified) = details.modified()
        {
            let modified_ms = DateTime::<Utc>::from(modified).timestamp_millis();
            found.push(FileInfo { location, size: details.len(), modified_ms });
        }
    }
    found
}

pub(super) async fn remove_file(path: PathBuf) -> object_store::Result<()> {
    match tokio::fs::remove_file(path).await {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(failure("local", cause)),
        _ => Ok(()),
    }
}
