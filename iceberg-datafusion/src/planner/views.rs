//! Reading an Iceberg view.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast};
use iceberg_core::catalog::View;
use iceberg_core::columnar;
use iceberg_core::materialized_view::columns_digest;
use icesql_functions::Dialect;
use itertools::Itertools;

use super::StatementContext;
use super::lookup::FullName;
use crate::error::iceberg_error;
use crate::provider::write::assign;
use crate::sql_error::SqlError;
use crate::syntax::{parse, render};

/// The plan of a view.
pub(super) async fn plan(
    context: &StatementContext,
    view: &View,
    name: &FullName,
) -> Result<LogicalPlan> {
    let place = context.place_of_view(name, view.default_catalog(), view.default_namespace())?;
    let queries = view.representations().collect_vec();
    let columns = columns_digest(view.schema().fields());
    let by_name =
        [render::VIEW_COLUMNS, render::SPARK_VIEW_COLUMNS].map(|key| view.properties().get(key));
    context.note_view_read(
        serde_json::json!([
            name.ident.to_string(),
            view.default_catalog(),
            place.namespace.levels(),
            queries,
            columns,
            by_name
        ])
        .to_string(),
    );
    let context = context.in_view(name.quoted(), place)?;
    context.planned_view().get_or_try_init(|| plan_sql(&context, view, name)).await.cloned()
}

/// Plans the first of the view's queries that works, each in the dialect that it was stored with.
async fn plan_sql(context: &StatementContext, view: &View, name: &FullName) -> Result<LogicalPlan> {
    let mut failures = Vec::new();
    for (name, dialect, sql) in render::view_queries(view) {
        let Some(dialect) = dialect else {
            failures.push(format!("in the {name} dialect, which icesql does not read"));
            continue;
        };
        let planned = async {
            conform(
                context.in_dialect(dialect).plan_query(*parse::query(sql, dialect)?).await?,
                view,
                dialect,
            )
        };
        match planned.await {
            Ok(plan) => return Ok(plan),
            Err(error) if iceberg_error(&error).is_some_and(iceberg_core::Error::is_retryable) => {
                return Err(SqlError::from(error).into());
            }
            // The position is in the view's text, not in the statement's.
            Err(error) => {
                failures.push(format!("in the {dialect} dialect: {}", SqlError::from(error)))
            }
        }
    }
    Err(plan_datafusion_err!(
        "cannot read the view {}, whose SQL is {}",
        name.quoted(),
        failures.join("; and ")
    ))
}

/// Gives the query's columns the names and types that the view was made with.
fn conform(plan: LogicalPlan, view: &View, dialect: Dialect) -> Result<LogicalPlan> {
    let declared = columnar::schema_to_arrow(view.schema());
    let mut columns = plan.schema().columns();
    // The columns of `SELECT *` change with the table's, so they are found by name where that is known.
    let by_name = view
        .properties()
        .get(render::SPARK_VIEW_COLUMNS)
        .filter(|_| dialect == Dialect::Spark)
        .map(|names| names.split(',').map(str::to_owned).collect());
    let own = view
        .properties()
        .get(render::VIEW_COLUMNS)
        .and_then(|json| serde_json::from_str(json).ok());
    let sources: Option<Vec<String>> = if dialect == Dialect::Icesql { own } else { by_name };
    if let Some(sources) = sources {
        let find = |name: &String| {
            columns.iter().filter(|column| column.name == *name).exactly_one().ok().cloned()
        };
        match sources.iter().map(|name| find(name).ok_or(name)).collect::<Result<Vec<_>, _>>() {
            Ok(found) => columns = found,
            Err(name) if dialect == Dialect::Icesql => {
                return plan_err!("its query no longer gives the column {name}");
            }
            // Engines name computed columns differently.
            Err(_) => {}
        }
    }
    if columns.len() != declared.fields().len() {
        return plan_err!(
            "its query now gives {} columns, not {}",
            columns.len(),
            declared.fields().len()
        );
    }
    let column = |((column, field), stored): ((_, &FieldRef), _)| {
        let (column, declared) = (Expr::Column(column), field.data_type());
        let actual = column.get_type(plan.schema())?;
        if let Some(member) = lost_member(&actual, declared) {
            return plan_err!("its column {} no longer has the field {member}", field.name());
        }
        // A cast would round.
        if declared.is_integer() && (actual.is_floating() || actual.is_decimal()) {
            return Ok(assign(column, plan.schema(), stored)?.alias(field.name()));
        }
        Ok(if actual == *declared { column } else { cast(column, declared.clone()) }
            .alias(field.name()))
    };
    let projection = columns
        .into_iter()
        .zip(declared.fields())
        .zip(view.schema().fields())
        .map(column)
        .collect::<Result<Vec<_>>>()?;
    LogicalPlanBuilder::from(plan).project(projection)?.build()
}

/// A field of a struct in `declared` that `actual` lacks. A cast would make it NULL.
fn lost_member<'a>(actual: &DataType, declared: &'a DataType) -> Option<&'a str> {
    match (actual, declared) {
        (DataType::Struct(actual), DataType::Struct(declared)) => {
            declared.iter().find_map(|field| match actual.find(field.name()) {
                Some((_, own)) => lost_member(own.data_type(), field.data_type()),
                None => Some(field.name().as_str()),
            })
        }
        (DataType::List(actual), DataType::List(declared)) => {
            lost_member(actual.data_type(), declared.data_type())
        }
        (DataType::Map(actual, _), DataType::Map(declared, _)) => {
            let (DataType::Struct(actual), DataType::Struct(declared)) =
                (actual.data_type(), declared.data_type())
            else {
                return None;
            };
            let mut parts = actual.iter().zip(declared);
            parts.find_map(|(actual, declared)| {
                lost_member(actual.data_type(), declared.data_type())
            })
        }
        _ => None,
    }
}
