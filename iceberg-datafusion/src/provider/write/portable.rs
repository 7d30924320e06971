//! A planned write as data, which another process can run.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::common::collect;
use datafusion::physical_plan::memory::MemoryStream;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use iceberg_core::write::RowOrder;
use iceberg_core::{PortableTable, Table};
use serde::{Deserialize, Serialize};

use super::exec::WriteExec;
use super::remote::as_it_comes;
use super::{Destination, Input, messages};

/// What a [`WriteExec`] does with each partition of its input.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PortableWrite {
    input: Input,
    worth_a_file: usize,
    target_file_size: Option<usize>,
    spec_id: Option<i32>,
    order: RowOrder,
    row_lineage: bool,
}

impl PortableWrite {
    pub(crate) fn is_write(plan: &dyn ExecutionPlan) -> bool {
        plan.is::<WriteExec>()
    }

    /// `None` unless `plan` writes to a table that other processes can reach.
    pub(crate) fn of(plan: &dyn ExecutionPlan) -> Option<(PortableTable, Self)> {
        let write = plan.downcast_ref::<WriteExec>().filter(|write| write.earlier.is_empty())?;
        let options = write.destination.options.clone();
        let portable = Self {
            input: write.input,
            // What all writers pass on goes through the client, so it must not grow with their number.
            worth_a_file: write.worth_a_file / plan.output_partitioning().partition_count().max(1),
            target_file_size: options.target_file_size,
            spec_id: options.spec_id,
            order: options.order,
            row_lineage: options.row_lineage,
        };
        Some((PortableTable::of(&write.destination.table)?, portable))
    }

    pub(crate) fn output() -> SchemaRef {
        Arc::clone(&messages::SCHEMA)
    }

    /// Writes one partition of `rows`. Each call makes files of its own, which count only if the
    /// client gets its messages; so a second attempt adds no row twice.
    pub(crate) async fn run(
        &self,
        table: Table,
        rows: Arc<dyn ExecutionPlan>,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut destination = Destination::for_deletes(&table);
        destination.options.target_file_size = self.target_file_size;
        destination.options.spec_id = self.spec_id;
        destination.options.order = self.order.clone();
        destination.options.row_lineage = self.row_lineage;
        let new_files = destination.new_files.clone();
        let write = as_it_comes(rows, destination, self.input, self.worth_a_file);
        let messages = collect(write.execute(partition, context)?).await?;
        new_files.keep();
        Ok(Box::pin(MemoryStream::try_new(messages, Self::output(), None)?))
    }
}
