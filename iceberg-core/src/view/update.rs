//! Creating and changing a view in the terms of the REST protocol, for a server.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ViewMetadata, ViewVersion};
use crate::commit::TableUpdate;
use crate::spec::{Properties, Schema};
use crate::{Error, Result};

/// A view's metadata and its file, as the reply to loading it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ViewState {
    pub(crate) metadata_location: String,
    pub(crate) metadata: ViewMetadata,
}

/// The request to create a view.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ViewCreation {
    /// Its name within its namespace.
    pub name: String,
    location: Option<String>,
    schema: Schema,
    view_version: ViewVersion,
    properties: Option<Properties>,
}

/// An atomic change to one view.
#[derive(Debug, Deserialize)]
pub struct ViewCommit {
    #[serde(skip)]
    pub(crate) creates: bool,
    #[serde(default)]
    requirements: Vec<ViewRequirement>,
    updates: Vec<ViewUpdate>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum ViewRequirement {
    AssertViewUuid { uuid: Uuid },
}

#[derive(Debug, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
enum ViewUpdate {
    AssignUuid { uuid: Uuid },
    UpgradeFormatVersion { format_version: i32 },
    AddSchema { schema: Schema },
    SetLocation { location: String },
    SetProperties { updates: Properties },
    RemoveProperties { removals: Vec<String> },
    AddViewVersion { view_version: ViewVersion },
    SetCurrentViewVersion { view_version_id: i32 },
}

impl From<ViewCreation> for ViewCommit {
    fn from(creation: ViewCreation) -> Self {
        let ViewCreation { name: _, location, schema, view_version, properties } = creation;
        let view_version = ViewVersion { schema_id: TableUpdate::LAST_ADDED, ..view_version };
        let mut updates = vec![
            ViewUpdate::SetProperties { updates: properties.unwrap_or_default() },
            ViewUpdate::AddSchema { schema },
            ViewUpdate::AddViewVersion { view_version },
            ViewUpdate::SetCurrentViewVersion { view_version_id: TableUpdate::LAST_ADDED },
        ];
        updates.extend(location.map(|location| ViewUpdate::SetLocation { location }));
        Self { creates: true, requirements: Vec::new(), updates }
    }
}

impl ViewCommit {
    /// The folders that it gives the view.
    pub fn locations(&self) -> impl Iterator<Item = &str> {
        self.updates.iter().filter_map(|update| match update {
            ViewUpdate::SetLocation { location } => Some(location.as_str()),
            _ => None,
        })
    }

    pub(crate) fn apply(&self, view: &mut ViewMetadata) -> Result<()> {
        view.check_format()?;
        for ViewRequirement::AssertViewUuid { uuid } in &self.requirements {
            if *uuid != view.view_uuid {
                return Err(Error::Conflict("the view has been dropped and created again".into()));
            }
        }
        let or_last =
            |id, last: Option<i32>| last.filter(|_| id == TableUpdate::LAST_ADDED).unwrap_or(id);
        let (mut last_schema, mut last_version, mut current) = (None, None, None);
        for update in &self.updates {
            match update {
                ViewUpdate::AssignUuid { uuid } if *uuid == view.view_uuid => {}
                ViewUpdate::AssignUuid { .. } => {
                    return Err(Error::invalid("a view's UUID cannot change"));
                }
                ViewUpdate::UpgradeFormatVersion { format_version } => {
                    view.format_version = *format_version
                }
                ViewUpdate::AddSchema { schema } => last_schema = Some(view.add_schema(schema)),
                ViewUpdate::SetLocation { location } => {
                    view.location = crate::storage::absolute(location)
                }
                ViewUpdate::SetProperties { updates } => view.update_properties(updates, &[])?,
                ViewUpdate::RemoveProperties { removals } => {
                    view.update_properties(&Properties::new(), removals)?
                }
                ViewUpdate::AddViewVersion { view_version } => {
                    let schema_id = or_last(view_version.schema_id, last_schema);
                    if view.schemas.iter().all(|schema| schema.id() != schema_id) {
                        return Err(Error::Invalid(format!("the view has no schema {schema_id}")));
                    }
                    let version = ViewVersion { schema_id, ..view_version.clone() };
                    last_version = Some(view.add_version(version).version_id);
                }
                ViewUpdate::SetCurrentViewVersion { view_version_id } => {
                    current = Some(or_last(*view_version_id, last_version))
                }
            }
        }
        // Last, as a property that the same commit sets may allow it.
        current.into_iter().try_for_each(|id| view.set_current(id))?;
        view.expire_versions()?;
        view.check_format()
    }
}
