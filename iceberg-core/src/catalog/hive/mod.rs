//! A Hive metastore. A swap compares and alters a table's entry while holding the table's lock.

mod client;
mod ids;
mod source;
mod summary;
mod wire;

use std::time::Duration;

use async_trait::async_trait;

use self::client::{Client, FIRST, Outcome};
use self::ids::{alter_table, database, storage, table};
use self::summary::Summary;
use self::wire::{Struct, Value};
use super::hive_layout::{self, Database};
use super::http::Failure;
use super::metastore::{Capabilities, Metastore, Pointer, Swap, updated};
use super::{Namespace, TableIdent};
use crate::spec::Properties;
use crate::storage::Settings;
use crate::table::HiveTable;
use crate::{Error, Result};

const DEFAULT_PORT: u16 = 9083;
const DEFAULT_LOCK_TIMEOUT_MS: u64 = 180_000;
const TABLES_PER_REQUEST: usize = 100;

pub(super) struct Hive {
    name: String,
    addresses: Vec<String>,
    /// How long to wait for a table's lock.
    lock_patience: Duration,
    /// Without locks, commits rely on the server's own comparison.
    locks: bool,
    is_for_hive: Option<bool>,
}

fn user() -> String {
    std::env::var("HADOOP_USER_NAME")
        .or_else(|_| std::env::var("USER"))
        .unwrap_or_else(|_| "icesql".into())
}

impl Hive {
    /// `uri` is one or more of `thrift://HOST:PORT`, with commas between.
    pub(super) fn new(name: &str, uri: &str, properties: &Properties) -> Result<Self, String> {
        if properties.is_on(&["hive.kerberos-authentication"])? {
            return Err("Kerberos is not supported".into());
        }
        let address = |uri: &str| {
            let url = url::Url::parse(uri.trim()).ok()?;
            Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(DEFAULT_PORT)))
        };
        let addresses = uri
            .split(',')
            .map(address)
            .collect::<Option<_>>()
            .ok_or("its URI is not thrift://HOST:PORT")?;
        let patience = properties
            .parsed(&["iceberg.hive.lock-timeout-ms"])?
            .unwrap_or(DEFAULT_LOCK_TIMEOUT_MS);
        let locks = properties.parsed(&["iceberg.engine.hive.lock-enabled"])?.unwrap_or(true);
        Ok(Self {
            name: name.to_owned(),
            addresses,
            lock_patience: Duration::from_millis(patience),
            locks,
            is_for_hive: properties.parsed(&["iceberg.engine.hive.enabled"])?,
        })
    }

    /// Runs calls on a connection and a thread of their own, so that cancelling never leaves a lock held.
    async fn try_with<T: Send + 'static>(
        &self,
        calls: impl FnOnce(&mut Client) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let addresses = self.addresses.clone();
        let outcome =
            tokio::task::spawn_blocking(move || calls(&mut Client::connect(&addresses)?)).await;
        outcome.unwrap_or_else(|cause| Err(Failure::new(cause.to_string(), true)))
    }

    async fn with<T: Send + 'static>(
        &self,
        calls: impl FnOnce(&mut Client) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        self.try_with(calls).await.map_err(|failure| failure.of_request(&self.name))
    }

    async fn change<T: Send + 'static>(
        &self,
        calls: impl FnOnce(&mut Client) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        self.try_with(calls).await.map_err(|failure| failure.of_commit(&self.name))
    }

    async fn database(&self, namespace: &Namespace) -> Result<Option<Struct>> {
        let name = namespace.to_string();
        self.with(move |client| {
            client.call_with("get_database", name.as_str())?.found(database::MISSING)
        })
        .await
    }

    /// Replaces a table's entry by what `change` makes of it. False if it makes nothing, or another writer came first.
    async fn alter(
        &self,
        name: &TableIdent,
        locks: bool,
        change: impl FnOnce(&Struct) -> Option<Struct> + Send + 'static,
    ) -> Result<bool> {
        let (database, name, patience) = (
            name.namespace().to_string(),
            name.name().to_owned(),
            locks.then_some(self.lock_patience),
        );
        let altered = self.change(move |client| {
            let unchanged = |failure: Failure| Failure::from(failure.message);
            let lock = patience
                .map(|patience| client.lock(&database, &name, patience))
                .transpose()
                .map_err(unchanged)?;
            let compare_and_alter = |client: &mut Client| {
                let Some(old) = client.table(&database, &name).map_err(unchanged)? else {
                    return Ok(false);
                };
                let Some(new) = change(&old) else { return Ok(false) };
                lock.iter().try_for_each(|lock| client.renew(lock)).map_err(unchanged)?;
                replace_entry(client, &old, new)
            };
            let outcome = compare_and_alter(client);
            lock.into_iter().for_each(|lock| client.unlock(lock));
            outcome
        });
        altered.await
    }
}

