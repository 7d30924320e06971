//! What the line editor asks while a statement is typed.

use std::borrow::Cow;

use anstyle::AnsiColor;
use iceberg_datafusion::Dialect;
use iceberg_datafusion::script::is_complete_in;
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::complete::{self, tables_in};
use super::names::Names;
use super::tokens::{Kind, tokens};
use crate::text::Colors;

/// Past this many bytes, as after a large paste, redrawing in colour at each key would lag.
const MAX_STYLED: usize = 20_000;

pub(super) struct Editing {
    names: Names,
    colors: Colors,
}

impl Editing {
    pub(super) fn new(names: Names, colors: Colors) -> Self {
        Self { names, colors }
    }
}

impl Helper for Editing {}

fn is_ready(input: &str, dialect: Dialect) -> bool {
    let is_command = |line: &str| line.trim_start().starts_with('\\');
    let sql: Vec<_> = input.lines().filter(|line| !is_command(line)).collect();
    super::command_meant_by(input).is_some() || is_complete_in(&sql.join("\n"), dialect)
}

impl Validator for Editing {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if is_ready(context.input(), self.names.session().dialect()) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Completer for Editing {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        complete::complete(&self.names, line, cursor)
    }
}

/// Advice beside the cursor, which no key inserts.
pub(super) struct Advice(&'static str);

impl Hint for Advice {
    fn display(&self) -> &str {
        self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Editing {
    type Hint = Advice;

    fn hint(&self, line: &str, cursor: usize, _: &Context<'_>) -> Option<Advice> {
        if line.len() > MAX_STYLED {
            return None;
        }
        // After each word, so that the names are there ahead of any Tab.
        if line.ends_with(char::is_whitespace) {
            self.names.prepare(tables_in(line).iter().map(|table| table.name));
        }
        (cursor == line.len()
            && line.ends_with('\n')
            && !is_ready(line, self.names.session().dialect()))
        .then(|| match tokens(line).last() {
            Some((Kind::Unfinished, _)) => {
                Advice("-- a quote or comment is still open; Ctrl-C starts over")
            }
            _ => Advice("-- go on, or end with ;"),
        })
    }
}

impl Highlighter for Editing {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        if line.len() > MAX_STYLED || line.starts_with('\\') {
            return Cow::Borrowed(line);
        }
        let paint = |(kind, range): (Kind, std::ops::Range<usize>)| match kind {
            Kind::Keyword => self.colors.paint(AnsiColor::Blue.on_default().bold(), &line[range]),
            Kind::Number => self.colors.paint(AnsiColor::Magenta.on_default(), &line[range]),
            Kind::Text | Kind::Unfinished => {
                self.colors.paint(AnsiColor::Green.on_default(), &line[range])
            }
            Kind::Comment => self.colors.dim(&line[range]),
            Kind::Name | Kind::Space | Kind::Symbol => line[range].to_owned(),
        };
        Cow::Owned(tokens(line).into_iter().map(paint).collect())
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        Cow::Owned(self.colors.dim(hint))
    }

    fn highlight_char(&self, line: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor && line.len() <= MAX_STYLED
    }
}
