//! Computes a window over one bucket, in the way that its calls and the memory allow.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::TryStreamExt;
use itertools::Itertools;

use super::definition::{Function, Window};
use super::{functions, top};
use crate::aggregate::accumulator;
use crate::execution::order::{self, Codes};
use crate::execution::{Bucket, Exchange, Groups, Output, Task, batch_of, keys, take_rows};

/// What sorting and computing take for each row and each call, beside two copies of the rows.
const BYTES_PER_ROW: usize = 32;

pub(super) async fn compute(
    window: &Window,
    bucket: Bucket,
    exchange: &Exchange,
    task: &Task,
    output: &mut Output,
) -> Result<()> {
    if window.has_only_totals() {
        return totals(window, bucket, task, output).await;
    }
    let mut pending = vec![(bucket, exchange.finer())];
    while let Some((bucket, finer)) = pending.pop() {
        let bytes = 2 * bucket.bytes() + bucket.rows() * BYTES_PER_ROW * (window.calls.len() + 1);
        let mut memory = task.spillable_memory();
        if memory.try_grow(bytes).is_err() || bucket.rows() >= u32::MAX as usize {
            if window.calls.iter().all(|(call, _)| call.uses_bounded_memory()) {
                streamed(window, bucket, task, output).await?;
                continue;
            }
            if let Some(exchange) = finer {
                let parts = exchange.split(bucket, task).await?;
                let finer = exchange.finer().filter(|_| parts.len() > 1);
                pending.extend(parts.into_iter().map(|part| (part, finer.clone())));
                continue;
            }
            memory = task.needed_memory();
            memory.try_grow(bytes)?;
        }
        output
            .push(task.timed(|| in_memory(window, bucket.into_batch(&window.input_schema)?))?)
            .await?;
    }
    Ok(())
}

fn partition_order(window: &Window) -> Vec<PhysicalSortExpr> {
    window
        .partition_by
        .iter()
        .map(|key| PhysicalSortExpr::new_default(Arc::clone(key)).asc().nulls_last())
        .collect()
}

fn in_memory(window: &Window, mut batch: RecordBatch) -> Result<RecordBatch> {
    if let Some(top) = window.top {
        batch = top::first_rows(window, top, &batch)?;
    }
    let partition = Codes::of_keys(&partition_order(window), &batch)?;
    let (rows, boundaries) = order::sort(partition, Codes::of_keys(&window.order_by, &batch)?);
    if !rows.is_sorted() {
        batch = take_rows(&batch, rows)?;
    }
    let mut columns = batch.columns().to_vec();
    for (call, function) in &window.calls {
        columns.push(functions::evaluate(call.as_ref(), function, &batch, &boundaries)?);
    }
    batch_of(&window.schema, columns, batch.num_rows())
}

/// Reads the bucket once to aggregate its partitions, and again to put their results beside its rows.
async fn totals(window: &Window, bucket: Bucket, task: &Task, output: &mut Output) -> Result<()> {
    let types = window.partition_by.iter().map(|key| key.data_type(&window.input_schema));
    let mut table = Groups::new(types.collect::<Result<Vec<_>>>()?);
    let mut groups_of = |batch: &RecordBatch| -> Result<_> {
        let (groups, _) =
            table.number(&keys::evaluate(&window.partition_by, batch)?, batch.num_rows())?;
        Ok((groups, table.len(), table.size()))
    };
    let mut calls = Vec::new();
    for (call, function) in &window.calls {
        if let Function::Aggregate(aggregate) = function {
            calls.push((call, accumulator(aggregate)?));
        }
    }
    let memory = task.needed_memory();
    for batch in bucket.batches(task.batch_rows()) {
        task.timed(|| {
            let batch = batch?;
            let (groups, count, mut bytes) = groups_of(&batch)?;
            for (call, accumulator) in &mut calls {
                accumulator.update_batch(&call.evaluate_args(&batch)?, &groups, None, count)?;
                bytes += accumulator.size();
            }
            memory.try_resize(bytes)
        })?;
        tokio::task::coop::consume_budget().await;
    }
    let results: Vec<_> =
        calls.into_iter().map(|(_, mut it)| it.evaluate(EmitTo::All)).try_collect()?;
    for batch in bucket.batches(task.batch_rows()) {
        let rows = task.timed(|| {
            let batch = batch?;
            let groups = groups_of(&batch)?.0.into_iter().map(|group| group as u32);
            let (groups, mut columns) =
                (UInt32Array::from_iter_values(groups), batch.columns().to_vec());
            for results in &results {
                columns.push(take(results, &groups, None)?);
            }
            batch_of(&window.schema, columns, batch.num_rows())
        });
        output.push(rows?).await?;
    }
    Ok(())
}

/// Sorts on disk. DataFusion's window is slower, but holds only the rows that the frames need.
async fn streamed(window: &Window, bucket: Bucket, task: &Task, output: &mut Output) -> Result<()> {
    let schema = Arc::clone(&window.input_schema);
    let rows = Arc::new(BucketStream(bucket, Arc::clone(&schema)));
    let mut plan: Arc<dyn ExecutionPlan> =
        Arc::new(StreamingTableExec::try_new(schema, vec![rows], None, [], false, None)?);
    let first = &window.calls[0].0;
    let partition =
        first.partition_by().iter().map(|key| PhysicalSortExpr::new_default(Arc::clone(key)));
    if let Some(order) = LexOrdering::new(partition.chain(first.order_by().iter().cloned())) {
        plan = crate::sort::sorted(plan, order);
    }
    let calls = window.calls.iter().map(|(call, _)| Arc::clone(call)).collect();
    let plan = BoundedWindowAggExec::try_new(calls, plan, InputOrderMode::Sorted, false)?;
    let mut batches = plan.execute(0, Arc::clone(&task.context))?;
    while let Some(batch) = batches.try_next().await? {
        output.push(batch_of(&window.schema, batch.columns().to_vec(), batch.num_rows())?).await?;
    }
    Ok(())
}

struct BucketStream(Bucket, arrow::datatypes::SchemaRef);

impl std::fmt::Debug for BucketStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("BucketStream")
    }
}

impl PartitionStream for BucketStream {
    fn schema(&self) -> &arrow::datatypes::SchemaRef {
        &self.1
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = self.0.batches(context.session_config().batch_size());
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.1), futures::stream::iter(batches)))
    }
}
