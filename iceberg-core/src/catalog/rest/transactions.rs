//! Committing changes to several tables in one request.

use serde_json::json;

use super::call::Call;
use super::refusal::Refusal;
use super::{RestCatalog, TRANSACTION, commit_body};
use crate::ownership::warn_unless_denied;
use crate::table::{Catalog, EntryChange};
use crate::{Error, Result};

impl RestCatalog {
    pub(super) async fn commit_together(&self, changes: &[EntryChange]) -> Result<()> {
        let commits: Option<Vec<_>> = changes.iter().map(EntryChange::as_table_commit).collect();
        let commits = commits.ok_or_else(|| {
            Error::Unsupported("creating, renaming or dropping in a REST transaction".into())
        })?;
        let bodies: Vec<_> =
            commits.iter().map(|(name, commit)| commit_body(name, commit)).collect();
        let call = Call::post(TRANSACTION, json!({"table-changes": bodies}));
        self.session().await?.send(call).await.map_err(|refusal| match refusal {
            Refusal::Conflict(message) => Error::Conflict(message),
            other => other.into_error(&self.name),
        })?;
        // The reply holds no metadata.
        for (name, commit) in commits.into_iter().filter(|(_, commit)| commit.may_move()) {
            match self.load_table(name).await {
                Ok(state) => Self::after_commit(name, &state, commit).await,
                Err(error) => warn_unless_denied(error),
            }
        }
        Ok(())
    }
}
