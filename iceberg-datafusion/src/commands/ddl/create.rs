//! CREATE TABLE and REPLACE TABLE, with or without a query, and CREATE MATERIALIZED VIEW.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::Ident;
use futures::FutureExt;
use iceberg_core::commit::TableCreation;
use iceberg_core::spec::{Field, FormatVersion, Properties, Schema};
use iceberg_core::transaction::Transaction;
use iceberg_core::{Error, Table, columnar, materialized_view};
use itertools::Itertools;

use super::{columns, like};
use crate::commands::{dml, materialized};
use crate::error::{ErrorKind, error_at, external};
use crate::names;
use crate::planner::StatementContext;
use crate::planner::lookup::{self, Found};
use crate::provider::wap::Wap;
use crate::provider::write::refuse_materialized_view;
use crate::syntax::ast::ddl::{ColumnType, CreateTable, Mode};

pub(super) async fn table(context: &StatementContext, statement: CreateTable) -> Result<String> {
    let attempt = |context| {
        let statement = statement.clone();
        async move { attempt(&context, statement).await }.boxed()
    };
    match (statement.mode, &statement.query) {
        // The query may read the table that it replaces.
        (Mode::Replace | Mode::CreateOrReplace, Some(_)) => {
            dml::rerun_on_conflict(context, attempt).await
        }
        _ => attempt(context.clone()).await,
    }
}

async fn attempt(context: &StatementContext, statement: CreateTable) -> Result<String> {
    let CreateTable {
        name,
        mode,
        temporary,
        like,
        columns,
        partitioning,
        location,
        mut properties,
        query,
        definition,
    } = statement;
    let kind = if definition.is_some() { "materialized view" } else { "table" };
    let parts = names::parts(&name);
    if temporary && location.is_some() {
        return plan_err!("a temporary table belongs to the session, so it takes no LOCATION");
    }
    let name = match temporary {
        true => lookup::temporary::to_create(context, &parts).await?,
        false => lookup::full_name(context, &parts).await?,
    };
    context.sources().check_confined(&name.catalog, |confinement| {
        location.iter().try_for_each(|location| confinement.check_location(location))?;
        confinement.check_properties(&properties)
    })?;
    let exists = || Ok(format!("Table {} already exists", name.quoted()));
    let existing = match (lookup::exactly(context, name.clone()).await?, mode) {
        (Some(_), Mode::CreateIfAbsent) => return exists(),
        (Some(Found::Table { table, .. }), Mode::Replace | Mode::CreateOrReplace) => Some(table),
        (Some(found), _) => {
            let kind = if matches!(found, Found::View { .. }) { "view" } else { "table" };
            let error =
                error_at(names::span(&parts), format!("{kind} {} already exists", name.quoted()));
            return Err(ErrorKind::DuplicateObject.mark(error));
        }
        (None, Mode::Replace) => return Err(lookup::missing(context, "table", &parts).await),
        (None, _) => None,
    };

    let view = match (definition, &existing) {
        (Some(_), Some(table)) if !materialized_view::is_view(table.metadata()) => {
            return Err(error_at(
                names::span(&parts),
                format!("{} is a table, not a materialized view", name.quoted()),
            ));
        }
        (Some(sql), _) => {
            let definition = materialized::define(context, &name, sql);
            properties.extend(definition.properties());
            let query = materialized::Query::plan(context, &name, &definition).boxed().await?;
            existing.iter().try_for_each(|table| query.check_apart_from(table))?;
            Some(query)
        }
        (None, _) => existing.iter().try_for_each(refuse_materialized_view).map(|()| None)?,
    };
    let plan = match (&view, query) {
        (Some(view), _) => Some(view.plan.clone()),
        (None, Some(query)) => Some(context.plan_query(*query).await?),
        (None, None) => None,
    };
    let fields = match &plan {
        Some(plan) if columns.is_empty() => {
            fields_of(plan, format_version(&properties, existing.as_ref()))?
        }
        Some(plan) if columns.len() != plan.schema().fields().len() => {
            return plan_err!(
                "the table has {} columns but the query gives {}",
                columns.len(),
                plan.schema().fields().len()
            );
        }
        _ => declared_fields(context, columns).await?,
    };
    let (schema, creation) = match like {
        Some(model) => like::creation(context, model, partitioning.is_empty()).await?,
        None => {
            let schema = Schema::with_fresh_ids(fields).map_err(external)?;
            (schema.clone(), TableCreation::new(schema))
        }
    };
    let mut creation = creation.with_properties(properties);
    for field in partitioning {
        creation = creation.with_partition_field(columns::partition_term(&schema, field)?);
    }
    if let Some(location) = location {
        creation = creation.with_location(location);
    }

    let transaction = match &existing {
        Some(table) => Transaction::replace(table, creation).map_err(external)?,
        None => {
            super::ensure_namespace(&name, &parts).await?;
            match Table::stage(name.catalog.clone(), &name.ident, creation).await {
                Err(Error::AlreadyExists { .. }) if mode == Mode::CreateIfAbsent => {
                    return exists();
                }
                staged => Transaction::new(&staged.map_err(external)?),
            }
        }
    };
    let verb = if existing.is_some() { "Replaced" } else { "Created" };
    let with_rows = |rows: u64| format!(" with {rows} row{}", if rows == 1 { "" } else { "s" });
    let table = transaction.table().clone();
    let done = async {
        if let Some(view) = &view {
            let (rows, _) = view.fill(transaction).boxed().await?;
            return Ok(format!("{}; it will be refreshed {}", with_rows(rows), view.outlook()));
        }
        if (plan.is_some() || existing.is_some()) && existing.iter().chain([&table]).any(|table| is_audited(context, table)) {
            return plan_err!(
                "this would change the main branch of {} unaudited; RESET spark.wap.branch and spark.wap.id first",
                name.quoted()
            );
        }
        match plan {
            Some(plan) => dml::create_as(context, transaction, plan).await.map(with_rows),
            None => context
                .transaction()
                .apply(transaction, None)
                .await
                .map_err(external)
                .map(|_| String::new()),
        }
    }
    .await;
    if done.is_err() {
        table.abandon().await;
    }
    match done {
        Ok(rows) => Ok(format!("{verb} {kind} {}{rows}", name.quoted())),
        // Somebody else was quicker.
        Err(error) if mode == Mode::CreateIfAbsent && is_lost_race(&error) => exists(),
        Err(error) => Err(error),
    }
}

