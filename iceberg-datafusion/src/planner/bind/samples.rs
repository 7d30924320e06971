//! TABLESAMPLE. Each row is drawn by itself, whatever method is named, so all of the table is read.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::random;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, cast, lit};
use datafusion::sql::sqlparser::ast::{
    TableSample, TableSampleKind, TableSampleMethod, TableSampleQuantity, TableSampleUnit,
};
use icesql_functions::kernels;

use super::columns::{Binding, Bound};
use super::scope::Scope;
use super::{Binder, refuse, select};

impl Binder<'_> {
    pub(super) fn sample(&mut self, rows: Bound, sample: TableSampleKind) -> Result<Bound> {
        let (TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) =
            sample;
        let TableSample { modifier: _, name: method, quantity, seed, bucket, offset } = *sample;
        refuse(bucket.is_some() || offset.is_some(), "TABLESAMPLE with BUCKET or OFFSET")?;
        let Some(TableSampleQuantity { value, unit, parenthesized: _ }) = quantity else {
            return plan_err!("TABLESAMPLE needs a size");
        };
        let mut draw = match seed {
            Some(seed) => self.repeatable_draw(&rows, seed.value.to_string())?,
            None => random(),
        };
        match (unit, method) {
            (Some(TableSampleUnit::Rows), _) => {
                let plan = self.compute(rows.plan, [&mut draw])?;
                let plan = LogicalPlan::Sort(Sort {
                    expr: vec![draw.sort(true, false)],
                    input: Arc::new(plan),
                    fetch: None,
                });
                let count = self.row_count(Some(value))?;
                self.limit(Bound { plan, columns: rows.columns }, None, count)
            }
            // Engines differ on whether a bare number counts rows or percent.
            (None, None | Some(TableSampleMethod::Row | TableSampleMethod::Block)) => {
                plan_err!("TABLESAMPLE needs PERCENT or ROWS after its size")
            }
            _ => {
                let percent =
                    cast(self.row_expr(value, "TABLESAMPLE", &Scope::empty())?, DataType::Float64);
                let percent = self.planner.simplified(percent, &DFSchema::empty())?;
                let is_outside = |value: &datafusion::common::ScalarValue| matches!(value, datafusion::common::ScalarValue::Float64(Some(percent)) if !(0.0..=100.0).contains(percent));
                if percent.as_literal().is_none_or(is_outside) {
                    return plan_err!(
                        "the percentage of TABLESAMPLE must be a constant from 0 to 100"
                    );
                }
                Ok(Bound {
                    plan: select::filter(
                        rows.plan,
                        (draw * lit(100.0)).lt(percent),
                        "TABLESAMPLE",
                    )?,
                    columns: rows.columns,
                })
            }
        }
    }

    /// A number from 0 up to 1 that depends only on the seed and the row's values, as no order of rows is repeatable.
    fn repeatable_draw(&self, rows: &Bound, seed: String) -> Result<Expr> {
        let zone = self.planner.time_zone();
        let (Some(hash), key) = (kernels::scalar("xxhash64", &zone), &kernels::ORDER_KEY) else {
            return plan_err!("there is no hash");
        };
        let values = rows
            .columns
            .iter()
            .filter(|it| it.is_shown())
            .map(Binding::expr)
            .map(|it| key.call(&zone, vec![it]));
        let bits =
            hash.call([lit(seed)].into_iter().chain(values).collect()) & lit((1_i64 << 52) - 1);
        Ok(cast(bits, DataType::Float64) / lit(2_f64.powi(52)))
    }
}
