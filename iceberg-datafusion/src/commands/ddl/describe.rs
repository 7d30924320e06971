//! DESCRIBE, laid out as Spark does.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Field;
use datafusion::common::TableReference;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use iceberg_core::TableRead;
use iceberg_core::columnar;
use iceberg_core::spec::{FormatVersion, Properties, Schema};
use itertools::Itertools;

use super::show::text_rows;
use crate::error::external;
use crate::names;
use crate::planner::StatementContext;
use crate::planner::lookup::{self, Found};
use crate::syntax::ast::table_factor;
use crate::syntax::render;

const COLUMNS: [&str; 3] = ["col_name", "data_type", "comment"];

type Row = [Option<String>; 3];

pub(super) async fn table(
    context: &StatementContext,
    name: ObjectName,
    extended: bool,
) -> Result<RecordBatch> {
    let (mut rows, details) = match lookup::require(context, &names::parts(&name)).await? {
        Found::Table { table, name, suffix: None } => {
            table.note_read(|| Some(TableRead::Definition));
            let metadata = table.metadata();
            let mut rows = columns(metadata.schema());
            let parts = render::partitioning(metadata).into_iter().enumerate();
            section(
                &mut rows,
                "# Partitioning",
                parts.map(|(n, term)| (format!("Part {n}"), Some(term))).collect(),
            );
            let details = vec![
                ("Name", Some(quoted(&name))),
                ("Location", Some(metadata.location().to_owned())),
                (
                    "Current Snapshot",
                    metadata.current_snapshot().map(|snapshot| snapshot.id().to_string()),
                ),
                ("Sort Order", render::sort_order(metadata)),
                ("Identifier Fields", render::identifier_fields(metadata.schema())),
                ("Table Properties", Some(listed(&render::table_properties(metadata)))),
            ];
            (rows, details)
        }
        Found::View { view, name } => {
            let mut details = vec![("Name", Some(name.quoted()))];
            for (dialect, sql) in view.representations() {
                details.extend([
                    ("View Dialect", Some(dialect.to_owned())),
                    ("View Text", Some(sql.to_owned())),
                ]);
            }
            details.push(("View Properties", Some(listed(&render::shown(view.properties())))));
            (columns(view.schema()), details)
        }
        _ => return plan(&context.plan_relation(table_factor(name)).await?),
    };
    if extended {
        let details = details.into_iter().map(|(label, value)| (label.to_owned(), value)).collect();
        section(&mut rows, "# Detailed Table Information", details);
    }
    text_rows(COLUMNS, rows)
}

/// The columns of a query, under Iceberg's names for their types where it has any.
pub(super) fn plan(plan: &LogicalPlan) -> Result<RecordBatch> {
    text_rows(
        COLUMNS,
        plan.schema()
            .fields()
            .iter()
            .map(|field| [Some(field.name().clone()), Some(type_of(field)), None]),
    )
}

pub(super) fn type_of(field: &Field) -> String {
    let ty = columnar::type_from_arrow(field, FormatVersion::V3);
    ty.map_or_else(|_| field.data_type().to_string().to_lowercase(), |ty| render::type_sql(&ty))
}

pub(super) async fn namespace(context: &StatementContext, name: &[Ident]) -> Result<RecordBatch> {
    let (catalog, namespace) = lookup::require_namespace(context, name).await?;
    let properties =
        render::shown(&catalog.namespace_properties(&namespace).await.map_err(external)?);
    let heading = [
        ("Catalog Name".to_owned(), catalog.name().to_owned()),
        ("Namespace Name".to_owned(), namespace.to_string()),
    ];
    text_rows(
        ["info_name", "info_value"],
        heading.into_iter().chain(properties).map(|(key, value)| [Some(key), Some(value)]),
    )
}

/// A table's full name as SQL. The dots in its namespace part the levels.
pub(super) fn quoted(name: &TableReference) -> String {
    let levels = name.schema().into_iter().flat_map(|namespace| namespace.split('.'));
    name.catalog().into_iter().chain(levels).chain([name.table()]).map(names::quote).join(".")
}

fn columns(schema: &Schema) -> Vec<Row> {
    let fields = schema.fields().iter();
    fields
        .map(|field| {
            [
                Some(field.name().to_owned()),
                Some(render::type_sql(field.ty())),
                field.doc().map(str::to_owned),
            ]
        })
        .collect()
}

/// Adds a heading and the entries that have a value, unless there are none.
fn section(rows: &mut Vec<Row>, heading: &str, entries: Vec<(String, Option<String>)>) {
    let row = |label: String, value: String| [Some(label), Some(value), Some(String::new())];
    if !entries.is_empty() {
        rows.extend([row(String::new(), String::new()), row(heading.to_owned(), String::new())]);
        rows.extend(entries.into_iter().filter_map(|(label, value)| Some(row(label, value?))));
    }
}

fn listed(properties: &Properties) -> String {
    format!("[{}]", properties.iter().map(|(key, value)| format!("{key}={value}")).format(","))
}
