//! Numbers the distinct values of one column, of any type.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, ByteView, GenericByteViewArray};
use arrow::datatypes::{ByteViewType, DataType, Decimal128Type};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use foldhash::fast::RandomState;

use super::index::Index;

/// A view holds up to this many bytes itself.
const INLINE_BYTES: u32 = 12;

/// NULL is 0, and other values count from 1.
pub(super) struct Dictionary {
    index: Index,
    /// A short value itself. For a long one, where it starts in `bytes`, above its length.
    entries: Vec<u128>,
    bytes: Vec<u8>,
    hasher: RandomState,
    /// Turns values into bytes, for types that are none.
    converter: Option<RowConverter>,
}

impl Dictionary {
    pub(super) fn new() -> Self {
        let (index, hasher) = (Index::new(), RandomState::default());
        Self { index, entries: Vec::new(), bytes: Vec::new(), hasher, converter: None }
    }

    /// The highest number given.
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn size(&self) -> usize {
        self.index.size() + 16 * self.entries.capacity() + self.bytes.capacity()
    }

    pub(super) fn numbers(&mut self, values: &ArrayRef) -> Result<Vec<i64>> {
        Ok(match values.data_type() {
            DataType::Utf8View => self.of_views(values.as_string_view()),
            DataType::BinaryView => self.of_views(values.as_binary_view()),
            DataType::Utf8 => {
                let texts = values.as_string::<i32>().iter();
                texts.map(|text| text.map_or(0, |text| self.of_bytes(text.as_bytes()))).collect()
            }
            DataType::Decimal128(..) => {
                let decimals = values.as_primitive::<Decimal128Type>().iter();
                decimals
                    .map(|value| value.map_or(0, |value| self.of_short(value as u128)))
                    .collect()
            }
            other => {
                let converter = match &mut self.converter {
                    Some(converter) => converter,
                    none => none.insert(RowConverter::new(vec![SortField::new(other.clone())])?),
                };
                let rows = converter.convert_columns(std::slice::from_ref(values))?;
                rows.iter().map(|row| self.of_bytes(row.data())).collect()
            }
        })
    }

    fn of_views<T: ByteViewType>(&mut self, values: &GenericByteViewArray<T>) -> Vec<i64> {
        let (buffers, nulls) = (values.data_buffers(), values.nulls());
        // A join repeats a value as the same view, often in the next row.
        let mut last = (0, 0);
        let number = |(row, &view): (usize, &u128)| {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                return 0;
            }
            if view as u32 <= INLINE_BYTES {
                return self.of_short(view);
            }
            if view != last.0 {
                let ByteView { length, buffer_index, offset, .. } = view.into();
                let bytes = &buffers[buffer_index as usize][offset as usize..][..length as usize];
                last = (view, self.of_bytes(bytes));
            }
            last.1
        };
        values.views().iter().enumerate().map(number).collect()
    }

    #[inline(always)]
    fn of_short(&mut self, value: u128) -> i64 {
        let entries = &self.entries;
        let found = self.index.find_or_add(self.hasher.hash_one(value), |at| entries[at] == value);
        self.number(found, value)
    }

    fn of_bytes(&mut self, value: &[u8]) -> i64 {
        let Self { entries, bytes, .. } = self;
        let is_value = |at: usize| {
            let (start, length) = ((entries[at] >> 64) as usize, entries[at] as u32 as usize);
            length == value.len() && bytes[start..][..length] == *value
        };
        let found = self.index.find_or_add(self.hasher.hash_one(value), is_value);
        let entry = (bytes.len() as u128) << 64 | value.len() as u128;
        if found.is_none() {
            bytes.extend_from_slice(value);
        }
        self.number(found, entry)
    }

    #[inline(always)]
    fn number(&mut self, found: Option<usize>, entry: u128) -> i64 {
        let position = found.unwrap_or_else(|| {
            self.entries.push(entry);
            self.entries.len() - 1
        });
        position as i64 + 1
    }
}
