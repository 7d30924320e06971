//! The keys that equality delete files remove, each with the last commit that removed it.
//!
//! A row is deleted when its key was removed after its file was written. So one set serves every data
//! file of a partition, whatever its age, and a row is probed once however many delete files there are.

use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use itertools::Itertools;

use crate::Result;

/// A bitmap may span this many values for each key, which is about the memory of a hash table.
const BITS_PER_KEY: u64 = 256;
/// And it may always span this many, which fit a processor's cache.
const FREE_BITS: u64 = 1 << 20;

/// One array for each key field, and the sequence number of the file that they come from.
pub(super) type DeletedKeys = (Vec<ArrayRef>, i64);

#[derive(Debug)]
pub(super) struct KeySet {
    keys: Keys,
    /// When a null was last removed, if the key is a single field.
    null: Option<i64>,
}

#[derive(Debug)]
enum Keys {
    Integer(IntegerKeys),
    Bytes(ByteKeys),
    /// Any other key, in Arrow's row format, where null equals null.
    Rows(RowConverter, ByteKeys),
}

impl KeySet {
    pub(super) fn new(types: &[DataType], deleted: Vec<DeletedKeys>) -> Result<Self> {
        use DataType::{
            Binary, BinaryView, Date32, Int32, Int64, Time64, Timestamp, Utf8, Utf8View,
        };
        let null = deleted
            .iter()
            .filter(|(columns, _)| columns[0].null_count() > 0)
            .map(|batch| batch.1)
            .max();
        let mut bytes = ByteKeys::default();
        let keys = match types {
            [Int32 | Int64 | Date32 | Time64(_) | Timestamp(..)] => {
                Keys::Integer(IntegerKeys::new(deleted)?)
            }
            [Utf8 | Utf8View | Binary | BinaryView] => {
                for (columns, sequence_number) in deleted {
                    bytes.extend(
                        cast(&columns[0], &BinaryView)?.as_binary_view().iter().flatten(),
                        sequence_number,
                    );
                }
                Keys::Bytes(bytes)
            }
            _ => {
                let converter =
                    RowConverter::new(types.iter().cloned().map(SortField::new).collect())?;
                for (columns, sequence_number) in deleted {
                    bytes.extend(
                        converter.convert_columns(&columns)?.iter().map(|row| row.data()),
                        sequence_number,
                    );
                }
                Keys::Rows(converter, bytes)
            }
        };
        Ok(Self { keys, null })
    }

    /// Which rows survive, of a data file with the sequence number `written`.
    pub(super) fn keep(&self, columns: &[ArrayRef], written: i64) -> Result<BooleanBuffer> {
        let first = &columns[0];
        let kept = match &self.keys {
            Keys::Integer(keys) => match first.as_primitive_opt::<Int32Type>() {
                Some(narrow) => keys.keep(narrow.values(), written),
                None => keys.keep(
                    cast(first, &DataType::Int64)?.as_primitive::<Int64Type>().values(),
                    written,
                ),
            },
            Keys::Bytes(keys) => {
                let values = cast(first, &DataType::BinaryView)?;
                let values = values.as_binary_view();
                BooleanBuffer::collect_bool(values.len(), |row| {
                    keys.keeps(values.value(row), written)
                })
            }
            Keys::Rows(converter, keys) => {
                let rows = converter.convert_columns(columns)?;
                return Ok(BooleanBuffer::collect_bool(rows.num_rows(), |row| {
                    keys.keeps(rows.row(row).data(), written)
                }));
            }
        };
        Ok(match first.nulls() {
            None => kept,
            Some(valid) if survives(self.null.as_ref(), written) => &kept | &!valid.inner(),
            Some(valid) => &kept & valid.inner(),
        })
    }
}

fn survives(removed: Option<&i64>, written: i64) -> bool {
    removed.is_none_or(|&removed| removed <= written)
}

#[derive(Debug, Default)]
struct ByteKeys(HashMap<Box<[u8]>, i64>);

impl ByteKeys {
    fn extend<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]>, sequence_number: i64) {
        for key in keys {
            let removed = self.0.entry(key.into()).or_insert(sequence_number);
            *removed = sequence_number.max(*removed);
        }
    }

    fn keeps(&self, key: &[u8], written: i64) -> bool {
        survives(self.0.get(key), written)
    }
}

#[derive(Debug)]
struct IntegerKeys {
    /// Keys and their sequence number, oldest first.
    batches: Vec<(ScalarBuffer<i64>, i64)>,
    /// The lowest key and a bit for each value from there, where the keys are dense enough.
    bitmap: Option<(i64, BooleanBuffer)>,
    /// Built on first use, as the bitmap alone decides for a file older than every delete.
    removed: OnceLock<HashMap<i64, i64>>,
}

impl IntegerKeys {
    fn new(deleted: Vec<DeletedKeys>) -> Result<Self> {
        let mut batches = Vec::new();
        for (columns, sequence_number) in deleted.into_iter().sorted_by_key(|batch| batch.1) {
            let keys = cast(&columns[0], &DataType::Int64)?;
            let keys = keys.as_primitive::<Int64Type>();
            let values = if keys.null_count() == 0 {
                keys.values().clone()
            } else {
                keys.iter().flatten().collect()
            };
            batches.push((values, sequence_number));
        }
        let keys =
            || batches.iter().flat_map(|batch: &(ScalarBuffer<i64>, i64)| batch.0.iter().copied());
        let allowed = FREE_BITS.max(BITS_PER_KEY * keys().count() as u64);
        let range =
            keys().min().zip(keys().max()).filter(|(low, high)| high.abs_diff(*low) < allowed);
        let bitmap = range.map(|(low, high)| {
            let mut bits = BooleanBufferBuilder::new(0);
            bits.append_n(high.abs_diff(low) as usize + 1, false);
            keys().for_each(|key| bits.set_bit(key.abs_diff(low) as usize, true));
            (low, bits.finish())
        });
        Ok(Self { batches, bitmap, removed: OnceLock::new() })
    }

    fn keep<T: Copy + Into<i64>>(&self, values: &[T], written: i64) -> BooleanBuffer {
        let Some((low, bits)) = &self.bitmap else {
            let removed = self.removed();
            return BooleanBuffer::collect_bool(values.len(), |row| {
                survives(removed.get(&values[row].into()), written)
            });
        };
        let bytes = bits.values();
        let absent = |row: usize| {
            // A value below the lowest key wraps to an offset beyond the bitmap.
            let offset = values[row].into().wrapping_sub(*low) as u64;
            bytes.get((offset / 8) as usize).is_none_or(|byte| byte >> (offset % 8) & 1 == 0)
        };
        if self.batches.first().is_some_and(|oldest| oldest.1 > written) {
            return BooleanBuffer::collect_bool(values.len(), absent);
        }
        let removed = self.removed();
        BooleanBuffer::collect_bool(values.len(), |row| {
            absent(row) || survives(removed.get(&values[row].into()), written)
        })
    }

    fn removed(&self) -> &HashMap<i64, i64> {
        self.removed.get_or_init(|| {
            let mut removed = HashMap::default();
            removed.reserve(self.batches.iter().map(|batch| batch.0.len()).sum());
            for (keys, sequence_number) in &self.batches {
                removed.extend(keys.iter().map(|&key| (key, *sequence_number)));
            }
            removed
        })
    }
}
