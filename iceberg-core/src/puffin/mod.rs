//! Puffin files, which hold deletion vectors and statistics as blobs.
//!
//! Manifests record where each deletion vector lies, and table metadata repeats what a query needs
//! of the statistics, so reading never visits a Puffin footer.

mod vector;
mod writer;

pub use vector::decode_deletion_vector;
pub(crate) use writer::with_data_files;
pub use writer::{PuffinFile, PuffinWriter};
