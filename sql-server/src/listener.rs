//! Accepting connections.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::tls::Socket;
use crate::{Error, Shared};

/// How long a new connection may take to log in, or to send the head of a request.
pub(crate) const GREETING_TIME: Duration = Duration::from_secs(15);
/// Sockets past the limit of connections, for telling clients so, for cancelling and for health checks.
const SPARE_SOCKETS: usize = 128;

pub(crate) struct Listener {
    sockets: TcpListener,
    address: SocketAddr,
}

impl Listener {
    pub(crate) async fn open(
        address: IpAddr,
        port: Option<u16>,
        flag: &'static str,
    ) -> Result<Option<Self>, Error> {
        let Some(address) = port.map(|port| SocketAddr::new(address, port)) else {
            return Ok(None);
        };
        let opened = TcpListener::bind(address)
            .await
            .and_then(|sockets| Ok(Self { address: sockets.local_addr()?, sockets }));
        opened.map(Some).map_err(|cause| Error::Listen { address, flag, cause })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Gives each connection a task, until the server drains.
    pub(crate) async fn accept_all<F>(
        self,
        shared: &Shared,
        serve: impl Fn(Socket, SocketAddr) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let room = Arc::new(Semaphore::new(shared.limits.connections + SPARE_SOCKETS));
        let next =
            || async { (Arc::clone(&room).acquire_owned().await, self.sockets.accept().await) };
        while let Some((place, accepted)) = shared.draining.run_until_cancelled(next()).await {
            let Ok((socket, peer)) =
                accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a connection"))
            else {
                // As when the process has run out of file descriptors.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            // Without probes, a client whose machine went away would keep its place for ever.
            let probes = TcpKeepalive::new().with_time(Duration::from_secs(60));
            drop(socket.set_nodelay(true).and(SockRef::from(&socket).set_tcp_keepalive(&probes)));
            let connection = serve(Box::new(socket), peer);
            shared.tasks.spawn(async move {
                connection.await;
                drop(place);
            });
        }
    }
}
