//! Writes a table's data and delete files.
//!
//! [`Table::append`] adds Arrow batches in one call. A [`DataWriter`] makes the files alone, for a
//! [`Transaction`] that does more.

mod assign;
mod deletes;
mod import;
mod keys;
mod locations;
mod map_keys;
mod metrics;
mod output;
mod parquet_schema;
mod properties;
mod queues;
mod small_file;
mod sorter;
mod wkb;
mod writer;
mod zorder;

use arrow::array::RecordBatch;

pub(crate) use self::small_file::encode_parquet;
pub use self::writer::{DataWriter, WriteOptions};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::{
    assign::{Slot, is_positional_name, match_by_name},
    deletes::{Granularity, write_position_deletes},
    import::{FileSource, Import, add_files, describe_source},
    keys::Term,
    properties::{choice, target_delete_file_size, target_file_size, tracks_row_lineage},
    writer::{ROW_LINEAGE, RowOrder},
    zorder::ZOrder,
};
use crate::spec::Operation;
use crate::transaction::{NewFiles, SnapshotChange, Transaction};
use crate::{Result, Table};

impl Table {
    /// Adds rows in one commit, and returns the table as it then is. With no rows, nothing is committed.
    ///
    /// Batches are read as [`DataWriter::write`] reads them. On failure the new files are deleted, unless the
    /// error is [`Error::CommitUnknown`](crate::Error::CommitUnknown).
    pub async fn append(&self, batches: impl IntoIterator<Item = RecordBatch>) -> Result<Self> {
        let new_files = NewFiles::new(self);
        let options =
            WriteOptions { new_files: Some(new_files.clone()), ..WriteOptions::default() };
        let written = async {
            let mut writer = DataWriter::with_options(self, options)?;
            for batch in batches {
                writer.write(&batch).await?;
            }
            writer.finish().await
        };
        let files = new_files.discard_on_error(written.await).await?;
        if files.is_empty() && !self.is_staged() {
            return Ok(self.clone());
        }
        let mut transaction = Transaction::new(self);
        transaction.add(SnapshotChange::new(Operation::Append).add_files(files));
        new_files.commit(transaction).await
    }
}
