//! Deletion vectors and theta sketches, against what Spark wrote.

use bytes::Bytes;
use iceberg_core::Table;
use iceberg_core::commit::TableCreation;
use iceberg_core::puffin::PuffinWriter;
use iceberg_core::read::DeleteLoader;
use iceberg_core::spec::{Properties, StatisticsFile};
use roaring::RoaringTreemap;
use serde_json::{Value, json};

use super::{assert_fails, create, spark_table, store};

/// Each blob's description without its place, and its bytes.
fn blobs(file: &[u8]) -> Vec<(Value, Vec<u8>)> {
    let (rest, tail) = file.split_at(file.len() - 12);
    assert_eq!((&file[..4], &tail[4..]), (&b"PFA1"[..], &b"\0\0\0\0PFA1"[..]));
    let (body, payload) =
        rest.split_at(rest.len() - u32::from_le_bytes(tail[..4].try_into().unwrap()) as usize);
    assert!(body.ends_with(b"PFA1"));
    let footer: Value = serde_json::from_slice(payload).unwrap();
    let blobs = footer["blobs"].as_array().unwrap().iter().map(|blob| {
        let mut blob = blob.as_object().unwrap().clone();
        let [offset, length] =
            ["offset", "length"].map(|key| blob.remove(key).unwrap().as_u64().unwrap() as usize);
        let stored = &body[offset..offset + length];
        let bytes = if blob.remove("compression-codec").is_some() {
            zstd::decode_all(stored).unwrap()
        } else {
            stored.to_vec()
        };
        (blob.into(), bytes)
    });
    blobs.collect()
}

#[tokio::test]
async fn vectors_are_read_and_written_as_spark_does() {
    let table = spark_table("vectors").await;
    let tasks = table.scan().plan().await.unwrap().tasks;
    let loader = DeleteLoader::new(&table, table.metadata().schema(), &tasks).unwrap();
    let task = tasks.iter().find(|task| task.file().path().contains("region=eu")).unwrap();
    let positions = RoaringTreemap::from_iter([1, 2]);
    assert_eq!(loader.positions(task).await.unwrap().as_deref(), Some(&positions));

    let mut writer = PuffinWriter::new();
    assert_eq!(writer.add_deletion_vector(task.file().path(), positions).unwrap(), 4..48);
    let sparks = table.storage().read(task.deletes()[0].file().path()).await.unwrap();
    assert_eq!(blobs(&writer.finish().unwrap().bytes), blobs(&sparks));
}

#[tokio::test]
async fn any_damage_to_a_vector_is_noticed() {
    let spark = spark_table("vectors").await;
    let table = create(TableCreation::new(spark.metadata().schema().as_ref().clone())).await;
    let task = spark.scan().plan().await.unwrap().tasks.remove(0);
    let bytes = spark.storage().read(task.deletes()[0].file().path()).await.unwrap();
    let mut task = serde_json::to_value(task).unwrap();
    let end = 4 + task["deletes"][0]["file"]["content_size_in_bytes"].as_u64().unwrap() as usize;
    let flipped =
        (4..end).map(|index| [&bytes[..index], &[bytes[index] ^ 1], &bytes[index + 1..]].concat());
    for damaged in flipped.chain([0, 6, end - 1].map(|length| bytes[..length].to_vec())) {
        let file = store(&table, damaged, json!({})).await;
        task["deletes"][0]["file"]["path"] = file.path().into();
        let task = serde_json::from_value(task.clone()).unwrap();
        let loader = DeleteLoader::new(&table, table.metadata().schema(), [&task]).unwrap();
        assert_fails(loader.positions(&task).await, &[file.path()]);
    }
}

#[tokio::test]
async fn sketches_equal_those_of_spark() {
    let spark = spark_table("vectors").await;
    let snapshot = spark.metadata().current_snapshot().unwrap();
    let read = async |table: &Table, file: &StatisticsFile| -> Bytes {
        table.storage().read(file.path()).await.unwrap()
    };
    let sparks =
        blobs(&read(&spark, spark.metadata().statistics_near(snapshot.id()).unwrap()).await);

    let folder = tempfile::tempdir().unwrap();
    let mut metadata = serde_json::to_value(spark.metadata().as_ref()).unwrap();
    metadata["properties"] = json!(Properties::from([(
        "write.metadata.path".into(),
        folder.path().display().to_string()
    )]));
    let table = spark.with_metadata(
        serde_json::from_value::<iceberg_core::spec::TableMetadata>(metadata).unwrap(),
    );
    let file =
        table.write_statistics(snapshot, table.metadata().schema(), &[1, 2, 3]).await.unwrap();
    assert_eq!([1, 2, 3].map(|id| file.distinct_count(id)), [Some(7), Some(2), Some(3)]);

    // The second word of a sketch's preamble ends in a field that readers ignore; the hashes follow it.
    let essentials = |blobs: Vec<(Value, Vec<u8>)>| {
        blobs
            .into_iter()
            .map(|(blob, bytes)| (blob, bytes[..12].to_vec(), bytes[16..].to_vec()))
            .collect::<Vec<_>>()
    };
    assert_eq!(essentials(blobs(&read(&table, &file).await)), essentials(sparks));
}