fn replace_entry(client: &mut Client, old: &Struct, new: Struct) -> Result<bool, Failure> {
    let (database, name) =
        (old.text(table::DATABASE).unwrap_or_default(), old.text(table::NAME).unwrap_or_default());
    let expected = hive_layout::pointer(&old.properties(table::PARAMETERS)).file;
    let mut outcome = client.alter_table(database, name, new.clone(), &expected)?;
    // By default Hive refuses to drop or reorder columns. They are only for show, so the old ones can stay.
    if matches!(&outcome, Outcome::Threw(alter_table::INVALID, message) if message.contains("types incompatible"))
    {
        let columns = old.child(table::STORAGE).map_or(&[][..], |old| old.list(storage::COLUMNS));
        let columns = Value::structs(columns.iter().filter_map(Value::as_struct).cloned());
        let descriptor =
            new.child(table::STORAGE).cloned().unwrap_or_default().with(storage::COLUMNS, columns);
        outcome =
            client.alter_table(database, name, new.with(table::STORAGE, descriptor), &expected)?;
    }
    match outcome {
        Outcome::Returned(_) => Ok(true),
        Outcome::Threw(_, message) if message.contains("The table has been modified") => Ok(false),
        // Any other exception may come from a listener that ran after the change.
        Outcome::Threw(id, message) => Err(Failure::new(message, id != alter_table::INVALID)),
    }
}

fn new_entry(name: &TableIdent) -> Struct {
    named(Struct::default(), name)
        .with(table::OWNER, user().as_str())
        .with(table::TYPE, hive_layout::EXTERNAL_TABLE)
        .with(table::PARTITION_KEYS, Value::structs([]))
}

fn named(entry: Struct, name: &TableIdent) -> Struct {
    entry
        .with(table::DATABASE, name.namespace().to_string().as_str())
        .with(table::NAME, name.name())
}

fn properties_of(entry: &Struct) -> Properties {
    let text = |id| entry.text(id).map(str::to_owned);
    let parameters = entry.properties(database::PARAMETERS);
    Database {
        description: text(database::DESCRIPTION),
        location: text(database::LOCATION),
        parameters,
    }
    .into()
}

fn with_properties(entry: Struct, properties: Properties) -> Struct {
    let Database { description, location, parameters } = properties.into();
    let entry = entry.with(database::PARAMETERS, &parameters);
    let entry = entry.with(database::DESCRIPTION, description.unwrap_or_default().as_str());
    location
        .into_iter()
        .fold(entry, |entry, location| entry.with(database::LOCATION, location.as_str()))
}

fn texts(list: Option<Value>) -> Vec<String> {
    let Some(Value::List(_, items)) = list else { return Vec::new() };
    items.iter().filter_map(Value::as_text).map(str::to_owned).collect()
}

#[async_trait]
impl Metastore for Hive {
    fn capabilities(&self) -> Capabilities {
        hive_layout::CAPABILITIES
    }

    async fn namespaces(&self) -> Result<Vec<Namespace>> {
        let names = self
            .with(|client| client.call("get_all_databases", &Struct::default())?.value())
            .await?;
        Ok(texts(names).into_iter().map(|name| Namespace::new([name])).collect())
    }

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<Properties>> {
        Ok(self.database(namespace).await?.as_ref().map(properties_of))
    }

    async fn create_namespace(
        &self,
        namespace: &Namespace,
        properties: Properties,
    ) -> Result<bool> {
        let entry = Struct::default()
            .with(database::NAME, namespace.to_string().as_str())
            .with(database::OWNER, user().as_str())
            .with(database::OWNER_TYPE, Value::Int(database::OWNED_BY_USER));
        self.change(move |client| {
            match client.call_with("create_database", with_properties(entry, properties))? {
                Outcome::Threw(database::TAKEN, _) => Ok(false),
                outcome => outcome.value().map(|_| true),
            }
        })
        .await
    }

    async fn update_namespace(
        &self,
        namespace: &Namespace,
        set: Properties,
        remove: &[String],
    ) -> Result<()> {
        let entry = self.database(namespace).await?.ok_or_else(|| namespace.missing())?;
        let is_own_field = |key: &&String| ["comment", "location"].contains(&key.as_str());
        let own_fields: Vec<_> = set.keys().chain(remove).filter(is_own_field).cloned().collect();
        let before = properties_of(&entry);
        let properties = updated(before.clone(), set, remove);
        let arguments = Struct::default()
            .with(FIRST, namespace.to_string().as_str())
            .with(database::REPLACEMENT, with_properties(entry, properties.clone()));
        self.change(move |client| client.call("alter_database", &arguments)?.value().map(drop))
            .await?;

        // Hive 2 silently keeps both.
        let after = self.namespace(namespace).await?.unwrap_or_default();
        let is_ignored = |key: &&String| {
            after.get(*key) == before.get(*key) && after.get(*key) != properties.get(*key)
        };
        match own_fields.iter().find(is_ignored) {
            Some(key) => Err(Error::Unsupported(format!(
                "changing a namespace's {key} in this version of Hive"
            ))),
            None => Ok(()),
        }
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let arguments = Struct::default()
            .with(FIRST, namespace.to_string().as_str())
            .with(database::DROP_DELETES_DATA, Value::Bool(false))
            .with(database::DROP_CASCADES, Value::Bool(false));
        self.change(move |client| client.call("drop_database", &arguments)?.value().map(drop)).await
    }

