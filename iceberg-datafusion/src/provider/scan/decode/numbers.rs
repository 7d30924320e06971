//! Decodes a top-level column of fixed width, whose pages are plain or refer to a dictionary.

use arrow::array::{ArrayData, ArrayRef, NullBufferBuilder, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use super::cut_short;
use super::hybrid::{self, BLOCK, Hybrid};

pub(super) trait Numbers: Send {
    /// The next rows.
    fn read(&mut self, rows: usize) -> Result<ArrayRef>;
}

/// Adds plain values of some width to a list.
type Convert<T> = fn(&[u8], usize, &mut Vec<T>);

/// `None` for a column of another kind.
pub(super) fn decoder<P: PageReader + 'static>(
    column: &ColumnDescriptor,
    data_type: &DataType,
    rows: usize,
    pages: impl FnOnce() -> Result<P>,
) -> Option<Result<Box<dyn Numbers>>> {
    use DataType::{Date32, Decimal128, Float32, Float64, Int32, Int64, Time64, Timestamp};
    let narrow: Convert<i32> =
        |bytes, _, to| to.extend(bytes.as_chunks().0.iter().map(|it| i32::from_le_bytes(*it)));
    let wide: Convert<i64> =
        |bytes, _, to| to.extend(bytes.as_chunks().0.iter().map(|it| i64::from_le_bytes(*it)));
    let chunk = |width| Chunk {
        data_type: data_type.clone(),
        width,
        is_optional: column.max_def_level() > 0,
        rows,
    };
    Some(match (column.physical_type(), data_type) {
        (Type::INT32, Int32 | Date32) | (Type::FLOAT, Float32) => {
            chunk(4).open::<_, i32, _>(pages, narrow)
        }
        (Type::INT64, Int64 | Time64(_) | Timestamp(..)) | (Type::DOUBLE, Float64) => {
            chunk(8).open::<_, i64, _>(pages, wide)
        }
        (Type::INT32, Decimal128(..)) => chunk(4).open::<_, i128, _>(pages, narrow),
        (Type::INT64, Decimal128(..)) => chunk(8).open::<_, i128, _>(pages, wide),
        (Type::FIXED_LEN_BYTE_ARRAY, Decimal128(..))
            if (1..=16).contains(&column.type_length()) =>
        {
            chunk(column.type_length() as usize).open::<_, i128, _>(pages, big_endian)
        }
        _ => return None,
    })
}

fn big_endian(bytes: &[u8], width: usize, to: &mut Vec<i128>) {
    let value = |start: usize| {
        let word = bytes[start..].first_chunk().copied().unwrap_or_else(|| {
            std::array::from_fn(|at| bytes.get(start + at).copied().unwrap_or(0))
        });
        i128::from_be_bytes(word) >> (128 - 8 * width)
    };
    to.extend((0..bytes.len() / width).map(|at| value(at * width)));
}

struct Chunk {
    data_type: DataType,
    /// The bytes of a stored value.
    width: usize,
    is_optional: bool,
    /// Those of the pages that have not been read.
    rows: usize,
}

impl Chunk {
    fn open<S: ArrowNativeType, T: ArrowNativeType + From<S>, P: PageReader + 'static>(
        self,
        pages: impl FnOnce() -> Result<P>,
        convert: Convert<S>,
    ) -> Result<Box<dyn Numbers>> {
        Ok(Box::new(Column::<S, T> {
            chunk: self,
            pages: Box::new(pages()?),
            convert,
            dictionary: Vec::new(),
            present: BooleanBuffer::new_set(0),
            values: Values::Plain(Bytes::new()),
            output: std::marker::PhantomData,
            dense: Vec::new(),
        }))
    }
}

/// Values are stored as `S`, and stay that narrow until they are given out as `T`.
struct Column<S, T> {
    chunk: Chunk,
    pages: Box<dyn PageReader>,
    convert: Convert<S>,
    dictionary: Vec<S>,
    /// For each row that is left of the page, whether it has a value.
    present: BooleanBuffer,
    values: Values,
    /// The values of a block, without its NULLs.
    dense: Vec<S>,
    output: std::marker::PhantomData<T>,
}

enum Values {
    Plain(Bytes),
    Indices(Hybrid),
}

fn damaged(what: &str) -> ParquetError {
    ParquetError::General(format!("a page has {what}"))
}

