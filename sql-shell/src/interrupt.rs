//! Ctrl-C, and the signals that end the process.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use iceberg_datafusion::IcebergSession;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use crate::error::INTERRUPTED;

/// How long a statement may ignore Ctrl-C before another ends the process.
const PATIENCE: Duration = Duration::from_secs(2);

enum State {
    Idle,
    Running { _cancel: oneshot::Sender<()> },
    Cancelling(Instant),
}

impl State {
    /// False if there is nothing to cancel, or it does not stop.
    fn cancel(&mut self) -> bool {
        match self {
            // This drops the sender.
            Self::Running { .. } => *self = Self::Cancelling(Instant::now()),
            Self::Cancelling(since) if since.elapsed() < PATIENCE => {}
            Self::Idle | Self::Cancelling(_) => return false,
        }
        true
    }
}

/// Ctrl-C cancels the running statement. With none running it ends the process, as it usually does;
/// the line editor takes the key for itself while it reads.
pub(crate) struct Interrupts {
    state: Arc<Mutex<State>>,
    /// Stands for a Ctrl-C that came too late for the statement that it was meant for.
    missed: Arc<Notify>,
}

impl Interrupts {
    pub(crate) fn listen(runtime: &Handle, session: IcebergSession) -> Self {
        let state = Arc::new(Mutex::new(State::Idle));
        #[cfg(unix)]
        {
            use tokio::signal::unix::{SignalKind, signal};
            // Off a terminal, a hang-up keeps its disposition, which `nohup` may have set.
            let hang_up = std::io::stdin().is_terminal().then(SignalKind::hangup);
            let _inside = runtime.enter();
            for kind in hang_up.into_iter().chain([SignalKind::terminate()]) {
                let (Ok(mut signals), session) = (signal(kind), session.clone()) else { continue };
                runtime.spawn(async move {
                    signals.recv().await;
                    roll_back_and_exit(&session, 128 + kind.as_raw_value()).await
                });
            }
        }
        let missed = Arc::new(Notify::new());
        let (shared, late) = (Arc::clone(&state), Arc::clone(&missed));
        runtime.spawn(async move {
            loop {
                tokio::select! {
                    Ok(()) = tokio::signal::ctrl_c() => {}
                    () = late.notified() => {}
                }
                if !shared.lock().cancel() {
                    roll_back_and_exit(&session, INTERRUPTED.into()).await;
                }
            }
        });
        Self { state, missed }
    }

    /// Runs `work` to its end, or drops it on Ctrl-C.
    pub(crate) async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (cancel, cancelled) = oneshot::channel();
        *self.state.lock() = State::Running { _cancel: cancel };
        let result = tokio::select! {
            biased;
            _ = cancelled => None,
            result = work => Some(result),
        };
        // A cancellation stays on record, so that a second, hasty Ctrl-C does not end the session.
        if result.is_some() {
            let was = std::mem::replace(&mut *self.state.lock(), State::Idle);
            // A script must not go on. At a terminal the prompt is back, which is all that was asked.
            if matches!(was, State::Cancelling(_)) && !std::io::stdin().is_terminal() {
                self.missed.notify_one();
            }
        }
        result
    }
}

/// Ends at the first SIGTERM or Ctrl-C from now on. A second one ends the process.
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut interrupts, mut terminations) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupts, mut terminations) = {
        use tokio::signal::windows::{ctrl_c, ctrl_shutdown};
        (ctrl_c()?, ctrl_shutdown()?)
    };
    let (stop, stopped) = oneshot::channel::<()>();
    tokio::spawn(async move {
        let mut stop = Some(stop);
        loop {
            tokio::select! {
                _ = interrupts.recv() => {}
                _ = terminations.recv() => {}
            }
            // This drops the sender.
            if stop.take().is_none() {
                std::process::exit(INTERRUPTED.into());
            }
        }
    });
    Ok(async { drop(stopped.await) })
}

async fn roll_back_and_exit(session: &IcebergSession, status: i32) {
    drop(tokio::time::timeout(PATIENCE, session.abort_transaction()).await);
    std::process::exit(status);
}

/// A cancelled write removes its files in the background. Gives that a chance before the process ends.
pub(crate) fn await_clean_up(runtime: &Handle) {
    let started = Instant::now();
    while runtime.metrics().num_alive_tasks() > 0 && started.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(10));
    }
}
