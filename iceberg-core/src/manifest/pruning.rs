//! What a file's metrics and a manifest's summaries say about a filter.

use super::{ColumnMetrics, DataFile, FieldSummary, ManifestFile};
use crate::expr::{
    Column, Condition, Evidence, MetricsView, PartitionEvidence, Predicate, Rows, ValueRange,
};
use crate::spec::{Datum, PartitionSpec, Type};

impl<'a> MetricsView<'a> {
    pub(crate) fn of(metrics: &'a ColumnMetrics) -> Self {
        Self {
            value_count: metrics.value_count,
            null_count: metrics.null_count,
            nan_count: metrics.nan_count,
            lower_bound: metrics.lower_bound.as_deref(),
            upper_bound: metrics.upper_bound.as_deref(),
        }
    }
}

impl Predicate {
    /// How many rows of a file match, by its partition and its metrics. `spec` is the file's own.
    pub fn rows_in_file(&self, file: &DataFile, spec: &PartitionSpec) -> Rows {
        let partition = PartitionEvidence(spec, |position: usize, _: &Type| {
            Some(ValueRange::only(file.partition.get(position)?.as_ref().map(Datum::scalar)))
        });
        self.rows_matching(&|condition: &Condition| {
            let Column { id, ty } = &condition.column;
            partition.rows_passing(condition).or_ask(|| match file.column_metrics(*id) {
                Some(metrics) => {
                    MetricsView::of(metrics).range(ty, file.record_count).rows_passing(condition)
                }
                None => Rows::Some,
            })
        })
    }

    /// How many rows of a manifest's files match, by its partition summaries. `spec` is the manifest's own.
    pub(crate) fn rows_in_manifest(&self, manifest: &ManifestFile, spec: &PartitionSpec) -> Rows {
        if manifest.partitions.len() != spec.fields().len() {
            return self.rows_matching(&|_: &Condition| Rows::Some);
        }
        self.rows_matching(&PartitionEvidence(spec, |position: usize, ty: &Type| {
            Some(manifest.partitions.get(position)?.range(ty))
        }))
    }
}

impl FieldSummary {
    pub(crate) fn range(&self, ty: &Type) -> ValueRange<'_> {
        let some_or_none = |any| if any { Rows::Some } else { Rows::None };
        let nans = some_or_none(ty.is_floating() && self.contains_nan != Some(false));
        let only_nulls = self.contains_null && self.lower_bound.is_none() && nans == Rows::None;
        let nulls = if only_nulls { Rows::All } else { some_or_none(self.contains_null) };
        ValueRange::stored(
            self.lower_bound.as_deref(),
            self.upper_bound.as_deref(),
            nulls,
            nans,
            ty,
        )
    }
}