fn is_audited(context: &StatementContext, table: &Table) -> bool {
    Wap::of(context.state(), table).ok().is_none_or(|wap| wap.is_set())
}

fn is_lost_race(error: &datafusion::error::DataFusionError) -> bool {
    matches!(
        crate::error::iceberg_error(error),
        Some(Error::AlreadyExists { .. } | Error::Conflict(_))
    )
}

/// The version that decides the types of a query's columns. A bad property is reported later.
fn format_version(properties: &Properties, existing: Option<&Table>) -> FormatVersion {
    let asked = properties
        .get("format-version")
        .and_then(|version| version.parse::<i64>().ok()?.try_into().ok());
    asked.or(existing.map(|table| table.metadata().format_version())).unwrap_or(FormatVersion::V2)
}

/// The columns that hold a query's rows. That these rows have no nulls says nothing of later ones,
/// so all are optional.
pub(crate) fn fields_of(plan: &LogicalPlan, version: FormatVersion) -> Result<Vec<Field>> {
    let fields = plan.schema().fields();
    if let Some(name) = fields.iter().map(|field| field.name()).duplicates().next() {
        return plan_err!(
            "the query gives two columns named {}; rename one with AS",
            names::quote(name)
        );
    }
    let field = |field: &datafusion::arrow::datatypes::FieldRef| {
        Ok(Field::optional(
            0,
            field.name(),
            columnar::type_from_arrow(&crate::planner::files::stored_field(plan, field), version)
                .map_err(external)?,
        ))
    };
    fields.iter().map(field).collect()
}

async fn declared_fields(
    context: &StatementContext,
    columns: Vec<(Ident, ColumnType)>,
) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for (name, column) in columns {
        columns::check_is_new(&name, fields.iter().map(Field::name))?;
        fields.push(columns::field(context, &name, column).await?);
    }
    Ok(fields)
}
