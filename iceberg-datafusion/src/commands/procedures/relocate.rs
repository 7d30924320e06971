//! `adopt_warehouse` and `rewrite_table_path`: tables that have been copied, or are about to be.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int32Array, StringArray};
use datafusion::arrow::datatypes::DataType::{Boolean, Int32, Utf8};
use datafusion::error::Result;
use iceberg_core::maintenance::{TablePathOptions, rewrite_table_path};

use super::{Columns, Procedure, refuse_transaction};
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};

pub(super) struct AdoptWarehouse;

impl Procedure for AdoptWarehouse {
    fn name(&self) -> &'static str {
        "adopt_warehouse"
    }

    fn parameters(&self) -> &'static [Parameter] {
        &[]
    }

    fn columns(&self) -> Columns {
        const { &[("name", Utf8), ("adopted", Boolean), ("note", Utf8)] }
    }

    fn is_for_clients(&self, _: &Arguments) -> bool {
        false
    }

    async fn call(&self, context: &StatementContext, _: &Arguments) -> Result<Vec<ArrayRef>> {
        refuse_transaction(context, "adopt a warehouse")?;
        let all = context.current().require_catalog()?.adopt_copied().await.map_err(external)?;
        Ok(vec![
            Arc::new(StringArray::from_iter_values(all.iter().map(|one| one.name.to_string()))),
            Arc::new(all.iter().map(|one| Some(one.is_adopted)).collect::<BooleanArray>()),
            Arc::new(all.iter().map(|one| one.note.as_deref()).collect::<StringArray>()),
        ])
    }
}

pub(super) struct RewriteTablePath;

impl Procedure for RewriteTablePath {
    fn name(&self) -> &'static str {
        "rewrite_table_path"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                Parameter::required("table", Kind::Text),
                Parameter::required("source_prefix", Kind::Text),
                Parameter::required("target_prefix", Kind::Text),
                Parameter::optional("start_version", Kind::Text),
                Parameter::optional("end_version", Kind::Text),
                Parameter::optional("staging_location", Kind::Text),
                Parameter::optional("create_file_list", Kind::Boolean),
            ]
        }
    }

    fn columns(&self) -> Columns {
        const {
            &[
                ("latest_version", Utf8),
                ("file_list_location", Utf8),
                ("rewritten_manifest_file_paths_count", Int32),
                ("rewritten_delete_file_paths_count", Int32),
            ]
        }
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
        let text = |name| arguments.text(name).map(str::to_owned);
        let mut options = TablePathOptions::default();
        options.start_version = text("start_version");
        options.end_version = text("end_version");
        options.staging_location = text("staging_location");
        options.without_file_list = arguments.boolean("create_file_list") == Some(false);
        let [source, target] =
            ["source_prefix", "target_prefix"].map(|name| arguments.text(name).unwrap_or_default());
        let staged = rewrite_table_path(&table, source, target, options).await.map_err(external)?;
        let count = |count: u64| Arc::new(Int32Array::from(vec![count as i32])) as ArrayRef;
        Ok(vec![
            Arc::new(StringArray::from(vec![staged.latest_version])),
            Arc::new(StringArray::from(vec![staged.file_list.unwrap_or_else(|| "N/A".into())])),
            count(staged.manifests),
            count(staged.delete_files),
        ])
    }
}
