//! Which of the executors' cores are free.
//!
//! Ballista takes a core back when its task reports, but not if the task's stage has been rolled back or its job has
//! ended by then. Such cores would be lost until no job could run. Here a core is free unless a task is running on it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::error::Result;
use ballista_core::serde::protobuf::ExecutorHeartbeat;
use ballista_core::serde::scheduler::{ExecutorData, ExecutorMetadata};
use ballista_scheduler::cluster::{
    BallistaCluster, BoundTask, ClusterState, ClusterStateEventStream, ExecutorSlot,
};
use ballista_scheduler::config::TaskDistributionPolicy;
use ballista_scheduler::state::task_manager::JobInfoCache;
use tokio::sync::Mutex;

type Jobs = HashMap<JobId, JobInfoCache>;
type CoresByExecutor = HashMap<String, u32>;

pub(super) fn recounting(cluster: &BallistaCluster) -> BallistaCluster {
    let state = Recounting { inner: cluster.cluster_state(), taken: Mutex::default() };
    BallistaCluster::new(Arc::new(state), cluster.job_state())
}

struct Recounting {
    inner: Arc<dyn ClusterState>,
    /// The cores that `inner` holds to be in use.
    taken: Mutex<CoresByExecutor>,
}

async fn busy_cores(jobs: &Jobs) -> CoresByExecutor {
    let mut busy = CoresByExecutor::new();
    for job in jobs.values() {
        let graph = job.execution_graph.read().await;
        for task in graph.running_tasks() {
            let cores = graph.task_vcores(task.stage_id, task.task_id).unwrap_or_default();
            *busy.entry(task.executor_id).or_default() += cores;
        }
    }
    busy
}

#[async_trait]
impl ClusterState for Recounting {
    async fn init(&self) -> Result<()> {
        self.inner.init().await
    }

    async fn bind_schedulable_tasks(
        &self,
        distribution: TaskDistributionPolicy,
        jobs: Arc<Jobs>,
        executors: Option<HashSet<String>>,
    ) -> Result<Vec<BoundTask>> {
        let mut taken = self.taken.lock().await;
        let busy = busy_cores(&jobs).await;
        let mut freed = Vec::new();
        for (executor, cores) in taken.iter_mut() {
            let idle = cores.saturating_sub(busy.get(executor).copied().unwrap_or_default());
            *cores -= idle;
            freed.push((executor.clone(), idle));
        }
        self.inner.unbind_tasks(freed).await?;
        let bound = self.inner.bind_schedulable_tasks(distribution, jobs, executors).await?;
        for (executor, task) in &bound {
            *taken.entry(executor.clone()).or_default() += task.vcores_consumed;
        }
        Ok(bound)
    }

    /// The next binding finds the cores free.
    async fn unbind_tasks(&self, _: Vec<ExecutorSlot>) -> Result<()> {
        Ok(())
    }

    async fn register_executor(
        &self,
        metadata: ExecutorMetadata,
        spec: ExecutorData,
    ) -> Result<()> {
        self.inner.register_executor(metadata, spec).await
    }

    async fn save_executor_metadata(&self, metadata: ExecutorMetadata) -> Result<()> {
        self.inner.save_executor_metadata(metadata).await
    }

    async fn get_executor_metadata(&self, executor: &str) -> Result<ExecutorMetadata> {
        self.inner.get_executor_metadata(executor).await
    }

    async fn registered_executor_metadata(&self) -> Vec<ExecutorMetadata> {
        self.inner.registered_executor_metadata().await
    }

    async fn save_executor_heartbeat(&self, heartbeat: ExecutorHeartbeat) -> Result<()> {
        self.inner.save_executor_heartbeat(heartbeat).await
    }

    async fn remove_executor(&self, executor: &str) -> Result<()> {
        let mut taken = self.taken.lock().await;
        taken.remove(executor);
        self.inner.remove_executor(executor).await
    }

    fn executor_heartbeats(&self) -> HashMap<String, ExecutorHeartbeat> {
        self.inner.executor_heartbeats()
    }

    fn get_executor_heartbeat(&self, executor: &str) -> Option<ExecutorHeartbeat> {
        self.inner.get_executor_heartbeat(executor)
    }

    async fn cluster_state_events(&self) -> Result<ClusterStateEventStream> {
        self.inner.cluster_state_events().await
    }
}
