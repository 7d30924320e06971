//! Sort orders.

use serde::{Deserialize, Serialize};

use super::partition::is_zero;
use super::{FieldId, Transform};

/// Which way a sort field runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SortDirection {
    /// Lowest first.
    #[serde(rename = "asc")]
    Ascending,
    /// Highest first.
    #[serde(rename = "desc")]
    Descending,
}

/// Where nulls sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum NullOrder {
    /// Before all values.
    #[serde(rename = "nulls-first")]
    First,
    /// After all values.
    #[serde(rename = "nulls-last")]
    Last,
}

/// One key of a sort order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortField {
    pub(crate) transform: Transform,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) source_id: FieldId,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) source_ids: Vec<FieldId>,
    pub(crate) direction: SortDirection,
    pub(crate) null_order: NullOrder,
}

impl SortField {
    /// Sorts by a transform of a column.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn new(
        source_id: FieldId,
        transform: Transform,
        direction: SortDirection,
        null_order: NullOrder,
    ) -> Self {
        Self { transform, source_id, source_ids: Vec::new(), direction, null_order }
    }

    /// The column.
    pub fn source_id(&self) -> FieldId {
        self.source_id
    }

    /// How the key derives from the column.
    pub fn transform(&self) -> &Transform {
        &self.transform
    }

    /// Which way the key runs.
    pub fn direction(&self) -> SortDirection {
        self.direction
    }

    /// Where nulls sort.
    pub fn null_order(&self) -> NullOrder {
        self.null_order
    }
}

/// The order of rows within a data file. The default is unsorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortOrder {
    #[serde(rename = "order-id")]
    pub(crate) id: i32,
    pub(crate) fields: Vec<SortField>,
}

impl SortOrder {
    /// An order by these keys. Id 0 is reserved for the unsorted order.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn new(fields: Vec<SortField>) -> Self {
        Self { id: (!fields.is_empty()).into(), fields }
    }

    /// The id that data files refer to this order by.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// The keys, most significant first.
    pub fn fields(&self) -> &[SortField] {
        &self.fields
    }
}
