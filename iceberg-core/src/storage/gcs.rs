//! Google Cloud Storage.

use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};

use super::Settings;
use super::client::{Connector, failure, retries};
use super::credentials::Scope;

pub(super) fn connect(bucket: &str, scope: Scope) -> object_store::Result<GoogleCloudStorage> {
    let properties = scope.properties();
    let endpoint = properties.text(&["gcs.service.host"]);
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(bucket)
        .with_skip_signature(
            properties.is_on(&["gcs.no-auth"]).map_err(|cause| failure("GCS", cause))?,
        )
        .with_retry(retries(None))
        .with_http_connector(Connector::to(endpoint));
    if let Some(endpoint) = endpoint {
        builder = builder.with_base_url(endpoint.trim_end_matches('/'));
    }
    if let Some(path) = properties.text(&["gcp.auth.credentials-path"]) {
        builder = builder.with_application_credentials(path);
    }
    let token = scope.provider(|properties| {
        Some(GcpCredential { bearer: properties.text(&["gcs.oauth2.token"])?.to_owned() })
    });
    token.into_iter().fold(builder, GoogleCloudStorageBuilder::with_credentials).build()
}
