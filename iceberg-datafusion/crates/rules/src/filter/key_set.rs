//! A compact superset of a join's keys.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::DataType;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;

/// A range of up to this many values gets a bit for each: 1 MiB, about a core's own cache.
const SMALL_RANGE: u64 = 1 << 23;
/// So does a larger range that has at most this many values per key.
const MAX_RANGE_PER_KEY: u64 = 64;
/// Other keys are hashed. At most one absent key in this many then passes.
const HASHED_BITS_PER_KEY: u64 = 32;

/// A bitmap that is exact for integers in a narrow range, and has false positives otherwise.
#[derive(Debug)]
pub(super) struct KeySet {
    words: Vec<u64>,
    layout: Layout,
}

#[derive(Debug, Clone, Copy)]
enum Layout {
    Offset { lowest: i64 },
    Hashed { shift: u32 },
}

impl KeySet {
    /// Floating point and nested types are left out, as their equality is not that of their bits.
    pub(super) fn supports(data_type: &DataType) -> bool {
        use DataType::{Binary, BinaryView, Date32, Decimal128, FixedSizeBinary, Timestamp};
        data_type.is_integer()
            || data_type.is_string()
            || matches!(
                data_type,
                Date32 | Timestamp(..) | Decimal128(..) | Binary | BinaryView | FixedSizeBinary(_)
            )
    }

    pub(super) fn new(arrays: &[ArrayRef]) -> Result<Self> {
        let mut codes = Vec::with_capacity(arrays.iter().map(|array| array.len()).sum());
        for array in arrays {
            let all = encode(array)?;
            match array.nulls() {
                Some(nulls) => codes.extend(nulls.valid_indices().map(|row| all[row])),
                None => codes.extend_from_slice(&all),
            }
        }
        let lowest = codes.iter().copied().min().unwrap_or(0);
        let span = codes.iter().copied().max().unwrap_or(0).abs_diff(lowest);
        let count = codes.len() as u64;
        let (layout, bits) = if span < SMALL_RANGE.max(count * MAX_RANGE_PER_KEY) {
            (Layout::Offset { lowest }, span + 1)
        } else {
            let bits = (count * HASHED_BITS_PER_KEY).next_power_of_two().max(1 << 16);
            (Layout::Hashed { shift: u64::BITS - bits.ilog2() }, bits)
        };
        let mut words = vec![0_u64; bits.div_ceil(64) as usize];
        for code in codes {
            let bit = layout.bit(code);
            words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        Ok(Self { words, layout })
    }

    pub(super) fn size(&self) -> usize {
        size_of_val(&self.words[..])
    }

    /// The rows that may hold one of the keys. Equal values get the same answer, and null none.
    pub(super) fn may_contain(&self, array: &ArrayRef) -> Result<BooleanBuffer> {
        let codes = encode(array)?;
        // Spelt out so that each loop is compiled for one layout.
        let found = match self.layout {
            Layout::Offset { lowest } => {
                self.look_up(&codes, |code| Layout::Offset { lowest }.bit(code))
            }
            Layout::Hashed { shift } => {
                self.look_up(&codes, |code| Layout::Hashed { shift }.bit(code))
            }
        };
        Ok(match array.nulls() {
            Some(nulls) => &found & nulls.inner(),
            None => found,
        })
    }

    fn look_up(&self, codes: &[i64], bit_of: impl Fn(i64) -> u64) -> BooleanBuffer {
        let words = &self.words[..];
        let found = |code: i64| {
            let bit = bit_of(code);
            words.get((bit / 64) as usize).unwrap_or(&0) >> (bit % 64) & 1
        };
        // From the first row to the last, or the processor would not fetch memory ahead.
        let pack = |codes: &[i64]| {
            codes.iter().zip(0..).fold(0, |packed, (&code, row)| packed | found(code) << row) as u8
        };
        let (whole, rest) = codes.as_chunks::<8>();
        let mut packed = Vec::with_capacity(whole.len() + 1);
        packed.extend(whole.iter().map(|codes| pack(codes)));
        packed.push(pack(rest));
        BooleanBuffer::new(packed.into(), 0, codes.len())
    }
}

impl Layout {
    #[inline]
    fn bit(self, code: i64) -> u64 {
        match self {
            Self::Offset { lowest } => code.wrapping_sub(lowest) as u64,
            Self::Hashed { shift } => (code as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift,
        }
    }
}

/// An integer for each row: the value itself if it is one of 32 or 64 bits, or else its hash.
fn encode(array: &ArrayRef) -> Result<ScalarBuffer<i64>> {
    let data = array.to_data();
    Ok(match array.data_type().primitive_width() {
        Some(8) => ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()),
        Some(4) => {
            data.buffer::<i32>(0)[..data.len()].iter().map(|&value| i64::from(value)).collect()
        }
        _ => {
            let mut hashes = vec![0; array.len()];
            create_hashes([array], &RandomState::default(), &mut hashes)?;
            hashes.into_iter().map(|hash| hash as i64).collect()
        }
    })
}
