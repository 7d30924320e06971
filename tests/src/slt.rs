//! Runs sqllogictest files.
//!
//! Each file gets an empty [`Warehouse`]. Three things are added to the format:
//!
//! - `LET name = query`, as a statement, keeps the query's first value. `${name}` stands for it in
//!   later SQL, and it shows as `${name}` where a whole value of a result equals it.
//! - `${dir}` is the warehouse's folder, in SQL and in results.
//! - `EXPLAIN` gives only the operators of the physical plan.
//!
//! An empty string shows as `(empty)`. Each `connection` is another session on the same catalog.
//!
//! The letters after `query` are the types of the columns: `B` boolean, `I` integer, `R` decimal or float, `T` text,
//! `D` date, time or interval, `P` timestamp, and `?` for any other.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg_datafusion::arrow::datatypes::DataType;
use iceberg_datafusion::{IcebergSession, Outcome, SessionOptions, SqlError};
use sqllogictest::{AsyncDB, ColumnType, DBOutput, Runner, strict_column_validator};

use crate::warehouse::text_of;
use crate::{Warehouse, cells};

/// Runs one file, and gives the reports of its failures.
pub async fn run_slt(file: &Path) -> Result<(), String> {
    let warehouse = Arc::new(Warehouse::default());
    let mut runner = Runner::new(|| async {
        let session = warehouse.second_session(SessionOptions::default());
        Ok(Engine { warehouse: Arc::clone(&warehouse), session, variables: Vec::new() })
    });
    runner.with_column_validator(strict_column_validator);
    let mut failures = Vec::new();
    for record in sqllogictest::parse_file(file).map_err(|error| error.to_string())? {
        if let Err(error) = runner.run_async(record).await {
            failures.push(error.display(false).to_string());
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Letter(char);

impl Letter {
    fn of(data_type: &DataType) -> Self {
        Self(match data_type {
            DataType::Boolean => 'B',
            DataType::Timestamp(..) => 'P',
            _ if data_type.is_integer() => 'I',
            _ if data_type.is_numeric() => 'R',
            _ if data_type.is_string() => 'T',
            _ if data_type.is_temporal() => 'D',
            _ => '?',
        })
    }
}

impl ColumnType for Letter {
    fn from_char(letter: char) -> Option<Self> {
        "BIRTDP?".contains(letter).then_some(Self(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

struct Engine {
    warehouse: Arc<Warehouse>,
    session: IcebergSession,
    /// `${name}` and its value, latest first.
    variables: Vec<(String, String)>,
}

impl Engine {
    fn show(&self, value: String) -> String {
        // A short value, such as a count, would turn up by chance.
        match self.variables.iter().find(|(_, known)| *known == value && value.len() > 8) {
            Some((name, _)) => name.clone(),
            None if value.is_empty() => "(empty)".to_owned(),
            None => value.replace(self.warehouse.path().to_str().unwrap(), "${dir}"),
        }
    }
}

/// A row for each operator, with a dash for each level, and the table of a scan.
fn outline(plan: &str) -> Vec<Vec<String>> {
    let row = |line: &str| {
        let depth = (line.len() - line.trim_start().len()) / 2;
        let operator = line.trim_start().split(':').next().unwrap();
        let table = line.split(", ").find_map(|part| part.strip_prefix("table="));
        [format!("{}{operator}", "-".repeat(depth))]
            .into_iter()
            .chain(table.map(str::to_owned))
            .collect::<Vec<_>>()
            .join(" ")
    };
    plan.lines().map(|line| vec![row(line)]).collect()
}

#[async_trait]
impl AsyncDB for Engine {
    type Error = SqlError;
    type ColumnType = Letter;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<Letter>, SqlError> {
        let sql = sql.replace("${dir}", self.warehouse.path().to_str().unwrap());
        let sql = self.variables.iter().fold(sql, |sql, (name, value)| sql.replace(name, value));
        let session = &self.session;
        if let Some((name, query)) = sql.strip_prefix("LET ").and_then(|rest| rest.split_once('='))
        {
            let value = cells(session, query)
                .await?
                .concat()
                .into_iter()
                .next()
                .expect("LET needs a value");
            self.variables.insert(0, (format!("${{{}}}", name.trim()), value));
            return Ok(DBOutput::StatementComplete(0));
        }
        let rows = match session.execute(&sql).await? {
            Outcome::Rows(rows) => rows,
            Outcome::Changed(count) => return Ok(DBOutput::StatementComplete(count)),
            _ => return Ok(DBOutput::StatementComplete(0)),
        };
        let types =
            rows.schema().fields().iter().map(|field| Letter::of(field.data_type())).collect();
        let rows = text_of(rows).await?;
        if let Some([_, plan]) =
            rows.last().map(Vec::as_slice).filter(|row| row[0] == "physical_plan")
        {
            return Ok(DBOutput::Rows { types: vec![Letter('T')], rows: outline(plan) });
        }
        let rows = rows.into_iter();
        let rows = rows.map(|row| row.into_iter().map(|value| self.show(value)).collect());
        Ok(DBOutput::Rows { types, rows: rows.collect() })
    }

    async fn shutdown(&mut self) {}
}
