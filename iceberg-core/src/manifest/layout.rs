//! Compiles a manifest's Avro schema into the steps that decode one entry.

use super::avro::{Decoded, Member, Node};
use crate::spec::{FieldId, PartitionSpec, Transform};

/// The single values of an entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Slot {
    Status,
    SnapshotId,
    SequenceNumber,
    FileSequenceNumber,
    Content,
    Path,
    Format,
    RecordCount,
    FileSize,
    KeyMetadata,
    SortOrderId,
    FirstRowId,
    ReferencedDataFile,
    ContentOffset,
    ContentSize,
}

pub(super) const SLOTS: usize = Slot::ContentSize as usize + 1;

/// The maps from column id to a metric.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Metric {
    ColumnSize,
    ValueCount,
    NullCount,
    NanCount,
    LowerBound,
    UpperBound,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Single(Slot),
    Metrics(Metric),
    /// The value of the spec's field at this position.
    PartitionValue(usize),
    SplitOffsets,
    EqualityIds,
    /// The marker of a union whose record's members follow as steps of their own.
    OptionalRecord,
    Ignored,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub(super) role: Role,
    pub(super) node: Node,
}

const DATA_FILE: &[(FieldId, &str, ())] = &[(2, "data_file", ())];
const PARTITION: &[(FieldId, &str, ())] = &[(102, "partition", ())];

const ROLES: &[(FieldId, &str, Role)] = &[
    (0, "status", Role::Single(Slot::Status)),
    (1, "snapshot_id", Role::Single(Slot::SnapshotId)),
    (3, "sequence_number", Role::Single(Slot::SequenceNumber)),
    (4, "file_sequence_number", Role::Single(Slot::FileSequenceNumber)),
    (134, "content", Role::Single(Slot::Content)),
    (100, "file_path", Role::Single(Slot::Path)),
    (101, "file_format", Role::Single(Slot::Format)),
    (103, "record_count", Role::Single(Slot::RecordCount)),
    (104, "file_size_in_bytes", Role::Single(Slot::FileSize)),
    (108, "column_sizes", Role::Metrics(Metric::ColumnSize)),
    (109, "value_counts", Role::Metrics(Metric::ValueCount)),
    (110, "null_value_counts", Role::Metrics(Metric::NullCount)),
    (137, "nan_value_counts", Role::Metrics(Metric::NanCount)),
    (125, "lower_bounds", Role::Metrics(Metric::LowerBound)),
    (128, "upper_bounds", Role::Metrics(Metric::UpperBound)),
    (131, "key_metadata", Role::Single(Slot::KeyMetadata)),
    (132, "split_offsets", Role::SplitOffsets),
    (135, "equality_ids", Role::EqualityIds),
    (140, "sort_order_id", Role::Single(Slot::SortOrderId)),
    (142, "first_row_id", Role::Single(Slot::FirstRowId)),
    (143, "referenced_data_file", Role::Single(Slot::ReferencedDataFile)),
    (144, "content_offset", Role::Single(Slot::ContentOffset)),
    (145, "content_size_in_bytes", Role::Single(Slot::ContentSize)),
];

/// Flattens the entry, its data file and its partition into one list of steps.
pub(super) fn compile(schema: &Node, spec: &PartitionSpec) -> Decoded<Vec<Step>> {
    let mut steps = Vec::new();
    for member in members(schema, &mut steps)? {
        if member.role(DATA_FILE).is_none() {
            steps.push(step(member));
            continue;
        }
        for member in members(&member.node, &mut steps)? {
            match member.role(PARTITION) {
                Some(()) => compile_partition(&member.node, spec, &mut steps)?,
                None => steps.push(step(member)),
            }
        }
    }
    let has = |role| steps.iter().any(|step| step.role == role);
    if ![Slot::Status, Slot::Path, Slot::Format, Slot::RecordCount, Slot::FileSize]
        .map(Role::Single)
        .into_iter()
        .all(has)
    {
        return Err("its records lack fields that every manifest has".into());
    }
    let mut fields = spec.fields().iter().enumerate();
    match fields.find(|(position, field)| {
        field.transform != Transform::Void && !has(Role::PartitionValue(*position))
    }) {
        Some((_, field)) => Err(format!("its entries lack partition field {}", field.name).into()),
        None => Ok(steps),
    }
}

fn step(member: &Member) -> Step {
    Step { role: member.role(ROLES).unwrap_or(Role::Ignored), node: member.node.clone() }
}

fn members<'a>(node: &'a Node, steps: &mut Vec<Step>) -> Decoded<&'a [Member]> {
    let Node::Record(members) = node.unwrapped() else { return Err("it is not a manifest".into()) };
    if matches!(node, Node::Union(_)) {
        steps.push(Step { role: Role::OptionalRecord, node: node.clone() });
    }
    Ok(members)
}

fn compile_partition(node: &Node, spec: &PartitionSpec, steps: &mut Vec<Step>) -> Decoded<()> {
    if spec.fields().is_empty() {
        steps.push(Step { role: Role::Ignored, node: node.clone() });
        return Ok(());
    }
    let members = members(node, steps)?;
    let by_id =
        |member: &Member| spec.fields().iter().position(|field| Some(field.field_id) == member.id);
    // Format version 1 does not fix partition field ids, so the order may be all there is.
    let by_position = members.len() == spec.fields().len()
        && members.iter().any(|member| by_id(member).is_none());
    for (position, member) in members.iter().enumerate() {
        let position = if by_position { Some(position) } else { by_id(member) };
        steps.push(Step {
            role: position.map_or(Role::Ignored, Role::PartitionValue),
            node: member.node.clone(),
        });
    }
    Ok(())
}
