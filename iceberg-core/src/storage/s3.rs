//! Amazon S3, the stores that imitate it, and Alibaba OSS through its S3 interface.

use std::env;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use url::Url;

use super::Settings;
use super::client::{Connector, failure, retries};
use super::credentials::Scope;
use crate::spec::Properties;

fn invalid(cause: String) -> object_store::Error {
    failure("S3", cause)
}

pub(super) fn connect(bucket: &str, scope: Scope) -> object_store::Result<AmazonS3> {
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
    let mut builder = builder(bucket, endpoint.as_deref(), path_style, &properties)?;
    if let Some(region) = properties.text(&["s3.region", "client.region"]) {
        builder = builder.with_region(region);
    }
    if properties.is_on(&["s3.anonymous"]).map_err(invalid)? {
        return builder.with_skip_signature(true).build();
    }
    let keys =
        scope.provider(|properties| keys(properties, "s3").or_else(|| keys(properties, "client")));
    if keys.is_none() && properties.is_on(&["s3.remote-signing-enabled"]).map_err(invalid)? {
        return Err(failure(
            "S3",
            "remote signing is not supported: have the catalog vend credentials, or set keys",
        ));
    }
    if keys.is_none() && properties.text(&["s3.access-key-id", "s3.secret-access-key"]).is_some() {
        return Err(failure(
            "S3",
            "s3.access-key-id and s3.secret-access-key must be set together",
        ));
    }
    #[cfg(feature = "aws")]
    let keys = {
        let account = super::aws::Account::new(&properties, "s3");
        builder = builder.with_region(account.region());
        // Keys that come with a role only serve to assume it.
        keys.filter(|_| !account.assumes_role()).or_else(|| Some(std::sync::Arc::new(account)))
    };
    keys.into_iter().fold(builder, AmazonS3Builder::with_credentials).build()
}

pub(super) fn connect_oss(bucket: &str, scope: Scope) -> object_store::Result<AmazonS3> {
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
    let region = properties.text(&["s3.region", "client.region"]).unwrap_or("us-east-1");
    builder(bucket, Some(endpoint), path_style, &properties)?
        .with_region(region)
        .with_credentials(keys)
        .build()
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
) -> object_store::Result<AmazonS3Builder> {
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_virtual_hosted_style_request(!path_style)
        .with_retry(retries(properties.parsed(&["s3.retry.num-retries"]).map_err(invalid)?))
        .with_http_connector(Connector::to(endpoint));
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
