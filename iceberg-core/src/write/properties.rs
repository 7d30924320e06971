//! The table properties that shape Parquet files.

use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{
    BloomFilterProperties, EnabledStatistics, WriterProperties, WriterPropertiesBuilder,
    WriterVersion,
};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use crate::spec::{FieldId, FormatVersion, Schema, TableMetadata};
use crate::{Error, Result};

pub(super) const MIB: usize = 1 << 20;

/// Reads a size or count, which must be above zero.
pub(super) fn positive(table: &TableMetadata, key: &str, default: usize) -> Result<usize> {
    match table.property(key)? {
        Some(0) => Err(Error::invalid(format!("table property {key} must be above 0"))),
        value => Ok(value.unwrap_or(default)),
    }
}

/// Reads a property that names one of a few choices, in any case.
pub fn choice<T: Copy>(
    table: &TableMetadata,
    key: &str,
    choices: &[(&str, T)],
) -> Result<Option<T>> {
    let Some(value) = table.properties().get(key) else { return Ok(None) };
    match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value.trim())) {
        Some((_, chosen)) => Ok(Some(*chosen)),
        None => {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            Err(Error::invalid(format!(
                "table property {key} is '{value}', but must be one of {}",
                names.join(", ")
            )))
        }
    }
}

pub(super) fn flag(table: &TableMetadata, key: &str) -> Result<Option<bool>> {
    choice(table, key, &[("true", true), ("false", false)])
}

/// The size at which a data file is closed.
pub fn target_file_size(table: &TableMetadata) -> Result<usize> {
    positive(table, "write.target-file-size-bytes", 512 * MIB)
}

/// The size at which a delete file is closed.
pub fn target_delete_file_size(table: &TableMetadata) -> Result<usize> {
    positive(table, "write.delete.target-file-size-bytes", 64 * MIB)
}

/// Whether the table gives its rows ids that must survive a rewrite.
pub fn tracks_row_lineage(table: &TableMetadata) -> bool {
    table.format_version() >= FormatVersion::V3
}

pub(super) fn field_id(leaf: &ColumnDescriptor) -> Option<FieldId> {
    let info = leaf.self_type().get_basic_info();
    info.has_id().then(|| info.id())
}

/// Parquet settings for data files with these columns.
pub(super) fn for_data(
    table: &TableMetadata,
    schema: &Schema,
    columns: &SchemaDescriptor,
) -> Result<WriterPropertiesBuilder> {
    let mut builder = common(table, |name| format!("write.parquet.{name}"))?;
    for leaf in columns.columns() {
        let Some(name) = field_id(leaf).and_then(|id| schema.full_name(id)) else { continue };
        let key = |setting: &str| format!("write.parquet.{setting}.column.{name}");
        let path = || leaf.path().clone();
        if flag(table, &key("bloom-filter-enabled"))? == Some(true) {
            builder = builder.set_column_bloom_filter_properties(path(), bloom_filter(table, key)?);
        }
        if flag(table, &key("stats-enabled"))? == Some(false) {
            builder = builder.set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
        if let Some(enabled) = flag(table, &key("dict-encoding-enabled"))? {
            builder = builder.set_column_dictionary_enabled(path(), enabled);
        }
    }
    Ok(builder)
}

/// Parquet settings for delete files, which follow those of data files unless set apart.
pub(super) fn for_deletes(table: &TableMetadata) -> Result<WriterPropertiesBuilder> {
    common(table, |name| {
        let own = format!("write.delete.parquet.{name}");
        if table.properties().contains_key(&own) { own } else { format!("write.parquet.{name}") }
    })
}

fn common(table: &TableMetadata, key: impl Fn(&str) -> String) -> Result<WriterPropertiesBuilder> {
    let versions = [("v1", WriterVersion::PARQUET_1_0), ("v2", WriterVersion::PARQUET_2_0)];
    Ok(WriterProperties::builder()
        .set_compression(compression(table, &key("compression-codec"), &key("compression-level"))?)
        .set_writer_version(
            choice(table, &key("page-version"), &versions)?.unwrap_or(WriterVersion::PARQUET_1_0),
        )
        .set_max_row_group_bytes(Some(positive(table, &key("row-group-size-bytes"), 128 * MIB)?))
        .set_data_page_size_limit(positive(table, &key("page-size-bytes"), MIB)?)
        .set_data_page_row_count_limit(positive(table, &key("page-row-limit"), 20_000)?)
        .set_dictionary_page_size_limit(positive(table, &key("dict-size-bytes"), MIB)?))
}

fn compression(table: &TableMetadata, codec_key: &str, level_key: &str) -> Result<Compression> {
    let zstd = Compression::ZSTD(ZstdLevel::default());
    let codecs = [
        ("zstd", zstd),
        ("snappy", Compression::SNAPPY),
        ("gzip", Compression::GZIP(GzipLevel::default())),
        ("lz4", Compression::LZ4_RAW),
        ("lz4_raw", Compression::LZ4_RAW),
        ("brotli", Compression::BROTLI(BrotliLevel::default())),
        ("uncompressed", Compression::UNCOMPRESSED),
    ];
    let codec = choice(table, codec_key, &codecs)?.unwrap_or(zstd);
    let Some(level) = table.property::<i32>(level_key)? else { return Ok(codec) };
    let unsigned = || u32::try_from(level).map_err(ParquetError::from);
    let leveled = match codec {
        Compression::ZSTD(_) => ZstdLevel::try_new(level).map(Compression::ZSTD),
        Compression::GZIP(_) => unsigned().and_then(GzipLevel::try_new).map(Compression::GZIP),
        Compression::BROTLI(_) => {
            unsigned().and_then(BrotliLevel::try_new).map(Compression::BROTLI)
        }
        without_levels => Ok(without_levels),
    };
    leveled
        .map_err(|cause| Error::invalid(format!("table property {level_key} is {level}: {cause}")))
}

fn bloom_filter(
    table: &TableMetadata,
    key: impl Fn(&str) -> String,
) -> Result<BloomFilterProperties> {
    let fpp_key = key("bloom-filter-fpp");
    let fpp: f64 = table.property(&fpp_key)?.unwrap_or(0.01);
    let max_bytes = positive(table, "write.parquet.bloom-filter-max-bytes", MIB)?;
    // Parquet sizes a filter by its distinct values and rounds up to a power of two, so invert its formula.
    let bits = (1usize << max_bytes.ilog2()) as f64 * 8.0;
    let fitting = ((-bits / 8.0 * (1.0 - fpp.powf(1.0 / 8.0)).ln()) as usize).max(1);
    let distinct = positive(table, &key("bloom-filter-ndv"), fitting)?.min(fitting);
    let built =
        BloomFilterProperties::builder().with_fpp(fpp).with_max_ndv(distinct as u64).try_build();
    built.map_err(|cause| Error::invalid(format!("table property {fpp_key} is {fpp}: {cause}")))
}
