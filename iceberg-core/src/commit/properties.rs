//! Changing table properties, and the properties that commits obey.

use std::str::FromStr;

use uuid::Uuid;

use super::{Draft, TableUpdate};
use crate::spec::{FormatVersion, NameMapping, Properties, TableMetadata};
use crate::{Error, Result};

pub(crate) mod keys {
    pub(crate) const FORMAT_VERSION: &str = "format-version";
    pub(crate) const LOCATION: &str = "location";

    pub(crate) const RETRIES: &str = "commit.retry.num-retries";
    pub(crate) const RETRY_MIN_WAIT: &str = "commit.retry.min-wait-ms";
    pub(crate) const RETRY_MAX_WAIT: &str = "commit.retry.max-wait-ms";
    pub(crate) const RETRY_TIMEOUT: &str = "commit.retry.total-timeout-ms";
    pub(crate) const STATUS_CHECKS: &str = "commit.status-check.num-retries";
    pub(crate) const STATUS_CHECK_WAIT: &str = "commit.status-check.min-wait-ms";

    pub(crate) const MANIFEST_TARGET_SIZE: &str = "commit.manifest.target-size-bytes";
    pub(crate) const MANIFEST_MIN_COUNT: &str = "commit.manifest.min-count-to-merge";
    pub(crate) const MANIFEST_MERGE: &str = "commit.manifest-merge.enabled";
    pub(crate) const AVRO_CODEC: &str = "write.avro.compression-codec";

    pub(crate) const SUMMARY_PARTITION_LIMIT: &str = "write.summary.partition-limit";
    pub(crate) const DATA_PATH: &str = "write.data.path";
    pub(crate) const METADATA_PATH: &str = "write.metadata.path";
    pub(crate) const PREVIOUS_VERSIONS_MAX: &str = "write.metadata.previous-versions-max";
    pub(crate) const DELETE_AFTER_COMMIT: &str = "write.metadata.delete-after-commit.enabled";

    pub(crate) const MAX_SNAPSHOT_AGE: &str = "history.expire.max-snapshot-age-ms";
    pub(crate) const MIN_SNAPSHOTS_TO_KEEP: &str = "history.expire.min-snapshots-to-keep";
    pub(crate) const MAX_REF_AGE: &str = "history.expire.max-ref-age-ms";
    pub(crate) const GC_ENABLED: &str = "gc.enabled";
}

/// Names under which engines display parts of the metadata. Java refuses to store them.
const RESERVED: &[&str] = &[
    "uuid",
    "snapshot-count",
    "current-snapshot-id",
    "current-snapshot-summary",
    "current-snapshot-timestamp-ms",
    "current-schema",
    "default-partition-spec",
    "default-sort-order",
];

impl Draft {
    pub(crate) fn set_properties(&mut self, properties: &Properties) -> Result<()> {
        if let Some(format_version) =
            format_version(properties)?.filter(|version| *version != self.metadata.format_version)
        {
            // Only version 1 may do without an identity.
            if self.metadata.uuid.is_nil() {
                self.push(TableUpdate::AssignUuid { uuid: Uuid::new_v4() })?;
            }
            self.push(TableUpdate::UpgradeFormatVersion { format_version })?;
        }
        let mut updates = properties.clone();
        updates.retain(|key, value| {
            key != keys::FORMAT_VERSION && self.metadata.properties.get(key) != Some(value)
        });
        if !updates.is_empty() {
            self.push(TableUpdate::SetProperties { updates: updates.clone() })?;
        }
        updates.keys().try_for_each(|key| check(&self.metadata, key))
    }

    pub(crate) fn remove_properties(&mut self, keys: &[String]) -> Result<()> {
        if keys.iter().any(|key| key == keys::FORMAT_VERSION) {
            return Err(Error::invalid("format-version cannot be unset"));
        }
        let removals: Vec<_> = keys
            .iter()
            .filter(|key| self.metadata.properties.contains_key(*key))
            .cloned()
            .collect();
        if removals.iter().any(|key| key == NameMapping::PROPERTY)
            && !self.metadata.snapshots().is_empty()
        {
            return Err(Error::Invalid(format!(
                "{} cannot be unset: imported files are read by it, and it keeps them from being deleted. \
                 Set it to another mapping instead",
                NameMapping::PROPERTY
            )));
        }
        if removals.is_empty() {
            Ok(())
        } else {
            self.push(TableUpdate::RemoveProperties { removals })
        }
    }
}

