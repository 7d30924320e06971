//! What a REST catalog hands out with a table: its storage settings, credentials and token.

use std::sync::Arc;

use futures::FutureExt;
use quick_cache::sync::Cache;
use serde::Deserialize;
use uuid::Uuid;

use super::session::{Call, Session};
use super::{CREDENTIALS, TABLE};
use crate::Result;
use crate::catalog::TableIdent;
use crate::spec::Properties;
use crate::storage::{Credentials, Grant, Settings, Storage, overlaid};

const REMEMBERED_TABLES: usize = 256;

/// The part of a reply that is about access.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Vended {
    pub(super) config: Option<Properties>,
    pub(super) storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
pub(super) struct StorageCredential {
    prefix: String,
    config: Properties,
}

impl Vended {
    fn is_empty(&self) -> bool {
        self.config.iter().flatten().next().is_none()
            && self.storage_credentials.iter().flatten().next().is_none()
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
}

/// Each table's storage, kept between statements so that its connections are too.
pub(super) struct Access {
    /// For tables that come with nothing of their own.
    pub(super) shared: Storage,
    tables: Cache<TableIdent, TableAccess>,
}

impl Access {
    pub(super) fn new(session: &Session, storage: &Storage) -> Self {
        let shared =
            storage.with_credentials(Arc::new(Credentials::fixed(session.properties.clone())));
        Self { shared, tables: Cache::new(REMEMBERED_TABLES) }
    }

    pub(super) fn token(&self, table: &TableIdent) -> Option<String> {
        self.tables.get(table)?.token
    }

    /// The storage that the table was last given.
    pub(super) fn known(&self, table: &TableIdent, uuid: Uuid) -> Option<Storage> {
        self.tables.get(table).filter(|known| known.uuid == uuid).map(|known| known.storage)
    }

    /// Takes note of what came with a table, and returns its storage.
    pub(super) fn accept(
        &self,
        session: &Arc<Session>,
        table: &TableIdent,
        uuid: Uuid,
        vended: Vended,
    ) -> Storage {
        let token = vended.token();
        let access = match self.tables.get(table).filter(|known| known.uuid == uuid) {
            _ if vended.is_empty() => TableAccess {
                uuid,
                credentials: Arc::default(),
                storage: self.shared.clone(),
                token,
            },
            Some(known) if known.credentials.is_renewed() => {
                known.credentials.replace(vended.into_grant(session));
                TableAccess { token, ..known }
            }
            _ => {
                let (config, grant) = (vended.config.clone(), vended.into_grant(session));
                let (session, table) = (Arc::clone(session), table.clone());
                let renew =
                    move || renew(Arc::clone(&session), table.clone(), config.clone()).boxed();
                let credentials = Arc::new(Credentials::renewed(grant, Box::new(renew)));
                TableAccess {
                    uuid,
                    storage: self.shared.with_credentials(Arc::clone(&credentials)),
                    credentials,
                    token,
                }
            }
        };
        self.tables.insert(table.clone(), access.clone());
        access.storage
    }
}

/// Asks for credentials alone where the server can give them, and else loads the table again.
async fn renew(
    session: Arc<Session>,
    table: TableIdent,
    config: Option<Properties>,
) -> Result<Grant> {
    let call = Call::get(CREDENTIALS).about(&table);
    if session.offers(&call)
        && let Ok(fresh) = session.fetch::<Vended>(call).await
        && !fresh.is_empty()
    {
        return Ok(Vended { config, ..fresh }.into_grant(&session));
    }
    let call = Call::get(TABLE).about(&table).with_query("snapshots", Some("refs"));
    let fresh: Vended = session.fetch(call).await.map_err(|refusal| session.error(refusal))?;
    Ok(fresh.into_grant(&session))
}
