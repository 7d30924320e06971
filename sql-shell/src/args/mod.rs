//! The command line.

mod serve;
mod servers;

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgMatches, Parser, Subcommand};
use iceberg_datafusion::Dialect;
use tracing::level_filters::LevelFilter;

pub(crate) use self::serve::ServeArgs;
#[cfg(feature = "cluster")]
pub(crate) use self::servers::Common;
pub(crate) use self::servers::Server;
use crate::output::Format;

const EXAMPLES: &str = "\
Examples:
  icesql --demo
      Try it on a throwaway warehouse.
  icesql -c \"CREATE TABLE trips AS SELECT * FROM 'trips.csv'\"
      Load a file into a new table in ./warehouse.
  icesql --table t=s3://lake/nyc/taxis -c 'SELECT * FROM t.snapshots'
      Query one table, with no catalog.
  icesql --catalog prod=https://catalog.example.com --conf prod.warehouse=lake
      Open a REST catalog.
  icesql -f report.sql --format csv > report.csv
      Run a script and keep its results.
  icesql serve
      Open ./warehouse to PostgreSQL's clients and to other Iceberg engines.

Exit status: 0 on success, 1 if a statement failed, 2 for bad usage.";

/// Apache Iceberg tables in SQL.
///
/// Starts a REPL on a terminal, and otherwise runs the statements on standard input.
#[derive(Parser)]
#[command(name = "icesql", version, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub(crate) struct Args {
    /// Run these statements and exit, stopping at the first error
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,

    /// Run the statements in this file and exit, stopping at the first error
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,

    /// Give $NAME this text as its value
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    pub(crate) var: Vec<(String, String)>,

    /// Whose SQL the statements are written in
    #[arg(long, default_value = "icesql", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["icesql", "spark", "trino"]).map(|name| Dialect::named(&name).unwrap_or_default()))]
    pub(crate) dialect: Dialect,

    #[command(flatten)]
    pub(crate) engine: EngineArgs,

    /// How to print results
    #[arg(long, value_enum, default_value = "table", ignore_case = true, help_heading = "Output")]
    pub(crate) format: Format,

    /// Print each statement's elapsed time on standard error
    #[arg(long, help_heading = "Output")]
    pub(crate) timing: bool,

    /// Print what icesql does on standard error: info has planning, scans and commits, debug also catalog calls
    #[arg(
        long,
        value_name = "LEVEL",
        default_value = "warn",
        ignore_case = true,
        help_heading = "Output"
    )]
    #[arg(value_parser = log_level())]
    pub(crate) log_level: LevelFilter,

    /// Read and write tables on the cluster whose scheduler is here
    #[arg(long, value_name = "HOST:PORT", value_parser = servers::address)]
    pub(crate) cluster: Option<String>,

    #[command(subcommand)]
    pub(crate) subcommand: Option<Command>,

    /// Print a script that completes icesql's flags in this shell, and exit
    #[arg(long, value_name = "SHELL", exclusive = true)]
    pub(crate) completions: Option<clap_complete::Shell>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Serve the catalogs to PostgreSQL's clients, and over Iceberg's REST protocol
    Serve(Box<ServeArgs>),
    #[command(flatten)]
    Cluster(Box<Server>),
}

// What the shell and the server share.
#[derive(clap::Args)]
pub(crate) struct EngineArgs {
    /// Open a throwaway warehouse with a taxi table that has history
    #[arg(long, conflicts_with_all = ["warehouse", "catalog"])]
    pub(crate) demo: bool,

    #[command(flatten)]
    pub(crate) sources: SourceArgs,

    /// Refuse every statement that would write
    #[arg(long, help_heading = "Catalogs and tables")]
    pub(crate) read_only: bool,

    /// Bound the memory that queries use, such as 4GiB [default: 60% of what is available]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Memory")]
    pub(crate) memory_limit: Option<usize>,

    /// Bound the cache of column data; 0 turns it off
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Memory")]
    pub(crate) data_cache: Option<usize>,
}

#[derive(clap::Args)]
pub(crate) struct SourceArgs {
    /// Short for --catalog local=DIR [default: ./warehouse, created on first write]
    #[arg(long, value_name = "DIR", help_heading = "Catalogs and tables")]
    pub(crate) warehouse: Option<String>,

    /// Open a catalog; the first is current. NAME alone picks a configured one
    ///
    /// URI is a folder, memory:, hadoop:LOCATION, sqlite:FILE, postgresql://, mysql://,
    /// http(s):// (REST), thrift:// (Hive) or glue:
    #[arg(long, value_name = "NAME=URI", help_heading = "Catalogs and tables")]
    pub(crate) catalog: Vec<String>,

    /// Set a property of a catalog or of a --table, such as warehouse, s3.endpoint or credential
    #[arg(long, value_name = "NAME.KEY=VALUE", help_heading = "Catalogs and tables")]
    pub(crate) conf: Vec<String>,

    /// Add a read-only table from a table folder or a metadata file
    #[arg(long, value_name = "NAME=LOCATION", help_heading = "Catalogs and tables")]
    pub(crate) table: Vec<String>,

    /// Read catalogs from this file [default: ~/.config/icesql/config.yaml]
    #[arg(long, value_name = "FILE", env = "ICESQL_CONFIG", help_heading = "Catalogs and tables")]
    pub(crate) config: Option<PathBuf>,
}

/// Somewhere that statements come from.
pub(crate) enum Input {
    Command(String),
    File(PathBuf),
    Stdin,
}

impl Args {
    /// Each `-c` and `-f`, in the order given.
    pub(crate) fn inputs(&self, matches: &ArgMatches) -> Vec<Input> {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let commands = self.command.iter().cloned().map(Input::Command);
        let files = self.file.iter().map(|path| {
            if path.as_os_str() == "-" { Input::Stdin } else { Input::File(path.clone()) }
        });
        let mut inputs: Vec<_> =
            places("command").zip(commands).chain(places("file").zip(files)).collect();
        inputs.sort_by_key(|(place, _)| *place);
        inputs.into_iter().map(|(_, input)| input).collect()
    }
}

pub(crate) fn size(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes.ok_or_else(|| "expected a size such as 512MB or 4GiB".to_owned())
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn log_level() -> impl TypedValueParser<Value = LevelFilter> {
    PossibleValuesParser::new(["off", "warn", "info", "debug"])
        .try_map(|it| it.parse::<LevelFilter>())
}
