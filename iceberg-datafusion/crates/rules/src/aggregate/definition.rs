//! What an aggregation computes.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{OrderingRequirements, PhysicalExprRef};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, PhysicalGroupBy, evaluate_group_by};
use icesql_workarounds::{Corrected, canonical};
use itertools::Itertools;

use crate::execution::{batch_of, keys};
use crate::expressions::column_at;

#[derive(Debug)]
pub(super) struct Aggregation {
    pub(super) keys: Vec<PhysicalExprRef>,
    /// The finest first.
    pub(super) sets: Vec<GroupingSet>,
    pub(super) calls: Vec<Call>,
    pub(super) distinct: Vec<DistinctValues>,
    /// The order in which the calls expect the rows of each partition.
    pub(super) input_order: Option<OrderingRequirements>,
    /// Of partial results: the keys, the grouping id if there are sets, and the states of each call.
    pub(super) partial_schema: SchemaRef,
    /// How many of those columns tell groups apart.
    pub(super) group_columns: usize,
    pub(super) schema: SchemaRef,
    /// The keys and the calls, as EXPLAIN shows them.
    pub(super) description: [String; 2],
}

#[derive(Debug)]
pub(super) struct GroupingSet {
    /// Positions among the aggregation's keys.
    pub(super) keys: Vec<usize>,
    pub(super) id: Option<ScalarValue>,
    /// The set from whose partial results it is computed, if not from the input.
    pub(super) parent: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Call {
    pub(super) function: Arc<AggregateFunctionExpr>,
    pub(super) filter: Option<PhysicalExprRef>,
    pub(super) arguments: Vec<PhysicalExprRef>,
    pub(super) argument_types: Vec<DataType>,
    pub(super) state_columns: usize,
    /// The [`DistinctValues`] that it reads, if not the input.
    pub(super) distinct: Option<usize>,
}

/// The distinct values of an expression in each group.
#[derive(Debug)]
pub(super) struct DistinctValues {
    pub(super) value: PhysicalExprRef,
    pub(super) filter: Option<PhysicalExprRef>,
    /// The keys, and the value.
    pub(super) schema: SchemaRef,
}

impl Aggregation {
    /// `None` for what is left to DataFusion, such as plain calls without groups.
    pub(super) fn of(first: &AggregateExec, schema: SchemaRef) -> Result<Option<Self>> {
        let (group_by, input) = (first.group_expr(), first.input().schema());
        let keys = group_by.input_exprs();

        if !keys.iter().all(|key| keys::is_supported(key, &input)) {
            return Ok(None);
        }
        let group_columns = group_by.num_group_exprs();
        let nullable = |data_type: &DataType| Field::new("", data_type.clone(), true);
        let mut fields = schema.fields()[..group_columns]
            .iter()
            .map(|it| nullable(it.data_type()))
            .collect_vec();

        let (mut calls, mut distinct) = (Vec::new(), Vec::<DistinctValues>::new());
        for (function, filter) in first.aggr_expr().iter().zip(first.filter_expr()) {
            let (mut function, filter) = (Arc::clone(function), filter.clone());
            // An accumulator takes the keys of its ORDER BY after its arguments.
            let mut arguments = function.expressions();
            arguments.extend(function.order_bys().iter().map(|key| Arc::clone(&key.expr)));
            let argument_types: Vec<_> =
                arguments.iter().map(|it| it.data_type(&input)).try_collect()?;
            let mut source = None;
            if group_by.is_single() && takes_distinct_values(&function, &input) {
                let value = &Arc::clone(&arguments[0]);
                let known =
                    distinct.iter().position(|it| it.value.eq(value) && it.filter == filter);
                source = known.or_else(|| {
                    let columns = [&fields[..keys.len()], &[nullable(&argument_types[0])]].concat();
                    let (filter, schema) = (filter.clone(), Arc::new(Schema::new(columns)));
                    distinct.push(DistinctValues { value: Arc::clone(value), filter, schema });
                    Some(distinct.len() - 1)
                });
                let plain =
                    AggregateExprBuilder::new(Arc::new(function.fun().clone()), arguments.clone());
                function =
                    Arc::new(plain.schema(Arc::clone(&input)).alias(function.name()).build()?);
            }
            let states = function.state_fields()?;
            fields.extend(states.iter().map(|state| nullable(state.data_type())));
            let state_columns = states.len();
            calls.push(Call {
                function,
                filter,
                arguments,
                argument_types,
                state_columns,
                distinct: source,
            });
        }
        if group_columns == 0 && distinct.is_empty() {
            return Ok(None);
        }
        let shown = |call: &Arc<AggregateFunctionExpr>| {
            call.human_display().unwrap_or(call.name()).to_owned()
        };
        Ok(Some(Self {
            description: [keys.iter().join(", "), first.aggr_expr().iter().map(shown).join(", ")],
            sets: grouping_sets(group_by)?,
            input_order: first.required_input_ordering().remove(0),
            keys,
            calls,
            distinct,
            partial_schema: Arc::new(Schema::new(fields)),
            group_columns,
            schema,
        }))
    }

