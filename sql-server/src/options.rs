//! What the operator decides.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Error;

/// Where a server listens, and whom it lets do what.
pub struct Options {
    /// Any but a loopback address needs `tls`.
    pub address: IpAddr,
    /// The port for PostgreSQL's protocol. 0 takes any free one.
    pub postgres_port: Option<u16>,
    /// The port for the REST protocol and the health endpoint.
    pub rest_port: Option<u16>,
    /// Who may log in.
    pub users: Vec<User>,
    /// With these, clients must use TLS.
    pub tls: Option<TlsFiles>,
    /// Where clients may name files, and keep tables outside a warehouse.
    pub allowed_folders: Vec<String>,
    /// No client can lift these.
    pub limits: Limits,
    /// The pause between rounds of maintenance, if there are any.
    pub maintain_every: Option<Duration>,
    /// The same for refreshing materialized views.
    pub refresh_every: Option<Duration>,
}

/// Somebody who may log in.
pub struct User {
    /// It matches in any letter case.
    pub name: String,
    /// It is also the user's REST token.
    pub password: String,
    /// Whether every change is refused.
    pub read_only: bool,
}

/// Files in PEM.
pub struct TlsFiles {
    /// The chain, with the server's own certificate first.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// How much a client may take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Connections to each port.
    pub connections: usize,
    /// The size of a message or of a request's body.
    pub message_bytes: usize,
    /// The time of a statement or request.
    pub statement: Duration,
    /// The silence inside a transaction.
    pub idle_transaction: Duration,
    /// The wait for statements and transactions when the server stops.
    pub drain: Duration,
}

impl Options {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let is_folder = |it: &&String| it.contains("://") || Path::new(it).is_dir();
        let problem = if !self.address.is_loopback() && self.tls.is_none() {
            format!(
                "other machines can reach {}, so it needs TLS: add --tls-cert and --tls-key",
                self.address
            )
        } else if self.limits.message_bytes < 1024 {
            "--max-message-size must be at least 1KiB".to_owned()
        } else if let Some(folder) = self.allowed_folders.iter().find(|it| !is_folder(it)) {
            format!("--allow-folder: '{folder}' is not a folder")
        } else {
            return Ok(());
        };
        Err(Error::Options(problem))
    }
}
