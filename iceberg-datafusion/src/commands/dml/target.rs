//! The rows that a DELETE, UPDATE or MERGE may change, and the files that it must read for them.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, DFSchemaRef, TableReference, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlanBuilder, cast};
use datafusion::sql::sqlparser::ast::{self, Ident, Spanned};
use iceberg_core::expr::Predicate;
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::{Field, MetadataColumn, Schema};

use crate::error::error_at;
use crate::planner::StatementContext;
use crate::provider::convert::to_predicate;
use crate::provider::table::scan_files;
use crate::provider::write::Branch;

/// The changing table as a relation, with its metadata columns.
pub(super) struct TargetRows<'a> {
    pub(super) context: &'a StatementContext,
    pub(super) branch: &'a Branch,
    pub(super) qualifier: TableReference,
    pub(super) schema: DFSchemaRef,
}

impl<'a> TargetRows<'a> {
    pub(super) fn new(
        context: &'a StatementContext,
        branch: &'a Branch,
        name: &TableReference,
        alias: Option<&Ident>,
    ) -> Result<Self> {
        let fields = branch.table.metadata().schema().fields();
        if let Some(taken) = MetadataColumn::ALL
            .iter()
            .find(|column| fields.iter().any(|own| own.name() == column.name()))
        {
            return plan_err!(
                "column {} hides the metadata column that changing rows needs; rename it",
                taken.name()
            );
        }
        let qualifier =
            alias.map_or_else(|| name.clone(), |alias| TableReference::bare(alias.value.as_str()));
        let mut rows = Self { context, branch, qualifier, schema: Arc::new(DFSchema::empty()) };
        rows.schema = Arc::clone(rows.scan(Vec::new())?.schema());
        Ok(rows)
    }

    pub(super) fn fields(&self) -> &'a [Field] {
        self.branch.table.metadata().schema().fields()
    }

    pub(super) fn column(&self, name: &str) -> Expr {
        Expr::Column(Column::new(Some(self.qualifier.clone()), name))
    }

    pub(super) fn scan(&self, tasks: Vec<FileScanTask>) -> Result<LogicalPlanBuilder> {
        scan_files(self.branch, tasks, MetadataColumn::ALL)?.alias(self.qualifier.clone())
    }

    /// See [`file_filter`].
    pub(super) fn file_filter(&self, condition: &Expr) -> Result<Predicate> {
        file_filter(self.context, condition, &self.schema, self.branch.table.metadata().schema())
    }
}

/// Plans a WHERE or WHEN condition.
pub(crate) async fn condition(
    context: &StatementContext,
    condition: &ast::Expr,
    schema: &DFSchema,
) -> Result<Expr> {
    let planned = scalar(context, condition, schema).await?;
    match planned.get_type(schema)? {
        DataType::Boolean => Ok(planned),
        DataType::Null => Ok(cast(planned, DataType::Boolean)),
        other => Err(error_at(
            condition.span(),
            format!("a condition must be true or false, but this is {other}"),
        )),
    }
}

/// Plans an expression that has one value for each row.
pub(super) async fn scalar(
    context: &StatementContext,
    expr: &ast::Expr,
    schema: &DFSchema,
) -> Result<Expr> {
    let planned = context.plan_expr(expr.clone(), schema).await?;
    if planned.exists(|part| {
        Ok(matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_)))
    })? {
        return Err(error_at(
            expr.span(),
            "an aggregate, a window function or UNNEST can be used here only in a subquery",
        ));
    }
    Ok(planned)
}

pub(super) fn is_subquery(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_) | Expr::SetComparison(_)
    )
}

/// A predicate that keeps at least the rows of `table` that meet `condition`.
///
/// `schema` holds the table's columns. Parts of the condition that read anything else become opaque.
pub(crate) fn file_filter(
    context: &StatementContext,
    condition: &Expr,
    schema: &DFSchemaRef,
    table: &Schema,
) -> Result<Predicate> {
    let is_foreign =
        |expr: &Expr| matches!(expr, Expr::Column(column) if !schema.has_column(column));
    let predicate = |part: &Expr| match part.is_volatile()
        || part.exists(|expr| Ok(is_subquery(expr) || is_foreign(expr)))?
    {
        true => Ok(Predicate::opaque()),
        false => Ok(to_predicate(&[context.simplify_over(part.clone(), schema)?], table)),
    };
    Ok(Predicate::all(
        split_conjunction(condition).into_iter().map(predicate).collect::<Result<Vec<_>>>()?,
    ))
}
