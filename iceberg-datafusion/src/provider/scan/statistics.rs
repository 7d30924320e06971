//! Statistics for DataFusion, where `Exact` means different things for a scan and for a file.

use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::error::Result;
use iceberg_core::Table;
use iceberg_core::columnar::{Layout, type_to_arrow};
use iceberg_core::manifest::{DataFile, FileContent, FileFormat};
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::{Datum, Field, Type};

use crate::provider::convert::to_scalar;

/// What a file's partition and metrics say about a column.
#[derive(Default)]
struct Facts {
    nulls: Option<u64>,
    /// They hold for every value that is not null.
    bounds: Option<(Datum, Datum)>,
    /// Some row holds each bound.
    tight: bool,
}

impl Facts {
    fn of(table: &Table, file: &DataFile, column: &Field) -> Self {
        let ty = column.ty();
        let spec = table.metadata().spec_by_id(file.spec_id()).ok();
        if let Some(value) =
            spec.and_then(|spec| spec.identity_value(column.id(), file.partition()))
        {
            let bound =
                value.as_ref().and_then(|value| value.as_type(ty)).filter(|_| !ty.is_floating());
            let nulls = if value.is_none() { file.record_count() } else { 0 };
            return Self { nulls: Some(nulls), bounds: bound.clone().zip(bound), tight: true };
        }
        let Some(metrics) = file.column_metrics(column.id()) else { return Self::default() };
        // Float bounds leave NaN out, and writers disagree on the order of UUIDs and the sign of zero.
        let covers_all = *ty != Type::Uuid && (!ty.is_floating() || metrics.nan_count == Some(0));
        let bound = |bytes: &Option<Vec<u8>>| {
            Datum::from_bytes(bytes.as_ref()?, ty).filter(|bound| !bound.is_nan())
        };
        let bounds = bound(&metrics.lower_bound).zip(bound(&metrics.upper_bound));
        let bounds = bounds.filter(|(lower, upper)| covers_all && lower <= upper);
        let is_zero = |bound: &Datum| [0.0, -0.0].map(Datum::Double).contains(bound);
        // Strings may have been cut, and ORC rounds timestamps.
        let tight = file.format() == FileFormat::Parquet
            && !matches!(ty, Type::String | Type::Binary | Type::Fixed(_))
            && bounds.as_ref().is_some_and(|(lower, upper)| !is_zero(lower) && !is_zero(upper));
        let counts_every_row =
            metrics.value_count.is_none_or(|values| values == file.record_count());
        Self { nulls: metrics.null_count.filter(|_| counts_every_row), bounds, tight }
    }
}

fn precision<T: std::fmt::Debug + Clone + PartialOrd + Eq>(value: T, exact: bool) -> Precision<T> {
    if exact { Precision::Exact(value) } else { Precision::Inexact(value) }
}

fn with_bounds(
    column: &Field,
    bounds: Option<(Datum, Datum)>,
    exact: bool,
) -> Result<ColumnStatistics> {
    let unknown = ColumnStatistics::new_unknown();
    let Some((lower, upper)) = bounds else { return Ok(unknown) };
    let data_type = type_to_arrow(column.ty(), Layout::Views);
    let scalar = |bound| {
        to_scalar(Some(bound), column.ty(), &data_type).map(|bound| precision(bound, exact))
    };
    Ok(unknown.with_min_value(scalar(&lower)?).with_max_value(scalar(&upper)?))
}

/// For pruning, where an exact bound need only be a true one.
pub(super) fn of_file(table: &Table, file: &DataFile, columns: &[Field]) -> Result<Statistics> {
    let column_statistics = columns.iter().map(|column| {
        let facts = Facts::of(table, file, column);
        let nulls = facts.nulls.map_or(Precision::Absent, |nulls| Precision::Exact(nulls as usize));
        Ok(with_bounds(column, facts.bounds, true)?.with_null_count(nulls))
    });
    Ok(Statistics {
        num_rows: Precision::Exact(file.record_count() as usize),
        total_byte_size: Precision::Absent,
        column_statistics: column_statistics.collect::<Result<_>>()?,
    })
}

/// The lowest or highest value that a file may hold in a column.
pub(super) fn bound_of(
    table: &Table,
    file: &DataFile,
    column: &Field,
    highest: bool,
) -> Option<Datum> {
    Facts::of(table, file, column).bounds.map(|(lower, upper)| if highest { upper } else { lower })
}

/// How many of a file's rows are null in a column.
pub(super) fn nulls_in(table: &Table, file: &DataFile, column: &Field) -> Option<u64> {
    Facts::of(table, file, column).nulls
}

