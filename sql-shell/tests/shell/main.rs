//! Runs the `icesql` binary as its users do.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs, unreachable_pub)]

mod commands;
mod config;
mod contention;
mod crashes;
mod docs;
mod flags;
mod formats;
mod lakehouse;
mod ledger;
mod sandbox;
mod scripts;
mod transactions;
mod transfers;
mod warnings;
