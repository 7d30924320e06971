//! Reads data and delete files by field id.
//!
//! Every format goes the same way. Its stored fields are matched to the wanted ones by id or name
//! mapping, it is decoded under the wanted names, and `conform` converts what still differs: types,
//! order and absent fields.

mod avro;
mod conform;
mod deletes;
mod file;
mod footer;
mod incremental;
mod input;
mod matching;
mod orc;
mod orc_chunks;
mod parquet;
mod rows;
mod sketch;

pub(crate) use self::parquet::read_footer;
pub use conform::{conform, missing_column};
pub(crate) use deletes::read_positions;
pub use deletes::{DeleteLoader, EqualityDeletes, position_mask};
pub use file::{Batches, FileReader};
pub use footer::{RenamedFooter, rename_footer};
pub use incremental::SnapshotChanges;

/// A decoder's complaint, before the name of the file is added to it.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Batches of the wanted fields that a file has, under their wanted names but in their stored types.
type Decoded = futures::stream::BoxStream<'static, Result<arrow::array::RecordBatch, Cause>>;
