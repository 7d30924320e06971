//! Backslash commands.

mod log;
mod tree;

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use crate::error::{Error, Result};
use crate::output::Format;
use crate::shell::Shell;
use crate::text::note;

/// Each command, its argument and what it does.
pub(crate) const COMMANDS: &[[&str; 3]] = &[
    ["\\?", "", "show this help"],
    ["\\q", "", "quit"],
    ["\\dt", "[NAMESPACE]", "list tables"],
    ["\\dn", "[CATALOG]", "list namespaces"],
    ["\\l", "", "list catalogs"],
    ["\\d", "[TABLE]", "describe a table, or list tables"],
    ["\\log", "TABLE", "draw the snapshots, with branches and tags"],
    ["\\tree", "TABLE", "draw the metadata file, manifests and data files"],
    ["\\x", "[on|off]", "show one column a line"],
    ["\\rows", "N|all", "set how many rows a terminal shows"],
    ["\\format", "FORMAT", "table, csv, jsonl, json, markdown, spreadsheet or arrow"],
    ["\\timing", "[on|off]", "show how long each statement takes"],
    ["\\o", "[FILE]", "send results to a file, or back to the screen"],
    ["\\i", "FILE", "run a script"],
];

const KEYS: &str = "Tab completes, Ctrl-R searches the history, Ctrl-C cancels and Ctrl-D quits.";

/// What a command leaves its script to do.
pub(crate) enum Next {
    Continue,
    Quit,
    Include(PathBuf),
}

pub(crate) fn run(shell: &mut Shell, line: &str) -> Result<Next> {
    let line = line.trim_end_matches(';');
    let (command, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    match (command, argument.trim()) {
        ("\\q", "") => return Ok(Next::Quit),
        ("\\i", file) if !file.is_empty() => return Ok(Next::Include(path(file))),
        ("\\?", "") => shell.output.write(&help())?,
        ("\\d" | "\\dt", "") => shell.run_statement("SHOW TABLES")?,
        ("\\dt", namespace) => run_about(shell, "SHOW TABLES IN", namespace)?,
        ("\\dn", "") => shell.run_statement("SHOW NAMESPACES")?,
        ("\\dn", catalog) => run_about(shell, "SHOW NAMESPACES IN", catalog)?,
        ("\\l", "") => shell.run_statement("SHOW CATALOGS")?,
        ("\\d", table) => run_about(shell, "DESCRIBE", table)?,
        ("\\log", table) if !table.is_empty() => log::print(shell, table)?,
        ("\\tree", table) if !table.is_empty() => tree::print(shell, table)?,
        ("\\x", choice @ ("" | "on" | "off")) => {
            switch("Vertical display", &mut shell.output.vertical, choice)
        }
        ("\\timing", choice @ ("" | "on" | "off")) => switch("Timing", &mut shell.timing, choice),
        ("\\rows", "all") => shell.output.max_rows = usize::MAX,
        ("\\rows", rows) => shell.output.max_rows = rows.parse().map_err(|_| usage(command))?,
        ("\\format", format) => {
            shell.output.format = Format::from_str(format, true).map_err(|_| usage(command))?
        }
        ("\\o", "") => shell.output.redirect(None)?,
        ("\\o", file) => redirect(shell, &path(file))?,
        _ => return Err(usage(command)),
    }
    Ok(Next::Continue)
}

fn redirect(shell: &mut Shell, file: &Path) -> Result<()> {
    let real = file.canonicalize().or_else(|_| std::path::absolute(file));
    let real = real.map_err(|error| Error::file(file, error))?;
    // Looking into a pipe or a terminal would take its input.
    if real.metadata().ok().is_none_or(|found| found.is_file()) {
        let real = real.to_string_lossy();
        shell.wait_for(async |session, _, _| Ok(session.check_overwritable(&real).await?))?;
    }
    shell.output.redirect(Some(file))
}

fn run_about(shell: &mut Shell, statement: &str, name: &str) -> Result<()> {
    shell.run_statement(&format!("{statement} {name}"))
}

fn switch(name: &str, setting: &mut bool, choice: &str) {
    *setting = if choice.is_empty() { !*setting } else { choice == "on" };
    note(&format!("{name} is {}.", if *setting { "on" } else { "off" }));
}

fn path(argument: &str) -> PathBuf {
    let unquoted =
        ['\'', '"'].into_iter().find_map(|quote| argument.strip_prefix(quote)?.strip_suffix(quote));
    let path = Path::new(unquoted.unwrap_or(argument));
    path.strip_prefix("~")
        .ok()
        .and_then(|rest| Some(dirs::home_dir()?.join(rest)))
        .unwrap_or_else(|| path.to_owned())
}

fn help() -> String {
    let lines = COMMANDS.iter().map(|[name, argument, purpose]| {
        format!("{:<18} {purpose}\n", format!("{name} {argument}"))
    });
    format!("{}\n{KEYS}\n", lines.collect::<String>())
}

fn usage(command: &str) -> Error {
    Error::failed(match COMMANDS.iter().find(|[name, ..]| *name == command) {
        Some([name, argument, purpose]) => format!("usage: {name} {argument} ({purpose})"),
        None => format!("there is no command {command}; \\? lists them"),
    })
}
