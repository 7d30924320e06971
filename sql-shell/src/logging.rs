//! The libraries' warnings, such as of files that could not be cleaned up, and their spans, on standard error.

use std::io::{self, IsTerminal};

use anstyle::AnsiColor;
use log::{Level, Log, Metadata, Record};
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::SubscriberExt;

use crate::progress;
use crate::text::{self, Colors, note};

/// Holds the last warning, since one that recurs with every request is told only once.
struct Warnings(Mutex<String>);

static WARNINGS: Warnings = Warnings(Mutex::new(String::new()));

/// The crates whose events are shown. Those that talk to storage can log what they sign.
const OURS: [&str; 2] = ["iceberg_core", "iceberg_datafusion"];

/// Past `warn`, each span is printed with its time when it ends. A server's own events go by `server`.
pub(crate) fn install(level: LevelFilter, server: LevelFilter) {
    if level > tracing::Level::WARN || server > LevelFilter::OFF {
        let lines =
            tracing_subscriber::fmt::layer().with_span_events(FmtSpan::CLOSE).with_target(false);
        let ours = Targets::new()
            .with_targets(OURS.map(|name| (name, level)))
            .with_target("sql_server", server);
        let subscriber =
            tracing_subscriber::registry().with(lines.with_writer(|| Line).with_filter(ours));
        drop(tracing::subscriber::set_global_default(subscriber));
    } else if level == tracing::Level::WARN && log::set_logger(&WARNINGS).is_ok() {
        // With no subscriber of its own, `tracing` hands its events to `log`.
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// Is given one whole event at a time, whose names may hold anything.
struct Line;

impl io::Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        progress::suspend(|| note(&text::escape(String::from_utf8_lossy(event).trim_end())));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn is_ours(metadata: &Metadata<'_>) -> bool {
    let library = metadata.target().split("::").next();
    metadata.level() <= Level::Warn && library.is_some_and(|name| OURS.contains(&name))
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
