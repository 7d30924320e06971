//! A client's session, and what the server keeps beside it.

use std::sync::Arc;

use iceberg_core::catalog::{CommitGate, Namespace};
use iceberg_datafusion::{IcebergSession, listing};
use icesql_common::zones::Zone;
use icesql_rest::Principal;
use itertools::Itertools;
use parking_lot::Mutex;

use super::catalog::{self, Snapshots};
use super::error::{PgError, Result, code};
use super::settings::{self, Settings};
use crate::Shared;

/// Cheap to clone.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) session: IcebergSession,
    pub(super) state: Arc<State>,
}

/// What the functions and tables of `pg_catalog` read. The session holds them, so this cannot hold the session.
pub(super) struct State {
    pub(super) id: i32,
    pub(super) user: Principal,
    pub(super) databases: Vec<String>,
    /// The one that the client connected to.
    first_database: String,
    pub(super) settings: Mutex<Settings>,
    pub(super) snapshots: Snapshots,
    /// The current database and schema, as the last statement left them.
    current: Mutex<(String, String)>,
}

impl State {
    pub(super) fn database(&self) -> String {
        self.current.lock().0.clone()
    }

    pub(super) fn schema(&self) -> String {
        self.current.lock().1.clone()
    }

    pub(super) fn zone(&self) -> Result<Zone> {
        Ok(Zone::named(self.settings.lock().get(settings::TIME_ZONE)?)?)
    }
}

impl Client {
    /// A client that names no database, or that names its user as drivers then do, gets the first catalog.
    pub(super) fn new(
        server: &Shared,
        gate: &CommitGate,
        id: i32,
        user: Principal,
        database: &str,
    ) -> Result<Self> {
        let mut catalogs = server.engine.catalogs();
        let databases: Vec<_> = catalogs.iter().map(|catalog| catalog.name().to_owned()).collect();
        match databases.iter().position(|name| name == database) {
            Some(chosen) => catalogs[..=chosen].rotate_right(1),
            None if database.is_empty() || database.eq_ignore_ascii_case(&user.name) => {}
            None => {
                let message = format!(
                    "database \"{database}\" does not exist; the server has {}",
                    databases.join(", ")
                );
                return Err(PgError::fatal(code::NO_DATABASE, message));
            }
        }
        let session = server.engine.confined_session(
            user.read_only,
            &catalogs,
            server.allowed.clone(),
            gate,
        )?;
        let settings = Mutex::new(Settings::new(&server.limits, &user));
        let state = State {
            id,
            user,
            databases,
            first_database: database.to_owned(),
            settings,
            snapshots: Snapshots::default(),
            current: Mutex::default(),
        };
        let client = Self { session, state: Arc::new(state) };
        catalog::install(&client)?;
        client.observe();
        Ok(client)
    }

    /// The same client as it was at the start, in a new session.
    pub(super) fn renewed(&self, server: &Shared, gate: &CommitGate) -> Result<Self> {
        let State { id, user, first_database, settings, .. } = &*self.state;
        let client = Self::new(server, gate, *id, user.clone(), first_database)?;
        std::mem::swap(&mut *client.state.settings.lock(), &mut *settings.lock());
        client.observe();
        client.state.settings.lock().reset_all();
        Ok(client)
    }

    /// Takes note of the settings that the engine keeps.
    pub(super) fn observe(&self) {
        let schema = self.session.current_namespace().to_string();
        let zone =
            icesql_functions::time_zone(self.session.context().state_ref().read().config_options());
        self.state.settings.lock().observe(&zone, &catalog::quote_ident(&schema));
        *self.state.current.lock() = (self.session.current_catalog().unwrap_or_default(), schema);
    }

    /// Hands the engine the changes to its settings.
    pub(super) async fn apply_settings(self) -> Result<()> {
        let changes = self.state.settings.lock().take_for_engine();
        for (name, value) in changes {
            if name == settings::TIME_ZONE {
                // The name is of a zone, so it holds no quote.
                self.session.execute(&format!("SET TIME ZONE '{value}'")).await?;
            } else {
                self.session.set_namespace(self.namespace_in(&value).await?);
            }
            self.observe();
        }
        Ok(())
    }

    /// The namespace that a search path makes current. As in PostgreSQL, it may name some that do not exist.
    async fn namespace_in(&self, path: &str) -> Result<Option<Namespace>> {
        const USUAL: [&str; 6] = ["", "$user", "public", "pg_catalog", "pg_temp", "default"];
        let [Some(catalog), _] = self.session.visible_catalogs()? else { return Ok(None) };
        let (names, mut found) = (catalog::split_names(path, ','), Vec::new());
        for name in names.iter().filter(|name| !name.is_empty()).unique().collect::<Vec<_>>() {
            let namespace = Namespace::from_dotted(name);
            if listing::has_namespace(catalog.as_ref(), &namespace).await? {
                found.push(namespace);
            }
        }
        match (&found[..], names.iter().find(|name| !USUAL.contains(&name.as_str()))) {
            ([], Some(name)) => {
                Err(PgError::new(code::NO_SCHEMA, format!("schema \"{name}\" does not exist")))
            }
            ([] | [_], _) => Ok(found.pop()),
            _ => Err(PgError::unsupported("a search_path with more than one schema")),
        }
    }
}
