//! Plans that are computed once and read in several places.
//!
//! Such a plan becomes a table, so that no rule can treat its readers differently, and any session can plan it.

mod exec;
mod table;

pub(crate) use self::exec::{SharedExec, ShowSharedPlans};
pub(crate) use self::table::SharedTable;
