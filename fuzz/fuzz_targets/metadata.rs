//! Table metadata: whatever parses can be used, and is the same after it is written and read again.
#![no_main]

mod mutate;

use iceberg_core::columnar::{DefaultKind, default_array, schema_to_arrow};
use iceberg_core::spec::TableMetadata;
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use rand::SeedableRng;
use rand::rngs::StdRng;

fuzz_target!(|file: &[u8]| {
    let Ok(table) = TableMetadata::parse("input", file) else { return };
    let written = serde_json::to_vec(&table).unwrap();
    let again = TableMetadata::parse("written", &written).unwrap();
    assert_eq!((table.schemas(), table.specs()), (again.schemas(), again.specs()));
    assert_eq!((table.snapshots(), table.refs()), (again.snapshots(), again.refs()));
    assert!(written == serde_json::to_vec(&again).unwrap());

    let schema = table.schema();
    assert_eq!(schema_to_arrow(schema).fields().len(), schema.fields().len());
    for field in schema.all_fields() {
        assert_eq!(schema.field(field.id()), Some(field));
        if let Ok(default) = default_array(field, DefaultKind::Initial) {
            assert_eq!(default.len(), 1);
        }
    }
    for spec in table.specs() {
        assert_eq!(table.partition_type(spec).len(), spec.fields().len());
    }
    if let Some(current) = table.current_snapshot() {
        assert!(table.ancestors(current.id()).count() <= table.snapshots().len());
    }
    drop(table.name_mapping());
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut text = buffer[..size].to_vec();
    mutate::json(&mut text, &mut StdRng::seed_from_u64(seed.into()));
    mutate::finish(&text, buffer, max_size)
});
