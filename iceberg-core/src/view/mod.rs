//! Iceberg views: a query, kept with its schema in a metadata file of its own.

mod update;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

pub use self::update::{ViewCommit, ViewCreation, ViewState};
use crate::clock::now_ms;
use crate::ident::Namespace;
use crate::spec::{Properties, Schema, json_file};
use crate::storage::Settings;
use crate::{Error, Result};

const DEFAULT_KEPT_VERSIONS: usize = 10;
const MAX_INFLATED_BYTES: u64 = 64 << 20;

/// What `CREATE VIEW` says about a view.
#[derive(Clone, Debug)]
pub struct ViewDefinition {
    pub(crate) schema: Schema,
    pub(crate) version: ViewVersion,
    pub(crate) properties: Properties,
}

impl ViewDefinition {
    /// A query in some engine's dialect, its result's schema, and the namespace of its unqualified names.
    pub fn new(
        sql: impl Into<String>,
        dialect: impl Into<String>,
        schema: Schema,
        default_namespace: Namespace,
    ) -> Self {
        let version = ViewVersion {
            version_id: 1,
            schema_id: schema.id(),
            timestamp_ms: now_ms(),
            summary: [("engine-name", "icesql"), ("engine-version", env!("CARGO_PKG_VERSION"))]
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
            representations: vec![
                json!({"type": "sql", "sql": sql.into(), "dialect": dialect.into()}),
            ],
            default_catalog: None,
            default_namespace,
        };
        Self { schema, version, properties: Properties::new() }
    }

    /// Sets the catalog of names that lack one. By default it is the catalog that holds the view.
    pub fn with_default_catalog(mut self, catalog: impl Into<String>) -> Self {
        self.version.default_catalog = Some(catalog.into());
        self
    }

    /// Adds properties, such as `comment`.
    pub fn with_properties(mut self, properties: Properties) -> Self {
        self.properties.extend(properties);
        self
    }
}

/// The current version of a view.
#[derive(Clone, Debug)]
pub struct View(ViewDefinition);

impl View {
    /// The columns that the view was created with.
    pub fn schema(&self) -> &Schema {
        &self.0.schema
    }

