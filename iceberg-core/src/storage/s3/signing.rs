//! Signing a request for the region that its bucket turns out to be in.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use parking_lot::RwLock;
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HOST};

use super::new_objects::NewObjects;
use super::remote_signing::RemoteSigning;

pub(super) enum Signer {
    Anonymous,
    /// object_store signs with these too, so only a request that changes here is signed again.
    Local(AwsCredentialProvider),
    Remote(RemoteSigning),
}

pub(super) struct Signing {
    signer: Signer,
    /// The region that object_store was given.
    assumed: String,
    region: RwLock<String>,
    follows_bucket: bool,
    new_objects: NewObjects,
}

impl Signing {
    pub(super) fn new(
        signer: Signer,
        region: String,
        follows_bucket: bool,
        new_objects: NewObjects,
    ) -> Self {
        Self {
            signer,
            region: RwLock::new(region.clone()),
            assumed: region,
            follows_bucket,
            new_objects,
        }
    }

    pub(super) fn before(self: &Arc<Self>, next: HttpClient) -> impl HttpService {
        Service { signing: Arc::clone(self), next }
    }

    async fn send(
        &self,
        mut request: HttpRequest,
        region: &str,
        next: &HttpClient,
    ) -> Result<HttpResponse, HttpError> {
        let is_described = self.new_objects.describe(&mut request);
        let is_moved = region != self.assumed;
        if is_moved {
            self.address(&mut request, region)?;
        }
        match &self.signer {
            Signer::Local(credentials) if is_described || is_moved => {
                let credential = credentials.get_credential().await.map_err(fatal)?;
                let headers = request.headers_mut();
                let digest =
                    headers.get("x-amz-content-sha256").and_then(|digest| hex::decode(digest).ok());
                for name in [AUTHORIZATION.as_str(), HOST.as_str(), "x-amz-security-token"] {
                    headers.remove(name);
                }
                let authorizer = AwsAuthorizer::new(&credential, "s3", region);
                authorizer
                    .with_sign_payload(digest.is_some())
                    .authorize(&mut request, digest.as_deref());
            }
            Signer::Local(_) | Signer::Anonymous => {}
            Signer::Remote(remote) => {
                if let Err(refusal) = remote.sign(&mut request, region).await {
                    return refusal.into_reply();
                }
            }
        }
        next.execute(request).await
    }

    /// Amazon has a host for each region. Other endpoints stay as they are.
    fn address(&self, request: &mut HttpRequest, region: &str) -> Result<(), HttpError> {
        let [old, new] =
            [self.assumed.as_str(), region].map(|region| format!("s3.{region}.amazonaws.com"));
        if request.uri().host().is_some_and(|host| host.ends_with(&old)) {
            *request.uri_mut() =
                request.uri().to_string().replacen(&old, &new, 1).parse().map_err(fatal)?;
        }
        Ok(())
    }
}

fn fatal(cause: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, cause)
}

/// The region that a refusal sends the request to.
fn redirection(response: &HttpResponse) -> Option<&str> {
    let region = response.headers().get("x-amz-bucket-region")?.to_str().ok()?;
    // It becomes a part of a host's name.
    let is_name =
        !region.is_empty() && region.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
    let is_refusal =
        response.status().is_redirection() || response.status() == StatusCode::BAD_REQUEST;
    (is_name && is_refusal).then_some(region)
}

struct Service {
    signing: Arc<Signing>,
    next: HttpClient,
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Self { signing, next } = self;
        let tried = signing.region.read().clone();
        let response = signing.send(request.clone(), &tried, next).await?;
        match redirection(&response)
            .filter(|region| signing.follows_bucket && *region != tried)
            .map(str::to_owned)
        {
            Some(region) => {
                signing.region.write().clone_from(&region);
                signing.send(request, &region, next).await
            }
            None => Ok(response),
        }
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signing").finish_non_exhaustive()
    }
}
