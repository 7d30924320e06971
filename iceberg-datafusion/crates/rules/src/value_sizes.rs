//! Refuses a call whose result would not fit in memory, before it is built.
//!
//! The memory pool counts what operators hold, but not what a function returns. `range(2000000000)` would take 16 GB
//! in one allocation, and with it a whole server.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{ScalarValue, human_readable_size, resources_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};

/// A constant of this size does no harm when it is copied for each row of a batch.
const SMALL: f64 = 4096.0;

/// How the arguments of a function decide the size of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Growth {
    /// The first, as many times as the second says.
    Repeated,
    /// As many items as the second says.
    Padded,
    /// An item for each step from the first to the second.
    Series,
    /// The third, for each occurrence of the second in the first.
    Replaced,
}

impl Growth {
    fn of(function: &str) -> Option<Self> {
        Some(match function {
            "repeat" | "array_repeat" => Self::Repeated,
            "lpad" | "rpad" | "array_resize" => Self::Padded,
            "range" | "generate_series" => Self::Series,
            "replace" => Self::Replaced,
            _ => return None,
        })
    }

    /// About how many bytes the results take, for arguments of equal length.
    fn bytes(self, arguments: &[ArrayRef]) -> Result<f64> {
        let rows = arguments.first().map_or(0, |first| first.len());
        let numbers = |at: usize, default: f64| -> Result<Vec<f64>> {
            match arguments.get(at).filter(|it| it.data_type().is_numeric()) {
                Some(values) => {
                    let values = cast(values, &DataType::Float64)?;
                    Ok(values
                        .as_primitive::<Float64Type>()
                        .iter()
                        .map(|it| it.unwrap_or(default))
                        .collect())
                }
                None => Ok(vec![default; rows]),
            }
        };
        let width = |at: usize| arguments.get(at).map_or(1.0, average_width);
        let count = || -> Result<f64> { Ok(numbers(1, 0.0)?.iter().map(|it| it.max(0.0)).sum()) };
        Ok(match self {
            Self::Repeated => count()? * width(0),
            Self::Padded if arguments[0].data_type().is_nested() => count()? * width(2).max(8.0),
            Self::Padded => count()?,
            Self::Series if arguments.len() == 1 => {
                8.0 * numbers(0, 0.0)?.iter().map(|it| it.max(0.0)).sum::<f64>()
            }
            Self::Series => {
                let spans =
                    numbers(0, 0.0)?.into_iter().zip(numbers(1, 0.0)?).zip(numbers(2, 1.0)?);
                let steps = spans.map(|((from, to), step)| (to - from) / step);
                8.0 * steps
                    .filter(|steps| steps.is_normal())
                    .map(|steps| steps.max(0.0))
                    .sum::<f64>()
            }
            Self::Replaced => rows as f64 * width(0) * (width(2) / width(1).max(1.0)),
        })
    }
}

fn average_width(values: &ArrayRef) -> f64 {
    let bytes = match values.data_type() {
        DataType::Utf8 => values.as_string::<i32>().iter().flatten().map(str::len).sum(),
        DataType::LargeUtf8 => values.as_string::<i64>().iter().flatten().map(str::len).sum(),
        DataType::Utf8View => values.as_string_view().lengths().map(|it| it as usize).sum(),
        _ => values.to_data().get_slice_memory_size().unwrap_or(0),
    };
    bytes as f64 / values.len().max(1) as f64
}

/// Makes each such call in a plan fail if its results for one batch would pass `limit` bytes.
pub fn bound_plan(plan: LogicalPlan, limit: usize) -> Result<LogicalPlan> {
    let bounded = plan.transform_up_with_subqueries(|node| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(bound(expr, limit)?.update_data(|expr| name.restore(expr)))
        })
    });
    bounded.data()
}

/// Likewise for an expression.
pub fn bound_expr(expr: Expr, limit: usize) -> Result<Expr> {
    bound(expr, limit).data()
}

fn bound(expr: Expr, limit: usize) -> Result<Transformed<Expr>> {
    expr.transform_up(|mut part| {
        let is_constant = matches!(part, Expr::ScalarFunction(_)) && !part.any_column_refs();
        let Expr::ScalarFunction(call) = &mut part else { return Ok(Transformed::no(part)) };
        let Some(growth) =
            Growth::of(call.func.name()).filter(|_| !call.func.inner().is::<Bounded>())
        else {
            return Ok(Transformed::no(part));
        };
        let literals: Option<Vec<_>> =
            call.args.iter().map(|it| constant(it)?.to_array().ok()).collect();
        if literals.is_some_and(|all| growth.bytes(&all).is_ok_and(|bytes| bytes <= SMALL)) {
            return Ok(Transformed::no(part));
        }
        // Folded into a literal, it would be copied for each row with no check.
        let volatility = if is_constant { Volatility::Volatile } else { Volatility::Immutable };
        let signature = Signature::variadic_any(volatility);
        call.func = Arc::new(ScalarUDF::from(Bounded {
            inner: Arc::clone(&call.func),
            growth,
            limit,
            signature,
        }));
        Ok(Transformed::yes(part))
    })
}

fn constant(expr: &Expr) -> Option<&ScalarValue> {
    match expr {
        Expr::Cast(cast) => constant(&cast.expr),
        _ => expr.as_literal(),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded {
    inner: Arc<ScalarUDF>,
    growth: Growth,
    limit: usize,
    /// Takes anything, as the arguments have their final types.
    signature: Signature,
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.inner.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let copies = call.number_rows / arrays.first().map_or(1, |first| first.len().max(1));
        if self.growth.bytes(&arrays)? * copies.max(1) as f64 > self.limit as f64 {
            let (name, limit) = (self.name(), human_readable_size(self.limit));
            return resources_err!("{name} would give more than {limit} for one batch of rows");
        }
        self.inner.invoke_with_args(call)
    }
}
