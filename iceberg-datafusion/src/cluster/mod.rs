//! Runs statements on [Apache DataFusion Ballista](https://datafusion.apache.org/ballista/).
//!
//! A session with a [`Cluster`] plans a statement as it would for itself, and hands Ballista the parts
//! of the physical plan that read or write tables. Catalogs and commits never leave the client.
//! Ballista's scheduler and executors need an [`IcebergCodec`].
//!
//! ```no_run
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use iceberg_datafusion::cluster::Cluster;
//! use iceberg_datafusion::{IcebergSession, SessionOptions};
//!
//! let session = IcebergSession::new(SessionOptions::default())?;
//! Cluster::connect("localhost:50050").await?.install(session.context())?;
//! # Ok(())
//! # }
//! ```

mod access;
mod codec;
mod cores;
mod distribute;
mod expressions;
mod failure;
mod fidelity;
mod job;
mod joins;
mod logical;
mod prepare;
mod remote;
mod sealed;
mod servers;
mod table_exec;

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use serde::Deserialize;

pub use self::codec::IcebergCodec;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::servers::{Executor, Scheduler};
use crate::provider::write::Executors;

type Plan = Arc<dyn ExecutionPlan>;

/// The most bytes in a message between the processes, and so in a plan.
const MAX_MESSAGE_BYTES: usize = 128 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// More partitions than cores, so that one slow partition does not leave the other cores idle.
const PARTITIONS_PER_CORE: usize = 2;
/// The operators that these rules make cannot leave the process, or are of no use outside it.
const LOCAL_RULES: [&str; 11] = [
    "adaptive_filters",
    "external_sorts",
    "grand_totals",
    "hash_aggregates",
    "hash_joins",
    "narrow_decimals",
    "shared_ctes",
    "shared_plans",
    "sorted_scans",
    "windows",
    "yielding_joins",
];

/// A Ballista cluster, as its client sees it.
#[derive(Clone, Debug)]
pub struct Cluster {
    address: String,
    partitions: usize,
}

impl Cluster {
    /// The cluster whose scheduler is at `HOST:PORT`, with each step of a plan cut into this many partitions.
    ///
    /// Nothing is contacted until a statement runs.
    pub fn new(address: impl Into<String>, partitions: usize) -> Self {
        Self { address: address.into(), partitions: partitions.max(1) }
    }

    /// Like [`new`](Self::new), with two partitions for each core that the scheduler's REST API reports.
    pub async fn connect(address: &str) -> Result<Self> {
        let cores = cores(address).await.map_err(|cause| {
            let cause = failure::root_cause(&cause);
            exec_datafusion_err!("no scheduler answers at {address}: {cause}")
        })?;
        match cores {
            0 => no_executors(address),
            cores => Ok(Self::new(address, cores * PARTITIONS_PER_CORE)),
        }
    }

    /// Makes a session read and write Iceberg tables on this cluster. Call it once, after adding
    /// optimizer rules. The session loses its prepared statements.
    pub fn install(self, context: &SessionContext) -> Result<()> {
        let mut builder = SessionStateBuilder::new_from_existing(context.state())
            .with_session_id(context.session_id());
        let cluster = Arc::new(self);
        let config = builder.config().get_or_insert_default();
        let options = config.options_mut();
        options.execution.target_partitions = cluster.partitions;
        // Ballista has no way to deal batches out in turn, or to pass a filter to a running stage.
        options.optimizer.enable_round_robin_repartition = false;
        options.set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
        config.set_extension::<Box<dyn Executors>>(Arc::new(Box::new(Arc::clone(&cluster))));

        let logical = &mut builder.optimizer().get_or_insert_default().rules;
        logical.retain(|rule| !LOCAL_RULES.contains(&rule.name()));
        let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
        rules.retain(|rule| !LOCAL_RULES.contains(&rule.name()));
        let requirements = rules.iter().position(|rule| rule.name() == "EnsureRequirements");
        rules.insert(requirements.unwrap_or(0), Arc::new(joins::SeparableJoins));
        rules.push(Arc::new(distribute::Distribute(cluster)));
        *context.state_ref().write() = builder.build();
        Ok(())
    }
}

impl Executors for Arc<Cluster> {
    fn distribute(&self, plan: Plan) -> Result<Plan> {
        distribute::distribute(plan, self)
    }
}

/// The cores of all executors that the scheduler knows.
async fn cores(address: &str) -> reqwest::Result<usize> {
    #[derive(Deserialize)]
    struct Listed {
        specification: Specification,
    }
    #[derive(Deserialize)]
    struct Specification {
        vcores: usize,
    }
    let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false);
    let client = client.timeout(CONNECT_TIMEOUT).build()?;
    let reply = client.get(format!("http://{address}/api/executors")).send().await?;
    let executors: Vec<Listed> = reply.error_for_status()?.json().await?;
    Ok(executors.iter().map(|executor| executor.specification.vcores).sum())
}

fn no_executors<T>(address: &str) -> Result<T> {
    exec_err!("the scheduler at {address} has no executors")
}
