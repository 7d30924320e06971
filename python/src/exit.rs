//! Keeping the engine's threads out of Python while it exits.
//!
//! Python ends a thread that asks for the GIL then, and that aborts the process if PyArrow's frames are on its stack.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use iceberg_datafusion::arrow::error::ArrowError;
use parking_lot::RwLock;
use pyo3::prelude::*;

use crate::runtime;

/// A stream may wait for ever for its next batch.
const WAIT_FOR_READS: Duration = Duration::from_secs(5);
/// A daemon thread may keep the engine busy for ever.
const WAIT_FOR_TASKS: Duration = Duration::from_secs(1);

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
/// Shared by the calls that may be inside Python.
static CALLS: RwLock<()> = RwLock::new(());

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let stop = wrap_pyfunction!(stop_streams, module)?;
    module.py().import("atexit")?.call_method1("register", (stop,)).map(drop)
}

/// Lets the calls that are under way end, and no other begin.
#[pyfunction]
fn stop_streams(py: Python<'_>) {
    HAS_BEGUN.store(true, Ordering::SeqCst);
    py.detach(|| {
        drop(CALLS.try_write_for(WAIT_FOR_READS));
        // The tasks of a statement that ended early are still freeing its batches, which can take the GIL too.
        let deadline = Instant::now() + WAIT_FOR_TASKS;
        while !runtime::is_idle() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}

fn has_begun() -> bool {
    HAS_BEGUN.load(Ordering::SeqCst)
}

/// A stream or batches that Python's code may produce or free, for any thread to read and drop.
pub(crate) struct UntilExit<I>(Option<I>);

impl<I> UntilExit<I> {
    pub(crate) fn new(value: I) -> Self {
        Self(Some(value))
    }
}

impl<T, I: Iterator<Item = Result<T, ArrowError>>> Iterator for UntilExit<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<Self::Item> {
        let _call = CALLS.read_recursive();
        if !has_begun() {
            let batch = self.0.as_mut()?.next();
            if !has_begun() {
                return batch;
            }
        }
        // To end the stream quietly would lose rows.
        Some(Err(ArrowError::ExternalError("a stream cannot be read while Python exits".into())))
    }
}

impl<I> Drop for UntilExit<I> {
    fn drop(&mut self) {
        let _call = CALLS.read_recursive();
        match has_begun() {
            true => std::mem::forget(self.0.take()),
            false => self.0 = None,
        }
    }
}
