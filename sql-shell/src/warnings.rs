//! The libraries' warnings, such as of files that could not be cleaned up, shown on standard error.

use std::io::{self, IsTerminal};

use anstyle::AnsiColor;
use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

use crate::output::note;
use crate::progress;
use crate::text::{self, Colors};

/// Holds the last warning, since one that recurs with every request is told only once.
struct Warnings(Mutex<String>);

static WARNINGS: Warnings = Warnings(Mutex::new(String::new()));

/// With no subscriber of its own, `tracing` hands its events to `log`.
pub(crate) fn install() {
    if log::set_logger(&WARNINGS).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

/// Leaves out every other library, since those that talk to storage can log what they sign.
pub(crate) fn is_ours(metadata: &Metadata<'_>) -> bool {
    let library = metadata.target().split("::").next();
    metadata.level() <= Level::Warn
        && matches!(library, Some("iceberg_core" | "iceberg_datafusion"))
}

impl Log for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        is_ours(metadata)
    }

    fn log(&self, record: &Record<'_>) {
        if !is_ours(record.metadata()) {
            return;
        }
        // An event's fields follow its message, as `name=value`.
        let message = record.args().to_string().replacen(" error=", ": ", 1);
        if std::mem::replace(&mut *self.0.lock(), message.clone()) == message {
            return;
        }
        let colors = Colors::new(io::stderr().is_terminal());
        let label = colors.paint(AnsiColor::Yellow.on_default().bold(), "warning:");
        progress::suspend(|| note(&format!("{label} {}", text::escape(&message))));
    }

    fn flush(&self) {}
}
