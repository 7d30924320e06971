//! The bytes of a CSV, JSON or Parquet file, for `COPY … TO`.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;

use super::encode::{self, Printer};
use super::options::Options;
use super::source::extension_and_compression;
use super::{Format, StorageProperties};

const ROW_GROUP_BYTES: usize = 128 << 20;

/// A file that is to be written.
pub struct Export {
    encoder: Encoder,
    compression: FileCompressionType,
    options: Options,
}

impl Export {
    /// Takes the format from `options`, or else from the name `target`.
    pub fn new(
        schema: SchemaRef,
        target: &str,
        options: Vec<(String, ScalarValue)>,
    ) -> Result<Self> {
        let known = ["format", "compression", "header", "delimiter"];
        let options = Options::new("COPY", options, &known)?;
        let (encoder, compression) = Encoder::new(schema, target, &options)?;
        Ok(Self { encoder, compression, options })
    }

    /// The options that are for the file's storage.
    pub fn storage_properties(&self) -> StorageProperties {
        self.options.storage_properties()
    }

    /// The file's contents.
    pub fn encode(
        self,
        rows: BoxStream<'_, Result<RecordBatch>>,
    ) -> Result<BoxStream<'_, Result<Bytes>>> {
        self.compression.convert_to_compress_stream(self.encoder.encode_all(rows))
    }
}

enum Encoder {
    Text(Box<dyn Printer>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

impl Encoder {
    /// The encoder, and the compression to put its bytes through.
    fn new(
        schema: SchemaRef,
        target: &str,
        options: &Options,
    ) -> Result<(Self, FileCompressionType)> {
        let (extension, by_name) = extension_and_compression(target);
        let format = options.text("format")?.map_or(extension, |format| format.to_lowercase());
        let (header, delimiter) = (options.flag("header")?, options.character("delimiter")?);
        let is_csv = format == "spreadsheet" || Format::named(&format) == Some(Format::Csv);
        if !is_csv && (header.is_some() || delimiter.is_some()) {
            return plan_err!("HEADER and DELIMITER apply only to CSV");
        }
        if delimiter == Some(b'"') {
            return plan_err!("DELIMITER cannot be the quote");
        }
        let header = header.unwrap_or(true);
        let delimiter = delimiter.map_or(if format == "tsv" { '\t' } else { ',' }, char::from);
        let printer = match (format.as_str(), Format::named(&format)) {
            ("spreadsheet", _) => encode::spreadsheet(&schema, delimiter, header),
            (_, Some(Format::Csv)) => encode::csv(&schema, delimiter, header),
            (_, Some(Format::Json)) => encode::json_lines(&schema),
            (_, Some(Format::Parquet)) if !by_name.is_compressed() => {
                return Ok((Self::parquet(schema, options)?, FileCompressionType::UNCOMPRESSED));
            }
            _ => {
                return plan_err!(
                    "cannot tell how to write {target}; add (FORMAT csv), json, parquet or spreadsheet"
                );
            }
        };
        Ok((Self::Text(printer), options.compression()?.unwrap_or(by_name)))
    }

    fn parquet(schema: SchemaRef, options: &Options) -> Result<Self> {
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
        if let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
            return plan_err!("Parquet cannot hold two columns called {name}; give one an alias");
        }
        let compression =
            match options.text("compression")?.map(|name| name.to_lowercase()).as_deref() {
                None | Some("zstd") => Compression::ZSTD(ZstdLevel::default()),
                Some("snappy") => Compression::SNAPPY,
                Some("gzip") => Compression::GZIP(GzipLevel::default()),
                Some("uncompressed") => Compression::UNCOMPRESSED,
                Some(_) => {
                    return plan_err!("compression must be zstd, snappy, gzip or uncompressed");
                }
            };
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
        Ok(Self::Parquet(Box::new(ArrowWriter::try_new(
            Vec::new(),
            schema,
            Some(properties.build()),
        )?)))
    }

    fn encode_all(
        mut self,
        rows: BoxStream<'_, Result<RecordBatch>>,
    ) -> BoxStream<'_, Result<Bytes>> {
        let until_end = rows.map_ok(Some).chain(futures::stream::iter([Ok(None)]));
        until_end.map(move |batch| self.encode(batch?.as_ref())).boxed()
    }

    /// The bytes that are ready after this batch or, given none, the last ones.
    fn encode(&mut self, batch: Option<&RecordBatch>) -> Result<Bytes> {
        match self {
            Self::Text(printer) => {
                let mut text = String::new();
                match batch {
                    Some(batch) => printer.batch(batch, &mut text)?,
                    None => printer.finish(&mut text)?,
                }
                Ok(text.into())
            }
            Self::Parquet(writer) => {
                match batch {
                    Some(batch) => writer.write(batch)?,
                    None => drop(writer.finish()?),
                }
                Ok(std::mem::take(writer.inner_mut()).into())
            }
        }
    }
}
