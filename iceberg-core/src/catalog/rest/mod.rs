//! A client of Iceberg's REST catalog protocol. The server checks and applies commits.

mod access;
mod auth;
mod call;
mod creation;
mod delegation;
mod folders;
mod planning;
mod refusal;
mod session;
mod signer;
mod transactions;
mod views;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use futures::FutureExt;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;

use self::access::{Access, StorageCredential, Vended};
use self::call::Call;
use self::refusal::Refusal;
use self::session::Session;
use self::signer::SigningConfig;
use super::{Catalog, Namespace, TableIdent, View, ViewDefinition, placement};
use crate::commit::{Commit, TableCreation, TableUpdate};
use crate::ident::Kind;
use crate::ownership::{Markers, warn_unless_denied};
use crate::spec::{Properties, TableMetadata};
use crate::storage::{Storage, absolute};
use crate::table::{Atomicity, EntryChange, MetadataCache, TableState};
use crate::{Error, Result};

const NAMESPACES: &str = "/v1/{prefix}/namespaces";
const NAMESPACE: &str = "/v1/{prefix}/namespaces/{namespace}";
const NAMESPACE_PROPERTIES: &str = "/v1/{prefix}/namespaces/{namespace}/properties";
const REGISTER: &str = "/v1/{prefix}/namespaces/{namespace}/register";
const TABLES: &str = "/v1/{prefix}/namespaces/{namespace}/tables";
const TABLE: &str = "/v1/{prefix}/namespaces/{namespace}/tables/{table}";
const CREDENTIALS: &str = "/v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials";
const RENAME: &str = "/v1/{prefix}/tables/rename";
const TRANSACTION: &str = "/v1/{prefix}/transactions/commit";
const RENAME_VIEW: &str = "/v1/{prefix}/views/rename";
const VIEWS: &str = "/v1/{prefix}/namespaces/{namespace}/views";
const VIEW: &str = "/v1/{prefix}/namespaces/{namespace}/views/{view}";

pub(super) struct RestCatalog {
    name: String,
    uri: String,
    properties: Properties,
    storage: Storage,
    connected: OnceCell<Connected>,
    cache: MetadataCache,
    cannot_stage: AtomicBool,
}

struct Connected {
    session: Arc<Session>,
    access: Access,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata_location: Option<String>,
    /// Left as text, so that unchanged metadata is not parsed again.
    metadata: Box<RawValue>,
    config: Option<Properties>,
    storage_credentials: Option<Vec<StorageCredential>>,
    remote_signing_config: Option<SigningConfig>,
    /// Row filters and column masks, which the client is trusted to apply.
    read_restrictions: Option<Map<String, Value>>,
}

impl Loaded {
    /// An empty list and the filter `true` restrict nothing. Whatever else is there does, known or not.
    fn is_restricted(&self) -> bool {
        let harmless = [Value::Null, json!([]), json!(true), json!({"type": "true"})];
        self.read_restrictions.iter().flatten().any(|(_, rule)| !harmless.contains(rule))
    }
}

impl RestCatalog {
    pub(super) fn new(name: &str, uri: &str, properties: &Properties, storage: Storage) -> Self {
        let (name, uri, properties) = (name.to_owned(), uri.to_owned(), properties.clone());
        Self {
            name,
            uri,
            properties,
            storage,
            connected: OnceCell::new(),
            cache: MetadataCache::default(),
            cannot_stage: AtomicBool::new(false),
        }
    }

    async fn connected(&self) -> Result<&Connected> {
        let connect = async {
            let session = Session::open(&self.name, &self.uri, &self.properties).await?;
            Ok(Connected {
                access: Access::new(&session, &self.storage),
                session: Arc::new(session),
            })
        };
        self.connected.get_or_try_init(|| connect.boxed()).await
    }

    async fn session(&self) -> Result<&Session> {
        Ok(&self.connected().await?.session)
    }

