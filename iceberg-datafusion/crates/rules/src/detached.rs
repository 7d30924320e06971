//! Lets a statement be cancelled while a nested loop join finds no match.
//!
//! Such a join gives its thread back only when it has output. So it gets a thread of its own, and its condition fails once
//! nobody waits for its rows.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_err, internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{NestedLoopJoinExec, NestedLoopJoinExecBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::StreamExt;
use icesql_workarounds::tree::only_child;
use tokio::sync::mpsc;

use super::Plan;

/// The join's inputs run on its thread too, however deep they are.
const STACK_SIZE: usize = 64 << 20;

/// `None` if the join has no condition, and so always has output.
pub(super) fn detached(join: &NestedLoopJoinExec) -> Result<Option<Plan>> {
    let Some(filter) = join.filter() else { return Ok(None) };
    let readers = Readers::default();
    let condition = Arc::new(WhileAwaited {
        condition: Arc::clone(filter.expression()),
        readers: readers.clone(),
    });
    let filter =
        JoinFilter::new(condition, filter.column_indices().to_vec(), Arc::clone(filter.schema()));
    let input = Arc::new(NestedLoopJoinExecBuilder::from(join).with_filter(Some(filter)).build()?);
    Ok(Some(Arc::new(DetachedExec { input, readers })))
}

/// How many partitions of the join are being read.
#[derive(Clone, Debug, Default)]
struct Readers(Arc<AtomicUsize>);

struct Reader(Readers);

impl Reader {
    fn new(readers: Readers) -> Self {
        readers.0.fetch_add(1, Ordering::Relaxed);
        Self(readers)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Debug)]
struct DetachedExec {
    input: Plan,
    readers: Readers,
}

impl DisplayAs for DetachedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for DetachedExec {
    fn name(&self) -> &str {
        "DetachedExec"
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

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: only_child(children)?, readers: self.readers.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (mut input, readers) = (self.input.execute(partition, context)?, self.readers.clone());
        let batches = async_try_stream(|mut output| async move {
            let (_reader, (sender, mut receiver)) = (Reader::new(readers), mpsc::channel(1));
            let produce = async move {
                let forward = async {
                    let mut has_more = true;
                    while has_more {
                        let next = input.next().await;
                        has_more = matches!(next, Some(Ok(_))) & sender.send(next).await.is_ok();
                    }
                };
                futures::future::select(std::pin::pin!(sender.closed()), std::pin::pin!(forward))
                    .await;
            };
            let runtime = tokio::runtime::Handle::current();
            std::thread::Builder::new()
                .stack_size(STACK_SIZE)
                .spawn(move || runtime.block_on(produce))?;
            loop {
                match receiver.recv().await {
                    Some(Some(batch)) => output.emit(batch?).await,
                    Some(None) => return Ok(()),
                    None => return internal_err!("a join's thread has panicked"),
                }
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

#[derive(Debug)]
struct WhileAwaited {
    condition: PhysicalExprRef,
    readers: Readers,
}

impl PhysicalExpr for WhileAwaited {
    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        self.condition.data_type(schema)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.condition.nullable(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        match self.readers.0.load(Ordering::Relaxed) {
            0 => exec_err!("the join was cancelled"),
            _ => self.condition.evaluate(batch),
        }
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.condition]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        let condition = children.pop().unwrap_or_else(|| Arc::clone(&self.condition));
        Ok(Arc::new(Self { condition, readers: self.readers.clone() }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.condition.fmt_sql(f)
    }
}

impl fmt::Display for WhileAwaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.condition, f)
    }
}

impl PartialEq for WhileAwaited {
    fn eq(&self, other: &Self) -> bool {
        self.condition.eq(&other.condition)
    }
}

impl Eq for WhileAwaited {}

impl Hash for WhileAwaited {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.condition.hash(state);
    }
}
