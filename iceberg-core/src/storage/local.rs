//! What local disk needs beyond an object store's calls: syncing, and real folders.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::client::failure;
use super::local_path;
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
