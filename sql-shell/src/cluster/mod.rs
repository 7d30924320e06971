//! `icesql scheduler`, `icesql executor` and `--cluster`.

#[cfg(feature = "cluster")]
mod run;

#[cfg(not(feature = "cluster"))]
pub(crate) use self::absent::{join, serve};
#[cfg(feature = "cluster")]
pub(crate) use self::run::{join, serve};

#[cfg(not(feature = "cluster"))]
mod absent {
    use iceberg_datafusion::IcebergSession;

    use crate::error::{Error, Result};

    fn refusal() -> Error {
        Error::Usage(
            "this icesql was built without the `cluster` feature; \
             get one with: cargo install --locked --path sql-shell --features cluster"
                .to_owned(),
        )
    }

    pub(crate) async fn serve(_: &crate::args::Server) -> Result<()> {
        Err(refusal())
    }

    pub(crate) async fn join(_: &IcebergSession, _: &str) -> Result<()> {
        Err(refusal())
    }
}
