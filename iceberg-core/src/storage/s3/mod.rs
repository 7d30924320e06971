//! Amazon S3, the stores that imitate it, and Alibaba OSS through its S3 interface.

mod new_objects;
mod remote_signing;
mod signing;

use std::env;
use std::sync::Arc;

use object_store::RetryConfig;
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, AwsCredentialProvider, Checksum,
};
use object_store::client::HttpClient;
use url::Url;

use self::new_objects::NewObjects;
use self::remote_signing::RemoteSigning;
pub(crate) use self::remote_signing::{RemoteSigner, SignError, SignRequest, Signed};
use self::signing::{Signer, Signing};
use super::Settings;
use super::client::{Connector, failure};
use super::credentials::Scope;
use super::stores::Client;
use crate::spec::Properties;

/// A bucket tends to lie where its catalog does. If it does not, S3 says where.
const REGION: &[&str] = &["s3.region", "client.region", "glue.region", "rest.signing-region"];
const DEFAULT_REGION: &str = "us-east-1";

fn invalid(cause: String) -> object_store::Error {
    failure("S3", cause)
}

pub(super) fn connect(
    bucket: &str,
    scope: Scope,
    connector: Connector,
) -> object_store::Result<Client> {
    let properties = scope.properties();
    let from_environment =
        || env::var("AWS_ENDPOINT_URL_S3").or_else(|_| env::var("AWS_ENDPOINT_URL")).ok();
    let endpoint = properties.text(&["s3.endpoint"]).map(str::to_owned).or_else(from_environment);
    let path_style = match properties.parsed(&["s3.path-style-access"]).map_err(invalid)? {
        Some(path_style) => path_style,
        None if properties.is_on(&["s3.force-virtual-addressing"]).map_err(invalid)? => false,
        // A dot in a host name's first part would not match Amazon's certificate.
        None => endpoint.is_some() || bucket.contains('.'),
    };
    let connector = connector.to(endpoint.as_deref());
    let builder = builder(bucket, endpoint.as_deref(), path_style, &properties, &connector)?;
    let region = properties
        .text(REGION)
        .map(str::to_owned)
        .or_else(|| ambient_region(&properties, &builder));
    let region = region.unwrap_or_else(|| DEFAULT_REGION.into());
    let builder = builder.with_region(&region);
    let signer = signer(scope, &builder)?;
    build(builder, connector, signer, region, &properties)
}

#[cfg(feature = "aws")]
fn ambient_region(properties: &Properties, _: &AmazonS3Builder) -> Option<String> {
    Some(super::aws::Account::new(properties, "s3").region().to_owned())
}

#[cfg(not(feature = "aws"))]
fn ambient_region(_: &Properties, builder: &AmazonS3Builder) -> Option<String> {
    builder.get_config_value(&AmazonS3ConfigKey::Region)
}

fn signer(scope: Scope, builder: &AmazonS3Builder) -> object_store::Result<Signer> {
    let properties = scope.properties();
    if properties.is_on(&["s3.anonymous"]).map_err(invalid)? {
        return Ok(Signer::Anonymous);
    }
    let keys = scope
        .clone()
        .provider(|properties| keys(properties, "s3").or_else(|| keys(properties, "client")));
    if keys.is_none() && properties.text(&["s3.access-key-id", "s3.secret-access-key"]).is_some() {
        return Err(failure(
            "S3",
            "s3.access-key-id and s3.secret-access-key must be set together",
        ));
    }
    if keys.is_none()
        && properties.is_on(&["s3.remote-signing-enabled"]).map_err(invalid)?
        && let Some(remote) = RemoteSigning::of(scope)
    {
        return Ok(Signer::Remote(remote));
    }
    credentials(keys, &properties, builder).map(Signer::Local)
}

#[cfg(feature = "aws")]
fn credentials(
    keys: Option<AwsCredentialProvider>,
    properties: &Properties,
    _: &AmazonS3Builder,
) -> object_store::Result<AwsCredentialProvider> {
    let account = super::aws::Account::new(properties, "s3");
    // Keys that come with a role only serve to assume it.
    Ok(keys.filter(|_| !account.assumes_role()).unwrap_or_else(|| Arc::new(account)))
}

#[cfg(not(feature = "aws"))]
fn credentials(
    keys: Option<AwsCredentialProvider>,
    _: &Properties,
    builder: &AmazonS3Builder,
) -> object_store::Result<AwsCredentialProvider> {
    keys.map_or_else(|| Ok(Arc::clone(builder.clone().build()?.credentials())), Ok)
}

