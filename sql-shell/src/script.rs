//! Runs scripts: statements, and backslash commands on lines of their own.

use std::io::{self, BufRead, BufReader};
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;

use iceberg_datafusion::script::{is_complete_in, split_in};

use crate::commands::{self, Next};
use crate::error::{Error, Result};
use crate::shell::Shell;
use crate::text;

/// `Break` after `\q`.
pub(crate) type Flow = ControlFlow<()>;

/// Deep enough for any real script, and stops one that includes itself.
const MAX_DEPTH: usize = 16;

pub(crate) fn run_text(shell: &mut Shell, sql: &str) -> Result<Flow> {
    run(shell, None, sql.split('\n').map(|line| Ok(line.to_owned())))
}

/// Reads the whole file first, so that none of an unreadable script runs.
pub(crate) fn run_file(shell: &mut Shell, path: &Path) -> Result<Flow> {
    if shell.script_depth == MAX_DEPTH {
        return Err(Error::failed(format!(
            "scripts include each other more than {MAX_DEPTH} deep"
        )));
    }
    let sql = text::read_file(path).map_err(|error| Error::file(path, error))?;
    shell.script_depth += 1;
    let flow = run(shell, Some(&path.to_string_lossy()), lines(sql.as_bytes()));
    shell.script_depth -= 1;
    flow
}

/// Runs each statement as soon as it has arrived.
pub(crate) fn run_stdin(shell: &mut Shell) -> Result<Flow> {
    run(shell, Some("<stdin>"), lines(BufReader::new(text::decoded(io::stdin()))))
}

/// Lines that end in LF, CRLF or CR. Without the last, a comment would swallow the rest of the script.
fn lines(reader: impl BufRead) -> impl Iterator<Item = io::Result<String>> {
    reader.lines().flat_map(|line| match line {
        Ok(line) => line.split('\r').map(|line| Ok(line.to_owned())).collect(),
        Err(error) => vec![Err(error)],
    })
}

fn run(
    shell: &mut Shell,
    name: Option<&str>,
    lines: impl Iterator<Item = io::Result<String>>,
) -> Result<Flow> {
    let mut pending = Pending { name, first_line: 1, text: String::new() };
    for (line, number) in lines.zip(1..) {
        let line =
            line.map_err(|error| Error::failed(error.to_string()).locate(name, number, "", 0))?;
        if line.trim_start().starts_with('\\')
            && is_complete_in(&pending.text, shell.session.dialect())
        {
            pending.run(shell)?;
            let flow = commands::run(shell, line.trim()).and_then(|next| match next {
                Next::Continue => Ok(Continue(())),
                Next::Quit => Ok(Break(())),
                Next::Include(path) => run_file(shell, &path),
            });
            if flow.map_err(|error| error.locate(name, number, "", 0))?.is_break() {
                return Ok(Break(()));
            }
            continue;
        }
        if pending.text.is_empty() {
            pending.first_line = number;
        }
        pending.text.extend([&line, "\n"]);
        // Looking only at lines that end like a statement keeps a long INSERT from being split once a line.
        if line.trim_end().ends_with(';') && is_complete_in(&pending.text, shell.session.dialect())
        {
            pending.run(shell)?;
        }
    }
    pending.run(shell)?;
    Ok(Continue(()))
}

/// Lines that have been read and not yet run.
struct Pending<'a> {
    name: Option<&'a str>,
    first_line: usize,
    text: String,
}

impl Pending<'_> {
    fn run(&mut self, shell: &mut Shell) -> Result<()> {
        let text = std::mem::take(&mut self.text);
        let mut done = 0;
        'dialect: loop {
            let dialect = shell.session.dialect();
            for piece in split_in(&text[done..], dialect) {
                let offset = done + piece.offset();
                shell
                    .run_statement(piece.text())
                    .map_err(|error| error.locate(self.name, self.first_line, &text, offset))?;
                // The rest may end its strings elsewhere now.
                if shell.session.dialect() != dialect {
                    done = offset + piece.text().len();
                    continue 'dialect;
                }
            }
            return Ok(());
        }
    }
}
