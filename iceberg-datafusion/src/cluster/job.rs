//! One Ballista job, from its submission to the fetching of its result.
//!
//! Ballista's own client joins the partitions of a result into one stream, and lets a job run on when
//! nobody waits for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::BALLISTA_VERSION;
use ballista_core::client::BallistaClient;
use ballista_core::config::BallistaConfig;
use ballista_core::extension::{
    BallistaGrpcMetadataInterceptor, SessionConfigExt, SessionConfigHelperExt,
};
use ballista_core::serde::protobuf::execute_query_failure_result::Failure;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::execute_query_result::Result as Submission;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryFailureResult, ExecuteQueryParams,
    GetJobStatusParams, PartitionLocation,
};
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use ballista_core::version::BALLISTA_VERSION_HEADER;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use uuid::Uuid;

use super::failure::{self, root_cause};
use super::{Cluster, MAX_MESSAGE_BYTES, cores, no_executors};

/// How often a job is submitted before the loss of executors becomes its error.
const SUBMISSIONS: usize = 3;
const FETCH_ATTEMPTS: u8 = 3;
const FETCH_RETRY_MS: u64 = 500;
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Ballista lets a job wait for ever for a first executor, so the client looks for one this often.
const ROLL_CALL: Duration = Duration::from_secs(5);

type Scheduler = SchedulerGrpcClient<InterceptedService<Channel, BallistaGrpcMetadataInterceptor>>;

/// The settings that a job runs under: the session's own, and none of its extensions.
pub(super) fn settings(session: &SessionConfig) -> Result<SessionConfig> {
    let mut options = session.options().as_ref().clone();
    options.extensions = Default::default();
    // These keep the scheduler from changing the number of partitions of a stage.
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.repartition_file_scans = false;
    options.optimizer.prefer_existing_union = true;
    options.extensions.insert(BallistaConfig::default());
    options.set("ballista.client.io_retry_wait_time_ms", &FETCH_RETRY_MS.to_string())?;
    Ok(SessionConfig::from(options).with_ballista_grpc_client_max_message_size(MAX_MESSAGE_BYTES))
}

/// A job that is cancelled if it is dropped while it runs, and whose result is deleted if it is dropped later.
pub(super) struct Job {
    id: String,
    scheduler: Scheduler,
    runtime: Handle,
    has_ended: bool,
    /// Where each partition of the result lies.
    result: HashMap<usize, PartitionLocation>,
}

impl Job {
    /// Runs a plan to its end, and from its start again if Ballista would otherwise repeat a stage.
    pub(super) async fn run(
        cluster: Arc<Cluster>,
        plan: Vec<u8>,
        settings: SessionConfig,
    ) -> Result<Self> {
        let address = &cluster.address;
        let scheduler = connect(address).await.map_err(|cause| lost(address, &cause))?;
        let mut submissions = 0;
        loop {
            let mut job = Self::submit(scheduler.clone(), address, &plan, &settings).await?;
            submissions += 1;
            match job.wait(address).await? {
                Ok(()) => return Ok(job),
                Err(report)
                    if submissions < SUBMISSIONS && failure::asks_to_start_over(&report) =>
                {
                    tracing::debug!(job = job.id(), "submitting a job again");
                }
                Err(report) => return Err(failure::of_job(&report)),
            }
        }
    }

