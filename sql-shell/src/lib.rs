//! `icesql`, a SQL shell for Apache Iceberg tables. Flags, line editing and printing live here;
//! everything about tables is behind `IcebergSession`.

mod args;
mod cluster;
mod commands;
mod config;
mod demo;
mod engine;
mod error;
mod interrupt;
mod logging;
mod output;
mod progress;
mod repl;
mod script;
mod serve;
mod shell;
mod text;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::panic::{AssertUnwindSafe, catch_unwind};

use clap::{CommandFactory, FromArgMatches};
use iceberg_datafusion::TransactionStatus;
use sql_server::{STACK_SIZE, new_runtime};
use tokio::runtime::{Builder, Handle};
use tracing::level_filters::LevelFilter;

use crate::args::{Args, Command, Input};
use crate::engine::Opened;
use crate::error::{Error, Result};
use crate::output::Output;
use crate::shell::Shell;

/// Runs the `icesql` command with these arguments, of which the first is its name, and gives its exit status.
///
/// The process should then end: the command takes over its signals, and leaves threads behind.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    error::defer_panic_messages();
    let matches = Args::command().get_matches_from(arguments);
    let args = Args::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let inputs = args.inputs(&matches);
    // The line editor must stay on the main thread, which is the one that learns of a resized terminal.
    let outcome =
        stacker::grow(STACK_SIZE, || catch_unwind(AssertUnwindSafe(|| start(&args, &inputs))));
    match outcome.unwrap_or(Err(Error::Bug)) {
        Ok(()) => 0,
        Err(error) => {
            error.report();
            error.exit_code()
        }
    }
}

fn start(args: &Args, inputs: &[Input]) -> Result<()> {
    if let Some(shell) = args.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Args::command(), "icesql", &mut script);
        return Output::new(args.format).write(&String::from_utf8_lossy(&script));
    }
    let runtime = new_runtime().map_err(Error::System)?;
    // Ctrl-C and the progress line need a thread that no statement can keep busy.
    let attendant = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let attendant = attendant.map_err(Error::System)?;
    let result = run(args, inputs, runtime.handle(), attendant.handle());
    if matches!(result, Err(Error::Cancelled)) {
        interrupt::await_clean_up(runtime.handle());
    }
    // Dropping one could wait for blocking work. Shutting it down in the background detaches threads as they
    // end, and glibc's `pthread_detach` can then read a stack that is gone.
    std::mem::forget([runtime, attendant]);
    result
}

fn run(args: &Args, inputs: &[Input], runtime: &Handle, attendant: &Handle) -> Result<()> {
    let _inside = runtime.enter();
    match &args.subcommand {
        Some(Command::Serve(args)) => return runtime.block_on(serve::run(args)),
        Some(Command::Cluster(server)) => return runtime.block_on(cluster::serve(server)),
        None => logging::install(args.log_level, LevelFilter::OFF),
    }
    let opened = runtime.block_on(Opened::new(&args.engine))?;
    let session = opened.engine.session()?;
    session.set_dialect(args.dialect);
    args.var.iter().try_for_each(|(name, value)| session.set_variable(name, value.as_str()))?;
    if let Some(address) = &args.cluster {
        runtime.block_on(cluster::join(&session, address))?;
    }
    let mut shell = Shell::new(session, runtime, attendant, Output::new(args.format));
    shell.timing = args.timing;
    let is_interactive = inputs.is_empty() && io::stdin().is_terminal();
    let result = match inputs {
        _ if is_interactive => repl::run(&mut shell, args.engine.demo),
        [] => run_inputs(&mut shell, &[Input::Stdin]),
        inputs => run_inputs(&mut shell, inputs),
    };
    if shell.session.transaction_status() == TransactionStatus::Idle {
        return result;
    }
    runtime.block_on(shell.session.abort_transaction());
    result?;
    if !is_interactive {
        return Err(Error::failed(
            "the script ends inside a transaction, so that was rolled back; end it with COMMIT",
        ));
    }
    text::note("Rolled back the open transaction.");
    Ok(())
}

fn run_inputs(shell: &mut Shell, inputs: &[Input]) -> Result<()> {
    for input in inputs {
        let flow = match input {
            Input::Command(sql) => script::run_text(shell, sql)?,
            Input::File(path) => script::run_file(shell, path)?,
            Input::Stdin => script::run_stdin(shell)?,
        };
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}
