//! The progress line of a slow statement, drawn on standard error when that is a terminal.

use std::sync::Arc;
use std::time::Duration;

use iceberg_datafusion::Watcher;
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
            watcher.clear();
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
