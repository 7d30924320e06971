//! The flags of `icesql serve`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tracing::level_filters::LevelFilter;

use super::{EngineArgs, log_level, size};

const ABOUT_USERS: &str = "\
The first user is icesql, whose password and REST token is ICESQL_PASSWORD. Without that,
one is generated and shown. The configuration file can list more users.";

#[derive(Args)]
#[command(after_help = ABOUT_USERS)]
pub(crate) struct ServeArgs {
    /// Serve PostgreSQL's protocol on this port; 0 takes any free one [default without --rest: 5432]
    #[arg(long, value_name = "PORT")]
    pub(crate) postgres: Option<u16>,

    /// Serve Iceberg's REST protocol and /health on this port [default without --postgres: 8181]
    #[arg(long, value_name = "PORT")]
    pub(crate) rest: Option<u16>,

    /// The address to listen on. Any but a loopback address needs TLS
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    pub(crate) bind: IpAddr,

    /// The server's certificate chain, in PEM. Clients must then use TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,

    /// Let clients read and write files, and keep tables, under this folder or URL
    #[arg(long, value_name = "LOCATION")]
    pub(crate) allow_folder: Vec<String>,

    /// Compact, expire and tidy every table this often, as CALL system.maintain() does
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "read_only")]
    pub(crate) maintain_every: Option<Duration>,

    /// Refresh every materialized view this often
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "read_only")]
    pub(crate) refresh_every: Option<Duration>,

    /// What to print on standard error: info has each statement and request, debug also the work inside
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true, value_parser = log_level())]
    pub(crate) log_level: LevelFilter,

    /// Refuse further connections to a port once it has this many
    #[arg(long, value_name = "N", default_value_t = 100, help_heading = "Limits")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) max_connections: u16,

    /// Refuse a larger message, row of COPY, or REST request
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = size, help_heading = "Limits")]
    pub(crate) max_message_size: usize,

    /// Cancel a statement that takes longer
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration, help_heading = "Limits")]
    pub(crate) statement_timeout: Duration,

    /// Close a connection that stays idle for longer inside a transaction
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration, help_heading = "Limits")]
    pub(crate) idle_transaction_timeout: Duration,

    /// After SIGTERM or Ctrl-C, give statements and transactions this long to end
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = duration, help_heading = "Limits")]
    pub(crate) drain_timeout: Duration,

    #[command(flatten)]
    pub(crate) engine: EngineArgs,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(365 * 86_400);
    let time = humantime::parse_duration(text).ok().filter(|time| allowed.contains(time));
    time.ok_or("expected a time such as 30s, 10m or 2h, from 1ms to 365d")
}
