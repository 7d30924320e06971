//! Ballista's scheduler and executor, as the shell runs them.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::error::BallistaError;
use ballista_core::extension::SessionConfigExt;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::{TcpListener, TcpStream};

use super::cores::recounting;
use super::{CONNECT_TIMEOUT, IcebergCodec, MAX_MESSAGE_BYTES};
use crate::DataCache;

const HEARTBEAT_SECONDS: u64 = 1;
/// How long a client has to fetch a result.
const RESULT_SECONDS: u64 = 3600;
const CONNECT_PAUSE: Duration = Duration::from_millis(100);

/// A scheduler. It holds no credentials and opens no table.
#[derive(Debug)]
pub struct Scheduler {
    /// Where to listen. Port 0 stands for any free port.
    pub address: SocketAddr,
    /// The host name by which executors reach it, if not the address.
    pub advertised_host: Option<String>,
    /// How long an executor may be silent before its tasks run elsewhere.
    pub executor_timeout_seconds: u64,
}

impl Scheduler {
    /// Serves until it fails, and first tells `listening` the address that it has.
    pub async fn run(self, listening: impl FnOnce(SocketAddr)) -> Result<()> {
        let listener = listen(self.address).await?;
        let address = listener.local_addr()?;
        listening(address);
        let config = SchedulerConfig {
            external_host: self.advertised_host.unwrap_or_else(|| host(address.ip())),
            bind_host: host(address.ip()),
            bind_port: address.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: self.executor_timeout_seconds,
            no_executors_grace_period_seconds: self.executor_timeout_seconds,
            expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
            finished_job_data_clean_up_interval_seconds: RESULT_SECONDS,
            finished_job_state_clean_up_interval_seconds: RESULT_SECONDS,
            grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES as u32,
            grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES as u32,
            grpc_client_max_message_size: MAX_MESSAGE_BYTES as u32,
            override_physical_codec: Some(Arc::new(IcebergCodec::new())),
            ..SchedulerConfig::default()
        };
        let serve = async {
            let state = recounting(&BallistaCluster::new_from_config(&config).await?);
            let scheduler =
                create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(state, Arc::new(config))
                    .await?;
            start_grpc_service_with_listener(listener, scheduler).await
        };
        serve.await.map_err(BallistaError::into_datafusion)
    }
}

/// An executor.
#[derive(Debug)]
pub struct Executor {
    /// The scheduler's `HOST:PORT`.
    pub scheduler: String,
    /// Holds the storage credentials.
    pub codec: IcebergCodec,
    /// The address to listen on.
    pub bind: IpAddr,
    /// The port for results; the next one takes tasks. The default is any two free ports.
    pub port: Option<u16>,
    /// The host name by which the other processes reach it. The default is the address that it is bound
    /// to or, where that is every address, the one that the scheduler sees it connect from.
    pub advertised_host: Option<String>,
    /// How many partitions it runs at once. The default is the number of cores.
    pub cores: Option<usize>,
    /// The bytes that running tasks may hold. The default is 70% of the memory.
    pub memory_limit: Option<usize>,
    /// The bytes of decoded columns to keep between tasks.
    pub data_cache: usize,
    /// Where it makes a folder for the rows that pass between stages. The default is the temporary folder.
    pub work_folder: Option<PathBuf>,
}

impl Executor {
    /// Serves until it fails, or the process is interrupted or told to terminate.
    pub async fn run(self) -> Result<()> {
        let scheduler = self
            .scheduler
            .rsplit_once(':')
            .and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)));
        let (scheduler_host, scheduler_port) = scheduler
            .ok_or_else(|| exec_datafusion_err!("the scheduler's address must be HOST:PORT"))?;
        let parent = self.work_folder.unwrap_or_else(std::env::temp_dir);
        let folder = tempfile::Builder::new().prefix("icesql-executor-").tempdir_in(parent)?;
        await_scheduler(&self.scheduler).await?;

        // Ballista takes port numbers and not sockets, so these only show that the ports are free.
        let next = self.port.map_or(0, |port| port.saturating_add(1));
        let results = listen((self.bind, self.port.unwrap_or(0)).into()).await?;
        let tasks = listen((self.bind, next).into()).await?;
        let (port, grpc_port) = (results.local_addr()?.port(), tasks.local_addr()?.port());
        drop((results, tasks));

        let cache = Arc::new(DataCache::new(self.data_cache));
        let config = ExecutorProcessConfig {
            bind_host: host(self.bind),
            external_host: self
                .advertised_host
                .or((!self.bind.is_unspecified()).then(|| host(self.bind))),
            port,
            grpc_port,
            scheduler_host,
            scheduler_port,
            vcores: self.cores.unwrap_or(0),
            memory_pool_size: self.memory_limit.map(|bytes| bytes as u64),
            work_dir: Some(folder.path().to_string_lossy().into_owned()),
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            grpc_max_decoding_message_size: MAX_MESSAGE_BYTES as u32,
            grpc_max_encoding_message_size: MAX_MESSAGE_BYTES as u32,
            override_physical_codec: Some(Arc::new(self.codec)),
            override_config_producer: Some(Arc::new(move || {
                SessionConfig::new_with_ballista().with_extension(Arc::clone(&cache))
            })),
            ..ExecutorProcessConfig::default()
        };
        start_executor_process(Arc::new(config)).await.map_err(BallistaError::into_datafusion)
    }
}

/// A scheduler and its executors are often started together.
async fn await_scheduler(address: &str) -> Result<()> {
    let started = Instant::now();
    while let Err(cause) = TcpStream::connect(address).await {
        if started.elapsed() > CONNECT_TIMEOUT {
            return exec_err!("no scheduler answers at {address}: {cause}");
        }
        tokio::time::sleep(CONNECT_PAUSE).await;
    }
    Ok(())
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.map_err(|cause| exec_datafusion_err!("cannot listen on {address}: {cause}"))
}

/// An address as it stands before a port.
fn host(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("[{address}]"),
    }
}
