//! Tells the scans of the probe side what keys the build side has, so that they can prune files and row groups.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::expressions::{
    BinaryExpr, DynamicFilterPhysicalExpr, Literal, in_list,
};
use datafusion::physical_expr::{PhysicalExprRef, conjunction};
use icesql_workarounds::canonical;
use itertools::Itertools;
use parking_lot::Mutex;

use super::definition::Join;

/// Pruning does not look at longer lists.
const MAX_LISTED: usize = 20;

pub(super) struct DynamicFilter {
    filter: PhysicalExprRef,
    probe_schema: SchemaRef,
    tables: usize,
    /// The keys of each table that has been built.
    built: Mutex<Vec<Vec<ArrayRef>>>,
}

impl DynamicFilter {
    pub(super) fn new(filter: PhysicalExprRef, probe_schema: SchemaRef, tables: usize) -> Self {
        Self { filter, probe_schema, tables, built: Mutex::default() }
    }

    /// Sets the filter once every table is known. Until then, and if one spills, it passes all rows.
    pub(super) fn add(&self, join: &Join, keys: &[ArrayRef]) -> Result<()> {
        let mut built = self.built.lock();
        built.push(keys.to_vec());
        if built.len() < self.tables {
            return Ok(());
        }
        let (tables, mut conditions) = (std::mem::take(&mut *built), Vec::new());
        for (position, key) in join.probe_keys.iter().enumerate() {
            let values = tables.iter().map(|keys| Arc::clone(&keys[position])).collect_vec();
            let data_type = values[0].data_type();
            let matches_null = join.nulls_match && values.iter().any(|it| it.null_count() > 0);
            if !(matches_null || data_type.is_nested() || canonical::applies_to(data_type)) {
                conditions.extend(self.conditions(key, &values)?);
            }
        }
        if let Some(filter) = self.filter.downcast_ref::<DynamicFilterPhysicalExpr>() {
            filter.update(conjunction(conditions))?;
            filter.mark_complete();
        }
        Ok(())
    }

    fn conditions(
        &self,
        key: &PhysicalExprRef,
        values: &[ArrayRef],
    ) -> Result<Vec<PhysicalExprRef>> {
        let data_type = values[0].data_type();
        let (mut least, mut most) =
            (MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?);
        for values in values {
            least.update_batch(std::slice::from_ref(values))?;
            most.update_batch(std::slice::from_ref(values))?;
        }
        let literal = |value| Arc::new(Literal::new(value)) as PhysicalExprRef;
        let bounds = [(Operator::GtEq, least.evaluate()?), (Operator::LtEq, most.evaluate()?)];
        if bounds[0].1.is_null() {
            return Ok(Vec::new());
        }
        let mut conditions = Vec::from(bounds.map(|(operator, bound)| {
            Arc::new(BinaryExpr::new(Arc::clone(key), operator, literal(bound))) as PhysicalExprRef
        }));
        if values.iter().map(|values| values.len()).sum::<usize>() <= MAX_LISTED {
            let rows =
                values.iter().flat_map(|values| (0..values.len()).map(move |row| (values, row)));
            let listed = rows.filter(|(values, row)| values.is_valid(*row));
            let listed =
                listed.map(|(values, row)| ScalarValue::try_from_array(values, row).map(literal));
            conditions.push(in_list(
                Arc::clone(key),
                listed.try_collect()?,
                &false,
                &self.probe_schema,
            )?);
        }
        Ok(conditions)
    }
}
