//! Reads one row group: from the cache where it can, and otherwise from the file.
//!
//! A read that happens to decode every row fills the cache, so selective queries keep their pruning.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::datasource::physical_plan::{
    FileScanConfigBuilder, FileSource, FileStream, FileStreamBuilder, ParquetSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use iceberg_core::columnar::repeat;
use iceberg_core::read::conform;
use parquet::arrow::RowNumber;

use super::cache::{ColumnKey, Coverage};
use super::decode::Decoder;
use super::parquet::{Origin, ParquetFile};
use super::pruning::{is_lookup, may_skip_most};
use super::rows::{Decoded, Positions};
use crate::error::external;
use datafusion::execution::async_try_stream;
use icesql_common::parquet_sizes::{decoded_bytes, rows_per_batch};

/// No Parquet field is named so.
const POSITION_COLUMN: &str = "\0position";

enum Supply {
    Constant(ArrayRef),
    Cached(Arc<[ArrayRef]>),
    /// The file's field at this position, with the batches decoded so far if they are to be cached.
    Decode(usize, Option<Vec<ArrayRef>>),
}

pub(super) struct RowGroup {
    file: Arc<ParquetFile>,
    index: usize,
    first_row: u64,
    rows: usize,
    supplies: Vec<Supply>,
    rows_read: usize,
    batch_size: usize,
    /// Every batch so far was the next whole one, and there is a cache to put them in.
    filling: bool,
    late: bool,
}

impl RowGroup {
    pub(super) fn new(file: Arc<ParquetFile>, index: usize, first_row: u64) -> Self {
        let rows = file.footer.row_group(index).num_rows() as usize;
        let filling = file.reader.context.cache.is_some();
        let field = |origin: &Origin| {
            if let Origin::Field(position) = origin { Some(*position) } else { None }
        };
        let bytes = decoded_bytes(
            &file.footer,
            index,
            &file.origins.iter().filter_map(field).collect::<Vec<_>>(),
        );
        let batch_size = rows_per_batch(rows as u64, bytes, file.reader.batch_size);
        let mut group = Self {
            file,
            index,
            first_row,
            rows,
            supplies: Vec::new(),
            rows_read: 0,
            batch_size,
            filling,
            late: false,
        };
        let context = &group.file.reader.context;
        let stored = |column, position| {
            let Some(cache) = &context.cache else { return Supply::Decode(position, None) };
            let key = group.key(column);
            match cache.column(&key) {
                Some(batches) => Supply::Cached(batches),
                None => {
                    Supply::Decode(position, cache.admits(key, bytes, context.bytes).then(Vec::new))
                }
            }
        };
        let supplies = group.file.origins.iter().enumerate().map(|(column, origin)| match origin {
            Origin::Constant(value) => Supply::Constant(Arc::clone(value)),
            Origin::Field(position) => stored(column, *position),
        });
        group.supplies = supplies.collect();
        group
    }

    fn key(&self, column: usize) -> ColumnKey {
        let reader = &self.file.reader;
        ColumnKey {
            row_group: (self.file.key.clone(), self.index),
            reading: reader.context.readings[column],
            batch_size: self.batch_size,
        }
    }

    fn fields_to_decode(&self) -> Vec<usize> {
        self.supplies
            .iter()
            .filter_map(|supply| {
                if let Supply::Decode(position, _) = supply { Some(*position) } else { None }
            })
            .collect()
    }

    pub(super) fn read(
        mut self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<BoxStream<'static, Result<Decoded>>> {
        if self.fields_to_decode().is_empty() {
            let any_cached = self.supplies.iter().any(|supply| matches!(supply, Supply::Cached(_)));
            self.file.reader.counters.row_groups_cached.add(any_cached.into());
            let batch_size = self.batch_size;
            let batches = (0..self.rows).step_by(batch_size).map(move |offset| {
                self.assemble(
                    Positions::Run {
                        first: self.first_row + offset as u64,
                        rows: batch_size.min(self.rows - offset),
                    },
                    &[],
                )
            });
            return Ok(stream::iter(batches).boxed());
        }
        let filters = self.choose(filters);
        if filters.is_empty() && self.limit().is_none() {
            return Ok(self.read_whole());
        }
        let numbered = !filters.is_empty();
        let decoder = self.decoder(filters)?;
        let next = move |(mut group, mut decoder): (Self, FileStream)| async move {
            match decoder.try_next().await? {
                Some(batch) => {
                    Ok(Some((group.accept(batch.columns(), numbered)?, (group, decoder))))
                }
                None => {
                    group.finish();
                    Ok(None)
                }
            }
        };
        Ok(stream::try_unfold((self, decoder), next).boxed())
    }

