//! Position delete files and deletion vectors, as bitmaps.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    DataType, Field as ArrowField, Int32Type, Int64Type, Schema as ArrowSchema,
};
use foldhash::HashMap;
use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;
use roaring::{RoaringBitmap, RoaringTreemap};
use tokio::sync::OnceCell;

use super::load_all;
use crate::manifest::{DataFile, FileContent};
use crate::puffin::decode_deletion_vector;
use crate::read::FileReader;
use crate::scan::FileScanTask;
use crate::spec::{DELETE_FILE_PATH_ID, DELETE_POS_ID, Field, Schema, Type};
use crate::{Error, Result, Table};

const BATCH_SIZE: usize = 1 << 16;

/// One delete file's positions, by the path of the data file that they are in.
type ByDataFile = HashMap<String, Arc<RoaringTreemap>>;
type Identity = (String, Option<u64>);

#[derive(Debug)]
pub(super) struct PositionLoader {
    table: Table,
    files: Mutex<HashMap<Identity, Arc<OnceCell<ByDataFile>>>>,
}

impl PositionLoader {
    pub(super) fn new(table: &Table) -> Self {
        Self { table: table.clone(), files: Mutex::default() }
    }

    pub(super) async fn load(&self, task: &FileScanTask) -> Result<Option<Arc<RoaringTreemap>>> {
        let data = task.file();
        let mut loads = Vec::new();
        for delete in
            task.deletes.iter().filter(|delete| delete.file.content == FileContent::PositionDeletes)
        {
            loads.push(self.positions_in(&delete.file, &data.path).boxed());
        }
        let union = load_all(loads).await?.into_iter().flatten().reduce(|mut union, more| {
            *Arc::make_mut(&mut union) |= &*more;
            union
        });
        let Some(mut positions) = union else { return Ok(None) };
        if positions.max() >= Some(data.record_count) {
            Arc::make_mut(&mut positions).remove_range(data.record_count..);
        }
        Ok(Some(positions).filter(|positions| !positions.is_empty()))
    }

    async fn positions_in(
        &self,
        delete: &DataFile,
        data_file: &str,
    ) -> Result<Option<Arc<RoaringTreemap>>> {
        let cell = Arc::clone(
            self.files.lock().entry((delete.path.clone(), delete.content_offset)).or_default(),
        );
        Ok(cell.get_or_try_init(|| self.read(delete)).await?.get(data_file).cloned())
    }

    async fn read(&self, delete: &DataFile) -> Result<ByDataFile> {
        if delete.is_deletion_vector() {
            return self.read_vector(delete).await;
        }
        let error = match self.read_file(delete).await {
            Err(error) if !error.is_missing_file() => error,
            read => return read,
        };
        // Spark's rewrite_table_path rewrites these files, and leaves their old sizes in the manifests.
        match self.table.storage().head(&delete.path).await {
            Ok(found) if found.size != delete.file_size_in_bytes => {
                self.read_file(&DataFile { file_size_in_bytes: found.size, ..delete.clone() }).await
            }
            _ => Err(error),
        }
    }

    async fn read_vector(&self, file: &DataFile) -> Result<ByDataFile> {
        let (Some(data_file), Some(offset), Some(size)) =
            (&file.referenced_data_file, file.content_offset, file.content_size_in_bytes)
        else {
            return Err(Error::corrupt(
                &file.path,
                "its manifest entry does not say where the deletion vector lies",
            ));
        };
        let blob = self
            .table
            .storage()
            .read_range(&file.path, offset..offset.saturating_add(size))
            .await?;
        let positions = decode_deletion_vector(&file.path, &blob)?;
        // Row counts are answered from the recorded cardinality, so the two must agree.
        if positions.len() != file.record_count {
            let cause = format!(
                "a deletion vector has {} positions, but its manifest records {}",
                positions.len(),
                file.record_count
            );
            return Err(Error::corrupt(&file.path, cause));
        }
        Ok(HashMap::from_iter([(data_file.clone(), Arc::new(positions))]))
    }

