//! Manifests written by apache-avro, in forms that other engines produce.

use apache_avro::types::Value;
use apache_avro::{Codec, DeflateSettings, Writer, ZstandardSettings};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde_json::{Value as Json, json};

use super::*;
use crate::spec::{Datum, Properties};
use crate::{Result, Table};

/// How a writer lays its records out.
#[derive(Clone, Debug, Default)]
struct Style {
    order: u64,
    /// Without ids the names are the spec's. With them, names are made up.
    ids: bool,
    codec: usize,
    block_size: usize,
}

type Member = (i32, &'static str, Json, Value);

impl Style {
    fn record(&self, name: &str, mut members: Vec<Member>) -> (Json, Value) {
        let unknown = json!({"type": "map", "values": {"type": "array", "items": "double"}});
        members.push((
            999,
            "later",
            unknown,
            Value::Map([("k".into(), Value::Array(vec![0.5.into()]))].into()),
        ));
        members.shuffle(&mut rand::rngs::StdRng::seed_from_u64(self.order));
        let (mut fields, mut values) = (Vec::new(), Vec::new());
        for (id, name, ty, value) in members {
            let name = if self.ids { format!("f{id}") } else { name.to_owned() };
            fields.push(if self.ids {
                json!({"name": name, "type": ty, "field-id": id})
            } else {
                json!({"name": name, "type": ty})
            });
            values.push((name, value));
        }
        (json!({"type": "record", "name": name, "fields": fields}), Value::Record(values))
    }

    fn entry(&self, entry: &ManifestEntry) -> (Json, Value) {
        let file = &entry.file;
        let metric = |id, name, ty: &str, of: fn(&ColumnMetrics) -> Option<Value>| {
            let pair = json!({"type": "record", "name": name, "fields": [{"name": "key", "type": "int"}, {"name": "value", "type": ty}]});
            let pairs = file.metrics.iter().filter_map(|column| {
                Some(Value::Record(vec![
                    ("key".into(), column.field_id.into()),
                    ("value".into(), of(column)?),
                ]))
            });
            optional(
                id,
                name,
                json!({"type": "array", "items": pair}),
                Some(Value::Array(pairs.collect())),
            )
        };
        let day = file.partition[0]
            .as_ref()
            .map(|day| if let Datum::Int(day) = day { Value::Int(*day) } else { Value::Null });
        let (_, _, day_type, day) = optional(0, "", json!("int"), day);
        let partition = json!({"type": "record", "name": "r102", "fields": [{"name": "a_x2Db", "type": day_type}]});
        let offsets =
            Value::Array(file.split_offsets.iter().map(|offset| Value::Long(*offset)).collect());
        let (file_type, file_value) = self.record(
            "r2",
            vec![
                (100, "file_path", json!("string"), file.path.as_str().into()),
                (101, "file_format", json!("string"), "parquet".into()),
                (102, "partition", partition, Value::Record(vec![("a_x2Db".into(), day)])),
                (103, "record_count", json!("long"), Value::Long(file.record_count as i64)),
                (
                    104,
                    "file_size_in_bytes",
                    json!("long"),
                    Value::Long(file.file_size_in_bytes as i64),
                ),
                metric(110, "null_value_counts", "long", |column| {
                    column.null_count.map(|count| Value::Long(count as i64))
                }),
                metric(125, "lower_bounds", "bytes", |column| {
                    column.lower_bound.clone().map(Value::Bytes)
                }),
                optional(
                    132,
                    "split_offsets",
                    json!({"type": "array", "items": "long"}),
                    Some(offsets),
                ),
                optional(142, "first_row_id", json!("long"), file.first_row_id.map(Value::Long)),
            ],
        );
        self.record(
            "manifest_entry",
            vec![
                (0, "status", json!("int"), Value::Int(entry.status as i32)),
                optional(
                    1,
                    "snapshot_id",
                    json!("long"),
                    Some(entry.snapshot_id).filter(|id| *id != INHERITED).map(Value::Long),
                ),
                optional(
                    3,
                    "sequence_number",
                    json!("long"),
                    Some(entry.sequence_number).filter(|id| *id != INHERITED).map(Value::Long),
                ),
                optional(
                    4,
                    "file_sequence_number",
                    json!("long"),
                    entry.file_sequence_number.map(Value::Long),
                ),
                (2, "data_file", file_type, file_value),
            ],
        )
    }

    fn write(&self, records: Vec<(Json, Value)>) -> Vec<u8> {
        let schema = apache_avro::Schema::parse_str(&records[0].0.to_string()).unwrap();
        let codecs = [
            Codec::Null,
            Codec::Deflate(DeflateSettings::default()),
            Codec::Snappy,
            Codec::Zstandard(ZstandardSettings::new(1)),
        ];
        let writer = Writer::builder()
            .schema(&schema)
            .writer(Vec::new())
            .codec(codecs[self.codec])
            .block_size(self.block_size);
        let mut writer = writer.build().unwrap();
        for (_, value) in records {
            writer.append_value(value).unwrap();
        }
        writer.into_inner().unwrap()
    }
}

const INHERITED: i64 = -1;

fn optional(id: i32, name: &'static str, ty: Json, value: Option<Value>) -> Member {
    (
        id,
        name,
        json!(["null", ty]),
        Value::Union(value.is_some().into(), Box::new(value.unwrap_or(Value::Null))),
    )
}

fn read(bytes: &[u8], manifest: &ManifestFile) -> Result<Vec<ManifestEntry>> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
    let metadata = json!({
        "format-version": 2, "location": "/elsewhere", "last-updated-ms": 1, "last-column-id": 1,
        "schema": {"type": "struct", "fields": [{"id": 1, "name": "ts", "required": false, "type": "timestamp"}]},
        "partition-spec": [{"name": "a-b", "transform": "day", "source-id": 1}],
    });
    std::fs::write(path("v1.metadata.json"), metadata.to_string()).unwrap();
    std::fs::write(path("m.avro"), bytes).unwrap();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let table = Table::open(&path("v1.metadata.json"), &Properties::new()).await?;
        table
            .entries(&ManifestFile { path: path("m.avro"), ..manifest.clone() }, Metrics::All)
            .await
    })
}

