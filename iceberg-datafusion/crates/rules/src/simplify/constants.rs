//! Constant folding.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Case, ColumnarValue, Expr, ExprSchemable, lit};
use datafusion::physical_expr::create_physical_expr;

/// Replaces an operation on literals by its value. One that fails is left to fail if a row reaches it.
pub(super) fn fold(expr: Expr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    if !is_operation(&expr) || !has_only_literals(&expr)? {
        return drop_dead_branches(expr, context);
    }
    match evaluate(&expr, context) {
        Ok(value) => Ok(Transformed::yes(value)),
        // A misspelt date is an error even if the table is empty.
        Err(error) if matches!(expr, Expr::Cast(_)) => Err(error),
        Err(_) => Ok(Transformed::no(expr)),
    }
}

fn is_operation(expr: &Expr) -> bool {
    use Expr::*;
    match expr {
        ScalarFunction(_) => !expr.is_volatile_node(),
        BinaryExpr(_) | Not(_) | Negative(_) | Between(_) | Like(_) | InList(_) | Case(_)
        | Cast(_) | TryCast(_) | IsNull(_) | IsNotNull(_) | IsTrue(_) | IsNotTrue(_)
        | IsFalse(_) | IsNotFalse(_) | IsUnknown(_) | IsNotUnknown(_) => true,
        _ => false,
    }
}

fn has_only_literals(expr: &Expr) -> Result<bool> {
    let search = expr.apply_children(|child| {
        let value = if let Expr::Alias(alias) = child { &alias.expr } else { child };
        Ok(match value {
            Expr::Literal(..) => TreeNodeRecursion::Continue,
            _ => TreeNodeRecursion::Stop,
        })
    });
    Ok(search? != TreeNodeRecursion::Stop)
}

fn evaluate(expr: &Expr, context: &SimplifyContext) -> Result<Expr> {
    let mut properties = ExecutionProps::new();
    properties.config_options = Some(Arc::clone(context.config_options()));
    let schema = DFSchema::empty();
    let physical =
        create_physical_expr(expr, &schema, &properties, &PhysicalPlanningContext::default())?;
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let batch = RecordBatch::try_new_with_options(Arc::clone(schema.inner()), vec![], &one_row)?;
    let value = match physical.evaluate(&batch)? {
        ColumnarValue::Scalar(value) => value,
        ColumnarValue::Array(values) => ScalarValue::try_from_array(&values, 0)?,
    };
    // It says whether 16 bytes are a UUID, or a struct is a variant.
    let field = physical.return_field(batch.schema_ref())?;
    let metadata = (!field.metadata().is_empty()).then(|| FieldMetadata::from(field.metadata()));
    Ok(Expr::Literal(value, metadata))
}

/// `CASE WHEN false THEN a WHEN true THEN b ELSE c END` becomes `b`.
fn drop_dead_branches(expr: Expr, context: &SimplifyContext) -> Result<Transformed<Expr>> {
    let is_decided = |(when, _): &(Box<Expr>, _)| matches!(**when, Expr::Literal(..));
    if !matches!(&expr, Expr::Case(case) if case.expr.is_none() && case.when_then_expr.iter().any(is_decided))
    {
        return Ok(Transformed::no(expr));
    }
    let data_type = expr.get_type(context.schema())?;
    let Expr::Case(Case { when_then_expr, mut else_expr, .. }) = expr else {
        return Ok(Transformed::no(expr));
    };
    let mut branches = Vec::new();
    for (when, then) in when_then_expr {
        match when.as_literal() {
            None => branches.push((when, then)),
            Some(ScalarValue::Boolean(Some(true))) => {
                else_expr = Some(then);
                break;
            }
            Some(_) => {}
        }
    }
    Ok(Transformed::yes(match (branches.is_empty(), else_expr) {
        (true, Some(value)) => *value,
        (true, None) => lit(ScalarValue::try_new_null(&data_type)?),
        (false, otherwise) => Expr::Case(Case::new(None, branches, otherwise)),
    }))
}