    /// The error of a call about `namespace` itself.
    fn namespace_error(&self, namespace: &Namespace, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Missing { .. } => namespace.missing(),
            other => other.into_error(&self.name),
        }
    }

    /// The error of a call about something that should exist.
    fn existing_error(&self, kind: Kind, name: &TableIdent, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Missing { .. } => kind.missing(name),
            other => other.into_error(&self.name),
        }
    }

    /// The error of a call that takes a new name.
    fn new_name_error(&self, kind: Kind, name: &TableIdent, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Conflict(_) => kind.taken(name),
            Refusal::Missing { namespace: true, .. } => name.namespace().missing(),
            other => other.into_error(&self.name),
        }
    }

    /// `staging` is the request that staged the table, if it does not exist yet.
    async fn accept(
        &self,
        table: &TableIdent,
        loaded: Loaded,
        staging: Option<Value>,
    ) -> Result<TableState> {
        let Connected { session, access } = self.connected().await?;
        if loaded.is_restricted() {
            return Err(Error::Unsupported(format!(
                "applying row filters and column masks, which the read-restrictions of {table} require,"
            )));
        }
        let metadata = self.parse(table, &loaded)?;
        let Loaded {
            metadata_location, config, storage_credentials, remote_signing_config, ..
        } = loaded;
        let vended = Vended { config, storage_credentials, remote_signing_config };
        // Only a staged table may lack a file, and `stage` says so itself.
        Ok(access.accept(
            session,
            table,
            (metadata, metadata_location.unwrap_or_default()),
            vended,
            staging,
        ))
    }

    fn parse(&self, table: &TableIdent, loaded: &Loaded) -> Result<Arc<TableMetadata>> {
        let json = loaded.metadata.get().as_bytes();
        match &loaded.metadata_location {
            Some(file) => self.cache.parse(file, json),
            None => TableMetadata::parse(&format!("{}.{table}", self.name), json).map(Arc::new),
        }
    }

    async fn names(
        &self,
        route: &'static str,
        namespace: &Namespace,
    ) -> Result<Result<Vec<TableIdent>, Refusal>> {
        let listed =
            self.session().await?.list("identifiers", || Call::get(route).within(namespace)).await;
        Ok(listed.map(|names| names.into_iter().sorted().collect()))
    }

    fn commit_error(&self, kind: Kind, name: &TableIdent, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Missing { .. } => kind.missing(name),
            Refusal::Conflict(message) => Error::Conflict(message),
            other => other.into_error(&self.name),
        }
    }
}

/// Always says whether to purge, because Lakekeeper does unless it is told not to.
fn drop_call(table: &TableIdent, purge: bool) -> Call<'_> {
    Call::delete(TABLE).about(table).with_query("purgeRequested", Some(purge.to_string()))
}

fn commit_body(table: &TableIdent, commit: &Commit) -> Value {
    json!({"identifier": table, "requirements": commit.requirements(), "updates": commit.updates()})
}

#[async_trait]
impl Catalog for RestCatalog {
    fn name(&self) -> &str {
        &self.name
    }

    async fn storage(&self) -> Result<Storage> {
        Ok(self.connected().await?.access.shared.clone())
    }

    async fn list_namespaces(&self, parent: Option<&Namespace>) -> Result<Vec<Namespace>> {
        let session = self.session().await?;
        let joined = parent.map(|parent| parent.levels().join(&session.separator()));
        let listed = session
            .list::<Namespace>("namespaces", || {
                Call::get(NAMESPACES).with_query("parent", joined.as_ref())
            })
            .await;
        let listed = match (listed, parent) {
            (Ok(listed), _) => listed,
            (Err(Refusal::Flat(_)), Some(parent)) => {
                self.namespace_properties(parent).await.map(|_| Vec::new())?
            }
            (Err(refusal), Some(parent)) => return Err(self.namespace_error(parent, refusal)),
            (Err(refusal), None) => return Err(session.error(refusal)),
        };
        // A server without nested namespaces may ignore the parent.
        Ok(listed
            .iter()
            .filter_map(|namespace| namespace.directly_under(parent))
            .sorted()
            .dedup()
            .collect())
    }

    async fn create_namespace(&self, namespace: &Namespace, properties: Properties) -> Result<()> {
        namespace.levels().iter().try_for_each(|level| placement::check_name(level))?;
        let session = self.session().await?;
        match session
            .send(Call::post(NAMESPACES, json!({"namespace": namespace, "properties": properties})))
            .await
        {
            Ok(_) => Ok(()),
            Err(Refusal::Conflict(_)) => Err(namespace.taken()),
            Err(other) => Err(session.error(other)),
        }
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        // Not every server looks for namespaces inside.
        if self.list_namespaces(Some(namespace)).await.is_ok_and(|children| !children.is_empty()) {
            return Err(namespace.not_empty());
        }
        match self.session().await?.send(Call::delete(NAMESPACE).within(namespace)).await {
            Ok(_) => Ok(()),
            Err(Refusal::Conflict(_)) => Err(namespace.not_empty()),
            Err(other) => Err(self.namespace_error(namespace, other)),
        }
    }

