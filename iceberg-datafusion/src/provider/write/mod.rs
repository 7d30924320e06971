//! Writes the rows of a plan to a table.
//!
//! [`WriteExec`] runs once for each partition of its input and only makes files. It describes them in
//! [`messages`], which are record batches and so can cross a network. One place gathers those and commits.

mod assign;
mod commit;
mod exec;
mod messages;
mod partition_value;
#[cfg(feature = "cluster")]
mod portable;
mod remote;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use iceberg_core::Table;
use iceberg_core::manifest::DataFile;
use iceberg_core::spec::MetadataColumn;
use iceberg_core::transaction::NewFiles;
use iceberg_core::write::{DataWriter, ROW_LINEAGE, WriteOptions, write_position_deletes};
use roaring::RoaringTreemap;

pub(crate) use self::assign::{Assign, assign, column_defaults, default_value};
pub(crate) use self::commit::{
    Branch, Placement, insert_into, operation, refuse_materialized_view,
};
use self::exec::WriteExec;
pub(crate) use self::messages::Written;
#[cfg(feature = "cluster")]
pub(crate) use self::remote::Executors;
#[cfg(feature = "cluster")]
pub(crate) use self::{partition_value::PartitionValue, portable::PortableWrite};
use super::memory::Claim;
use crate::error::external;
/// What the columns of a written plan are. They go by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Input {
    /// The table's columns, and then those of row lineage if the destination takes them.
    Rows,
    /// The same, followed by the `_file` and `_pos` of the row that each replaces, which are null for a new row,
    /// and by whether to write it, which is false for a deleted row.
    Changes {
        /// Whether a row may be named twice.
        repeats: bool,
    },
    /// [`messages`] that name data files, and the positions to delete in each.
    Positions {
        /// The size at which to close a delete file.
        file_size: usize,
    },
}

/// The table that one statement writes to, and the files that it has made there so far.
#[derive(Clone, Debug)]
pub(crate) struct Destination {
    pub(crate) table: Table,
    pub(crate) options: WriteOptions,
    pub(crate) new_files: NewFiles,
    /// How many plans write to it at once, and so share the memory.
    pub(crate) sharers: usize,
}

impl Destination {
    /// Fails if the table cannot be written to, before any query has run.
    pub(crate) fn new(table: &Table) -> Result<Self> {
        DataWriter::new(table).map_err(external)?;
        Ok(Self::for_deletes(table))
    }

    /// A destination that may turn out to need no data file.
    pub(crate) fn for_deletes(table: &Table) -> Self {
        Self {
            table: table.clone(),
            options: WriteOptions::default(),
            new_files: NewFiles::new(table),
            sharers: 1,
        }
    }

    /// Rows come from other files of the table, and keep their ids if it gives them any.
    pub(crate) fn moving_rows(mut self) -> Self {
        self.options.row_lineage = iceberg_core::write::tracks_row_lineage(self.table.metadata());
        self
    }

    /// The metadata columns that are written after the table's own.
    pub(crate) fn lineage(&self) -> &'static [MetadataColumn] {
        if self.options.row_lineage { &ROW_LINEAGE } else { &[] }
    }

    /// The names of the columns that are written.
    pub(crate) fn columns(&self) -> Vec<&str> {
        let own = self.table.metadata().schema().fields().iter().map(|field| field.name());
        own.chain(self.lineage().iter().map(|column| column.name())).collect()
    }

    /// Runs `plan` and writes its rows, together with `earlier` rows that another plan left unwritten.
    #[tracing::instrument(name = "write_files", skip_all, fields(table = self.table.name()))]
    pub(crate) async fn write(
        &self,
        state: &SessionState,
        plan: Arc<dyn ExecutionPlan>,
        input: Input,
        earlier: Vec<RecordBatch>,
    ) -> Result<Written> {
        if let Some(cluster) = remote::executors(state.config()) {
            return self.write_on(&**cluster, state.task_ctx(), plan, input, earlier).await;
        }
        let write = WriteExec::plan(
            plan,
            self.clone(),
            input,
            earlier,
            state.config().target_partitions(),
        )?;
        Written::gather(execute_stream(write, state.task_ctx())?, input).await
    }

    /// Writes the rows that are still unwritten, and returns all of the data files.
    pub(crate) async fn finish(
        &self,
        context: &Arc<TaskContext>,
        written: Written,
    ) -> Result<Vec<DataFile>> {
        if let Some(cluster) = remote::executors(context.session_config()) {
            return self.finish_on(&**cluster, Arc::clone(context), written).await;
        }
        let Written { mut files, unwritten, .. } = written;
        if !unwritten.is_empty() {
            let claim = Claim::of_writer(context);
            let mut writer = self.writer(context, self.memory_share(&claim, 1))?;
            for batch in &unwritten {
                writer.write(batch).await.map_err(external)?;
            }
            files.extend(writer.finish().await.map_err(external)?);
        }
        Ok(files)
    }

    /// Writes position delete files or deletion vectors, of about `file_size` bytes.
    pub(crate) async fn write_deletes(
        &self,
        state: &SessionState,
        deletes: Vec<(&DataFile, &RoaringTreemap)>,
        file_size: usize,
    ) -> Result<Vec<DataFile>> {
        if let Some(cluster) = remote::executors(state.config()) {
            return self.write_deletes_on(&**cluster, state.task_ctx(), deletes, file_size).await;
        }
        let files = write_position_deletes(&self.table, deletes, file_size, &self.new_files);
        files.await.map_err(external)
    }

    /// The bytes that one of this many writers of the statement may hold now.
    fn memory_share(&self, claim: &Claim, writers: usize) -> usize {
        claim.writer_share(writers * self.sharers)
    }

    fn writer(&self, context: &TaskContext, memory_limit: usize) -> Result<DataWriter> {
        let mut options = self.options.clone();
        options.memory_limit = memory_limit;
        options.new_files = Some(self.new_files.clone());
        if let Some(folder) = context.runtime_env().disk_manager.temp_dir_paths().pop() {
            options.spill_folder = folder;
        }
        DataWriter::with_options(&self.table, options).map_err(external)
    }
}

/// A state for reading rows that are only copied, and so would fill the data cache for nothing.
pub(crate) fn without_data_cache(state: &SessionState) -> SessionState {
    let mut state = state.clone();
    state.config_mut().set_extension(Arc::new(crate::provider::scan::DataCache::new(0)));
    state
}

/// A state whose plans read whole files, this many at a time, so that their rows keep their order.
pub(crate) fn reading_whole_files(state: &SessionState, at_once: usize) -> SessionState {
    let mut state = without_data_cache(state);
    let options = state.config_mut().options_mut();
    options.execution.target_partitions = at_once.clamp(1, options.execution.target_partitions);
    options.optimizer.repartition_file_scans = false;
    options.optimizer.enable_round_robin_repartition = false;
    state
}

/// Whether the session's statements run on a cluster.
pub(crate) fn has_cluster(config: &datafusion::prelude::SessionConfig) -> bool {
    remote::executors(config).is_some()
}
