//! Keeps storage and every core busy.
//!
//! DataFusion opens one file at a time in each partition, and leaves a partition idle once no file
//! is left. So splits are started ahead of need, and a running split hands its batches to whichever
//! partition asks. Neither changes which rows are read: only a partition's own entry claims a split.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener};
use datafusion::error::{DataFusionError, Result};
use futures::stream::{self, BoxStream, Fuse};
use futures::{FutureExt, StreamExt, TryStreamExt};
use iceberg_core::scan::ScanPart;
use parking_lot::Mutex;

use super::rows::SplitReader;
use super::split::Split;

const MAX_SPLITS_AHEAD: usize = 32;
const MAX_BYTES_AHEAD: u64 = 32 << 20;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;
type Running = tokio::sync::Mutex<Fuse<Batches>>;
type Started = SpawnedTask<(Option<Result<RecordBatch>>, Batches)>;

/// What the partitions of one run of a scan share.
pub(super) struct Schedule {
    /// The order in which splits are likely to be claimed. Empty turns reading ahead off.
    order: Vec<Split>,
    positions: HashMap<Split, usize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Positions in `order` that have been claimed or started.
    begun: HashSet<usize>,
    ahead: HashMap<usize, Started>,
    running: Vec<Weak<Running>>,
}

impl Schedule {
    pub(super) fn new(order: impl Iterator<Item = Split>) -> Self {
        let order: Vec<_> = order.collect();
        let positions = order.iter().cloned().zip(0..).collect();
        Self { order, positions, state: Mutex::default() }
    }

    fn claim(&self, split: &Split, reader: &SplitReader) -> Batches {
        let mut state = self.state.lock();
        let started = self.positions.get(split).and_then(|&position| {
            state.begun.insert(position);
            let started = state.ahead.remove(&position);
            self.start_after(position, &mut state, reader);
            started
        });
        let batches = match started {
            Some(started) => resume(started),
            None => reader.read(split),
        };
        let running = Arc::new(Running::new(batches.fuse()));
        state.running.retain(|running| running.strong_count() > 0);
        state.running.push(Arc::downgrade(&running));
        drain(running)
    }

    /// Runs the next splits up to their first batch, which covers their waits on storage.
    fn start_after(&self, claimed: usize, state: &mut State, reader: &SplitReader) {
        let length =
            |position: &usize| self.order[*position].bytes.end - self.order[*position].bytes.start;
        let mut bytes: u64 = state.ahead.keys().map(length).sum();
        for position in (claimed + 1..self.order.len()).take(MAX_SPLITS_AHEAD) {
            if state.begun.contains(&position) {
                continue;
            }
            bytes = bytes.saturating_add(length(&position));
            if bytes > MAX_BYTES_AHEAD || state.ahead.len() >= MAX_SPLITS_AHEAD {
                break;
            }
            state.begun.insert(position);
            state.ahead.insert(
                position,
                SpawnedTask::spawn(reader.read(&self.order[position]).into_future()),
            );
        }
    }

    /// The batches that are left of splits which other partitions have claimed.
    fn help(&self) -> Batches {
        let running = self.state.lock().running.clone();
        stream::iter(running.into_iter().rev())
            .flat_map(|running| stream::iter(running.upgrade()).flat_map(drain))
            .boxed()
    }
}

fn resume(started: Started) -> Batches {
    let rest = started.join_unwind().map(|joined| match joined {
        Ok((Some(first), rest)) => Ok(stream::iter([first]).chain(rest).boxed()),
        Ok((None, _)) => Ok(stream::empty().boxed()),
        Err(cause) => Err(DataFusionError::ExecutionJoin(Box::new(cause))),
    });
    stream::once(rest).try_flatten().boxed()
}

fn drain(running: Arc<Running>) -> Batches {
    let next = |running: Arc<Running>| async move {
        let batch = running.lock().await.next().await?;
        Some((batch, running))
    };
    stream::unfold(running, next).boxed()
}

async fn read_part(part: ScanPart, mut reader: SplitReader) -> Result<Batches> {
    let tasks = part.tasks().await.map_err(crate::error::external)?;
    reader.context = Arc::new(reader.context.for_tasks(tasks)?);
    let schedule = Schedule::new(super::split::splits(&reader.context));
    Ok(stream::iter(schedule.order.clone())
        .flat_map(move |split| schedule.claim(&split, &reader))
        .boxed())
}

pub(super) struct Opener {
    pub(super) reader: SplitReader,
    pub(super) schedule: Arc<Schedule>,
}

impl FileOpener for Opener {
    fn open(&self, entry: PartitionedFile) -> Result<FileOpenFuture> {
        if let Some(part) = entry.extension::<ScanPart>() {
            return Ok(read_part(part.clone(), self.reader.clone()).boxed());
        }
        let batches = match entry.extension::<Split>() {
            Some(split) => self.schedule.claim(split, &self.reader),
            // A partition stops at its limit, and what it had taken from another would be lost.
            None if self.reader.limit.is_some() => stream::empty().boxed(),
            None => self.schedule.help(),
        };
        Ok(futures::future::ok(batches).boxed())
    }
}
