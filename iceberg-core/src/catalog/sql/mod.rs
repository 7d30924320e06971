//! A metastore in the two tables of Iceberg's JDBC catalog, on SQLite, PostgreSQL or MySQL.

mod database;
mod owners;
mod replace;
mod successor;
mod uri;

use std::path::PathBuf;

use async_trait::async_trait;
use itertools::Itertools;

use self::database::{Cause, Database, Failure, Row, Server, Statement};
pub(crate) use self::successor::successor_in_folder_catalog;
use super::metastore::{Capabilities, Metastore, Pointer, Replacement, Swap, namespace_marker};
use super::{Namespace, TableIdent};
use crate::ident::Kind;
use crate::spec::Properties;
use crate::storage::{Settings, canonical, local_path, parent};
use crate::table::{Entries, Entry};
use crate::{Error, Result};

/// The name that a folder catalog stores its rows under, whatever it is opened as.
const FOLDER_CATALOG_NAME: &str = "local";
/// The property that keeps an otherwise bare namespace in being.
const EXISTS: &str = "exists";
const BY_NAME: &str = "catalog_name = ? AND table_namespace = ? AND table_name = ?";
const BY_NAMESPACE: &str = "catalog_name = ? AND namespace = ?";
const SCHEMA_VERSION: &str = "jdbc.schema-version";

pub(super) struct Sql {
    name: String,
    stored_name: String,
    database: Database,
    /// `V0` has no `iceberg_type` column, and so no views.
    schema_version: Option<String>,
    /// The folder of a SQLite file.
    home: Option<String>,
    is_folder_catalog: bool,
}

impl Sql {
    pub(super) fn in_folder(name: &str, folder: &str, properties: &Properties) -> Self {
        let file = local_path(folder).unwrap_or_else(|| PathBuf::from(folder)).join("catalog.db");
        let stored_name =
            properties.text(&["catalog-name"]).unwrap_or(FOLDER_CATALOG_NAME).to_owned();
        Self {
            stored_name,
            is_folder_catalog: true,
            ..Self::new(name, Server::Sqlite(file), properties)
        }
    }

    /// The error is a message without the URI, which may hold a password.
    pub(super) fn at(name: &str, uri: &str, properties: &Properties) -> Result<Self, String> {
        Ok(Self::new(name, uri::server(uri, properties)?, properties))
    }

    fn new(name: &str, server: Server, properties: &Properties) -> Self {
        let home = match &server {
            Server::Sqlite(file) => Some(canonical(parent(&file.to_string_lossy()))),
            _ => None,
        };
        Self {
            name: name.to_owned(),
            stored_name: properties.text(&["catalog-name"]).unwrap_or(name).to_owned(),
            database: Database::new(server),
            schema_version: properties.text(&[SCHEMA_VERSION]).map(str::to_ascii_uppercase),
            home,
            is_folder_catalog: false,
        }
    }

    pub(super) fn home(&self) -> Option<&str> {
        self.home.as_deref()
    }

    fn error(&self, failure: Failure) -> Error {
        let (catalog, cause) = (self.name.clone(), failure.message);
        match failure.cause {
            Cause::Unreachable | Cause::Interrupted => {
                Error::Unavailable { catalog, cause, source: failure.source }
            }
            _ => Error::Catalog { catalog, cause },
        }
    }

    fn change_error(&self, failure: Failure) -> Error {
        match failure.cause {
            Cause::Interrupted => self.error(failure).into_unknown(),
            _ => self.error(failure),
        }
    }

    /// A statement whose last three values are the key of `name`.
    fn about(&self, name: &TableIdent, sql: String, leading: &[&str]) -> Statement {
        Statement::new(
            sql,
            &[leading, &[&self.stored_name, &name.namespace().to_string(), name.name()]].concat(),
        )
    }

    async fn rows(&self, statement: Statement) -> Result<Vec<Row>> {
        self.database.rows(statement).await.map_err(|failure| self.error(failure))
    }

    /// Makes a change, creating the catalog's tables if this is the first.
    async fn change(&self, statements: &[Statement]) -> Result<bool, Failure> {
        match self.database.change(statements).await {
            Err(failure) if failure.cause == Cause::MissingTable => {
                for create in self.schema() {
                    match self.database.change(&[Statement::new(create, &[])]).await {
                        Err(failure) if failure.cause != Cause::Collision => return Err(failure),
                        _ => {}
                    }
                }
                self.database.change(statements).await
            }
            outcome => outcome,
        }
    }

    fn schema(&self) -> [String; 2] {
        let kind = if self.schema_version.as_deref() == Some("V0") {
            ""
        } else {
            "iceberg_type VARCHAR(5), "
        };
        let exact =
            if let Server::MySql(_) = self.database.server() { " COLLATE utf8mb4_bin" } else { "" };
        [
            format!(
                "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL, \
                 table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, \
                 metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), {kind}\
                 PRIMARY KEY (catalog_name, table_namespace, table_name)){exact}"
            ),
            format!(
                "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL, \
                 namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000), \
                 PRIMARY KEY (catalog_name, namespace, property_key)){exact}"
            ),
        ]
    }

