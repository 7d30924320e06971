//! The order in which compaction writes rows.

use std::sync::Arc;

use datafusion::arrow::array::UInt32Array;
use datafusion::arrow::compute::take_record_batch;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::ident;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::SortField;
use iceberg_core::write::{RowOrder, Term, ZOrder};
use icesql_common::compact;
use itertools::Itertools;

use crate::provider::table::scan_files;
use crate::provider::write::Branch;

/// About how many rows tell a z-order how values are spread.
const SAMPLE_ROWS: u64 = 16_384;

/// How `rewrite_data_files` arranges rows.
pub(crate) enum Strategy {
    /// In the table's sort order if it has one, and otherwise as they are.
    Binpack,
    Sort(Vec<SortField>),
    ZOrder(Vec<Term>),
}

impl Strategy {
    /// The order for the rows of one group of files.
    pub(super) async fn order(
        &self,
        state: &SessionState,
        branch: &Branch,
        tasks: &[FileScanTask],
    ) -> Result<RowOrder> {
        let terms = match self {
            Self::Binpack => return Ok(RowOrder::OfTable),
            Self::Sort(fields) => return Ok(RowOrder::Sorted(fields.clone())),
            Self::ZOrder(terms) => terms,
        };
        let columns = terms.iter().map(Term::column).unique().map(ident).collect_vec();
        let plan = scan_files(branch, tasks.to_vec(), &[])?.project(columns)?.build()?;
        let mut batches =
            execute_stream(state.create_physical_plan(&plan).await?, state.task_ctx())?;

        // Stepping by the golden ratio spreads the picks evenly, and no period in the data lines up with it.
        const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
        let rows: u64 = tasks.iter().map(|task| task.file().record_count()).sum();
        let (threshold, mut turn) = (u64::MAX / rows.div_ceil(SAMPLE_ROWS).max(1), 0u64);
        let mut sample = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            let picked = (0..batch.num_rows() as u32).filter(|_| {
                turn = turn.wrapping_add(GOLDEN);
                turn <= threshold
            });
            sample.push(compact(&take_record_batch(
                &batch,
                &UInt32Array::from(picked.collect_vec()),
            )?)?);
        }
        Ok(RowOrder::Z(Arc::new(ZOrder::new(terms, &sample).map_err(crate::error::external)?)))
    }
}
