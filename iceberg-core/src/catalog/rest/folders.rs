//! Keeping the marker files in tables' folders true, which no server does.

use super::refusal::Refusal;
use super::{RestCatalog, drop_call};
use crate::Result;
use crate::catalog::{Catalog, TableIdent, placement};
use crate::commit::Commit;
use crate::ident::Kind;
use crate::ownership::{Markers, warn_unless_denied};
use crate::storage::parent;
use crate::table::TableState;

/// Where a server that names folders after tables would keep this one's metadata.
fn usual_folder(name: &TableIdent, state: &TableState) -> String {
    let beside = parent(state.metadata.location().trim_end_matches('/'));
    format!("{beside}/{}/metadata", placement::folder_name(name.name()))
}

impl RestCatalog {
    pub(super) async fn send_drop(&self, table: &TableIdent, purge: bool) -> Result<()> {
        let dropped = self.session().await?.send(drop_call(table, purge)).await;
        dropped.map(drop).map_err(|refusal| match refusal {
            // Purging was not asked for, so it is not tried.
            Refusal::BadRequest(said) if !purge && said.to_lowercase().contains("purge") => {
                let hint = format!(
                    "{}. DROP TABLE ... PURGE deletes it with its data",
                    said.trim_end_matches('.')
                );
                Refusal::BadRequest(hint).into_error(&self.name)
            }
            refusal => self.existing_error(Kind::Table, table, refusal),
        })
    }

    pub(super) async fn after_commit(name: &TableIdent, state: &TableState, commit: &Commit) {
        let (markers, shown, usual) =
            (Markers::of(state), name.to_string(), usual_folder(name, state));
        let unsuffixed = placement::without_suffix(state.metadata.location());
        let marked = async {
            if commit.creates() && unsuffixed == Some(parent(&usual)) {
                markers.supersede(&shown, &usual).await?;
            } else if Markers::note_move(state, commit, &shown).await? {
                markers.note_live(&shown, Some(&usual)).await?;
            }
            Ok(())
        };
        marked.await.unwrap_or_else(warn_unless_denied);
    }

    pub(super) async fn after_rename(&self, name: &TableIdent) {
        let marked = async {
            let state = self.load_table(name).await?;
            let (markers, usual) = (Markers::of(&state), usual_folder(name, &state));
            markers.note_live(&name.to_string(), Some(&usual)).await?;
            markers.supersede(&name.to_string(), &usual).await
        };
        marked.await.unwrap_or_else(warn_unless_denied);
    }

    /// The credentials for a table's folder come only with the server's reply, so the marker follows the change.
    pub(super) async fn after_register(&self, name: &TableIdent, state: &TableState) -> Result<()> {
        let markers = Markers::of(state);
        let counted = markers.registering(&format!("{}.{name}", self.name), async { Ok(()) }).await;
        if let Err(error) = counted {
            let undone = self.send_drop(name, false).await;
            return Err(if undone.is_ok() { error } else { error.into_unknown() });
        }
        let marked = markers.note_live(&name.to_string(), Some(&usual_folder(name, state))).await;
        marked.map(drop).unwrap_or_else(warn_unless_denied);
        markers.note_registered(state).await.unwrap_or_else(warn_unless_denied);
        Ok(())
    }
}
