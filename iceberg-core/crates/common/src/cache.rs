//! A cache that is bounded in bytes, and that one pass over many items does not flush.

use std::hash::Hash;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

const EXPECTED_ITEMS: usize = 8192;

#[derive(Clone)]
struct ByBytes;

impl<K, V> Weighter<K, (V, u64)> for ByBytes {
    fn weight(&self, _: &K, (_, bytes): &(V, u64)) -> u64 {
        *bytes
    }
}

/// Values, each with the bytes that it holds.
pub struct ByteCache<K, V>(Cache<K, (V, u64), ByBytes>);

impl<K: Eq + Hash, V: Clone> ByteCache<K, V> {
    /// A cache of at most this many bytes.
    pub fn new(bytes: u64) -> Self {
        // Each shard gets a share of the budget, and a share could be smaller than one value.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(EXPECTED_ITEMS)
            .weight_capacity(bytes)
            .build();
        let (hasher, lifecycle) = (DefaultHashBuilder::default(), DefaultLifecycle::default());
        Self(match options {
            Ok(options) => Cache::with_options(options, ByBytes, hasher, lifecycle),
            Err(_) => Cache::with_weighter(EXPECTED_ITEMS, bytes, ByBytes),
        })
    }

    /// The value, if it is still held.
    pub fn get(&self, key: &K) -> Option<V> {
        self.0.get(key).map(|(value, _)| value)
    }

    /// Adds a value, which may push others out.
    pub fn insert(&self, key: K, value: V, bytes: u64) {
        self.0.insert(key, (value, bytes));
    }

    /// The bytes now held.
    pub fn used(&self) -> u64 {
        self.0.weight()
    }

    /// Changes the most bytes that it holds, which may push values out.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.set_capacity(bytes);
    }

    /// The most bytes that it holds.
    pub fn capacity(&self) -> u64 {
        self.0.capacity()
    }
}
