//! Running the engine's work while Python's other threads, and its signal handlers, go on.

use std::ops::Deref;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use iceberg_datafusion::{ErrorKind, SqlError, Watcher};
use icesql_common::progress::{Meter, Reading};
use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::error::{raise, refuse};

/// How often signals are looked for, and progress is reported.
const TICK: Duration = Duration::from_millis(100);

/// With the process that started it.
static RUNTIME: OnceLock<(u32, Runtime)> = OnceLock::new();

pub(crate) fn runtime() -> PyResult<&'static Runtime> {
    let (process, runtime) = match RUNTIME.get() {
        Some(started) => started,
        None => {
            let runtime = sql_server::new_runtime()?;
            RUNTIME.get_or_init(|| (std::process::id(), runtime))
        }
    };
    // Its threads are gone there, so work would wait for ever.
    let forked = "icesql cannot run in a process that was forked after it had been used; start processes with spawn or forkserver";
    (*process == std::process::id())
        .then_some(runtime)
        .ok_or_else(|| refuse(ErrorKind::Unsupported, forked))
}

/// `None` before its first use, and in a forked process.
fn own_runtime() -> Option<&'static Runtime> {
    let (process, runtime) = RUNTIME.get()?;
    (*process == std::process::id()).then_some(runtime)
}

/// Whether no task is running or ready to run.
pub(crate) fn is_idle() -> bool {
    let Some(runtime) = own_runtime() else { return true };
    let metrics = runtime.metrics();
    let counts =
        || (0..metrics.num_workers()).map(|worker| metrics.worker_park_unpark_count(worker));
    // A parked worker's count is odd. They are read twice, as one worker may wake another in between.
    let before: Vec<_> = counts().collect();
    before.iter().all(|count| count % 2 == 1)
        && metrics.global_queue_depth() == 0
        && counts().eq(before)
}

/// A part of the engine that Python holds. It is dropped inside the runtime, which it needs to clean up after itself.
pub(crate) struct Held<T>(Option<T>);

impl<T> Held<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().unwrap_or_else(|| unreachable!("only dropping takes the value"))
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        match own_runtime() {
            Some(runtime) => {
                let _inside = runtime.enter();
                self.0 = None;
            }
            // A forked process must leave its parent's files alone.
            None => std::mem::forget(self.0.take()),
        }
    }
}

/// Who is told how far a statement has come.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub(crate) watcher: Arc<Watcher>,
    /// Takes what is counted, the count, and the total if it is known.
    pub(crate) report: Option<Arc<Py<PyAny>>>,
}

/// Waits for `work` without the GIL. Ctrl-C cancels it.
pub(crate) fn wait<T: Send + 'static>(
    py: Python<'_>,
    progress: &Progress,
    work: impl Future<Output = Result<T, SqlError>> + Send + 'static,
) -> PyResult<T> {
    let (meter, (sender, mut receiver)) = (Meter::default(), channel());
    let work = meter.watch(work);
    let task = runtime()?.spawn(async move { drop(sender.send(work.await)) });
    let mut interruption = None;
    loop {
        let outcome;
        (outcome, receiver) = py.detach(move || (receiver.recv_timeout(TICK), receiver));
        match (outcome, interruption.take()) {
            // The work is given time to stop, unless Ctrl-C comes again.
            (Err(RecvTimeoutError::Timeout), Some(cause)) => {
                interruption = py.check_signals().map(|()| Some(cause))?
            }
            (_, Some(cause)) => return Err(cause),
            (Ok(outcome), None) => return outcome.map_err(raise),
            (Err(RecvTimeoutError::Disconnected), None) => {
                return Err(refuse(
                    ErrorKind::Internal,
                    "this is a bug in icesql, please report it with the panic that was printed",
                ));
            }
            (Err(RecvTimeoutError::Timeout), None) => {
                interruption = py.check_signals().and_then(|()| progress.tell(py, &meter)).err();
                interruption.iter().for_each(|_| task.abort());
            }
        }
    }
}

impl Progress {
    fn tell(&self, py: Python<'_>, meter: &Meter) -> PyResult<()> {
        let Some(report) = &self.report else { return Ok(()) };
        let Reading { what, done, total } = meter.reading().unwrap_or_else(|| self.watcher.rows());
        report.call1(py, (what, done, total)).map(drop)
    }
}
