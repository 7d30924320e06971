//! Decimal arithmetic at the speed of 64-bit integers.
//!
//! Arrow checks each 128-bit sum and product for overflow. Two operands that fit 64 bits cannot
//! overflow, and nearly all do, so a batch is first tried without the checks.
//!
//! ```text
//! SELECT price * tax FROM t
//!
//! ProjectionExec: price * tax   =>   ProjectionExec: narrow(price * tax)
//! ```

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, FieldRef, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
use datafusion::physical_expr_common::datum::apply;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use super::Plan;

/// Rewrites the decimal arithmetic in projections and in the arguments of aggregates.
#[derive(Debug)]
pub(super) struct NarrowDecimals;

impl PhysicalOptimizerRule for NarrowDecimals {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| {
            let rewritten = if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
                rewrite_projection(projection, &node.schema())?
            } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
                rewrite_aggregate(aggregate)?
            } else {
                None
            };
            Ok(rewritten.map_or(Transformed::no(node), Transformed::yes))
        })
        .data()
    }

    fn name(&self) -> &str {
        "narrow_decimals"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn rewrite_projection(projection: &ProjectionExec, schema: &Schema) -> Result<Option<Plan>> {
    let input = Arc::clone(projection.input());
    let exprs = projection.expr().iter().map(|output| Arc::clone(&output.expr));
    let Some(exprs) = rewrite_all(exprs, &input.schema())? else { return Ok(None) };
    let outputs = exprs
        .into_iter()
        .zip(projection.expr())
        .map(|(expr, old)| ProjectionExpr::new(expr, &old.alias));
    Ok(Some(Arc::new(ProjectionExec::try_new_with_schema_metadata(outputs, input, schema)?)))
}

fn rewrite_aggregate(aggregate: &AggregateExec) -> Result<Option<Plan>> {
    let mut functions = aggregate.aggr_expr().to_vec();
    let mut changed = false;
    let is_unordered = |function: &AggregateFunctionExpr| {
        function.order_bys().is_empty() && !function.is_reversed()
    };
    for function in functions.iter_mut().filter(|function| is_unordered(function)) {
        let arguments = rewrite_all(function.expressions(), &aggregate.input_schema())?;
        if let Some(rewritten) =
            arguments.and_then(|arguments| function.with_new_expressions(arguments, vec![]))
        {
            *function = Arc::new(rewritten);
            changed = true;
        }
    }
    Ok(changed.then(|| Arc::new(aggregate.with_new_aggr_exprs(functions)) as Plan))
}

/// `None` when there is nothing to rewrite.
fn rewrite_all(
    exprs: impl IntoIterator<Item = PhysicalExprRef>,
    schema: &Schema,
) -> Result<Option<Vec<PhysicalExprRef>>> {
    let mut changed = false;
    let mut rewrite = |node: PhysicalExprRef| {
        let Some(arithmetic) = NarrowArithmetic::replacing(&node, schema) else {
            return Ok(Transformed::no(node));
        };
        changed = true;
        Ok(Transformed::yes(Arc::new(arithmetic) as PhysicalExprRef))
    };
    let exprs = exprs
        .into_iter()
        .map(|expr| expr.transform_up(&mut rewrite).data())
        .collect::<Result<_>>()?;
    Ok(changed.then_some(exprs))
}

/// A decimal `+`, `-` or `*` with the results and errors of the expression that it wraps.
#[derive(Debug, PartialEq, Eq, Hash)]
struct NarrowArithmetic(BinaryExpr);

impl NarrowArithmetic {
    fn replacing(node: &PhysicalExprRef, schema: &Schema) -> Option<Self> {
        let binary = node.downcast_ref::<BinaryExpr>()?;
        let is_decimal =
            |side: &PhysicalExprRef| matches!(side.data_type(schema), Ok(DataType::Decimal128(..)));
        let applies = matches!(binary.op(), Operator::Plus | Operator::Minus | Operator::Multiply)
            && is_decimal(binary.right())
            && is_decimal(binary.left());
        applies.then(|| Self(binary.clone()))
    }

    fn checked(&self, left: &ColumnarValue, right: &ColumnarValue) -> Result<ColumnarValue> {
        match self.0.op() {
            Operator::Plus => apply(left, right, numeric::add),
            Operator::Minus => apply(left, right, numeric::sub),
            _ => apply(left, right, numeric::mul),
        }
    }

    fn unchecked(&self, left: &ColumnarValue, right: &ColumnarValue) -> Option<ArrayRef> {
        let (a, b) = (Operand::of(left)?, Operand::of(right)?);
        let values = if *self.0.op() == Operator::Multiply {
            combine(&a, &b, |a, b| a * b)?
        } else {
            // Factors of 64 bits keep each product, and so their sum, within 127 bits.
            let factor =
                |scale: i8| 10_i64.checked_pow(a.scale.max(b.scale).abs_diff(scale).into());
            let sign = if *self.0.op() == Operator::Minus { -1 } else { 1 };
            let (of_a, of_b) = (factor(a.scale)?, sign * factor(b.scale)?);
            combine(&a, &b, |a, b| a * i128::from(of_a) + b * i128::from(of_b))?
        };
        // Arrow's kernel, given no rows, tells the result's precision and scale.
        let data_type = self.checked(&without_rows(left), &without_rows(right)).ok()?.data_type();
        let nulls = NullBuffer::union(a.nulls, b.nulls);
        Some(Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(data_type)))
    }
}

