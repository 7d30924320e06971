//! Decodes manifest entries: first borrowed, to test them, then owned, if they are kept.

use super::avro::{Cursor, Decoded, Node, Value};
use super::layout::{Metric, Role, SLOTS, Slot, Step};
use super::{
    ColumnMetrics, DataFile, EntryStatus, FileContent, FileFormat, ManifestEntry, ManifestFile,
    Metrics,
};
use crate::expr::MetricsView;
use crate::spec::{Datum, Field, FieldId, Scalar, Type, decimal_from_bytes};

/// One entry, borrowed from its block. It is reused from entry to entry.
pub(super) struct RawEntry<'a, 'm> {
    steps: &'m [Step],
    partition_type: &'m [Field],
    /// The columns that `tested` holds metrics for.
    tested_ids: &'m [FieldId],
    singles: [Value<'a>; SLOTS],
    /// Where each step's value starts, to come back for collections.
    starts: Vec<Cursor<'a>>,
    pub(super) partition: Vec<Option<Scalar<'a>>>,
    pub(super) tested: Vec<MetricsView<'a>>,
}

impl<'a, 'm> RawEntry<'a, 'm> {
    pub(super) fn new(
        steps: &'m [Step],
        partition_type: &'m [Field],
        tested_ids: &'m [FieldId],
    ) -> Self {
        Self {
            steps,
            partition_type,
            tested_ids,
            singles: [Value::Null; SLOTS],
            starts: vec![Cursor::default(); steps.len()],
            partition: vec![None; partition_type.len()],
            tested: vec![MetricsView::default(); tested_ids.len()],
        }
    }

    pub(super) fn read(&mut self, records: &mut Cursor<'a>) -> Decoded<()> {
        let mut cursor = *records;
        self.tested.fill(MetricsView::default());
        for (Step { role, node }, start) in self.steps.iter().zip(&mut self.starts) {
            *start = cursor;
            match *role {
                Role::Single(slot) => self.singles[slot as usize] = cursor.value(node)?,
                Role::PartitionValue(position) => {
                    self.partition[position] =
                        partition_value(cursor.value(node)?, self.partition_type[position].ty())?;
                }
                Role::Metrics(metric) => for_each_metric(&mut cursor, node, |id, value| {
                    if let Some(position) =
                        self.tested_ids.iter().position(|tested| i64::from(*tested) == id)
                    {
                        let view = &mut self.tested[position];
                        match metric {
                            Metric::ColumnSize => {}
                            Metric::ValueCount => view.value_count = value.count(),
                            Metric::NullCount => view.null_count = value.count(),
                            Metric::NanCount => view.nan_count = value.count(),
                            Metric::LowerBound => view.lower_bound = value.bytes(),
                            Metric::UpperBound => view.upper_bound = value.bytes(),
                        }
                    }
                })?,
                Role::OptionalRecord if !matches!(cursor.branch(node)?, Node::Record(_)) => {
                    return Err("an entry has no data file or no partition".into());
                }
                Role::OptionalRecord => {}
                Role::SplitOffsets | Role::EqualityIds | Role::Ignored => drop(cursor.value(node)?),
            }
        }
        *records = cursor;
        Ok(())
    }

    fn single(&self, slot: Slot) -> Value<'a> {
        self.singles[slot as usize]
    }

    pub(super) fn status(&self) -> Decoded<EntryStatus> {
        match self.single(Slot::Status).integer() {
            Some(0) => Ok(EntryStatus::Existing),
            Some(1) => Ok(EntryStatus::Added),
            Some(2) => Ok(EntryStatus::Deleted),
            _ => Err("an entry has an unknown status".into()),
        }
    }

    pub(super) fn record_count(&self) -> Decoded<u64> {
        self.single(Slot::RecordCount)
            .count()
            .ok_or_else(|| "an entry has no valid record_count".into())
    }

    pub(super) fn first_row_id(&self) -> Option<i64> {
        self.single(Slot::FirstRowId).integer()
    }

