//! `DISTINCT` for any aggregate, by the canonical form of its first argument.
//!
//! DataFusion has an accumulator of its own for each function. That of `sum` wraps around, `stddev` has none, and
//! `bit_xor` ignores `DISTINCT` within groups. `nth_value` and the approximate percentiles ignore it, and are refused.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, new_empty_array};
use datafusion::arrow::compute::{concat, filter};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{DFSchema, ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, Expr, ExprSchemable, lit};

use crate::accumulators::canonical;
use crate::accumulators::{Call, correct, is_xor};
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "distinct_aggregates",
    upstream: &["https://github.com/apache/datafusion/pull/24989"],
    fix: Fix::Expr(fix),
    examples: &[
        Example {
            sql: "SELECT bit_xor(DISTINCT n), count(*) FROM (VALUES (5), (5)) t(n) GROUP BY n",
            rows: &["5|2"],
        },
        Example {
            sql: "SELECT sum(DISTINCT x) FROM (VALUES (INTERVAL '1 day'), (INTERVAL '24 hours')) t(x)",
            rows: &["1 days"],
        },
    ],
};

fn fix(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    if let Expr::AggregateFunction(call) = expr
        && call.params.distinct
        && ["nth_value", "approx_percentile"]
            .iter()
            .any(|start| call.func.name().starts_with(start))
    {
        return not_impl_err!("DISTINCT is not supported in {}", call.func.name());
    }
    let is_wrong = |call: &Call| {
        call.is_distinct && (is_xor(call.function) || canonical::has_intervals(&call.input))
    };
    let changed = correct(expr, schema, is_wrong)?;
    // Without a filter, the optimizer would remove the duplicates itself, and compare intervals field by field.
    if let Expr::AggregateFunction(AggregateFunction { params, .. }) = expr
        && let (true, Some(first)) = (params.distinct, params.args.first())
        && canonical::has_intervals(&first.get_type(schema)?)
    {
        params.filter.get_or_insert_with(|| Box::new(lit(true)));
        return Ok(true);
    }
    Ok(changed)
}

/// Passes on the first row with each value.
#[derive(Debug)]
pub(crate) struct Distinct {
    inner: Box<dyn Accumulator>,
    seen: HashSet<ScalarValue>,
    /// The rows passed on: for each argument and sort key, its values in pieces.
    columns: Vec<Vec<ArrayRef>>,
    bytes: usize,
}

impl Distinct {
    pub(crate) fn new(inner: Box<dyn Accumulator>, call: &AccumulatorArgs) -> Result<Self> {
        let arguments = call.expr_fields.iter().map(|field| Ok(field.data_type().clone()));
        let keys = call.order_bys.iter().map(|key| key.expr.data_type(call.schema));
        let columns = arguments.chain(keys).map(|data_type| Ok(vec![new_empty_array(&data_type?)]));
        Ok(Self { inner, seen: HashSet::new(), columns: columns.collect::<Result<_>>()?, bytes: 0 })
    }
}

impl Accumulator for Distinct {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let keys = canonical::of(&arguments[0])?;
        let is_new = (0..keys.len())
            .map(|row| Ok(self.seen.insert(ScalarValue::try_from_array(&keys, row)?)));
        let is_new = BooleanArray::from(is_new.collect::<Result<Vec<_>>>()?);
        if is_new.true_count() == 0 {
            return Ok(());
        }
        let new = arguments.iter().map(|column| filter(column, &is_new));
        let new = new.collect::<Result<Vec<_>, _>>()?;
        for (pieces, piece) in self.columns.iter_mut().zip(&new) {
            self.bytes += piece.to_data().get_slice_memory_size()?;
            pieces.push(Arc::clone(piece));
        }
        self.inner.update_batch(&new)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        (0..states[0].len()).try_for_each(|row| {
            let columns = states.iter().map(|lists| lists.as_list::<i32>().value(row));
            self.update_batch(&columns.collect::<Vec<_>>())
        })
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let list = |pieces: &Vec<ArrayRef>| {
            let values = concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
            Ok(SingleRowListArrayBuilder::new(values).build_list_scalar())
        };
        self.columns.iter().map(list).collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        self.inner.size() + self.seen.capacity() * size_of::<ScalarValue>() + self.bytes
    }
}
