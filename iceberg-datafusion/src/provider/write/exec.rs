//! The plan node that writes data files.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Distribution, EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties,
};
use futures::{StreamExt, TryStreamExt};
use iceberg_core::write::{self, DataWriter, RowOrder, Term};
use icesql_common::{batch_size, compact};
use icesql_workarounds::tree::only_child;
use roaring::RoaringTreemap;

use super::messages::{self, Written, changed_twice};
use super::partition_value::PartitionValue;
use super::{Destination, Input};
use crate::error::external;
use crate::provider::memory::Claim;

/// A writer that gets less than this passes its rows on, so that a small statement makes one file a partition.
const WORTH_A_FILE: usize = 16 << 20;

/// Writes each partition of its input to data files, and emits [`messages`] about them. It commits nothing.
#[derive(Debug, Clone)]
pub(super) struct WriteExec {
    plan: Arc<dyn ExecutionPlan>,
    pub(super) destination: Destination,
    pub(super) input: Input,
    distribution: Distribution,
    /// More rows for the first writer.
    pub(super) earlier: Vec<RecordBatch>,
    pub(super) worth_a_file: usize,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WriteExec {
    /// The node, over whatever brings the rows of each table partition to one of at most `writers` writers.
    pub(super) fn plan(
        mut plan: Arc<dyn ExecutionPlan>,
        destination: Destination,
        input: Input,
        mut earlier: Vec<RecordBatch>,
        writers: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let distribution = distribution(&destination, &plan.schema())?;
        match &distribution {
            Distribution::KeyPartitioned(keys) if writers > 1 => {
                plan = with_rows(plan, std::mem::take(&mut earlier))?;
                plan = Arc::new(RepartitionExec::try_new(
                    plan,
                    Partitioning::Hash(keys.clone(), writers),
                )?);
            }
            Distribution::UnspecifiedDistribution
                if plan.output_partitioning().partition_count() > 0 => {}
            _ => plan = Arc::new(CoalescePartitionsExec::new(plan)),
        }
        Ok(Arc::new(Self { earlier, ..Self::new(plan, destination, input, distribution) }))
    }

    pub(super) fn new(
        plan: Arc<dyn ExecutionPlan>,
        destination: Destination,
        input: Input,
        distribution: Distribution,
    ) -> Self {
        Self {
            properties: properties(&plan),
            plan,
            destination,
            input,
            distribution,
            earlier: Vec::new(),
            worth_a_file: WORTH_A_FILE,
            metrics: Default::default(),
        }
    }
}

/// The rows of `plan`, and any `more` as a partition of their own.
pub(super) fn with_rows(
    plan: Arc<dyn ExecutionPlan>,
    more: Vec<RecordBatch>,
) -> Result<Arc<dyn ExecutionPlan>> {
    if more.is_empty() {
        return Ok(plan);
    }
    let schema =
        named_as(&plan.schema(), plan.schema().fields().iter().map(|field| field.name().as_str()));
    let renamed =
        more.iter().map(|batch| RecordBatch::try_new(schema.clone(), batch.columns().to_vec()));
    let renamed = renamed.collect::<Result<_, _>>()?;
    UnionExec::try_new(vec![plan, MemorySourceConfig::try_new_exec(&[renamed], schema, None)?])
}

/// Follows `write.distribution-mode`: unless it is `none`, no two writers share a partition or a sorted range.
fn distribution(destination: &Destination, input: &Schema) -> Result<Distribution> {
    let table = destination.table.metadata();
    let modes = [("none", false), ("hash", true), ("range", true)];
    if write::choice(table, "write.distribution-mode", &modes).map_err(external)? == Some(false) {
        return Ok(Distribution::UnspecifiedDistribution);
    }
    let spec = destination
        .options
        .spec_id
        .map_or(Ok(table.spec()), |id| table.spec_by_id(id))
        .map_err(external)?;
    let columns = destination.columns();
    let key = |term: Term| {
        let index = columns.iter().position(|name| *name == term.column())?;
        let column = Arc::new(Column::new(input.field(index).name(), index));
        Some(Arc::new(PartitionValue { term, column }) as Arc<dyn PhysicalExpr>)
    };
    let keys: Vec<_> = Term::of_spec(table.schema(), spec)
        .map_err(external)?
        .into_iter()
        .filter_map(key)
        .collect();
    let is_sorted = !matches!(destination.options.order, RowOrder::OfTable)
        || !table.sort_order().fields().is_empty();
    Ok(match (keys.is_empty(), is_sorted) {
        (false, _) => Distribution::KeyPartitioned(keys),
        (true, true) => Distribution::SinglePartition,
        (true, false) => Distribution::UnspecifiedDistribution,
    })
}

fn properties(input: &Arc<dyn ExecutionPlan>) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(Arc::clone(&messages::SCHEMA)),
        Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
        EmissionType::Final,
        input.boundedness(),
    ))
}