    /// So that a copy of the warehouse knows that a namespace's folder is the original's.
    async fn claim_location(&self, namespace: &Properties) -> Result<()> {
        match namespace_marker(namespace) {
            Some(marker) => self.claim(&marker).await,
            None => Ok(()),
        }
    }

    fn set_property(&self, namespace: &Namespace, key: &str, value: &str) -> Statement {
        let sql = "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) \
                   VALUES (?, ?, ?, ?)";
        Statement::new(sql, &[&self.stored_name, &namespace.to_string(), key, value])
    }
}

fn pointer(row: &Row) -> Pointer {
    match (row.text(&["iceberg_type"]), row.text(&["metadata_location"])) {
        (None | Some("TABLE"), Some(file)) => Pointer::new(Kind::Table, file),
        (Some("VIEW"), Some(file)) => Pointer::new(Kind::View, file),
        _ => Pointer::new(Kind::Foreign, ""),
    }
}

fn check_not_reserved<'a>(mut keys: impl Iterator<Item = &'a String>) -> Result<()> {
    if keys.any(|key| key == EXISTS) {
        return Err(Error::Invalid(format!("the namespace property {EXISTS} is reserved")));
    }
    Ok(())
}

#[async_trait]
impl Metastore for Sql {
    fn capabilities(&self) -> Capabilities {
        let default_namespace = self.is_folder_catalog;
        Capabilities {
            views: true,
            transactions: true,
            nested_namespaces: true,
            default_namespace,
            version_hints: true,
            folder_suffix: "",
        }
    }

    async fn namespaces(&self) -> Result<Vec<Namespace>> {
        let sql = "SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = ? \
                   UNION SELECT table_namespace FROM iceberg_tables WHERE catalog_name = ?";
        let rows = self.rows(Statement::new(sql, &[&self.stored_name, &self.stored_name])).await?;
        Ok(rows
            .iter()
            .filter_map(|row| row.text(&["namespace"]))
            .map(Namespace::from_dotted)
            .collect())
    }

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<Properties>> {
        let sql = format!(
            "SELECT property_key, property_value FROM iceberg_namespace_properties WHERE {BY_NAMESPACE}"
        );
        let rows =
            self.rows(Statement::new(sql, &[&self.stored_name, &namespace.to_string()])).await?;
        // A namespace also exists through its tables and its children.
        if rows.is_empty()
            && !self.namespaces().await?.iter().any(|other| other.is_within(namespace))
        {
            return Ok(None);
        }
        let pair =
            |mut row: Row| Some((row.remove("property_key")?, row.remove("property_value")?));
        Ok(Some(rows.into_iter().filter_map(pair).filter(|(key, _)| key != EXISTS).collect()))
    }

    async fn create_namespace(
        &self,
        namespace: &Namespace,
        mut properties: Properties,
    ) -> Result<bool> {
        check_not_reserved(properties.keys())?;
        self.claim_location(&properties).await?;
        properties.insert(EXISTS.into(), "true".into());
        let inserts: Vec<_> = properties
            .iter()
            .map(|(key, value)| self.set_property(namespace, key, value))
            .collect();
        match self.change(&inserts).await {
            Ok(_) => Ok(true),
            Err(failure) if failure.cause == Cause::Collision => Ok(false),
            Err(failure) => Err(self.change_error(failure)),
        }
    }

    async fn update_namespace(
        &self,
        namespace: &Namespace,
        mut set: Properties,
        remove: &[String],
    ) -> Result<()> {
        check_not_reserved(set.keys().chain(remove))?;
        self.claim_location(&set).await?;
        set.insert(EXISTS.into(), "true".into());
        let sql = format!(
            "DELETE FROM iceberg_namespace_properties WHERE {BY_NAMESPACE} AND property_key = ?"
        );
        let delete =
            |key: &String| Statement::new(&sql, &[&self.stored_name, &namespace.to_string(), key]);
        let inserts = set.iter().map(|(key, value)| self.set_property(namespace, key, value));
        let statements: Vec<_> = set.keys().chain(remove).map(delete).chain(inserts).collect();
        self.change(&statements).await.map(drop).map_err(|failure| self.change_error(failure))
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let sql = format!("DELETE FROM iceberg_namespace_properties WHERE {BY_NAMESPACE}");
        let delete = Statement::new(sql, &[&self.stored_name, &namespace.to_string()]);
        self.change(&[delete]).await.map(drop).map_err(|failure| self.change_error(failure))
    }

