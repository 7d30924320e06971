//! What can go wrong, and how it is told.

use std::io::{self, IsTerminal};
use std::ops::Range;
use std::path::Path;

use anstyle::AnsiColor;
use iceberg_datafusion::SqlError;
use iceberg_datafusion::arrow::error::ArrowError;
use iceberg_datafusion::datafusion::error::DataFusionError;
use parking_lot::Mutex;
use unicode_width::UnicodeWidthStr;

use crate::text::{self, Colors, note};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The status that shells give to a program stopped by Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// A decoder that panics on a corrupt file is caught, and the file is named in an ordinary error.
/// So a panic is told only if it gets as far as [`Error::Bug`], or if `RUST_BACKTRACE` asks.
pub(crate) fn defer_panic_messages() {
    let wants_backtrace = std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0");
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        *LAST_PANIC.lock() = panic.to_string();
        if wants_backtrace {
            print(panic);
        }
    }));
}

pub(crate) enum Error {
    /// The flags or the configuration are wrong.
    Usage(String),
    /// A statement or a backslash command failed.
    Failed(Box<Failure>),
    Cancelled,
    /// The results could not be written.
    Output(io::Error),
    System(io::Error),
    /// Something panicked.
    Bug,
}

#[derive(Default)]
pub(crate) struct Failure {
    message: String,
    hint: Option<String>,
    /// The bytes of the statement that are at fault.
    span: Option<Range<usize>>,
    /// `file:line`.
    origin: Option<String>,
    excerpt: Option<Excerpt>,
}

impl Error {
    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::Failed(Box::new(Failure { message: message.into(), ..Failure::default() }))
    }

    pub(crate) fn file(path: &Path, error: io::Error) -> Self {
        Self::failed(format!("{}: {error}", path.display()))
    }

    /// Places a failure in the statement that starts at byte `offset` of `text`, which is line
    /// `first_line` onward of the script `name`.
    pub(crate) fn locate(
        mut self,
        name: Option<&str>,
        first_line: usize,
        text: &str,
        offset: usize,
    ) -> Self {
        let Self::Failed(failure) = &mut self else { return self };
        let span = failure.span.take().map(|span| offset + span.start..offset + span.end);
        let before = text.get(..span.as_ref().map_or(offset, |span| span.start)).unwrap_or(text);
        let line = first_line + before.matches('\n').count();
        failure.origin = failure.origin.take().or(name.map(|name| format!("{name}:{line}")));
        if let Some(span) = span.filter(|_| !iceberg_datafusion::script::holds_secrets(text)) {
            failure.excerpt = Excerpt::new(text, span, line);
        }
        self
    }

    pub(crate) fn report(&self) {
        let colors = Colors::new(io::stderr().is_terminal());
        let red = AnsiColor::Red.on_default().bold();
        let error = |message: &str| {
            note(&format!("{} {}", colors.paint(red, "error:"), text::escape_lines(message)))
        };
        match self {
            Self::Usage(message) => error(message),
            Self::Cancelled => note("Cancelled."),
            // As after `| head`: the reader has what it wanted.
            Self::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {}
            Self::Output(cause) => error(&format!("cannot write the results: {cause}")),
            Self::System(cause) => error(&cause.to_string()),
            Self::Bug => {
                error(&format!("this is a bug in icesql, please report it: {}", LAST_PANIC.lock()))
            }
            Self::Failed(failure) => {
                error(&failure.message);
                if let Some(origin) = &failure.origin {
                    note(&format!("  {} {}", colors.dim("at"), text::escape(origin)));
                }
                if let Some(Excerpt { line, text, indent, width }) = &failure.excerpt {
                    let margin = format!("{line:>3} |");
                    let marks = colors.paint(red, &"^".repeat(*width));
                    note(&format!("{} {text}", colors.dim(&margin)));
                    note(&format!(
                        "{} {:indent$}{marks}",
                        colors.dim(&format!("{:>1$}", "|", margin.len())),
                        ""
                    ));
                }
                if let Some(hint) = &failure.hint {
                    note(&format!("{} {}", colors.bold("hint:"), text::escape_lines(hint)));
                }
            }
        }
    }

    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Usage(_) => 2,
            Self::Cancelled => INTERRUPTED,
            Self::Failed(_) | Self::Output(_) | Self::System(_) | Self::Bug => 1,
        }
    }
}

/// The part of a line of SQL around a fault, and where under it the marks go.
struct Excerpt {
    line: usize,
    text: String,
    indent: usize,
    width: usize,
}

impl Excerpt {
    const MAX_WIDTH: usize = 150;
    const MARGIN: usize = 8;

    fn new(text: &str, span: Range<usize>, line: usize) -> Option<Self> {
        let (before, rest) = text.split_at_checked(span.start)?;
        let (before, rest) = (before.rsplit('\n').next()?, rest.lines().next().unwrap_or_default());
        let (marked, after) = rest.split_at_checked(span.len().min(rest.len()))?;
        let [before, marked, after] =
            [before, marked, after].map(|part| text::escape(&part.replace('\t', " ")).into_owned());
        // A line that wrapped would leave its marks behind.
        let room =
            terminal_size::terminal_size_of(io::stderr()).map_or(Self::MAX_WIDTH, |(width, _)| {
                usize::from(width.0).saturating_sub(Self::MARGIN).clamp(12, Self::MAX_WIDTH)
            });
        let marked = text::truncate(&marked, room / 3);
        let room = room - marked.width();
        let before = text::truncate_start(&before, room - after.width().min(room / 2));
        let after = text::truncate(&after, room - before.width());
        let (indent, width) = (before.width(), marked.width().max(1));
        Some(Self { line, text: format!("{before}{marked}{after}"), indent, width })
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        Self::Failed(Box::new(Failure {
            message: error.message().to_owned(),
            hint: error.hint().map(str::to_owned),
            span: error.position().map(|position| position.byte_range()),
            ..Failure::default()
        }))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        SqlError::from(error).into()
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<iceberg_core::Error> for Error {
    fn from(error: iceberg_core::Error) -> Self {
        SqlError::from(error).into()
    }
}
