//! The HTTP port: the REST protocol and the health endpoint, within the server's limits.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use icesql_rest::{Principal, Refusal, Settings};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::Shared;
use crate::listener::{GREETING_TIME, Listener};
use crate::tls::Socket;

pub(crate) async fn serve(shared: Arc<Shared>, listener: Listener) {
    let health = || Router::new().route("/health", get("ok\n"));
    let rest = icesql_rest::router(Settings {
        catalogs: shared.engine.catalogs(),
        allowed: shared.allowed.clone(),
        logins: shared.users.clone(),
        max_body_bytes: shared.limits.message_bytes,
    });
    let open =
        health().merge(rest.layer(middleware::from_fn_with_state(Arc::clone(&shared), supervise)));
    let limit = shared.limits.connections;
    let full = health().fallback(async move || {
        let message =
            format!("the server has its limit of {limit} connections (--max-connections)");
        let refusal =
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailableException", message);
        ([(header::CONNECTION, "close"), (header::RETRY_AFTER, "1")], refusal)
    });
    let places = Arc::new(Semaphore::new(limit));
    let serve = |socket, _| {
        let (shared, place) = (Arc::clone(&shared), Arc::clone(&places).try_acquire_owned());
        let router = if place.is_ok() { open.clone() } else { full.clone() };
        async move {
            shared.closing.run_until_cancelled(connection(&shared, socket, router)).await;
            drop(place);
        }
    };
    listener.accept_all(&shared, serve).await;
}

async fn connection(shared: &Shared, socket: Socket, router: Router) {
    let socket = match &shared.tls {
        Some(tls) => match timeout(GREETING_TIME, tls.accept(socket)).await {
            Ok(Ok(socket)) => socket,
            _ => return,
        },
        None => socket,
    };
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(GREETING_TIME);
    let mut requests =
        pin!(builder.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)));
    if shared.draining.run_until_cancelled(requests.as_mut()).await.is_none() {
        requests.as_mut().graceful_shutdown();
        drop(requests.await);
    }
}

/// Runs a request in a lane, and logs it. A change goes on if its client leaves, so that it is never cut in half.
async fn supervise(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let (method, path, started) =
        (request.method().clone(), request.uri().path().to_owned(), Instant::now());
    let turn = shared.lanes.enter();
    let task = turn.spawn(shared.tasks.track_future(next.run(request)));
    let _reads = method.is_safe().then(|| AbortOnDrop(task.abort_handle()));
    let response = match timeout(shared.limits.statement, task).await {
        Ok(Ok(response)) => response,
        Ok(Err(_)) => Refusal::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "ServiceFailureException",
            "this is a bug in icesql",
        )
        .into_response(),
        Err(_) => {
            let message = "the request took longer than the server's limit (--statement-timeout); a change may still take effect";
            Refusal::new(StatusCode::GATEWAY_TIMEOUT, "CommitStateUnknownException", message)
                .into_response()
        }
    };
    let user = response.extensions().get::<Principal>().map(|user| user.name.as_str());
    let (status, ms) = (response.status().as_u16(), started.elapsed().as_millis());
    tracing::info!(user, status, ms, "{method} {}", &path[..path.floor_char_boundary(500)]);
    response
}

struct AbortOnDrop(tokio::task::AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
