//! Evaluates the conditions of a filter in the order that has proved cheapest so far.
//!
//! Once few rows are left, a condition sees only those, and only the columns that it reads are
//! copied for it. Conditions that can fail come last, in the order written, and never see a row
//! that an earlier one rejected.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, take_arrays};
use arrow::datatypes::Schema;
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;

use super::collect::JoinKeys;
use super::key_set::KeySet;
use crate::expressions::{can_fail, column_at, columns_read, map_columns};

/// Rows are gathered for the next condition when fewer than one in this many are left.
const SPARSE: usize = 8;
/// A key test that keeps a larger share of rows costs more than it saves.
const MAX_USEFUL_SHARE: f64 = 0.7;
/// Such a test is tried again every so many batches, as the data may change.
const RETRY_INTERVAL: usize = 32;
/// The weight of earlier batches in a condition's record.
const MEMORY: f64 = 0.75;

/// Keeps the rows whose column may hold a key of a join's build side.
#[derive(Debug, Clone)]
pub(super) struct KeyTest {
    pub(super) column: usize,
    pub(super) keys: Arc<JoinKeys>,
    /// Such a test runs on every batch or on none. Part of a group would give an aggregate a
    /// value that the join discards, but on which an expression in between could fail.
    pub(super) feeds_aggregate: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Condition {
    Keys(KeyTest),
    /// `narrowed` is `expr` over just the input's `columns`.
    Predicate {
        expr: PhysicalExprRef,
        narrowed: PhysicalExprRef,
        columns: Vec<usize>,
        can_fail: bool,
    },
}

impl Condition {
    pub(super) fn predicate(expr: &PhysicalExprRef, schema: &Schema) -> Result<Self> {
        let columns: Vec<_> = columns_read(expr).into_iter().collect();
        let projected = schema.project(&columns)?;
        let narrowed = map_columns(expr, |index| {
            Ok(column_at(&projected, columns.partition_point(|&at| at < index)))
        })?;
        Ok(Self::Predicate {
            expr: Arc::clone(expr),
            narrowed,
            columns,
            can_fail: can_fail(expr, schema),
        })
    }

    pub(super) fn expr(&self) -> Option<&PhysicalExprRef> {
        match self {
            Self::Keys(_) => None,
            Self::Predicate { expr, .. } => Some(expr),
        }
    }

    pub(super) fn describe(&self, schema: &Schema, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keys(test) => write!(f, "{} IN {}", column_at(schema, test.column), test.keys),
            Self::Predicate { expr, .. } => write!(f, "{expr}"),
        }
    }
}

/// A condition with its record in one partition.
struct Term {
    condition: Condition,
    keys: Option<Arc<KeySet>>,
    rows_seen: f64,
    seconds: f64,
    rows_in: f64,
    rows_out: f64,
}

impl Term {
    fn can_fail(&self) -> bool {
        matches!(self.condition, Condition::Predicate { can_fail: true, .. })
    }

    fn kept_share(&self) -> f64 {
        self.rows_out / self.rows_in.max(1.0)
    }

    /// Seconds per row rejected. An untried term ranks first.
    fn rank(&self) -> f64 {
        if self.can_fail() {
            return f64::INFINITY;
        }
        self.seconds / self.rows_seen.max(1.0) / (1.0 - self.kept_share()).max(1e-6)
    }

    /// The rows of `selection` that pass, or `None` if the term sits this batch out.
    fn evaluate(
        &mut self,
        batch: &RecordBatch,
        selection: &Selection,
        retry: bool,
    ) -> Result<Option<BooleanBuffer>> {
        let is_useful = retry || self.kept_share() <= MAX_USEFUL_SHARE;
        match &self.condition {
            Condition::Keys(test) => {
                if self.keys.is_none() {
                    self.keys = if test.feeds_aggregate {
                        test.keys.get_or_never()
                    } else {
                        test.keys.get()
                    };
                }
                let Some(keys) = self.keys.as_ref().filter(|_| is_useful || test.feeds_aggregate)
                else {
                    return Ok(None);
                };
                keys.may_contain(selection.gather(batch.project(&[test.column])?)?.column(0))
                    .map(Some)
            }
            Condition::Predicate { narrowed, columns, .. } => {
                let input = selection.gather(batch.project(columns)?)?;
                let result = narrowed.evaluate(&input)?.into_array(input.num_rows())?;
                let result = as_boolean_array(&result)?;
                Ok(Some(
                    result
                        .nulls()
                        .map_or_else(|| result.values().clone(), |it| result.values() & it.inner()),
                ))
            }
        }
    }

