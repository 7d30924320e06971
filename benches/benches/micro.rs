//! Criterion benchmarks of manifest decoding, planning, deletes and commits.
#![allow(clippy::unwrap_used, missing_docs)]

use std::collections::HashMap;
use std::sync::Arc;

use benches::{events, execute, open_warehouse};
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use iceberg_core::Table;
use iceberg_core::manifest::{FileContent, Metrics};
use iceberg_core::spec::Operation;
use iceberg_datafusion::SessionOptions;
use iceberg_datafusion::arrow::array::{AsArray, Int64Array, RecordBatch};
use iceberg_datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use iceberg_datafusion::datafusion::parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use serde_json::json;
use tempfile::tempdir;
use tokio::runtime::Runtime;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS: i64 = 1_000_000;

fn manifest_decoding(criterion: &mut Criterion) {
    let (runtime, folder) = (Runtime::new().unwrap(), tempdir().unwrap());
    let table = runtime.block_on(events::create(folder.path(), 1)).unwrap();
    let manifests =
        runtime.block_on(table.manifests(table.metadata().current_snapshot().unwrap())).unwrap();
    let mut group = criterion.benchmark_group("manifest_decoding");
    group.throughput(Throughput::Elements(events::FILES_PER_MANIFEST as u64));
    let choices = [
        ("no_metrics", Metrics::NONE),
        ("one_column", Metrics::Of([1].into())),
        ("all_metrics", Metrics::All),
    ];
    for (name, metrics) in choices {
        let decode =
            |table: Table| runtime.block_on(table.entries(&manifests[0], metrics.clone())).unwrap();
        let uncached = || runtime.block_on(events::reopen(&table)).unwrap();
        group.bench_function(name, |bencher| {
            bencher.iter_batched(uncached, decode, BatchSize::PerIteration)
        });
    }
}

fn planning(criterion: &mut Criterion) {
    let (runtime, folder) = (Runtime::new().unwrap(), tempdir().unwrap());
    let table = runtime.block_on(events::create(folder.path(), 20)).unwrap();
    let look_up = |table: &Table| runtime.block_on(events::look_up(table)).unwrap();
    let mut group = criterion.benchmark_group("planning_100000_files");
    group.sample_size(20);
    group.bench_function("lookup_cold", |bencher| {
        bencher.iter(|| look_up(&runtime.block_on(events::reopen(&table)).unwrap()));
    });
    group.bench_function("lookup_again", |bencher| bencher.iter(|| look_up(&table)));
    group.bench_function("every_file", |bencher| {
        bencher.iter(|| runtime.block_on(table.scan().plan()).unwrap())
    });
}

/// Sums a column with the data cache off, after every tenth row was deleted in each way.
fn deletes(criterion: &mut Criterion) {
    let (runtime, folder) = (Runtime::new().unwrap(), tempdir().unwrap());
    let session =
        open_warehouse(folder.path(), SessionOptions::default().with_data_cache(0)).unwrap();
    let run = |sql: &str| runtime.block_on(execute(&session, sql)).unwrap();
    let mut group = criterion.benchmark_group("deletes");
    group.throughput(Throughput::Elements(ROWS as u64)).sample_size(20);
    for (name, version) in [("none", 2), ("position", 2), ("vector", 3), ("equality", 2)] {
        run(&format!(
            "CREATE TABLE by_{name} TBLPROPERTIES ('format-version' = '{version}', 'write.delete.mode' = 'merge-on-read')
             AS SELECT value AS id, value % 1000 AS amount FROM range({ROWS})"
        ));
        match name {
            "none" => {}
            "equality" => runtime.block_on(async {
                delete_by_key(&session.load_table("by_equality").await.unwrap()).await
            }),
            _ => drop(run(&format!("DELETE FROM by_{name} WHERE id % 10 = 0"))),
        }
        let query = format!("SELECT count(*), sum(amount) FROM by_{name}");
        let live_rows = run(&query)[0].column(0).as_primitive::<Int64Type>().value(0);
        assert_eq!(live_rows, if name == "none" { ROWS } else { ROWS - ROWS / 10 });
        group.bench_function(name, |bencher| bencher.iter(|| run(&query)));
    }
}

/// icesql never writes equality deletes, so this stands in for a streaming writer.
async fn delete_by_key(table: &Table) {
    let field_id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), "1".to_owned())]);
    let schema = Arc::new(Schema::new(vec![
        Field::new("id", DataType::Int64, true).with_metadata(field_id),
    ]));
    let keys = Arc::new(Int64Array::from_iter_values((0..ROWS).step_by(10)));
    let mut writer = ArrowWriter::try_new(vec![], Arc::clone(&schema), None).unwrap();
    writer.write(&RecordBatch::try_new(schema, vec![keys]).unwrap()).unwrap();
    let (path, contents) = (
        format!("{}/data/keys.parquet", table.metadata().location()),
        writer.into_inner().unwrap(),
    );
    let file = events::data_file(json!({
        "content": FileContent::EqualityDeletes, "path": path, "equality_ids": [1],
        "record_count": ROWS / 10, "file_size_in_bytes": contents.len(),
    }));
    table.storage().put(&path, contents.into()).await.unwrap();
    events::commit(table, Operation::Delete, vec![file.unwrap()]).await.unwrap();
}

/// Each commit goes to a new table, so that none is slowed by those before it.
fn commits(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    let mut group = criterion.benchmark_group("commits");
    group.sample_size(20);
    for count in [1, 1_000] {
        let prepare = || {
            let folder = tempdir().unwrap();
            let table = runtime.block_on(events::create(folder.path(), 0)).unwrap();
            let files =
                (0..count).map(|number| events::describe(&table, number).unwrap()).collect();
            (folder, table, files)
        };
        let commit = |(folder, table, files)| {
            (folder, runtime.block_on(events::commit(&table, Operation::Append, files)).unwrap())
        };
        group.bench_function(format!("append_{count}_files"), |bencher| {
            bencher.iter_batched(prepare, commit, BatchSize::PerIteration);
        });
    }
}

criterion_group!(benches, manifest_decoding, planning, deletes, commits);
criterion_main!(benches);
