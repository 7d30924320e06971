//! Replacing rows of `iceberg_tables`, each only if it is still as it was read.

use super::database::{Cause, Failure, Statement};
use super::{BY_NAME, SCHEMA_VERSION, Sql};
use crate::catalog::metastore::Replacement;
use crate::ident::{Kind, TableIdent};
use crate::table::Entry;

impl Sql {
    /// False if a row has changed. The column `iceberg_type` may be absent, and only views need it.
    pub(super) async fn replace(&self, replacements: &[Replacement<'_>]) -> Result<bool, Failure> {
        let statements = |is_typed| -> Vec<_> {
            replacements.iter().flat_map(|it| self.statements(it, is_typed)).collect()
        };
        match self.change(&statements(true)).await {
            Err(Failure { cause: Cause::MissingColumn, .. }) => {}
            outcome => return outcome,
        }
        if replacements.iter().filter_map(|it| it.to).all(|entry| entry.kind == Kind::Table) {
            return self.change(&statements(false)).await;
        }
        if self.schema_version.as_deref() != Some("V1") {
            let message =
                format!("views need the column iceberg_type: set {SCHEMA_VERSION} to V1 to add it");
            return Err(Failure::new(Cause::Refused, message));
        }
        let upgrade = "ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)";
        self.change(&[Statement::new(upgrade, &[])]).await?;
        self.change(&statements(true)).await
    }

    fn statements(&self, replacement: &Replacement<'_>, is_typed: bool) -> Vec<Statement> {
        let &Replacement { name, from, to } = replacement;
        let if_current = |action: &str, values: &[&str]| {
            let sql = format!("{action} WHERE metadata_location = ? AND {BY_NAME}");
            self.about(name, sql, values).matching()
        };
        match (from, to) {
            // This changes nothing, but locks the row until the others have been changed.
            (Some(from), Some(to)) if from == to => {
                let action = "UPDATE iceberg_tables SET metadata_location = metadata_location";
                vec![if_current(action, &[&from.metadata_file])]
            }
            (Some(from), Some(to)) if from.kind == to.kind => {
                let action = "UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = ?";
                vec![if_current(
                    action,
                    &[&to.metadata_file, &from.metadata_file, &from.metadata_file],
                )]
            }
            _ => {
                let delete = from
                    .map(|from| if_current("DELETE FROM iceberg_tables", &[&from.metadata_file]));
                delete.into_iter().chain(to.map(|to| self.insert(name, to, is_typed))).collect()
            }
        }
    }

    fn insert(&self, name: &TableIdent, entry: &Entry, is_typed: bool) -> Statement {
        let (column, value) = match entry.kind {
            _ if !is_typed => ("", ""),
            Kind::View => ("iceberg_type, ", "'VIEW', "),
            _ => ("iceberg_type, ", "'TABLE', "),
        };
        let columns =
            format!("{column}metadata_location, catalog_name, table_namespace, table_name");
        let sql = format!("INSERT INTO iceberg_tables ({columns}) VALUES ({value}?, ?, ?, ?)");
        self.about(name, sql, &[&entry.metadata_file])
    }
}
