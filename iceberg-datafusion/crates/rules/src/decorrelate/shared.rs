//! A subplan that is computed once, held in memory, and read in several places.
//!
//! It is a table, so that no rule can treat its readers differently, and any session can plan it.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{TableReference, not_impl_err};
use datafusion::datasource::{TableType, provider_as_source, source_as_provider};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use icesql_common::{batch_size, compact};
use tokio::sync::Mutex;

use super::build::{self, Context};

/// The start of the alias that marks a plan to be shared once it no longer mentions an outer row.
const DEFERRED: &str = "$deferred$";

/// The start of the alias that marks a WITH query whose uses must all have the same rows.
pub const COMPUTED_ONCE: &str = "$once";

/// Shares each query that has that mark and is used more than once.
pub(super) fn share_marked(context: &Context, plan: LogicalPlan) -> Result<LogicalPlan> {
    let mark = |node: &LogicalPlan| match node {
        LogicalPlan::SubqueryAlias(node) if node.alias.table().starts_with(COMPUTED_ONCE) => {
            Some(node.clone())
        }
        _ => None,
    };
    // What a marked query holds is used once, however often that query is.
    let mut uses = HashMap::<_, usize>::new();
    plan.apply_with_subqueries(|node| {
        let Some(marked) = mark(node) else { return Ok(TreeNodeRecursion::Continue) };
        let count = uses.entry(marked.alias).or_default();
        *count += 1;
        Ok(if *count > 1 { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    })?;
    if uses.values().all(|count| *count == 1) {
        return Ok(plan);
    }
    let mut shared = HashMap::new();
    let replaced = plan.transform_up_with_subqueries(|node| {
        let Some(marked) = mark(&node).filter(|marked| uses[&marked.alias] > 1) else {
            return Ok(Transformed::no(node));
        };
        if !shared.contains_key(&marked.alias) {
            let rows = super::rewrite(context, marked.input.as_ref().clone())?;
            let columns = build::named_as(build::columns(rows.schema()), &marked.schema);
            shared.insert(marked.alias.clone(), share(context, build::project(rows, columns)?)?);
        }
        Ok(Transformed::yes(shared[&marked.alias].clone()))
    });
    replaced.data()
}

/// A plan with the same columns, all of whose copies give the same rows.
pub(super) fn share(context: &Context, plan: LogicalPlan) -> Result<LogicalPlan> {
    if reads_work_table(&plan)? {
        return not_impl_err!(
            "in a recursive query, a subquery that refers to the recursive table other than by equalities is not supported"
        );
    }
    let schema = Arc::clone(plan.schema());
    let plan = build::project(plan, context.aliases(build::columns(&schema)).0)?;
    let source = if plan.all_out_ref_exprs().is_empty() {
        let table = SharedTable { plan, planned: Mutex::default() };
        let name = TableReference::bare(context.fresh("shared"));
        LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(table)), None)?.build()?
    } else {
        LogicalPlanBuilder::from(plan)
            .alias(TableReference::bare(context.fresh(DEFERRED)))?
            .build()?
    };
    let columns = build::named_as(build::columns(source.schema()), &schema);
    build::project(source, columns)
}

pub(super) fn is_deferred(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::SubqueryAlias(node) if node.alias.table().starts_with(DEFERRED))
}

/// Whether a plan reads the last round of a recursive query around it.
fn reads_work_table(plan: &LogicalPlan) -> Result<bool> {
    let walk = plan.apply(|node| {
        Ok(match node {
            LogicalPlan::RecursiveQuery(_) => TreeNodeRecursion::Jump,
            LogicalPlan::TableScan(scan)
                if source_as_provider(&scan.source)
                    .is_ok_and(|table| (table.as_ref() as &dyn Any).is::<CteWorkTable>()) =>
            {
                TreeNodeRecursion::Stop
            }
            _ => TreeNodeRecursion::Continue,
        })
    });
    Ok(walk? == TreeNodeRecursion::Stop)
}

#[derive(Debug)]
pub(super) struct SharedTable {
    plan: LogicalPlan,
    /// The start of the last statement that scanned it, and that statement's rows.
    planned: Mutex<(Option<DateTime<Utc>>, Weak<SharedRows>)>,
}

#[async_trait]
impl TableProvider for SharedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.plan.schema().inner())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let statement = state.execution_props().query_execution_start_time;
        let mut planned = self.planned.lock().await;
        let rows = match planned.1.upgrade().filter(|_| planned.0 == statement) {
            Some(rows) => rows,
            None => {
                let plan = state.create_physical_plan(&self.plan).await?;
                Arc::new(SharedRows { plan, schema: self.schema(), collected: OnceLock::new() })
            }
        };
        *planned = (statement, Arc::downgrade(&rows));
        let rows: Arc<dyn PartitionStream> = rows;
        Ok(Arc::new(StreamingTableExec::try_new(
            self.schema(),
            vec![rows],
            projection,
            [],
            false,
            limit,
        )?))
    }
}

type Collected = Arc<(Vec<RecordBatch>, MemoryReservation)>;
type Collecting = Shared<BoxFuture<'static, Result<Collected, Arc<DataFusionError>>>>;

struct SharedRows {
    plan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    /// Started by the first reader, and awaited by all.
    collected: OnceLock<Collecting>,
}

impl fmt::Debug for SharedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedRows").field(&self.plan).finish()
    }
}

impl PartitionStream for SharedRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let collected = self.collected.get_or_init(|| {
            let rows = collect(Arc::clone(&self.plan), Arc::clone(&self.schema), context);
            rows.map_err(Arc::new).boxed().shared()
        });
        let batches = collected
            .clone()
            .map_ok(|collected| stream::iter(collected.0.clone().into_iter().map(Ok)))
            .map_err(DataFusionError::Shared);
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            batches.try_flatten_stream(),
        ))
    }
}

async fn collect(
    plan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    context: Arc<TaskContext>,
) -> Result<Collected> {
    let memory = MemoryConsumer::new("rows that are computed once").register(context.memory_pool());
    let (mut input, mut batches) = (execute_stream(plan, context)?, Vec::new());
    while let Some(batch) = input.try_next().await? {
        // The optimizer may have found that a column has no NULLs.
        let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = if batch.num_columns() > 0 { compact(&batch)? } else { batch };
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(&schema),
            batch.columns().to_vec(),
            &rows,
        )?;
        memory.try_grow(batch_size(&batch))?;
        batches.push(batch);
    }
    Ok(Arc::new((batches, memory)))
}
