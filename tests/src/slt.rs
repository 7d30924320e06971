//! Runs sqllogictest files.
//!
//! Each file gets an empty [`Warehouse`]. Two things are added to the format:
//!
//! - `LET name = query`, as a statement, keeps the query's first value. `${name}` stands for it in
//!   later SQL, and it shows as `${name}` where a whole value of a result equals it.
//! - `${dir}` is the warehouse's folder, in SQL and in results.
//!
//! An empty string shows as `(empty)`. The types after `query` are not checked.

use std::path::Path;

use async_trait::async_trait;
use iceberg_datafusion::SqlError;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::{Warehouse, cells};

/// Runs one file, and gives the reports of its failures.
pub async fn run_slt(file: &Path) -> Result<(), String> {
    let mut runner = Runner::new(|| async {
        Ok(Engine { warehouse: Warehouse::default(), variables: Vec::new() })
    });
    let mut failures = Vec::new();
    for record in sqllogictest::parse_file(file).map_err(|error| error.to_string())? {
        if let Err(error) = runner.run_async(record).await {
            failures.push(error.display(false).to_string());
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

struct Engine {
    warehouse: Warehouse,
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

#[async_trait]
impl AsyncDB for Engine {
    type Error = SqlError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, SqlError> {
        let sql = sql.replace("${dir}", self.warehouse.path().to_str().unwrap());
        let sql = self.variables.iter().fold(sql, |sql, (name, value)| sql.replace(name, value));
        let session = self.warehouse.session();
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
        let rows = cells(session, &sql).await?;
        let changes = ["INSERT", "DELETE", "UPDATE", "MERGE", "TRUNCATE"]
            .iter()
            .any(|verb| sql.to_uppercase().starts_with(verb));
        if changes {
            return Ok(DBOutput::StatementComplete(rows[0][0].parse().unwrap()));
        }
        let types = vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)];
        Ok(DBOutput::Rows {
            types,
            rows: rows
                .into_iter()
                .map(|row| row.into_iter().map(|value| self.show(value)).collect())
                .collect(),
        })
    }

    async fn shutdown(&mut self) {}
}
