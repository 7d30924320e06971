//! Loading position and equality deletes.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use iceberg_core::columnar::{Layout, type_to_arrow};
use iceberg_core::commit::TableCreation;
use iceberg_core::manifest::DataFile;
use iceberg_core::read::{DeleteLoader, position_mask};
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::{DELETE_FILE_PATH_ID, DELETE_POS_ID, Field, Schema, Type};
use iceberg_core::{Result, Table};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::{assert_fails, changed, create, parquet_with_ids, store};

async fn table_of(fields: Vec<Field>) -> Table {
    create(TableCreation::new(Schema::new(fields).unwrap())).await
}

/// A data file of 100,000 rows. Its deletes come with their sequence numbers.
fn task(path: &str, sequence_number: i64, deletes: &[(DataFile, i64)]) -> FileScanTask {
    let entry = |file: &DataFile, number: i64| json!({ "status": "Added", "snapshot_id": 1, "sequence_number": number, "file": file });
    let data = changed(&DataFile::default(), json!({ "path": path, "record_count": 100_000 }));
    let deletes = deletes.iter().map(|(file, number)| entry(file, *number)).collect_vec();
    serde_json::from_value(
        json!({ "entry": entry(&data, sequence_number), "deletes": deletes, "rows": "All" }),
    )
    .unwrap()
}

async fn position_deletes(table: &Table, rows: &[(&str, i64)]) -> (DataFile, i64) {
    let fields = [
        Field::required(DELETE_FILE_PATH_ID, "file_path", Type::String),
        Field::required(DELETE_POS_ID, "pos", Type::Long),
    ];
    let (paths, positions): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    let bytes = parquet_with_ids(
        &fields,
        vec![Arc::new(StringArray::from(paths)), Arc::new(Int64Array::from(positions))],
    );
    (store(table, bytes, json!({ "content": "PositionDeletes" })).await, 1)
}

async fn positions(loader: &DeleteLoader, task: &FileScanTask) -> Result<Vec<u64>> {
    Ok(loader.positions(task).await?.unwrap_or_default().iter().collect())
}

#[tokio::test]
async fn positions_go_to_the_file_with_exactly_that_path() {
    let table = table_of(vec![Field::optional(1, "id", Type::Int)]).await;
    let unsorted = position_deletes(
        &table,
        &[("/a", 9), ("/b", 1), ("/a", 2), ("/a", 9), ("file:/a", 3), ("/a", 1 << 33)],
    )
    .await;
    let long = position_deletes(
        &table,
        &(0..70_000).map(|row| ("/b", row + 1)).chain([("/c", 0)]).collect_vec(),
    )
    .await;
    let deletes = [unsorted, long];
    let tasks = ["/a", "/b", "/c", "/d"].map(|path| task(path, 1, &deletes));
    let loader = DeleteLoader::new(&table, table.metadata().schema(), &tasks).unwrap();
    assert_eq!(positions(&loader, &tasks[0]).await.unwrap(), [2, 9]);

    // With the files gone, the other tasks can only be served by that first load.
    for (file, _) in &deletes {
        table.storage().delete(file.path()).await.unwrap();
    }
    assert_eq!(positions(&loader, &tasks[1]).await.unwrap(), (1..=70_000).collect_vec());
    assert_eq!(positions(&loader, &tasks[2]).await.unwrap(), [0]);
    assert_eq!(loader.positions(&tasks[3]).await.unwrap(), None);
}

#[tokio::test]
async fn a_negative_position_is_an_error() {
    let table = table_of(vec![Field::optional(1, "id", Type::Int)]).await;
    let deletes = [position_deletes(&table, &[("/a", -1), ("/a", 0)]).await];
    let task = task("/a", 1, &deletes);
    let loader = DeleteLoader::new(&table, table.metadata().schema(), [&task]).unwrap();
    assert_fails(positions(&loader, &task).await, &[deletes[0].0.path(), "negative"]);
}

#[test]
fn a_mask_covers_exactly_its_rows() {
    let wide = 1 << 32;
    let mut positions: roaring::RoaringTreemap =
        (0..70_000).step_by(3).chain([wide - 1, wide, wide + 5]).collect();
    positions.insert_range(200_000..210_000);
    positions.optimize();
    let starts = [0, 1, 65_530, 69_990, 150_000, 199_990, 205_000, 209_990, wide - 7, wide + 1];
    for (start, rows) in starts.into_iter().cartesian_product([0, 1, 7, 100]) {
        let expected = (start..).take(rows).map(|row| positions.contains(row)).collect_vec();
        assert_eq!(
            position_mask(&positions, start, rows).iter().collect_vec(),
            expected,
            "{start}"
        );
    }
}

async fn equality_deletes(
    table: &Table,
    fields: &[Field],
    columns: Vec<ArrayRef>,
    ids: &[i32],
) -> DataFile {
    store(
        table,
        parquet_with_ids(fields, columns),
        json!({ "content": "EqualityDeletes", "equality_ids": ids }),
    )
    .await
}

async fn kept(
    loader: &DeleteLoader,
    task: &FileScanTask,
    columns: &[ArrayRef],
) -> Result<Vec<bool>> {
    match loader.equality(task).await? {
        Some(deletes) => Ok(deletes.keep(columns)?.iter().collect()),
        None => Ok(vec![true; columns[0].len()]),
    }
}

