//! Loads the deletes of a scan.

mod equality;
mod key_set;
mod positions;

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

pub use self::equality::EqualityDeletes;
use self::equality::EqualityLoader;
pub(super) use self::equality::schema_with_keys;
use self::positions::PositionLoader;
pub use self::positions::position_mask;
pub(crate) use self::positions::read_positions;
use crate::scan::FileScanTask;
use crate::spec::{Field, Schema};
use crate::{Result, Table};

/// How many delete files one caller fetches at once.
const CONCURRENCY: usize = 16;

/// Loads each delete file of one scan when it is first needed, once, however many callers need it.
#[derive(Debug)]
pub struct DeleteLoader {
    positions: PositionLoader,
    equality: EqualityLoader,
}

impl DeleteLoader {
    /// A loader for these tasks, all of one snapshot, which are read under `schema`. It reads nothing yet.
    pub fn new<'a>(
        table: &Table,
        schema: &Schema,
        tasks: impl IntoIterator<Item = &'a FileScanTask>,
    ) -> Result<Self> {
        Ok(Self {
            positions: PositionLoader::new(table),
            equality: EqualityLoader::new(table, schema, tasks)?,
        })
    }

    /// The top-level columns that hold equality keys, which must be read whether or not they are selected.
    ///
    /// A key that has been dropped is put back under a name of its own: as a column, or inside its
    /// struct. So each of these takes the place of the schema's column with the same id.
    pub fn key_columns(&self) -> &[Field] {
        self.equality.key_columns()
    }

    /// The positions that are deleted in a task's file, if there are any. All are within the file.
    pub fn positions<'a>(
        &'a self,
        task: &'a FileScanTask,
    ) -> BoxFuture<'a, Result<Option<Arc<RoaringTreemap>>>> {
        self.positions.load(task).boxed()
    }

    /// The equality deletes of a task's file, if it has any.
    pub fn equality<'a>(
        &'a self,
        task: &'a FileScanTask,
    ) -> BoxFuture<'a, Result<Option<EqualityDeletes>>> {
        self.equality.load(task).boxed()
    }
}

async fn load_all<T>(loads: Vec<BoxFuture<'_, Result<T>>>) -> Result<Vec<T>> {
    stream::iter(loads).buffer_unordered(CONCURRENCY).try_collect().await
}
