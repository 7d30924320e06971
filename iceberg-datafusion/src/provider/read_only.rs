//! The mark of a statement that may not write.

use datafusion::catalog::Session;
use datafusion::error::Result;
use iceberg_core::{Error, Table};

use crate::error::external;

/// What is read-only: the session or the transaction. As an extension of the configuration, it also binds the data
/// frames that are made from the statement.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadOnly(pub(crate) &'static str);

impl ReadOnly {
    pub(crate) fn check(state: &dyn Session) -> Result<()> {
        let Some(mark) = state.config().get_extension::<Self>() else { return Ok(()) };
        let refusal = format!("the {} is read-only, and this statement would write", mark.0);
        Err(external(Error::ReadOnly(refusal)))
    }

    /// The table, made to refuse writes if `state` does.
    pub(crate) fn apply(state: &dyn Session, table: Table) -> Table {
        match state.config().get_extension::<Self>() {
            Some(mark) => table.read_only(format!("so is the {} that loaded it", mark.0)),
            None => table,
        }
    }
}
