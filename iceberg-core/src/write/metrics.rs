//! The counts and bounds that a manifest records about each column of a Parquet file.

use std::collections::{HashMap, HashSet};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use parquet::basic::{ConvertedType, LogicalType, SortOrder as ParquetOrder, TimeUnit};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use crate::manifest::ColumnMetrics;
use crate::spec::{Datum, Field, FieldId, Schema, TableMetadata, Type, decimal_from_bytes};
use crate::{Error, Result};

const DEFAULT_MODE: Mode = Mode::Bounds(16);

/// How much is recorded about a column.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    None,
    Counts,
    /// Counts, and bounds of at most this many characters or bytes.
    Bounds(usize),
}

impl Mode {
    pub(super) const FULL: Self = Self::Bounds(usize::MAX);

    fn of_property(table: &TableMetadata, key: &str) -> Result<Option<Self>> {
        let Some(value) = table.properties().get(key) else { return Ok(None) };
        let mode = match value.trim().to_ascii_lowercase().as_str() {
            "none" => Some(Self::None),
            "counts" => Some(Self::Counts),
            "full" => Some(Self::FULL),
            other => (other.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')')))
                .and_then(|length| length.trim().parse().ok())
                .filter(|length| *length > 0)
                .map(Self::Bounds),
        };
        mode.map(Some).ok_or_else(|| {
            Error::invalid(format!(
                "table property {key} is '{value}', but must be none, counts, truncate(N) or full"
            ))
        })
    }
}

/// The columns that get metrics.
pub(super) struct MetricsPlan {
    columns: HashMap<FieldId, (Type, Mode)>,
}

impl MetricsPlan {
    /// Follows the `write.metadata.metrics.*` properties. Fields in lists and maps have no value per row to bound.
    pub(super) fn new(table: &TableMetadata, schema: &Schema) -> Result<Self> {
        let default = Mode::of_property(table, "write.metadata.metrics.default")?;
        let limit =
            table.property("write.metadata.metrics.max-inferred-column-defaults")?.unwrap_or(100);
        let sorted_by: HashSet<_> =
            table.sort_order().fields().iter().map(|key| key.source_id()).collect();
        let mut columns = HashMap::new();
        for (index, field) in leaves(schema.fields()).into_iter().enumerate() {
            let name = schema.full_name(field.id()).unwrap_or_default();
            let inferred = default.unwrap_or(if index < limit { DEFAULT_MODE } else { Mode::None });
            let mode =
                match Mode::of_property(table, &format!("write.metadata.metrics.column.{name}"))? {
                    Some(mode) => mode,
                    None if sorted_by.contains(&field.id()) && inferred <= Mode::Counts => {
                        DEFAULT_MODE
                    }
                    None => inferred,
                };
            if mode != Mode::None {
                columns.insert(field.id(), (field.ty().clone(), mode));
            }
        }
        Ok(Self { columns })
    }

    pub(super) fn uniform(fields: &[Field], mode: Mode) -> Self {
        Self {
            columns: fields.iter().map(|field| (field.id(), (field.ty().clone(), mode))).collect(),
        }
    }

    /// Whether some bound is longer than what Parquet's statistics keep by default.
    pub(super) fn needs_long_statistics(&self) -> bool {
        self.columns.values().any(|(_, mode)| *mode > DEFAULT_MODE)
    }

    pub(super) fn floating_columns(&self) -> impl Iterator<Item = FieldId> {
        self.columns.iter().filter(|(_, (ty, _))| ty.is_floating()).map(|(id, _)| *id)
    }