fn entry(status: EntryStatus, sequence_number: i64, first_row_id: Option<i64>) -> ManifestEntry {
    let file = DataFile {
        path: "f".into(),
        partition: vec![None],
        record_count: 10,
        first_row_id,
        ..DataFile::default()
    };
    ManifestEntry {
        status,
        snapshot_id: INHERITED,
        sequence_number,
        file_sequence_number: None,
        file,
    }
}

fn write(style: &Style, entries: &[ManifestEntry]) -> Vec<u8> {
    style.write(entries.iter().map(|entry| style.entry(entry)).collect())
}

fn entries() -> impl Strategy<Value = ManifestEntry> {
    let metrics =
        prop::collection::btree_map(1..300, (0..i64::MAX as u64, any::<Option<Vec<u8>>>()), 0..4)
            .prop_map(|columns| {
                let columns =
                    columns.into_iter().map(|(field_id, (nulls, lower_bound))| ColumnMetrics {
                        field_id,
                        null_count: Some(nulls),
                        lower_bound,
                        ..ColumnMetrics::default()
                    });
                columns.collect()
            });
    let status =
        prop::sample::select(vec![EntryStatus::Existing, EntryStatus::Added, EntryStatus::Deleted]);
    let sizes = (0..i64::MAX as u64, 0..i64::MAX as u64);
    (
        status,
        0..i64::MAX,
        ".{1,20}",
        any::<Option<i32>>(),
        sizes,
        metrics,
        prop::collection::vec(any::<i64>(), 0..3),
    )
        .prop_map(
            |(
                status,
                number,
                path,
                day,
                (record_count, file_size_in_bytes),
                metrics,
                split_offsets,
            )| {
                let partition = vec![day.map(Datum::Int)];
                let file = DataFile {
                    path,
                    partition,
                    record_count,
                    file_size_in_bytes,
                    metrics,
                    split_offsets,
                    ..DataFile::default()
                };
                ManifestEntry {
                    status,
                    snapshot_id: number,
                    sequence_number: number / 3,
                    file_sequence_number: Some(number / 2),
                    file,
                }
            },
        )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn entries_decode_as_apache_avro_encoded_them(
        entries in prop::collection::vec(entries(), 1..8),
        (order, ids, codec, block_size) in (any::<u64>(), any::<bool>(), 0..4usize, 1..600usize),
    ) {
        let bytes = write(&Style { order, ids, codec, block_size }, &entries);
        prop_assert_eq!(read(&bytes, &ManifestFile::default()).unwrap(), entries);
    }
}

#[test]
fn only_added_entries_inherit_sequence_numbers() {
    use EntryStatus::*;
    let manifest = ManifestFile {
        sequence_number: 7,
        added_snapshot_id: 70,
        first_row_id: Some(100),
        ..ManifestFile::default()
    };
    let written = [
        entry(Added, INHERITED, None),
        entry(Existing, 2, Some(5)),
        entry(Deleted, 3, None),
        entry(Added, 4, None),
    ];
    let read_back = read(&write(&Style::default(), &written), &manifest).unwrap();
    let inherited = read_back.iter().map(|entry| {
        (
            entry.snapshot_id,
            entry.sequence_number,
            entry.file_sequence_number,
            entry.file.first_row_id,
        )
    });
    assert!(inherited.eq([
        (70, 7, Some(7), Some(100)),
        (70, 2, None, Some(5)),
        (70, 3, None, None),
        (70, 4, Some(7), Some(110))
    ]));

    let unnumbered = write(&Style::default(), &[entry(Existing, INHERITED, None)]);
    assert!(read(&unnumbered, &manifest).unwrap_err().to_string().contains("no sequence number"));
    assert_eq!(read(&unnumbered, &ManifestFile::default()).unwrap()[0].sequence_number, 0);
}

#[test]
fn a_manifest_cut_anywhere_is_an_error() {
    let bytes = write(
        &Style { codec: 1, ..Style::default() },
        &vec![entry(EntryStatus::Added, 1, None); 2],
    );
    let manifest = ManifestFile { length: bytes.len() as u64, ..ManifestFile::default() };
    for length in (0..bytes.len()).filter(|length| length % 100 == 0 || length + 150 > bytes.len())
    {
        assert!(
            read(&bytes[..length], &manifest).unwrap_err().to_string().contains("m.avro"),
            "cut to {length}"
        );
    }
}

#[test]
fn manifest_lists_resolve_by_id_or_by_older_names() {
    for ids in [true, false] {
        let style = Style { ids, ..Style::default() };
        let record = style.record(
            "manifest_file",
            vec![
                (500, "manifest_path", json!("string"), "m.avro".into()),
                optional(504, "added_data_files_count", json!("int"), Some(Value::Int(3))),
                optional(505, "existing_data_files_count", json!("int"), None),
            ],
        );
        let decoded = list::decode(&style.write(vec![record]).into()).unwrap();
        assert_eq!(
            decoded,
            [ManifestFile {
                path: "m.avro".into(),
                added_files_count: Some(3),
                ..ManifestFile::default()
            }]
        );
        assert_eq!(decoded[0].live_files_count(), None);
    }
}
