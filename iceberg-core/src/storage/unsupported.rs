//! The properties of Iceberg's other libraries that would change how storage is used, and that have no effect here.

use crate::spec::Properties;

/// A name that ends in a dot stands for all that start with it.
const UNSUPPORTED: &[&str] = &[
    "adls.token-credential-provider",
    "client.assume-role.tags.",
    "client.credentials-provider",
    "encryption.kms-impl",
    "encryption.kms-type",
    "gcs.decryption-key",
    "gcs.encryption-key",
    "gcs.impersonate.",
    "gcs.user-project",
    "glue.lakeformation-enabled",
    "lock-impl",
    "s3.acceleration-enabled",
    "s3.access-grants.enabled",
    "s3.access-points.",
    "s3.client-factory-impl",
    "s3.delete.tags.",
    "s3.dualstack-enabled",
    "s3.use-arn-region-enabled",
    "s3.write.namespace-tag-enabled",
    "s3.write.table-tag-enabled",
];

/// Names the first such property that is set, and not turned off.
pub(crate) fn check_supported(properties: &Properties) -> Result<(), String> {
    let is_listed = |key: &str| {
        UNSUPPORTED
            .iter()
            .any(|name| key == *name || (name.ends_with('.') && key.starts_with(name)))
    };
    let is_off = |value: &str| value.is_empty() || value.trim().eq_ignore_ascii_case("false");
    match properties.iter().find(|(key, value)| is_listed(key) && !is_off(value)) {
        Some((key, _)) => Err(format!("the property {key} is not supported")),
        None => Ok(()),
    }
}