    async fn submit(
        mut scheduler: Scheduler,
        address: &str,
        plan: &[u8],
        settings: &SessionConfig,
    ) -> Result<Self> {
        let request = ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan.to_vec())),
            settings: settings.to_key_value_pairs(),
            session_id: "icesql".to_owned(),
            operation_id: Uuid::new_v4().to_string(),
        };
        let reply = scheduler.execute_query(request).await;
        let refusal = match reply.map(|reply| reply.into_inner().result) {
            Ok(Some(Submission::Success(accepted))) => {
                let (id, runtime) = (accepted.job_id, Handle::current());
                return Ok(Self {
                    id,
                    scheduler,
                    runtime,
                    has_ended: false,
                    result: HashMap::new(),
                });
            }
            Ok(Some(Submission::Failure(ExecuteQueryFailureResult {
                failure: Some(Failure::PlanParsingFailure(reason)),
            }))) => reason,
            Ok(other) => format!("{other:?}"),
            Err(status) => status.message().to_owned(),
        };
        exec_err!("the scheduler at {address} did not take the plan: {refusal}")
    }

    /// The inner error is the scheduler's report on a failed job.
    async fn wait(&mut self, address: &str) -> Result<Result<(), String>> {
        let started = Instant::now();
        let (mut known, mut roll_called) = (started, started);
        loop {
            tokio::time::sleep((started.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            let request = GetJobStatusParams { job_id: self.id.clone() };
            let reply = self.scheduler.get_job_status(request).await;
            let job = reply.map_err(|cause| lost(address, &cause))?.into_inner().status;
            match job.and_then(|job| job.status) {
                Some(Status::Successful(done)) => {
                    // A partition is listed again when its executor was lost. Only the last attempt counts.
                    let located = done.partition_location.into_iter().filter_map(|location| {
                        Some((location.partition_id.as_ref()?.partition_id as usize, location))
                    });
                    (self.result, self.has_ended) = (located.collect(), true);
                    return Ok(Ok(()));
                }
                Some(Status::Failed(failed)) => {
                    self.has_ended = true;
                    return Ok(Err(failed.error));
                }
                None if known.elapsed() > ROLL_CALL => {
                    return exec_err!("the scheduler at {address} has forgotten the job");
                }
                // For a moment, as it passes from one state to the next.
                None => {}
                Some(Status::Queued(_) | Status::Running(_)) => known = Instant::now(),
            }
            if roll_called.elapsed() > ROLL_CALL {
                if let Ok(0) = cores(address).await {
                    return no_executors(address);
                }
                roll_called = Instant::now();
            }
        }
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) async fn fetch(
        self: Arc<Self>,
        partition: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let location = self.result.get(&partition).cloned().unwrap_or_default();
        let layout = location.layout();
        let (Some(executor), Some(id)) = (location.executor_meta, location.partition_id) else {
            return exec_err!("the scheduler did not say where a part of the result lies");
        };
        let (host, port) = (executor.host.clone(), executor.port as u16);
        let lost = move |cause: String| {
            exec_datafusion_err!(
                "lost the executor at {host}:{port}, and with it part of the result: {cause}"
            )
        };
        let batches = async {
            let client = BallistaClient::try_new(
                &executor.host,
                port,
                MAX_MESSAGE_BYTES,
                false,
                None,
                FETCH_ATTEMPTS,
                FETCH_RETRY_MS,
                0,
                0,
            );
            client
                .await?
                .fetch_partition(&executor.id, &id.into(), location.file_id, layout, false)
                .await
        };
        let batches = batches.await.map_err(|cause| lost(root_cause(&cause)))?;
        let batches = batches.map_err(move |cause| {
            // The stream keeps the job, and so its result, until it ends.
            tracing::debug!(job = self.id(), %cause, "could not fetch a result");
            lost(root_cause(&cause))
        });
        Ok(batches.boxed())
    }
}

async fn connect(address: &str) -> Result<Scheduler, tonic::transport::Error> {
    let config = GrpcClientConfig::default();
    let endpoint = create_grpc_client_endpoint(format!("http://{address}"), Some(&config))?;
    let version = [(BALLISTA_VERSION_HEADER.to_owned(), BALLISTA_VERSION.to_owned())];
    let headers = BallistaGrpcMetadataInterceptor::new(version.into());
    Ok(SchedulerGrpcClient::with_interceptor(endpoint.connect().await?, headers)
        .max_encoding_message_size(MAX_MESSAGE_BYTES)
        .max_decoding_message_size(MAX_MESSAGE_BYTES))
}

fn lost(address: &str, cause: &(dyn std::error::Error + 'static)) -> DataFusionError {
    exec_datafusion_err!("lost the scheduler at {address}: {}", root_cause(cause))
}

impl Drop for Job {
    fn drop(&mut self) {
        let (mut scheduler, job_id, has_ended) =
            (self.scheduler.clone(), self.id.clone(), self.has_ended);
        // Should this fail, the scheduler cleans up by itself, later.
        self.runtime.spawn(async move {
            if has_ended {
                let request = CleanJobDataParams { job_id, remove_stage_ids: Vec::new() };
                scheduler.clean_job_data(request).await.ok();
            } else {
                scheduler.cancel_job(CancelJobParams { job_id }).await.ok();
            }
        });
    }
}