    pub(super) fn to_entry(
        &self,
        manifest: &ManifestFile,
        first_row_id: Option<i64>,
        wanted: &Metrics,
    ) -> Decoded<ManifestEntry> {
        let status = self.status()?;
        // Everything in a version 1 manifest has sequence number 0, whatever its status.
        let inherited = (status == EntryStatus::Added || manifest.sequence_number == 0)
            .then_some(manifest.sequence_number);
        let sequence_number = match self.single(Slot::SequenceNumber).integer().or(inherited) {
            Some(number) => number,
            None if status == EntryStatus::Deleted || !self.has(Slot::SequenceNumber) => 0,
            None => return Err("an existing entry has no sequence number".into()),
        };
        Ok(ManifestEntry {
            status,
            snapshot_id: self
                .single(Slot::SnapshotId)
                .integer()
                .unwrap_or(manifest.added_snapshot_id),
            sequence_number,
            file_sequence_number: self.single(Slot::FileSequenceNumber).integer().or(inherited),
            file: self.to_file(manifest.spec_id, first_row_id, wanted)?,
        })
    }

    fn has(&self, slot: Slot) -> bool {
        self.steps.iter().any(|step| step.role == Role::Single(slot))
    }

    fn to_file(
        &self,
        spec_id: i32,
        first_row_id: Option<i64>,
        wanted: &Metrics,
    ) -> Decoded<DataFile> {
        let format = self.single(Slot::Format).bytes().unwrap_or_default();
        let partition = self.partition.iter().zip(self.partition_type);
        let partition = partition
            .map(|(value, field)| value.map(|value| partition_datum(value, field)).transpose());
        let mut file = DataFile {
            content: match self.single(Slot::Content).integer() {
                None | Some(0) => FileContent::Data,
                Some(1) => FileContent::PositionDeletes,
                Some(2) => FileContent::EqualityDeletes,
                Some(other) => return Err(format!("file content {other} is not known").into()),
            },
            path: self.single(Slot::Path).text()?.ok_or("an entry has no file_path")?,
            format: FileFormat::named(format).ok_or_else(|| {
                format!("file format {} is not known", String::from_utf8_lossy(format))
            })?,
            spec_id,
            partition: partition.collect::<Decoded<_>>()?,
            record_count: self.record_count()?,
            file_size_in_bytes: self
                .single(Slot::FileSize)
                .count()
                .ok_or("an entry has no valid file_size_in_bytes")?,
            metrics: Vec::new(),
            key_metadata: self.single(Slot::KeyMetadata).bytes().map(Vec::from),
            split_offsets: Vec::new(),
            equality_ids: Vec::new(),
            sort_order_id: self
                .single(Slot::SortOrderId)
                .integer()
                .map(i32::try_from)
                .transpose()?,
            first_row_id,
            referenced_data_file: self.single(Slot::ReferencedDataFile).text()?,
            content_offset: self.single(Slot::ContentOffset).count(),
            content_size_in_bytes: self.single(Slot::ContentSize).count(),
        };
        for (Step { role, node }, start) in self.steps.iter().zip(&self.starts) {
            let mut cursor = *start;
            match *role {
                Role::SplitOffsets => file.split_offsets = integers(&mut cursor, node)?,
                Role::EqualityIds => file.equality_ids = integers(&mut cursor, node)?,
                Role::Metrics(metric) if !wanted.is_empty() => {
                    for_each_metric(&mut cursor, node, |id, value| {
                        if let Some(id) =
                            FieldId::try_from(id).ok().filter(|id| wanted.includes(*id))
                        {
                            set_metric(&mut file.metrics, id, metric, value);
                        }
                    })?
                }
                _ => {}
            }
        }
        file.metrics.shrink_to_fit();
        Ok(file)
    }
}

