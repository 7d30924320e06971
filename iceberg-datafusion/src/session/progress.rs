//! How many rows the running statement has read, for a progress bar.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use icesql_common::progress::Reading;
use parking_lot::Mutex;

use super::IcebergSession;

/// Learns which plan is running by being its last optimizer rule. Queries, loads and rewrites all pass here.
#[derive(Debug, Default)]
pub struct Watcher {
    scans: Mutex<Vec<Arc<dyn ExecutionPlan>>>,
}

impl Watcher {
    /// Watches the statements of `session` from now on.
    pub fn install(session: &IcebergSession) -> Arc<Self> {
        let watcher = Arc::<Self>::default();
        let state = session.context().state_ref();
        let builder = SessionStateBuilder::new_from_existing(state.read().clone());
        *state.write() = builder.with_physical_optimizer_rule(watcher.clone()).build();
        watcher
    }

    /// Lets go of the last plan.
    pub fn clear(&self) {
        self.scans.lock().clear();
    }

    /// The rows read so far, and how many there are if every scan can tell.
    pub fn rows(&self) -> Reading {
        let scans = self.scans.lock().clone();
        let read: usize = scans.iter().filter_map(|scan| scan.metrics()?.output_rows()).sum();
        let size = |scan: &Arc<dyn ExecutionPlan>| {
            StatisticsContext::new()
                .compute(scan.as_ref(), &StatisticsArgs::new())
                .ok()?
                .num_rows
                .get_value()
                .copied()
        };
        let total: Option<usize> = scans.iter().map(size).sum();
        Reading { what: "rows read", done: read as u64, total: total.map(|rows| rows as u64) }
    }
}

impl PhysicalOptimizerRule for Watcher {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (mut scans, mut nodes) = (Vec::new(), vec![&plan]);
        while let Some(node) = nodes.pop() {
            match node.children() {
                children if children.is_empty() => scans.push(node.clone()),
                children => nodes.extend(children),
            }
        }
        *self.scans.lock() = scans;
        Ok(plan)
    }

    fn name(&self) -> &str {
        "progress"
    }

    fn schema_check(&self) -> bool {
        false
    }
}
