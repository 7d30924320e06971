//! HTTP for the REST and Glue catalogs: timeouts, and resending only what is safe to resend.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{Certificate, Client, Request, StatusCode};

use crate::Error;
use crate::error::{Source, with_causes};
use crate::spec::Properties;
use crate::storage::Settings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a server may stay silent about a request. A commit can be slow; a read should not be.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(90);
const READ_TIMEOUT: Duration = Duration::from_secs(15);
const PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(300), Duration::from_millis(900)];
const MAX_MESSAGE_CHARACTERS: usize = 600;

/// Whether a request changes anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Read,
    Change,
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) body: Bytes,
}

impl Reply {
    /// After any other failure, the server did not carry the request out.
    pub(super) fn is_inconclusive(&self) -> bool {
        self.status.is_server_error() || self.status == StatusCode::REQUEST_TIMEOUT
    }

    /// AWS says so with status 400.
    pub(super) fn is_throttled(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS
            || (self.status == StatusCode::BAD_REQUEST
                && String::from_utf8_lossy(&self.body).contains("ThrottlingException"))
    }
}

/// A request that did not succeed.
pub(super) struct Failure {
    pub(super) message: String,
    /// Whether it may have taken effect all the same.
    pub(super) is_inconclusive: bool,
    /// Whether a later request may succeed.
    pub(super) is_transient: bool,
    pub(super) source: Option<Source>,
}

impl Failure {
    pub(super) fn new(message: String, is_inconclusive: bool) -> Self {
        Self { message, is_inconclusive, is_transient: is_inconclusive, source: None }
    }

    pub(super) fn of_request(self, catalog: &str) -> Error {
        let (catalog, cause) = (catalog.to_owned(), self.message);
        match self.is_transient {
            true => Error::Unavailable { catalog, cause, source: self.source },
            false => Error::Catalog { catalog, cause },
        }
    }

    pub(super) fn of_commit(self, catalog: &str) -> Error {
        if self.is_inconclusive {
            self.of_request(catalog).into_unknown()
        } else {
            self.of_request(catalog)
        }
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::new(message, false)
    }
}

/// Redirects are not followed, since they would take custom headers to another host.
pub(super) fn client(properties: &Properties) -> Result<Client, String> {
    let mut builder = Client::builder()
        .user_agent(concat!("icesql/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(CHANGE_TIMEOUT);
    if let Some(file) = properties.text(&["ssl.cabundle"]) {
        let pem = std::fs::read(file).map_err(|cause| format!("cannot read {file}: {cause}"))?;
        let roots = Certificate::from_pem_bundle(&pem)
            .map_err(|cause| format!("{file}: {}", with_causes(&cause)))?;
        builder = roots.into_iter().fold(builder, reqwest::ClientBuilder::add_root_certificate);
    }
    builder.build().map_err(|cause| with_causes(&cause))
}

/// Sends a request. A change is sent again only after the server has said that it turned it away.
pub(super) async fn send(
    client: &Client,
    request: &Request,
    effect: Effect,
) -> Result<Reply, Failure> {
    for pause in PAUSES {
        let outcome = send_once(client, request, effect).await;
        let is_passing = match &outcome {
            Ok(reply) => {
                reply.is_throttled() || (effect == Effect::Read && reply.is_inconclusive())
            }
            Err((_, is_passing)) => effect == Effect::Read && *is_passing,
        };
        if !is_passing {
            return outcome.map_err(|(failure, _)| failure);
        }
        tokio::time::sleep(pause).await;
    }
    send_once(client, request, effect).await.map_err(|(failure, _)| failure)
}

/// A failure comes with whether trying again is worth it. After a timeout it is not: the user has waited enough.
async fn send_once(
    client: &Client,
    request: &Request,
    effect: Effect,
) -> Result<Reply, (Failure, bool)> {
    let server = request.url().origin().ascii_serialization();
    let failed = |cause: reqwest::Error| {
        let (is_inconclusive, is_passing) = (!cause.is_connect(), !cause.is_timeout());
        let what = if is_inconclusive { "no answer from" } else { "cannot connect to" };
        let cause = cause.without_url();
        let message = format!("{what} {server}: {}", with_causes(&cause));
        let source = Some(cause.into());
        (Failure { message, is_inconclusive, is_transient: true, source }, is_passing)
    };
    let request = request
        .try_clone()
        .ok_or_else(|| (Failure::from("the request cannot be copied".to_owned()), false))?;
    let patience = if effect == Effect::Read { READ_TIMEOUT } else { CHANGE_TIMEOUT };
    let Ok(response) = tokio::time::timeout(patience, client.execute(request)).await else {
        return Err((
            Failure::new(format!("no answer from {server} within {patience:?}"), true),
            false,
        ));
    };
    let response = response.map_err(failed)?;
    Ok(Reply { status: response.status(), body: response.bytes().await.map_err(failed)? })
}

/// The start of a server's message. What follows is a stack trace, or an echo of the request with its credentials.
pub(super) fn first_line(message: &str) -> String {
    message.trim().lines().next().unwrap_or_default().chars().take(MAX_MESSAGE_CHARACTERS).collect()
}
