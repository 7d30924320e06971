//! Guards a scan against dynamic filters that were meant for another.
//!
//! DataFusion 55 routes a dynamic filter by column name, so where two scans of a statement share a
//! name, a join's bounds can reach the wrong one and prune rows that match. This crate's optimizer
//! rules prevent that. In a session without them, a scan declines dynamic filters on shared names.

use std::sync::{Arc, Weak};

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::execution::SessionState;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExpr};
use parking_lot::Mutex;

static UNGUARDED: Mutex<Vec<Weak<ScanNames>>> = Mutex::new(Vec::new());

pub(super) struct ScanNames {
    /// The session and the start of the statement. `None` where the optimizer's rules are installed.
    statement: Option<(String, Option<DateTime<Utc>>)>,
    columns: SchemaRef,
}

impl ScanNames {
    pub(super) fn register(state: &dyn Session, columns: &SchemaRef) -> Arc<Self> {
        let rules = state.as_any().downcast_ref().map(SessionState::physical_optimizers);
        let statement = (!rules.is_some_and(crate::optimizer::is_among)).then(|| {
            (state.session_id().to_owned(), state.execution_props().query_execution_start_time)
        });
        let names = Arc::new(Self { statement, columns: Arc::clone(columns) });
        if names.statement.is_some() {
            let mut scans = UNGUARDED.lock();
            scans.retain(|scan| scan.strong_count() > 0);
            scans.push(Arc::downgrade(&names));
        }
        names
    }

    /// For a scan that no filter is pushed to.
    #[cfg(feature = "cluster")]
    pub(super) fn alone(columns: &SchemaRef) -> Arc<Self> {
        Arc::new(Self { statement: None, columns: Arc::clone(columns) })
    }

    pub(super) fn is_for_this_scan(&self, filter: &Arc<dyn PhysicalExpr>) -> bool {
        if self.statement.is_none()
            || !DynamicFilterTracking::classify(filter).contains_dynamic_filter()
        {
            return true;
        }
        let columns = collect_columns(filter);
        let scans = UNGUARDED.lock();
        let mut others = scans
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|scan| scan.statement == self.statement && !std::ptr::eq(&**scan, self));
        !others.any(|scan| {
            columns.iter().any(|column| scan.columns.column_with_name(column.name()).is_some())
        })
    }
}
