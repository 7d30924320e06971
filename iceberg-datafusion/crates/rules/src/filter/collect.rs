//! Gathers the keys of a join's build side as its rows go by.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, ready};

use arrow::array::ArrayRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SendableRecordBatchStream,
};
use futures::StreamExt;
use icesql_workarounds::tree::only_child;
use parking_lot::Mutex;

use super::key_set::KeySet;
use crate::Plan;

/// A set of more keys is too slow to build and too large for the processor's caches.
const MAX_KEYS: usize = 16_000_000;

/// Where the build side leaves one key's values for the filters on the probe side.
#[derive(Debug)]
pub(super) struct JoinKeys {
    /// Pairs the two ends in a printed plan.
    number: usize,
    partitions: usize,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    arrays: Vec<ArrayRef>,
    finished_partitions: Vec<usize>,
    set: Option<(Arc<KeySet>, MemoryReservation)>,
    asked_too_early: bool,
}

impl JoinKeys {
    pub(super) fn new(number: usize, partitions: usize) -> Self {
        Self { number, partitions, state: Mutex::default() }
    }

    /// The keys, once every partition of the build side is read.
    pub(super) fn get(&self) -> Option<Arc<KeySet>> {
        self.state.lock().set.as_ref().map(|(set, _)| Arc::clone(set))
    }

    /// Like [`Self::get`], but all callers get the same answer, however early the first one asks.
    pub(super) fn get_or_never(&self) -> Option<Arc<KeySet>> {
        let mut state = self.state.lock();
        state.asked_too_early |= state.set.is_none();
        state.set.as_ref().filter(|_| !state.asked_too_early).map(|(set, _)| Arc::clone(set))
    }

    fn finish(&self, partition: usize, arrays: Vec<ArrayRef>, context: &TaskContext) -> Result<()> {
        let mut state = self.state.lock();
        if state.finished_partitions.contains(&partition) {
            return Ok(());
        }
        state.finished_partitions.push(partition);
        state.arrays.extend(arrays);
        if state.finished_partitions.len() < self.partitions {
            return Ok(());
        }
        let arrays = std::mem::take(&mut state.arrays);
        if arrays.iter().map(|array| array.len()).sum::<usize>() <= MAX_KEYS {
            let set = KeySet::new(&arrays)?;
            let reservation = MemoryConsumer::new("JoinKeys").register(context.memory_pool());
            // The join is right without the filter, so a lack of memory is no error.
            state.set =
                reservation.try_grow(set.size()).is_ok().then(|| (Arc::new(set), reservation));
        }
        Ok(())
    }
}

impl fmt::Display for JoinKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "keys#{}", self.number)
    }
}

/// Passes its input on unchanged, and fills [`JoinKeys`] from one column.
#[derive(Debug)]
pub(super) struct CollectKeysExec {
    input: Plan,
    column: usize,
    keys: Arc<JoinKeys>,
}

impl CollectKeysExec {
    pub(super) fn new(input: Plan, column: usize, keys: Arc<JoinKeys>) -> Self {
        Self { input, column, keys }
    }
}

impl DisplayAs for CollectKeysExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        write!(f, "{}={}@{}", self.keys, self.input.schema().field(self.column).name(), self.column)
    }
}

impl ExecutionPlan for CollectKeysExec {
    fn name(&self) -> &str {
        "CollectKeysExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let input = only_child(children)?;
        Ok(Arc::new(Self::new(input, self.column, Arc::clone(&self.keys))))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        *self.keys.state.lock() = State::default();
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut input = self.input.execute(partition, Arc::clone(&context))?;
        // A later rule may have changed the partitions, and some of the keys must not pass for all.
        if self.properties().partitioning.partition_count() != self.keys.partitions {
            return Ok(input);
        }
        let (column, keys) = (self.column, Arc::clone(&self.keys));
        let mut arrays = Some(vec![]);
        let memory =
            MemoryConsumer::new("JoinKeys").with_can_spill(true).register(context.memory_pool());
        let stream = futures::stream::poll_fn(move |task| {
            let next = ready!(input.poll_next_unpin(task));
            match (&next, arrays.as_mut()) {
                (Some(Ok(batch)), Some(arrays))
                    if memory.try_grow(16 * batch.num_rows()).is_ok() =>
                {
                    arrays.push(Arc::clone(batch.column(column)));
                }
                (None, Some(arrays)) => keys.finish(partition, std::mem::take(arrays), &context)?,
                _ => arrays = None,
            }
            if arrays.as_ref().is_none_or(Vec::is_empty) {
                memory.free();
            }
            Poll::Ready(next)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream)))
    }
}
