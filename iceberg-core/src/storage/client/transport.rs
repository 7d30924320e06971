//! Sends one request, and says by its error's kind whether it should be sent again.
//!
//! Any request may be. The one write that must find no file, that of a Hadoop table's version, checks whose file it met.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::header::ETAG;
use reqwest::{Method, StatusCode};

use super::body::{stalled, with_stall_timeout};
use super::health::Health;
use super::{Servers, Timeouts};
use crate::error::with_causes;

const SLOWEST_UPLOAD_BYTES_PER_SECOND: f64 = (512 << 10) as f64;
const PAUSE_AT_FIRST_CONTACT: Duration = Duration::from_millis(500);
/// The kinds of error after which object_store always tries again, and never does.
const RETRY: HttpErrorKind = HttpErrorKind::Request;
const GIVE_UP: HttpErrorKind = HttpErrorKind::Unknown;

#[derive(Debug)]
pub(super) struct Transport {
    pub(super) network: HttpClient,
    pub(super) timeouts: Timeouts,
    pub(super) servers: Arc<Servers>,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let health = self.servers.get(request.uri().authority().map_or("", |it| it.as_str()));
        let second_try = (!health.has_answered()).then(|| request.clone());
        let mut outcome = self.send(request, &health).await;
        if let Some(request) = second_try.filter(|_| outcome.is_err()) {
            tokio::time::sleep(PAUSE_AT_FIRST_CONTACT).await;
            outcome = self.send(request, &health).await;
        }
        // Once an outage has outlasted one request, those that clean up after it do not wait as long again.
        let is_hopeless = || health.note_failure() > self.timeouts.retry;
        match outcome {
            Ok(response) if is_passing(response.status()) && is_hopeless() => {
                let cause = format!("the server keeps answering {}", response.status());
                Err(HttpError::new(GIVE_UP, std::io::Error::other(cause)))
            }
            Ok(response) => Ok(response),
            Err(error) => {
                let is_worth_retrying = health.has_answered() && !is_hopeless();
                // Its own message says only that sending failed.
                let cause = std::error::Error::source(&error)
                    .map_or_else(|| error.to_string(), with_causes);
                Err(HttpError::new(
                    if is_worth_retrying { RETRY } else { GIVE_UP },
                    std::io::Error::other(cause),
                ))
            }
        }
    }
}

impl Transport {
    async fn send(&self, request: HttpRequest, health: &Health) -> Result<HttpResponse, HttpError> {
        let (is_get, length) = (request.method() == Method::GET, request.body().content_length());
        let allowance = if length == 0 { 1 } else { health.upload_allowance() };
        let sending = Duration::from_secs((length as f64 / SLOWEST_UPLOAD_BYTES_PER_SECOND) as u64);
        let timeout = (self.timeouts.stall + sending) * allowance;
        let Ok(response) = tokio::time::timeout(timeout, self.network.execute(request)).await
        else {
            if length > 0 {
                health.note_slow_upload(allowance);
            }
            return Err(stalled(timeout));
        };
        let (mut head, body) = response?.into_parts();
        health.note_answer();
        if !is_passing(head.status) {
            health.note_success();
        }
        let body = with_stall_timeout(body, self.timeouts.stall);
        // object_store resumes the body of a file by its ETag. Any other is read here, where a failure repeats the request.
        if is_get && head.status.is_success() && head.headers.contains_key(ETAG) {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let mut body = body.bytes().await?;
        if !head.status.is_success() {
            body = code_and_message(&body).unwrap_or(body);
        }
        // object_store would take it for an outage.
        if head.status == StatusCode::NOT_IMPLEMENTED {
            head.status = StatusCode::METHOD_NOT_ALLOWED;
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

fn is_passing(status: StatusCode) -> bool {
    (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
        || status == StatusCode::TOO_MANY_REQUESTS
}

/// The rest of an XML error reply can echo the request's session token.
fn code_and_message(body: &[u8]) -> Option<Bytes> {
    let text = String::from_utf8_lossy(body);
    let element = |name: &str| text.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next();
    Some(format!("{}: {}", element("Code")?, element("Message").unwrap_or_default()).into())
}
