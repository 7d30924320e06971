//! How the cloud stores are spoken to: timeouts, retries, and error replies without secrets.

use std::time::Duration;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use crate::error::with_causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// For a whole request, which may carry a row group or an upload part.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// For the start of the reply to a read. A write has to be sent first, which may take long.
const REPLY_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_RETRIES: usize = 5;

pub(super) fn failure(
    store: &'static str,
    cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> object_store::Error {
    object_store::Error::Generic { store, source: cause.into() }
}

/// By default an unreachable server fails within seconds. Asking for more retries lifts that bound.
pub(super) fn retries(asked: Option<usize>) -> RetryConfig {
    RetryConfig {
        backoff: BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() },
        max_retries: asked.unwrap_or(DEFAULT_RETRIES),
        retry_timeout: Duration::from_secs(if asked.is_some() { 180 } else { 10 }),
    }
}

#[derive(Debug)]
pub(super) struct Connector {
    allow_http: bool,
}

impl Connector {
    /// Plain HTTP is allowed only to an endpoint that was given with that scheme.
    pub(super) fn to(endpoint: Option<&str>) -> Self {
        Self { allow_http: endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) }
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut options =
            options.clone().with_timeout(REQUEST_TIMEOUT).with_connect_timeout(CONNECT_TIMEOUT);
        if self.allow_http {
            options = options.with_allow_http(true);
        }
        Ok(HttpClient::new(Discreet(ReqwestConnector::default().connect(&options)?)))
    }
}

/// Spells out why a request failed, and cuts an XML error reply down to its code and message: the rest
/// can echo the request's session token.
#[derive(Debug)]
struct Discreet(HttpClient);

#[async_trait]
impl HttpService for Discreet {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let patience = if request.method().is_safe() { REPLY_TIMEOUT } else { REQUEST_TIMEOUT };
        let response =
            tokio::time::timeout(patience, self.0.execute(request)).await.map_err(|_| {
                let cause = std::io::Error::other(format!("no answer within {patience:?}"));
                HttpError::new(HttpErrorKind::Timeout, cause)
            })?;
        let response = response.map_err(|error| {
            // Its own message says only that sending failed.
            let cause =
                std::error::Error::source(&error).map_or_else(|| error.to_string(), with_causes);
            HttpError::new(error.kind(), std::io::Error::other(cause))
        })?;
        if !response.status().is_client_error() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let text = String::from_utf8_lossy(&body);
        let element = |name: &str| {
            Some(text.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next()?.to_owned())
        };
        let body = match element("Code") {
            Some(code) => format!("{code}: {}", element("Message").unwrap_or_default()).into(),
            None => body,
        };
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}
