//! Tests of the table format through its public interface.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs, unreachable_pub)]

mod catalogs;
mod commits;
mod metadata;
mod read;
mod write;
