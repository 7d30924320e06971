//! CREATE, ALTER and DROP VIEW.

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::Error;
use iceberg_core::catalog::ViewDefinition;
use iceberg_core::materialized_view;
use iceberg_core::spec::{FormatVersion, Properties, Schema};
use icesql_functions::Dialect;
use itertools::Itertools;

use super::{columns, create};
use crate::error::{error_at, external};
use crate::planner::StatementContext;
use crate::planner::lookup::{self, Found, FullName};
use crate::syntax::ast::ddl::{CreateView, Mode};
use crate::syntax::parse;
use crate::syntax::render::{SPARK_VIEW_COLUMNS, VIEW_COLUMNS};
use crate::{SqlError, names};

pub(super) async fn create(context: &StatementContext, statement: CreateView) -> Result<String> {
    let CreateView { name, mode, temporary: _, columns, mut properties, query, sql } = statement;
    let parts = names::parts(&name);
    let name = if mode == Mode::Replace {
        existing(context, &parts).await?
    } else {
        lookup::full_name(context, &parts).await?
    };
    let exists = || Ok(format!("View {} already exists", name.quoted()));
    // Whoever reads the view lacks the variables that its text was parsed with.
    parse::query(&sql, context.dialect()).map_err(|error| {
        plan_datafusion_err!("the view could not be read later: {}", SqlError::from(error))
    })?;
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
    match context.dialect() {
        Dialect::Spark => {
            properties.insert(SPARK_VIEW_COLUMNS.to_owned(), query_columns.iter().join(","))
        }
        _ => properties.insert(
            VIEW_COLUMNS.to_owned(),
            serde_json::json!(by_name.then_some(query_columns)).to_string(),
        ),
    };

    let mut fields = create::fields_of(&renamed(plan, &columns)?, FormatVersion::V2)?;
    for (field, (_, comment)) in fields.iter_mut().zip(columns) {
        *field = comment.into_iter().fold(field.clone(), |field, comment| field.with_doc(comment));
    }
    let place = context.current();
    let mut definition = ViewDefinition::new(
        sql,
        context.dialect().name(),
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
            matches!(mode, Mode::Replace | Mode::CreateOrReplace),
        )
        .await
    {
        Err(Error::AlreadyExists { .. }) if mode == Mode::CreateIfAbsent => exists(),
        created => created.map_err(external).map(|()| {
            format!(
                "{} view {}",
                if mode == Mode::Replace { "Altered" } else { "Created" },
                name.quoted()
            )
        }),
    }
}

pub(super) fn renamed(plan: LogicalPlan, names: &[(Ident, Option<String>)]) -> Result<LogicalPlan> {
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

/// The name of a view that must exist.
async fn existing(context: &StatementContext, parts: &[Ident]) -> Result<FullName> {
    let name = lookup::full_name(context, parts).await?;
    match lookup::exactly(context, name.clone()).await? {
        Some(Found::View { .. }) => Ok(name),
        Some(Found::Table { table, .. }) if materialized_view::is_view(table.metadata()) => {
            Err(error_at(
                names::span(parts),
                format!("{} is a materialized view; write MATERIALIZED VIEW", names::dotted(parts)),
            ))
        }
        Some(_) => Err(error_at(
            names::span(parts),
            format!("{} is a table, not a view", names::dotted(parts)),
        )),
        None => Err(lookup::missing(context, "view", parts).await),
    }
}

pub(super) async fn alter(
    context: &StatementContext,
    parts: &[Ident],
    set: Properties,
    remove: &[String],
) -> Result<String> {
    let name = existing(context, parts).await?;
    name.catalog.update_view_properties(&name.ident, set, remove).await.map_err(external)?;
    Ok(format!("Altered view {}", name.quoted()))
}

pub(super) async fn rename(
    context: &StatementContext,
    parts: &[Ident],
    to: &[Ident],
) -> Result<String> {
    let from = existing(context, parts).await?;
    let new = super::new_name(context, &from, to).await?;
    from.catalog.rename_view(&from.ident, &new.ident).await.map_err(external)?;
    Ok(format!("Renamed view {} to {}", from.quoted(), new.quoted()))
}

pub(super) async fn drop(
    context: &StatementContext,
    parts: &[Ident],
    if_exists: bool,
) -> Result<String> {
    let name = lookup::full_name(context, parts).await?;
    match name.catalog.drop_view(&name.ident).await {
        Err(Error::NotFound { .. } | Error::Unsupported(_)) => {
            if if_exists && lookup::exactly(context, name.clone()).await?.is_none() {
                return Ok(format!("There is no view {}", name.quoted()));
            }
            existing(context, parts).await?;
            Err(lookup::missing(context, "view", parts).await)
        }
        dropped => dropped.map_err(external).map(|()| format!("Dropped view {}", name.quoted())),
    }
}