    async fn namespace_properties(&self, namespace: &Namespace) -> Result<Properties> {
        #[derive(Deserialize)]
        struct Described {
            properties: Option<Properties>,
        }
        let described =
            self.session().await?.fetch::<Described>(Call::get(NAMESPACE).within(namespace)).await;
        Ok(described
            .map_err(|refusal| self.namespace_error(namespace, refusal))?
            .properties
            .unwrap_or_default())
    }

    async fn update_namespace_properties(
        &self,
        namespace: &Namespace,
        set: Properties,
        remove: &[String],
    ) -> Result<()> {
        let removals: Vec<_> =
            remove.iter().filter(|key| !set.contains_key(*key)).unique().collect();
        let call = Call::post(NAMESPACE_PROPERTIES, json!({"removals": removals, "updates": set}))
            .within(namespace);
        self.session()
            .await?
            .send(call)
            .await
            .map(drop)
            .map_err(|refusal| self.namespace_error(namespace, refusal))
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<TableIdent>> {
        self.names(TABLES, namespace)
            .await?
            .map_err(|refusal| self.namespace_error(namespace, refusal))
    }

    async fn load_table(&self, table: &TableIdent) -> Result<TableState> {
        let loaded =
            self.session().await?.fetch(Call::get(TABLE).about(table).asking_access()).await;
        self.accept(
            table,
            loaded.map_err(|refusal| self.existing_error(Kind::Table, table, refusal))?,
            None,
        )
        .await
    }

    async fn stage_table(&self, table: &TableIdent, creation: TableCreation) -> Result<TableState> {
        self.create(table, creation).await
    }

    async fn commit_table(&self, table: &TableIdent, commit: Commit) -> Result<TableState> {
        let Connected { session, access } = self.connected().await?;
        let moves = |update: &TableUpdate| matches!(update, TableUpdate::SetLocation { .. });
        // It would accept the update and ignore it.
        if session.is_nessie() && !commit.creates() && commit.updates().iter().any(moves) {
            return Err(Error::Unsupported(format!(
                "changing a table's location in catalog {}",
                self.name
            )));
        }
        let body = commit_body(table, &commit);
        let loaded = match session
            .fetch::<Loaded>(Call::post(TABLE, body).about(table).with_token(access.token(table)))
            .await
        {
            Ok(loaded) => loaded,
            Err(Refusal::Conflict(_)) if commit.creates() => return Err(Kind::Table.taken(table)),
            Err(Refusal::Missing { .. }) if commit.creates() => {
                return Err(table.namespace().missing());
            }
            Err(refusal) => return Err(self.commit_error(Kind::Table, table, refusal)),
        };
        // The commit has happened, so no error from here on may pass for a refusal.
        let metadata = self.parse(table, &loaded).map_err(Error::into_unknown)?;
        let state = match access.known(
            session,
            table,
            metadata,
            loaded.metadata_location.unwrap_or_default(),
        ) {
            Some(state) => state,
            None => self.load_table(table).await.map_err(Error::into_unknown)?,
        };
        Self::after_commit(table, &state, &commit).await;
        Ok(state)
    }

    async fn register_table(&self, table: &TableIdent, metadata_file: &str) -> Result<TableState> {
        placement::check_name(table.name())?;
        let body = json!({"name": table.name(), "metadata-location": absolute(metadata_file)});
        let registered =
            self.session().await?.send(Call::post(REGISTER, body).within(table.namespace())).await;
        registered.map_err(|refusal| self.new_name_error(Kind::Table, table, refusal))?;
        // A server that fails to vend credentials has registered the table by then, so those are asked for afterwards.
        let state = self.load_table(table).await.map_err(Error::into_unknown)?;
        self.after_register(table, &state).await?;
        Ok(state)
    }

    async fn rename_table(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        placement::check_name(to.name())?;
        match self
            .session()
            .await?
            .send(Call::post(RENAME, json!({"source": from, "destination": to})))
            .await
        {
            Ok(_) => {
                self.after_rename(to).await;
                Ok(())
            }
            Err(Refusal::Missing { namespace: false, .. }) => Err(Kind::Table.missing(from)),
            Err(other) => Err(self.new_name_error(Kind::Table, to, other)),
        }
    }

    async fn drop_table(&self, table: &TableIdent) -> Result<()> {
        // A table that cannot be loaded can still be dropped.
        let state = self.load_table(table).await;
        self.send_drop(table, false).await?;
        if let Ok(state) = state {
            Markers::of(&state).note_drop(&state).await.unwrap_or_else(warn_unless_denied);
        }
        Ok(())
    }

    async fn purge_table(&self, table: &TableIdent) -> Result<bool> {
        self.send_drop(table, true).await.map(|()| true)
    }

    /// Nessie accepts the update and ignores it.
    fn can_remove_main_branch(&self) -> bool {
        false
    }

    async fn atomicity(&self) -> Result<Atomicity> {
        let is_offered = self.session().await?.offers(&Call::post(TRANSACTION, Value::Null));
        Ok(if is_offered { Atomicity::Tables } else { Atomicity::OneTable })
    }

    async fn commit_transaction(&self, changes: Vec<EntryChange>) -> Result<()> {
        self.commit_together(&changes).await
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<TableIdent>> {
        match self.names(VIEWS, namespace).await? {
            // Using tables takes no right to views in Polaris, and Snowflake gives nobody one.
            Err(Refusal::Unsupported(_) | Refusal::Forbidden(_)) => Ok(Vec::new()),
            listed => listed.map_err(|refusal| self.namespace_error(namespace, refusal)),
        }
    }

    async fn load_view(&self, view: &TableIdent) -> Result<View> {
        self.view_metadata(view).await?.current()
    }

    async fn create_view(
        &self,
        view: &TableIdent,
        definition: ViewDefinition,
        replace: bool,
    ) -> Result<()> {
        placement::check_name(view.name())?;
        let ViewDefinition { schema, version, properties } = &definition;
        let body = json!({"name": view.name(), "schema": schema, "view-version": version, "properties": properties});
        let (session, call) =
            (self.session().await?, Call::post(VIEWS, body).within(view.namespace()));
        if !session.offers(&call) {
            return Err(crate::table::no_views(&self.name));
        }
        if replace {
            match self.view_metadata(view).await {
                Err(Error::NotFound { .. }) => {}
                base => return self.replace_view(view, base?, definition).await,
            }
        }
        match session.send(call).await {
            Err(Refusal::Conflict(_)) if self.load_table(view).await.is_ok() => {
                Err(Kind::Table.taken(view))
            }
            created => {
                created.map(drop).map_err(|refusal| self.new_name_error(Kind::View, view, refusal))
            }
        }
    }

    async fn update_view_properties(
        &self,
        view: &TableIdent,
        set: Properties,
        remove: &[String],
    ) -> Result<()> {
        let body = json!({
            "requirements": [{"type": "assert-view-uuid", "uuid": self.view_metadata(view).await?.view_uuid}],
            "updates": [{"action": "remove-properties", "removals": remove}, {"action": "set-properties", "updates": set}],
        });
        let updated = self.session().await?.send(Call::post(VIEW, body).about(view)).await;
        updated.map(drop).map_err(|refusal| self.commit_error(Kind::View, view, refusal))
    }

    async fn rename_view(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        placement::check_name(to.name())?;
        let call = Call::post(RENAME_VIEW, json!({"source": from, "destination": to}));
        match self.session().await?.send(call).await {
            Ok(_) => Ok(()),
            Err(Refusal::Missing { namespace: false, .. }) => Err(Kind::View.missing(from)),
            Err(other) => Err(self.new_name_error(Kind::View, to, other)),
        }
    }

    async fn drop_view(&self, view: &TableIdent) -> Result<()> {
        let (session, call) = (self.session().await?, Call::delete(VIEW).about(view));
        if !session.offers(&Call::get(VIEW)) {
            return Err(Kind::View.missing(view));
        }
        session
            .send(call)
            .await
            .map(drop)
            .map_err(|refusal| self.existing_error(Kind::View, view, refusal))
    }
}

impl fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestCatalog").field("name", &self.name).finish_non_exhaustive()
    }
}