fn build(
    builder: AmazonS3Builder,
    connector: Connector,
    signer: Signer,
    region: String,
    properties: &Properties,
) -> object_store::Result<Client> {
    let builder = match &signer {
        Signer::Local(credentials) => builder.with_credentials(Arc::clone(credentials)),
        Signer::Anonymous | Signer::Remote(_) => builder.with_skip_signature(true),
    };
    // Nessie signs only for the path of a file.
    let deletes_singly = matches!(signer, Signer::Remote(_));
    let follows_bucket = properties.parsed(&["s3.cross-region-access-enabled"]).map_err(invalid)?;
    let new_objects = NewObjects::of(properties).map_err(invalid)?;
    let signing =
        Arc::new(Signing::new(signer, region, follows_bucket.unwrap_or(true), new_objects));
    let connector = connector.with_signing(move |next| HttpClient::new(signing.before(next)));
    Ok(Client { store: Arc::new(builder.with_http_connector(connector).build()?), deletes_singly })
}

pub(super) fn connect_oss(
    bucket: &str,
    scope: Scope,
    connector: Connector,
) -> object_store::Result<Client> {
    let properties = scope.properties();
    let endpoint = properties.text(&["oss.endpoint", "s3.endpoint"]);
    let endpoint = endpoint.ok_or_else(|| {
        failure("OSS", "set oss.endpoint, such as https://oss-cn-hangzhou.aliyuncs.com")
    })?;
    let path_style = properties.is_on(&["s3.path-style-access"]).map_err(invalid)?;
    let keys = scope.provider(|properties| {
        Some(AwsCredential {
            key_id: properties.text(&["client.access-key-id", "s3.access-key-id"])?.to_owned(),
            secret_key: properties
                .text(&["client.access-key-secret", "s3.secret-access-key"])?
                .to_owned(),
            token: properties
                .text(&["client.security-token", "s3.session-token"])
                .map(str::to_owned),
        })
    });
    let keys = keys
        .ok_or_else(|| failure("OSS", "set client.access-key-id and client.access-key-secret"))?;
    let region = properties.text(&["s3.region", "client.region"]).unwrap_or(DEFAULT_REGION);
    let connector = connector.to(Some(endpoint));
    let builder =
        builder(bucket, Some(endpoint), path_style, &properties, &connector)?.with_region(region);
    build(builder, connector, Signer::Local(keys), region.to_owned(), &properties)
}

/// The keys under `PREFIX.access-key-id` and its siblings.
pub(super) fn keys(properties: &Properties, prefix: &str) -> Option<AwsCredential> {
    let get = |name: &str| properties.text(&[&format!("{prefix}.{name}")]).map(str::to_owned);
    Some(AwsCredential {
        key_id: get("access-key-id")?,
        secret_key: get("secret-access-key")?,
        token: get("session-token"),
    })
}

fn builder(
    bucket: &str,
    endpoint: Option<&str>,
    path_style: bool,
    properties: &Properties,
    connector: &Connector,
) -> object_store::Result<AmazonS3Builder> {
    let retries = connector.timeouts.retries();
    let most = properties.parsed(&["s3.retry.num-retries"]).map_err(invalid)?;
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_virtual_hosted_style_request(!path_style)
        .with_retry(RetryConfig { max_retries: most.unwrap_or(retries.max_retries), ..retries })
        .with_http_connector(connector.clone());
    if properties.is_on(&["s3.checksum-enabled"]).map_err(invalid)? {
        builder = builder.with_checksum_algorithm(Checksum::SHA256);
    }
    if let Some(endpoint) = endpoint {
        let endpoint = bucket_endpoint(endpoint, (!path_style).then_some(bucket))?;
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
    }
    let key = || {
        properties
            .text(&["s3.sse.key"])
            .ok_or_else(|| failure("S3", "this s3.sse.type needs s3.sse.key"))
    };
    let encryption = "aws_server_side_encryption".parse()?;
    Ok(match properties.text(&["s3.sse.type"]).unwrap_or("none").to_ascii_lowercase().as_str() {
        "none" => builder,
        "s3" => builder.with_config(encryption, "AES256"),
        "kms" if key().is_err() => builder.with_config(encryption, "aws:kms"),
        "kms" => builder.with_sse_kms_encryption(key()?),
        "dsse-kms" => builder.with_dsse_kms_encryption(key()?),
        "custom" => builder.with_ssec_encryption(key()?),
        other => return Err(invalid(format!("'{other}' is not a valid value of s3.sse.type"))),
    })
}

/// The endpoint as a URL, with `subdomain` before its host. An IP address takes none, so it goes in the path.
fn bucket_endpoint(endpoint: &str, subdomain: Option<&str>) -> object_store::Result<String> {
    let malformed =
        |cause: url::ParseError| invalid(format!("the endpoint is not a valid URL: {cause}"));
    let scheme = if endpoint.contains("://") { "" } else { "https://" };
    let mut url = Url::parse(&format!("{scheme}{endpoint}")).map_err(malformed)?;
    match (subdomain, url.domain().map(str::to_owned)) {
        (Some(bucket), Some(domain)) => {
            url.set_host(Some(&format!("{bucket}.{domain}"))).map_err(malformed)?
        }
        (Some(bucket), None) => url.set_path(bucket),
        (None, _) => {}
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}
