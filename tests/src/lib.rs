//! What the end-to-end tests share.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod equality;
mod folders;
mod slt;
mod warehouse;
mod watched;
mod watched_catalog;

pub use folders::{backdate, files_under};
pub use slt::run_slt;
pub use warehouse::{Warehouse, cells, run_script};
pub use watched::{Call, Recorder, Watcher, watched};
pub use watched_catalog::watched_catalog;
