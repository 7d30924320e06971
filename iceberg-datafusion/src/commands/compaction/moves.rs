//! Where a rewrite has put each row.
//!
//! Writers sort rows and deal them out to files, so the old and the new files are matched by content. Rows that are the same
//! in every column can stand for each other.

use std::collections::HashMap;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{JoinType, internal_err};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{LogicalPlan, ident};
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use iceberg_core::manifest::DataFile;
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::MetadataColumn::{File, Pos, RowId};
use iceberg_core::write::tracks_row_lineage;
use itertools::izip;
use roaring::RoaringTreemap;

use super::data::Rewrite;
use crate::commands::plans::{encoded, join_alike, numbered, project};
use crate::commands::spool;
use crate::provider::table::scan_files;

/// A new file's number, and a position in it. `None` for a row that had been deleted.
type Place = Option<(u16, u32)>;

pub(super) struct Moves {
    /// By old file, and position.
    places: HashMap<String, Vec<Place>>,
    new_files: usize,
    _memory: MemoryReservation,
}

impl Moves {
    /// `None` if there is no room for them.
    pub(super) async fn find(
        rewrite: &Rewrite,
        old: &[FileScanTask],
        new: &[DataFile],
    ) -> Result<Option<Self>> {
        let state = &rewrite.state;
        let stored: u64 = old.iter().map(|task| task.file().record_count()).sum();
        let memory =
            MemoryConsumer::new("RewrittenRows").register(&state.runtime_env().memory_pool);
        if stored > u32::MAX.into()
            || new.len() > u16::MAX.into()
            || memory.try_grow(stored as usize * size_of::<Place>()).is_err()
        {
            return Ok(None);
        }
        let written = new.iter().cloned().map(FileScanTask::of_new_file).collect();
        let after = spool::read(state, keyed(rewrite, written, "new")?, Vec::new(), 0).await?;
        let on = ["row", "copy"]
            .map(|name| (ident(format!("old {name}")), ident(format!("new {name}"))));
        let pairs = join_alike(
            keyed(rewrite, old.to_vec(), "old")?,
            JoinType::Inner,
            after.plan,
            on,
            false,
        )?;
        let pairs = project(pairs, ["old file", "old pos", "new file", "new pos"].map(ident))?;

        let numbers: HashMap<_, _> = new.iter().map(DataFile::path).zip(0u16..).collect();
        let blank = |task: &FileScanTask| {
            (task.file().path().to_owned(), vec![None; task.file().record_count() as usize])
        };
        let (mut places, mut matched): (HashMap<_, Vec<Place>>, _) =
            (old.iter().map(blank).collect(), 0);
        let mut batches =
            execute_stream(state.create_physical_plan(&pairs).await?, state.task_ctx())?;
        while let Some(batch) = batches.try_next().await? {
            let (from, to) = (
                cast(batch.column(0), &DataType::Utf8View)?,
                cast(batch.column(2), &DataType::Utf8View)?,
            );
            let positions = |at: usize| batch.column(at).as_primitive::<Int64Type>().values();
            for (from, old, to, new) in
                izip!(from.as_string_view(), positions(1), to.as_string_view(), positions(3))
            {
                let place = from.and_then(|file| places.get_mut(file)?.get_mut(*old as usize));
                if let Some((place, number)) = place.zip(to.and_then(|file| numbers.get(file))) {
                    (*place, matched) = (Some((*number, *new as u32)), matched + 1);
                }
            }
        }
        if matched != new.iter().map(DataFile::record_count).sum::<u64>() {
            return internal_err!("rewritten files do not hold the rows of the old ones");
        }
        Ok(Some(Self { places, new_files: new.len(), _memory: memory }))
    }

    /// For each new file, the positions of these rows of old files.
    pub(super) fn follow<'a>(
        &self,
        rows: impl Iterator<Item = (&'a str, RoaringTreemap)>,
    ) -> Vec<RoaringTreemap> {
        let mut moved = vec![RoaringTreemap::new(); self.new_files];
        for (file, positions) in rows {
            let places = self.places.get(file).map_or(&[][..], Vec::as_slice);
            for (number, position) in positions.iter().filter_map(|at| *places.get(at as usize)?) {
                moved[usize::from(number)].insert(position.into());
            }
        }
        moved
    }
}

/// Each live row's content, its number among those with that content, and its place.
fn keyed(rewrite: &Rewrite, files: Vec<FileScanTask>, side: &str) -> Result<LogicalPlan> {
    let table = rewrite.branch.table.metadata();
    let id = tracks_row_lineage(table).then_some(RowId);
    let content = table
        .schema()
        .fields()
        .iter()
        .map(|field| field.name())
        .chain(id.map(|id| id.name()))
        .map(ident);
    let rows =
        scan_files(&rewrite.branch, files, &Vec::from_iter([File, Pos].into_iter().chain(id)))?
            .build()?;
    let columns =
        [("row", encoded(content)), ("file", ident(File.name())), ("pos", ident(Pos.name()))];
    let rows = project(rows, columns.map(|(name, value)| value.alias(format!("{side} {name}"))))?;
    numbered(rows, vec![ident(format!("{side} row"))], Vec::new(), &format!("{side} copy"))
}