    async fn entries(&self, namespace: &Namespace) -> Result<Vec<(String, Pointer)>> {
        let sql = "SELECT * FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ?";
        let rows =
            self.rows(Statement::new(sql, &[&self.stored_name, &namespace.to_string()])).await?;
        Ok(rows
            .iter()
            .filter_map(|row| Some((row.get("table_name")?.clone(), pointer(row))))
            .collect())
    }

    async fn entries_ignoring_case(
        &self,
        name: &TableIdent,
    ) -> Result<Option<Vec<(String, Pointer)>>> {
        // SQLite knows the case of no other letters.
        if !name.name().is_ascii() {
            return Ok(None);
        }
        let sql = "SELECT * FROM iceberg_tables WHERE catalog_name = ? AND table_namespace = ? AND LOWER(table_name) = LOWER(?)";
        let values = [&self.stored_name, &name.namespace().to_string(), name.name()];
        let rows = self.rows(Statement::new(sql, &values)).await?;
        Ok(Some(
            rows.iter()
                .filter_map(|row| Some((row.get("table_name")?.clone(), pointer(row))))
                .collect(),
        ))
    }

    async fn pointer(&self, name: &TableIdent) -> Result<Option<Pointer>> {
        // `*`, because `iceberg_type` may or may not be there.
        let rows = self
            .rows(self.about(name, format!("SELECT * FROM iceberg_tables WHERE {BY_NAME}"), &[]))
            .await?;
        match rows.first() {
            Some(row) => self.pointer_to(&pointer(row).entry()).await.map(Some),
            None => Ok(None),
        }
    }

    async fn pointer_to(&self, entry: &Entry) -> Result<Pointer> {
        let mut pointer = Pointer::new(entry.kind, &entry.metadata_file);
        if let Some(home) = self.home().filter(|_| pointer.kind != Kind::Foreign) {
            let owners = self.rows(owners::lookup(&pointer.file)).await?;
            let owner = owners.first().and_then(|row| row.text(&["warehouse"]));
            pointer.original = owners::original(&pointer.file, owner, home);
        }
        Ok(pointer)
    }

    async fn entries_of(&self, names: Option<&[TableIdent]>) -> Result<Entries> {
        let mut sql = "SELECT * FROM iceberg_tables WHERE catalog_name = ?".to_owned();
        let mut values = vec![self.stored_name.clone()];
        if let Some(names) = names {
            let marks = names.iter().map(|_| "?").join(", ");
            sql += &format!(" AND table_namespace IN ({marks}) AND table_name IN ({marks})");
            values.extend(names.iter().map(|name| name.namespace().to_string()));
            values.extend(names.iter().map(|name| name.name().to_owned()));
        }
        let rows = self
            .rows(Statement::new(sql, &values.iter().map(String::as_str).collect_vec()))
            .await?;
        let entry = |row: &Row| {
            let namespace = Namespace::from_dotted(row.get("table_namespace")?);
            Some((TableIdent::new(namespace, row.get("table_name")?), pointer(row).entry()))
        };
        Ok(rows.iter().filter_map(entry).collect())
    }

    async fn claim(&self, file: &str) -> Result<()> {
        if let Some(home) = self.home().filter(|_| self.is_folder_catalog) {
            // One at a time: SQLite does not wait for a lock in a transaction that began by reading.
            for statement in owners::claim(file, home) {
                self.change(&[statement]).await.map_err(|failure| self.error(failure))?;
            }
        }
        Ok(())
    }

    async fn swap(&self, name: &TableIdent, swap: &Swap<'_>) -> Result<bool> {
        if swap.from.map(parent) != Some(parent(swap.to)) {
            self.claim(swap.to).await?;
        }
        let entry = |file: &str| Pointer::new(swap.kind(), file).entry();
        let (from, to) = (swap.from.map(entry), entry(swap.to));
        self.replace_all(&[Replacement { name, from: from.as_ref(), to: Some(&to) }]).await
    }

    async fn replace_all(&self, replacements: &[Replacement<'_>]) -> Result<bool> {
        match self.replace(replacements).await {
            Err(failure) if failure.cause == Cause::Collision => Ok(false),
            outcome => outcome.map_err(|failure| self.change_error(failure)),
        }
    }

    async fn rename(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        let sql = format!(
            "UPDATE iceberg_tables SET table_namespace = ?, table_name = ? WHERE {BY_NAME}"
        );
        let rename = self.about(from, sql, &[&to.namespace().to_string(), to.name()]);
        match self.change(&[rename.matching()]).await {
            Ok(false) => Err(Kind::Table.missing(from)),
            Ok(true) => Ok(()),
            Err(failure) if failure.cause == Cause::Collision => Err(Kind::Table.taken(to)),
            Err(failure) => Err(self.change_error(failure)),
        }
    }

    async fn remove(&self, name: &TableIdent) -> Result<()> {
        let delete = self.about(name, format!("DELETE FROM iceberg_tables WHERE {BY_NAME}"), &[]);
        self.change(&[delete]).await.map(drop).map_err(|failure| self.change_error(failure))
    }
}
