//! INSERT into a table that an application has registered with DataFusion.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlanBuilder};
use datafusion::physical_plan::collect;

use super::new_row;
use crate::error::{ErrorKind, error_at, hinted};
use crate::planner::StatementContext;
use crate::planner::lossy_text::Lineage;
use crate::syntax::ast::{Dml, Insert, InsertColumns};
use crate::{IcebergTableProvider, names};

/// Runs the statement through the provider's own `insert_into`, and returns the number of new rows.
pub(super) async fn insert(
    context: &StatementContext,
    statement: &Dml,
    name: TableReference,
    provider: Arc<dyn TableProvider>,
) -> Result<u64> {
    let span = names::span(&names::parts(statement.table()));
    if provider.get_logical_plan().is_some() {
        let message =
            format!("{} belongs to this session, and can only be read", statement.table());
        return Err(hinted(
            span,
            message,
            Some("to mean a catalog's table, write its namespace too".to_owned()),
        ));
    }
    // DataFusion can lose the condition of a DELETE or UPDATE, so its tables get only the plainest INSERT.
    let Dml::Insert(Insert {
        table: _,
        overwrite,
        evolves: false,
        partition,
        columns: InsertColumns::ByPosition,
        source,
    }) = statement
    else {
        return Err(error_at(
            span,
            "this is not a catalog's table, so it only takes INSERT with no column list",
        ));
    };
    let (source, schema) = (context.plan_query(source.as_ref().clone()).await?, provider.schema());
    let count = schema.fields().len();
    if !partition.is_empty() || source.schema().fields().len() != count {
        let message = format!("this table takes rows of {count} columns, with no PARTITION clause");
        return Err(error_at(span, message));
    }
    let mut values: Vec<Expr> = source.schema().iter().map(Expr::from).collect();
    let iceberg = provider.downcast_ref::<IcebergTableProvider>();
    if iceberg.is_none() && context.transaction().is_explicit() {
        let message = "this is not an Iceberg table, so a transaction could not undo the INSERT";
        return Err(ErrorKind::InTransaction.mark(error_at(span, message)));
    }
    let fields = iceberg.map(|table| table.iceberg_schema().fields());
    if let Some(fields) = fields.filter(|fields| fields.len() == count) {
        let given = values.into_iter().map(Some).collect();
        values = new_row::with_defaults(context, fields, given, source.schema())?;
        Lineage::of(&source)?.check(&values, source.schema(), fields)?;
    }
    let columns = values.into_iter().zip(schema.fields()).map(|(value, field)| {
        Ok(value.cast_to(field.data_type(), source.schema())?.alias(field.name()))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let rows = LogicalPlanBuilder::from(source).project(columns)?.build()?;
    let operation = if *overwrite { InsertOp::Overwrite } else { InsertOp::Append };
    let plan =
        LogicalPlanBuilder::insert_into(rows, name, provider_as_source(provider), operation)?;

    let state = context.state();
    let batches =
        collect(state.create_physical_plan(&plan.build()?).await?, state.task_ctx()).await?;
    let counts = batches
        .iter()
        .filter_map(|batch| batch.columns().first()?.as_primitive_opt::<UInt64Type>());
    Ok(counts.flatten().flatten().sum())
}
