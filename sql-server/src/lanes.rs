//! Thread pools for statements.
//!
//! A query's tasks hold a thread for a whole batch, or a whole sort, so a short statement in the same pool would wait
//! behind each of them. It gets another pool, and the operating system then shares the cores.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio::task::JoinHandle;

use crate::new_runtime;

const MAX_LANES: usize = 4;
/// A statement that has run for this long has a lane to itself, as far as they go round.
const LONG: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub(crate) struct Lanes(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    lanes: Vec<Lane>,
    turns: u64,
}

struct Lane {
    /// Never shut down, as the connections to catalogs and stores that began here are shared.
    runtime: &'static Runtime,
    /// When each of its statements started, oldest first.
    running: BTreeMap<u64, Instant>,
}

/// A statement's place in a lane.
pub(crate) struct Turn {
    lanes: Lanes,
    lane: usize,
    number: u64,
    runtime: Handle,
}

impl Lanes {
    pub(crate) fn enter(&self) -> Turn {
        let mut state = self.0.lock();
        let age =
            |lane: &Lane| lane.running.values().next().map_or(Duration::ZERO, Instant::elapsed);
        let mut chosen = state.lanes.iter().position(|lane| age(lane) < LONG);
        if chosen.is_none()
            && state.lanes.len() < MAX_LANES
            && let Ok(runtime) = new_runtime()
        {
            chosen = Some(state.lanes.len());
            state
                .lanes
                .push(Lane { runtime: Box::leak(Box::new(runtime)), running: BTreeMap::new() });
        }
        let lane = chosen
            .or_else(|| (0..state.lanes.len()).min_by_key(|&at| age(&state.lanes[at])))
            .unwrap_or(0);
        state.turns += 1;
        let number = state.turns;
        let runtime = state.lanes.get_mut(lane).map_or_else(Handle::current, |lane| {
            lane.running.insert(number, Instant::now());
            lane.runtime.handle().clone()
        });
        Turn { lanes: self.clone(), lane, number, runtime }
    }

    /// A cancelled write removes its files in the background. Gives that a moment before the process ends.
    pub(crate) async fn settle(&self) {
        let is_busy =
            || self.0.lock().lanes.iter().any(|lane| lane.runtime.metrics().num_alive_tasks() > 0);
        let started = Instant::now();
        while is_busy() && started.elapsed() < Duration::from_secs(1) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

impl Turn {
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.runtime.spawn(work)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(lane) = self.lanes.0.lock().lanes.get_mut(self.lane) {
            lane.running.remove(&self.number);
        }
    }
}
