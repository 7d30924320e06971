//! Partition specs and partition values.

use serde::{Deserialize, Serialize};

use super::{Datum, FieldId, Transform};

/// A file's partition: one value, or null, for each field of its spec.
pub type Partition = Vec<Option<Datum>>;

/// One value of a partition, and the column it derives from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    pub(crate) name: String,
    pub(crate) transform: Transform,
    /// 0 where the transform takes several columns, which no known transform does.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) source_id: FieldId,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) source_ids: Vec<FieldId>,
    #[serde(default)]
    pub(crate) field_id: FieldId,
}

pub(super) fn is_zero(id: &FieldId) -> bool {
    *id == 0
}

impl PartitionField {
    /// A field whose id is assigned when it joins a spec.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn new(source_id: FieldId, name: impl Into<String>, transform: Transform) -> Self {
        Self { name: name.into(), transform, source_id, source_ids: Vec::new(), field_id: 0 }
    }

    /// The name that Iceberg gives a partition field by default, such as `ts_day`.
    pub fn default_name(column: &str, transform: &Transform) -> String {
        match transform {
            Transform::Identity => column.to_owned(),
            Transform::Bucket(_) => format!("{column}_bucket"),
            Transform::Truncate(_) => format!("{column}_trunc"),
            Transform::Void => format!("{column}_null"),
            other => format!("{column}_{other}"),
        }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How the value derives from the column.
    pub fn transform(&self) -> &Transform {
        &self.transform
    }

    /// The column.
    pub fn source_id(&self) -> FieldId {
        self.source_id
    }

    /// The id that manifests know this field by.
    pub fn field_id(&self) -> FieldId {
        self.field_id
    }
}

/// How rows are grouped into partitions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Wire")]
pub struct PartitionSpec {
    #[serde(rename = "spec-id")]
    pub(crate) id: i32,
    pub(crate) fields: Vec<PartitionField>,
}

impl PartitionSpec {
    pub(crate) const FIRST_FIELD_ID: FieldId = 1000;

    /// A spec with id 0. Fields without an id are numbered by position from 1000, as in format version 1.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn new(mut fields: Vec<PartitionField>) -> Self {
        for (id, field) in (Self::FIRST_FIELD_ID..).zip(&mut fields) {
            if field.field_id == 0 {
                field.field_id = id;
            }
            if let (0, &[only]) = (field.source_id, field.source_ids.as_slice()) {
                (field.source_id, field.source_ids) = (only, Vec::new());
            }
        }
        Self { id: 0, fields }
    }

    /// The id that manifests refer to this spec by.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// The fields, in the order of a [`Partition`]'s values.
    pub fn fields(&self) -> &[PartitionField] {
        &self.fields
    }

    /// Whether every row falls in the same partition.
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }

    /// The value that `partition` fixes for a column, if the spec has an identity field on it.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn identity_value<'a>(
        &self,
        column: FieldId,
        partition: &'a Partition,
    ) -> Option<&'a Option<Datum>> {
        let is_identity = |field: &PartitionField| {
            field.source_id == column && field.transform == Transform::Identity
        };
        partition.get(self.fields.iter().position(is_identity)?)
    }

    pub(crate) fn highest_field_id(&self) -> FieldId {
        self.fields.iter().map(|field| field.field_id).max().unwrap_or(Self::FIRST_FIELD_ID - 1)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Wire {
    #[serde(default)]
    spec_id: i32,
    fields: Vec<PartitionField>,
}

impl From<Wire> for PartitionSpec {
    fn from(wire: Wire) -> Self {
        Self { id: wire.spec_id, ..Self::new(wire.fields) }
    }
}
