//! The aggregate `value_counts`, and the statistics that are computed from it: modes, percentiles and moments.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, ListArray, UInt32Array, new_empty_array,
};
use arrow::compute::{SortOptions, cast, take};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use icesql_common::nulls::masked;
use icesql_workarounds::canonical;
use itertools::Itertools;

use super::lists::{
    Picks, element_type, list_of, lists, ranges, rows_of, struct_fields, with_values,
};
use super::row::{Double, Int};
use super::values::numbered;
use crate::definition::{Call, Definition};

pub(super) const NAME: &str = "value_counts";

/// Gives a list of each distinct value but NULL with its count, in ascending order.
pub(super) fn value_counts() -> Arc<AggregateUDF> {
    Arc::new(ValueCounts(Signature::any(1, Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct ValueCounts(Signature);

impl AggregateUDFImpl for ValueCounts {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        // Equal intervals can differ, so none of them could stand for the others.
        if canonical::has_intervals(&arguments[0]) {
            return plan_err!("this aggregate does not take intervals");
        }
        let value = if let DataType::Dictionary(_, values) = &arguments[0] {
            values
        } else {
            &arguments[0]
        };
        Ok(list_of(&DataType::Struct(numbered([value.clone(), DataType::Int64]))))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format_state_name(call.name, "counts"),
            call.return_type().clone(),
            true,
        ))])
    }

    fn default_value(&self, result: &DataType) -> Result<ScalarValue> {
        let entries = new_empty_array(element_type(result).unwrap_or(&DataType::Null));
        Ok(SingleRowListArrayBuilder::new(entries).build_list_scalar())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let value = struct_fields(call.return_type())
            .map_or(DataType::Null, |it| it[0].data_type().clone());
        let field = SortField::new_with_options(value.clone(), SortOptions::default().nulls_last());
        let converter = RowConverter::new(vec![field])?;
        Ok(Box::new(Counts {
            converter,
            value,
            counts: HashMap::new(),
            bytes: 0,
            is_distinct: call.is_distinct,
        }))
    }
}

#[derive(Debug)]
struct Counts {
    converter: RowConverter,
    value: DataType,
    counts: HashMap<Box<[u8]>, i64>,
    bytes: usize,
    is_distinct: bool,
}

impl Counts {
    fn add(&mut self, values: &ArrayRef, count: impl Fn(usize) -> i64) -> Result<()> {
        let rows =
            self.converter.convert_columns(&[canonical::of(&cast(values, &self.value)?)?])?;
        let nulls = values.logical_nulls();
        for index in
            (0..values.len()).filter(|index| nulls.as_ref().is_none_or(|it| it.is_valid(*index)))
        {
            let key = rows.row(index).data();
            match self.counts.get_mut(key) {
                Some(total) if *total + count(index) != 0 => *total += count(index),
                Some(_) => self.bytes -= self.counts.remove(key).map_or(0, |_| key.len()),
                None => {
                    self.bytes +=
                        self.counts.insert(key.into(), count(index)).map_or(key.len(), |_| 0)
                }
            }
        }
        Ok(())
    }
}

impl Accumulator for Counts {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], |_| 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], |_| -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|entries| {
            let counts = entries.as_struct().column(1).as_primitive::<Int64Type>();
            self.add(entries.as_struct().column(0), |index| counts.value(index))
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let (sorted, parser) =
            (self.counts.iter().sorted_unstable().collect_vec(), self.converter.parser());
        let mut columns =
            self.converter.convert_rows(sorted.iter().map(|(key, _)| parser.parse(key)))?;
        let counts = sorted.iter().map(|(_, count)| if self.is_distinct { 1 } else { **count });
        columns.push(Arc::new(Int64Array::from_iter_values(counts)));
        Ok(SingleRowListArrayBuilder::new(rows_of(columns)?).build_list_scalar())
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + self.converter.size()
            + self.bytes
            + self.counts.capacity() * size_of::<(Box<[u8]>, i64)>()
    }
}

pub(super) static KERNELS: &[Definition] = &[
    Definition {
        names: &["most_frequent"],
        takes: "counted values",
        returns: |types, _| value_type(types).cloned(),
        run: |call| {
            let counted = Counted::read(call)?;
            let most = |range: Range<u32>| range.min_by_key(|at| -counted.count(*at));
            let picks: UInt32Array = ranges(&counted.lists).map(|range| most(range?)).collect();
            Ok(take(&counted.values, &picks, None)?)
        },
    },
    Definition {
        names: &["discrete_percentiles"],
        takes: "counted values, a list of fractions, and whether they count from the top",
        returns: |types, _| element_type(types.get(1)?).and(value_type(types).map(list_of)),
        run: discrete_percentiles,
    },
    Definition {
        names: &["continuous_percentiles"],
        takes: "counted numbers and a list of fractions",
        returns: |types, _| {
            element_type(types.get(1)?).and(value_type(types)).map(|_| list_of(&DataType::Float64))
        },
        run: continuous_percentiles,
    },
    Definition {
        names: &["standard_moment"],
        takes: "counted numbers and an order",
        returns: |types, _| value_type(types).map(|_| DataType::Float64),
        run: standard_moment,
    },
];

