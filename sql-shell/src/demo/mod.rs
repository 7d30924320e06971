//! `--demo`: a throwaway warehouse.

use std::path::Path;

use iceberg_core::spec::Properties;
use iceberg_datafusion::{IcebergSession, SessionOptions, script};
use tempfile::TempDir;

use crate::error::{Error, Result};

pub(crate) const TOUR: &str = concat!(
    "This warehouse is deleted when you leave. Its table taxis holds made-up trips.\nTry:\n\n",
    include_str!("tour.sql")
);

/// The warehouse lasts as long as this value.
pub(crate) struct Demo(TempDir);

impl Demo {
    /// Uses a session of its own, since the user's may be read-only.
    pub(crate) async fn create() -> Result<Self> {
        let folder = TempDir::with_prefix("icesql-demo-").map_err(Error::System)?;
        let session = IcebergSession::new(SessionOptions::default())?;
        session.attach("demo", &folder.path().to_string_lossy(), Properties::new())?;
        for statement in script::split(include_str!("setup.sql")) {
            session.execute(statement.text()).await?;
        }
        Ok(Self(folder))
    }

    pub(crate) fn warehouse(&self) -> &Path {
        self.0.path()
    }
}
