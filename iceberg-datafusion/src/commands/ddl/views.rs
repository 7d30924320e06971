//! CREATE VIEW and DROP VIEW.

use std::sync::Arc;

use datafusion::common::{TableReference, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::Error;
use iceberg_core::catalog::ViewDefinition;
use iceberg_core::spec::{FormatVersion, Schema};
use icesql_functions::time_zone;
use itertools::Itertools;

use super::{columns, create};
use crate::error::{error_at, external};
use crate::names;
use crate::planner::StatementContext;
use crate::planner::lookup::{self, Found};
use crate::syntax::ast::ddl::{CreateView, Mode};
use crate::syntax::render::{VIEW_COLUMNS, VIEW_DIALECT};

pub(super) async fn create(context: &StatementContext, statement: CreateView) -> Result<String> {
    let CreateView { name, mode, temporary: _, columns, mut properties, query, sql } = statement;
    let parts = names::parts(&name);
    let name = lookup::full_name(context, &parts).await?;
    let exists = || Ok(format!("View {} already exists", name.quoted()));
    let plan =
        context.in_view(name.quoted(), context.current().clone())?.plan_query(*query).await?;

    // Computed columns are named after their expressions, which a later release may print otherwise.
    let query_columns: Vec<&String> =
        plan.schema().fields().iter().map(|field| field.name()).collect();
    let by_name = query_columns.iter().all_unique()
        && plan
            .schema()
            .iter()
            .all(|(qualifier, field)| qualifier.is_some() || names::is_plain(field.name()));
    properties.insert(
        VIEW_COLUMNS.to_owned(),
        serde_json::json!(by_name.then_some(query_columns)).to_string(),
    );

    let mut fields = create::fields_of(&renamed(plan, &columns)?, FormatVersion::V2)?;
    for (field, (_, comment)) in fields.iter_mut().zip(columns) {
        *field = comment.into_iter().fold(field.clone(), |field, comment| field.with_doc(comment));
    }
    let place = context.current();
    let mut definition = ViewDefinition::new(
        sql,
        VIEW_DIALECT,
        Schema::with_fresh_ids(fields).map_err(external)?,
        place.namespace.clone(),
    );
    if let Some(current) = place.catalog.as_ref().filter(|_| !place.is_in(name.catalog.as_ref())) {
        definition = definition.with_default_catalog(current.name());
    }
    super::ensure_namespace(&name, &parts).await?;
    match name
        .catalog
        .create_view(
            &name.ident,
            definition.with_properties(properties),
            mode == Mode::CreateOrReplace,
        )
        .await
    {
        Err(Error::AlreadyExists { .. }) if mode == Mode::CreateIfAbsent => exists(),
        created => created.map_err(external).map(|()| format!("Created view {}", name.quoted())),
    }
}

/// Registers a view with DataFusion, for the life of the session.
pub(super) async fn create_temporary(
    context: &StatementContext,
    statement: CreateView,
) -> Result<String> {
    let CreateView { name, mode, temporary: _, columns, properties, query, sql } = statement;
    let parts = names::parts(&name);
    let refuse = |message: String| Err(error_at(names::span(&parts), message));
    let [written] = parts.as_slice() else {
        return refuse("a temporary view has no namespace".to_owned());
    };
    if !properties.is_empty() || columns.iter().any(|(_, comment)| comment.is_some()) {
        return refuse("a temporary view has no comments or properties".to_owned());
    }
    let replaced = match (lookup::in_datafusion(context, &parts).await?, mode) {
        (Some(_), Mode::CreateIfAbsent) => return Ok(format!("View {name} already exists")),
        (Some(Found::Other { provider, name }), Mode::CreateOrReplace)
            if provider.table_type() == TableType::View =>
        {
            Some(name)
        }
        (None, _) if context.sources().attached_table(written)?.is_none() => None,
        _ => return refuse(format!("{name} already exists")),
    };
    let plan = renamed(context.for_kept_plan().plan_query(*query).await?, &columns)?;
    let names = plan.schema().fields().iter().map(|field| field.name());
    if let Some(column) = itertools::Itertools::duplicates(names).next() {
        return refuse(format!("{name} would have two columns called {column}; give one an alias"));
    }
    let plan = crate::commands::dml::keep_traceable(plan)?;
    let schema = context.state().schema_for_ref(TableReference::bare(written.value.as_str()))?;
    replaced.map(|name| schema.deregister_table(name.table())).transpose()?;
    let view = Arc::new(ViewTable::new(plan, Some(sql))) as _;
    context
        .environment()
        .temporary_views
        .note_view(&view, time_zone(context.state().config_options()))?;
    schema.register_table(written.value.clone(), view)?;
    Ok(format!("Created temporary view {name}"))
}

fn renamed(plan: LogicalPlan, names: &[(Ident, Option<String>)]) -> Result<LogicalPlan> {
    let given = plan.schema().columns();
    if names.is_empty() {
        return Ok(plan);
    }
    if names.len() != given.len() {
        return plan_err!(
            "the view names {} columns but the query gives {}",
            names.len(),
            given.len()
        );
    }
    for (position, (name, _)) in names.iter().enumerate() {
        columns::check_is_new(
            name,
            names[..position].iter().map(|(earlier, _)| earlier.value.as_str()),
        )?;
    }
    let aliased = given
        .into_iter()
        .zip(names)
        .map(|(column, (name, _))| Expr::Column(column).alias(&name.value));
    LogicalPlanBuilder::from(plan).project(aliased)?.build()
}

pub(super) async fn drop(
    context: &StatementContext,
    parts: &[Ident],
    if_exists: bool,
) -> Result<String> {
    let name = lookup::full_name(context, parts).await?;
    match name.catalog.drop_view(&name.ident).await {
        Err(Error::NotFound { .. } | Error::Unsupported(_)) => {
            match lookup::exactly(context, name.clone()).await? {
                Some(_) => Err(error_at(
                    names::span(parts),
                    format!("{} is a table, not a view", names::dotted(parts)),
                )),
                None if if_exists => Ok(format!("There is no view {}", name.quoted())),
                None => Err(lookup::missing(context, "view", parts).await),
            }
        }
        dropped => dropped.map_err(external).map(|()| format!("Dropped view {}", name.quoted())),
    }
}
