//! The files of a test's folder.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Every file under a folder, at any depth.
pub fn files_under(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { [path].into() })
        .collect()
}

/// Makes every file under a folder old enough for `remove_orphan_files`.
pub fn backdate(folder: &Path) {
    for file in files_under(folder) {
        let modified = file.metadata().map_or(SystemTime::now(), |file| file.modified().unwrap());
        File::open(file).unwrap().set_modified(modified - Duration::from_secs(4 * 86_400)).unwrap();
    }
}