    pub(super) fn type_of(&self, column: usize) -> DataType {
        self.partial_schema.field(column).data_type().clone()
    }

    /// The partial results of one set, with NULL for the keys that it lacks.
    pub(super) fn partial_batch(
        &self,
        set: &GroupingSet,
        rows: &super::table::Partials,
    ) -> Result<RecordBatch> {
        let key = |column| match set.keys.iter().position(|&own| own == column) {
            Some(position) => Arc::clone(&rows.keys[position]),
            None => new_null_array(&self.type_of(column), rows.count),
        };
        let mut columns = (0..self.keys.len()).map(key).collect_vec();
        columns.extend(set.id.as_ref().map(|id| id.to_array_of_size(rows.count)).transpose()?);
        columns.extend(rows.states.iter().cloned());
        batch_of(&self.partial_schema, columns, rows.count)
    }
}

/// References to the first columns of a schema.
pub(super) fn leading_columns(schema: &Schema, count: usize) -> Vec<PhysicalExprRef> {
    (0..count).map(|index| column_at(schema, index)).collect()
}

/// Whether a DISTINCT call gives the same as the plain one over values that were made distinct before.
fn takes_distinct_values(call: &AggregateFunctionExpr, input: &Schema) -> bool {
    let function = Corrected::original(call.fun()).inner();
    let is_comparable = |value: &PhysicalExprRef| {
        keys::is_supported(value, input)
            && value.data_type(input).is_ok_and(|it| !canonical::has_intervals(&it))
    };
    call.is_distinct()
        && call.order_bys().is_empty()
        && (function.is::<Count>() || function.is::<Sum>() || function.is::<Avg>())
        && matches!(&call.expressions()[..], [value] if is_comparable(value))
}

fn grouping_sets(group_by: &PhysicalGroupBy) -> Result<Vec<GroupingSet>> {
    let count = group_by.expr().len();
    if group_by.is_single() {
        return Ok(vec![GroupingSet { keys: (0..count).collect(), id: None, parent: None }]);
    }
    // DataFusion tells the ids only beside the keys of some rows.
    let constant = (Arc::new(Literal::new(ScalarValue::Null)) as PhysicalExprRef, String::new());
    let keys = vec![constant; count];
    let constants = PhysicalGroupBy::new(keys.clone(), keys, group_by.groups().to_vec(), true);
    let one_row = batch_of(&Arc::new(Schema::empty()), Vec::new(), 1)?;
    let mut sets = Vec::new();
    for (lacks, row) in group_by.groups().iter().zip(evaluate_group_by(&constants, &one_row)?) {
        let keys = lacks.iter().positions(|lacks| !lacks).collect();
        let id = Some(ScalarValue::try_from_array(&row[count], 0)?);
        sets.push(GroupingSet { keys, id, parent: None });
    }
    sets.sort_by_key(|set| Reverse(set.keys.len()));
    for position in 0..sets.len() {
        let covers =
            |finer: &GroupingSet| sets[position].keys.iter().all(|it| finer.keys.contains(it));
        sets[position].parent = sets[..position].iter().rposition(covers);
    }
    Ok(sets)
}
