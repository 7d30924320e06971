//! Creating a table: staged where the server can, and else at once, to be dropped again unless it is committed.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::{Value, json};
use uuid::Uuid;

use super::call::Call;
use super::refusal::Refusal;
use super::session::Session;
use super::{Loaded, RestCatalog, TABLE, TABLES, drop_call};
use crate::catalog::{Catalog, TableIdent, placement};
use crate::commit::{TableCreation, TableDefaults, keys};
use crate::ident::Kind;
use crate::spec::{Properties, TableMetadata};
use crate::storage::{Settings, absolute, canonical};
use crate::table::{Provisional, TableState};
use crate::{Error, Result};

impl RestCatalog {
    pub(super) async fn create(
        &self,
        table: &TableIdent,
        creation: TableCreation,
    ) -> Result<TableState> {
        placement::check_name(table.name())?;
        // Some servers would find out only at the commit, after all the data has been written.
        let namespace = match self.namespace_properties(table.namespace()).await {
            Err(error @ Error::NotFound { .. }) => return Err(error),
            properties => properties.unwrap_or_default(),
        };
        let creation = TableDefaults::of(&self.session().await?.properties).apply(creation);
        let (location, version) = (creation.location().map(absolute), creation.format_version()?);
        let draft = creation.into_metadata("")?;
        let mut properties = draft.properties().clone();
        properties
            .extend(version.map(|version| (keys::FORMAT_VERSION.into(), version.to_string())));
        let mut body = json!({
            "name": table.name(),
            "schema": draft.schema(),
            "partition-spec": draft.spec(),
            "write-order": draft.sort_order(),
            "properties": properties,
        });
        if let Some(location) = &location {
            body["location"] = location.as_str().into();
        }
        let state = match self.stage(table, body.clone()).await? {
            Some(state) => state,
            None => self.create_at_once(table, body, &namespace).await?,
        };

        let made = &state.metadata;
        let ignored =
            if location.is_some_and(|asked| canonical(&asked) != canonical(made.location())) {
                "a LOCATION of your own".to_owned()
            } else if let Some(version) = version.filter(|asked| *asked != made.format_version()) {
                format!("format version {version}")
            } else {
                return Ok(state);
            };
        state.abandon().await;
        Err(Error::Unsupported(format!("{ignored} in catalog {}", self.name)))
    }

    /// `None` if the server may be unable to stage.
    async fn stage(&self, table: &TableIdent, mut body: Value) -> Result<Option<TableState>> {
        if self.cannot_stage.load(Ordering::Relaxed) {
            return Ok(None);
        }
        body["stage-create"] = true.into();
        let Some((state, is_shared)) = self.stage_once(table, body.clone()).await? else {
            return Ok(None);
        };
        match is_shared {
            false => Ok(Some(state)),
            true if body.get("location").is_some() => {
                Err(placement::occupied(state.metadata.location()))
            }
            true => {
                body["location"] = placement::with_suffix(state.metadata.location()).into();
                Ok(self.stage_once(table, body).await?.map(|(state, _)| state))
            }
        }
    }

    /// Also says whether the server's choice of folder holds another table.
    async fn stage_once(
        &self,
        table: &TableIdent,
        mut body: Value,
    ) -> Result<Option<(TableState, bool)>> {
        // Staging commits nothing.
        let call =
            Call::post(TABLES, body.clone()).within(table.namespace()).asking_access().reading();
        let loaded: Loaded = match self.session().await?.fetch(call).await {
            Ok(loaded) => loaded,
            Err(refusal) if refusal.objection().is_some() => return Ok(None),
            Err(refusal) => return Err(self.new_name_error(Kind::Table, table, refusal)),
        };
        // Some servers write a first metadata file even for a staged table.
        let has_own_file = loaded.metadata_location.is_some();
        body["location"] = self.parse(table, &loaded)?.location().into();
        let state =
            TableState { metadata_file: None, ..self.accept(table, loaded, Some(body)).await? };
        // Vended credentials need not allow listing, and then the server answers for its choice.
        let is_shared = !has_own_file
            && placement::holds_table(&state.storage, &state.metadata).await.unwrap_or(false);
        Ok(Some((state, is_shared)))
    }