    async fn read_file(&self, file: &DataFile) -> Result<ByDataFile> {
        let only = file.referenced_data_file();
        let mut batches = self.reader(only.is_none())?.read(file);
        let mut listed: HashMap<String, Vec<i64>> = HashMap::default();
        let mut add = |path: &str, positions: &[i64]| match listed.get_mut(path) {
            Some(known) => known.extend_from_slice(positions),
            None => drop(listed.insert(path.to_owned(), positions.to_vec())),
        };
        while let Some(batch) = batches.try_next().await? {
            let mut positions: &[i64] = batch.column(0).as_primitive::<Int64Type>().values();
            if let Some(path) = only {
                add(path, positions);
                continue;
            }
            let paths = batch.column(1).as_dictionary::<Int32Type>();
            for run in paths.keys().values().chunk_by(|left, right| left == right) {
                let (these, rest) = positions.split_at(run.len());
                add(paths.values().as_string::<i32>().value(run[0] as usize), these);
                positions = rest;
            }
        }
        let bitmaps =
            listed.into_iter().map(|(path, positions)| Some((path, Arc::new(bitmap(positions)?))));
        bitmaps
            .collect::<Option<_>>()
            .ok_or_else(|| Error::corrupt(&file.path, "it holds a negative position"))
    }

    /// Paths repeat, so they are read as a dictionary.
    fn reader(&self, with_paths: bool) -> Result<FileReader> {
        let mut fields = vec![Field::required(DELETE_POS_ID, "pos", Type::Long)];
        let mut arrow_fields = vec![ArrowField::new("pos", DataType::Int64, false)];
        if with_paths {
            fields.push(Field::required(DELETE_FILE_PATH_ID, "file_path", Type::String));
            arrow_fields.push(ArrowField::new_dictionary(
                "file_path",
                DataType::Int32,
                DataType::Utf8,
                false,
            ));
        }
        let reader = FileReader::new(
            &self.table,
            &Schema::new(fields)?,
            Arc::new(ArrowSchema::new(arrow_fields)),
        )?;
        Ok(reader.by_own_names().with_batch_size(BATCH_SIZE))
    }
}

/// The positions in a delete file or deletion vector, by the path of their data file.
pub(crate) async fn read_positions(
    table: &Table,
    delete: &DataFile,
) -> Result<BTreeMap<String, Arc<RoaringTreemap>>> {
    Ok(PositionLoader::new(table).read(delete).await?.into_iter().collect())
}

/// The spec wants positions sorted, but not every writer obeys. `None` if one is negative.
fn bitmap(mut positions: Vec<i64>) -> Option<RoaringTreemap> {
    if !positions.is_sorted_by(|left, right| left < right) {
        positions.sort_unstable();
        positions.dedup();
    }
    let bitmaps = positions.chunk_by(|left, right| left >> 32 == right >> 32).map(|run| {
        let low_halves =
            RoaringBitmap::from_sorted_iter(run.iter().map(|&position| position as u32)).ok()?;
        Some((u32::try_from(run[0] >> 32).ok()?, low_halves))
    });
    Some(RoaringTreemap::from_bitmaps(bitmaps.collect::<Option<Vec<_>>>()?))
}

/// For `rows` rows from position `start` on, whether each is among `positions`.
pub fn position_mask(positions: &RoaringTreemap, start: u64, rows: usize) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(rows);
    mask.append_n(rows, false);
    for (high_half, low_halves) in positions.bitmaps() {
        let base = u64::from(high_half) << 32;
        let first = start.saturating_sub(base);
        let end = (start + rows as u64).saturating_sub(base).min(1 << 32);
        if first < end {
            // `for_each` walks a container at a time, without the nested iterators' cost per position.
            low_halves.range(first as u32..=(end - 1) as u32).for_each(|low_half| {
                mask.set_bit((base + u64::from(low_half) - start) as usize, true);
            });
        }
    }
    mask.finish()
}
