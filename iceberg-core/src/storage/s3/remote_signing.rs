//! Having a catalog sign each request, so that its keys never leave it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use quick_cache::sync::Cache;
use reqwest::header::{CACHE_CONTROL, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};

use crate::spec::Properties;
use crate::storage::credentials::Scope;

const REUSE: Duration = Duration::from_secs(30);
const REMEMBERED_SIGNATURES: usize = 256;

type Headers = BTreeMap<String, Vec<String>>;

/// Signs for one table.
#[async_trait]
pub(crate) trait RemoteSigner: Send + Sync {
    /// `properties` are the table's latest, which say where the signer is.
    async fn sign(
        &self,
        properties: &Properties,
        request: &SignRequest,
    ) -> Result<Signed, SignError>;
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct SignRequest {
    region: String,
    uri: String,
    method: String,
    headers: Headers,
}

#[derive(Deserialize)]
pub(crate) struct Signed {
    uri: String,
    headers: Headers,
    /// Whether the reply itself allows reuse.
    #[serde(skip)]
    pub(crate) is_reusable: bool,
}

pub(crate) enum SignError {
    Refused(String),
    Unavailable(String),
}

impl SignError {
    /// As if the store had failed in the same way.
    pub(super) fn into_reply(self) -> Result<HttpResponse, HttpError> {
        match self {
            Self::Refused(cause) => {
                let mut reply = HttpResponse::new(
                    format!("the catalog would not sign the request: {cause}").into(),
                );
                *reply.status_mut() = StatusCode::FORBIDDEN;
                Ok(reply)
            }
            Self::Unavailable(cause) => {
                let cause = std::io::Error::other(format!(
                    "the catalog could not sign the request: {cause}"
                ));
                Err(HttpError::new(HttpErrorKind::Request, cause))
            }
        }
    }
}

pub(super) struct RemoteSigning {
    scope: Scope,
    signer: Arc<dyn RemoteSigner>,
    recent: Cache<SignRequest, (Instant, Arc<Signed>)>,
}

impl RemoteSigning {
    pub(super) fn of(scope: Scope) -> Option<Self> {
        Some(Self { signer: scope.signer()?, scope, recent: Cache::new(REMEMBERED_SIGNATURES) })
    }

    pub(super) async fn sign(
        &self,
        request: &mut HttpRequest,
        region: &str,
    ) -> Result<(), SignError> {
        let signed = self.signature(describe(request, region)).await?;
        let malformed = || SignError::Refused("its reply is not a valid request".into());
        *request.uri_mut() = signed.uri.parse().map_err(|_| malformed())?;
        for (name, values) in &signed.headers {
            let name = HeaderName::try_from(name).map_err(|_| malformed())?;
            // That one is meant for the client.
            if name != CACHE_CONTROL {
                let mut value = HeaderValue::try_from(values.join(",")).map_err(|_| malformed())?;
                value.set_sensitive(true);
                request.headers_mut().insert(name, value);
            }
        }
        Ok(())
    }

    async fn signature(&self, request: SignRequest) -> Result<Arc<Signed>, SignError> {
        if let Some((_, signed)) = self.recent.get(&request).filter(|(at, _)| at.elapsed() < REUSE)
        {
            return Ok(signed);
        }
        let properties =
            self.scope.renewed().await.map_err(|error| SignError::Refused(error.to_string()))?;
        let signed = Arc::new(self.signer.sign(&properties, &request).await?);
        let is_private = |(name, values): (&String, &Vec<String>)| {
            name.eq_ignore_ascii_case(CACHE_CONTROL.as_str()) && *values == ["private"]
        };
        if request.method == Method::GET.as_str()
            && (signed.is_reusable || signed.headers.iter().any(is_private))
        {
            self.recent.insert(request, (Instant::now(), Arc::clone(&signed)));
        }
        Ok(signed)
    }
}

/// Only the headers that S3 wants signed. Without `Range`, one signature serves all reads of a file.
fn describe(request: &HttpRequest, region: &str) -> SignRequest {
    let own = request
        .headers()
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let own = own.filter(|(name, _)| {
        name.starts_with("x-amz-") || ["content-md5", "content-type"].contains(name)
    });
    let host = request.uri().authority().map(|authority| ("host", authority.as_str()));
    SignRequest {
        region: region.to_owned(),
        uri: request.uri().to_string(),
        method: request.method().to_string(),
        headers: own
            .chain(host)
            .map(|(name, value)| (name.to_owned(), vec![value.to_owned()]))
            .collect(),
    }
}
