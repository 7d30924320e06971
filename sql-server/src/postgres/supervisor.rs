//! Runs a connection's work, and stops it on a cancel request, a timeout, a lost client or a shutdown.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use iceberg_core::catalog::CommitGate;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use tokio::task::JoinError;
use tokio::time::{Instant, sleep_until, timeout};

use super::Port;
use super::error::{PgError, Result, code};
use super::wire::Wire;
use crate::Shared;
use crate::lanes::Turn;

/// How often an interrupted statement is asked whether its commit has failed, so that it can still be stopped.
const COMMIT_POLL: Duration = Duration::from_millis(10);

/// Each connection's secret and signal, by its number.
#[derive(Default)]
pub(super) struct CancelKeys(Mutex<Keys>);

#[derive(Default)]
struct Keys {
    open: HashMap<i32, (i32, watch::Sender<bool>)>,
    last: i32,
}

impl CancelKeys {
    pub(super) fn cancel(&self, connection: i32, secret: Option<i32>) {
        if let Some(((known, signal), secret)) = self.0.lock().open.get(&connection).zip(secret)
            && known.ct_eq(&secret).into()
        {
            signal.send_replace(true);
        }
    }

    fn add(&self, secret: i32, signal: watch::Sender<bool>) -> i32 {
        let mut keys = self.0.lock();
        loop {
            keys.last = keys.last % i32::MAX + 1;
            let number = keys.last;
            if let Entry::Vacant(free) = keys.open.entry(number) {
                free.insert((secret, signal));
                return number;
            }
        }
    }
}

pub(super) struct Supervisor<'a> {
    pub(super) wire: &'a mut Wire,
    /// The connection's number, which clients know as a process id.
    pub(super) id: i32,
    pub(super) secret: i32,
    pub(super) gate: CommitGate,
    alarms: Alarms<'a>,
    turn: Option<Turn>,
}

struct Alarms<'a> {
    port: &'a Port,
    cancelled: watch::Sender<bool>,
    /// When the running statement must end, and how long it was given.
    deadline: Option<(Instant, Duration)>,
}

impl Alarms<'_> {
    async fn ring(&self) -> PgError {
        let mut cancelled = self.cancelled.subscribe();
        let (deadline, limit) = self.deadline.unwrap_or((Instant::now(), Duration::ZERO));
        tokio::select! {
            biased;
            () = self.port.server.closing.cancelled() => PgError::shutdown(),
            _ = cancelled.wait_for(|is_cancelled| *is_cancelled) => {
                PgError::new(code::CANCELLED, "the statement was cancelled by its client")
            }
            () = sleep_until(deadline), if self.deadline.is_some() => {
                PgError::new(code::CANCELLED, format!("the statement was cancelled after {limit:?} (statement timeout)"))
            }
        }
    }

    async fn unless_rung<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            cause = self.ring() => Err(cause),
            outcome = work => outcome,
        }
    }
}

impl<'a> Supervisor<'a> {
    pub(super) fn new(port: &'a Port, wire: &'a mut Wire) -> Self {
        let (secret, cancelled) = (rand::random(), watch::Sender::new(false));
        let id = port.cancel_keys.add(secret, cancelled.clone());
        Self {
            wire,
            id,
            secret,
            gate: CommitGate::default(),
            alarms: Alarms { port, cancelled, deadline: None },
            turn: None,
        }
    }

    pub(super) fn server(&self) -> &'a Shared {
        &self.alarms.port.server
    }

    /// Starts the clock, unless it runs.
    pub(super) fn start_statement(&mut self, limit: Duration) {
        self.alarms.deadline.get_or_insert_with(|| (Instant::now() + limit, limit));
    }

    pub(super) fn end_statement(&mut self) {
        (self.alarms.deadline, self.turn) = (None, None);
        self.gate.reset();
    }

    /// A request that came while nothing ran is not for the next statement.
    pub(super) fn forget_cancel(&self) {
        self.alarms.cancelled.send_replace(false);
    }

    fn turn(&mut self) -> &Turn {
        self.turn.get_or_insert_with(|| self.alarms.port.server.lanes.enter())
    }

    /// Runs work in the statement's lane. If that is interrupted, it has committed nothing.
    pub(super) async fn run<T: Send + 'static>(
        &mut self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.alarms.unless_rung(async { Ok(()) }).await?;
        let mut task = self.turn().spawn(work);
        let cause = tokio::select! {
            biased;
            outcome = &mut task => return joined(outcome),
            cause = self.alarms.ring() => cause,
            cause = self.wire.closed() => cause,
        };
        while !self.gate.close() {
            if let Ok(outcome) = timeout(COMMIT_POLL, &mut task).await {
                return joined(outcome);
            }
        }
        task.abort();
        let outcome = task.await;
        self.gate.reset();
        joined(outcome).map_err(|_| cause)
    }

    /// Runs work that must not be cut short, such as a rollback.
    pub(super) async fn finish<T: Send + 'static>(
        &mut self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        joined(self.turn().spawn(work).await)
    }

    /// Waits for the client, on the statement's time.
    pub(super) async fn on_wire<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Wire) -> Result<T>,
    ) -> Result<T> {
        self.alarms.unless_rung(work(self.wire)).await
    }
}

impl Drop for Supervisor<'_> {
    fn drop(&mut self) {
        self.alarms.port.cancel_keys.0.lock().open.remove(&self.id);
    }
}

fn joined<T>(outcome: Result<Result<T>, JoinError>) -> Result<T> {
    outcome.unwrap_or_else(|panic| {
        Err(PgError::new(
            code::INTERNAL,
            format!("this is a bug in icesql, please report it: {panic}"),
        ))
    })
}
