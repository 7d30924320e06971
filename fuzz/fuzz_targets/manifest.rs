//! Manifests and manifest lists: whatever decodes is the same after it is written and read again,
//! and a filter only ever takes entries away.
#![no_main]

mod mutate;

use std::collections::BTreeMap;
use std::io::Read;

use bytes::Bytes;
use iceberg_core::expr::{Column, Predicate};
use iceberg_core::manifest::{
    ManifestEntry, ManifestFile, decode_manifest, decode_manifest_list, encode_manifest_list,
    encode_manifests,
};
use iceberg_core::spec::{Snapshot, TableMetadata};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const MAGIC: &[u8] = b"Obj\x01";
const NO_COLUMNS: &[u8] = br#"{"type": "struct", "fields": []}"#;

fuzz_target!(|input: &[u8]| {
    let header = Avro::header(&mut &*input).unwrap_or_default();
    // Writing costs many times as much as reading, so only some inputs make the round trip.
    let writes = crc32fast::hash(input).is_multiple_of(8);
    let file = Bytes::copy_from_slice(input);
    match table_of(&header) {
        Some(table) if header.contains_key(b"schema".as_slice()) => manifest(&table, &file, writes),
        table => list(table.filter(|_| writes), &file),
    }
});

/// A table with the schema and partition spec that a manifest's header names.
fn table_of(header: &Header) -> Option<TableMetadata> {
    let entry = |key: &str, default| header.get(key.as_bytes()).map_or(default, Vec::as_slice);
    let json: [&[u8]; 7] = [
        br#"{"format-version": 3, "location": "", "last-updated-ms": 0, "last-column-id": 0,"#,
        br#""properties": {"write.avro.compression-codec": "snappy"},"#,
        br#""schema": "#,
        entry("schema", NO_COLUMNS),
        br#", "partition-spec": "#,
        entry("partition-spec", b"[]"),
        b"}",
    ];
    TableMetadata::parse("header", &json.concat()).ok()
}

fn manifest(table: &TableMetadata, file: &Bytes, writes: bool) {
    let decode =
        |file: &Bytes, filter| decode_manifest(table, &ManifestFile::default(), file, filter);
    let Ok(entries) = decode(file, Predicate::always()) else { return };
    let columns = table.schema().all_fields().filter(|field| field.ty().is_comparable());
    let filter = Predicate::any(columns.map(|field| Column::of(field).is_null()));
    assert!(decode(file, filter).unwrap().iter().all(|kept| entries.contains(kept)));

    // A value that is too wide for its type is read, but not written.
    if writes && let Ok(written) = encode_manifests(table, 1, entries.clone(), u64::MAX) {
        let again = written.into_iter().map(|(_, file)| decode(&file.into(), Predicate::always()));
        let again: Vec<_> = again.flat_map(Result::unwrap).collect();
        assert!(again.iter().map(essentials).eq(entries.iter().map(essentials)));
    }
}

/// Leaves out what reading may fill in, and metrics with nothing in them.
fn essentials(entry: &ManifestEntry) -> serde_json::Value {
    let mut file = serde_json::to_value(entry.file()).unwrap();
    let has_value = |column: &serde_json::Value| {
        column.as_object().unwrap().values().filter(|value| !value.is_null()).count() > 1
    };
    file["metrics"].as_array_mut().unwrap().retain(has_value);
    serde_json::json!([entry.status(), entry.snapshot_id(), file])
}

fn list(table: Option<TableMetadata>, file: &Bytes) {
    // Counts that the list leaves out must be filled in before it can be written.
    if let (Ok(manifests), Some(table)) = (decode_manifest_list(file), table)
        && let Ok(written) = encode_manifest_list(&table, &Snapshot::default(), &manifests)
    {
        assert_eq!(decode_manifest_list(&written.into()).unwrap(), manifests);
    }
}

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let rng = &mut StdRng::seed_from_u64(seed.into());
    let mut file = buffer[..size].to_vec();
    match Avro::parse(&file) {
        Some(mut avro) if rng.random_ratio(9, 10) => {
            avro.mutate(rng);
            file = avro.to_bytes();
        }
        _ => mutate::bytes(&mut file),
    }
    mutate::finish(&file, buffer, max_size)
});

type Header = BTreeMap<Vec<u8>, Vec<u8>>;

/// A file's header and its first block, inflated, so that either can change and the framing stay right.
struct Avro {
    header: Header,
    count: i64,
    records: Vec<u8>,
}

impl Avro {
    fn header(rest: &mut &[u8]) -> Option<Header> {
        *rest = rest.strip_prefix(MAGIC)?;
        let header = (0..long(rest)?).map(|_| Some((sized(rest)?, sized(rest)?))).collect();
        *rest = rest.get(1 + 16..)?;
        header
    }

    fn parse(mut rest: &[u8]) -> Option<Self> {
        let mut header = Self::header(&mut rest)?;
        let (count, mut records) = (long(&mut rest)?, sized(&mut rest)?);
        if header.remove(b"avro.codec".as_slice()).is_some_and(|codec| codec == b"deflate") {
            let block = std::mem::take(&mut records);
            flate2::read::DeflateDecoder::new(block.as_slice()).read_to_end(&mut records).ok()?;
        }
        header.remove(b"iceberg.schema".as_slice());
        Some(Self { header, count, records })
    }

    fn mutate(&mut self, rng: &mut StdRng) {
        let key = match rng.random_range(0..20) {
            0..4 => "avro.schema",
            4 => "schema",
            5 => "partition-spec",
            6 => return self.count = rng.random_range(-1..4),
            7 => {
                let codec = ["deflate", "snappy", "zstandard"][rng.random_range(0..3)];
                self.header.insert("avro.codec".into(), codec.into());
                return mutate::bytes(&mut self.records);
            }
            _ => return mutate::bytes(&mut self.records),
        };
        if let Some(text) = self.header.get_mut(key.as_bytes()) {
            mutate::json(text, rng);
        }
    }

    fn to_bytes(&self) -> Vec<u8> {
        const SYNC: [u8; 16] = [7; 16];
        let mut file = MAGIC.to_vec();
        put_long(&mut file, self.header.len() as i64);
        for text in self.header.iter().flat_map(|(key, value)| [key, value]) {
            put_long(&mut file, text.len() as i64);
            file.extend(text);
        }
        put_long(&mut file, 0);
        file.extend(SYNC);
        put_long(&mut file, self.count);
        put_long(&mut file, self.records.len() as i64);
        [&file, self.records.as_slice(), &SYNC].concat()
    }
}

fn long(rest: &mut &[u8]) -> Option<i64> {
    let last = rest.iter().take(9).position(|byte| *byte < 0x80)?;
    let digits = rest.split_off(..=last)?;
    let zigzag = digits.iter().rev().fold(0, |value, byte| value << 7 | i64::from(byte & 0x7f));
    Some(zigzag >> 1 ^ -(zigzag & 1))
}

fn sized(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let length: usize = long(rest)?.try_into().ok()?;
    Some(rest.split_off(..length)?.to_vec())
}

fn put_long(file: &mut Vec<u8>, value: i64) {
    let mut zigzag = (value << 1 ^ value >> 63) as u64;
    while zigzag >= 0x80 {
        file.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    file.push(zigzag as u8);
}
