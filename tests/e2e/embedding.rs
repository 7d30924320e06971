//! What docs/embedding.md offers without DataFusion, through promised items alone.

use std::sync::Arc;

use iceberg_core::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use iceberg_core::catalog::{self, Namespace, TableIdent};
use iceberg_core::commit::TableCreation;
use iceberg_core::futures::TryStreamExt;
use iceberg_core::inspect::SystemTable;
use iceberg_core::object_store::ObjectStoreExt;
use iceberg_core::scan::Version;
use iceberg_core::spec::{FormatVersion, Operation, Type};
use iceberg_core::transaction::{SnapshotChange, Transaction};
use iceberg_core::write::DataWriter;
use iceberg_core::{Table, columnar};

fn ids(values: Vec<u32>) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(UInt32Array::from(values)) as ArrayRef)]).unwrap()
}

#[tokio::test]
async fn a_table_is_made_overwritten_and_inspected_from_arrow() {
    let catalog = catalog::connect("lake", "memory:", Default::default()).unwrap();
    let schema = columnar::schema_from_arrow(&ids(vec![]).schema(), FormatVersion::V2).unwrap();
    assert_eq!(schema.fields()[0].ty(), &Type::Long);
    let name = TableIdent::new(Namespace::new(["default"]), "t");
    let table = Table::create(catalog, &name, TableCreation::new(schema)).await.unwrap();
    let table = table.append([ids(vec![1, 2, 3])]).await.unwrap();

    let mut writer = DataWriter::new(&table).unwrap();
    writer.write(&ids(vec![u32::MAX])).await.unwrap();
    let change = SnapshotChange::new(Operation::Overwrite)
        .remove_all()
        .add_files(writer.finish().await.unwrap())
        .with_summary("job", "nightly");
    let mut transaction = Transaction::new(&table);
    transaction.add(change);
    let table = transaction.commit().await.unwrap();
    assert_eq!(table.metadata().current_snapshot().unwrap().summary()["job"], "nightly");

    let plan = table.scan().plan().await.unwrap();
    let [task] = plan.tasks.as_slice() else { panic!("{plan:?}") };
    let (store, key) = table.storage().resolve(task.file().path()).unwrap();
    assert_eq!(store.head(&key).await.unwrap().size, task.file().file_size_in_bytes());
    assert_eq!(task.live_rows(), Some(1));

    let snapshots = table.inspect(SystemTable::Snapshots, &Version::Current).unwrap();
    let batches: Vec<_> = snapshots.read(None).unwrap().try_collect().await.unwrap();
    let operations: Vec<_> = batches[0]["operation"].as_string::<i32>().iter().flatten().collect();
    assert_eq!(operations, ["append", "overwrite"]);
}
