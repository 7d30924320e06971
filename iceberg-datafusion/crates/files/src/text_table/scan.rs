//! The operator that reads CSV and JSON files, each partition on a blocking thread.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use super::TextTable;

#[derive(Clone, Debug)]
pub(super) struct TextScanExec {
    table: TextTable,
    /// Those that the filters leave.
    files: Vec<usize>,
    columns: Vec<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl TextScanExec {
    pub(super) fn new(
        table: TextTable,
        files: Vec<usize>,
        columns: Vec<usize>,
        max_partitions: usize,
    ) -> Result<Self> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(table.schema.project(&columns)?)),
            Partitioning::UnknownPartitioning(files.len().min(max_partitions).max(1)),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            table,
            files,
            columns,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl DisplayAs for TextScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, files, all) =
            (self.table.files.format(), self.files.len(), self.table.paths.file_count());
        match format {
            DisplayFormatType::TreeRender => write!(f, "format={name}\nfiles={files} of {all}"),
            _ => write!(f, "{}: format={name}, files={files} of {all}", self.name()),
        }
    }
}

impl ExecutionPlan for TextScanExec {
    fn name(&self) -> &str {
        "TextScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 2);
        let (sender, scan) = (stream.tx(), self.clone());
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        stream.spawn_blocking(move || {
            let mut timer = metrics.elapsed_compute().timer();
            let mut send = |batch: RecordBatch| {
                timer.stop();
                metrics.record_output(batch.num_rows());
                let is_open = match batch.num_rows() {
                    0 => !sender.is_closed(),
                    _ => sender.blocking_send(Ok(batch.project(&scan.columns)?)).is_ok(),
                };
                timer.restart();
                is_open.then_some(()).ok_or_else(|| exec_datafusion_err!("the query has ended"))
            };
            let partitions = scan.properties.partitioning.partition_count();
            let mut files = scan.files.iter().skip(partition).step_by(partitions);
            files.try_for_each(|&file| scan.table.read(file, &mut send))
        });
        Ok(stream.build())
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