    fn record(&mut self, seconds: f64, rows_seen: usize, rows_in: usize, rows_out: usize) {
        self.seconds = self.seconds * MEMORY + seconds;
        self.rows_seen = self.rows_seen * MEMORY + rows_seen as f64;
        self.rows_in = self.rows_in * MEMORY + rows_in as f64;
        self.rows_out = self.rows_out * MEMORY + rows_out as f64;
    }
}

/// The rows of a batch that are still in: those of `rows`, or all, that `mask` does not clear.
struct Selection {
    rows: Option<UInt32Array>,
    mask: Option<BooleanBuffer>,
    count: usize,
}

impl Selection {
    fn is_sparse(&self) -> bool {
        self.mask.as_ref().is_some_and(|mask| self.count * SPARSE < mask.len())
    }

    fn fold_mask_into_rows(&mut self) {
        let Some(mask) = self.mask.take() else { return };
        let mut kept = Vec::with_capacity(self.count);
        match &self.rows {
            Some(rows) => kept.extend(mask.set_indices().map(|position| rows.value(position))),
            None => kept.extend(mask.set_indices_u32()),
        }
        self.rows = Some(kept.into());
    }

    fn keep(&mut self, passed: BooleanBuffer) {
        let mask = self.mask.take().map_or_else(|| passed.clone(), |mask| &mask & &passed);
        self.count = mask.count_set_bits();
        self.mask = (self.count < mask.len()).then_some(mask);
    }

    fn gather(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(rows) = &self.rows else { return Ok(batch) };
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(
            batch.schema(),
            take_arrays(batch.columns(), rows, None)?,
            &options,
        )?)
    }

    fn apply(mut self, batch: RecordBatch) -> Result<RecordBatch> {
        if let (None, Some(mask)) = (&self.rows, &self.mask) {
            return Ok(filter_record_batch(&batch, &BooleanArray::new(mask.clone(), None))?);
        }
        self.fold_mask_into_rows();
        self.gather(batch)
    }
}

/// Filters the batches of one partition.
pub(super) struct Conjunction {
    terms: Vec<Term>,
    batches: usize,
}

impl Conjunction {
    pub(super) fn new(conditions: &[Condition]) -> Self {
        let term = |condition| Term {
            condition,
            keys: None,
            rows_seen: 0.0,
            seconds: 0.0,
            rows_in: 0.0,
            rows_out: 0.0,
        };
        Self { terms: conditions.iter().cloned().map(term).collect(), batches: 0 }
    }

    /// The rows of `output` for which `input`, another view of the same rows, meets every condition.
    pub(super) fn filter(
        &mut self,
        input: &RecordBatch,
        output: RecordBatch,
    ) -> Result<RecordBatch> {
        // The sort is stable, so terms that can fail keep their order.
        self.terms.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
        self.batches += 1;
        let retry = self.batches.is_multiple_of(RETRY_INTERVAL);
        let mut selection = Selection { rows: None, mask: None, count: input.num_rows() };
        for term in &mut self.terms {
            if selection.count == 0 {
                break;
            }
            if term.can_fail() || selection.is_sparse() {
                selection.fold_mask_into_rows();
            }
            let started = Instant::now();
            if let Some(passed) = term.evaluate(input, &selection, retry)? {
                let (rows_seen, rows_in) = (passed.len(), selection.count);
                selection.keep(passed);
                term.record(started.elapsed().as_secs_f64(), rows_seen, rows_in, selection.count);
            }
        }
        selection.apply(output)
    }
}