fn without_rows(value: &ColumnarValue) -> ColumnarValue {
    match value {
        ColumnarValue::Array(array) => ColumnarValue::Array(array.slice(0, 0)),
        ColumnarValue::Scalar(_) => value.clone(),
    }
}

struct Operand<'a> {
    values: Unscaled<'a>,
    nulls: Option<&'a NullBuffer>,
    scale: i8,
}

enum Unscaled<'a> {
    Constant(i128),
    Column(&'a [i128]),
}

impl<'a> Operand<'a> {
    fn of(value: &'a ColumnarValue) -> Option<Self> {
        match value {
            ColumnarValue::Array(array) => {
                let array = array.as_primitive_opt::<Decimal128Type>()?;
                Some(Self {
                    values: Unscaled::Column(array.values()),
                    nulls: array.nulls(),
                    scale: array.scale(),
                })
            }
            &ColumnarValue::Scalar(ScalarValue::Decimal128(value, _, scale)) => {
                Some(Self { values: Unscaled::Constant(value?), nulls: None, scale })
            }
            ColumnarValue::Scalar(_) => None,
        }
    }
}

/// `None` if an operand needs more than 64 bits.
fn combine(a: &Operand<'_>, b: &Operand<'_>, op: impl Fn(i128, i128) -> i128) -> Option<Vec<i128>> {
    match (&a.values, &b.values) {
        (Unscaled::Column(a), Unscaled::Column(b)) => {
            narrowly(a.iter().copied().zip(b.iter().copied()), op)
        }
        (Unscaled::Column(a), &Unscaled::Constant(b)) => narrowly(a.iter().map(|&a| (a, b)), op),
        (&Unscaled::Constant(a), Unscaled::Column(b)) => narrowly(b.iter().map(|&b| (a, b)), op),
        (Unscaled::Constant(_), Unscaled::Constant(_)) => None,
    }
}

fn narrowly(
    pairs: impl Iterator<Item = (i128, i128)>,
    op: impl Fn(i128, i128) -> i128,
) -> Option<Vec<i128>> {
    let mut lost_bits = 0;
    let results = pairs.map(|(a, b)| {
        let (narrow_a, narrow_b) = (i128::from(a as i64), i128::from(b as i64));
        lost_bits |= (((a ^ narrow_a) | (b ^ narrow_b)) >> 64) as i64;
        op(narrow_a, narrow_b)
    });
    let results = results.collect();
    (lost_bits == 0).then_some(results)
}

impl fmt::Display for NarrowArithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "narrow({})", self.0)
    }
}

impl PhysicalExpr for NarrowArithmetic {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.0.return_field(schema)
    }

    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        self.0.data_type(schema)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.0.nullable(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let (left, right) = (self.0.left().evaluate(batch)?, self.0.right().evaluate(batch)?);
        match self.unchecked(&left, &right) {
            Some(array) => Ok(ColumnarValue::Array(array)),
            None => self.checked(&left, &right),
        }
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        self.0.children()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<PhysicalExprRef>,
    ) -> Result<PhysicalExprRef> {
        let Ok([left, right]) = <[_; 2]>::try_from(children) else {
            return internal_err!("{self} has two operands");
        };
        Ok(Arc::new(Self(BinaryExpr::new(left, *self.0.op(), right))))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(")?;
        self.0.fmt_sql(f)?;
        write!(f, ")")
    }
}
