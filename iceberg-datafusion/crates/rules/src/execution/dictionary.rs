//! Numbers the distinct values of one column, of any type.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, ByteView, GenericByteViewArray};
use arrow::datatypes::{ByteViewType, DataType, Decimal128Type};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use foldhash::fast::RandomState;

use super::index::{BLOCK, Index};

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
                self.of_all(values.as_string::<i32>().iter().map(|text| text.map(str::as_bytes)))
            }
            DataType::Decimal128(..) => {
                let decimals = values.as_primitive::<Decimal128Type>().iter();
                decimals
                    .map(|value| {
                        value.map_or(0, |value| {
                            self.of_short(value as u128, self.hasher.hash_one(value))
                        })
                    })
                    .collect()
            }
            other => {
                let converter = match &mut self.converter {
                    Some(converter) => converter,
                    none => none.insert(RowConverter::new(vec![SortField::new(other.clone())])?),
                };
                let rows = converter.convert_columns(std::slice::from_ref(values))?;
                self.of_all(rows.iter().map(|row| Some(row.data())))
            }
        })
    }

    /// The numbers of several view columns together. None is 0.
    pub(super) fn of_joined(&mut self, columns: &[&ArrayRef]) -> Vec<i64> {
        let data: Vec<_> = columns.iter().map(|column| column.to_data()).collect();
        let columns: Vec<_> =
            data.iter().map(|it| (it.buffer::<u128>(0), &it.buffers()[1..], it.nulls())).collect();
        let rows = data[0].len();
        let (mut numbers, mut bytes, mut ends) = (Vec::with_capacity(rows), Vec::new(), Vec::new());
        for start in (0..rows).step_by(BLOCK) {
            bytes.clear();
            ends.clear();
            ends.push(0);
            for row in start..rows.min(start + BLOCK) {
                for (views, buffers, nulls) in &columns {
                    let view = if nulls.is_some_and(|it| it.is_null(row)) {
                        u128::MAX
                    } else {
                        views[row]
                    };
                    if view as u32 <= INLINE_BYTES || view == u128::MAX {
                        bytes.extend_from_slice(&view.to_le_bytes());
                    } else {
                        bytes.extend_from_slice(&(view as u32).to_le_bytes());
                        bytes.extend_from_slice(long_value(view, buffers));
                    }
                }
                ends.push(bytes.len());
            }
            numbers.extend(self.of_all(ends.windows(2).map(|ends| Some(&bytes[ends[0]..ends[1]]))));
        }
        numbers
    }

    fn of_all<'a>(&mut self, mut values: impl Iterator<Item = Option<&'a [u8]>>) -> Vec<i64> {
        let (mut numbers, mut block, mut hashes) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            block.clear();
            block.extend(values.by_ref().take(BLOCK));
            if block.is_empty() {
                return numbers;
            }
            hashes.clear();
            hashes
                .extend(block.iter().map(|value| self.hasher.hash_one(value.unwrap_or_default())));
            self.index.prefetch(&hashes);
            let block = block.iter().zip(&hashes);
            numbers.extend(
                block.map(|(value, &hash)| value.map_or(0, |value| self.of_bytes(value, hash))),
            );
        }
    }

    fn of_views<T: ByteViewType>(&mut self, values: &GenericByteViewArray<T>) -> Vec<i64> {
        let (buffers, nulls) = (values.data_buffers(), values.nulls());
        let (mut numbers, mut hashes) = (Vec::with_capacity(values.len()), Vec::new());
        for views in values.views().chunks(BLOCK) {
            hashes.clear();
            hashes.extend(views.iter().map(|&view| match view as u32 <= INLINE_BYTES {
                true => self.hasher.hash_one(view),
                false => self.hasher.hash_one(long_value(view, buffers)),
            }));
            self.index.prefetch(&hashes);
            let first = numbers.len();
            numbers.extend(views.iter().zip(&hashes).enumerate().map(
                |(row, (&view, &hash))| match () {
                    () if nulls.is_some_and(|nulls| nulls.is_null(first + row)) => 0,
                    () if view as u32 <= INLINE_BYTES => self.of_short(view, hash),
                    () => self.of_bytes(long_value(view, buffers), hash),
                },
            ));
        }
        numbers
    }

    #[inline(always)]
    fn of_short(&mut self, value: u128, hash: u64) -> i64 {
        let entries = &self.entries;
        let found = self.index.find_or_add(hash, |at| entries[at] == value);
        self.number(found, value)
    }

    #[inline(always)]
    fn of_bytes(&mut self, value: &[u8], hash: u64) -> i64 {
        let Self { entries, bytes, .. } = self;
        let is_value = |at: usize| {
            let (start, length) = ((entries[at] >> 64) as usize, entries[at] as u32 as usize);
            length == value.len() && bytes[start..][..length] == *value
        };
        let found = self.index.find_or_add(hash, is_value);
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

/// The bytes of a view that does not hold them itself.
#[inline(always)]
fn long_value(view: u128, buffers: &[arrow::buffer::Buffer]) -> &[u8] {
    let ByteView { length, buffer_index, offset, .. } = view.into();
    // The view of a NULL may point nowhere.
    let buffer = buffers.get(buffer_index as usize);
    buffer
        .and_then(|buffer| buffer.get(offset as usize..)?.get(..length as usize))
        .unwrap_or_default()
}
