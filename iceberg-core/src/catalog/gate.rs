//! Settles the race between cancelling a statement and its commit, so that what is called cancelled has changed nothing.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::table::Catalog;
use crate::{Error, Result};

/// What every change to some catalogs must pass. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct CommitGate(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    is_closed: bool,
    /// Changes that are under way, or may have taken effect.
    passed: usize,
}

impl CommitGate {
    /// The same catalog, whose changes pass this gate.
    pub fn guard(&self, catalog: &Arc<dyn Catalog>) -> Arc<dyn Catalog> {
        Arc::new(Gated { inner: Arc::clone(catalog), gate: self.clone() })
    }

    /// Refuses changes from now on, unless one has passed. Tells whether it does.
    pub fn close(&self) -> bool {
        let mut state = self.0.lock();
        state.is_closed = state.passed == 0;
        state.is_closed
    }

    /// For a statement of independent steps: what has passed stands, and the rest can be cancelled again.
    pub fn end_step(&self) {
        self.0.lock().passed = 0;
    }

    /// Opens it for the next statement.
    pub fn reset(&self) {
        *self.0.lock() = State::default();
    }

    /// A change that is not `lasting` holds the gate open only while it runs.
    async fn pass<T>(&self, change: impl Future<Output = Result<T>>, lasting: bool) -> Result<T> {
        match &mut *self.0.lock() {
            State { is_closed: true, .. } => {
                return Err(Error::invalid("the statement was cancelled"));
            }
            state => state.passed += 1,
        }
        let outcome = change.await;
        if !(lasting
            && matches!(outcome, Ok(_) | Err(Error::CommitUnknown(_) | Error::CleanUp { .. })))
        {
            let mut state = self.0.lock();
            state.passed = state.passed.saturating_sub(1);
        }
        outcome
    }
}

#[derive(Debug)]
struct Gated {
    inner: Arc<dyn Catalog>,
    gate: CommitGate,
}

/// `CREATE TABLE` may make the default namespace before it runs a long query, which must stay open to cancelling.
macro_rules! gated {
    ($this:ident, reads, $method:ident, $subject:tt, $call:expr) => {
        $call.await
    };
    ($this:ident, prepares, $method:ident, $subject:tt, $call:expr) => {
        $this.gate.pass($call, false).await
    };
    ($this:ident, commits, $method:ident, $subject:tt, $call:expr) => {
        $this.gate.pass($call, true).await
    };
}

delegate!(Gated, gated);
