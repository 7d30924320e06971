//! The client's side of a write that other processes carry out.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::Distribution;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionConfig;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use iceberg_core::manifest::DataFile;
use iceberg_core::write::write_position_deletes;
use roaring::RoaringTreemap;

use super::exec::{WriteExec, with_rows};
use super::{Destination, Input, Written};
use crate::error::external;

/// A task that writes deletes gets at least this many data files, or this many positions.
const FILES_PER_TASK: usize = 64;
const POSITIONS_PER_TASK: u64 = 1 << 20;

const CONCURRENT_LOOKS: usize = 32;

/// Processes that can run a write. A session that has them keeps a `Box<dyn Executors>` in its configuration.
pub(crate) trait Executors: Send + Sync {
    /// A plan with the same partitions, which reads and writes tables in those processes.
    fn distribute(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>>;
}

pub(super) fn executors(config: &SessionConfig) -> Option<Arc<Box<dyn Executors>>> {
    config.get_extension()
}

/// A write that leaves the partitions of `rows` as they are.
pub(super) fn as_it_comes(
    rows: Arc<dyn ExecutionPlan>,
    destination: Destination,
    input: Input,
    worth_a_file: usize,
) -> WriteExec {
    let mut write = WriteExec::new(rows, destination, input, Distribution::UnspecifiedDistribution);
    write.worth_a_file = worth_a_file;
    write
}

impl Destination {
    /// [`Self::write`], on executors.
    pub(super) async fn write_on(
        &self,
        cluster: &dyn Executors,
        context: Arc<TaskContext>,
        plan: Arc<dyn ExecutionPlan>,
        input: Input,
        earlier: Vec<RecordBatch>,
    ) -> Result<Written> {
        // As a partition of the plan, the earlier rows go to one task only.
        let (plan, writers) =
            (with_rows(plan, earlier)?, context.session_config().target_partitions());
        let write = WriteExec::plan(plan, self.clone(), input, Vec::new(), writers)?;
        self.gather_from(cluster, context, write, input).await
    }

    /// [`Self::finish`], on an executor.
    pub(super) async fn finish_on(
        &self,
        cluster: &dyn Executors,
        context: Arc<TaskContext>,
        written: Written,
    ) -> Result<Vec<DataFile>> {
        let Written { mut files, unwritten, .. } = written;
        self.new_files.adopt(&files);
        if !unwritten.is_empty() {
            files.extend(self.send(cluster, context, &[unwritten], Input::Rows).await?);
        }
        self.seen_from_here(files).await
    }

    /// [`Self::write_deletes`], on executors.
    pub(super) async fn write_deletes_on(
        &self,
        cluster: &dyn Executors,
        context: Arc<TaskContext>,
        mut deletes: Vec<(&DataFile, &RoaringTreemap)>,
        file_size: usize,
    ) -> Result<Vec<DataFile>> {
        if deletes.is_empty() {
            return Ok(Vec::new());
        }
        deletes.sort_by_key(|&(file, _)| (file.spec_id(), file.partition()));
        let positions: u64 = deletes.iter().map(|(_, positions)| positions.len()).sum();
        let tasks = (deletes.len() / FILES_PER_TASK).max((positions / POSITIONS_PER_TASK) as usize);
        let tasks = tasks.clamp(1, context.session_config().target_partitions());
        let shares = deletes.chunks(deletes.len().div_ceil(tasks)).map(|share| {
            let mut messages = Written::default();
            for &(file, positions) in share {
                messages.files.push(file.clone());
                messages.changed.insert(file.path().to_owned(), positions.clone());
            }
            Ok(vec![messages.encode()?])
        });
        let shares = shares.collect::<Result<Vec<_>>>()?;
        let files = self.send(cluster, context, &shares, Input::Positions { file_size }).await?;
        self.seen_from_here(files).await
    }

    /// A task's part of [`Self::write_deletes_on`].
    pub(super) async fn write_positions(
        &self,
        messages: SendableRecordBatchStream,
        file_size: usize,
    ) -> Result<RecordBatch> {
        let Written { files, changed, .. } = Written::gather(messages, Input::Rows).await?;
        let deletes = files.iter().filter_map(|file| Some((file, changed.get(file.path())?)));
        let deletes = deletes.collect();
        let files = write_position_deletes(&self.table, deletes, file_size, &self.new_files).await;
        Written { files: files.map_err(external)?, ..Written::default() }.encode()
    }

    /// Has each partition, of which none is empty, written whole by one task.
    async fn send(
        &self,
        cluster: &dyn Executors,
        context: Arc<TaskContext>,
        partitions: &[Vec<RecordBatch>],
        input: Input,
    ) -> Result<Vec<DataFile>> {
        let rows = MemorySourceConfig::try_new_exec(partitions, partitions[0][0].schema(), None)?;
        let write = Arc::new(as_it_comes(rows, self.clone(), input, 0));
        Ok(self.gather_from(cluster, context, write, input).await?.files)
    }

    async fn gather_from(
        &self,
        cluster: &dyn Executors,
        context: Arc<TaskContext>,
        write: Arc<dyn ExecutionPlan>,
        input: Input,
    ) -> Result<Written> {
        let messages = execute_stream(cluster.distribute(write)?, context)?;
        let written = Written::gather(messages, input).await?;
        self.new_files.adopt(&written.files);
        Ok(written)
    }

    /// An executor with a disk or an endpoint of its own would leave the table naming files that are not there.
    async fn seen_from_here(&self, files: Vec<DataFile>) -> Result<Vec<DataFile>> {
        let storage = self.table.storage();
        let looks: Vec<_> = files.iter().map(|file| storage.head(file.path()).boxed()).collect();
        let seen = stream::iter(looks).buffer_unordered(CONCURRENT_LOOKS).try_collect::<Vec<_>>();
        let context = "the client cannot see a file that an executor wrote";
        seen.await.map_err(|cause| external(cause).context(context))?;
        Ok(files)
    }
}
