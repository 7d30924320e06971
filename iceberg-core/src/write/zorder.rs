//! Z-order: an order in which rows that are near each other are near in several columns at once.

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::row::Rows;

use super::keys::{Term, comparable_rows};
use crate::Result;

const RANK_BITS: u32 = u16::BITS;

/// Interleaves the bits of each column's rank among sampled values.
///
/// Ranks give every column the same weight, whatever its type and range; the values' own bits would not.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct ZOrder {
    /// Each term, with its sampled values in order.
    columns: Vec<(Term, Vec<Box<[u8]>>)>,
}

impl ZOrder {
    /// Orders by `terms`, whose values are spread as in `sample`.
    pub fn new(terms: &[Term], sample: &[RecordBatch]) -> Result<Self> {
        let mut columns = Vec::new();
        for term in terms {
            let mut values: Vec<Box<[u8]>> = Vec::new();
            for batch in sample {
                values.extend(encoded(term, batch)?.iter().map(|value| value.data().into()));
            }
            values.sort_unstable();
            columns.push((term.clone(), values));
        }
        Ok(Self { columns })
    }

    /// The length of a row's key.
    pub(super) fn key_length(&self) -> usize {
        self.columns.len() * size_of::<u16>()
    }

    /// The rows' keys, one after another.
    pub(super) fn keys(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let mut keys = vec![0; batch.num_rows() * self.key_length()];
        for (index, (term, sample)) in self.columns.iter().enumerate() {
            for (value, key) in encoded(term, batch)?.iter().zip(keys.chunks_mut(self.key_length()))
            {
                let below = sample.partition_point(|sampled| **sampled < *value.data()) as u64;
                let rank = ((below << RANK_BITS) / sample.len().max(1) as u64).min(u16::MAX.into());
                for bit in 0..RANK_BITS {
                    let position = bit as usize * self.columns.len() + index;
                    key[position / 8] |=
                        ((rank >> (RANK_BITS - 1 - bit)) as u8 & 1) << (7 - position % 8);
                }
            }
        }
        Ok(keys)
    }
}

fn encoded(term: &Term, batch: &RecordBatch) -> Result<Rows> {
    comparable_rows(&[term.evaluate(batch)?], |_| SortOptions::default())
}
