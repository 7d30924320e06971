//! Integer `+`, `-`, `*` and negation that fail on overflow, where DataFusion's wrap around.
//!
//! `a + b - c` becomes `checked('+-', a, b, c)`, and `-a` becomes `checked('-', 0, a)`. Nested calls would take more stack than nested operators.

use std::sync::Arc;

use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, ScalarValue, internal_err, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::physical_expr_common::datum::apply;

pub(super) fn function() -> ScalarUDF {
    Checked(Signature::user_defined(Volatility::Immutable)).into()
}

pub(crate) fn is_checked(call: &datafusion::logical_expr::expr::ScalarFunction) -> bool {
    call.func.inner().is::<Checked>()
}

/// Replaces `expr` if it is such arithmetic. Tells whether it was.
pub(super) fn replace(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::{Minus, Multiply, Plus};
    let integer = |expr: &Expr| expr.get_type(schema).ok().filter(DataType::is_integer);
    if let Expr::Negative(operand) = expr
        && operand.as_literal().is_none()
        && let Some(data_type) = integer(operand)
    {
        *expr = lit(ScalarValue::new_zero(&data_type)?) - std::mem::take(operand.as_mut());
    }
    let Expr::BinaryExpr(BinaryExpr { left, op: Plus | Minus | Multiply, right }) = &*expr else {
        return Ok(false);
    };
    let result = integer(right).and_then(|_| integer(left)).and_then(|_| integer(expr));
    let (Some(result), Expr::BinaryExpr(BinaryExpr { left, op, right })) = (result, &mut *expr)
    else {
        return Ok(false);
    };
    // A file may have unsigned columns, whose differences are signed.
    let result =
        if *op == Minus && result.is_unsigned_integer() { DataType::Int64 } else { result };
    let mut arguments = match std::mem::take(left.as_mut()).cast_to(&result, schema)? {
        Expr::ScalarFunction(call) if is_checked(&call) => call.args,
        first => vec![lit(""), first],
    };
    arguments[0] = lit(format!("{}{op}", operators(arguments[0].as_literal())?));
    arguments.push(std::mem::take(right.as_mut()).cast_to(&result, schema)?);
    *expr = function().call(arguments);
    Ok(true)
}

fn operators(first_argument: Option<&ScalarValue>) -> Result<&str> {
    let text = first_argument.and_then(ScalarValue::try_as_str).flatten();
    text.map_or_else(|| internal_err!("checked arithmetic lacks its operators"), Ok)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked(Signature);

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        "checked"
    }

    /// That of the operators, so that no column changes its name.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let steps = operators(arguments[0].as_literal())?.chars().zip(&arguments[2..]);
        let mut name = arguments[1].schema_name().to_string();
        name.extend(steps.map(|(op, operand)| format!(" {op} {}", operand.schema_name())));
        Ok(name)
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    /// The operands have one type, until a parameter of a prepared statement gets a value of another.
    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let (first, mut others) = (arguments[1].clone(), arguments[2..].iter());
        let common = others.try_fold(first, |common, next| comparison_coercion(&common, next));
        let common = common.ok_or_else(|| plan_datafusion_err!("arithmetic needs numbers"))?;
        Ok([vec![arguments[0].clone()], vec![common; arguments.len() - 1]].concat())
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[1].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable = call.arg_fields.iter().any(|argument| argument.is_nullable());
        Ok(Arc::new(Field::new(self.name(), call.arg_fields[1].data_type().clone(), nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [ColumnarValue::Scalar(text), first, others @ ..] = call.args.as_slice() else {
            return internal_err!("checked arithmetic lacks its operands");
        };
        let mut steps = operators(Some(text))?.chars().zip(others);
        steps.try_fold(first.clone(), |result, (op, operand)| match op {
            '+' => apply(&result, operand, numeric::add),
            '-' => apply(&result, operand, numeric::sub),
            _ => apply(&result, operand, numeric::mul),
        })
    }
}
