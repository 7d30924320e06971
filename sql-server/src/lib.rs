//! icesql's server: PostgreSQL's protocol and Iceberg's REST protocol, over one [`Engine`].
//!
//! This crate serves `icesql serve`, and promises nothing to other users.

mod http;
mod lanes;
mod listener;
mod options;
mod postgres;
mod runtime;
mod tls;
mod upkeep;
mod users;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use iceberg_core::storage::AllowedFolders;
use iceberg_datafusion::Engine;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::lanes::Lanes;
use self::listener::Listener;
pub use self::options::{Limits, Options, TlsFiles, User};
pub use self::runtime::{STACK_SIZE, new_runtime};
use self::tls::Tls;
use self::upkeep::Job;
use self::users::Users;
pub use self::users::random_password;

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options are wrong or unsafe.
    #[error("{0}")]
    Options(String),
    /// A port could not be opened.
    #[error("cannot listen on {address}: {cause}; choose another port with {flag}")]
    Listen {
        /// The address and port.
        address: SocketAddr,
        /// The flag that sets the port.
        flag: &'static str,
        /// What the system said.
        cause: io::Error,
    },
}

/// What all connections share.
struct Shared {
    engine: Engine,
    users: Arc<Users>,
    tls: Option<Tls>,
    allowed: AllowedFolders,
    limits: Limits,
    lanes: Lanes,
    /// Connections, and requests that may outlive theirs.
    tasks: TaskTracker,
    /// No new work is taken.
    draining: CancellationToken,
    /// The work that is left is cancelled.
    closing: CancellationToken,
}

/// A server whose ports are open.
pub struct Server {
    shared: Arc<Shared>,
    postgres: Option<Listener>,
    rest: Option<Listener>,
    jobs: [(Job, Option<Duration>); 2],
}

impl Server {
    /// Checks the options and opens the ports. Clients wait until the server [runs](Self::run).
    pub async fn bind(engine: Engine, options: Options) -> Result<Self, Error> {
        options.check()?;
        let Options {
            address,
            postgres_port,
            rest_port,
            users,
            tls,
            allowed_folders,
            limits,
            maintain_every,
            refresh_every,
        } = options;
        let shared = Shared {
            engine,
            users: Arc::new(Users::new(users)?),
            tls: tls.as_ref().map(Tls::load).transpose()?,
            allowed: AllowedFolders::new(allowed_folders),
            limits,
            lanes: Lanes::default(),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            jobs: [(Job::Maintain, maintain_every), (Job::Refresh, refresh_every)],
            postgres: Listener::open(address, postgres_port, "--postgres").await?,
            rest: Listener::open(address, rest_port, "--rest").await?,
        })
    }

    /// Where PostgreSQL's protocol is served, if it is.
    pub fn postgres_address(&self) -> Option<SocketAddr> {
        self.postgres.as_ref().map(Listener::address)
    }

    /// Where the REST protocol is served, if it is.
    pub fn rest_address(&self) -> Option<SocketAddr> {
        self.rest.as_ref().map(Listener::address)
    }

    /// Serves until `stop` ends, and then drains. A commit that is under way is always awaited.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { shared, postgres, rest, jobs } = self;
        for (job, pause) in jobs.into_iter().filter_map(|(job, pause)| Some((job, pause?))) {
            shared.tasks.spawn(upkeep::repeat(Arc::clone(&shared), job, pause));
        }
        if let Some(listener) = postgres {
            shared.tasks.spawn(postgres::serve(Arc::clone(&shared), listener));
        }
        if let Some(listener) = rest {
            shared.tasks.spawn(http::serve(Arc::clone(&shared), listener));
        }
        stop.await;
        tracing::info!("stopping: waiting for statements and transactions to end");
        shared.draining.cancel();
        shared.tasks.close();
        if tokio::time::timeout(shared.limits.drain, shared.tasks.wait()).await.is_err() {
            tracing::warn!("cancelling the statements and transactions that are left");
            shared.closing.cancel();
            shared.tasks.wait().await;
        }
        shared.lanes.settle().await;
    }
}
