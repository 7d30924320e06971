//! The interactive loop.

mod complete;
mod editing;
mod names;
mod tokens;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anstyle::AnsiColor;
use iceberg_datafusion::script::{holds_secrets, is_complete};
use iceberg_datafusion::{IcebergSession, TransactionStatus};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config, Editor};

use self::editing::Editing;
use self::names::Names;
use crate::error::{Error, Result};
use crate::shell::Shell;
use crate::text::{self, Colors, note};
use crate::{demo, script};

const HISTORY_ENTRIES: usize = 10_000;

pub(crate) fn run(shell: &mut Shell, is_demo: bool) -> Result<()> {
    let colors = Colors::new(io::stderr().is_terminal());
    let names = Names::new(shell.session.clone(), shell.runtime.clone());
    let mut editor = editor().map_err(terminal_error)?;
    editor.set_helper(Some(Editing::new(names.clone(), colors)));
    let history = history_file();
    if let Some(path) = &history {
        // There is none the first time, and the shell works without.
        let _ = editor.load_history(path);
    }
    note(&format!(
        "icesql {}. Statements end with ; and \\? lists the commands.",
        env!("CARGO_PKG_VERSION")
    ));
    if is_demo {
        note(demo::TOUR);
    }
    loop {
        names.expire();
        let input = match editor.readline(&prompt(&shell.session, colors)) {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(terminal_error(error)),
        };
        if !holds_secrets(&input)
            && matches!(editor.add_history_entry(input.trim_end()), Ok(true))
            && let Some(path) = &history
        {
            let _ = editor.append_history(path);
        }
        match script::run_text(shell, command_meant_by(&input).unwrap_or(&input)) {
            Ok(flow) if flow.is_break() => return Ok(()),
            Ok(_) => {}
            Err(error) => error.report(),
        }
    }
}

fn editor() -> rustyline::Result<Editor<Editing, FileHistory>> {
    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)?
        .history_ignore_space(true)
        .completion_type(CompletionType::List)
        .completion_show_all_if_ambiguous(true)
        // Keeps the prompt out of the results when standard output is a file.
        .behavior(Behavior::PreferTerm);
    Editor::with_config(config.build())
}

fn terminal_error(error: ReadlineError) -> Error {
    Error::System(io::Error::other(format!("cannot read from the terminal: {error}")))
}

fn history_file() -> Option<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir)?.join("icesql");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

fn prompt(session: &IcebergSession, colors: Colors) -> (String, String) {
    let place = match session.current_catalog() {
        Some(catalog) => format!("{catalog}.{}", session.current_namespace()),
        None => "icesql".to_owned(),
    };
    let mark = match session.transaction_status() {
        TransactionStatus::Open => "*",
        TransactionStatus::Failed => "!",
        _ => "",
    };
    let prompt = format!("{}{mark}> ", text::escape(&place));
    let styled = colors.paint(AnsiColor::Cyan.on_default().bold(), &prompt);
    (prompt, styled)
}

/// What people type to get out of an unfinished statement, or who come from other shells.
fn command_meant_by(input: &str) -> Option<&'static str> {
    if input.strip_suffix("\n\\q").is_some_and(|before| !is_complete(before)) {
        return Some("\\q");
    }
    match input.trim().trim_end_matches(';').to_lowercase().as_str() {
        "exit" | "quit" | ".exit" | ".quit" => Some("\\q"),
        ".tables" => Some("\\dt"),
        "help" | "?" => Some("\\?"),
        other => (other.starts_with('.') && !other.contains('\n')).then_some("\\?"),
    }
}
