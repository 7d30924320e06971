//! End-to-end tests of `iceberg-datafusion`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs, unreachable_pub)]

mod catalogs;
mod changes;
#[cfg(feature = "cluster")]
mod cluster;
mod containment;
mod deleted_files;
mod dialects;
mod embedding;
mod engine;
mod examples;
mod explain_analyze;
mod faults;
mod files;
mod limits;
mod maintain;
mod manual;
mod materialized;
mod model;
mod optimizer;
mod progress;
mod relocation;
mod scan;
mod secrets;
mod session;
mod slt;
mod stored;
mod system_tables;
mod transactions;
mod writing;
