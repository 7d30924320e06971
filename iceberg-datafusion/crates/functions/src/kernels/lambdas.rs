//! The three kernels that take a lambda. Each calls it for the elements of many lists at once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::compute::{cast, cast_with_options, interleave, take, take_arrays};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{exec_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDF, HigherOrderUDFImpl, LambdaArgument, LambdaParametersProgress, ValueOrLambda,
    Volatility,
};
use icesql_common::nulls::masked;
use icesql_common::zones::STRICT;
use itertools::Itertools;

use super::lists::{Picks, element_type, list_of, ranges, rows_of, struct_fields, with_values};
use super::values::numbered;

/// Each takes a list first, and its lambda last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HigherOrder {
    /// `apply(rows, f)` adds the result of `f` to each struct of a list, whose fields are its parameters.
    Apply,
    /// `fold(list, start, (total, element) -> ..)`.
    Fold,
    /// `sort_with(list, (left, right) -> ..)` sorts by the sign of the result.
    SortWith,
}

impl HigherOrder {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Apply, Self::Fold, Self::SortWith].into_iter().find(|it| it.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Fold => "fold",
            Self::SortWith => "sort_with",
        }
    }

    pub fn function(self) -> Arc<HigherOrderUDF> {
        Arc::new(Function(self, HigherOrderSignature::variadic_any(Volatility::Immutable)).into())
    }

    /// The parameters of the lambda, given the types of the other arguments.
    pub fn parameters(self, values: &[DataType]) -> Result<Vec<FieldRef>> {
        let types = match (self, values) {
            (Self::Apply, [rows]) => {
                struct_fields(rows).map(|it| it.iter().map(|it| it.data_type()).collect())
            }
            (Self::Fold, [list, start]) => element_type(list).map(|element| vec![start, element]),
            (Self::SortWith, [list]) => element_type(list).map(|element| vec![element, element]),
            _ => None,
        };
        let types = types
            .ok_or_else(|| plan_datafusion_err!("{} takes a list and a lambda", self.name()))?;
        Ok(numbered(types.into_iter().cloned()).to_vec())
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(HigherOrder, HigherOrderSignature);

fn value_types<L>(arguments: &[ValueOrLambda<FieldRef, L>]) -> Vec<DataType> {
    let types = arguments.iter().filter_map(|argument| match argument {
        ValueOrLambda::Value(field) => Some(field.data_type().clone()),
        ValueOrLambda::Lambda(_) => None,
    });
    types.collect()
}

impl HigherOrderUDFImpl for Function {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.1
    }

    fn lambda_parameters(
        &self,
        _: usize,
        arguments: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        Ok(LambdaParametersProgress::Complete(vec![self.0.parameters(&value_types(arguments))?]))
    }

    fn return_field_from_args(&self, call: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        let parameters = self.0.parameters(&value_types(call.arg_fields))?;
        let mut types =
            parameters.iter().map(|parameter| parameter.data_type().clone()).collect_vec();
        let result = match (self.0, call.arg_fields.last()) {
            (HigherOrder::Apply, Some(ValueOrLambda::Lambda(result))) => {
                types.push(result.data_type().clone());
                list_of(&DataType::Struct(numbered(types)))
            }
            (HigherOrder::Fold, _) => types.swap_remove(0),
            (_, Some(ValueOrLambda::Lambda(result))) if result.data_type().is_integer() => {
                list_of(&types[0])
            }
            _ => return plan_err!("the lambda that compares two elements must give an integer"),
        };
        Ok(Arc::new(Field::new(self.name(), result, true)))
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let mut values = Vec::new();
        for argument in &call.args {
            match argument {
                ValueOrLambda::Value(value) => values.push(value.to_array(call.number_rows)?),
                ValueOrLambda::Lambda(lambda) => {
                    let lists = compacted(values[0].as_list())?;
                    let result = match self.0 {
                        HigherOrder::Apply => apply(&lists, lambda),
                        HigherOrder::Fold => fold(&lists, &values[1], lambda),
                        HigherOrder::SortWith => sort_with(&lists, lambda),
                    };
                    return Ok(cast(&result?, call.return_type())?.into());
                }
            }
        }
        exec_err!("{} lacks its lambda", self.name())
    }
}

/// The lists without the elements that no row has, for which the lambda could fail.
fn compacted(lists: &ListArray) -> Result<ListArray> {
    if ranges(lists).flatten().map(|range| range.len()).sum::<usize>() == lists.values().len() {
        return Ok(lists.clone());
    }
    let mut picks = Picks::default();
    ranges(lists).for_each(|range| picks.push(range));
    picks.take(lists.values())
}