/// Bounds that hold for every row of a file, so that none is null.
pub(super) fn range_of(table: &Table, file: &DataFile, column: &Field) -> Option<(Datum, Datum)> {
    let facts = Facts::of(table, file, column);
    facts.bounds.filter(|_| facts.nulls == Some(0))
}

/// What the files of a scan say together. In planning, exact values become the answers to `count`, `min` and `max`.
pub(super) struct Summary {
    table: Table,
    columns: Vec<(Field, ColumnSummary)>,
    rows: u64,
    rows_are_exact: bool,
    has_deletes: bool,
}

struct ColumnSummary {
    nulls: Option<u64>,
    bounds: Option<(Datum, Datum)>,
    /// Whether `bounds` hold for every file.
    bounded: bool,
    tight: bool,
}

impl Summary {
    pub(super) fn new(table: &Table, columns: &[Field]) -> Self {
        let empty = || ColumnSummary { nulls: Some(0), bounds: None, bounded: true, tight: true };
        let columns = columns.iter().map(|column| (column.clone(), empty())).collect();
        Self { table: table.clone(), columns, rows: 0, rows_are_exact: true, has_deletes: false }
    }

    pub(super) fn add(&mut self, tasks: &[FileScanTask]) {
        for task in tasks {
            self.rows = self.rows.saturating_add(estimated_rows(task));
            self.rows_are_exact &= task.live_rows().is_some();
            self.has_deletes |= !task.deletes().is_empty();
            let file = task.file();
            for (column, all) in self.columns.iter_mut().filter(|_| file.record_count() > 0) {
                let facts = Facts::of(&self.table, file, column);
                all.nulls = all.nulls.zip(facts.nulls).map(|(sum, more)| sum.saturating_add(more));
                let Some((lower, upper)) = facts.bounds else {
                    all.bounded &= facts.nulls == Some(file.record_count());
                    continue;
                };
                all.tight &= facts.tight;
                all.bounds = Some(match all.bounds.take() {
                    Some((low, high)) => (lower.min(low), upper.max(high)),
                    None => (lower, upper),
                });
            }
        }
    }

    /// The statistics of its first `count` columns.
    pub(super) fn into_statistics(
        mut self,
        snapshot: Option<i64>,
        count: usize,
    ) -> Result<Statistics> {
        self.columns.truncate(count);
        let (rows, has_deletes) = (self.rows as usize, self.has_deletes);
        let sketches =
            snapshot.and_then(|snapshot| self.table.metadata().statistics_near(snapshot));
        let row_bytes = self.columns.iter().map(|(column, _)| width(column)).sum();
        let mut column_statistics = Vec::new();
        for (column, ColumnSummary { nulls, bounds, bounded, tight }) in self.columns {
            let mut statistics =
                with_bounds(&column, bounds.filter(|_| bounded), tight && !has_deletes)?;
            if let Some(nulls) = nulls {
                statistics.null_count = precision((nulls as usize).min(rows), !has_deletes);
            }
            if let Some(distinct) = sketches.and_then(|file| file.distinct_count(column.id())) {
                statistics.distinct_count = Precision::Inexact((distinct as usize).min(rows));
            }
            let bytes = Precision::Inexact(rows.saturating_mul(width(&column)));
            column_statistics.push(statistics.with_byte_size(bytes));
        }
        Ok(Statistics {
            num_rows: precision(rows, self.rows_are_exact),
            total_byte_size: Precision::Inexact(rows.saturating_mul(row_bytes)),
            column_statistics,
        })
    }
}

fn estimated_rows(task: &FileScanTask) -> u64 {
    task.live_rows().unwrap_or_else(|| {
        let deletes = task.deletes().iter().map(|delete| delete.file());
        let own = deletes.filter(|delete| {
            delete.content() == FileContent::PositionDeletes
                && delete.referenced_data_file().is_some()
        });
        own.fold(task.file().record_count(), |rows, delete| {
            rows.saturating_sub(delete.record_count())
        })
        .max(1)
    })
}

/// Roughly how many bytes rows of these columns take when decoded.
pub(super) fn decoded_bytes(rows: u64, columns: &[Field]) -> u64 {
    rows.saturating_mul(columns.iter().map(width).sum::<usize>() as u64)
}

/// Roughly how many bytes a decoded value takes.
fn width(column: &Field) -> usize {
    match column.ty() {
        ty if ty.is_nested() => 8 + ty.children().into_iter().map(width).sum::<usize>(),
        Type::Boolean => 1,
        ty => type_to_arrow(ty, Layout::Plain).primitive_width().unwrap_or(24),
    }
}
