//! Runs the `icesql` binary as its users do.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs, unreachable_pub)]

mod commands;
mod config;
mod contention;
mod docs;
mod flags;
mod formats;
mod lakehouse;
mod sandbox;
mod scripts;
