//! SUMMARIZE: a row of statistics for each column, with DuckDB's result columns.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::physical_plan::collect;
use datafusion::sql::sqlparser::ast::Query;
use icesql_functions::Dialect;
use itertools::Itertools;

use super::describe;
use crate::names;
use crate::planner::StatementContext;
use crate::syntax::parse;

pub(super) async fn summarize(
    context: &StatementContext,
    query: Box<Query>,
) -> Result<RecordBatch> {
    let rows = context.plan_query(*query).await?;
    let fields = rows.schema().fields().clone();
    if fields.is_empty() {
        return plan_err!("there is no column to summarize");
    }
    // Each statistic is a list with a value for each column, so the rows are read once.
    let statistic = |name: &str, value: &dyn Fn(&str, &DataType) -> String| {
        let values = fields
            .iter()
            .enumerate()
            .map(|(index, field)| value(&format!("c{index}"), field.data_type()));
        format!("unnest([{}]) AS \"{name}\"", values.format(", "))
    };
    let listed = |name: &str, texts: Vec<String>| {
        format!("unnest([{}]) AS {name}", texts.iter().map(|it| names::literal(it)).format(", "))
    };
    let extreme = |name: &str| {
        statistic(name, &|column, ty| match ty {
            _ if ty.is_nested() => "CAST(NULL AS STRING)".into(),
            DataType::Binary | DataType::BinaryView | DataType::LargeBinary => {
                format!("hex({name}({column}))")
            }
            DataType::FixedSizeBinary(length) if *length != 16 => {
                format!("hex(CAST({name}({column}) AS BINARY))")
            }
            _ => format!("CAST({name}({column}) AS STRING)"),
        })
    };
    let of_numbers = |name: &str, function: &str, more: &str| {
        statistic(name, &|column, ty| match ty.is_numeric() {
            true => format!("{function}(CAST({column} AS DOUBLE){more})"),
            false => "CAST(NULL AS DOUBLE)".into(),
        })
    };
    let items = [
        listed("column_name", fields.iter().map(|field| field.name().clone()).collect()),
        listed("column_type", fields.iter().map(|field| describe::type_of(field)).collect()),
        extreme("min"),
        extreme("max"),
        statistic("approx_unique", &|column, ty| match ty {
            _ if ty.is_nested() => "CAST(NULL AS BIGINT)".into(),
            _ if ty.is_binary() => format!("approx_distinct(CAST({column} AS BINARY))"),
            _ => format!("approx_distinct(CAST({column} AS STRING))"),
        }),
        of_numbers("avg", "avg", ""),
        of_numbers("std", "stddev", ""),
        of_numbers("q25", "approx_percentile_cont", ", 0.25e0"),
        of_numbers("q50", "approx_percentile_cont", ", 0.5e0"),
        of_numbers("q75", "approx_percentile_cont", ", 0.75e0"),
        "count(*) AS count".to_owned(),
        statistic("null_percentage", &|column, _| {
            format!("round(avg(if({column} IS NULL, 100e0, 0e0)), 2)")
        }),
    ];
    let columns = (0..fields.len()).map(|index| format!("c{index}")).join(", ");
    let sql = format!("SELECT {} FROM rows AS rows ({columns})", items.join(", "));
    let plan = context
        .in_dialect(Dialect::Icesql)
        .plan_over(rows, *parse::query(&sql, Dialect::Icesql)?)?;
    let plan = context.state().create_physical_plan(&plan).await?;
    Ok(concat_batches(&plan.schema(), &collect(plan, context.state().task_ctx()).await?)?)
}
