//! Ctrl-C.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::error::INTERRUPTED;

/// How long a statement may ignore Ctrl-C before another ends the process.
const PATIENCE: Duration = Duration::from_secs(2);

enum State {
    Idle,
    Running(oneshot::Sender<()>),
    Cancelling(Instant),
}

/// Ctrl-C cancels the running statement. With none running it ends the process, as it usually does;
/// the line editor takes the key for itself while it reads.
pub(crate) struct Interrupts(Arc<Mutex<State>>);

impl Interrupts {
    pub(crate) fn listen(runtime: &Handle) -> Self {
        let state = Arc::new(Mutex::new(State::Idle));
        let shared = Arc::clone(&state);
        runtime.spawn(async move {
            while tokio::signal::ctrl_c().await.is_ok() {
                let mut state = shared.lock();
                match std::mem::replace(&mut *state, State::Cancelling(Instant::now())) {
                    State::Running(cancel) => drop(cancel),
                    State::Cancelling(since) if since.elapsed() < PATIENCE => {
                        *state = State::Cancelling(since)
                    }
                    State::Idle | State::Cancelling(_) => std::process::exit(INTERRUPTED.into()),
                }
            }
        });
        Self(state)
    }

    /// Runs `work` to its end, or drops it on Ctrl-C.
    pub(crate) async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (cancel, cancelled) = oneshot::channel();
        *self.0.lock() = State::Running(cancel);
        let result = tokio::select! {
            biased;
            _ = cancelled => None,
            result = work => Some(result),
        };
        // A cancellation stays on record, so that a second, hasty Ctrl-C does not end the session.
        if result.is_some() {
            *self.0.lock() = State::Idle;
        }
        result
    }
}

/// A cancelled write removes its files in the background. Gives that a chance before the process ends.
pub(crate) fn await_clean_up(runtime: &Handle) {
    let started = Instant::now();
    while runtime.metrics().num_alive_tasks() > 0 && started.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(10));
    }
}
