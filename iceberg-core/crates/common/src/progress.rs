//! How far a long operation has come, for a progress bar.
//!
//! Work counts its steps in a [`Stage`]. Whoever awaits it under [`Meter::watch`] can read them from
//! another task, so no signature in between has to pass anything along.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;

tokio::task_local! {
    static METER: Meter;
}

#[derive(Debug, Default)]
struct Count {
    what: &'static str,
    done: AtomicU64,
    total: Option<u64>,
}

/// One part of an operation. It lasts as long as any of its clones. Nobody watches the default one.
#[derive(Clone, Debug, Default)]
pub struct Stage(Arc<Count>);

impl Stage {
    /// Begins a stage under the meter that watches this task, if any. `what` reads as in `files checked`.
    pub fn begin(what: &'static str, total: Option<u64>) -> Self {
        let count = Arc::new(Count { what, done: AtomicU64::new(0), total });
        if let Ok(meter) = METER.try_with(Meter::clone) {
            let mut stages = meter.0.lock();
            stages.retain(|stage| stage.strong_count() > 0);
            stages.push(Arc::downgrade(&count));
        }
        Self(count)
    }

    /// Counts steps as done.
    pub fn advance(&self, steps: usize) {
        self.0.done.fetch_add(steps as u64, Ordering::Relaxed);
    }
}

/// Makes a stage of a stream, with a step for each item.
pub fn counted<'a, T: 'a>(
    what: &'static str,
    items: impl Stream<Item = T> + Send + 'a,
) -> BoxStream<'a, T> {
    let stage = Stage::begin(what, items.size_hint().1.map(|total| total as u64));
    items.inspect(move |_| stage.advance(1)).boxed()
}

/// Keeps work that is handed to a blocking thread under this task's meter.
pub fn inherit<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let meter = METER.try_with(Meter::clone).unwrap_or_default();
    move || METER.sync_scope(meter, work)
}

/// The state of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// What it counts.
    pub what: &'static str,
    /// The steps so far.
    pub done: u64,
    /// All its steps, if they are known.
    pub total: Option<u64>,
}

/// The stages of one operation, oldest first. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Mutex<Vec<Weak<Count>>>>);

impl Meter {
    /// Runs work, and takes note of the stages that it begins on this task.
    pub fn watch<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        METER.scope(self.clone(), work)
    }

    /// The outermost stage that has made a step and has more to make.
    pub fn reading(&self) -> Option<Reading> {
        let stages = self.0.lock();
        let mut readings = stages.iter().filter_map(Weak::upgrade).map(|stage| Reading {
            what: stage.what,
            done: stage.done.load(Ordering::Relaxed),
            total: stage.total,
        });
        readings.find(|reading| (1..reading.total.unwrap_or(u64::MAX)).contains(&reading.done))
    }
}
