//! Text on its way in from files and out to terminals.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::path::Path;

use anstyle::Style;
use encoding_rs_io::DecodeReaderBytesBuilder;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Reads UTF-8, or whatever a byte-order mark announces.
pub(crate) fn decoded(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

pub(crate) fn read_file(path: &Path) -> io::Result<String> {
    io::read_to_string(decoded(std::fs::File::open(path)?))
}

/// Whether a terminal would obey this character instead of showing it.
fn is_command(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_where(text: &str, escapes: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&escapes) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if escapes(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Makes text safe to show on one line of a terminal.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    escape_where(text, is_command)
}

/// Makes text safe to show on a terminal, keeping its line breaks and tabs.
pub(crate) fn escape_lines(text: &str) -> Cow<'_, str> {
    escape_where(text, |c| is_command(c) && !matches!(c, '\n' | '\t'))
}

/// Cuts text to at most `width` terminal cells, marking the cut.
pub(crate) fn truncate(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return Cow::Borrowed(text);
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    let mut kept: String = text.chars().take_while(fits).collect();
    // An emoji sequence can be wider than the sum of its characters.
    while kept.width() >= width && kept.pop().is_some() {}
    Cow::Owned(kept + "…")
}

/// Keeps the end of a text, in at most `width` terminal cells.
pub(crate) fn truncate_start(text: &str, width: usize) -> String {
    truncate(&text.chars().rev().collect::<String>(), width).chars().rev().collect()
}

/// `1 row`, `12,345 rows`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Applies styles only where they are wanted: on a terminal, unless `NO_COLOR` is set.
#[derive(Clone, Copy)]
pub(crate) struct Colors(bool);

impl Colors {
    pub(crate) fn new(terminal: bool) -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self(terminal && !refused && std::env::var_os("TERM").is_none_or(|term| term != "dumb"))
    }

    pub(crate) fn paint(self, style: Style, text: &str) -> String {
        if self.0 { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }

    pub(crate) fn dim(self, text: &str) -> String {
        self.paint(Style::new().dimmed(), text)
    }

    pub(crate) fn bold(self, text: &str) -> String {
        self.paint(Style::new().bold(), text)
    }
}

/// Says something on standard error, where a failure to write has nowhere to be reported.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}
