//! `COPY … TO`: writes a query's rows to one file, which appears whole or not at all.

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use object_store::buffered::BufWriter;
use parquet::arrow::AsyncArrowWriter;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;
use tokio::io::AsyncWriteExt;

use super::Format;
use super::encode::{self, Printer};
use super::external;
use super::options::Options;
use super::source::{extension_and_compression, local_path};

const ROW_GROUP_BYTES: usize = 128 << 20;

/// Returns the number of rows written.
pub(crate) async fn copy_to(
    rows: SendableRecordBatchStream,
    target: &str,
    options: Vec<(String, ScalarValue)>,
) -> Result<u64> {
    let options = Options::new("COPY", options, &["format", "compression", "header", "delimiter"])?;
    let (extension, by_name) = extension_and_compression(target);
    let format = options.text("format")?.map_or(extension, |format| format.to_lowercase());
    let (header, delimiter) = (options.flag("header")?, options.character("delimiter")?);
    let is_csv = format == "spreadsheet" || Format::named(&format) == Some(Format::Csv);
    if !is_csv && (header.is_some() || delimiter.is_some()) {
        return plan_err!("HEADER and DELIMITER apply only to CSV");
    }
    let header = header.unwrap_or(true);
    let delimiter = delimiter.map_or(if format == "tsv" { '\t' } else { ',' }, char::from);
    let compression = options.text("compression")?.map(|name| name.to_lowercase());
    let schema = rows.schema();
    let printer = match (format.as_str(), Format::named(&format)) {
        ("spreadsheet", _) => encode::spreadsheet(&schema, delimiter, header),
        (_, Some(Format::Csv)) => encode::csv(&schema, delimiter, header),
        (_, Some(Format::Json)) => encode::json_lines(&schema),
        (_, Some(Format::Parquet)) if !by_name.is_compressed() => {
            let properties = parquet_properties(compression.as_deref(), &schema)?;
            return write_parquet(rows, open(target, &options)?, properties).await;
        }
        _ => {
            return plan_err!(
                "the name {target} gives no format to write; add (FORMAT csv), json, parquet or spreadsheet"
            );
        }
    };
    let compression = compression.map_or(Ok(by_name), |name| name.parse::<FileCompressionType>());
    let compression = compression.map_err(|_| {
        plan_datafusion_err!("COMPRESSION must be gzip, zstd, bzip2, xz or uncompressed")
    })?;
    write_text(rows, printer, compression, open(target, &options)?, target).await
}

fn open(target: &str, options: &Options) -> Result<BufWriter> {
    let mut location = target.to_owned();
    if let Some(path) = local_path(target) {
        // The finished file is renamed into place, which would replace a device or a link itself.
        let path = path.canonicalize().unwrap_or(path);
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return plan_err!("cannot write {target}: it is not a regular file");
        }
        let folder =
            std::path::absolute(&path)?.parent().and_then(|folder| folder.canonicalize().ok());
        let path =
            folder.zip(path.file_name()).map(|(folder, name)| folder.join(name)).unwrap_or(path);
        location = path.to_string_lossy().into_owned();
    }
    let (store, path) = options.storage()?.resolve(&location).map_err(external)?;
    Ok(BufWriter::new(store, path))
}

async fn write_text(
    mut rows: SendableRecordBatchStream,
    mut printer: Box<dyn Printer>,
    compression: FileCompressionType,
    file: BufWriter,
    target: &str,
) -> Result<u64> {
    let failed = |error| exec_datafusion_err!("cannot write {target}: {error}");
    let mut file = compression.convert_async_writer(file)?;
    let (mut text, mut count) = (String::new(), 0);
    while let Some(batch) = rows.try_next().await? {
        count += batch.num_rows() as u64;
        printer.batch(&batch, &mut text)?;
        file.write_all(text.as_bytes()).await.map_err(failed)?;
        text.clear();
    }
    printer.finish(&mut text)?;
    file.write_all(text.as_bytes()).await.map_err(failed)?;
    file.shutdown().await.map_err(failed)?;
    Ok(count)
}

fn parquet_properties(compression: Option<&str>, schema: &SchemaRef) -> Result<WriterProperties> {
    if let Some(field) = schema
        .flattened_fields()
        .iter()
        .find(|field| matches!(field.data_type(), DataType::Union(..)))
    {
        return plan_err!(
            "Parquet cannot hold column {}; use ->> or a cast to give it one type",
            field.name()
        );
    }
    let compression = match compression {
        None | Some("zstd") => Compression::ZSTD(ZstdLevel::default()),
        Some("snappy") => Compression::SNAPPY,
        Some("gzip") => Compression::GZIP(GzipLevel::default()),
        Some("uncompressed") => Compression::UNCOMPRESSED,
        Some(_) => return plan_err!("COMPRESSION must be zstd, snappy, gzip or uncompressed"),
    };
    Ok(WriterProperties::builder()
        .set_compression(compression)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
        .build())
}

async fn write_parquet(
    mut rows: SendableRecordBatchStream,
    file: BufWriter,
    properties: WriterProperties,
) -> Result<u64> {
    let mut writer = AsyncArrowWriter::try_new(file, rows.schema(), Some(properties))?;
    while let Some(batch) = rows.try_next().await? {
        writer.write(&batch).await?;
    }
    Ok(writer.close().await?.file_metadata().num_rows() as u64)
}