/// Every kind of key set against a plain search: keys match null-safely, and only in older data.
#[tokio::test]
async fn a_row_is_deleted_by_any_later_delete_of_its_key() {
    let dense = [None, Some(-3), Some(0), Some(1), Some(2), Some(64), Some(900)];
    let sparse = [None, Some(i64::MIN), Some(-1), Some(0), Some(1 << 40), Some(i64::MAX)];
    let highest = [None, Some(i64::MAX), Some(i64::MAX - 1)];
    let decimal = Type::Decimal { precision: 9, scale: 2 };
    let cases: [(Vec<Type>, &[_], &[_]); 8] = [
        (vec![Type::Int], &dense, &dense),
        (vec![Type::Long], &dense, &sparse),
        (vec![Type::Long], &sparse, &sparse),
        (vec![Type::Long], &highest, &sparse),
        (vec![Type::Timestamp], &dense, &dense),
        (vec![Type::String], &sparse, &sparse),
        (vec![decimal], &dense, &dense),
        (vec![Type::Long, Type::String], &highest, &highest),
    ];
    let mut random = StdRng::seed_from_u64(4);
    for (types, deleted_values, stored_values) in cases {
        let fields = (1..)
            .zip(&types)
            .map(|(id, ty)| Field::optional(id, format!("c{id}"), ty.clone()))
            .collect_vec();
        let table = table_of(fields.clone()).await;
        let mut draw = |values: &[Option<i64>], most: usize| {
            let count = random.random_range(most / 2..=most);
            let rows = (0..count)
                .map(|_| types.iter().map(|_| *values.choose(&mut random).unwrap()).collect_vec())
                .collect_vec();
            let columns = types.iter().enumerate().map(|(index, ty)| {
                cast(
                    &Int64Array::from_iter(rows.iter().map(|row| row[index])),
                    &type_to_arrow(ty, Layout::Plain),
                )
                .unwrap()
            });
            (columns.collect_vec(), rows)
        };
        for _ in 0..5 {
            let (mut deletes, mut deleted) = (Vec::new(), Vec::new());
            for number in [4, 2, 3] {
                let (columns, keys) = draw(deleted_values, 2);
                deletes.push((
                    equality_deletes(
                        &table,
                        &fields,
                        columns,
                        &fields.iter().map(Field::id).collect_vec(),
                    )
                    .await,
                    number,
                ));
                deleted.extend(keys.into_iter().map(|key| (key, number)));
            }
            let later = |number: i64| {
                deletes.iter().filter(|delete| delete.1 > number).cloned().collect_vec()
            };
            let tasks = (1..=4).map(|number| task("/a", number, &later(number))).collect_vec();
            let loader = DeleteLoader::new(&table, table.metadata().schema(), &tasks).unwrap();
            for (number, task) in (1..).zip(&tasks) {
                let (columns, rows) = draw(stored_values, 100);
                let expected = rows
                    .iter()
                    .map(|row| !deleted.iter().any(|(key, at)| key == row && *at > number))
                    .collect_vec();
                assert_eq!(
                    kept(&loader, task, &columns).await.unwrap(),
                    expected,
                    "{types:?} {deleted:?} at {number}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_nested_key_that_the_scan_lacks_is_put_back() {
    let (other, key) =
        (Field::required(2, "other", Type::Int), Field::optional(3, "key", Type::Int));
    let parent = |members: &[&Field]| {
        Field::optional(1, "s", Type::Struct(members.iter().copied().cloned().collect()))
    };
    let structs = |field: &Field, layout, columns: Vec<Vec<Option<i32>>>, valid: Vec<bool>| {
        let DataType::Struct(members) = type_to_arrow(field.ty(), layout) else {
            panic!("not a struct")
        };
        let columns = columns
            .into_iter()
            .map(|values| Arc::new(Int32Array::from(values)) as ArrayRef)
            .collect();
        Arc::new(StructArray::new(members, columns, Some(valid.into()))) as ArrayRef
    };
    let table = table_of(vec![parent(&[&other, &key])]).await;
    let deleted =
        structs(&parent(&[&key]), Layout::FieldIds, vec![vec![Some(1), None]], vec![true, true]);
    let task = task(
        "/a",
        1,
        &[(equality_deletes(&table, &[parent(&[&key])], vec![deleted], &[3]).await, 2)],
    );

    let loader =
        DeleteLoader::new(&table, &Schema::new(vec![parent(&[&other])]).unwrap(), [&task]).unwrap();
    let [column] = loader.key_columns() else { panic!("one key column") };
    assert_eq!(column.descendants().into_iter().map(Field::id).collect_vec(), [1, 2, 3]);
    let rows = structs(
        column,
        Layout::Plain,
        vec![vec![Some(0); 3], vec![Some(1), Some(2), Some(2)]],
        vec![true, true, false],
    );
    assert_eq!(kept(&loader, &task, &[rows]).await.unwrap(), [false, true, false]);
}

#[tokio::test]
async fn a_delete_file_without_its_key_column_is_an_error() {
    let fields = [Field::optional(1, "a", Type::Int), Field::optional(2, "b", Type::Int)];
    let table = table_of(fields.to_vec()).await;
    let values: ArrayRef = Arc::new(Int32Array::from(vec![None]));
    let file = equality_deletes(&table, &fields[..1], vec![Arc::clone(&values)], &[2]).await;
    let task = task("/a", 1, &[(file.clone(), 2)]);
    let loader = DeleteLoader::new(&table, table.metadata().schema(), [&task]).unwrap();
    assert_fails(kept(&loader, &task, &[values]).await, &[file.path(), "lacks the column b"]);
}