    async fn create_at_once(
        &self,
        table: &TableIdent,
        mut body: Value,
        namespace: &Properties,
    ) -> Result<TableState> {
        let session = &self.connected().await?.session;
        body["stage-create"] = false.into();
        if let Some(location) = body["location"].as_str()
            && self.holds_metadata(location).await?
        {
            return Err(placement::occupied(location));
        }
        // Servers that fail to vend credentials have made the table by then, so those are asked for afterwards.
        let send = async |body: Value| {
            session.fetch::<Loaded>(Call::post(TABLES, body).within(table.namespace())).await
        };
        let mut created = send(body.clone()).await;
        let lacks_location = |refusal: &Refusal| {
            refusal.objection().is_some_and(|said| said.to_lowercase().contains("location"))
        };
        if body.get("location").is_none() && created.as_ref().is_err_and(lacks_location) {
            body["location"] = self.new_folder(table, namespace).await?.into();
            created = send(body).await;
        }
        let created =
            created.map_err(|refusal| self.new_name_error(Kind::Table, table, refusal))?;
        self.cannot_stage.store(true, Ordering::Relaxed);

        let uuid = self.parse(table, &created).map_err(Error::into_unknown)?.uuid();
        let made = Made { session: Arc::clone(session), table: table.clone(), uuid };
        let placeholder = Arc::new(Placeholder { made, is_pending: AtomicBool::new(true) });
        match self.load_table(table).await {
            Ok(state) if state.metadata.uuid() == uuid => {
                Ok(TableState { provisional: Some(placeholder), ..state })
            }
            loaded => {
                placeholder.abandon().await;
                loaded.and(Err(Kind::Table.taken(table)))
            }
        }
    }

    /// For a server that chooses no folder, as Glue does not.
    async fn new_folder(&self, table: &TableIdent, namespace: &Properties) -> Result<String> {
        let warehouse =
            self.session().await?.properties.text(&["default-base-location", "warehouse"]);
        let in_warehouse = warehouse.filter(|folder| folder.contains("://")).map(|folder| {
            format!("{}/{}", absolute(folder), placement::namespace_folder_name(table.namespace()))
        });
        let parent = namespace.text(&["location"]).map(absolute).or(in_warehouse).ok_or_else(|| Error::Catalog {
            catalog: self.name.clone(),
            cause: format!("there is no folder for {table}: give a LOCATION, or set the location of its namespace"),
        })?;
        let folder = format!("{parent}/{}", placement::folder_name(table.name()));
        let is_free = self.storage().await?.holds_files(&folder).await.is_ok_and(|holds| !holds);
        Ok(if is_free { folder } else { placement::with_suffix(&folder) })
    }

    async fn holds_metadata(&self, location: &str) -> Result<bool> {
        let files =
            crate::table::metadata_files(&self.storage().await?, &format!("{location}/metadata"))
                .await;
        Ok(files.is_ok_and(|files| !files.is_empty()))
    }
}

#[derive(Clone)]
struct Made {
    session: Arc<Session>,
    table: TableIdent,
    uuid: Uuid,
}

impl Made {
    /// Others could see the table meanwhile. If it has rows, whoever wrote them, it stays.
    async fn drop_if_empty(self) {
        let Self { session, table, uuid } = &self;
        let dropped = async {
            let latest: Loaded = session.fetch(Call::get(TABLE).about(table)).await?;
            let latest = TableMetadata::parse("", latest.metadata.get().as_bytes())
                .map_err(|error| error.to_string())?;
            if latest.uuid() != *uuid || !latest.snapshots().is_empty() {
                return Ok(());
            }
            match session.send(drop_call(table, false)).await {
                Err(Refusal::BadRequest(_)) => session.send(drop_call(table, true)).await,
                dropped => dropped,
            }
            .map(drop)
        };
        match dropped.await {
            Ok(()) | Err(Refusal::Missing { .. }) => {}
            Err(refusal) => {
                tracing::warn!(error = %session.error(refusal), "left the empty table {table} behind")
            }
        }
    }
}

/// An empty table that stands in for a staged one.
struct Placeholder {
    made: Made,
    is_pending: AtomicBool,
}

#[async_trait]
impl Provisional for Placeholder {
    fn is_pending(&self) -> bool {
        self.is_pending.load(Ordering::Relaxed)
    }

    fn keep(&self) {
        self.is_pending.store(false, Ordering::Relaxed);
    }

    async fn abandon(&self) {
        if self.is_pending() {
            self.made.clone().drop_if_empty().await;
            self.keep();
        }
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.is_pending(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(self.made.clone().drop_if_empty());
        }
    }
}

impl fmt::Debug for Placeholder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Placeholder").field(&self.made.table).finish()
    }
}
