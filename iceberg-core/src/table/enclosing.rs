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
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Read {
    /// The rows of a branch or tag that may match a filter.
    Rows { reference: String, filter: Predicate },
    /// Anything in the metadata.
    Metadata,
}

impl Table {
    /// `read` is called only inside a transaction.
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
