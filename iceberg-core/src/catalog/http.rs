//! HTTP for the REST and Glue catalogs: timeouts, and resending only what is safe to resend.

use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::{HeaderMap, RETRY_AFTER};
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
/// The longest that a server can make one request wait with `Retry-After`, in all.
const MAX_WAIT: Duration = Duration::from_secs(60);
const MAX_TRIES: usize = 20;
const MAX_MESSAGE_CHARACTERS: usize = 600;

/// Whether a request changes anything.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Read,
    Change,
    /// A change with a key, by which the server knows it again for this long.
    Idempotent(Duration),
}

pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    /// Whether an earlier try of the same change may have taken effect.
    pub(super) follows_doubt: bool,
}

impl Reply {
    /// After any other failure, the server did not carry the request out.
    pub(super) fn is_inconclusive(&self) -> bool {
        (self.status.is_server_error() && self.status != StatusCode::NOT_IMPLEMENTED)
            || self.status == StatusCode::REQUEST_TIMEOUT
    }

    /// The header holds seconds or a date.
    fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        text.parse().map(Duration::from_secs).ok().or_else(|| {
            let at = chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc();
            Some((at - chrono::Utc::now()).to_std().unwrap_or_default())
        })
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

/// Sends a request. A change is sent again only if the server has turned it away, asks for it, or knows it by its key.
pub(super) async fn send(
    client: &Client,
    request: &Request,
    effect: Effect,
) -> Result<Reply, Failure> {
    let (started, mut waited, mut doubt, mut tries) = (Instant::now(), Duration::ZERO, false, 0);
    loop {
        let outcome = send_once(client, request, effect).await;
        let is_repeatable = effect != Effect::Change;
        let (is_passing, is_doubtful, asked) = match &outcome {
            Ok(reply) => {
                let is_busy =
                    reply.is_throttled() || reply.status == StatusCode::SERVICE_UNAVAILABLE;
                let asked = reply.retry_after().filter(|_| is_busy);
                let is_passing = reply.is_throttled()
                    || asked.is_some()
                    || (is_repeatable && reply.is_inconclusive());
                (is_passing, reply.is_inconclusive(), asked)
            }
            Err((failure, is_passing)) => {
                // Waiting once more is better than an unknown outcome.
                let may_settle = tries == 0 && matches!(effect, Effect::Idempotent(_));
                (is_repeatable && (*is_passing || may_settle), failure.is_inconclusive, None)
            }
        };
        let pause = asked.map(|asked| asked.max(PAUSES[0])).or(PAUSES.get(tries).copied());
        let pause = pause.filter(|pause| {
            let is_known = !matches!(effect, Effect::Idempotent(life) if started.elapsed().saturating_add(*pause) >= life);
            is_passing && is_known && tries < MAX_TRIES && waited.saturating_add(*pause) <= MAX_WAIT
        });
        let Some(pause) = pause else {
            return match outcome {
                Ok(reply) => Ok(Reply { follows_doubt: doubt, ..reply }),
                Err((failure, _)) => {
                    Err(Failure { is_inconclusive: failure.is_inconclusive || doubt, ..failure })
                }
            };
        };
        doubt |= is_doubtful && effect != Effect::Read;
        (waited, tries) = (waited + pause, tries + 1);
        tokio::time::sleep(pause).await;
    }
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
    let (status, headers) = (response.status(), response.headers().clone());
    Ok(Reply {
        status,
        headers,
        body: response.bytes().await.map_err(failed)?,
        follows_doubt: false,
    })
}

/// The start of a server's message. What follows is a stack trace, or an echo of the request with its credentials.
pub(super) fn first_line(message: &str) -> String {
    message.trim().lines().next().unwrap_or_default().chars().take(MAX_MESSAGE_CHARACTERS).collect()
}
