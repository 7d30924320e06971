//! Field ids that the spec reserves.

use super::{Field, FieldId, Type};

/// `file_path` in a position delete file.
pub const DELETE_FILE_PATH_ID: FieldId = 2147483546;
/// `pos` in a position delete file.
pub const DELETE_POS_ID: FieldId = 2147483545;

/// A column that describes where a row comes from, which a scan adds on request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum MetadataColumn {
    /// `_file`: the data file's location, as recorded.
    File,
    /// `_pos`: the row's position in that file, from 0.
    Pos,
    /// `_spec_id`: the partition spec that the file was written under.
    SpecId,
    /// `_row_id`: the row's identity in format version 3, otherwise null.
    RowId,
    /// `_last_updated_sequence_number`: the commit that last changed the row in format version 3, otherwise null.
    LastUpdatedSequenceNumber,
}

impl MetadataColumn {
    /// Every metadata column.
    pub const ALL: &[Self] =
        &[Self::File, Self::Pos, Self::SpecId, Self::RowId, Self::LastUpdatedSequenceNumber];

    /// The column's name.
    pub const fn name(self) -> &'static str {
        match self {
            Self::File => "_file",
            Self::Pos => "_pos",
            Self::SpecId => "_spec_id",
            Self::RowId => "_row_id",
            Self::LastUpdatedSequenceNumber => "_last_updated_sequence_number",
        }
    }

    /// The column's reserved field id.
    pub const fn id(self) -> FieldId {
        match self {
            Self::File => 2147483646,
            Self::Pos => 2147483645,
            Self::SpecId => 2147483643,
            Self::RowId => 2147483540,
            Self::LastUpdatedSequenceNumber => 2147483539,
        }
    }

    /// The metadata column with this field id.
    pub fn with_id(id: FieldId) -> Option<Self> {
        Self::ALL.iter().copied().find(|column| column.id() == id)
    }

    /// The column as a field.
    pub fn field(self) -> Field {
        match self {
            Self::File => Field::required(self.id(), self.name(), Type::String),
            Self::Pos => Field::required(self.id(), self.name(), Type::Long),
            Self::SpecId => Field::required(self.id(), self.name(), Type::Int),
            Self::RowId | Self::LastUpdatedSequenceNumber => {
                Field::optional(self.id(), self.name(), Type::Long)
            }
        }
    }
}
