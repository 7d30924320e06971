//! `COPY … FROM STDIN` as an `INSERT` of the rows that the client has sent.

use std::fmt;
use std::sync::Arc;

use iceberg_datafusion::arrow::array::{ArrayRef, RecordBatch};
use iceberg_datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use iceberg_datafusion::datafusion::catalog::streaming::StreamingTable;
use iceberg_datafusion::datafusion::execution::{SendableRecordBatchStream, TaskContext};
use iceberg_datafusion::datafusion::physical_plan::stream::RecordBatchReceiverStream;
use iceberg_datafusion::datafusion::physical_plan::streaming::PartitionStream;
use icesql_common::MAX_BATCH_BYTES;
use icesql_common::zones::Zone;
use tempfile::NamedTempFile;

use super::records::{Reader, Records};
use super::{CopyIn, Layout, select};
use crate::postgres::client::Client;
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::query::{Executed, Query};
use crate::postgres::types::{Column, Format};

const INPUT: &str = "\"rows of COPY\"";
const BATCH_ROWS: usize = 16_384;

/// A `COPY` that waits for its data.
pub(in crate::postgres) struct Load {
    pub(in crate::postgres) layout: Layout,
    pub(in crate::postgres) columns: Vec<Column>,
    insert: String,
    client: Client,
}

impl CopyIn {
    pub(in crate::postgres) async fn plan(self, client: Client) -> Result<Load> {
        let Self { table, columns: list, options } = self;
        if client.state.user.read_only {
            return Err(PgError::new(
                iceberg_datafusion::ErrorKind::ReadOnly.sqlstate(),
                "the session is read-only",
            ));
        }
        let columns = Query::new(&client, &select(list.as_deref(), &table))?
            .columns()
            .await?
            .unwrap_or_default();
        let list = list.map(|list| format!("({list})")).unwrap_or_default();
        let insert = format!("INSERT INTO {table} {list} SELECT * FROM {INPUT}");
        Ok(Load { layout: options.layout(&columns)?, columns, insert, client })
    }
}

impl Load {
    /// Tells how many rows it has inserted.
    pub(in crate::postgres) async fn run(
        self,
        data: NamedTempFile,
        max_row_bytes: usize,
    ) -> Result<u64> {
        let Self { layout, columns, insert, client } = self;
        let zone = client.state.zone()?;
        let field = |column: &Column| -> Result<Field> {
            let data_type = column.decode(&[], layout.format(), zone)?.data_type().clone();
            Ok(Field::new(column.name(), data_type, true)
                .with_metadata(column.field.metadata().clone()))
        };
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Result<Vec<_>>>()?));
        let input = Input(Arc::new(Data {
            file: data,
            layout,
            columns,
            schema: Arc::clone(&schema),
            zone,
            max_row_bytes,
        }));
        let table = StreamingTable::try_new(schema, vec![Arc::new(input)])?;
        client.session.context().register_table(INPUT, Arc::new(table))?;
        let _registered = Registered(&client);
        match Query::new(&client, &insert)?.execute().await? {
            Executed::Changed(_, rows) => Ok(rows),
            _ => Err(PgError::new(code::INTERNAL, "an INSERT gave no count")),
        }
    }
}

struct Registered<'a>(&'a Client);

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        drop(self.0.session.context().deregister_table(INPUT));
    }
}

impl Layout {
    fn format(&self) -> Format {
        if matches!(self, Self::Binary) { Format::Binary } else { Format::Text }
    }
}

struct Data {
    file: NamedTempFile,
    layout: Layout,
    columns: Vec<Column>,
    schema: SchemaRef,
    zone: Zone,
    max_row_bytes: usize,
}

impl Data {
    /// Stops early if `send` says that nobody listens.
    fn read(&self, send: impl Fn(RecordBatch) -> bool) -> Result<()> {
        let names = self.columns.iter().map(|column| column.name().to_owned()).collect();
        let mut reader = Reader::new(self.file.reopen()?, &self.layout, names, self.max_row_bytes)?;
        loop {
            let (mut records, mut has_more) = (Records::default(), true);
            let size = |records: &Records| records.bytes.len() + size_of_val(&records.fields[..]);
            while has_more && records.lines.len() < BATCH_ROWS && size(&records) < MAX_BATCH_BYTES {
                has_more = reader.read(&mut records)?;
            }
            let columns = (0..self.columns.len())
                .map(|at| self.decode(&records, at))
                .collect::<Result<_>>()?;
            if !send(RecordBatch::try_new(Arc::clone(&self.schema), columns)?) || !has_more {
                return Ok(());
            }
        }
    }

    fn decode(&self, records: &Records, at: usize) -> Result<ArrayRef> {
        let fields = records.fields.iter().skip(at).step_by(self.columns.len());
        let values: Vec<_> =
            fields.map(|field| field.clone().map(|bytes| &records.bytes[bytes])).collect();
        let column = &self.columns[at];
        let decode =
            |values: &[Option<&[u8]>]| column.decode(values, self.layout.format(), self.zone);
        decode(&values).map_err(|error| {
            let first = values
                .iter()
                .zip(&records.lines)
                .find_map(|(&value, line)| Some((decode(&[value]).err()?, line)));
            first.map_or(error, |(error, line)| {
                error.within(format!("line {line}, column {}", column.name()))
            })
        })
    }
}

struct Input(Arc<Data>);

impl PartitionStream for Input {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut rows = RecordBatchReceiverStream::builder(Arc::clone(&self.0.schema), 2);
        let (data, batches) = (Arc::clone(&self.0), rows.tx());
        rows.spawn_blocking(move || {
            Ok(data.read(|batch| batches.blocking_send(Ok(batch)).is_ok())?)
        });
        rows.build()
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("STDIN")
    }
}
