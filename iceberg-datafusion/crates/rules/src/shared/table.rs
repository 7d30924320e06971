//! A logical plan as a table whose scans in one statement share their rows.

use std::sync::{Arc, Weak};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use tokio::sync::Mutex;

use super::exec::{SharedExec, SharedRows};
use crate::Plan;

#[derive(Debug)]
pub(crate) struct SharedTable {
    plan: LogicalPlan,
    /// Whether every analyzer rule has seen the plan.
    is_analyzed: bool,
    /// The start of the last statement that scanned it, and that statement's rows.
    planned: Mutex<(Option<DateTime<Utc>>, Weak<SharedRows>)>,
}

impl SharedTable {
    /// A scan of a plan, whose columns must have distinct names.
    pub(crate) fn scan_of(name: &str, plan: LogicalPlan, is_analyzed: bool) -> Result<LogicalPlan> {
        let table = Arc::new(Self { plan, is_analyzed, planned: Mutex::default() });
        LogicalPlanBuilder::scan(TableReference::bare(name), provider_as_source(table), None)?
            .build()
    }

    async fn physical_plan(&self, session: &dyn Session) -> Result<Plan> {
        match session.as_any().downcast_ref::<SessionState>().filter(|_| self.is_analyzed) {
            Some(state) => {
                let plan = state.optimizer().optimize(self.plan.clone(), state, |_, _| {})?;
                state.query_planner().create_physical_plan(&plan, state).await
            }
            None => session.create_physical_plan(&self.plan).await,
        }
    }
}

#[async_trait]
impl TableProvider for SharedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.plan.schema().inner())
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        let statement = state.execution_props().query_execution_start_time;
        let mut planned = self.planned.lock().await;
        let rows = match planned.1.upgrade().filter(|_| planned.0 == statement) {
            Some(rows) => rows,
            None => Arc::new(SharedRows::new(self.physical_plan(state).await?)),
        };
        *planned = (statement, Arc::downgrade(&rows));
        let all = || (0..self.schema().fields().len()).collect();
        Ok(Arc::new(SharedExec::new(
            rows,
            &self.schema(),
            projection.cloned().unwrap_or_else(all),
        )?))
    }
}
