//! Deletion vectors: whatever decodes masks the right rows, and survives a trip through a Puffin file.
#![no_main]

use iceberg_core::puffin::{PuffinWriter, decode_deletion_vector};
use iceberg_core::read::position_mask;
use libfuzzer_sys::fuzz_target;

const ROWS: usize = 64;

// The input is tried as a blob, and as the body of one whose length and checksum are right.
fuzz_target!(|input: &[u8]| {
    drop(decode_deletion_vector("input", input));
    let (length, checksum) = (input.len() as u32, crc32fast::hash(input));
    let blob = [&length.to_be_bytes(), input, &checksum.to_be_bytes()].concat();
    let Ok(positions) = decode_deletion_vector("input", &blob) else { return };

    // A position is a long.
    let ends = [positions.min(), positions.max()].map(|end| end.unwrap_or(0).min(i64::MAX as u64));
    for start in ends.map(|end| end.saturating_sub(ROWS as u64 / 2)) {
        let expected = (start..).take(ROWS).map(|position| positions.contains(position));
        assert!(position_mask(&positions, start, ROWS).iter().eq(expected));
    }

    let mut writer = PuffinWriter::new();
    let place = writer.add_deletion_vector("data", positions.clone()).unwrap();
    let file = writer.finish().unwrap().bytes;
    let blob = &file[place.start as usize..place.end as usize];
    let again = decode_deletion_vector("written", blob).unwrap();
    assert_eq!(
        (again.len(), again.intersection_len(&positions)),
        (positions.len(), positions.len())
    );
});
