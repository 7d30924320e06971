//! What a REST catalog hands out with a table: its storage settings, credentials and token.

use std::sync::Arc;

use futures::FutureExt;
use quick_cache::sync::Cache;
use serde::Deserialize;
use uuid::Uuid;

use super::call::Call;
use super::planning::TablePlanner;
use super::refusal::Refusal;
use super::session::Session;
use super::signer::{SigningConfig, TableSigner};
use super::{CREDENTIALS, TABLE, TABLES};
use crate::Result;
use crate::catalog::TableIdent;
use crate::scan::RemotePlanner;
use crate::spec::{Properties, TableMetadata};
use crate::storage::{Credentials, Grant, Settings, Storage, overlaid};
use crate::table::TableState;

const REMEMBERED_TABLES: usize = 256;

/// The part of a reply that is about access.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Vended {
    pub(super) config: Option<Properties>,
    pub(super) storage_credentials: Option<Vec<StorageCredential>>,
    pub(super) remote_signing_config: Option<SigningConfig>,
}

#[derive(Deserialize)]
pub(super) struct StorageCredential {
    pub(super) prefix: String,
    pub(super) config: Properties,
}

impl Vended {
    fn is_empty(&self) -> bool {
        self.config.iter().flatten().next().is_none()
            && self.storage_credentials.iter().flatten().next().is_none()
    }

    /// The table's own setting comes first.
    fn setting<'a>(&'a self, session: &'a Session, key: &str) -> Option<&'a str> {
        self.config
            .iter()
            .chain([&session.properties])
            .find_map(|properties| properties.text(&[key]))
    }

    fn token(&self) -> Option<String> {
        self.config.as_ref()?.text(&["token"]).map(str::to_owned)
    }

    fn into_grant(self, session: &Session) -> Grant {
        let general = overlaid(&session.properties, self.config.unwrap_or_default());
        let by_prefix =
            self.storage_credentials.into_iter().flatten().map(|own| (own.prefix, own.config));
        Grant::new(general, by_prefix.collect())
    }
}

#[derive(Clone)]
struct TableAccess {
    uuid: Uuid,
    credentials: Arc<Credentials>,
    storage: Storage,
    token: Option<String>,
    is_planned_remotely: bool,
}

impl TableAccess {
    fn state(
        self,
        session: &Arc<Session>,
        table: &TableIdent,
        metadata: Arc<TableMetadata>,
        file: String,
    ) -> TableState {
        let Self { credentials, storage, token, is_planned_remotely, .. } = self;
        let planner = is_planned_remotely.then(|| {
            let (session, table, metadata) =
                (Arc::clone(session), table.clone(), Arc::clone(&metadata));
            <dyn RemotePlanner>::stored(TablePlanner {
                session,
                table,
                metadata,
                credentials,
                token,
            })
        });
        TableState { planner, ..TableState::new(metadata, Some(file), storage) }
    }
}

/// Each table's storage, kept between statements so that its connections are too.
pub(super) struct Access {
    /// For tables that come with nothing of their own.
    pub(super) shared: Storage,
    tables: Cache<TableIdent, TableAccess>,
}

impl Access {
    pub(super) fn new(session: &Session, storage: &Storage) -> Self {
        let shared = storage
            .with_credentials(Arc::new(Credentials::fixed(session.properties.clone())))
            .managed();
        Self { shared, tables: Cache::new(REMEMBERED_TABLES) }
    }

    pub(super) fn token(&self, table: &TableIdent) -> Option<String> {
        self.tables.get(table)?.token
    }

    /// A version of a table, with the access that the table was last given.
    pub(super) fn known(
        &self,
        session: &Arc<Session>,
        table: &TableIdent,
        metadata: Arc<TableMetadata>,
        file: String,
    ) -> Option<TableState> {
        let known = self.tables.get(table).filter(|known| known.uuid == metadata.uuid())?;
        Some(known.state(session, table, metadata, file))
    }

    /// Takes note of what came with a table. `staging` is the request that staged it, if it does not exist yet.
    pub(super) fn accept(
        &self,
        session: &Arc<Session>,
        table: &TableIdent,
        (metadata, file): (Arc<TableMetadata>, String),
        vended: Vended,
        staging: Option<serde_json::Value>,
    ) -> TableState {
        let (uuid, token) = (metadata.uuid(), vended.token());
        let is = |key, expected: &str| {
            vended.setting(session, key).is_some_and(|value| value.eq_ignore_ascii_case(expected))
        };
        let is_planned_remotely = is("scan-planning-mode", "server");
        let is_shared =
            vended.is_empty() && !is_planned_remotely && !is("s3.remote-signing-enabled", "true");
        let (credentials, storage) = match self.tables.get(table).filter(|known| known.uuid == uuid)
        {
            _ if is_shared => (Arc::default(), self.shared.clone()),
            Some(known) if known.credentials.is_renewed() => {
                known.credentials.replace(vended.into_grant(session));
                (known.credentials, known.storage)
            }
            _ => {
                let (session, table) = (Arc::clone(session), table.clone());
                let config = vended.remote_signing_config.clone();
                let signer =
                    TableSigner { session: Arc::clone(&session), table: table.clone(), config };
                let renewal =
                    Arc::new(Renewal { session, table, config: vended.config.clone(), staging });
                let grant = vended.into_grant(&renewal.session);
                let renew = move || Arc::clone(&renewal).run().boxed();
                let credentials =
                    Arc::new(Credentials::renewed(grant, Box::new(renew), Arc::new(signer)));
                (Arc::clone(&credentials), self.shared.with_credentials(credentials))
            }
        };
        let access = TableAccess { uuid, credentials, storage, token, is_planned_remotely };
        self.tables.insert(table.clone(), access.clone());
        access.state(session, table, metadata, file)
    }
}

struct Renewal {
    session: Arc<Session>,
    table: TableIdent,
    config: Option<Properties>,
    staging: Option<serde_json::Value>,
}

impl Renewal {
    /// Asks for credentials alone where the server can give them, and else loads or stages the table again.
    async fn run(self: Arc<Self>) -> Result<Grant> {
        let Self { session, table, config, staging } = &*self;
        let call = Call::get(CREDENTIALS).about(table);
        if session.offers(&call)
            && let Ok(fresh) = session.fetch::<Vended>(call).await
            && !fresh.is_empty()
        {
            return Ok(Vended { config: config.clone(), ..fresh }.into_grant(session));
        }
        let call =
            Call::get(TABLE).about(table).with_query("snapshots", Some("refs")).asking_access();
        let fresh = match (session.fetch::<Vended>(call).await, staging) {
            (Err(Refusal::Missing { .. }), Some(body)) => {
                session
                    .fetch(
                        Call::post(TABLES, body.clone())
                            .within(table.namespace())
                            .asking_access()
                            .reading(),
                    )
                    .await
            }
            (fresh, _) => fresh,
        };
        Ok(fresh.map_err(|refusal| session.error(refusal))?.into_grant(session))
    }
}
