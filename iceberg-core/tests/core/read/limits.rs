//! Small files that ask for much memory or time are refused, with the limit that they pass.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};
use iceberg_core::catalog::{self, Namespace, TableIdent, ViewDefinition};
use iceberg_core::commit::TableCreation;
use iceberg_core::manifest::{FileFormat, decode_manifest_list};
use iceberg_core::puffin::decode_deletion_vector;
use iceberg_core::spec::{Field, Properties, Schema, TableMetadata, Type};
use orc_rust::proto::{CompressionKind, PostScript};
use prost::Message;
use serde_json::{Value, json};

use super::{assert_fails, create, rows, store};

const MIB: usize = 1 << 20;

fn varint(value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encode_length_delimiter(value, &mut bytes).unwrap();
    bytes
}

fn long(value: usize) -> Vec<u8> {
    varint(2 * value)
}

/// An Avro file of one block, which is compressed already.
fn avro(schema: &Value, codec: &str, count: usize, block: &[u8]) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&long(bytes.len()), bytes].concat();
    let schema = schema.to_string();
    let header = ["avro.schema", &schema, "avro.codec", codec].map(|text| sized(text.as_bytes()));
    let (magic, sync) = (b"Obj\x01".to_vec(), vec![7; 16]);
    [magic, long(2), header.concat(), long(0), sync.clone(), long(count), sized(block), sync]
        .concat()
}

fn record(name: &str, ty: Value) -> Value {
    json!({"type": "record", "name": name, "fields": [{"name": "id", "type": ty, "field-id": 1}]})
}

fn assert_list_fails(file: Vec<u8>, cause: &str) {
    let error = decode_manifest_list(&file.into()).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

fn gzip_bomb(mebibytes: usize) -> Vec<u8> {
    let mut member = GzEncoder::new(Vec::new(), Compression::fast());
    member.write_all(&vec![b' '; MIB]).unwrap();
    member.finish().unwrap().repeat(mebibytes)
}

fn zstd_bomb(mebibytes: usize) -> Vec<u8> {
    zstd::bulk::compress(&vec![0; MIB], 1).unwrap().repeat(mebibytes)
}

fn one_column() -> Schema {
    Schema::new(vec![Field::optional(1, "id", Type::Long)]).unwrap()
}

#[test]
fn table_metadata_cannot_inflate_without_end() {
    assert_fails(
        TableMetadata::parse("v1.json", &gzip_bomb(513)),
        &["v1.json", "limit of 512 MiB"],
    );
}

#[test]
fn table_metadata_cannot_nest_without_end() {
    let list = r#"{"type": "list", "element": "#.repeat(10_000);
    let json = format!(r#"{{"format-version": 2, "schema": {{"fields": [{{"type": {list}"#);
    assert_fails(TableMetadata::parse("v1.json", json.as_bytes()), &["128 levels", "may nest 32"]);
}

#[tokio::test]
async fn view_metadata_cannot_inflate_without_end() {
    let folder = tempfile::tempdir().unwrap();
    let catalog =
        catalog::connect("c", folder.path().to_str().unwrap(), Properties::new()).unwrap();
    let namespace = Namespace::new(["default"]);
    let name = TableIdent::new(namespace.clone(), "v");
    let view = ViewDefinition::new("SELECT 1", "spark", one_column(), namespace);
    catalog.create_view(&name, view, false).await.unwrap();
    for file in std::fs::read_dir(folder.path().join("default/v/metadata")).unwrap() {
        std::fs::write(file.unwrap().path(), gzip_bomb(65)).unwrap();
    }
    assert_fails(catalog.load_view(&name).await, &["limit of 64 MiB"]);
}

#[test]
fn a_block_of_a_manifest_cannot_inflate_without_end() {
    let mut deflate = DeflateEncoder::new(Vec::new(), Compression::fast());
    deflate.write_all(&vec![0; MIB]).and_then(|()| deflate.flush()).unwrap();
    let schema = record("r", "long".into());
    for (codec, block) in [
        ("deflate", deflate.get_ref().repeat(513)),
        ("zstandard", zstd_bomb(513)),
        ("snappy", [varint(513 * MIB), vec![0; 4]].concat()),
    ] {
        assert_list_fails(avro(&schema, codec, 1, &block), "limit of 512 MiB");
    }
    assert_list_fails(avro(&schema, "snappy", 1, &[varint(MIB), vec![0; 4]].concat()), "cut short");
}

#[test]
fn counts_in_a_manifest_need_bytes_behind_them() {
    let array = |items: Value| record("r", json!({"type": "array", "items": items}));
    let huge = 1 << 60;
    assert_list_fails(avro(&array("long".into()), "null", huge, &[]), "truncated or damaged");
    assert_list_fails(avro(&array("long".into()), "null", 1, &long(huge)), "truncated or damaged");
    for empty in ["null".into(), record("e", json!({"type": "fixed", "name": "f", "size": 0}))] {
        assert_list_fails(avro(&array(empty), "null", 1, &[2, 0]), "take no room");
    }
}

#[test]
fn the_schema_of_a_manifest_cannot_expand_without_end() {
    assert_list_fails(avro(&record("r", "r".into()), "null", 0, &[]), "more than 64 levels");
    let doubling = (0..15).fold(record("r0", "int".into()), |inner, level| {
        record(&format!("r{}", level + 1), json!([inner, format!("r{level}")]))
    });
    assert_list_fails(avro(&doubling, "null", 0, &[]), "more than 10000 types");
}

#[test]
fn counts_in_a_deletion_vector_need_bytes_behind_them() {
    // A count of bitmaps in two halves, then a bitmap's key, its cookie and its count of containers.
    for words in [[0, 1 << 30, 0, 12346, 0], [1, 0, 0, 12346, u32::MAX], [1, 0, 0, 12346, 1 << 16]]
    {
        let body = [vec![0xd1, 0xd3, 0x39, 0x64], words.map(u32::to_le_bytes).concat()].concat();
        let (length, checksum) = (body.len() as u32, crc32fast::hash(&body));
        let blob = [&length.to_be_bytes(), body.as_slice(), &checksum.to_be_bytes()].concat();
        assert_fails(decode_deletion_vector("a.puffin", &blob), &["a.puffin", "malformed"]);
    }
}

#[tokio::test]
async fn avro_blocks_and_orc_chunks_cannot_inflate_without_end() {
    let table = create(TableCreation::new(one_column())).await;
    let bytes = avro(&record("r", "long".into()), "zstandard", 1, &zstd_bomb(513));
    let file = store(&table, bytes, json!({ "format": FileFormat::Avro })).await;
    assert_fails(rows(&table, &file).await, &[file.path(), "maximum allowed: 536870912"]);

    for (mebibytes, chunks, message) in
        [(1, 257, "larger than 256 MiB"), (257, 1, "orc.compress.size")]
    {
        let chunk = zstd_bomb(mebibytes);
        let footer =
            [&(2 * chunk.len()).to_le_bytes()[..3], chunk.as_slice()].concat().repeat(chunks);
        let postscript = PostScript {
            footer_length: Some(footer.len() as u64),
            compression: Some(CompressionKind::Zstd.into()),
            metadata_length: Some(0),
            ..PostScript::default()
        };
        let end = vec![postscript.encoded_len() as u8];
        let bytes = [footer, postscript.encode_to_vec(), end].concat();
        let file = store(&table, bytes, json!({ "format": FileFormat::Orc })).await;
        assert_fails(rows(&table, &file).await, &[file.path(), message]);
    }
}
