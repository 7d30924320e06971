//! Sorts rows by keys that are packed into integers, and finds where partitions and peers begin.

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, take};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalSortExpr;

use crate::execution::Groups;
use crate::execution::keys::{self, bits_for};

/// An integer for each row, in the order of the rows' keys. It is equal only for equal keys.
#[derive(Clone)]
pub(crate) struct Codes {
    pub(crate) values: Vec<u64>,
    bits: u32,
}

impl Codes {
    pub(crate) fn equal(rows: usize) -> Self {
        Self { values: vec![0; rows], bits: 0 }
    }

    pub(crate) fn of_keys(keys: &[PhysicalSortExpr], batch: &RecordBatch) -> Result<Self> {
        let mut all = Self::equal(batch.num_rows());
        for key in keys {
            let values = keys::evaluate(std::slice::from_ref(&key.expr), batch)?;
            all = all.then(Self::of(&values[0], key.options)?);
        }
        Ok(all)
    }

    pub(crate) fn of(array: &ArrayRef, options: SortOptions) -> Result<Self> {
        let Some(integers) = keys::integers(array) else { return Self::ranks(array, options) };
        let (low, high) = keys::bounds(&integers, array.nulls()).unwrap_or_default();
        let mut values: Vec<_> = match options.descending {
            true => integers.iter().map(|value| high.wrapping_sub(*value) as u64).collect(),
            false => integers.iter().map(|value| value.wrapping_sub(low) as u64).collect(),
        };
        let bits = bits_for(high.abs_diff(low));
        let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return Ok(Self { values, bits });
        };
        keys::fill_nulls(&mut values, nulls, 0);
        let sides = nulls.iter().map(|is_valid| u64::from(is_valid == options.nulls_first));
        Ok(Self { values: sides.collect(), bits: 1 }.then(Self { values, bits }))
    }

    /// For values that are no integers: only the distinct ones are compared.
    fn ranks(array: &ArrayRef, options: SortOptions) -> Result<Self> {
        let column = std::slice::from_ref(array);
        let (groups, firsts) = Groups::of(column).number(column, array.len())?;
        let field = SortField::new_with_options(array.data_type().clone(), options);
        let distinct = take(array, &UInt32Array::from(firsts), None)?;
        let distinct = RowConverter::new(vec![field])?.convert_columns(&[distinct])?;
        let ranks = Self::dense(distinct.iter().map(|row| row.data()));
        Ok(Self { values: groups.into_iter().map(|group| ranks.values[group]).collect(), ..ranks })
    }

    /// The position of each key among the distinct ones.
    fn dense<K: Ord>(keys: impl Iterator<Item = K>) -> Self {
        let mut keys: Vec<(K, u32)> = keys.zip(0..).collect();
        keys.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let (mut values, mut highest) = (vec![0; keys.len()], 0);
        for (equal, rank) in keys.chunk_by(|a, b| a.0 == b.0).zip(0..) {
            equal.iter().for_each(|(_, row)| values[*row as usize] = rank);
            highest = rank;
        }
        Self { values, bits: bits_for(highest) }
    }

    /// The order of these codes, and among equal ones that of `next`.
    pub(crate) fn then(mut self, next: Self) -> Self {
        match (self.bits, next.bits) {
            (0, _) => next,
            (_, 0) => self,
            (own, more) if own + more > u64::BITS => {
                Self::dense(self.values.into_iter().zip(next.values))
            }
            (own, more) => {
                self.values
                    .iter_mut()
                    .zip(next.values)
                    .for_each(|(code, next)| *code = *code << more | next);
                Self { bits: own + more, ..self }
            }
        }
    }
}

/// Where each partition and each group of peers begins among sorted rows. Both end with the number of rows.
pub(crate) struct Boundaries {
    pub(crate) partitions: Vec<u32>,
    pub(crate) peers: Vec<u32>,
}

/// The rows by partition, then by order, then as they came.
pub(crate) fn sort(mut partition: Codes, mut order: Codes) -> (Vec<u32>, Boundaries) {
    let row_bits = bits_for(partition.values.len() as u64);
    if partition.bits + order.bits + row_bits > u128::BITS {
        (partition, order) =
            (Codes::dense(partition.values.into_iter()), Codes::dense(order.values.into_iter()));
    }
    let (order_bits, bits) = (order.bits, partition.bits + order.bits + row_bits);
    let rows = partition.values.into_iter().zip(order.values).zip(0_u32..);
    if bits < u64::BITS {
        let pack =
            |((a, b), row): ((u64, u64), u32)| (a << order_bits | b) << row_bits | u64::from(row);
        let words = sorted(rows.map(pack).collect());
        let rows = words.iter().map(|word| (word & ((1 << row_bits) - 1)) as u32).collect();
        (rows, boundaries(&words, |a, b, bits| (a ^ b) >> (row_bits + bits) != 0, order_bits))
    } else {
        let pack = |((a, b), row): ((u64, u64), u32)| {
            (u128::from(a) << order_bits | u128::from(b)) << row_bits | u128::from(row)
        };
        let words = sorted(rows.map(pack).collect());
        let rows = words.iter().map(|word| (word & ((1 << row_bits) - 1)) as u32).collect();
        (rows, boundaries(&words, |a, b, bits| (a ^ b) >> (row_bits + bits) != 0, order_bits))
    }
}

fn sorted<T: Ord>(mut words: Vec<T>) -> Vec<T> {
    // Tables are often stored in runs of the wanted order, which the stable sort merges.
    let descents = words.windows(2).filter(|pair| pair[0] > pair[1]).count();
    if descents < words.len() / 128 {
        words.sort();
    } else {
        words.sort_unstable();
    }
    words
}

/// `differ` tells whether two words differ above some of their key's lowest bits.
fn boundaries<T: Copy>(
    words: &[T],
    differ: impl Fn(T, T, u32) -> bool,
    order_bits: u32,
) -> Boundaries {
    let starts = |bits: u32| {
        let (mut starts, mut count) = (vec![0; words.len() + 1], usize::from(!words.is_empty()));
        for (pair, row) in words.windows(2).zip(1..) {
            starts[count] = row;
            count += usize::from(differ(pair[0], pair[1], bits));
        }
        starts[count] = words.len() as u32;
        starts.truncate(count + 1);
        starts
    };
    Boundaries { partitions: starts(order_bits), peers: starts(0) }
}
