//! The bytes of a CSV, JSON or Parquet file, for `COPY … TO`.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use datafusion::common::{GetExt, Result, ScalarValue, plan_err};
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

/// The format of the files that are to be written.
pub struct Export {
    schema: SchemaRef,
    target: String,
    options: Options,
}

impl Export {
    /// Takes the format from `options`, or else from the name `target`.
    pub fn new(
        schema: SchemaRef,
        target: &str,
        options: Vec<(String, ScalarValue)>,
    ) -> Result<Self> {
        let known = ["format", "compression", "header", "delimiter", "partition_by"];
        let options = Options::new("COPY", options, &known)?;
        Encoder::new(schema.clone(), target, &options)?;
        Ok(Self { schema, target: target.to_owned(), options })
    }

    /// The options that are for the file's storage.
    pub fn storage_properties(&self) -> StorageProperties {
        self.options.storage_properties()
    }

    /// What the name of such a file ends in, such as `.csv.gz`.
    pub fn extension(&self) -> Result<String> {
        let (encoder, compression) =
            Encoder::new(self.schema.clone(), &self.target, &self.options)?;
        let format = match (encoder, format_name(&self.target, &self.options)?) {
            (Encoder::Parquet(_), _) => "parquet".to_owned(),
            (_, format) if format == "spreadsheet" => "csv".to_owned(),
            (_, format) => format,
        };
        Ok(format!(".{format}{}", compression.get_ext()))
    }

    /// The contents of one file.
    pub fn encode<'a>(
        &self,
        rows: BoxStream<'a, Result<RecordBatch>>,
    ) -> Result<BoxStream<'a, Result<Bytes>>> {
        let (encoder, compression) =
            Encoder::new(self.schema.clone(), &self.target, &self.options)?;
        compression.convert_to_compress_stream(encoder.encode_all(rows))
    }
}

fn format_name(target: &str, options: &Options) -> Result<String> {
    Ok(options
        .text("format")?
        .unwrap_or_else(|| extension_and_compression(target).0)
        .to_lowercase())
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
        let (format, (_, by_name)) =
            (format_name(target, options)?, extension_and_compression(target));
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
            (_, None) if options.text("format")?.is_some() => {
                return plan_err!("FORMAT must be csv, tsv, json, parquet or spreadsheet");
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
