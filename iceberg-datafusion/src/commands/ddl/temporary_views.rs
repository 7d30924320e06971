//! CREATE TEMPORARY VIEW. Its plan is registered with DataFusion, for the life of the session.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use datafusion::logical_expr::TableType;
use datafusion::sql::sqlparser::ast::Ident;
use itertools::Itertools;

use super::views::renamed;
use crate::error::error_at;
use crate::names;
use crate::planner::StatementContext;
use crate::planner::lookup::{self, Found};
use crate::planner::lossy_text::keep_traceable;
use crate::syntax::ast::ddl::{CreateView, Mode};

pub(super) async fn create(context: &StatementContext, statement: CreateView) -> Result<String> {
    let CreateView { name, mode, columns, properties, query, sql, .. } = &statement;
    let parts = names::parts(name);
    let refuse = |message: String| Err(error_at(names::span(&parts), message));
    let [written] = parts.as_slice() else {
        return refuse("a temporary view has no namespace".to_owned());
    };
    if !properties.is_empty() || columns.iter().any(|(_, comment)| comment.is_some()) {
        return refuse("a temporary view has no comments or properties".to_owned());
    }
    if !may_create(context, written, *mode).await? {
        return Ok(format!("View {name} already exists"));
    }
    let planned = context.for_kept_plan().plan_query(query.as_ref().clone()).await?;
    let plan = renamed(planned.clone(), columns)?;
    if let Some(column) =
        plan.schema().fields().iter().map(|field| field.name()).duplicates().next()
    {
        return plan_err!("{name} would have two columns called {column}; give one an alias");
    }
    let view = Arc::new(ViewTable::new(keep_traceable(plan)?, Some(sql.clone()))) as _;
    context
        .environment()
        .temporary_views
        .note(context, &written.value, &view, query, &planned)
        .await?;
    register(context, written, view).await?;
    Ok(format!("Created temporary view {name}"))
}

/// Makes `view` the session's view of this name, in place of any that has it.
pub(crate) async fn replace(
    context: &StatementContext,
    name: &Ident,
    view: Arc<dyn TableProvider>,
) -> Result<()> {
    may_create(context, name, Mode::CreateOrReplace).await?;
    register(context, name, view).await
}

/// False if the name is taken and `mode` lets that be.
async fn may_create(context: &StatementContext, name: &Ident, mode: Mode) -> Result<bool> {
    let parts = std::slice::from_ref(name);
    let is_table = context.sources().attached_table(name)?.is_some()
        || lookup::temporary::find(context, parts).await?.is_some();
    match (lookup::in_datafusion(context, parts).await?, mode) {
        (Some(_), Mode::CreateIfAbsent) => Ok(false),
        (Some(Found::Other { provider, .. }), Mode::CreateOrReplace)
            if provider.table_type() == TableType::View =>
        {
            Ok(true)
        }
        (None, _) if !is_table => Ok(true),
        _ => Err(error_at(name.span, format!("{name} already exists"))),
    }
}

async fn register(
    context: &StatementContext,
    name: &Ident,
    view: Arc<dyn TableProvider>,
) -> Result<()> {
    let schema = context.state().schema_for_ref(TableReference::bare(name.value.as_str()))?;
    let old = lookup::in_datafusion(context, std::slice::from_ref(name)).await?;
    if let Some(Found::Other { name, .. }) = old {
        schema.deregister_table(name.table())?;
    }
    schema.register_table(name.value.clone(), view).map(drop)
}
