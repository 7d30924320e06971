//! Just enough of Avro to read manifests without building a tree of values.

mod container;
mod cursor;
mod schema;

pub(super) use container::{Container, MAGIC};
pub(super) use cursor::{Cursor, Value};
pub(super) use schema::{Member, Node};

/// Why bytes are not the Avro they should be. The caller adds the file's name.
pub(super) type Malformed = Box<dyn std::error::Error + Send + Sync>;
pub(super) type Decoded<T> = Result<T, Malformed>;
