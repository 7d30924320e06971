//! Lets unattended compaction commit between this process's writers.
//!
//! Commits are right without it. But a table that is changed all the time would never be compacted, and a compaction that
//! landed in the middle of a transaction would fail it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use iceberg_core::Table;
use iceberg_core::uuid::Uuid;
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// New writers wait behind a compaction that waits, so it soon gives up.
const PATIENCE: Duration = Duration::from_millis(500);

static TABLES: Mutex<BTreeMap<Uuid, Weak<RwLock<()>>>> = Mutex::new(BTreeMap::new());

/// Any number of writers can have one at once.
pub(crate) type Turn = OwnedRwLockReadGuard<()>;

fn lock_of(table: &Table) -> Arc<RwLock<()>> {
    let mut tables = TABLES.lock();
    tables.retain(|_, lock| lock.strong_count() > 0);
    let known = tables.entry(table.metadata().uuid()).or_default();
    known.upgrade().unwrap_or_else(|| {
        let lock = Arc::default();
        *known = Arc::downgrade(&lock);
        lock
    })
}

/// For a statement that may delete rows of the table's files.
pub(super) async fn of_writer(table: &Table) -> Turn {
    lock_of(table).read_owned().await
}

/// `None` if writers are at work for too long.
pub(crate) async fn between_writers(table: &Table) -> Option<OwnedRwLockWriteGuard<()>> {
    tokio::time::timeout(PATIENCE, lock_of(table).write_owned()).await.ok()
}
