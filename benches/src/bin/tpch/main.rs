//! Generates TPC-H, loads it through icesql's writer, and times and checks the 22 queries.

mod answers;
mod data;
mod duckdb;
mod engine;
mod layout;
mod queries;
mod report;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use benches::Result;
use clap::Parser;

use self::answers::{Rows, Tolerance};
use self::engine::Engine;
use self::layout::Layout;
use self::report::{Report, Series, Timing};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Times TPC-H on Iceberg tables beside DataFusion on bare Parquet, and checks every answer.
#[derive(Parser)]
struct Arguments {
    /// The scale factor; 1 is about 1 GB of raw data
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,
    /// How the Iceberg tables are laid out, separated by commas
    #[arg(long, value_enum, value_delimiter = ',', default_value = "plain")]
    layout: Vec<Layout>,
    /// The queries to run, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u8).range(1..=22))]
    #[arg(default_values_t = 1..=22, hide_default_value = true)]
    queries: Vec<u8>,
    /// Warm runs of each query after its first; their median is reported
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Bound icesql's memory for execution, such as 4GiB
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<bytesize::ByteSize>,
    /// Also time DuckDB's command-line program on the Parquet files
    #[arg(long, value_name = "PROGRAM", num_args = 0..=1, default_missing_value = "duckdb")]
    duckdb: Option<PathBuf>,
    /// Work in this folder, and keep the generated Parquet files there for later runs
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Only write the tables to this folder as Parquet files, and the queries as NUMBER.sql
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    // Below this the generator has too few suppliers to give each part four.
    text.parse()
        .ok()
        .filter(|scale: &f64| scale.is_finite() && *scale >= 0.01)
        .ok_or("give a number from 0.01 up")
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(&Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: &Arguments) -> Result<()> {
    if let Some(folder) = &arguments.export {
        data::generate(folder, arguments.scale)?;
        for &number in &arguments.queries {
            let sql = queries::text(number, arguments.scale)?;
            std::fs::write(folder.join(format!("{number}.sql")), sql)?;
        }
        return Ok(());
    }
    let root = arguments.dir.clone().unwrap_or_else(std::env::temp_dir);
    std::fs::create_dir_all(&root)?;
    let root = root.canonicalize()?;
    let scratch = tempfile::tempdir_in(&root)?;
    let parquet = if arguments.dir.is_some() { &root } else { scratch.path() }
        .join(format!("sf{}", arguments.scale));
    eprintln!("generating {}", parquet.display());
    data::generate(&parquet, arguments.scale)?;

    let mut report = Report::new(arguments.scale, arguments.queries.clone());
    let mut expected = vec![];
    for (name, engine) in prepare(arguments, &parquet, scratch.path(), &mut report).await? {
        eprintln!("running {name}");
        let timings = measure(arguments, &engine, &mut expected)
            .await
            .map_err(|error| format!("{name}: {error}"))?;
        report.add_series(Series { name, timings });
    }
    println!("{}", if arguments.json { format!("{:#}", report.json()) } else { report.table()? });
    Ok(())
}

/// Loads the tables, and names the engines to run.
async fn prepare(
    arguments: &Arguments,
    parquet: &Path,
    scratch: &Path,
    report: &mut Report,
) -> Result<Vec<(String, Engine)>> {
    let mut engines = vec![("bare Parquet".to_owned(), Engine::BareParquet(parquet.to_owned()))];
    if let Some(program) = arguments.duckdb.clone() {
        engines.push((
            "DuckDB, Parquet".to_owned(),
            Engine::DuckDb { program, parquet: parquet.to_owned() },
        ));
    }
    report.add_load("COPY to Parquet", layout::time_copy(parquet, scratch).await?);
    let memory_limit =
        arguments.memory_limit.map(|limit| usize::try_from(limit.as_u64())).transpose()?;
    for layout in arguments.layout.iter().collect::<BTreeSet<_>>() {
        eprintln!("loading the {layout} tables");
        let warehouse = scratch.join(layout.to_string());
        report.add_load(
            &format!("CREATE TABLE AS, {layout}"),
            layout.load(parquet, &warehouse).await?,
        );
        for (cache, label) in [(true, "on"), (false, "off")] {
            let engine = Engine::Icesql { warehouse: warehouse.clone(), cache, memory_limit };
            engines.push((format!("{layout}, cache {label}"), engine));
        }
    }
    Ok(engines)
}

/// The first engine measured fills `expected`, to which all runs are held.
async fn measure(
    arguments: &Arguments,
    engine: &Engine,
    expected: &mut Vec<Rows>,
) -> Result<Vec<Timing>> {
    let mut timings = vec![];
    for (position, &number) in arguments.queries.iter().enumerate() {
        let failed = |error| format!("query {number}: {error}");
        let sql = queries::text(number, arguments.scale)?;
        let runs = engine.run(&sql, 1 + usize::from(arguments.runs)).await.map_err(failed)?;
        if expected.len() == position {
            expected.push(runs[0].rows.clone());
        }
        for run in &runs {
            answers::check(&run.rows, &expected[position], Tolerance::Engine).map_err(failed)?;
        }
        if let Some(published) = answers::published(number, arguments.scale) {
            answers::check(&runs[0].rows, &published, Tolerance::Published).map_err(failed)?;
        }
        timings.push(Timing::of(&runs.iter().map(|run| run.seconds).collect::<Vec<_>>()));
    }
    Ok(timings)
}