fn value_type(types: &[DataType]) -> Option<&DataType> {
    let [value, count] = struct_fields(types.first()?)?.as_ref() else { return None };
    (*count.data_type() == DataType::Int64).then(|| value.data_type())
}

/// The results of `value_counts`.
struct Counted {
    lists: ListArray,
    values: ArrayRef,
    counts: Int64Array,
}

impl Counted {
    fn read(call: &Call) -> Result<Self> {
        let lists = lists(call, 0)?;
        let entries = lists.values().as_struct();
        Ok(Self {
            values: Arc::clone(entries.column(0)),
            counts: entries.column(1).as_primitive().clone(),
            lists,
        })
    }

    fn count(&self, at: u32) -> i64 {
        self.counts.value(at as usize)
    }

    fn total(&self, range: &Range<u32>) -> f64 {
        range.clone().map(|at| self.count(at)).sum::<i64>() as f64
    }

    /// The first of `values` at which the count so far is enough.
    fn first_where(
        &self,
        mut values: impl Iterator<Item = u32>,
        is_enough: impl Fn(f64) -> bool,
    ) -> Option<u32> {
        let mut seen = 0;
        values.find(|at| {
            seen += self.count(*at);
            is_enough(seen as f64)
        })
    }

    fn numbers(&self) -> Result<Float64Array> {
        Ok(cast(&self.values, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
    }
}

/// The second argument: lists of fractions, and all their elements.
fn fractions(call: &Call) -> Result<(ListArray, Float64Array)> {
    let lists = lists(call, 1)?;
    let all = cast(lists.values(), &DataType::Float64)?.as_primitive::<Float64Type>().clone();
    match all.iter().find(|fraction| fraction.is_none_or(|it| !(0.0..=1.0).contains(&it))) {
        Some(_) => exec_err!("a percentile must be between 0 and 1"),
        None => Ok((lists, all)),
    }
}

fn discrete_percentiles(call: &Call) -> Result<ArrayRef> {
    let (counted, (lists, fractions), mut picks) =
        (Counted::read(call)?, fractions(call)?, Picks::default());
    for (values, wanted) in ranges(&counted.lists).zip(ranges(&lists)) {
        picks.push(values.filter(|values| !values.is_empty()).zip(wanted).map(
            |(values, wanted)| {
                let (counted, fractions, total) = (&counted, &fractions, counted.total(&values));
                wanted.map(move |at| {
                    let is_enough = |seen: f64| seen / total >= fractions.value(at as usize);
                    match call.is_true(2) {
                        true => counted.first_where(values.clone().rev(), is_enough),
                        false => counted.first_where(values.clone(), is_enough),
                    }
                })
            },
        ));
    }
    Ok(Arc::new(picks.take(&counted.values)?))
}

fn continuous_percentiles(call: &Call) -> Result<ArrayRef> {
    let (counted, (lists, fractions)) = (Counted::read(call)?, fractions(call)?);
    let (numbers, mut results, mut present) =
        (counted.numbers()?, vec![0.0; fractions.len()], Vec::new());
    for (values, wanted) in ranges(&counted.lists).zip(ranges(&lists)) {
        let values = values.unwrap_or_default();
        let nth = |index: f64| {
            let found = counted.first_where(values.clone(), |seen| seen > index);
            found.map_or(f64::NAN, |at| numbers.value(at as usize))
        };
        for at in wanted.into_iter().flatten() {
            let place = (counted.total(&values) - 1.0) * fractions.value(at as usize);
            let (low, high) = (nth(place.floor()), nth(place.ceil()));
            results[at as usize] =
                if low == high { low } else { (place.ceil() - place) * low + place.fract() * high };
        }
        present.push(!values.is_empty());
    }
    Ok(masked(&with_values(&lists, Arc::new(Float64Array::from(results)))?, Some(&present.into()))?)
}

/// A central moment of the population, in units of its standard deviation. NULL if all values are equal.
fn standard_moment(call: &Call) -> Result<ArrayRef> {
    let (counted, order) = (Counted::read(call)?, Int::read(call, 1)?.get(0).unwrap_or(0));
    let numbers = counted.numbers()?;
    let moment = |values: Range<u32>| {
        let mean = |term: &dyn Fn(f64) -> f64| {
            let terms = values
                .clone()
                .map(|at| term(numbers.value(at as usize)) * counted.count(at) as f64);
            terms.sum::<f64>() / counted.total(&values)
        };
        let center = mean(&|value| value);
        let central = |order: i32| mean(&|value| (value - center).powi(order));
        (values.len() > 1).then(|| central(order) / central(2).sqrt().powi(order))
    };
    Double::collect(ranges(&counted.lists).map(|values| Ok(values.and_then(moment))))
}
