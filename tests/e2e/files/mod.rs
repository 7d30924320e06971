//! Files as people save them: read right, or refused with the line and the remedy.

mod bad_records;
mod copy;
mod csv;
mod declared;
mod json;
mod large;
mod lossy_text;
mod many_files;
mod null_batches;
mod partitions;

use futures::TryStreamExt;
use iceberg_core::spec::Properties;
use iceberg_datafusion::{IcebergSession, Outcome, SessionOptions, SqlError};
use icesql_files::encode;
use tempfile::TempDir;
use tests::run_script;

/// A session and a folder, which SQL names as `@`.
struct Folder {
    session: IcebergSession,
    root: TempDir,
}

impl Folder {
    fn new() -> Self {
        let (session, root) =
            (IcebergSession::new(SessionOptions::default()).unwrap(), TempDir::new().unwrap());
        session.attach("test", "memory:", Properties::new()).unwrap();
        Self { session, root }
    }

    fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.root.path().join(name)).unwrap()
    }

    /// The rows as JSON lines, which shows names, NULLs and which values are text.
    async fn try_rows(&self, sql: &str) -> Result<String, SqlError> {
        let sql = sql.replace("'@", &format!("'{}", self.root.path().display()));
        let Outcome::Rows(mut rows) = self.session.execute(&sql).await? else {
            return Ok(String::new());
        };
        let (mut printer, mut text) = (encode::json_lines(&rows.schema()), String::new());
        while let Some(batch) = rows.try_next().await? {
            printer.batch(&batch, &mut text).unwrap();
        }
        Ok(text.trim_end().to_owned())
    }

    async fn rows(&self, sql: &str) -> String {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// The rows with `|` between values, and `@` for the folder.
    async fn cells(&self, sql: &str) -> Vec<String> {
        let root = self.root.path().to_str().unwrap();
        let rows = run_script(&self.session, &sql.replace("'@", &format!("'{root}"))).await;
        let rows = rows.unwrap_or_else(|error| panic!("{sql}: {error}"));
        rows.iter().map(|row| row.join("|").replace(root, "@")).collect()
    }

    async fn refuses(&self, sql: &str, parts: &[&str]) {
        let message = self.try_rows(sql).await.expect_err(sql).to_string();
        assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} in {message}");
    }
}
