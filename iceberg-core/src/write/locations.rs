//! Where new data and delete files go.

use std::hash::{BuildHasher, RandomState};

use uuid::Uuid;

use super::properties::flag;
use crate::Result;
use crate::spec::{Partition, PartitionSpec, TableMetadata};

/// File systems allow a folder's name 255 bytes, and stores a whole key 1,024. Readers take values from manifests.
const MAX_NAME_OR_VALUE: usize = 96;

/// Names files by the table's `write.data.path` and `write.object-storage.*` properties.
pub(super) struct Locations {
    base: String,
    /// Whether to spread files over many prefixes, which object stores throttle one by one.
    spread: bool,
    partition_folders: bool,
    /// What the names of this write's files start with.
    prefix: String,
    count: usize,
}

impl Locations {
    pub(super) fn new(table: &TableMetadata) -> Result<Self> {
        let spread = flag(table, "write.object-storage.enabled")?.unwrap_or(false);
        let base = crate::table::data_folder(table);
        let partition_folders =
            !spread || flag(table, "write.object-storage.partitioned-paths")?.unwrap_or(true);
        let prefix = format!("{}{}", crate::ownership::data_file_prefix(table), Uuid::new_v4());
        Ok(Self { base, spread, partition_folders, prefix, count: 0 })
    }

    /// A location that no file has had, ending in `suffix`.
    pub(super) fn next(
        &mut self,
        table: &TableMetadata,
        spec: &PartitionSpec,
        partition: &Partition,
        suffix: &str,
    ) -> String {
        self.count += 1;
        let name = format!("{}-{:05}{suffix}", self.prefix, self.count);
        let mut parts = vec![self.base.clone()];
        if self.spread {
            let bits = format!("{:020b}", RandomState::new().hash_one(&name) >> 44);
            parts.extend([0..4, 4..8, 8..12, 12..20].map(|range| bits[range].to_owned()));
        }
        if self.partition_folders && !spec.is_unpartitioned() {
            for ((field, typed), value) in
                spec.fields().iter().zip(table.partition_type(spec)).zip(partition)
            {
                let value = value.as_ref().map_or("null".into(), |value| {
                    field.transform().display_value(value, typed.ty())
                });
                parts.push(format!("{}={}", escaped(field.name()), escaped(&value)));
            }
        }
        parts.push(name);
        parts.join("/")
    }
}

/// Form encoding, as other engines use, and `*` too, which some readers take for a wildcard.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        let encoded = match character {
            '*' => "%2A".to_owned(),
            _ => {
                url::form_urlencoded::byte_serialize(character.encode_utf8(&mut [0; 4]).as_bytes())
                    .collect()
            }
        };
        if escaped.len() + encoded.len() > MAX_NAME_OR_VALUE {
            break;
        }
        escaped += &encoded;
    }
    escaped
}
