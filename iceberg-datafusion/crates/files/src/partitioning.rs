//! Sorts rows into the folders of `COPY … (PARTITION_BY …)`.
//!
//! With the rows of a folder together, one file is open at a time however many folders there are.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringBuilder, UInt64Array};
use arrow::compute::partition;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::encode::{Cells, EXACT};
use crate::faults::excerpt;
use crate::hive;

/// What file systems allow.
const MAX_FOLDER_NAME_BYTES: usize = 255;

/// A query's rows, with some columns turned into folders.
#[derive(Clone, Debug)]
pub struct Partitioning {
    input: Arc<dyn ExecutionPlan>,
    keys: Vec<usize>,
    others: Vec<usize>,
    /// The other columns, then each row's folder and its place in the query's order.
    keyed: SchemaRef,
}

impl Partitioning {
    /// `keys` are positions among the columns of `input`, for the outermost folder first.
    pub fn new(input: Arc<dyn ExecutionPlan>, keys: Vec<usize>) -> Result<Self> {
        let schema = input.schema();
        for (level, &key) in keys.iter().enumerate() {
            let (name, data_type) = (schema.field(key).name(), schema.field(key).data_type());
            if keys[..level].contains(&key) {
                return plan_err!("PARTITION_BY names {name} twice");
            }
            if data_type.is_nested() || name.is_empty() {
                return plan_err!(
                    "PARTITION_BY cannot make folders of column {name}; it takes named columns that are not nested"
                );
            }
        }
        let others: Vec<_> =
            (0..schema.fields().len()).filter(|column| !keys.contains(column)).collect();
        if others.is_empty() {
            return plan_err!("PARTITION_BY takes every column, which leaves none for the files");
        }
        let mut fields = schema.project(&others)?.fields().to_vec();
        fields.extend(
            [
                Field::new("$folder", DataType::Utf8, false),
                Field::new("$position", DataType::UInt64, false),
            ]
            .map(Arc::new),
        );
        Ok(Self { input, keys, others, keyed: Arc::new(Schema::new(fields)) })
    }

    /// The columns that go into the files.
    pub fn file_schema(&self) -> SchemaRef {
        Arc::new(Schema::new(&self.keyed.fields()[..self.others.len()]))
    }

    /// Batches with their folder, such as `year=2025/city=Oslo`. Those of a folder follow each other, in the query's order.
    pub fn run(
        self,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<(String, RecordBatch)>>> {
        let (width, schema) = (self.others.len(), self.keyed.clone());
        let key = |at: usize| {
            PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(at).name(), at)))
        };
        let order = LexOrdering::from([key(width), key(width + 1)]);
        let keyed = StreamingTableExec::try_new(
            schema.clone(),
            vec![Arc::new(self)],
            None,
            [],
            false,
            None,
        )?;
        let sorted = execute_stream(Arc::new(SortExec::new(order, Arc::new(keyed))), context)?;
        let runs = sorted.map(move |batch| -> Result<_> {
            let batch = batch?;
            let (folders, rows) = (batch.column(width), batch.project(&Vec::from_iter(0..width))?);
            let runs = partition(std::slice::from_ref(folders))?.ranges().into_iter().map(|run| {
                Ok((
                    folders.as_string::<i32>().value(run.start).to_owned(),
                    rows.slice(run.start, run.len()),
                ))
            });
            Ok(stream::iter(runs.collect::<Vec<Result<_>>>()))
        });
        Ok(runs.try_flatten().boxed())
    }

    fn keyed(&self, batch: &RecordBatch, first: u64) -> Result<RecordBatch> {
        let keys = batch.project(&self.keys)?;
        let cells = Cells::of_batch(&keys, &EXACT)?;
        let (mut folders, mut path, mut buffer) =
            (StringBuilder::new(), String::new(), String::new());
        let schema = self.input.schema();
        for row in 0..batch.num_rows() {
            path.clear();
            for (cells, &key) in cells.iter().zip(&self.keys) {
                let start = path.len();
                hive::push_folder(
                    schema.field(key).name(),
                    cells.get(row, &mut buffer)?,
                    &mut path,
                );
                if path.len() - start > MAX_FOLDER_NAME_BYTES {
                    return exec_err!(
                        "the name of folder {} is over {MAX_FOLDER_NAME_BYTES} bytes long",
                        excerpt(&path[start..])
                    );
                }
                path.push('/');
            }
            folders.append_value(path.trim_end_matches('/'));
        }
        let mut columns = batch.project(&self.others)?.columns().to_vec();
        columns.push(Arc::new(folders.finish()));
        columns
            .push(Arc::new(UInt64Array::from_iter_values(first..first + batch.num_rows() as u64)));
        Ok(RecordBatch::try_new(self.keyed.clone(), columns)?)
    }
}

impl PartitionStream for Partitioning {
    fn schema(&self) -> &SchemaRef {
        &self.keyed
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (this, mut next) = (self.clone(), 0);
        let batches = stream::iter([execute_stream(self.input.clone(), context)])
            .try_flatten()
            .map(move |batch| {
                let batch = batch?;
                let first = next;
                next += batch.num_rows() as u64;
                this.keyed(&batch, first)
            });
        Box::pin(RecordBatchStreamAdapter::new(self.keyed.clone(), batches))
    }
}
