//! Who we are to AWS: keys from properties or from the SDK's usual chain, and perhaps a role on top.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::meta::region::ProvideRegion;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use futures::FutureExt;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use reqwest::header::HeaderValue;
use tokio::sync::{Mutex, OnceCell};

use super::client::failure;
use super::{Settings, s3};
use crate::error::with_causes;
use crate::spec::Properties;

const EXPIRY_MARGIN: Duration = Duration::from_secs(5 * 60);

/// The credentials and region for one AWS service.
pub(crate) struct Account {
    region: String,
    keys: Option<Credentials>,
    profile: Option<String>,
    role: Option<Role>,
    provider: OnceCell<SharedCredentialsProvider>,
    latest: Mutex<Option<Credentials>>,
}

struct Role {
    arn: String,
    session_name: String,
    external_id: Option<String>,
}

impl Account {
    /// Properties that start with `service` win over those that start with `client`.
    pub(crate) fn new(properties: &Properties, service: &str) -> Self {
        let get = |names: &[&str]| {
            let under = |prefix| {
                names.iter().find_map(|name| properties.text(&[&format!("{prefix}.{name}")]))
            };
            under(service).or_else(|| under("client")).map(str::to_owned)
        };
        let profile = get(&["profile-name"]);
        let region = get(&["signing-region", "region", "assume-role.region"])
            .or_else(|| {
                std::env::var("AWS_REGION").or_else(|_| std::env::var("AWS_DEFAULT_REGION")).ok()
            })
            .or_else(|| region_of_profile(profile.as_deref()));
        let keys = s3::keys(properties, service).or_else(|| s3::keys(properties, "client"));
        let role = get(&["assume-role.arn", "role-arn"]).map(|arn| Role {
            arn,
            session_name: get(&["assume-role.session-name", "role-session-name"])
                .unwrap_or_else(|| "icesql".into()),
            external_id: get(&["assume-role.external-id"]),
        });
        Self {
            region: region.unwrap_or_else(|| "us-east-1".into()),
            keys: keys.map(|keys| {
                Credentials::new(keys.key_id, keys.secret_key, keys.token, None, "properties")
            }),
            profile,
            role,
            provider: OnceCell::new(),
            latest: Mutex::default(),
        }
    }

    pub(crate) fn region(&self) -> &str {
        &self.region
    }

    pub(super) fn assumes_role(&self) -> bool {
        self.role.is_some()
    }

    /// Adds a SigV4 signature that covers the request's headers and body.
    pub(crate) async fn sign(
        &self,
        request: &mut reqwest::Request,
        service: &str,
    ) -> Result<(), String> {
        let identity = self.credentials().await?.into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let parameters =
            SigningParams::builder().identity(&identity).region(&self.region).name(service);
        let parameters = parameters.time(SystemTime::now()).settings(settings).build();
        let parameters = parameters.map_err(|cause| with_causes(&cause))?.into();

        let headers = request
            .headers()
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let body = SignableBody::Bytes(
            request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default(),
        );
        let signed =
            SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body)
                .and_then(|signable| sign(signable, &parameters))
                .map_err(|cause| with_causes(&cause))?;
        for header in signed.into_parts().0.into_parts().0 {
            let mut value =
                HeaderValue::from_str(header.value()).map_err(|cause| with_causes(&cause))?;
            value.set_sensitive(true);
            request.headers_mut().insert(header.name(), value);
        }
        Ok(())
    }

    async fn credentials(&self) -> Result<Credentials, String> {
        let mut latest = self.latest.lock().await;
        let is_fresh = |known: &&Credentials| {
            known.expiry().is_none_or(|at| at > SystemTime::now() + EXPIRY_MARGIN)
        };
        if let Some(known) = latest.as_ref().filter(is_fresh) {
            return Ok(known.clone());
        }
        let provider = self.provider.get_or_try_init(|| self.find_provider().boxed()).await?;
        let found = provider.provide_credentials().await;
        let found =
            found.map_err(|cause| format!("found no AWS credentials: {}", with_causes(&cause)))?;
        Ok(latest.insert(found).clone())
    }

    async fn find_provider(&self) -> Result<SharedCredentialsProvider, String> {
        if let (Some(keys), None) = (&self.keys, &self.role) {
            return Ok(SharedCredentialsProvider::new(keys.clone()));
        }
        let client =
            aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring));
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .http_client(client.build_https())
            .region(Region::new(self.region.clone()));
        if let Some(profile) = &self.profile {
            loader = loader.profile_name(profile);
        }
        if let Some(keys) = &self.keys {
            loader = loader.credentials_provider(keys.clone());
        }
        let config = loader.load().await;
        let Some(role) = &self.role else {
            return config
                .credentials_provider()
                .ok_or_else(|| "found no AWS credentials".to_owned());
        };
        let builder = AssumeRoleProvider::builder(&role.arn)
            .configure(&config)
            .session_name(&role.session_name);
        let builder = role.external_id.iter().fold(builder, |builder, id| builder.external_id(id));
        Ok(SharedCredentialsProvider::new(builder.build().await))
    }
}

/// The SDK reads its profile files without ever waiting, so this needs no runtime.
fn region_of_profile(profile: Option<&str>) -> Option<String> {
    let builder = ProfileFileRegionProvider::builder();
    let provider =
        profile.into_iter().fold(builder, |builder, name| builder.profile_name(name)).build();
    let region = tokio::task::unconstrained(ProvideRegion::region(&provider)).now_or_never()??;
    Some(region.to_string())
}

#[async_trait]
impl CredentialProvider for Account {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let found = self.credentials().await.map_err(|cause| failure("S3", cause))?;
        Ok(Arc::new(AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().map(str::to_owned),
        }))
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").field("region", &self.region).finish_non_exhaustive()
    }
}
