//! The rows of a file that a statement leaves alone.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, ident,
};
use datafusion::prelude::DataFrame;
use iceberg_core::manifest::DataFile;
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::MetadataColumn;
use roaring::RoaringTreemap;

use crate::provider::table::scan_files;
use crate::provider::write::{Branch, Destination, Input, Written, reading_whole_files};

/// How many rows these files have after their deletes. Only files with deletes may have to be read.
pub(super) async fn count_rows(
    state: &SessionState,
    branch: &Branch,
    tasks: &[FileScanTask],
) -> Result<u64> {
    let known: u64 = tasks.iter().filter_map(FileScanTask::live_rows).sum();
    let unknown: Vec<_> = tasks.iter().filter(|task| task.live_rows().is_none()).cloned().collect();
    if unknown.is_empty() {
        return Ok(known);
    }
    Ok(known
        + DataFrame::new(state.clone(), scan_files(branch, unknown, &[])?.build()?).count().await?
            as u64)
}

/// Copies the unchanged rows of `tasks` to new files, together with the rows that `written` still holds.
/// Returns all new data files.
pub(super) async fn carry_over(
    state: &SessionState,
    branch: &Branch,
    destination: &Destination,
    tasks: Vec<FileScanTask>,
    mut written: Written,
) -> Result<Vec<DataFile>> {
    if !tasks.is_empty() {
        let state = reading_whole_files(state, tasks.len());
        let unchanged = ScalarUDF::from(Unchanged::new(std::mem::take(&mut written.changed)));
        let place = [MetadataColumn::File, MetadataColumn::Pos];
        let rows = scan_files(branch, tasks, &[&place[..], destination.lineage()].concat())?
            .filter(unchanged.call(place.map(|column| ident(column.name())).into()))?
            .project(destination.columns().into_iter().map(ident).collect::<Vec<Expr>>())?
            .build()?;
        let plan = state.create_physical_plan(&rows).await?;
        let copied = destination
            .write(&state, plan, Input::Rows, std::mem::take(&mut written.unwritten))
            .await?;
        written.files.extend(copied.files);
        written.unwritten = copied.unwritten;
    }
    destination.finish(&state.task_ctx(), written).await
}

/// Whether the row at a `_file` and `_pos` is outside the changed ones.
#[derive(Debug, PartialEq)]
pub(crate) struct Unchanged {
    pub(crate) changed: HashMap<String, RoaringTreemap>,
    signature: Signature,
}

impl Unchanged {
    pub(crate) fn new(changed: HashMap<String, RoaringTreemap>) -> Self {
        Self { changed, signature: Signature::any(2, Volatility::Immutable) }
    }
}

impl Eq for Unchanged {}

impl Hash for Unchanged {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.changed.len().hash(state);
    }
}

impl ScalarUDFImpl for Unchanged {
    fn name(&self) -> &str {
        "is_unchanged"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = ColumnarValue::values_to_arrays(&call.args)?;
        let files = cast(&arguments[0], &DataType::Utf8View)?;
        let mut last: Option<(&str, Option<&RoaringTreemap>)> = None;
        let positions = arguments[1].as_primitive::<Int64Type>().values();
        let keep = positions.iter().enumerate().map(|(row, position)| {
            let file = files.as_string_view().value(row);
            last.take_if(|(earlier, _)| *earlier != file);
            let (_, changed) = last.get_or_insert_with(|| (file, self.changed.get(file)));
            !changed.is_some_and(|changed| changed.contains(position.cast_unsigned()))
        });
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(keep.collect(), None))))
    }
}
