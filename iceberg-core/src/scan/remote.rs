//! Scans that a catalog's server plans.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;

use super::FileScanTask;
use crate::expr::Predicate;
use crate::spec::Snapshot;
use crate::{Result, Table};

/// Its tasks have no metrics, snapshot ids or sequence numbers.
#[async_trait]
pub(crate) trait RemotePlanner: Debug + Send + Sync {
    /// False for a snapshot that is yet to be committed.
    fn knows(&self, snapshot: &Snapshot) -> bool;

    async fn plan(&self, snapshot: &Snapshot, filter: &Predicate) -> Result<Vec<FileScanTask>>;
}

impl dyn RemotePlanner {
    /// The form in which a table's state holds a planner, as that module knows nothing of scans.
    pub(crate) fn stored(planner: impl RemotePlanner + 'static) -> Arc<dyn Any + Send + Sync> {
        Arc::new(Box::new(planner) as Box<Self>)
    }

    pub(super) fn of(table: &Table) -> Option<&Self> {
        table.state().planner.as_ref()?.downcast_ref::<Box<Self>>().map(Box::as_ref)
    }
}
