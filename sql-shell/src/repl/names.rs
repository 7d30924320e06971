//! The names that Tab offers. They load in the background, so that typing never waits for a catalog.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg_datafusion::IcebergSession;
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;

/// Long enough for a local catalog to answer the first Tab, and too short to feel.
const GRACE: Duration = Duration::from_millis(50);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Tables,
    Columns(String),
}

#[derive(Default)]
struct Entry {
    names: Vec<String>,
    is_fresh: bool,
    is_loading: bool,
}

#[derive(Clone)]
pub(super) struct Names {
    session: IcebergSession,
    runtime: Handle,
    entries: Arc<Mutex<HashMap<Key, Entry>>>,
    loaded: Arc<Condvar>,
}

impl Names {
    pub(super) fn new(session: IcebergSession, runtime: Handle) -> Self {
        Self { session, runtime, entries: Arc::default(), loaded: Arc::default() }
    }

    /// After a statement, any name may have changed. The old ones serve until new ones have loaded.
    pub(super) fn expire(&self) {
        self.entries.lock().values_mut().for_each(|entry| entry.is_fresh = false);
    }

    /// Starts loading what a Tab in this statement would need.
    pub(super) fn prepare<'a>(&self, tables: impl Iterator<Item = &'a str>) {
        self.load(&Key::Tables);
        tables.for_each(|table| self.load(&Key::Columns(table.to_owned())));
    }

    /// For the names that need no catalog's answer.
    pub(super) fn session(&self) -> &IcebergSession {
        &self.session
    }

    pub(super) fn tables(&self) -> Vec<String> {
        self.get(&Key::Tables)
    }

    pub(super) fn columns(&self, table: &str) -> Vec<String> {
        self.get(&Key::Columns(table.to_owned()))
    }

    fn get(&self, key: &Key) -> Vec<String> {
        self.load(key);
        let mut entries = self.entries.lock();
        self.loaded.wait_while_for(
            &mut entries,
            |entries| entries.get(key).is_some_and(|entry| entry.is_loading),
            GRACE,
        );
        entries.get(key).map(|entry| entry.names.clone()).unwrap_or_default()
    }

    fn load(&self, key: &Key) {
        let mut entries = self.entries.lock();
        let entry = entries.entry(key.clone()).or_default();
        if entry.is_fresh || entry.is_loading {
            return;
        }
        (entry.is_fresh, entry.is_loading) = (true, true);
        let (this, key) = (self.clone(), key.clone());
        self.runtime.spawn(async move {
            let names = this.fetch(&key).await;
            let mut entries = this.entries.lock();
            let entry = entries.entry(key).or_default();
            (entry.names, entry.is_loading) = (names, false);
            this.loaded.notify_all();
        });
    }

    /// A failure offers nothing. The statement, once run, will tell the cause.
    fn fetch<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Vec<String>> {
        match key {
            Key::Tables => self.session.table_names().map(Result::unwrap_or_default).boxed(),
            Key::Columns(table) => {
                self.session.column_names(table).map(Result::unwrap_or_default).boxed()
            }
        }
    }
}
