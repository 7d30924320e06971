//! The system tables that come from the metadata file alone.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use itertools::Itertools;

use super::Subject;
use super::columns::{Column, booleans, instants, ints, longs, maps, strings};
use crate::Result;
use crate::scan::Version;
use crate::spec::{MetadataLogEntry, RefKind, Snapshot, SnapshotLogEntry, SnapshotRef};

const OPERATION: &str = "operation";

pub(super) fn snapshot_columns() -> Vec<Column<Arc<Snapshot>>> {
    vec![
        ("committed_at", |rows, _| instants(rows, |snapshot| Some(snapshot.timestamp_ms))),
        ("snapshot_id", |rows, _| longs(rows, |snapshot| Some(snapshot.id))),
        ("parent_id", |rows, _| longs(rows, |snapshot| snapshot.parent_id)),
        ("operation", |rows, _| strings(rows, |snapshot| snapshot.summary.get(OPERATION))),
        ("manifest_list", |rows, _| strings(rows, |snapshot| snapshot.manifest_list())),
        ("summary", |rows, _| summaries(rows)),
    ]
}

fn summaries(snapshots: &[Arc<Snapshot>]) -> Result<ArrayRef> {
    let summaries = snapshots
        .iter()
        .map(|snapshot| snapshot.summary.iter().filter(|(key, _)| *key != OPERATION));
    let pairs = summaries.clone().flatten().collect_vec();
    maps(
        summaries.map(|pairs| Some(pairs.count())),
        strings(&pairs, |pair| Some(pair.0))?,
        strings(&pairs, |pair| Some(pair.1))?,
    )
}

/// A change of the current snapshot, and whether the table's state descends from it.
type Change = (SnapshotLogEntry, bool);

pub(super) fn history(subject: &Subject) -> Vec<Change> {
    let metadata = subject.table.metadata();
    let current: HashSet<_> = metadata
        .current_snapshot()
        .into_iter()
        .flat_map(|head| metadata.ancestors(head.id))
        .map(|snapshot| snapshot.id)
        .collect();
    let lineage: HashSet<_> = subject.lineage().map(|snapshot| snapshot.id).collect();
    let log = metadata
        .snapshot_log()
        .iter()
        .filter(|entry| !subject.is_pinned || lineage.contains(&entry.snapshot_id));
    log.map(|entry| (entry.clone(), current.contains(&entry.snapshot_id))).collect()
}

pub(super) fn history_columns() -> Vec<Column<Change>> {
    vec![
        ("made_current_at", |rows, _| instants(rows, |(entry, _)| Some(entry.timestamp_ms))),
        ("snapshot_id", |rows, _| longs(rows, |(entry, _)| Some(entry.snapshot_id))),
        ("parent_id", |rows, subject| {
            longs(rows, |(entry, _)| {
                subject.table.metadata().snapshot(entry.snapshot_id)?.parent_id
            })
        }),
        ("is_current_ancestor", |rows, _| booleans(rows, |(_, is_ancestor)| Some(*is_ancestor))),
    ]
}

pub(super) fn refs(subject: &Subject) -> Vec<(String, SnapshotRef)> {
    subject.table.metadata().refs().clone().into_iter().collect()
}

pub(super) fn ref_columns() -> Vec<Column<(String, SnapshotRef)>> {
    vec![
        ("name", |rows, _| strings(rows, |(name, _)| Some(name))),
        ("type", |rows, _| {
            strings(rows, |(_, named)| {
                Some(if named.kind == RefKind::Branch { "BRANCH" } else { "TAG" })
            })
        }),
        ("snapshot_id", |rows, _| longs(rows, |(_, named)| Some(named.snapshot_id))),
        ("max_reference_age_in_ms", |rows, _| longs(rows, |(_, named)| named.max_ref_age_ms)),
        ("min_snapshots_to_keep", |rows, _| ints(rows, |(_, named)| named.min_snapshots_to_keep)),
        ("max_snapshot_age_in_ms", |rows, _| longs(rows, |(_, named)| named.max_snapshot_age_ms)),
    ]
}

/// A metadata file, and the snapshot that was current when it was written.
type Logged = (MetadataLogEntry, Option<Arc<Snapshot>>);

pub(super) fn log(subject: &Subject) -> Vec<Logged> {
    let table = &subject.table;
    let timestamp_ms = table.metadata().last_updated_ms;
    let latest = table
        .metadata_file()
        .map(|file| MetadataLogEntry { timestamp_ms, metadata_file: file.to_owned() });
    let entries = table.metadata().metadata_log().iter().cloned().chain(latest).map(|entry| {
        let snapshot =
            table.snapshot_at(&Version::Timestamp(entry.timestamp_ms)).ok().flatten().cloned();
        (entry, snapshot)
    });
    entries.collect()
}

pub(super) fn log_columns() -> Vec<Column<Logged>> {
    vec![
        ("timestamp", |rows, _| instants(rows, |(entry, _)| Some(entry.timestamp_ms))),
        ("file", |rows, _| strings(rows, |(entry, _)| Some(&entry.metadata_file))),
        ("latest_snapshot_id", |rows, _| longs(rows, |(_, snapshot)| Some(snapshot.as_ref()?.id))),
        ("latest_schema_id", |rows, _| ints(rows, |(_, snapshot)| snapshot.as_ref()?.schema_id)),
        ("latest_sequence_number", |rows, _| {
            longs(rows, |(_, snapshot)| Some(snapshot.as_ref()?.sequence_number))
        }),
    ]
}
