//! Field ids for data files that carry only names.

use serde::{Deserialize, Serialize};

use super::{Field, FieldId, Schema};

/// The mappings of one level of nesting.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NameMapping(pub(crate) Vec<MappedField>);

/// The names that one field goes by in imported files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MappedField {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) field_id: Option<FieldId>,
    pub(crate) names: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<NameMapping>,
}

impl NameMapping {
    /// The table property that holds the mapping.
    pub const PROPERTY: &str = "schema.name-mapping.default";

    /// Maps each field's present name to its id.
    pub fn of(schema: &Schema) -> Self {
        Self::of_fields(schema.fields().iter().collect())
    }

    fn of_fields(fields: Vec<&Field>) -> Self {
        let mapped = fields.into_iter().map(|field| MappedField {
            field_id: Some(field.id),
            names: vec![field.name.clone()],
            fields: field.ty.is_nested().then(|| Self::of_fields(field.ty.children())),
        });
        Self(mapped.collect())
    }

    pub(crate) fn find(&self, name: &str) -> Option<&MappedField> {
        self.0.iter().find(|field| field.names.iter().any(|known| known == name))
    }
}
