//! `COPY … TO`: writes a query's rows to one file, to a folder for each partition, or to the caller.
//!
//! A file appears whole or not at all.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::sql::sqlparser::ast::Ident;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use iceberg_core::maintenance::check_overwritable;
use iceberg_core::storage::Storage;
use icesql_files::{Export, Partitioning, local_path};
use uuid::Uuid;

use crate::error::{error_at, external};
use crate::names;
use crate::planner::{StatementContext, constant};
use crate::syntax::ast::CopyTo;

type Options = Vec<(String, ScalarValue)>;

pub(crate) enum Copied {
    /// The number of rows written.
    Stored(u64),
    /// Rows for standard output, and the format to give them.
    Pending(Export, SendableRecordBatchStream),
}

pub(crate) async fn copy_to(context: &StatementContext, statement: CopyTo) -> Result<Copied> {
    let CopyTo { source, target, partition_by, options } = statement;
    let target = match target {
        Some(target) => Some(constant::text(&context.evaluate(*target).await?)?),
        None => None,
    };
    // That is how DuckDB's users name standard output.
    let target = target.filter(|target| target != "/dev/stdout");
    match (&target, partition_by.first()) {
        (Some(target), _) if target.is_empty() => {
            return plan_err!("COPY needs the name of a file");
        }
        (Some(target), _) => {
            context.sources().check_allowed(target)?;
            context.check_may_write()?
        }
        (None, Some(column)) => {
            return Err(error_at(column.span, "PARTITION_BY needs a folder, not STDOUT"));
        }
        (None, None) => {}
    }
    let options = options.into_iter().map(|(name, value)| (name, value.into())).collect();
    let plan = context.state().create_physical_plan(&context.plan_query(*source).await?).await?;
    let Some(target) = target else {
        let export = Export::new(plan.schema(), "stdout.csv", options)?;
        if let Some(property) = export.storage_properties().keys().next() {
            return plan_err!("COPY TO STDOUT has no use for the storage property {property}");
        }
        return Ok(Copied::Pending(export, execute_stream(plan, context.state().task_ctx())?));
    };
    if !partition_by.is_empty() {
        return to_folders(context, plan, &target, &partition_by, options)
            .boxed()
            .await
            .map(Copied::Stored);
    }
    let export = Export::new(plan.schema(), &target, options)?;
    let storage = context.sources().storage(export.storage_properties())?;
    let rows = execute_stream(plan, context.state().task_ctx())?;
    write_file(context, &storage, &file_destination(&target)?, &export, rows.boxed())
        .await
        .map(Copied::Stored)
}

async fn write_file(
    context: &StatementContext,
    storage: &Storage,
    location: &str,
    export: &Export,
    rows: BoxStream<'_, Result<RecordBatch>>,
) -> Result<u64> {
    storage.check_allowed(location).map_err(external)?;
    // It looks for tables in the folders above, too.
    check_overwritable(&storage.confined(None), location, &context.sources().catalogs)
        .boxed()
        .await
        .map_err(external)?;
    let mut file = storage.writer(location).map_err(external)?;
    let mut count = 0;
    let mut chunks =
        export.encode(rows.inspect_ok(|batch| count += batch.num_rows() as u64).boxed())?;
    while let Some(chunk) = chunks.next().await {
        match chunk {
            Ok(chunk) => file.write(chunk).await.map_err(external)?,
            Err(error) => {
                file.abort().await;
                return Err(error);
            }
        }
    }
    drop(chunks);
    file.finish().await.map_err(external)?;
    Ok(count)
}

/// The finished file is renamed into place, which would replace a device or a link itself.
fn file_destination(target: &str) -> Result<String> {
    let Some(path) = local_path(target) else { return Ok(target.to_owned()) };
    let path = path.canonicalize().unwrap_or(path);
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return plan_err!("cannot write {target}: it is not a regular file");
    }
    Ok(path.to_string_lossy().into_owned())
}

async fn to_folders(
    context: &StatementContext,
    plan: Arc<dyn ExecutionPlan>,
    target: &str,
    columns: &[Ident],
    options: Options,
) -> Result<u64> {
    let schema = plan.schema();
    let position = |column| -> Result<usize> {
        let name = names::require(
            "column",
            column,
            schema.fields().iter().map(|field| field.name().as_str()),
        )?;
        if schema.fields().iter().filter(|field| field.name() == name).count() > 1 {
            return Err(error_at(
                column.span,
                format!("the query gives two columns named {column}; rename one with AS"),
            ));
        }
        Ok(schema.index_of(name)?)
    };
    let partitioning =
        Partitioning::new(plan, columns.iter().map(position).collect::<Result<_>>()?)?;
    let export = Export::new(partitioning.file_schema(), target.trim_end_matches('/'), options)?;
    let storage = context.sources().storage(export.storage_properties())?;
    let root = empty_folder(&storage, target).await?;
    // Two statements that found the folder empty at once must not replace each other's files.
    let name = format!("part-{}{}", Uuid::new_v4(), export.extension()?);

    let mut written = Unfinished { storage: storage.clone(), files: Vec::new() };
    let mut batches = partitioning.run(context.state().task_ctx())?.peekable();
    let write_all = async {
        let mut count = 0;
        while let Some((folder, first)) = batches.try_next().await? {
            let location = format!("{root}/{folder}/{name}");
            written.files.push(location.clone());
            let rows = stream::iter([Ok(first)]).chain(rows_in(folder, &mut batches));
            count += write_file(context, &storage, &location, &export, rows.boxed()).await?;
        }
        Ok(count)
    };
    let outcome: Result<u64> = write_all.await;
    let files = std::mem::take(&mut written.files);
    if outcome.is_err() {
        discard(storage, files).await;
    }
    outcome
}

type Batches = stream::Peekable<BoxStream<'static, Result<(String, RecordBatch)>>>;

/// The batches up to the first of another folder.
fn rows_in(folder: String, batches: &mut Batches) -> BoxStream<'_, Result<RecordBatch>> {
    stream::poll_fn(move |task| match ready!(Pin::new(&mut *batches).poll_peek(task)) {
        Some(Ok((next, _))) if *next != folder => Poll::Ready(None),
        _ => Pin::new(&mut *batches).poll_next(task).map_ok(|(_, batch)| batch),
    })
    .boxed()
}

/// Refuses a folder with files, which a reader could not tell from the new ones.
async fn empty_folder(storage: &Storage, target: &str) -> Result<String> {
    let path = local_path(target).map(|path| path.canonicalize().unwrap_or(path));
    if path.as_ref().is_some_and(|path| path.symlink_metadata().is_ok_and(|found| !found.is_dir()))
    {
        return plan_err!("cannot write partitions to {target}: it is not a folder");
    }
    let folder = path.map_or_else(|| target.to_owned(), |path| path.to_string_lossy().into_owned());
    match storage.list(&folder).try_next().await.map_err(external)? {
        Some(_) => plan_err!(
            "cannot write partitions to {target}: it holds files already. Choose another folder, or delete them"
        ),
        None => Ok(folder.trim_end_matches('/').to_owned()),
    }
}

/// The files of a statement that may yet be cancelled, which would leave only some of its rows.
struct Unfinished {
    storage: Storage,
    files: Vec<String>,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if !self.files.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(discard(self.storage.clone(), std::mem::take(&mut self.files)));
        }
    }
}

async fn discard(storage: Storage, files: Vec<String>) {
    if let Err(error) = storage.delete_all(files).await {
        tracing::warn!(%error, "left files of a failed COPY behind");
    }
}
