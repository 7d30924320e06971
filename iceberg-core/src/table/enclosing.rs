//! A table's link to the transaction that it was loaded in.

use std::any::Any;
use std::fmt::Debug;

use super::Table;
use crate::expr::Predicate;
use crate::{Error, Result};

/// The table's place in a [`CatalogTransaction`](crate::transaction::CatalogTransaction).
pub(crate) trait Enclosing: Any + Debug + Send + Sync {
    /// Fails if a change to this table could not be committed together with the others.
    fn check_may_change(&self) -> Result<()>;

    fn note_read(&self, read: Read);
}

/// What the outcome of a transaction depends on, in one table.
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Read {
    /// The rows of a branch or tag that may match a filter.
    Rows {
        /// The branch or tag.
        reference: String,
        /// The filter.
        filter: Predicate,
    },
    /// The row ids or sequence numbers of its rows. Those of uncommitted rows are not final.
    Lineage,
    /// Which snapshot each branch and tag names, and the next sequence number.
    Snapshots,
    /// Its columns, partitioning, sort order and properties.
    Definition,
    /// Anything in the metadata.
    Metadata,
}

impl Table {
    /// Tells the enclosing transaction what its outcome depends on. Without one, `read` is not called.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn note_read(&self, read: impl FnOnce() -> Option<Read>) {
        if let Some(transaction) = &self.state.enclosing
            && let Some(read) = read()
        {
            transaction.note_read(read);
        }
    }

    /// Refuses an `action` that a rollback could not undo.
    pub(crate) fn check_no_transaction(&self, action: &str) -> Result<()> {
        match self.state.enclosing {
            Some(_) => Err(not_in_transaction(action)),
            None => Ok(()),
        }
    }

    pub(crate) fn enclosing<T: Enclosing>(&self) -> Option<&T> {
        (self.state.enclosing.as_deref()? as &dyn Any).downcast_ref()
    }
}

pub(crate) fn not_in_transaction(action: &str) -> Error {
    Error::InTransaction(format!("cannot {action} inside a transaction, which could not undo that"))
}
