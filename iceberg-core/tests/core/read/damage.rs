//! Damaged files give errors that name them, and never a panic.

use iceberg_core::commit::TableCreation;
use iceberg_core::manifest::{DataFile, FileFormat};
use iceberg_core::{Error, Table};
use orc_rust::proto::{self, r#type::Kind};
use prost::Message;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::{assert_fails, changed, create, rows, spark_table, store};

/// A table in memory with the schema of Spark's, and Spark's data file of each format.
async fn originals() -> (Table, Vec<(DataFile, Vec<u8>)>) {
    let spark = spark_table("formats").await;
    let mut files = Vec::new();
    for task in spark.scan().plan().await.unwrap().tasks {
        files.push((
            task.file().clone(),
            spark.storage().read(task.file().path()).await.unwrap().to_vec(),
        ));
    }
    assert_eq!(files.len(), 3);
    (create(TableCreation::new(spark.metadata().schemas()[0].as_ref().clone())).await, files)
}

async fn copy(table: &Table, original: &DataFile, bytes: Vec<u8>) -> DataFile {
    store(
        table,
        bytes,
        json!({ "format": original.format(), "record_count": original.record_count() }),
    )
    .await
}

#[tokio::test]
async fn a_missing_file_is_named() {
    let (table, files) = originals().await;
    for (original, bytes) in files {
        let file = copy(&table, &original, bytes).await;
        table.storage().delete(file.path()).await.unwrap();
        let missing = rows(&table, &file).await;
        assert!(missing.as_ref().is_err_and(Error::is_missing_file));
        assert_fails(missing, &[file.path()]);
    }
}

#[tokio::test]
async fn a_truncated_file_is_an_error_whatever_size_is_recorded() {
    let (table, files) = originals().await;
    for (original, bytes) in files {
        assert_eq!(
            rows(&table, &copy(&table, &original, bytes.clone()).await).await.unwrap().len(),
            6
        );
        let mut lengths = vec![0, 1, 4, bytes.len() / 2, bytes.len() - 1];
        if original.format() == FileFormat::Avro {
            // Cut after its header, an Avro file is well formed.
            let marker = &bytes[bytes.len() - 16..];
            lengths.push(bytes.windows(16).position(|window| window == marker).unwrap() + 16);
        }
        for length in lengths {
            let file = copy(&table, &original, bytes[..length].to_vec()).await;
            assert_fails(rows(&table, &file).await, &[file.path()]);
            assert_fails(
                rows(&table, &changed(&file, json!({ "file_size_in_bytes": bytes.len() }))).await,
                &[file.path()],
            );
        }
    }
}

#[tokio::test]
async fn a_changed_byte_never_panics() {
    let (table, files) = originals().await;
    let mut random = StdRng::seed_from_u64(2);
    for (original, bytes) in files {
        let mut errors = 0;
        for _ in 0..150 {
            let mut damaged = bytes.clone();
            damaged[random.random_range(0..bytes.len())] ^= random.random_range(1..=255);
            let file = copy(&table, &original, damaged).await;
            if let Err(error) = rows(&table, &file).await {
                assert!(
                    matches!(&error, Error::Corrupt { location, .. } if location == file.path()),
                    "{error}"
                );
                errors += 1;
            }
        }
        assert!(errors > 0, "no damage to {} was noticed", original.format());
    }
}

#[tokio::test]
async fn orc_types_that_form_a_cycle_are_refused() {
    let (table, _) = originals().await;
    let parent_of_one = proto::Type {
        kind: Some(Kind::Struct.into()),
        subtypes: vec![1],
        field_names: vec!["a".into()],
        ..Default::default()
    };
    let footer =
        proto::Footer { types: vec![parent_of_one; 2], ..Default::default() }.encode_to_vec();
    let postscript = proto::PostScript {
        footer_length: Some(footer.len() as u64),
        metadata_length: Some(0),
        ..Default::default()
    };
    let bytes =
        [b"ORC".to_vec(), footer, postscript.encode_to_vec(), vec![postscript.encoded_len() as u8]]
            .concat();
    let file = store(&table, bytes, json!({ "format": "Orc" })).await;
    assert_fails(rows(&table, &file).await, &[file.path(), "do not form a tree"]);
}
