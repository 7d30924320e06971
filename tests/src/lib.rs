//! What the end-to-end tests share.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod equality;
mod slt;
mod warehouse;
mod watched;

pub use slt::run_slt;
pub use warehouse::{Warehouse, cells};
pub use watched::{Call, Recorder, Watcher, watched};
