//! Google Cloud Storage.

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};

use super::Settings;
use super::client::{Connector, failure};
use super::credentials::Scope;

pub(super) fn connect(
    bucket: &str,
    scope: Scope,
    connector: Connector,
) -> object_store::Result<GoogleCloudStorage> {
    let properties = scope.properties();
    // Also when a catalog has sent it: the files would be written without it.
    if properties.text(&["gcs.encryption-key"]).is_some() {
        return Err(failure("GCS", "gcs.encryption-key is not supported"));
    }
    let endpoint = properties.text(&["gcs.service.host"]);
    let is_anonymous = properties.is_on(&["gcs.no-auth"]).map_err(|cause| failure("GCS", cause))?;
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(bucket)
        .with_skip_signature(is_anonymous)
        .with_retry(connector.timeouts.retries())
        .with_http_connector(connector.to(endpoint));
    if let Some(endpoint) = endpoint {
        builder = builder.with_base_url(endpoint.trim_end_matches('/'));
    }
    if let Some(path) = properties.text(&["gcp.auth.credentials-path"]) {
        builder = builder.with_application_credentials(path);
    }
    if let Some(key) = properties.text(&["gcp.auth.credentials-json"]) {
        builder = builder.with_service_account_key(key);
    }
    if is_anonymous {
        // The client still fetches a token for each write, and would send the machine's own.
        let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
        return builder.with_credentials(Arc::new(none)).build();
    }
    let token = scope.provider(|properties| {
        Some(GcpCredential { bearer: properties.text(&["gcs.oauth2.token"])?.to_owned() })
    });
    token.into_iter().fold(builder, GoogleCloudStorageBuilder::with_credentials).build()
}
