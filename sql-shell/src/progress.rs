//! The progress line of a slow statement, drawn on standard error when that is a terminal.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use iceberg_datafusion::IcebergSession;
use iceberg_datafusion::datafusion::config::ConfigOptions;
use iceberg_datafusion::datafusion::error::Result;
use iceberg_datafusion::datafusion::execution::SessionStateBuilder;
use iceberg_datafusion::datafusion::physical_optimizer::PhysicalOptimizerRule;
use iceberg_datafusion::datafusion::physical_plan::ExecutionPlan;
use iceberg_datafusion::datafusion::physical_plan::statistics::{
    StatisticsArgs, StatisticsContext,
};
use icesql_common::progress::{Meter, Reading};
use indicatif::{ProgressBar, ProgressStyle, WeakProgressBar};
use parking_lot::Mutex;
use tokio::runtime::Handle;

const QUIET_START: Duration = Duration::from_millis(600);
const TICK: Duration = Duration::from_millis(100);

/// The progress line of the running statement, which has one at most.
static SHOWN: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// Runs `print` with the progress line, if there is one, out of its way.
pub(crate) fn suspend(print: impl FnOnce()) {
    // Held throughout, so that no line appears meanwhile.
    let shown = SHOWN.lock();
    match shown.as_ref().and_then(WeakProgressBar::upgrade) {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Learns which plan is running by being its last optimizer rule. Queries, loads and rewrites all pass here.
#[derive(Debug, Default)]
pub(crate) struct Watcher {
    scans: Mutex<Vec<Arc<dyn ExecutionPlan>>>,
}

impl Watcher {
    /// `None` where no progress would be shown.
    pub(crate) fn install(session: &IcebergSession) -> Option<Arc<Self>> {
        let watcher = io::stderr().is_terminal().then(Arc::<Self>::default)?;
        let state = session.context().state_ref();
        let builder = SessionStateBuilder::new_from_existing(state.read().clone());
        *state.write() = builder.with_physical_optimizer_rule(watcher.clone()).build();
        Some(watcher)
    }

    /// The rows read so far, and how many there are if every scan can tell.
    fn rows(&self) -> Reading {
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

#[derive(Default)]
enum Line {
    #[default]
    NotYet,
    Shown(ProgressBar),
    Over,
}

/// Lasts as long as one statement.
pub(crate) struct Progress {
    line: Arc<Mutex<Line>>,
    watcher: Option<Arc<Watcher>>,
    /// Counts the work that no plan's rows measure, such as reading text files and maintenance.
    pub(crate) meter: Meter,
}

impl Progress {
    pub(crate) fn start(watcher: Option<Arc<Watcher>>, runtime: &Handle) -> Self {
        let (line, meter) = (Arc::<Mutex<Line>>::default(), Meter::default());
        if let Some(watcher) = watcher.clone() {
            let (line, meter) = (line.clone(), meter.clone());
            runtime.spawn(async move {
                tokio::time::sleep(QUIET_START).await;
                let reading = || meter.reading().unwrap_or_else(|| watcher.rows());
                while draw(reading(), &mut line.lock()) {
                    tokio::time::sleep(TICK).await;
                }
            });
        }
        Self { line, watcher, meter }
    }

    /// Clears the line for good, to make way for output.
    pub(crate) fn hide(&self) {
        if let Line::Shown(bar) = std::mem::replace(&mut *self.line.lock(), Line::Over) {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.hide();
        if let Some(watcher) = &self.watcher {
            watcher.scans.lock().clear();
        }
    }
}

/// False once the statement is over.
fn draw(Reading { what, done, total }: Reading, line: &mut Line) -> bool {
    if let Line::NotYet = line {
        let bar = ProgressBar::no_length().with_elapsed(QUIET_START);
        *SHOWN.lock() = Some(bar.downgrade());
        *line = Line::Shown(bar);
    }
    let Line::Shown(bar) = line else { return false };
    let template = match total {
        _ if done == 0 => "{spinner} {elapsed}",
        Some(total) if done <= total => {
            "{spinner} {elapsed} {bar:30} {percent}%  {human_pos} {wide_msg}"
        }
        _ => "{spinner} {elapsed}  {human_pos} {wide_msg}",
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style);
    }
    bar.update(|state| {
        state.set_len(total.unwrap_or(done));
        state.set_pos(done);
    });
    bar.set_message(what);
    true
}
