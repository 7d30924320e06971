//! Declares the order of a scan's rows, and holds them to it: a file's sort order id is only its writer's word.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::exec_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    SendableRecordBatchStream,
};
use futures::StreamExt;
use icesql_workarounds::tree::only_child;
use itertools::Itertools;

#[derive(Clone, Copy, Debug)]
pub(super) struct SortKey {
    pub(super) column: usize,
    pub(super) options: SortOptions,
}

/// Passes its input on unchanged, or fails at the first row that is out of order.
#[derive(Debug)]
pub(super) struct SortedExec {
    input: Arc<dyn ExecutionPlan>,
    keys: Vec<SortKey>,
    table: String,
    properties: Arc<PlanProperties>,
}

impl SortedExec {
    pub(super) fn new(input: Arc<dyn ExecutionPlan>, keys: Vec<SortKey>, table: String) -> Self {
        let (schema, mut known) = (input.schema(), input.equivalence_properties().clone());
        known.add_ordering(keys.iter().map(|key| {
            let column = Column::new(schema.field(key.column).name(), key.column);
            PhysicalSortExpr::new(Arc::new(column), key.options)
        }));
        let properties = PlanProperties::clone(input.properties()).with_eq_properties(known);
        Self { input, keys, table, properties: Arc::new(properties) }
    }
}

/// Whether no row of `left` sorts after the row of `right` that it is paired with.
fn in_order(
    keys: &[SortKey],
    (left, right): (&RecordBatch, &RecordBatch),
    mut pairs: impl Iterator<Item = (usize, usize)>,
) -> Result<bool> {
    let comparators: Vec<_> = keys
        .iter()
        .map(|key| make_comparator(left.column(key.column), right.column(key.column), key.options))
        .try_collect()?;
    Ok(pairs.all(|(a, b)| {
        let mut orders = comparators.iter().map(|compare| compare(a, b));
        orders.find(|order| order.is_ne()) != Some(Ordering::Greater)
    }))
}

impl DisplayAs for SortedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        let schema = self.schema();
        let key = |key: &SortKey| format!("{} {}", schema.field(key.column).name(), key.options);
        write!(f, "order=[{}]", self.keys.iter().map(key).format(", "))
    }
}

impl ExecutionPlan for SortedExec {
    fn name(&self) -> &str {
        "SortedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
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

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = only_child(children)?;
        Ok(Arc::new(Self::new(input, self.keys.clone(), self.table.clone())))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (keys, table) = (self.keys.clone(), self.table.clone());
        let mut last_row: Option<RecordBatch> = None;
        let check = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let Some(last) = batch.num_rows().checked_sub(1) else { return Ok(batch) };
            let follows = match last_row.replace(batch.slice(last, 1)) {
                Some(before) => in_order(&keys, (&before, &batch), [(0, 0)].into_iter())?,
                None => true,
            };
            if follows && in_order(&keys, (&batch, &batch), (0..=last).tuple_windows())? {
                return Ok(batch);
            }
            exec_err!(
                "a file of {table} is marked with the table's sort order but is not sorted: \
                 rewrite its files, or SET datafusion.optimizer.enable_sort_pushdown = false"
            )
        };
        let rows = self.input.execute(partition, context)?.map(check);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
