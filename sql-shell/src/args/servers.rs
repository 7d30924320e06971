//! The flags of `icesql scheduler` and `icesql executor`. Every build knows them.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{SourceArgs, size};

#[derive(Subcommand)]
pub(crate) enum Server {
    /// Run a cluster's scheduler. Its port has no authentication
    Scheduler {
        /// The port to listen on; 0 takes any free one
        #[arg(long, default_value_t = 50050)]
        port: u16,

        /// Run an executor's tasks elsewhere once it has been silent this long
        #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(2..=86_400))]
        executor_timeout: u64,

        #[command(flatten)]
        common: Common,
    },
    /// Run one of a cluster's executors. Its ports have no authentication
    ///
    /// Catalogs and tables are given here only for their storage credentials, under the names and
    /// locations that clients use.
    Executor {
        /// The scheduler to work for
        #[arg(long, value_name = "HOST:PORT", value_parser = address)]
        scheduler: String,

        /// Listen on this port and the next [default: any two free ports]
        #[arg(long, value_parser = clap::value_parser!(u16).range(1..65_535))]
        port: Option<u16>,

        /// Run this many partitions at once [default: the number of cores]
        #[arg(long, value_name = "N")]
        cores: Option<NonZeroUsize>,

        /// Keep the rows that pass between stages under this folder [default: the temporary folder]
        #[arg(long, value_name = "DIR")]
        work_dir: Option<PathBuf>,

        /// Bound the memory that tasks use [default: 70% of the memory]
        #[arg(long, value_name = "SIZE", value_parser = size)]
        memory_limit: Option<usize>,

        /// Keep this much column data between tasks
        #[arg(long, value_name = "SIZE", value_parser = size, default_value = "0")]
        data_cache: usize,

        #[command(flatten)]
        common: Common,

        #[command(flatten)]
        sources: SourceArgs,
    },
}

#[derive(Args)]
pub(crate) struct Common {
    /// The address to listen on. Give another only on a trusted network
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    pub(crate) bind: IpAddr,

    /// The host name by which other machines reach this one [default: the --bind address]
    #[arg(long, value_name = "HOST")]
    pub(crate) advertise: Option<String>,

    /// How much of Ballista's log to print
    #[arg(long, value_name = "LEVEL", default_value = "warn", value_parser = ["off", "error", "warn", "info", "debug"])]
    pub(crate) log_level: String,
}

pub(crate) fn address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && !host.contains(['/', '@']) && port.parse::<u16>().is_ok() =>
        {
            Ok(text.to_owned())
        }
        _ => Err("expected HOST:PORT, such as localhost:50050"),
    }
}
