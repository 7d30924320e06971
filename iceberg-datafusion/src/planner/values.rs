//! Planning a VALUES list.
//!
//! DataFusion keeps each cell as an expression, which every optimizer rule then visits. A long list
//! of constants is turned into a record batch here instead.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::{CastOptions, cast_with_options, interleave};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, LogicalPlanBuilder, Values, cast};
use icesql_rules::type_resolution;

use super::table_functions;

/// A shorter list stays as it is, and so shows in EXPLAIN.
const BATCH_ABOVE_ROWS: usize = 100;

pub(super) fn plan(mut rows: Vec<Vec<Expr>>, zone: &str) -> Result<LogicalPlan> {
    let schema = DFSchema::empty();
    for cell in rows.iter_mut().flatten().filter(|cell| cell.as_literal().is_none()) {
        *cell = match type_resolution::resolve_expr(zone, std::mem::take(cell), &schema)? {
            // DataFusion refuses a column in which only some cells are marked, as a UUID is and NULL is not.
            Expr::Cast(Cast { expr, field }) => cast(*expr, field.data_type().clone()),
            other => other,
        };
    }
    for column in 0..rows.first().map_or(0, Vec::len) {
        type_resolution::unify(
            zone,
            rows.iter_mut().filter_map(|row| row.get_mut(column)).collect(),
            &schema,
        )?;
    }
    let plan = LogicalPlanBuilder::values(rows)?.build()?;
    let LogicalPlan::Values(Values { schema, values: rows }) = &plan else { return Ok(plan) };
    if rows.len() <= BATCH_ABOVE_ROWS {
        return Ok(plan);
    }
    let columns =
        (0..schema.fields().len()).map(|column| evaluate(rows.iter().map(|row| &row[column])));
    let Some(columns) = columns.collect::<Result<Option<Vec<_>>>>()? else { return Ok(plan) };
    let batch = RecordBatch::try_new(schema.inner().clone(), columns)?;
    let table = provider_as_source(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?));
    LogicalPlanBuilder::scan(table_functions::unique_name("values"), table, None)?.build()
}

/// The values of one column, if each cell is a literal within any number of casts. Cells that go
/// through the same types are cast together.
fn evaluate<'a>(cells: impl Iterator<Item = &'a Expr>) -> Result<Option<ArrayRef>> {
    let mut group_by_types: HashMap<Vec<DataType>, usize> = HashMap::new();
    let mut groups: Vec<(Vec<DataType>, Vec<ScalarValue>)> = Vec::new();
    let (mut positions, mut types) = (Vec::new(), Vec::new());
    for mut cell in cells {
        types.clear();
        while let Expr::Cast(cast) = cell {
            types.push(cast.field.data_type().clone());
            cell = &cast.expr;
        }
        let Expr::Literal(value, _) = cell else { return Ok(None) };
        types.push(value.data_type());
        let group = group_by_types.get(&types).copied().unwrap_or_else(|| {
            group_by_types.insert(types.clone(), groups.len());
            groups.push((types.clone(), Vec::new()));
            groups.len() - 1
        });
        positions.push((group, groups[group].1.len()));
        groups[group].1.push(value.clone());
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let convert = |(types, values): (Vec<DataType>, Vec<ScalarValue>)| {
        let literals = ScalarValue::iter_to_array(values)?;
        Ok(types
            .iter()
            .rev()
            .try_fold(literals, |array, to| cast_with_options(&array, to, &strict))?)
    };
    let arrays = groups.into_iter().map(convert).collect::<Result<Vec<ArrayRef>>>()?;
    Ok(Some(interleave(
        &arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(),
        &positions,
    )?))
}
