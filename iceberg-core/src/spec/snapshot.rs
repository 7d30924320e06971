//! Snapshots, and the branches and tags that name them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::Properties;
use super::metadata_json::{any_id, any_optional_id};

/// The branch that holds a table's current state.
pub const MAIN_BRANCH: &str = "main";

/// The kind of change that made a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Operation {
    /// Only added data files.
    Append,
    /// Changed files but not rows.
    Replace,
    /// Added and removed rows.
    Overwrite,
    /// Only removed rows.
    Delete,
}

impl Operation {
    /// The name in a snapshot's summary.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::Replace => "replace",
            Self::Overwrite => "overwrite",
            Self::Delete => "delete",
        }
    }
}

/// The state of a table after one commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    #[serde(default, skip_serializing_if = "is_initial")]
    pub(crate) sequence_number: i64,
    #[serde(rename = "snapshot-id", deserialize_with = "any_id")]
    pub(crate) id: i64,
    #[serde(deserialize_with = "any_optional_id")]
    #[serde(rename = "parent-snapshot-id", default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent_id: Option<i64>,
    pub(crate) timestamp_ms: i64,
    /// Includes `operation`.
    #[serde(
        default,
        skip_serializing_if = "Properties::is_empty",
        deserialize_with = "super::metadata_json::or_default"
    )]
    pub(crate) summary: Properties,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) manifest_list: Option<String>,
    /// Format version 1 may list manifests here instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) manifests: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) schema_id: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) first_row_id: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) added_rows: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key_id: Option<String>,
}

fn is_initial(sequence_number: &i64) -> bool {
    *sequence_number == 0
}

impl Snapshot {
    /// The id.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// The snapshot that this one changed, which may have expired.
    pub fn parent_id(&self) -> Option<i64> {
        self.parent_id
    }

    /// The commit's place in the table's order, or 0 in format version 1.
    pub fn sequence_number(&self) -> i64 {
        self.sequence_number
    }

    /// When it was made, in milliseconds from 1970.
    pub fn timestamp_ms(&self) -> i64 {
        self.timestamp_ms
    }

    /// The kind of change, where the writer recorded it.
    pub fn operation(&self) -> Option<Operation> {
        let name = self.summary.get("operation")?;
        [Operation::Append, Operation::Replace, Operation::Overwrite, Operation::Delete]
            .into_iter()
            .find(|operation| operation.as_str().eq_ignore_ascii_case(name))
    }

    /// What the writer recorded about the change, `operation` included.
    pub fn summary(&self) -> &Properties {
        &self.summary
    }

    /// A count from the summary, such as `total-records`.
    pub fn summary_count(&self, key: &str) -> Option<u64> {
        self.summary.get(key)?.parse().ok()
    }

    /// The location of the manifest list.
    pub fn manifest_list(&self) -> Option<&str> {
        self.manifest_list.as_deref()
    }

    /// The schema that was current when it was made.
    pub fn schema_id(&self) -> Option<i32> {
        self.schema_id
    }
}

/// A table's snapshots in the order they were added, indexed by id.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshots {
    list: Vec<Arc<Snapshot>>,
    positions: HashMap<i64, usize>,
    /// Every commit writes them all, so the versions of a table share each one's JSON.
    encoded: Vec<Arc<OnceLock<Box<RawValue>>>>,
}

impl PartialEq for Snapshots {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl Snapshots {
    pub(crate) fn get(&self, id: i64) -> Option<&Arc<Snapshot>> {
        self.list.get(*self.positions.get(&id)?)
    }

    pub(crate) fn as_slice(&self) -> &[Arc<Snapshot>] {
        &self.list
    }

    pub(crate) fn push(&mut self, snapshot: Arc<Snapshot>) {
        self.positions.insert(snapshot.id, self.list.len());
        self.list.push(snapshot);
        self.encoded.push(Arc::default());
    }

    pub(super) fn as_json(&self) -> serde_json::Result<Vec<&RawValue>> {
        let each = self.list.iter().zip(&self.encoded).map(|(snapshot, json)| match json.get() {
            Some(known) => Ok(&**known),
            None => to_raw_value(snapshot).map(|new| &**json.get_or_init(|| new)),
        });
        each.collect()
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&Snapshot) -> bool) {
        *self =
            std::mem::take(&mut self.list).into_iter().filter(|snapshot| keep(snapshot)).collect();
    }
}

impl FromIterator<Arc<Snapshot>> for Snapshots {
    fn from_iter<I: IntoIterator<Item = Arc<Snapshot>>>(snapshots: I) -> Self {
        let mut all = Self::default();
        snapshots.into_iter().for_each(|snapshot| all.push(snapshot));
        all
    }
}

/// Whether a reference moves with commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RefKind {
    /// It does.
    #[serde(alias = "BRANCH")]
    Branch,
    /// It stays on one snapshot.
    #[serde(alias = "TAG")]
    Tag,
}

/// A branch or tag, with its retention.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotRef {
    #[serde(deserialize_with = "any_id")]
    pub(crate) snapshot_id: i64,
    #[serde(rename = "type")]
    pub(crate) kind: RefKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) min_snapshots_to_keep: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_snapshot_age_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_ref_age_ms: Option<i64>,
}

impl SnapshotRef {
    /// A reference that follows the table's retention settings.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn new(kind: RefKind, snapshot_id: i64) -> Self {
        Self {
            snapshot_id,
            kind,
            min_snapshots_to_keep: None,
            max_snapshot_age_ms: None,
            max_ref_age_ms: None,
        }
    }

    /// Sets how many of a branch's snapshots survive expiry, however old.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn with_min_snapshots_to_keep(self, min_snapshots_to_keep: Option<i32>) -> Self {
        Self { min_snapshots_to_keep, ..self }
    }

    /// Sets the age at which a branch's snapshots expire.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn with_max_snapshot_age_ms(self, max_snapshot_age_ms: Option<i64>) -> Self {
        Self { max_snapshot_age_ms, ..self }
    }

    /// Sets the age at which the reference itself expires.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn with_max_ref_age_ms(self, max_ref_age_ms: Option<i64>) -> Self {
        Self { max_ref_age_ms, ..self }
    }

    /// The snapshot it names.
    pub fn snapshot_id(&self) -> i64 {
        self.snapshot_id
    }

    /// Whether it is a branch or a tag.
    pub fn kind(&self) -> RefKind {
        self.kind
    }

    /// How many of a branch's snapshots survive expiry, however old.
    pub fn min_snapshots_to_keep(&self) -> Option<i32> {
        self.min_snapshots_to_keep
    }

    /// The age at which a branch's snapshots expire.
    pub fn max_snapshot_age_ms(&self) -> Option<i64> {
        self.max_snapshot_age_ms
    }

    /// The age at which the reference itself expires.
    pub fn max_ref_age_ms(&self) -> Option<i64> {
        self.max_ref_age_ms
    }
}
