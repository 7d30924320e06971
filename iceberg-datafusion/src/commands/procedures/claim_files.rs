//! `claim_files`: declares that no other catalog uses a registered table.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::datatypes::DataType::Int64;
use datafusion::error::Result;
use iceberg_core::maintenance;

use super::{Columns, Procedure};
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};

pub(super) struct ClaimFiles;

impl Procedure for ClaimFiles {
    fn name(&self) -> &'static str {
        "claim_files"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const { &[Parameter::required("table", Kind::Text)] }
    }

    fn columns(&self) -> Columns {
        const { &[("removed_registrations_count", Int64)] }
    }

    fn is_for_clients(&self, _: &Arguments) -> bool {
        false
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        let removed = maintenance::claim_files(&table).await.map_err(external)?;
        let removed: ArrayRef = Arc::new(Int64Array::from(vec![i64::try_from(removed).ok()]));
        Ok(vec![removed])
    }
}
