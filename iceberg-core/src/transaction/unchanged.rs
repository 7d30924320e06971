//! The condition of a replacement whose rows come from the table that it replaces.

use async_trait::async_trait;

use super::validate::commits_since;
use super::{Attempt, Step};
use crate::spec::{MAIN_BRANCH, Operation};
use crate::{Error, Result};

/// Fails unless `main` holds the rows that it held at this snapshot, or `None` if it had none.
pub(super) struct RowsUnchanged(pub(super) Option<i64>);

#[async_trait]
impl Step for RowsUnchanged {
    async fn play(&mut self, attempt: &mut Attempt) -> Result<()> {
        let table = attempt.draft.metadata();
        let head = table.snapshot_of_ref(MAIN_BRANCH).map(AsRef::as_ref);
        // A `replace` only moves rows between files.
        let mut commits = commits_since(table, self.0, head)?.into_iter();
        match commits.find(|snapshot| snapshot.operation() != Some(Operation::Replace)) {
            None => Ok(()),
            Some(snapshot) => Err(Error::Conflict(format!(
                "a concurrent {} (snapshot {}) changed the rows that were read",
                snapshot.operation().map_or("commit", Operation::as_str),
                snapshot.id
            ))),
        }
    }
}