/// Calls the lambda. `rows` says from which row each call reads the columns that the lambda mentions.
fn evaluate(
    lambda: &LambdaArgument,
    parameters: &[ArrayRef],
    rows: impl Iterator<Item = usize>,
) -> Result<ArrayRef> {
    let getters = parameters.iter().map(|values| move || Ok(Arc::clone(values))).collect_vec();
    let getters =
        getters.iter().map(|getter| getter as &dyn Fn() -> Result<ArrayRef>).collect_vec();
    let spread = |columns: &[ArrayRef]| {
        Ok(take_arrays(columns, &UInt32Array::from_iter_values(rows.map(|row| row as u32)), None)?)
    };
    lambda.evaluate(&getters, spread)?.into_array(parameters[0].len())
}

fn apply(lists: &ListArray, lambda: &LambdaArgument) -> Result<ArrayRef> {
    let mut columns = lists.values().as_struct().columns().to_vec();
    let rows = ranges(lists)
        .enumerate()
        .flat_map(|(row, range)| range.into_iter().flatten().map(move |_| row));
    columns.push(evaluate(lambda, &columns, rows)?);
    with_values(lists, rows_of(columns)?)
}

/// Takes one step for all lists that are long enough.
fn fold(lists: &ListArray, start: &ArrayRef, lambda: &LambdaArgument) -> Result<ArrayRef> {
    let mut running =
        ranges(lists).enumerate().filter_map(|(row, range)| Some((row, range?))).collect_vec();
    let mut totals = vec![Arc::clone(start)];
    let mut latest = (0..lists.len()).map(|row| (0, row)).collect_vec();
    loop {
        running.retain(|(_, range)| !range.is_empty());
        let Some(previous) = totals.last().filter(|_| !running.is_empty()) else { break };
        let kept =
            UInt32Array::from_iter_values(running.iter().map(|(row, _)| latest[*row].1 as u32));
        let next =
            UInt32Array::from_iter_values(running.iter_mut().filter_map(|(_, range)| range.next()));
        let parameters = [take(previous, &kept, None)?, take(lists.values(), &next, None)?];
        let results = evaluate(lambda, &parameters, running.iter().map(|(row, _)| *row))?;
        running
            .iter()
            .enumerate()
            .for_each(|(place, (row, _))| latest[*row] = (totals.len(), place));
        totals.push(cast_with_options(&results, start.data_type(), &STRICT)?);
    }
    let totals = totals.iter().map(AsRef::as_ref).collect_vec();
    Ok(masked(&interleave(&totals, &latest)?, lists.nulls())?)
}

/// Batcher's merge exchange sort, each of whose rounds compares pairs that do not depend on each other.
fn sort_with(lists: &ListArray, lambda: &LambdaArgument) -> Result<ArrayRef> {
    let mut order = (0..lists.values().len() as u32).collect_vec();
    let longest = ranges(lists).flatten().map(|range| range.len()).max().unwrap_or(0);
    let halves = |first: usize| {
        std::iter::successors(Some(first), |it| Some(it / 2)).take_while(|it| *it > 0)
    };
    let top = longest.next_power_of_two() / 2;
    for bit in halves(top) {
        let merges = halves(top).take_while(|span| *span > bit).map(|span| (span - bit, bit));
        for (distance, wanted) in [(bit, 0)].into_iter().chain(merges) {
            let pairs = ranges(lists).enumerate().flat_map(|(row, range)| {
                let (start, length) =
                    range.map_or((0, 0), |range| (range.start as usize, range.len()));
                let firsts =
                    (0..length.saturating_sub(distance)).filter(move |index| index & bit == wanted);
                firsts.map(move |index| (row, start + index))
            });
            let pairs = pairs.collect_vec();
            let side = |shift| {
                take(
                    lists.values(),
                    &UInt32Array::from_iter_values(pairs.iter().map(|(_, at)| order[at + shift])),
                    None,
                )
            };
            let signs =
                evaluate(lambda, &[side(0)?, side(distance)?], pairs.iter().map(|(row, _)| *row))?;
            for (sign, &(_, at)) in
                cast(&signs, &DataType::Int64)?.as_primitive::<Int64Type>().iter().zip(&pairs)
            {
                let Some(sign) = sign else {
                    return exec_err!("the lambda that compares two elements gave NULL");
                };
                // Equal elements keep their order.
                if (sign, order[at]) > (0, order[at + distance]) {
                    order.swap(at, at + distance);
                }
            }
        }
    }
    with_values(lists, take(lists.values(), &UInt32Array::from(order), None)?)
}
