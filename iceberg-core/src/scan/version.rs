//! Time travel: which snapshot to read, and under which schema.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::expr::Predicate;
use crate::spec::{Datum, MAIN_BRANCH, RefKind, Schema, Snapshot, Type};
use crate::table::Read;
use crate::{Error, Result, Table};

/// A state of a table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Version {
    /// The head of `main`.
    #[default]
    Current,
    /// The snapshot with this id.
    Snapshot(i64),
    /// A branch or tag.
    Ref(String),
    /// What was current at this time, in milliseconds from 1970.
    Timestamp(i64),
}

impl Table {
    /// The snapshot at a version. Only a table that has never held data has none.
    pub fn snapshot_at(&self, version: &Version) -> Result<Option<&Arc<Snapshot>>> {
        let metadata = self.metadata();
        let missing = |what: String, system_table: &str| {
            Error::NoSuchVersion(format!(
                "table {} has no {what}; its {system_table} table lists those it has",
                self.name()
            ))
        };
        let id = match version {
            Version::Current => return Ok(metadata.current_snapshot()),
            Version::Ref(name) if name == MAIN_BRANCH => return Ok(metadata.current_snapshot()),
            Version::Snapshot(id) => *id,
            Version::Ref(name) => match metadata.refs().get(name) {
                Some(named) => named.snapshot_id,
                None => {
                    name.parse().map_err(|_| missing(format!("branch or tag '{name}'"), "refs"))?
                }
            },
            Version::Timestamp(time) => {
                match metadata.snapshot_log().iter().rfind(|entry| entry.timestamp_ms <= *time) {
                    Some(entry) => entry.snapshot_id,
                    None => {
                        let time =
                            Datum::Long(time.saturating_mul(1000)).display(&Type::Timestamptz);
                        return Err(missing(format!("snapshot as old as {time}"), "history"));
                    }
                }
            }
        };
        metadata
            .snapshot(id)
            .map(Some)
            .ok_or_else(|| missing(format!("snapshot {id}"), "snapshots"))
    }

    /// Tells the enclosing transaction, if any, that it depends on the rows of `version` that match `filter`.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn note_read_at(&self, version: &Version, filter: &Predicate) {
        self.note_read(|| {
            let last_commit = self.metadata().snapshot_log().last().map(|entry| entry.timestamp_ms);
            let reference = match version {
                Version::Current => MAIN_BRANCH,
                Version::Ref(name)
                    if name == MAIN_BRANCH || self.metadata().refs().contains_key(name) =>
                {
                    name
                }
                Version::Timestamp(time) if Some(*time) >= last_commit => MAIN_BRANCH,
                // A snapshot never changes.
                _ => return None,
            };
            Some(Read::Rows { reference: reference.to_owned(), filter: filter.clone() })
        });
    }

    /// The schema to read a version with: the current one for a branch, otherwise the snapshot's own.
    pub fn schema_at(&self, version: &Version) -> Result<&Arc<Schema>> {
        let metadata = self.metadata();
        let snapshot = self.snapshot_at(version)?;
        let is_branch = match version {
            Version::Current => true,
            Version::Ref(name) => {
                metadata.refs().get(name).is_some_and(|named| named.kind == RefKind::Branch)
            }
            Version::Snapshot(_) | Version::Timestamp(_) => false,
        };
        match snapshot.and_then(|snapshot| snapshot.schema_id).filter(|_| !is_branch) {
            Some(id) => metadata
                .schema_by_id(id)
                .ok_or_else(|| Error::NotFound { kind: "schema", name: id.to_string() }),
            None => Ok(metadata.schema()),
        }
    }
}
