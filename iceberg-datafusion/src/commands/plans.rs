//! Building blocks for the plans that commands put together.

use std::sync::Arc;

use datafusion::arrow::array::BinaryViewArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Aggregate, ColumnarValue, Expr, ExprFunctionExt, ExprSchemable, Filter, Join, LogicalPlan,
    Projection, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, SortExpr, Union,
    Volatility, Window, cast, ident, lit,
};
use itertools::Itertools;

pub(crate) fn columns(schema: &DFSchema) -> Vec<Expr> {
    schema.iter().map(Expr::from).collect()
}

pub(crate) fn project(
    input: LogicalPlan,
    exprs: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Projection::try_new(exprs.into_iter().collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

pub(crate) fn extend(
    input: LogicalPlan,
    added: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let all = columns(input.schema()).into_iter().chain(added);
    project(input, all)
}

/// The values under the names of a schema's columns.
pub(crate) fn named_as(values: impl IntoIterator<Item = Expr>, schema: &DFSchema) -> Vec<Expr> {
    let named = values.into_iter().zip(schema.iter());
    named
        .map(|(value, (table, field))| value.alias_qualified(table.cloned(), field.name()))
        .collect()
}

/// The values as `{stem}0`, `{stem}1` and so on, and the columns that they then are.
pub(crate) fn series(stem: &str, values: impl IntoIterator<Item = Expr>) -> (Vec<Expr>, Vec<Expr>) {
    let named = values
        .into_iter()
        .enumerate()
        .map(|(at, value)| (value.alias(format!("{stem}{at}")), ident(format!("{stem}{at}"))));
    named.unzip()
}

pub(crate) fn filter(
    input: LogicalPlan,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    match conditions.into_iter().reduce(Expr::and) {
        Some(condition) => Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

pub(crate) fn aggregate(
    input: LogicalPlan,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    Aggregate::try_new(Arc::new(input), keys, calls).map(LogicalPlan::Aggregate)
}

pub(crate) fn window(input: LogicalPlan, call: Expr) -> Result<LogicalPlan> {
    Window::try_new(vec![call], Arc::new(input)).map(LogicalPlan::Window)
}

/// Adds the column `name`, which numbers the rows of each partition from 1.
pub(crate) fn numbered(
    input: LogicalPlan,
    keys: Vec<Expr>,
    order: Vec<SortExpr>,
    name: &str,
) -> Result<LogicalPlan> {
    let (own, call) = (columns(input.schema()), row_number().partition_by(keys));
    let call = if order.is_empty() { call } else { call.order_by(order) }.build()?;
    let number = cast(ident("$row_number"), DataType::Int64).alias(name);
    project(window(input, call.alias("$row_number"))?, own.into_iter().chain([number]))
}

/// `None` if there are no inputs.
pub(crate) fn union(inputs: impl IntoIterator<Item = LogicalPlan>) -> Result<Option<LogicalPlan>> {
    let mut inputs = inputs.into_iter().collect_vec();
    let Some(schema) = inputs.get(1).and(inputs.first()).map(|first| Arc::clone(first.schema()))
    else {
        return Ok(inputs.pop());
    };
    let alike = inputs.into_iter().map(|input| {
        let (aliases, _) = series("$branch", columns(input.schema()));
        project(input, aliases).map(Arc::new)
    });
    let all = LogicalPlan::Union(Union::try_new_with_loose_types(alike.try_collect()?)?);
    let named = named_as(columns(all.schema()), &schema);
    project(all, named).map(Some)
}

/// The same node over another input.
pub(crate) fn over(node: &LogicalPlan, input: LogicalPlan) -> Result<LogicalPlan> {
    let mut input = Some(input);
    node.clone().map_children(|old| Ok(Transformed::yes(input.take().unwrap_or(old)))).data()
}

/// Joins rows whose keys are the same, as they are to `GROUP BY`.
pub(crate) fn join_alike(
    left: LogicalPlan,
    kind: JoinType,
    right: LogicalPlan,
    keys: impl IntoIterator<Item = (Expr, Expr)>,
    has_nulls: bool,
) -> Result<LogicalPlan> {
    let pair = |(of_left, of_right): (Expr, Expr)| -> Result<_> {
        let types = (of_left.get_type(left.schema())?, of_right.get_type(right.schema())?);
        Ok(match types.0 == types.1 && is_plain(&types.0) {
            true => (of_left, of_right),
            false => (encoded([of_left]), encoded([of_right])),
        })
    };
    let on: Vec<_> = keys.into_iter().map(pair).try_collect()?;
    let always = on.is_empty().then(|| lit(true));
    let nulls =
        if has_nulls { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing };
    Join::try_new(left.into(), right.into(), on, always, kind, JoinConstraint::On, nulls, false)
        .map(no_set_operation)
}

/// The analyzer takes a join in which NULLs match, and that has no filter, for `INTERSECT ALL` or `EXCEPT ALL`, and
/// has it pair the copies of a row one to one. This one keeps its meaning.
pub(crate) fn no_set_operation(mut join: Join) -> LogicalPlan {
    if join.null_equality == NullEquality::NullEqualsNull {
        join.filter.get_or_insert(lit(true));
    }
    LogicalPlan::Join(join)
}

/// Whether values of the type have one order, in which only the same are equal.
pub(crate) fn is_plain(data_type: &DataType) -> bool {
    use DataType::{Boolean, Date32, Decimal128, Time64, Timestamp};
    data_type.is_integer()
        || data_type.is_string()
        || matches!(data_type, Boolean | Date32 | Decimal128(..) | Time64(_) | Timestamp(..))
}

/// Bytes that are equal exactly where all the values are the same, whatever their types.
pub(crate) fn encoded(values: impl IntoIterator<Item = Expr>) -> Expr {
    ScalarUDF::from(Encode(Signature::variadic_any(Volatility::Immutable)))
        .call(values.into_iter().collect())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Encode(Signature);

impl ScalarUDFImpl for Encode {
    fn name(&self) -> &str {
        "row_bytes"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::BinaryView)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays: Vec<_> =
            call.args.iter().map(|value| value.to_array(call.number_rows)).try_collect()?;
        let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(&arrays)?;
        Ok(ColumnarValue::Array(Arc::new(BinaryViewArray::from_iter_values(
            rows.iter().map(|row| row.data()),
        ))))
    }
}