    fn read_whole(mut self) -> BoxStream<'static, Result<Decoded>> {
        let batches = async_try_stream(|mut emitter| async move {
            let fields = self.fields_to_decode();
            let mut decoder =
                Decoder::open(&self.file, self.index, &fields, self.batch_size).await?;
            while let Some(columns) = decoder.next_batch()? {
                emitter.emit(self.accept(&columns, false)?).await;
            }
            self.finish();
            Ok(())
        });
        batches.boxed()
    }

    fn limit(&self) -> Option<usize> {
        self.file.reader.limit.filter(|_| self.file.task().deletes().is_empty())
    }

    /// The filters worth handing to the Parquet source. Statistics of the whole row group are spent already.
    fn choose(&mut self, mut filters: Vec<Arc<dyn PhysicalExpr>>) -> Vec<Arc<dyn PhysicalExpr>> {
        let cache = self.file.reader.context.cache.as_ref();
        let coverage = cache.map_or(Coverage::MatchingRows, |cache| {
            cache.coverage(&(self.file.key.clone(), self.index))
        });
        let metadata = self.file.footer.row_group(self.index);
        let lookups: Vec<_> =
            filters.iter().filter(|filter| is_lookup(filter, metadata)).cloned().collect();
        let looked_up: Vec<_> =
            lookups.iter().flat_map(collect_columns).map(|column| column.index()).collect();
        self.late = coverage == Coverage::MatchingRows
            && !lookups.is_empty()
            && self.fields_to_decode().iter().any(|field| !looked_up.contains(field));
        if self.late {
            return lookups;
        }
        if coverage == Coverage::Whole || !may_skip_most(&filters, &self.file, self.index) {
            filters.clear();
        }
        filters
    }

    /// With filters, the last column of each batch holds its rows' positions.
    fn decoder(&self, filters: Vec<Arc<dyn PhysicalExpr>>) -> Result<FileStream> {
        let ParquetFile { reader, input, footer, schema, .. } = &*self.file;
        // A bloom filter tells -0.0 from 0.0, which SQL does not, and Java leaves that of a boolean empty.
        let blooms_mislead = filters.iter().flat_map(collect_columns).any(|column| {
            let data_type = schema.field(column.index()).data_type();
            data_type.is_floating() || *data_type == DataType::Boolean
        });
        let mut options = reader.context.parquet_options.clone();
        options.global.bloom_filter_on_read &= !blooms_mislead;
        (options.global.pushdown_filters, options.global.coerce_int96) = (self.late, None);

        let (mut projection, mut table_schema) =
            (self.fields_to_decode(), TableSchema::builder(Arc::clone(schema)));
        if !filters.is_empty() {
            let position =
                Field::new(POSITION_COLUMN, DataType::Int64, false).with_extension_type(RowNumber);
            table_schema = table_schema.with_virtual_columns(vec![position]);
            projection.push(schema.fields().len());
        }
        let source = ParquetSource::new(table_schema.build())
            .with_table_parquet_options(options)
            .with_parquet_file_reader_factory(Arc::clone(input) as _);
        let source = conjunction_opt(filters)
            .map_or(source.clone(), |predicate| source.with_predicate(predicate));

        let mut access = ParquetAccessPlan::new_none(footer.num_row_groups());
        access.scan(self.index);
        let config = FileScanConfigBuilder::new(
            ObjectStoreUrl::local_filesystem(),
            source.with_batch_size(self.batch_size),
        )
        .with_projection_indices(Some(projection))?
        .with_file(
            PartitionedFile::new("", self.file.task().file().file_size_in_bytes())
                .with_extension(access),
        )
        .with_limit(self.limit())
        .build();
        let morselizer =
            config.file_source.create_morselizer(Arc::clone(&input.store), &config, 0)?;
        FileStreamBuilder::new(&config)
            .with_partition(0)
            .with_morselizer(morselizer)
            .with_metrics(config.file_source.metrics())
            .build()
    }

    fn accept(&mut self, columns: &[ArrayRef], numbered: bool) -> Result<Decoded> {
        let (next, rows) = (self.first_row + self.rows_read as u64, columns[0].len());
        let numbers = columns
            .last()
            .filter(|_| numbered)
            .map(|column| column.as_primitive::<Int64Type>().values());
        let positions = match numbers
            .and_then(|numbers| Some((numbers, *numbers.first()?, *numbers.last()?)))
        {
            Some((numbers, first, last)) if (last - first) as usize + 1 != rows => {
                Positions::Each(numbers.clone())
            }
            Some((_, first, _)) => Positions::Run { first: first as u64, rows },
            None => Positions::Run { first: next, rows },
        };
        self.filling &= self
            .whole_batch(&positions)
            .is_some_and(|batch| batch * self.batch_size == self.rows_read);
        self.rows_read += rows;
        self.file.reader.counters.rows_decoded.add(rows);

        let decoded = self.assemble(positions, columns)?;
        for (supply, column) in self.supplies.iter_mut().zip(&decoded.columns) {
            match supply {
                Supply::Decode(_, Some(kept)) if self.filling => kept.push(Arc::clone(column)),
                Supply::Decode(_, kept) => *kept = None,
                Supply::Constant(_) | Supply::Cached(_) => {}
            }
        }
        Ok(decoded)
    }

    /// Which of the row group's batches these rows are, if they are exactly one.
    fn whole_batch(&self, positions: &Positions) -> Option<usize> {
        let Positions::Run { first, rows } = positions else { return None };
        let (offset, batch_size) = ((first - self.first_row) as usize, self.batch_size);
        (offset % batch_size == 0
            && *rows > 0
            && *rows == batch_size.min(self.rows.saturating_sub(offset)))
        .then_some(offset / batch_size)
    }

    fn assemble(&self, positions: Positions, fresh: &[ArrayRef]) -> Result<Decoded> {
        let (context, batch_size) = (&self.file.reader.context, self.batch_size);
        let (whole_batch, mut fresh) = (self.whole_batch(&positions), fresh.iter());
        let columns =
            self.supplies.iter().enumerate().map(|(column, supply)| match (supply, whole_batch) {
                (Supply::Constant(value), _) => repeat(value, positions.len()).map_err(external),
                (Supply::Cached(batches), Some(batch)) => Ok(Arc::clone(&batches[batch])),
                (Supply::Cached(batches), None) => {
                    let offsets = positions.values();
                    let offsets =
                        offsets.iter().map(|position| (*position as u64 - self.first_row) as usize);
                    let places: Vec<_> =
                        offsets.map(|offset| (offset / batch_size, offset % batch_size)).collect();
                    Ok(interleave(
                        &batches.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(),
                        &places,
                    )?)
                }
                (Supply::Decode(..), _) => {
                    let array = fresh.next().ok_or_else(|| {
                        datafusion::common::internal_datafusion_err!("a column was not decoded")
                    })?;
                    conform(
                        array,
                        &context.stored.fields()[column],
                        context.stored_arrow.field(column).data_type(),
                    )
                    .map_err(external)
                }
            });
        Ok(Decoded { columns: columns.collect::<Result<_>>()?, positions })
    }

    fn finish(mut self) {
        let Some(cache) = self.file.reader.context.cache.clone() else { return };
        if self.filling && self.rows_read == self.rows {
            for (column, supply) in std::mem::take(&mut self.supplies).into_iter().enumerate() {
                if let Supply::Decode(_, Some(batches)) = supply {
                    cache.insert(self.key(column), batches);
                }
            }
        } else if self.late {
            cache.set_coverage((self.file.key.clone(), self.index), Coverage::MatchingPages);
        } else if self.rows_read >= self.rows / 2 && self.file.reader.limit.is_none() {
            cache.set_coverage((self.file.key.clone(), self.index), Coverage::Whole);
        }
    }
}