/// The leading fields of `schema` under other names. Nulls are left for the writer, which words the refusal.
fn named_as<'a>(schema: &Schema, names: impl IntoIterator<Item = &'a str>) -> SchemaRef {
    let fields = schema
        .fields()
        .iter()
        .zip(names)
        .map(|(field, name)| Field::new(name, field.data_type().clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "IcebergWriteExec: table={}", self.destination.table.name())
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "IcebergWriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![self.distribution.clone()])
    }

    /// Dealing batches out in turn would undo whatever clustering the input has.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.plan]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = only_child(children)?;
        Ok(Arc::new(Self { properties: properties(&plan), plan, ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let rows = self.plan.execute(partition, Arc::clone(&context))?;
        let task = Task {
            schema: named_as(&self.plan.schema(), self.destination.columns()),
            destination: self.destination.clone(),
            writers: self.properties.partitioning.partition_count(),
            claim: Claim::of_writer(&context),
            context,
            writer: None,
            held_bytes: 0,
            worth_a_file: self.worth_a_file,
            written: Written::default(),
            rows_written: MetricBuilder::new(&self.metrics).counter("rows_written", partition),
        };
        let earlier = if partition == 0 { self.earlier.clone() } else { Vec::new() };
        let messages = futures::stream::once(task.run(rows, self.input, earlier)).boxed();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), messages)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

/// The writer of one partition of the input.
struct Task {
    /// The written columns, under the table's names.
    schema: SchemaRef,
    destination: Destination,
    writers: usize,
    claim: Claim,
    context: Arc<TaskContext>,
    /// Absent while the rows are few, and held in `written`.
    writer: Option<DataWriter>,
    held_bytes: usize,
    worth_a_file: usize,
    written: Written,
    rows_written: Count,
}

impl Task {
    async fn run(
        mut self,
        mut batches: SendableRecordBatchStream,
        input: Input,
        earlier: Vec<RecordBatch>,
    ) -> Result<RecordBatch> {
        if let Input::Positions { file_size } = input {
            return self.destination.write_positions(batches, file_size).await;
        }
        let memory = MemoryConsumer::new("IcebergWriteExec").register(self.context.memory_pool());
        while let Some(batch) = batches.try_next().await? {
            let rows = if let Input::Changes { repeats } = input {
                self.note_changes(&batch, repeats)?
            } else {
                self.written.inserted += batch.num_rows() as u64;
                batch
            };
            self.write(&rows).await?;
            memory.resize(self.writer.as_ref().map_or(0, DataWriter::memory_size));
        }
        drop(batches);
        for rows in &earlier {
            self.write(rows).await?;
        }
        if let Some(writer) = self.writer {
            self.written.files = writer.finish().await.map_err(external)?;
        }
        self.written.encode()
    }

    /// Notes which rows a batch of changes replaces, and returns those of its rows that are to be written.
    fn note_changes(&mut self, batch: &RecordBatch, repeats: bool) -> Result<RecordBatch> {
        let [files, positions, keep] =
            [0, 1, 2].map(|index| batch.column(self.schema.fields().len() + index));
        let files = cast(files, &DataType::Utf8View)?;
        let (files, positions) = (files.as_string_view(), positions.as_primitive::<Int64Type>());
        self.written.inserted += positions.null_count() as u64;
        let mut rows = (0..batch.num_rows()).filter(|row| positions.is_valid(*row)).peekable();
        while let Some(file) = rows.peek().map(|row| files.value(*row)) {
            let mut run = RoaringTreemap::new();
            while let Some(row) = rows.next_if(|row| files.value(*row) == file) {
                if !run.insert(positions.value(row).cast_unsigned()) && !repeats {
                    return changed_twice();
                }
            }
            self.written.change(file, run, repeats)?;
        }
        Ok(filter_record_batch(batch, keep.as_boolean())?)
    }

    async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.rows_written.add(rows.num_rows());
        let rows = RecordBatch::try_new(
            Arc::clone(&self.schema),
            rows.columns()[..self.schema.fields().len()].to_vec(),
        )?;
        let share = self.destination.memory_share(&self.claim, self.writers);
        let writer = match &mut self.writer {
            Some(writer) => writer,
            absent => {
                self.held_bytes += batch_size(&rows);
                if self.held_bytes < self.worth_a_file {
                    self.written.unwritten.push(compact(&rows)?);
                    return Ok(());
                }
                absent.insert(self.destination.writer(&self.context, share)?)
            }
        };
        writer.set_memory_limit(share);
        for batch in std::mem::take(&mut self.written.unwritten).iter().chain([&rows]) {
            writer.write(batch).await.map_err(external)?;
        }
        Ok(())
    }
}
