//! Distinct counts of columns, as theta sketches in a Puffin file.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use datasketches::hash::value::raw_bytes;
use datasketches::theta::{CompactThetaSketch, ThetaSketch, ThetaSketchBuilder, ThetaUnionBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use icesql_common::progress::Stage;
use itertools::Itertools;
use tokio::task::JoinSet;
use uuid::Uuid;

use super::Batches;
use super::rows::{RowReader, Side};
use crate::columnar::{Layout, datum_at, nested_column};
use crate::puffin::PuffinWriter;
use crate::scan::Version;
use crate::spec::{
    BlobMetadata, Field, FieldId, Properties, Schema, Snapshot, StatisticsFile, Type,
};
use crate::{Error, Result, Table};

const BLOB_TYPE: &str = "apache-datasketches-theta-v1";

/// A column to count, and the names that lead to it from a top-level column.
struct Counted {
    field: Field,
    column: usize,
    path: Vec<String>,
}

impl Table {
    /// Counts the distinct values of some fields of `schema` in a snapshot, and writes a statistics file.
    ///
    /// The file is not part of the table until a transaction sets it.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) async fn write_statistics(
        &self,
        snapshot: &Snapshot,
        schema: &Schema,
        fields: &[FieldId],
    ) -> Result<StatisticsFile> {
        let (read, counted) = plan_columns(schema, fields)?;
        let sketches = self.sketch(snapshot, &read, Arc::clone(&counted)).await?;
        let (mut puffin, mut blob_metadata) = (PuffinWriter::new(), Vec::new());
        for (column, sketch) in counted.iter().zip(sketches) {
            let blob = BlobMetadata {
                kind: BLOB_TYPE.into(),
                snapshot_id: snapshot.id,
                sequence_number: snapshot.sequence_number,
                fields: vec![column.field.id],
                properties: Properties::from([(
                    "ndv".into(),
                    (sketch.estimate() as u64).to_string(),
                )]),
            };
            puffin.add(blob.clone(), &sketch.serialize());
            blob_metadata.push(blob);
        }
        let file = puffin.finish()?;
        let statistics = StatisticsFile {
            snapshot_id: snapshot.id,
            statistics_path: format!(
                "{}/{}-{}.stats",
                self.metadata_folder(),
                snapshot.id,
                Uuid::new_v4()
            ),
            file_size_in_bytes: file.bytes.len() as u64,
            file_footer_size_in_bytes: file.footer_size,
            key_metadata: None,
            blob_metadata,
        };
        let written = self.storage().put(&statistics.statistics_path, file.bytes).await;
        if written.is_err() {
            self.storage().discard(&statistics.statistics_path).await;
        }
        written.map(|()| statistics)
    }

    async fn sketch(
        &self,
        snapshot: &Snapshot,
        schema: &Schema,
        counted: Arc<[Counted]>,
    ) -> Result<Vec<CompactThetaSketch>> {
        let tasks = self.scan().at(Version::Snapshot(snapshot.id)).plan().await?.tasks;
        let reader = RowReader::new(self, schema, Layout::Views, &[], &tasks.iter().collect_vec())?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let mut workers = JoinSet::new();
        let rows = tasks.iter().map(|task| task.file().record_count).fold(0, u64::saturating_add);
        let stage = Stage::begin("rows read", Some(rows));
        for worker in 0..threads {
            let files = tasks
                .iter()
                .skip(worker)
                .step_by(threads)
                .map(|task| reader.read(Side::After, task, None));
            workers.spawn(sketch_rows(
                stream::iter(files.collect_vec()).flatten().boxed(),
                Arc::clone(&counted),
                stage.clone(),
            ));
        }
        let mut unions: Vec<_> = counted
            .iter()
            .map(|_| ThetaUnionBuilder::default().build())
            .try_collect()
            .map_err(internal)?;
        while let Some(sketches) = workers.join_next().await {
            for (union, sketch) in unions.iter_mut().zip(sketches??) {
                union.update(&sketch).map_err(internal)?;
            }
        }
        Ok(unions.iter().map(|union| union.to_sketch(true)).collect())
    }
}

/// The top-level columns to read, and where in them each field lies.
fn plan_columns(schema: &Schema, fields: &[FieldId]) -> Result<(Schema, Arc<[Counted]>)> {
    let (mut columns, mut counted) = (Vec::<Field>::new(), Vec::new());
    for &id in fields.iter().unique() {
        let path = schema
            .path(id)
            .ok_or_else(|| Error::NotFound { kind: "field", name: id.to_string() })?;
        let (top, field) = (path[0], path[path.len() - 1]);
        if !field.ty.is_comparable() || !schema.is_outside_collections(id) {
            let name = path.iter().map(|field| &field.name).format(".");
            return Err(Error::Invalid(format!(
                "cannot count {name}: it must be primitive, and not inside a list or map"
            )));
        }
        let column = columns.iter().position(|column| column.id == top.id).unwrap_or_else(|| {
            columns.push(top.clone());
            columns.len() - 1
        });
        counted.push(Counted {
            field: field.clone(),
            column,
            path: path[1..].iter().map(|field| field.name.clone()).collect(),
        });
    }
    Ok((Schema::new(columns)?, counted.into()))
}

async fn sketch_rows(
    mut batches: Batches,
    counted: Arc<[Counted]>,
    stage: Stage,
) -> Result<Vec<ThetaSketch>> {
    let mut sketches: Vec<_> = counted
        .iter()
        .map(|_| ThetaSketchBuilder::default().build())
        .try_collect()
        .map_err(internal)?;
    while let Some(batch) = batches.try_next().await? {
        stage.advance(batch.num_rows());
        for (counted, sketch) in counted.iter().zip(&mut sketches) {
            let values = nested_column(
                batch.column(counted.column),
                counted.path.iter().map(String::as_str),
            )?;
            for_each_value(&values, &counted.field.ty, |bytes| {
                sketch.update(raw_bytes::from_slice(bytes))
            })?;
        }
    }
    Ok(sketches)
}

/// Visits each value that is not null, in the spec's single-value form, which all engines hash.
fn for_each_value(values: &dyn Array, ty: &Type, mut visit: impl FnMut(&[u8])) -> Result<()> {
    if let Some(strings) = values.as_string_view_opt() {
        strings.iter().flatten().for_each(|text| visit(text.as_bytes()));
    } else if let (Some(width @ (4 | 8)), true) =
        (values.data_type().primitive_width(), cfg!(target_endian = "little"))
    {
        let data = values.to_data();
        let stored = data.buffers()[0].chunks_exact(width).skip(data.offset()).take(data.len());
        stored
            .enumerate()
            .filter(|(row, _)| data.is_valid(*row))
            .for_each(|(_, bytes)| visit(bytes));
    } else {
        for row in 0..values.len() {
            if let Some(value) = datum_at(values, row, ty)? {
                visit(&value.to_bytes());
            }
        }
    }
    Ok(())
}

fn internal(cause: datasketches::error::Error) -> Error {
    Error::Internal(cause.to_string())
}
