//! Marking a folder whose path no longer leads to the table that a reader would expect there.
//!
//! The tombstone says why. Other engines know only the version hint, so that is made to name no version.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{MARKER_PREFIX, Markers};
use crate::commit::Commit;
use crate::storage::{canonical, parent, relative_to};
use crate::table::{FileName, TableState, encode, hint_location, newest_version};
use crate::{Error, Result};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Tombstone {
    /// The table in this folder. One that another engine creates here later is not affected.
    table_uuid: Uuid,
    /// No catalog holds the table.
    dropped: bool,
    /// The table's history has branched, so the highest version here need not be the current one. This stays.
    #[serde(default)]
    forked: bool,
    successor: Option<Successor>,
    /// Where it was written, which tells if it has been copied since.
    #[serde(default)]
    written_in: Option<String>,
}

impl Tombstone {
    /// As it applies in `folder`. In a copy, the successor is the copy's, and never the original's.
    fn found_in(mut self, folder: String) -> Self {
        if let (None, Some(next)) = (&self.written_in, &mut self.successor) {
            let namespace = |folder: &str| canonical(parent(parent(folder)));
            next.is_elsewhere = namespace(&next.metadata_folder) != namespace(&folder);
        }
        if let Some(old) = self.written_in.as_deref().filter(|old| *old != folder)
            && let Some(next) = &mut self.successor
        {
            let shared = old.rsplit('/').zip(folder.rsplit('/')).take_while(|(a, b)| a == b);
            let shared: usize = shared.map(|(name, _)| name.len() + 1).sum();
            let [old, new] = [old, &folder].map(|it| &it[..it.len().saturating_sub(shared)]);
            match relative_to(&canonical(&next.metadata_folder), old) {
                Some(rest) => next.metadata_folder = format!("{new}{rest}"),
                None => next.is_elsewhere = true,
            }
        }
        Self { written_in: Some(folder), ..self }
    }
}

/// The same table after a move, or another that has taken its name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Successor {
    table_uuid: Uuid,
    name: String,
    metadata_folder: String,
    /// Its folder may be that of an original, from which the tombstone was copied.
    #[serde(default)]
    is_elsewhere: bool,
}

impl Markers {
    pub(crate) fn tombstone_location(&self) -> String {
        format!("{}/{MARKER_PREFIX}tombstone.json", self.folder)
    }

    async fn tombstone(&self) -> Result<Tombstone> {
        let file = self.tombstone_location();
        let stored = self.storage.read_if_present(&file).await?;
        let stored = stored.map(|json| serde_json::from_slice::<Tombstone>(&json)).transpose();
        let stored = stored.map_err(|cause| Error::corrupt(&file, cause))?;
        let blank = Tombstone {
            table_uuid: self.table,
            dropped: false,
            forked: false,
            successor: None,
            written_in: None,
        };
        let stored = stored.filter(|stored| stored.table_uuid == self.table).unwrap_or(blank);
        Ok(stored.found_in(canonical(&self.storage.actual_location(&self.folder))))
    }

    async fn save(&self, tombstone: &Tombstone) -> Result<()> {
        self.storage.put(&self.tombstone_location(), encode(tombstone)?).await?;
        self.void_hint().await
    }

    /// Without any hint, a reader could guess the version. This text shows in its error instead.
    pub(crate) async fn void_hint(&self) -> Result<()> {
        let text = "none-because-the-table-was-dropped-moved-or-replaced";
        self.storage.put(&hint_location(&self.folder), text.into()).await
    }

    pub(crate) async fn has_tombstone(&self) -> Result<bool> {
        self.tombstone().await.map(|it| it.dropped || it.forked || it.successor.is_some())
    }

    pub(super) async fn is_dropped(&self) -> Result<bool> {
        Ok(self.tombstone().await?.dropped)
    }

    /// The metadata folder that this same table has moved to.
    pub(super) async fn moved_to(&self) -> Result<Option<String>> {
        let successor = self.tombstone().await?.successor;
        Ok(successor.filter(|next| next.table_uuid == self.table).map(|next| next.metadata_folder))
    }

    pub(super) async fn mark_dropped(&self) -> Result<()> {
        self.save(&Tombstone { dropped: true, ..self.tombstone().await? }).await
    }

    pub(super) async fn mark_forked(&self) -> Result<()> {
        self.save(&Tombstone { forked: true, ..self.tombstone().await? }).await
    }