    /// Sums up a footer. `field_of` names the field in each leaf column, and `floats` has what a writer saw of NaNs.
    pub(super) fn measure(
        &self,
        footer: &ParquetMetaData,
        field_of: impl Fn(&ColumnDescriptor) -> Option<FieldId>,
        floats: &HashMap<FieldId, FloatSummary>,
    ) -> Vec<ColumnMetrics> {
        let mut all = Vec::new();
        for (index, leaf) in footer.file_metadata().schema_descr().columns().iter().enumerate() {
            let Some(field_id) = field_of(leaf) else { continue };
            let chunks = || footer.row_groups().iter().map(move |group| group.column(index));
            let column_size =
                Some(chunks().map(|chunk| chunk.compressed_size().unsigned_abs()).sum());
            let mut metrics = ColumnMetrics { field_id, column_size, ..ColumnMetrics::default() };
            if let Some((ty, mode)) = self.columns.get(&field_id) {
                let float = floats.get(&field_id);
                metrics.value_count =
                    Some(chunks().map(|chunk| chunk.num_values().unsigned_abs()).sum());
                metrics.null_count =
                    chunks().map(|chunk| chunk.statistics()?.null_count_opt()).sum();
                metrics.nan_count = float.map(|float| float.nans);
                let range =
                    float.map_or_else(|| column_range(footer, index, ty), |float| float.range(ty));
                if let (&Mode::Bounds(length), Some((lower, upper))) = (mode, range) {
                    metrics.lower_bound =
                        Some(shortened(&lower, ty, length).unwrap_or(lower).to_bytes());
                    metrics.upper_bound = shortened(&upper, ty, length)
                        .map_or(Some(upper), raised)
                        .map(|v| v.to_bytes());
                }
            }
            all.push(metrics);
        }
        all.sort_by_key(|metrics| metrics.field_id);
        all
    }
}

/// Fields with bounds: those at the top first, then those of each struct in turn.
fn leaves(fields: &[Field]) -> Vec<&Field> {
    let nested = fields.iter().flat_map(|field| match field.ty() {
        Type::Struct(members) => leaves(members),
        _ => Vec::new(),
    });
    fields.iter().filter(|field| field.ty().is_comparable()).chain(nested).collect()
}

/// What Parquet's statistics lose about floats: the NaNs, and the sign of a zero bound.
#[derive(Default)]
pub(super) struct FloatSummary {
    nans: u64,
    range: Option<(f64, f64)>,
}

impl FloatSummary {
    pub(super) fn add(&mut self, array: &ArrayRef) {
        match array.data_type() {
            DataType::Float32 => array
                .as_primitive::<Float32Type>()
                .iter()
                .flatten()
                .for_each(|v| self.see(v.into())),
            DataType::Float64 => {
                array.as_primitive::<Float64Type>().iter().flatten().for_each(|v| self.see(v))
            }
            _ => {}
        }
    }

    fn see(&mut self, value: f64) {
        if value.is_nan() {
            self.nans += 1;
            return;
        }
        let (lower, upper) = self.range.get_or_insert((value, value));
        if value.total_cmp(lower).is_lt() {
            *lower = value;
        } else if value.total_cmp(upper).is_gt() {
            *upper = value;
        }
    }

    fn range(&self, ty: &Type) -> Option<(Datum, Datum)> {
        let datum = |value: f64| {
            if *ty == Type::Float { Datum::Float(value as f32) } else { Datum::Double(value) }
        };
        self.range.map(|(lower, upper)| (datum(lower), datum(upper)))
    }
}

/// The range of a leaf column, if every row group that has a value has statistics that can be trusted.
pub(super) fn column_range(
    footer: &ParquetMetaData,
    leaf: usize,
    ty: &Type,
) -> Option<(Datum, Datum)> {
    let mut range: Option<(Datum, Datum)> = None;
    for chunk in footer.row_groups().iter().map(|group| group.column(leaf)) {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == Some(chunk.num_values().unsigned_abs()) {
            continue;
        }
        let (lower, upper) = chunk_range(statistics, chunk.column_descr(), ty)?;
        range = Some(match range {
            Some((least, most)) => (least.min(lower), most.max(upper)),
            None => (lower, upper),
        });
    }
    range
}