impl<S: ArrowNativeType, T> Column<S, T> {
    fn next_page(&mut self) -> Result<()> {
        let (mut bytes, rows, encoding, levels) =
            match self.pages.get_next_page()?.ok_or_else(cut_short)? {
                Page::DictionaryPage { buf, num_values, .. } => {
                    let values =
                        buf.get(..num_values as usize * self.chunk.width).ok_or_else(cut_short)?;
                    self.dictionary.clear();
                    (self.convert)(values, self.chunk.width, &mut self.dictionary);
                    return Ok(());
                }
                Page::DataPage { mut buf, num_values, encoding, def_level_encoding, .. } => {
                    if self.chunk.is_optional && def_level_encoding != Encoding::RLE {
                        return Err(damaged("levels in an encoding that its header does not name"));
                    }
                    let length = if self.chunk.is_optional {
                        buf.try_get_u32_le().map_err(|_| cut_short())?
                    } else {
                        0
                    };
                    (buf, num_values, encoding, 0..length as usize)
                }
                Page::DataPageV2 {
                    buf,
                    num_values,
                    encoding,
                    def_levels_byte_len,
                    rep_levels_byte_len,
                    ..
                } => {
                    let start = rep_levels_byte_len as usize;
                    (buf, num_values, encoding, start..start + def_levels_byte_len as usize)
                }
            };
        let rows = rows as usize;
        self.chunk.rows = self
            .chunk
            .rows
            .checked_sub(rows)
            .ok_or_else(|| damaged("more rows than its row group"))?;
        if levels.end > bytes.len() {
            return Err(cut_short());
        }
        let levels = bytes.split_to(levels.end).slice(levels.start..);
        self.present = match self.chunk.is_optional {
            true => hybrid::bits(&levels, rows)?,
            false => BooleanBuffer::new_set(rows),
        };

        self.values = match encoding {
            Encoding::PLAIN => Values::Plain(bytes),
            // A page of only NULLs may have no width.
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                match bytes.try_get_u8().unwrap_or(0) {
                    width @ ..=32 => Values::Indices(Hybrid::new(bytes, width.into())),
                    _ => return Err(damaged("indices of more than 32 bits")),
                }
            }
            _ => return Err(damaged("values in an encoding that its header does not name")),
        };
        Ok(())
    }

    /// Puts the page's next `count` values in `dense`.
    fn read_values(&mut self, count: usize) -> Result<()> {
        self.dense.clear();
        match &mut self.values {
            Values::Plain(bytes) => {
                let length = count * self.chunk.width;
                (self.convert)(
                    bytes.get(..length).ok_or_else(cut_short)?,
                    self.chunk.width,
                    &mut self.dense,
                );
                bytes.advance(length);
            }
            Values::Indices(hybrid) => {
                let (indices, dictionary) = (hybrid.next(count)?, &self.dictionary[..]);
                let length = u32::try_from(dictionary.len()).unwrap_or(u32::MAX);
                if indices.iter().fold(false, |is_past, index| is_past | (*index >= length)) {
                    return Err(damaged("an index past the end of its dictionary"));
                }
                self.dense.extend(indices.iter().map(|index| dictionary[*index as usize]));
            }
        }
        Ok(())
    }
}

impl<S: ArrowNativeType, T: ArrowNativeType + From<S>> Numbers for Column<S, T> {
    fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        let (mut values, mut nulls) = (Vec::<T>::with_capacity(rows), NullBufferBuilder::new(rows));
        while let missing @ 1.. = rows - values.len() {
            if self.present.is_empty() {
                self.next_page()?;
                continue;
            }
            let count = missing.min(self.present.len()).min(BLOCK);
            let present = NullBuffer::new(self.present.slice(0, count));
            self.present = self.present.slice(count, self.present.len() - count);
            nulls.append_buffer(&present);
            self.read_values(count - present.null_count())?;
            if present.null_count() == 0 {
                values.extend(self.dense.iter().map(|value| T::from(*value)));
            } else {
                self.dense.resize(self.dense.len() + 8, S::default());
                spread(&self.dense, present.inner(), &mut values);
            }
        }
        let data = ArrayData::builder(self.chunk.data_type.clone()).len(rows).nulls(nulls.finish());
        Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
    }
}

/// For each byte of validity, where each of its rows is among eight values, and how many of those they use.
/// The place of a NULL is that of the next value.
static PLACES: [[u8; 9]; 256] = {
    let (mut places, mut at) = ([[0; 9]; 256], 0);
    while at < 256 * 8 {
        let (byte, row) = (at / 8, at % 8);
        places[byte][row + 1] = places[byte][row] + (byte >> row & 1) as u8;
        at += 1;
    }
    places
};

/// Adds a value for each row, with no branch on whether it is NULL. `dense` has eight values to spare.
fn spread<S: Copy, T: From<S>>(mut dense: &[S], present: &BooleanBuffer, to: &mut Vec<T>) {
    let end = to.len() + present.len();
    let chunks = present.bit_chunks();
    for byte in chunks.iter_padded().flat_map(u64::to_le_bytes) {
        let (places, Some(window)) = (&PLACES[usize::from(byte)], dense.first_chunk::<8>()) else {
            break;
        };
        let value = |row: usize| T::from(window[usize::from(places[row] % 8)]);
        if end - to.len() < 8 {
            return to.extend((0..end - to.len()).map(value));
        }
        to.extend(std::array::from_fn::<_, 8, _>(value));
        dense = &dense[places[8].into()..];
    }
}
