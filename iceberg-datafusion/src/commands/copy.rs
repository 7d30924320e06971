//! `COPY … TO`: writes a query's rows to one file, which appears whole or not at all.

use datafusion::common::{Result, plan_err};
use datafusion::physical_plan::execute_stream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use iceberg_core::maintenance::check_overwritable;
use icesql_files::{Export, local_path};

use crate::error::external;
use crate::planner::StatementContext;
use crate::syntax::ast::CopyTo;

/// Returns the number of rows written.
pub(crate) async fn copy_to(context: &StatementContext, statement: CopyTo) -> Result<u64> {
    context.check_may_write()?;
    let CopyTo { source, target, options } = statement;
    let options = options.into_iter().map(|(name, value)| (name, value.into())).collect();
    let plan = context.state().create_physical_plan(&context.plan_query(*source).await?).await?;
    let export = Export::new(plan.schema(), &target, options)?;
    let storage = context.sources().storage(export.storage_properties());
    let (destination, catalogs) = (destination(&target)?, &context.sources().catalogs);
    check_overwritable(&storage, &destination, catalogs).boxed().await.map_err(external)?;
    let mut file = storage.writer(&destination).map_err(external)?;

    let mut count = 0;
    let rows = execute_stream(plan, context.state().task_ctx())?
        .inspect_ok(|batch| count += batch.num_rows() as u64);
    let mut chunks = export.encode(rows.boxed())?;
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
fn destination(target: &str) -> Result<String> {
    let Some(path) = local_path(target) else { return Ok(target.to_owned()) };
    let path = path.canonicalize().unwrap_or(path);
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return plan_err!("cannot write {target}: it is not a regular file");
    }
    Ok(path.to_string_lossy().into_owned())
}
