//! Runs a query through DuckDB's command-line program.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use benches::{Result, quoted};

use crate::answers::split_line;
use crate::data;
use crate::engine::Run;

const TIMER: &str = "Run Time (s): real ";

pub(crate) fn run(program: &Path, parquet: &Path, sql: &str, times: usize) -> Result<Vec<Run>> {
    let mut script = tempfile::tempfile()?;
    for (name, file) in data::files(parquet) {
        writeln!(script, "CREATE VIEW {name} AS FROM read_parquet({});", quoted(&file))?;
    }
    write!(script, ".nullvalue ''\n.timer on\n{}", format!("{sql};\n").repeat(times))?;
    script.rewind()?;
    let output = Command::new(program)
        .args(["-batch", "-bail", "-list", "-noheader"])
        .stdin(script)
        .output();
    let output = output.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
    let (mut runs, mut rows) = (vec![], vec![]);
    for line in String::from_utf8(output.stdout)?.lines() {
        match line.strip_prefix(TIMER).and_then(|times| times.split(' ').next()) {
            Some(seconds) => {
                runs.push(Run { seconds: seconds.parse()?, rows: std::mem::take(&mut rows) })
            }
            None => rows.push(split_line(line)),
        }
    }
    if !output.status.success() || runs.len() != times {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(format!(
            "{} timed {} of {times} runs. {message}",
            program.display(),
            runs.len()
        )
        .into());
    }
    Ok(runs)
}