fn set_metric(
    metrics: &mut Vec<ColumnMetrics>,
    field_id: FieldId,
    metric: Metric,
    value: Value<'_>,
) {
    let position = metrics
        .binary_search_by_key(&field_id, |column| column.field_id)
        .unwrap_or_else(|position| {
            metrics.insert(position, ColumnMetrics { field_id, ..ColumnMetrics::default() });
            position
        });
    let column = &mut metrics[position];
    match metric {
        Metric::ColumnSize => column.column_size = value.count(),
        Metric::ValueCount => column.value_count = value.count(),
        Metric::NullCount => column.null_count = value.count(),
        Metric::NanCount => column.nan_count = value.count(),
        Metric::LowerBound => column.lower_bound = value.bytes().map(Vec::from),
        Metric::UpperBound => column.upper_bound = value.bytes().map(Vec::from),
    }
}

/// Walks a map from column id to a metric, which Avro holds as an array of pairs.
#[inline(always)]
fn for_each_metric<'a>(
    cursor: &mut Cursor<'a>,
    node: &Node,
    mut visit: impl FnMut(i64, Value<'a>),
) -> Decoded<()> {
    let map = cursor.branch(node)?;
    let Node::Array(pair) = map else { return cursor.value(map).map(drop) };
    let (key, value) = match pair.unwrapped() {
        Node::Record(members) if members.len() == 2 && members[1].name != "key" => {
            (&members[0].node, &members[1].node)
        }
        _ => return cursor.value(map).map(drop),
    };
    match (&**pair, key, value) {
        (Node::Record(_), Node::Varint, Node::Varint) => cursor.items(|cursor| {
            visit(cursor.long()?, Value::Integer(cursor.long()?));
            Ok(())
        }),
        (Node::Record(_), Node::Varint, Node::Bytes) => cursor.items(|cursor| {
            visit(cursor.long()?, Value::Bytes(cursor.bytes()?));
            Ok(())
        }),
        _ => cursor.items(|cursor| {
            if *cursor.branch(pair)? != Node::Null
                && let (Some(id), value) = (cursor.value(key)?.integer(), cursor.value(value)?)
            {
                visit(id, value);
            }
            Ok(())
        }),
    }
}

fn integers<T: TryFrom<i64>>(cursor: &mut Cursor<'_>, node: &Node) -> Decoded<Vec<T>> {
    let mut values = Vec::new();
    cursor.array(node, |cursor, item| {
        let value = cursor.value(item)?.integer().and_then(|value| value.try_into().ok());
        values.push(value.ok_or("a list of offsets or ids holds something else")?);
        Ok(())
    })?;
    Ok(values)
}

#[inline]
fn partition_value<'a>(value: Value<'a>, ty: &Type) -> Decoded<Option<Scalar<'a>>> {
    Ok(Some(match (value, ty) {
        (Value::Null, _) => return Ok(None),
        (Value::Integer(value), _)
            if !ty.is_floating()
                && !matches!(ty, Type::String | Type::Binary | Type::Fixed(_) | Type::Uuid) =>
        {
            Scalar::Integer(value.into())
        }
        (Value::Float(value), Type::Float | Type::Double | Type::Unknown) => Scalar::Float(value),
        (Value::Bytes(bytes), Type::String | Type::Binary | Type::Fixed(_) | Type::Unknown) => {
            Scalar::Bytes(bytes)
        }
        (Value::Bytes(bytes), Type::Decimal { .. }) => {
            Scalar::Integer(decimal_from_bytes(bytes).ok_or("a partition value is not a decimal")?)
        }
        (Value::Bytes(bytes), Type::Uuid) => Scalar::uuid(
            uuid::Uuid::from_slice(bytes).or_else(|_| uuid::Uuid::try_parse_ascii(bytes))?,
        ),
        _ => return Err(format!("a partition value is not of type {ty}").into()),
    }))
}

fn partition_datum(value: Scalar<'_>, field: &Field) -> Decoded<Datum> {
    let ty = match (field.ty(), value) {
        // The values of an unknown transform still decide which deletes apply.
        (Type::Unknown, Scalar::Integer(_)) => &Type::Long,
        (Type::Unknown, Scalar::Float(_)) => &Type::Double,
        (Type::Unknown, Scalar::Bytes(_)) => &Type::Binary,
        (ty, _) => ty,
    };
    Datum::from_scalar(value, ty).ok_or_else(|| {
        format!("a value of partition field {} is not of type {ty}", field.name()).into()
    })
}