    async fn entries(&self, namespace: &Namespace) -> Result<Vec<(String, Pointer)>> {
        let database = namespace.to_string();
        self.with(move |client| {
            let mut entries = Vec::new();
            for names in texts(client.call_with("get_all_tables", database.as_str())?.value()?)
                .chunks(TABLES_PER_REQUEST)
            {
                let request = Struct::default()
                    .with(table::REQUEST_DATABASE, database.as_str())
                    .with(table::REQUEST_NAME, names);
                let reply = client.call_with("get_table_objects_by_name_req", request)?.value()?;
                let tables =
                    reply.iter().filter_map(Value::as_struct).flat_map(|reply| reply.list(FIRST));
                entries.extend(tables.filter_map(Value::as_struct).filter_map(|entry| {
                    let pointer = hive_layout::pointer(&entry.properties(table::PARAMETERS));
                    Some((entry.text(table::NAME)?.to_owned(), pointer))
                }));
            }
            Ok(entries)
        })
        .await
    }

    async fn pointer(&self, name: &TableIdent) -> Result<Option<Pointer>> {
        let name = name.clone();
        let entry = self
            .with(move |client| client.table(&name.namespace().to_string(), name.name()))
            .await?;
        Ok(entry.map(|entry| hive_layout::pointer(&entry.properties(table::PARAMETERS))))
    }

    async fn swap(&self, name: &TableIdent, swap: &Swap<'_>) -> Result<bool> {
        let metadata = hive_layout::table_of(swap)?;
        let columns = Value::structs(hive_layout::columns(metadata).map(|column| {
            Struct::default()
                .with(storage::COLUMN_NAME, column.name.as_str())
                .with(storage::COLUMN_TYPE, column.hive_type.as_str())
                .with(storage::COLUMN_COMMENT, column.comment.as_str())
        }));
        let (location, parameters) =
            (metadata.location().to_owned(), hive_layout::parameters(swap));
        let summary = Summary::of(metadata, self.is_for_hive);
        // Every engine must lock alike, so the table has the last word.
        let locks = metadata.property("engine.hive.lock-enabled")?.unwrap_or(self.locks);
        let advance = move |entry: &Struct| {
            let descriptor = entry.child(table::STORAGE).cloned().unwrap_or_default();
            let descriptor = summary
                .with_classes(descriptor)
                .with(storage::COLUMNS, columns)
                .with(storage::LOCATION, location.as_str());
            let mut parameters = updated(entry.properties(table::PARAMETERS), parameters, &[]);
            summary.update_parameters(&mut parameters);
            entry.clone().with(table::STORAGE, descriptor).with(table::PARAMETERS, &parameters)
        };
        if let Some(from) = swap.from.map(str::to_owned) {
            let is_current = move |old: &Struct| {
                hive_layout::points_at(&old.properties(table::PARAMETERS), &from)
            };
            return self.alter(name, locks, move |old| is_current(old).then(|| advance(old))).await;
        }
        let entry = advance(&new_entry(name));
        let created = self.change(move |client| match client.call_with("create_table", entry)? {
            Outcome::Returned(_) => Ok(true),
            Outcome::Threw(table::TAKEN, _) => Ok(false),
            Outcome::Threw(id, message) => Err(Failure::new(message, id == table::CREATE_FAILED)),
        });
        created.await
    }

    async fn rename(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        let to = to.clone();
        match self.alter(from, self.locks, move |old| Some(named(old.clone(), &to))).await? {
            true => Ok(()),
            false => Err(Error::Conflict(format!("another writer has changed {from}"))),
        }
    }

    async fn hive_table(&self, name: &TableIdent) -> Result<Option<HiveTable>> {
        let (database, table) = (name.namespace().to_string(), name.name().to_owned());
        let described =
            self.with(move |client| source::describe(client, &database, &table)).await?;
        described.map(|described| described.into_table(name)).transpose()
    }

    /// Hive moves the files of a managed table that is renamed, and deletes those of one that is dropped.
    async fn rename_hive_table(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        let external = |old: &Struct| {
            let set = Properties::from([("EXTERNAL".into(), "TRUE".into())]);
            let parameters = updated(
                old.properties(table::PARAMETERS),
                set,
                &["external.table.purge".into(), "TRANSLATED_TO_EXTERNAL".into()],
            );
            Some(
                old.clone()
                    .with(table::TYPE, hive_layout::EXTERNAL_TABLE)
                    .with(table::PARAMETERS, &parameters),
            )
        };
        match self.alter(from, self.locks, external).await? {
            true => self.rename(from, to).await,
            false => Err(Error::Conflict(format!("another writer has changed {from}"))),
        }
    }

    async fn remove(&self, name: &TableIdent) -> Result<()> {
        let arguments = Struct::default()
            .with(table::REQUEST_DATABASE, name.namespace().to_string().as_str())
            .with(table::REQUEST_NAME, name.name())
            .with(table::DROP_DELETES_DATA, Value::Bool(false));
        self.change(move |client| client.call("drop_table", &arguments)?.value().map(drop)).await
    }
}
