//! What `iceberg-core` and icesql's crates for DataFusion both need, with nothing of Iceberg or DataFusion.
//!
//! This crate promises nothing to other users.

mod batches;
pub mod cache;
pub mod nulls;
mod panics;
pub mod parquet_indexes;
pub mod progress;
mod time_text;
mod zone_casts;
pub mod zones;

pub use self::batches::{batch_size, compact};
pub use self::panics::catch_panics;