    /// The query, as pairs of a dialect and the SQL in it.
    pub fn representations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.version.queries()
    }

    /// The catalog of names that lack one, unless it is the catalog that holds the view.
    pub fn default_catalog(&self) -> Option<&str> {
        self.0.version.default_catalog.as_deref()
    }

    /// The namespace of names that lack one.
    pub fn default_namespace(&self) -> &Namespace {
        &self.0.version.default_namespace
    }

    /// The view once `definition` has replaced `earlier`, if there is one.
    pub(crate) fn replacing(earlier: Option<&Self>, definition: ViewDefinition) -> Self {
        let mut properties = earlier.map(|view| view.properties().clone()).unwrap_or_default();
        properties.extend(definition.properties.clone());
        Self(ViewDefinition { properties, ..definition })
    }

    pub(crate) fn is_same_version(&self, other: &Self) -> bool {
        let version = |view: &Self| (view.0.version.version_id, view.0.version.timestamp_ms);
        version(self) == version(other) && self.representations().eq(other.representations())
    }

    /// The view's properties.
    pub fn properties(&self) -> &Properties {
        &self.0.properties
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ViewVersion {
    version_id: i32,
    pub(crate) schema_id: i32,
    timestamp_ms: i64,
    #[serde(default)]
    summary: Properties,
    /// Kept as they are, since the spec leaves room for other kinds than SQL.
    representations: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_catalog: Option<String>,
    default_namespace: Namespace,
}

impl ViewVersion {
    fn queries(&self) -> impl Iterator<Item = (&str, &str)> {
        let sql =
            self.representations.iter().filter(|representation| representation["type"] == "sql");
        sql.filter_map(|query| Some((query["dialect"].as_str()?, query["sql"].as_str()?)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LogEntry {
    timestamp_ms: i64,
    version_id: i32,
}

/// The contents of a view's metadata file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ViewMetadata {
    pub(crate) view_uuid: Uuid,
    format_version: i32,
    pub(crate) location: String,
    schemas: Vec<Schema>,
    current_version_id: i32,
    versions: Vec<ViewVersion>,
    version_log: Vec<LogEntry>,
    #[serde(default)]
    properties: Properties,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl ViewMetadata {
    /// A view with no version yet.
    pub(crate) fn blank(location: String) -> Self {
        Self {
            view_uuid: Uuid::new_v4(),
            format_version: 1,
            location,
            schemas: Vec::new(),
            current_version_id: 0,
            versions: Vec::new(),
            version_log: Vec::new(),
            properties: Properties::new(),
            unknown: Map::new(),
        }
    }

    /// Java compresses view metadata by default.
    pub(crate) fn parse(file: &str, contents: &[u8]) -> Result<Self> {
        serde_json::from_slice(&json_file::text(file, contents, MAX_INFLATED_BYTES)?)
            .map_err(|cause| json_file::invalid(file, "view", &cause))
    }

    pub(crate) fn current(&self) -> Result<View> {
        self.check_format()?;
        let version = self.current_version();
        let schema = version.and_then(|version| {
            self.schemas.iter().find(|schema| schema.id() == version.schema_id)
        });
        let (Some(version), Some(schema)) = (version, schema) else {
            return Err(Error::corrupt(
                &self.location,
                "the view's current version or its schema is missing",
            ));
        };
        Ok(View(ViewDefinition {
            schema: schema.clone(),
            version: version.clone(),
            properties: self.properties.clone(),
        }))
    }

    /// Makes `definition` the current version, and returns that version.
    pub(crate) fn advance(&mut self, definition: &ViewDefinition) -> Result<ViewVersion> {
        self.check_format()?;
        self.properties.extend(definition.properties.clone());
        let schema_id = self.add_schema(&definition.schema);
        let version = self.add_version(ViewVersion { schema_id, ..definition.version.clone() });
        self.set_current(version.version_id)?;
        self.expire_versions()?;
        Ok(version)
    }

    /// Returns its id, or that of an equal schema.
    fn add_schema(&mut self, schema: &Schema) -> i32 {
        if let Some(same) = self.schemas.iter().find(|known| known.fields() == schema.fields()) {
            return same.id();
        }
        let id = self.schemas.iter().map(Schema::id).max().map_or(0, |last| last.saturating_add(1));
        self.schemas.push(schema.clone().with_id(id));
        id
    }

    /// Returns it with the id that it was given.
    fn add_version(&mut self, version: ViewVersion) -> ViewVersion {
        let last = self.versions.iter().map(|version| version.version_id).max().unwrap_or(0);
        self.versions
            .push_mut(ViewVersion { version_id: last.saturating_add(1), ..version })
            .clone()
    }

    fn set_current(&mut self, version_id: i32) -> Result<()> {
        let Some(version) = self.versions.iter().find(|it| it.version_id == version_id) else {
            return Err(Error::Invalid(format!("the view has no version {version_id}")));
        };
        self.check_dialects_kept(version)?;
        let is_newest = self.version_log.iter().all(|entry| entry.version_id < version_id);
        let timestamp_ms = if is_newest { version.timestamp_ms } else { now_ms() };
        self.version_log.push(LogEntry { timestamp_ms, version_id });
        self.current_version_id = version_id;
        Ok(())
    }

    fn expire_versions(&mut self) -> Result<()> {
        let kept =
            self.properties.parsed(&["version.history.num-entries"]).map_err(Error::Invalid)?;
        let mut excess = self.versions.len().saturating_sub(kept.unwrap_or(DEFAULT_KEPT_VERSIONS));
        self.versions.retain(|version| {
            let expires = excess > 0 && version.version_id != self.current_version_id;
            excess -= usize::from(expires);
            !expires
        });
        self.version_log.retain(|entry| {
            self.versions.iter().any(|version| version.version_id == entry.version_id)
        });
        Ok(())
    }

    pub(crate) fn update_properties(&mut self, set: &Properties, remove: &[String]) -> Result<()> {
        self.check_format()?;
        self.properties.retain(|key, _| !remove.contains(key));
        self.properties.extend(set.clone());
        Ok(())
    }

    fn current_version(&self) -> Option<&ViewVersion> {
        self.versions.iter().find(|version| version.version_id == self.current_version_id)
    }

    fn check_format(&self) -> Result<()> {
        match self.format_version {
            1 => Ok(()),
            other => Err(Error::Unsupported(format!("view format version {other}"))),
        }
    }

    /// Replacing another engine's view would take it away from that engine.
    fn check_dialects_kept(&self, next: &ViewVersion) -> Result<()> {
        const ALLOWED: &str = "replace.drop-dialect.allowed";
        let mut dialects = self
            .current_version()
            .into_iter()
            .flat_map(ViewVersion::queries)
            .map(|(dialect, _)| dialect);
        match dialects
            .find(|dialect| !next.queries().any(|(kept, _)| kept.eq_ignore_ascii_case(dialect)))
        {
            Some(lost) if !self.properties.is_on(&[ALLOWED]).map_err(Error::Invalid)? => {
                Err(Error::Invalid(format!(
                    "replacing the view would lose its {lost} SQL: drop it first, or set its property {ALLOWED}"
                )))
            }
            _ => Ok(()),
        }
    }
}