pub(crate) fn format_version(properties: &Properties) -> Result<Option<FormatVersion>> {
    let parse = |text: &String| match text.trim().parse::<i64>() {
        Ok(number) => FormatVersion::try_from(number),
        Err(_) => Err(Error::Invalid(format!("format-version must be 1, 2 or 3, not '{text}'"))),
    };
    properties.get(keys::FORMAT_VERSION).map(parse).transpose()
}

pub(super) fn require_text(what: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        Err(Error::Invalid(format!("{what} cannot be empty")))
    } else {
        Ok(())
    }
}

/// Refuses a value now that would otherwise fail every later write, by any engine, or that writes here would ignore.
fn check(table: &TableMetadata, key: &str) -> Result<()> {
    fn parses<T: FromStr>(table: &TableMetadata, key: &str) -> Result<()> {
        table.property::<T>(key).map(drop)
    }
    let value = table.properties.get(key).map_or("", String::as_str);
    let one_of =
        |allowed: &[&str]| match allowed.iter().any(|choice| choice.eq_ignore_ascii_case(value)) {
            true => Ok(()),
            false => Err(Error::Invalid(format!(
                "table property {key} must be one of {}, not '{value}'",
                allowed.join(", ")
            ))),
        };
    let unsupported = || Err(Error::Unsupported(format!("table property {key} = '{value}'")));
    match key {
        _ if RESERVED.contains(&key) => {
            Err(Error::Invalid(format!("table property {key} is reserved")))
        }
        "write.format.default" | "write.delete.format.default"
            if !value.trim().eq_ignore_ascii_case("parquet") =>
        {
            unsupported()
        }
        "write.parquet.shred-variants" if table.property(key)? == Some(true) => unsupported(),
        "write.location-provider.impl" | "encryption.key-id" => unsupported(),
        keys::RETRIES
        | keys::STATUS_CHECKS
        | keys::MANIFEST_MIN_COUNT
        | keys::SUMMARY_PARTITION_LIMIT
        | keys::PREVIOUS_VERSIONS_MAX => parses::<u32>(table, key),
        keys::RETRY_MIN_WAIT
        | keys::RETRY_MAX_WAIT
        | keys::RETRY_TIMEOUT
        | keys::STATUS_CHECK_WAIT
        | keys::MAX_SNAPSHOT_AGE
        | keys::MAX_REF_AGE => parses::<u64>(table, key),
        keys::MANIFEST_TARGET_SIZE
        | keys::MIN_SNAPSHOTS_TO_KEEP
        | "write.target-file-size-bytes" => parses::<std::num::NonZeroU64>(table, key),
        keys::MANIFEST_MERGE
        | keys::DELETE_AFTER_COMMIT
        | keys::GC_ENABLED
        | "write.wap.enabled"
        | "engine.hive.enabled"
        | "engine.hive.lock-enabled" => parses::<bool>(table, key),
        keys::DATA_PATH | keys::METADATA_PATH => require_text(key, value),
        keys::AVRO_CODEC => one_of(&["gzip", "zstd", "snappy", "uncompressed"]),
        "write.metadata.compression-codec" => one_of(&["none", "gzip"]),
        "write.delete.mode" | "write.update.mode" | "write.merge.mode" => {
            one_of(&["copy-on-write", "merge-on-read"])
        }
        "write.delete.isolation-level"
        | "write.update.isolation-level"
        | "write.merge.isolation-level" => one_of(&["serializable", "snapshot"]),
        NameMapping::PROPERTY => table.name_mapping().map(drop),
        _ => require_text("a property's name", key),
    }
}
