//! What is known of each server from the requests so far.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Failures further apart than this belong to different outages.
const OUTAGE_GAP: Duration = Duration::from_secs(30);
const MAX_DOUBLINGS: u32 = 3;

/// By host and port.
#[derive(Debug, Default)]
pub(in crate::storage) struct Servers(Mutex<HashMap<String, Arc<Health>>>);

impl Servers {
    pub(in crate::storage) fn get(&self, authority: &str) -> Arc<Health> {
        Arc::clone(self.0.lock().entry(authority.to_owned()).or_default())
    }
}

#[derive(Debug, Default)]
pub(in crate::storage) struct Health {
    has_answered: AtomicBool,
    /// The first and the latest of the failures since the last success.
    outage: Mutex<Option<(Instant, Instant)>>,
    slow_uploads: AtomicU32,
}

impl Health {
    /// A server that never has is more likely a wrong address than an outage.
    pub(in crate::storage) fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub(in crate::storage) fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
    }

    pub(in crate::storage) fn note_success(&self) {
        *self.outage.lock() = None;
    }

    /// Returns how long the server has been failing.
    pub(in crate::storage) fn note_failure(&self) -> Duration {
        let (mut outage, now) = (self.outage.lock(), Instant::now());
        let start = outage.filter(|(_, latest)| now - *latest < OUTAGE_GAP).map_or(now, |it| it.0);
        *outage = Some((start, now));
        now - start
    }

    /// An upload shows no progress, so one that timed out may only have been slow. Later ones get twice as long.
    pub(super) fn note_slow_upload(&self, allowance: u32) {
        self.slow_uploads.fetch_max((allowance.ilog2() + 1).min(MAX_DOUBLINGS), Ordering::Relaxed);
    }

    /// How many times the usual time an upload gets.
    pub(super) fn upload_allowance(&self) -> u32 {
        1 << self.slow_uploads.load(Ordering::Relaxed)
    }
}
