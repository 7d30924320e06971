//! Starts a cluster's servers, and joins a session to one.

use std::num::NonZeroUsize;

use iceberg_datafusion::IcebergSession;
use iceberg_datafusion::cluster::{Cluster, Executor, Scheduler};

use crate::args::{Common, Server};
use crate::config::Sources;
use crate::error::{Error, Result};
use crate::text::{self, note};

pub(crate) async fn join(session: &IcebergSession, address: &str) -> Result<()> {
    Ok(Cluster::connect(address).await?.install(session.context())?)
}

pub(crate) async fn serve(server: &Server) -> Result<()> {
    match server {
        Server::Scheduler { port, executor_timeout, common } => {
            if common.bind.is_unspecified() && common.advertise.is_none() {
                return Err(Error::Usage(format!(
                    "--bind {} needs --advertise HOST, for executors to call back",
                    common.bind
                )));
            }
            let scheduler = Scheduler {
                address: (common.bind, *port).into(),
                advertised_host: common.advertise.clone(),
                executor_timeout_seconds: *executor_timeout,
            };
            common.start_log();
            Ok(scheduler.run(|address| note(&format!("Scheduler listening on {address}"))).await?)
        }
        Server::Executor {
            scheduler,
            port,
            cores,
            work_dir,
            memory_limit,
            data_cache,
            common,
            sources,
        } => {
            let executor = Executor {
                scheduler: scheduler.clone(),
                codec: Sources::gather(sources, None)?.into_codec()?,
                bind: common.bind,
                port: *port,
                advertised_host: common.advertise.clone(),
                cores: cores.map(NonZeroUsize::get),
                memory_limit: *memory_limit,
                data_cache: *data_cache,
                work_folder: work_dir.clone(),
            };
            note(&format!("Executor joining {}", text::escape(scheduler)));
            common.start_log();
            Ok(executor.run().await?)
        }
    }
}

impl Common {
    fn start_log(&self) {
        if !self.bind.is_loopback() {
            note(
                "warning: whoever can reach this server can read and write all that the executors can",
            );
        }
        if let (Ok(level), Ok(())) = (self.log_level.parse(), log::set_logger(&BallistaLog)) {
            log::set_max_level(level);
        }
    }
}

/// Adds icesql's warnings and leaves out every other library, since those that talk to storage can log what they sign.
struct BallistaLog;

impl log::Log for BallistaLog {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("ballista") || crate::logging::is_ours(metadata)
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            let (time, message) =
                (chrono::Utc::now().format("%FT%T%.3fZ"), record.args().to_string());
            note(&format!("{time} {} {}", record.level(), text::escape_lines(&message)));
        }
    }

    fn flush(&self) {}
}
