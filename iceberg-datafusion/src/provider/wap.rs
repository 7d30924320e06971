//! Write-audit-publish: Spark's session settings that keep changes off `main` until they are published.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::plan_err;
use datafusion::error::Result;
use iceberg_core::Table;
use iceberg_core::scan::Version;

/// The settings, as an extension of a statement's configuration.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wap {
    /// `spark.wap.branch`.
    pub(crate) branch: Option<String>,
    /// `spark.wap.id`.
    pub(crate) id: Option<String>,
}

impl Wap {
    pub(crate) fn is_set(&self) -> bool {
        self.branch.is_some() || self.id.is_some()
    }

    /// The settings that apply to a table, which has to ask for them.
    pub(crate) fn of(state: &dyn Session, table: &Table) -> Result<Arc<Self>> {
        let enabled = table.metadata().properties().get("write.wap.enabled");
        let is_enabled = enabled.is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let wap = state.config().get_extension::<Self>().filter(|_| is_enabled).unwrap_or_default();
        if wap.branch.is_some() && wap.id.is_some() {
            return plan_err!("spark.wap.branch and spark.wap.id are both set; RESET one of them");
        }
        Ok(wap)
    }

    /// What a query reads that names no version: the branch, once the table has it.
    pub(crate) fn version(state: &dyn Session, table: &Table) -> Result<Version> {
        let branch = Self::of(state, table)?.branch.clone();
        let branch = branch.filter(|name| table.metadata().refs().contains_key(name));
        Ok(branch.map_or(Version::Current, Version::Ref))
    }
}
