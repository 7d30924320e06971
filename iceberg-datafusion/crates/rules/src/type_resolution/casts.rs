//! The casts that a statement spells out.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::datetime::expr_fn::date_part;
use datafusion::logical_expr::{
    Cast, ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, TryCast, Volatility, lit,
};
use icesql_functions::definition::Definition;
use icesql_functions::time::parse::{TO_TIMESTAMP, TO_UNIXTIME};
use icesql_functions::uuid::{FROM_TEXT, TO_TEXT};
use icesql_workarounds::cast_unwrapping::reorders;

use super::uuids::{UUID, uuid_literal};
use super::{float_literal, type_of};

/// Changes what is about to be cast to `to`, so that the cast gives the right value.
pub(super) fn prepare(
    zone: &str,
    operand: &mut Expr,
    to: &DataType,
    is_try: bool,
    schema: &DFSchema,
) -> Result<bool> {
    let prepared = match to {
        DataType::Float32 | DataType::Float64 => float_literal(operand, to),
        &UUID if operand.as_literal().is_none() && type_of(operand, schema).is_string() => {
            Some(FROM_TEXT.call(zone, vec![operand.clone(), lit(is_try)]))
        }
        &UUID => uuid_literal(operand)?,
        _ if to.is_string() && type_of(operand, schema) == UUID => {
            Some(TO_TEXT.call(zone, vec![operand.clone()]))
        }
        _ => None,
    };
    Ok(prepared.map(|prepared| *operand = prepared).is_some())
}

/// Makes a cast between a number and a timestamp count seconds since 1970, as Spark's does. This is
/// for our own SQL only: to the DataFrame API, such a cast counts the timestamp's unit.
pub(super) fn count_seconds(zone: &str, mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        &mut expr
    else {
        return Transformed::no(expr);
    };
    let call = |function: &'static Definition, value: &mut Expr| {
        function.call(zone, vec![std::mem::take(value)])
    };
    **value = match (type_of(value, schema), field.data_type()) {
        (from, DataType::Timestamp(..)) if from.is_numeric() => call(&TO_TIMESTAMP, value),
        (DataType::Timestamp(..), to) if to.is_integer() => call(&TO_UNIXTIME, value),
        (DataType::Timestamp(..), to) if to.is_numeric() => {
            date_part(lit("epoch"), call(&TO_TIMESTAMP, value))
        }
        _ => return Transformed::no(expr),
    };
    Transformed::yes(expr)
}

/// A function in place of a cast that puts values in another order, such as from text to numbers.
/// DataFusion would take the bounds of its operand, or its order, for those of the result.
pub(super) fn as_opaque_udf(
    Cast { expr, field }: &Cast,
    schema: &DFSchema,
) -> Result<Option<Expr>> {
    // Once it is decorrelated, a value of the outer row or of a subquery is a column too.
    let reads_rows = expr.any_column_refs()
        || expr.exists(|part| {
            Ok(matches!(part, Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_)))
        })?;
    if !reads_rows || !reorders(&type_of(expr, schema), field.data_type()) {
        return Ok(None);
    }
    let example = lit(ScalarValue::try_new_null(field.data_type())?);
    Ok(Some(function().call(vec![expr.as_ref().clone(), example])))
}

pub(super) fn function() -> ScalarUDF {
    CastLike(Signature::any(2, Volatility::Immutable)).into()
}

/// Its first argument, in the type of its second.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CastLike(Signature);

impl ScalarUDFImpl for CastLike {
    fn name(&self) -> &str {
        "cast_like"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[1].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let (value, example) = (&call.arg_fields[0], &call.arg_fields[1]);
        Ok(Arc::new(Field::new(self.name(), example.data_type().clone(), value.is_nullable())))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        call.args[0].cast_to(call.return_type(), None)
    }
}