    fn as_successor(&self, name: &str) -> Successor {
        let (name, metadata_folder) = (name.to_owned(), self.storage.actual_location(&self.folder));
        Successor { table_uuid: self.table, name, metadata_folder, is_elsewhere: false }
    }

    /// Marks the folder that a commit has taken the table out of. Returns whether it may have.
    pub(crate) async fn note_move(state: &TableState, commit: &Commit, name: &str) -> Result<bool> {
        let Some(previous) = state.metadata.metadata_log.last().filter(|_| commit.may_move())
        else {
            return Ok(false);
        };
        let new = Self::of(state);
        let old = Self::at(&state.storage, parent(&previous.metadata_file), &state.metadata);
        if canonical(&old.folder) != canonical(&new.folder) {
            let successor = Some(new.as_successor(name));
            old.save(&Tombstone { successor, ..old.tombstone().await? }).await?;
        }
        Ok(true)
    }

    /// Notes that the table is live in this folder under `name`, whose default metadata folder is `usual`.
    ///
    /// Returns whether that has removed its tombstone, and with it the version hint.
    pub(crate) async fn note_live(&self, name: &str, usual: Option<&str>) -> Result<bool> {
        let old = self.tombstone().await?;
        let is_usual = usual.is_some_and(|usual| canonical(usual) == canonical(&self.folder));
        let successor = old.successor.clone();
        let successor = successor
            .filter(|next| !is_usual && next.name != name && next.table_uuid != self.table);
        let new = Tombstone { dropped: false, successor, ..old.clone() };
        if new == old {
            Ok(false)
        } else if new.forked || new.successor.is_some() {
            self.save(&new).await.map(|()| false)
        } else {
            let files = vec![self.tombstone_location(), hint_location(&self.folder)];
            self.storage.delete_all(files).await.map(|()| true)
        }
    }

    /// Marks `usual`, the default metadata folder of `name`, and that of the name's last holder, as out of date.
    pub(crate) async fn supersede(&self, name: &str, usual: &str) -> Result<()> {
        let Some(first) = self.other_table_in(usual).await? else { return Ok(()) };
        let (old, successor) = (first.tombstone().await?, Some(self.as_successor(name)));
        if old.successor == successor {
            return Ok(());
        }
        if let Some(last @ Successor { is_elsewhere: false, .. }) = &old.successor
            && let Some(holder) = self.other_table_in(&last.metadata_folder).await?
            && holder.table == last.table_uuid
            && let tombstone @ Tombstone { successor: None, .. } = holder.tombstone().await?
        {
            holder.save(&Tombstone { successor: successor.clone(), ..tombstone }).await?;
        }
        first.save(&Tombstone { successor, ..old }).await
    }

    /// A table with sequential versions is left out: it belongs to a Hadoop catalog, where the folder is its name.
    async fn other_table_in(&self, folder: &str) -> Result<Option<Self>> {
        if canonical(folder) == canonical(&self.folder) {
            return Ok(None);
        }
        let newest = newest_version(&self.storage, folder).await?;
        let newest =
            newest.filter(|(file, _)| !matches!(FileName::of(file), Some(FileName::Sequential(_))));
        Ok(newest.map(|(_, metadata)| Self::at(&self.storage, folder, &metadata)))
    }

    /// Refuses to give `file`, the highest version in this folder, as the table at that path.
    ///
    /// `in_catalog` finds the name and metadata folder of a successor that no tombstone records.
    pub(crate) async fn check_current(
        &self,
        file: &str,
        in_catalog: impl Future<Output = Option<(String, String)>>,
    ) -> Result<()> {
        let Tombstone { dropped, forked, successor, .. } = self.tombstone().await?;
        let successor = match successor {
            Some(next) => Some((next.name, next.metadata_folder)),
            None => in_catalog.await,
        };
        let shown = |folder: &str| folder.strip_suffix("/metadata").unwrap_or(folder).to_owned();
        let cause = match successor {
            Some((name, folder)) => {
                format!("no longer holds table {name}, which went to {}", shown(&folder))
            }
            None if dropped => "holds a table that was dropped".to_owned(),
            None if forked => "holds versions that its catalog has left behind".to_owned(),
            None => return Ok(()),
        };
        Err(Error::Invalid(format!(
            "{} {cause}. Read a table through its catalog, or open {file} for the rows left here",
            shown(&self.folder)
        )))
    }
}
