//! PostgreSQL's protocol. A database is a catalog, and a schema is a namespace.

mod catalog;
mod client;
mod command;
mod connection;
mod copy;
mod error;
mod login;
mod query;
mod rows;
mod settings;
mod supervisor;
mod types;
mod wire;
mod words;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::connection::Connection;
use self::error::{PgError, Result, code};
use self::login::Login;
use self::supervisor::{CancelKeys, Supervisor};
use self::wire::Wire;
use crate::Shared;
use crate::listener::{GREETING_TIME, Listener};
use crate::tls::Socket;

/// How long a client may take to read the last message.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

/// What the connections to this port share.
struct Port {
    server: Arc<Shared>,
    cancel_keys: CancelKeys,
    places: Semaphore,
}

pub(crate) async fn serve(server: Arc<Shared>, listener: Listener) {
    let places = Semaphore::new(server.limits.connections);
    let port = Arc::new(Port { server, cancel_keys: CancelKeys::default(), places });
    listener
        .accept_all(&port.server, |socket, peer| connect(Arc::clone(&port), socket, peer))
        .await;
}

async fn connect(port: Arc<Port>, socket: Socket, peer: SocketAddr) {
    let mut wire = Wire::new(socket);
    let login = port
        .server
        .draining
        .run_until_cancelled(timeout(GREETING_TIME, login::log_in(&port, &mut wire)))
        .await;
    let outcome = match login {
        Some(Ok(Ok(Some(login)))) => converse(&port, &mut wire, login).await,
        Some(Ok(Ok(None))) => Ok(()),
        Some(Ok(Err(error))) => Err(error),
        Some(Err(_)) => Err(PgError::fatal(code::BAD_LOGIN, "the client took too long to log in")),
        None => Err(PgError::shutdown()),
    };
    if let Err(error) = outcome
        && error.code != code::CONNECTION_FAILURE
    {
        // The message can repeat what the client sent, such as a password in place of its name.
        tracing::info!(%peer, sqlstate = error.code, "closed a connection");
        drop(wire.send_error(&PgError { is_fatal: true, ..error }));
        drop(timeout(FAREWELL_TIME, wire.close()).await);
    }
}

async fn converse(port: &Port, wire: &mut Wire, login: Login) -> Result<()> {
    let limits = port.server.limits;
    let _place = port.places.try_acquire().map_err(|_| {
        let message = format!(
            "the server has its limit of {} connections (--max-connections)",
            limits.connections
        );
        PgError::fatal(code::TOO_MANY_CONNECTIONS, message)
    })?;
    wire.max_message_bytes = limits.message_bytes;
    Connection::open(Supervisor::new(port, wire), login).await?.run().await
}
