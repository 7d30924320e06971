//! A cache of what was read from files. It is bounded in bytes, and one pass over many items does not flush it.
//!
//! A table that changes often replaces its files all the time. So that their remains do not fill every cache, whoever
//! deletes files calls [`forget_files`].

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

const EXPECTED_ITEMS: usize = 8192;
/// The cache's links and hash table, and the headers of a few allocations.
const BOOKKEEPING_BYTES: usize = 128;
/// A sweep visits every entry. A large cache waits for enough deleted files that each pays for only this many.
const ENTRIES_PER_DELETED_FILE: usize = 1024;

/// Every cache of the process, as any of them may hold a file that is deleted.
static CACHES: Mutex<Vec<Weak<dyn Forget>>> = Mutex::new(Vec::new());

/// A key that names the file that its value came from.
pub trait FromFile {
    /// Where the file is.
    fn location(&self) -> &str;
}

impl<K: FromFile, Part> FromFile for (K, Part) {
    fn location(&self) -> &str {
        self.0.location()
    }
}

/// Values, each with the bytes that it holds.
pub struct ByteCache<K, V>(Arc<Shared<K, V>>);

struct Shared<K, V> {
    entries: Cache<K, Entry<V>, ByBytes>,
    /// Files that were deleted since the last sweep.
    deleted: Mutex<HashSet<FileHash>>,
}

#[derive(Clone)]
struct Entry<V> {
    value: V,
    bytes: u64,
    file: FileHash,
}

/// A collision only costs a read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileHash(u64);

impl FileHash {
    fn of(location: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(location))
    }
}

#[derive(Clone)]
struct ByBytes;

impl<K, V> Weighter<K, Entry<V>> for ByBytes {
    fn weight(&self, _: &K, entry: &Entry<V>) -> u64 {
        entry.bytes
    }
}

impl<K, V> ByteCache<K, V>
where
    K: FromFile + Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// A cache of at most this many bytes.
    pub fn new(bytes: u64) -> Self {
        // Each shard gets a share of the budget, and a share could be smaller than one value.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(EXPECTED_ITEMS)
            .weight_capacity(bytes)
            .build();
        let (hasher, lifecycle) = (DefaultHashBuilder::default(), DefaultLifecycle::default());
        let entries = match options {
            Ok(options) => Cache::with_options(options, ByBytes, hasher, lifecycle),
            Err(_) => Cache::with_weighter(EXPECTED_ITEMS, bytes, ByBytes),
        };
        let shared = Arc::new(Shared { entries, deleted: Mutex::default() });
        let mut caches = CACHES.lock();
        caches.retain(|cache| cache.strong_count() > 0);
        caches.push(Arc::<Shared<K, V>>::downgrade(&shared));
        Self(shared)
    }

    /// The value, if it is still held.
    pub fn get(&self, key: &K) -> Option<V> {
        self.0.entries.get(key).map(|entry| entry.value)
    }

    /// Adds a value that holds this many bytes, which may push others out.
    pub fn insert(&self, key: K, value: V, bytes: u64) {
        let overhead = size_of::<(K, Entry<V>)>() + key.location().len() + BOOKKEEPING_BYTES;
        let (bytes, file) = (bytes + overhead as u64, FileHash::of(key.location()));
        self.0.entries.insert(key, Entry { value, bytes, file });
    }

    /// The bytes now held.
    pub fn used(&self) -> u64 {
        self.0.entries.weight()
    }

    /// Changes the most bytes that it holds, which may push values out.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.entries.set_capacity(bytes);
    }

    /// The most bytes that it holds.
    pub fn capacity(&self) -> u64 {
        self.0.entries.capacity()
    }
}

/// Makes every cache drop what it holds of these files.
pub fn forget_files(locations: impl IntoIterator<Item = impl AsRef<str>>) {
    let files: Vec<_> = locations.into_iter().map(|file| FileHash::of(file.as_ref())).collect();
    all_caches().iter().for_each(|cache| cache.forget_files(&files));
}

/// Makes every cache drop what it holds of the files under a folder.
pub fn forget_folder(folder: &str) {
    let prefix = format!("{}/", folder.trim_end_matches('/'));
    all_caches().iter().for_each(|cache| cache.forget_prefix(&prefix));
}

fn all_caches() -> Vec<Arc<dyn Forget>> {
    CACHES.lock().iter().filter_map(Weak::upgrade).collect()
}

trait Forget: Send + Sync {
    fn forget_files(&self, files: &[FileHash]);
    fn forget_prefix(&self, prefix: &str);
}

impl<K, V> Forget for Shared<K, V>
where
    K: FromFile + Eq + Hash + Send + Sync,
    V: Clone + Send + Sync,
{
    fn forget_files(&self, files: &[FileHash]) {
        let mut pending = self.deleted.lock();
        pending.extend(files);
        if pending.len() * ENTRIES_PER_DELETED_FILE >= self.entries.len() {
            let deleted = std::mem::take(&mut *pending);
            drop(pending);
            self.entries.retain(|_, entry| !deleted.contains(&entry.file));
        }
    }

    fn forget_prefix(&self, prefix: &str) {
        self.entries.retain(|key, _| !key.location().starts_with(prefix));
    }
}
