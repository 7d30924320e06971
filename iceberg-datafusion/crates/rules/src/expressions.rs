//! What the rules need to know about an expression before they move it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LambdaExpr, LikeExpr,
    Literal, NotExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use icesql_functions::comparison::Canonical;

/// The position of the input column that `expr` is, if it is one.
pub(super) fn column_index(expr: &PhysicalExprRef) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// A reference to a column of `schema`.
pub(super) fn column_at(schema: &Schema, index: usize) -> PhysicalExprRef {
    Arc::new(Column::new(schema.field(index).name(), index))
}

/// The positions of the input columns that `expr` reads.
pub(super) fn columns_read(expr: &PhysicalExprRef) -> BTreeSet<usize> {
    collect_columns(expr).iter().map(Column::index).collect()
}

/// Replaces each column reference, given by its position.
pub(super) fn map_columns(
    expr: &PhysicalExprRef,
    mut replace: impl FnMut(usize) -> Result<PhysicalExprRef>,
) -> Result<PhysicalExprRef> {
    Arc::clone(expr)
        .transform_up(|node| match column_index(&node) {
            Some(index) => replace(index).map(Transformed::yes),
            None => Ok(Transformed::no(node)),
        })
        .data()
}

/// Whether `expr` gives a row the same value wherever it runs and however its input is numbered.
/// Lambdas number their variables after the input's columns.
pub(super) fn is_movable(expr: &PhysicalExprRef) -> bool {
    matches!(expr.exists(|node| Ok(node.is_volatile_node() || node.is::<LambdaExpr>())), Ok(false))
}

/// Whether some row could make `expr` raise an error. Such an expression must not be shown rows
/// that the query as written removes first. Anything not known to be safe can fail.
pub(super) fn can_fail(expr: &PhysicalExprRef, schema: &Schema) -> bool {
    !matches!(expr.exists(|node| Ok(!is_total(node, schema))), Ok(false))
}

fn is_total(node: &PhysicalExprRef, schema: &Schema) -> bool {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};
    if let Some(binary) = node.downcast_ref::<BinaryExpr>() {
        matches!(
            binary.op(),
            And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
        )
    } else if let Some(cast) = node.downcast_ref::<CastExpr>() {
        cast.expr().data_type(schema).is_ok_and(|from| widens(&from, cast.cast_type()))
    } else if let Some(like) = node.downcast_ref::<LikeExpr>() {
        like.pattern().is::<Literal>()
    } else {
        node.is::<Column>()
            || Canonical::physical_argument(node).is_some()
            || node.is::<Literal>()
            || node.is::<InListExpr>()
            || node.is::<IsNullExpr>()
            || node.is::<IsNotNullExpr>()
            || node.is::<NotExpr>()
    }
}

fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::{Decimal128, Float64, Int8, Int16, Int32, Int64};
    match (from, to) {
        (Int8 | Int16 | Int32, Int32 | Int64) => true,
        (from, Float64) => from.is_numeric(),
        (&Decimal128(from_digits, from_scale), &Decimal128(to_digits, to_scale)) => {
            let added_scale = i16::from(to_scale) - i16::from(from_scale);
            added_scale >= 0 && i16::from(to_digits) >= i16::from(from_digits) + added_scale
        }
        (from, to) => from.is_string() && to.is_string(),
    }
}
