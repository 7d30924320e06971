//! What `iceberg-core` and icesql's crates for DataFusion both need, with nothing of Iceberg or DataFusion.
//!
//! This crate promises nothing to other users.

mod batches;
pub mod cache;
pub mod nulls;
mod panics;
pub mod parquet_indexes;
pub mod parquet_sizes;
pub mod progress;
mod time_text;
mod zone_casts;
pub mod zones;

pub use self::batches::{
    MAX_BATCH_BYTES, batch_size, compact, compact_sparse, compact_sparse_column, held_size,
    view_buffers_size,
};
pub use self::panics::catch_panics;