fn chunk_range(
    statistics: &Statistics,
    leaf: &ColumnDescriptor,
    ty: &Type,
) -> Option<(Datum, Datum)> {
    let integer = |value: i64| integer_as(value, leaf, ty);
    // Old writers compared bytes as if they were signed.
    let bytes = |value: &[u8]| bytes_as(value, ty).filter(|_| !statistics.is_min_max_deprecated());
    let float = |value: f64, zero: f64| {
        let value = if value == 0.0 { zero } else { value };
        Datum::Double(value).as_type(ty).filter(|value| !value.is_nan())
    };
    Some(match statistics {
        Statistics::Boolean(s) => (Datum::Boolean(*s.min_opt()?), Datum::Boolean(*s.max_opt()?)),
        Statistics::Int32(s) => {
            (integer((*s.min_opt()?).into())?, integer((*s.max_opt()?).into())?)
        }
        Statistics::Int64(s) => (integer(*s.min_opt()?)?, integer(*s.max_opt()?)?),
        Statistics::Float(s) => {
            (float((*s.min_opt()?).into(), -0.0)?, float((*s.max_opt()?).into(), 0.0)?)
        }
        Statistics::Double(s) => (float(*s.min_opt()?, -0.0)?, float(*s.max_opt()?, 0.0)?),
        Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_) => {
            (bytes(statistics.min_bytes_opt()?)?, bytes(statistics.max_bytes_opt()?)?)
        }
        Statistics::Int96(_) => return None,
    })
}

fn integer_as(value: i64, leaf: &ColumnDescriptor, ty: &Type) -> Option<Datum> {
    if value < 0 && leaf.sort_order() == ParquetOrder::UNSIGNED {
        return None;
    }
    let nanos_in_unit = || match (leaf.logical_type_ref(), leaf.converted_type()) {
        (Some(LogicalType::Timestamp(time) | LogicalType::Time(time)), _) => {
            Some(match time.unit {
                TimeUnit::MILLIS => 1_000_000,
                TimeUnit::MICROS => 1_000,
                TimeUnit::NANOS => 1,
            })
        }
        (_, ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIME_MILLIS) => Some(1_000_000),
        (_, ConvertedType::TIMESTAMP_MICROS | ConvertedType::TIME_MICROS) => Some(1_000),
        _ => None,
    };
    let in_unit =
        |nanos: i128| i64::try_from((i128::from(value) * nanos_in_unit()?).div_euclid(nanos)).ok();
    match ty {
        Type::Int | Type::Date => value.try_into().ok().map(Datum::Int),
        Type::Long => Some(Datum::Long(value)),
        Type::Decimal { .. } => Some(Datum::Decimal(value.into())),
        Type::Time | Type::Timestamp | Type::Timestamptz => in_unit(1_000).map(Datum::Long),
        Type::TimestampNs | Type::TimestamptzNs => in_unit(1).map(Datum::Long),
        _ => None,
    }
}

fn bytes_as(value: &[u8], ty: &Type) -> Option<Datum> {
    match ty {
        Type::Decimal { .. } => decimal_from_bytes(value).map(Datum::Decimal),
        Type::String | Type::Binary | Type::Fixed(_) | Type::Uuid => Datum::from_bytes(value, ty),
        _ => None,
    }
}

/// The first `length` characters or bytes of a value that has more.
fn shortened(value: &Datum, ty: &Type, length: usize) -> Option<Datum> {
    match (value, ty) {
        (Datum::String(text), _) => {
            text.char_indices().nth(length).map(|(end, _)| Datum::String(text[..end].into()))
        }
        (Datum::Bytes(bytes), Type::Binary) => {
            (bytes.len() > length).then(|| Datum::Bytes(bytes[..length].into()))
        }
        _ => None,
    }
}

/// A value no longer than `prefix` that is above everything starting with it, if there is one.
fn raised(prefix: Datum) -> Option<Datum> {
    match prefix {
        Datum::String(mut text) => loop {
            // A range of characters steps over the surrogates.
            if let Some(next) = (text.pop()?..=char::MAX).nth(1) {
                text.push(next);
                break Some(Datum::String(text));
            }
        },
        Datum::Bytes(mut bytes) => loop {
            if let Some(next) = bytes.pop()?.checked_add(1) {
                bytes.push(next);
                break Some(Datum::Bytes(bytes));
            }
        },
        _ => None,
    }
}
