//! How the cloud stores are spoken to.
//!
//! object_store sends a request again if its error is of the right kind. The layers here, between it and the
//! network, notice stalls and decide on that kind.

mod body;
mod health;
mod single_delete;
mod transport;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

#[cfg(feature = "hdfs")]
pub(super) use self::health::Health;
pub(super) use self::health::Servers;
use self::single_delete::SingleDelete;
pub(super) use self::single_delete::delete_one;
use self::transport::Transport;
use super::Settings;
use crate::spec::Properties;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const STALL_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_TIMEOUT: Duration = Duration::from_secs(120);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) fn failure(
    store: &'static str,
    cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
) -> object_store::Error {
    object_store::Error::Generic { store, source: cause.into() }
}

/// How long a store is waited for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timeouts {
    /// For the start of a reply, and for each piece of its body.
    pub(super) stall: Duration,
    /// For all tries of a request together.
    pub(super) retry: Duration,
}

impl Timeouts {
    pub(super) fn of(properties: &Properties) -> object_store::Result<Self> {
        let read = |key, default| match properties.parsed::<u32>(&[key]) {
            Ok(ms) => Ok(ms.map_or(default, |ms| Duration::from_millis(ms.into()))),
            Err(cause) => Err(failure("storage", cause)),
        };
        Ok(Self {
            stall: read("storage.stall-timeout-ms", STALL_TIMEOUT)?,
            retry: read("storage.retry-timeout-ms", RETRY_TIMEOUT)?,
        })
    }

    pub(super) fn retries(self) -> RetryConfig {
        RetryConfig {
            backoff: BackoffConfig { max_backoff: LONGEST_PAUSE, ..BackoffConfig::default() },
            max_retries: 100_000, // time is the limit
            retry_timeout: self.retry,
        }
    }
}

type Layer = Arc<dyn Fn(HttpClient) -> HttpClient + Send + Sync>;

#[derive(Clone)]
pub(super) struct Connector {
    allow_http: bool,
    pub(super) timeouts: Timeouts,
    proxy: Option<String>,
    servers: Arc<Servers>,
    signing: Option<Layer>,
}

impl Connector {
    pub(super) fn new(
        properties: &Properties,
        servers: &Arc<Servers>,
    ) -> object_store::Result<Self> {
        Ok(Self {
            allow_http: false,
            timeouts: Timeouts::of(properties)?,
            proxy: properties
                .text(&["http-client.proxy-endpoint", "s3.proxy-uri"])
                .map(str::to_owned),
            servers: Arc::clone(servers),
            signing: None,
        })
    }

    /// Plain HTTP is allowed only to an endpoint that was given with that scheme.
    pub(super) fn to(self, endpoint: Option<&str>) -> Self {
        Self {
            allow_http: endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")),
            ..self
        }
    }

    /// Adds the last step that may change a request.
    pub(super) fn with_signing(
        self,
        signing: impl Fn(HttpClient) -> HttpClient + Send + Sync + 'static,
    ) -> Self {
        Self { signing: Some(Arc::new(signing)), ..self }
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut options =
            options.clone().with_timeout_disabled().with_connect_timeout(CONNECT_TIMEOUT);
        if self.allow_http {
            options = options.with_allow_http(true);
        }
        let options = self.proxy.iter().fold(options, ClientOptions::with_proxy_url);
        let transport = HttpClient::new(Transport {
            network: ReqwestConnector::default().connect(&options)?,
            timeouts: self.timeouts,
            servers: Arc::clone(&self.servers),
        });
        let signed = self.signing.iter().fold(transport, |client, layer| layer(client));
        Ok(HttpClient::new(SingleDelete(signed)))
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").finish_non_exhaustive()
    }
}
