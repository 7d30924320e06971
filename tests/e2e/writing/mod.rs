//! Statements that write. Their results in ordinary cases are in the sqllogictest files.

mod costs;
mod indirect_reads;
mod lineage;
mod misfiled;
mod rivals;
mod stock_context;
mod upkeep;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use iceberg_core::catalog::connect_with_storage;
use iceberg_datafusion::{IcebergSession, SessionOptions};
use tests::{Warehouse, Watcher, watched};

/// Each way of changing rows, as the properties of a table.
pub fn write_modes() -> Vec<String> {
    let mode = |version, mode, granularity| {
        let modes = ["delete", "update", "merge"]
            .map(|statement| format!("'write.{statement}.mode' = '{mode}'"));
        format!(
            "'format-version' = '{version}', 'write.delete.granularity' = '{granularity}', {}",
            modes.join(", ")
        )
    };
    vec![
        mode(1, "copy-on-write", "file"),
        mode(2, "copy-on-write", "file"),
        mode(2, "merge-on-read", "file"),
        mode(2, "merge-on-read", "partition"),
        mode(3, "copy-on-write", "file"),
        mode(3, "merge-on-read", "file"),
    ]
}

/// Another session on the warehouse, whose calls to storage `watcher` sees.
fn watched_session(warehouse: &Warehouse, watcher: Arc<dyn Watcher>) -> IcebergSession {
    let session = IcebergSession::new(SessionOptions::default()).unwrap();
    let folder = warehouse.path().to_str().unwrap();
    session
        .attach_catalog(
            connect_with_storage("demo", folder, Default::default(), watched(watcher)).unwrap(),
        )
        .unwrap();
    session
}

/// The data and delete files on disk that no snapshot of `t` has.
async fn strays(warehouse: &Warehouse) -> Vec<PathBuf> {
    fn files_in(folder: &Path) -> Vec<PathBuf> {
        let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
        entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
    }
    let known = warehouse.run("SELECT file_path FROM t.all_files").await;
    let mut files = files_in(&warehouse.path().join("default/t/data"));
    files.retain(|file| {
        !known.iter().any(|path| path.ends_with(file.file_name().unwrap().to_str().unwrap()))
    });
    files
}
