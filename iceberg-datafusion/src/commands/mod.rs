//! The statements that are not queries. They write files, and hand their changes to the statement's transaction.

pub(crate) mod analyze;
mod compaction;
pub(crate) mod copy;
pub(crate) mod ddl;
pub(crate) mod dml;
mod key_values;
pub(crate) mod materialized;
mod plans;
pub(crate) mod procedures;
mod spool;
