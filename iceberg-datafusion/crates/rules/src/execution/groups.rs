//! Numbers the distinct combinations of keys, in the order in which they first appear.
//!
//! Each key becomes an integer, itself or its number in a [`Dictionary`], and takes only the bits that its range so
//! far needs. Most combinations then fit one word, and small ones are positions in an array, with no hashing.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use foldhash::fast::RandomState;
use icesql_common::{compact_sparse, held_size};

use super::dictionary::Dictionary;
use super::index::{BLOCK, Index};
use super::keys::{self, bits_for};
use super::{batch_of, take_rows};

/// The array of groups has at most this many places, and at most `PLACES_PER_ROW` for each row seen.
const MAX_PLACES: usize = 1 << 22;
const PLACES_PER_ROW: usize = 16;

/// So many text keys share one dictionary. They most often describe one thing, and each lookup waits for memory.
const MIN_JOINED_TEXTS: usize = 3;

pub(crate) struct Groups {
    /// Each with the keys that it reads.
    encoders: Vec<(Encoder, Vec<usize>)>,
    lanes: Vec<Lane>,
    /// The words of one combination.
    width: usize,
    /// Those of every group.
    words: Vec<u64>,
    lookup: Lookup,
    hasher: RandomState,
    schema: SchemaRef,
    /// The keys of the groups, as they came.
    keys: Vec<RecordBatch>,
    key_bytes: usize,
    len: usize,
    rows: usize,
}

enum Encoder {
    /// Two lanes: the value, with `filler` for NULL, and whether it is NULL.
    Integer {
        filler: Option<i64>,
    },
    Dictionary(Box<Dictionary>),
}

enum Lookup {
    /// A group plus one, by its word.
    Direct(Vec<u32>),
    Hashed(Index),
}

/// Where one integer of a combination lies: its distance from `base`, in some bits of a word.
#[derive(Clone, Copy, Default)]
struct Lane {
    base: i64,
    bits: u32,
    word: usize,
    shift: u32,
}

impl Lane {
    fn mask(self) -> u64 {
        u64::MAX.checked_shr(u64::BITS - self.bits).unwrap_or(0)
    }

    fn holds(self, (low, high): (i64, i64)) -> bool {
        low >= self.base && high.abs_diff(self.base) <= self.mask()
    }

    /// A lane for these values too. It at least doubles, so that rising keys seldom need another.
    fn widened(self, (low, high): (i64, i64)) -> Self {
        let high = high.max(self.base.saturating_add_unsigned(self.mask()));
        let wider = Self { bits: bits_for(high.abs_diff(low.min(self.base))), ..self };
        let base =
            if low < self.base { high.saturating_sub_unsigned(wider.mask()) } else { self.base };
        Self { base, ..wider }
    }
}

/// A batch's integers for one lane. Without values, all are zero.
struct Integers {
    values: Option<ScalarBuffer<i64>>,
    bounds: (i64, i64),
}

impl Groups {
    /// Without keys there is one group from the start.
    pub(crate) fn new(types: impl IntoIterator<Item = DataType>) -> Self {
        let fields: Vec<_> = types.into_iter().map(|it| Field::new("", it, true)).collect();
        let is_text = |key: &usize| {
            matches!(fields[*key].data_type(), DataType::Utf8View | DataType::BinaryView)
        };
        let (mut texts, mut others): (Vec<_>, Vec<_>) = (0..fields.len()).partition(is_text);
        if texts.len() < MIN_JOINED_TEXTS {
            others.append(&mut texts);
        }
        let encoder = |key: usize| match keys::is_integer_like(fields[key].data_type()) {
            true => (Encoder::Integer { filler: None }, vec![key]),
            false => (Encoder::Dictionary(Box::new(Dictionary::new())), vec![key]),
        };
        let joined =
            (!texts.is_empty()).then(|| (Encoder::Dictionary(Box::new(Dictionary::new())), texts));
        Self {
            encoders: others.into_iter().map(encoder).chain(joined).collect(),
            lanes: Vec::new(),
            width: 1,
            words: Vec::new(),
            lookup: Lookup::Direct(vec![0]),
            hasher: RandomState::default(),
            len: usize::from(fields.is_empty()),
            schema: Arc::new(Schema::new(fields)),
            keys: Vec::new(),
            key_bytes: 0,
            rows: 0,
        }
    }

    pub(crate) fn of(keys: &[ArrayRef]) -> Self {
        Self::new(keys.iter().map(|key| key.data_type().clone()))
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn size(&self) -> usize {
        let of_encoder = |(encoder, _): &(Encoder, _)| match encoder {
            Encoder::Integer { .. } => 0,
            Encoder::Dictionary(dictionary) => dictionary.size(),
        };
        let of_lookup = match &self.lookup {
            Lookup::Direct(places) => size_of_val(&places[..]),
            Lookup::Hashed(index) => index.size(),
        };
        let of_encoders: usize = self.encoders.iter().map(of_encoder).sum();
        of_encoders + of_lookup + 8 * self.words.capacity() + self.key_bytes
    }

    /// The group of each row.
    pub(crate) fn assign(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<usize>> {
        let (groups, firsts) = self.number(keys, rows)?;
        if !firsts.is_empty() {
            let batch = batch_of(&self.schema, keys.to_vec(), rows)?;
            let new = if firsts.len() == rows { batch } else { take_rows(&batch, firsts)? };
            let new = compact_sparse(&new)?;
            self.key_bytes += held_size(new.columns());
            self.keys.push(new);
        }
        Ok(groups)
    }

    /// The keys of the groups that [`Self::assign`] has found.
    pub(crate) fn into_keys(self) -> Result<Vec<ArrayRef>> {
        Ok(concat_batches(&self.schema, &self.keys)?.columns().to_vec())
    }

    /// The group of each row, and the rows that start one. The keys are not kept.
    pub(crate) fn number(
        &mut self,
        keys: &[ArrayRef],
        rows: usize,
    ) -> Result<(Vec<usize>, Vec<u32>)> {
        if keys.is_empty() || rows == 0 {
            return Ok((vec![0; rows], Vec::new()));
        }
        let is_wide = self.encoders.iter().any(|(_, own)| own.len() > 1);
        let Some(starts) = is_wide.then(|| super::runs::starts(keys)).flatten() else {
            return self.number_each(keys, rows);
        };
        let firsts = take_rows(&batch_of(&self.schema, keys.to_vec(), rows)?, starts.clone())?;
        let (of_runs, new) = self.number_each(firsts.columns(), starts.len())?;
        let mut groups = Vec::with_capacity(rows);
        for (group, end) in
            of_runs.into_iter().zip(starts[1..].iter().map(|it| *it as usize).chain([rows]))
        {
            groups.resize(end, group);
        }
        Ok((groups, new.into_iter().map(|run| starts[run as usize]).collect()))
    }

    fn number_each(&mut self, keys: &[ArrayRef], rows: usize) -> Result<(Vec<usize>, Vec<u32>)> {
        let mut integers = Vec::new();
        for (encoder, own) in &mut self.encoders {
            encoder
                .encode(&own.iter().map(|&key| &keys[key]).collect::<Vec<_>>(), &mut integers)?;
        }
        self.rows += rows;
        self.make_room(&integers);
        let mut words = vec![0; rows * self.width];
        for (lane, integers) in self.lanes.iter().zip(&integers).filter(|(lane, _)| lane.bits > 0) {
            let place = |value: i64| (value.wrapping_sub(lane.base) as u64) << lane.shift;
            match (&integers.values, self.width) {
                (Some(values), 1) => {
                    words.iter_mut().zip(values).for_each(|(word, &value)| *word |= place(value));
                }
                (values, width) => {
                    for (row, words) in words.chunks_exact_mut(width).enumerate() {
                        words[lane.word] |= place(values.as_ref().map_or(0, |values| values[row]));
                    }
                }
            }
        }
        Ok(self.look_up(&words))
    }

    fn look_up(&mut self, words: &[u64]) -> (Vec<usize>, Vec<u32>) {
        let Self { words: known, len, hasher, width, .. } = self;
        let (width, mut firsts) = (*width, Vec::new());
        let mut add = |known: &mut Vec<u64>, key: &[u64], row: usize| {
            key.iter().for_each(|&word| known.push(word));
            firsts.push(row as u32);
            *len += 1;
            *len - 1
        };
        let groups = match &mut self.lookup {
            Lookup::Direct(places) => {
                let group = |(row, &word): (usize, &u64)| {
                    let place = &mut places[word as usize];
                    if *place == 0 {
                        *place = add(known, &[word], row) as u32 + 1;
                    }
                    *place as usize - 1
                };
                words.iter().enumerate().map(group).collect()
            }
            Lookup::Hashed(index) => {
                let (mut groups, mut hashes) =
                    (Vec::with_capacity(words.len() / width), Vec::new());
                for block in words.chunks(BLOCK * width) {
                    let first = groups.len();
                    hashes.clear();
                    match width {
                        1 => hashes.extend(block.iter().map(|&word| hash(hasher, &[word]))),
                        _ => hashes.extend(block.chunks_exact(width).map(|key| hash(hasher, key))),
                    }
                    index.prefetch(&hashes);
                    let rows = hashes.iter().enumerate();
                    match width {
                        1 => groups.extend(rows.map(|(row, &hash)| {
                            let found = index.find_or_add(hash, |at| known[at] == block[row]);
                            found.unwrap_or_else(|| add(known, &[block[row]], first + row))
                        })),
                        _ => groups.extend(rows.map(|(row, &hash)| {
                            let key = &block[row * width..][..width];
                            let is_key = |at: usize| {
                                known[at * width..].iter().zip(key).all(|(a, b)| a == b)
                            };
                            index
                                .find_or_add(hash, is_key)
                                .unwrap_or_else(|| add(known, key, first + row))
                        })),
                    }
                }
                groups
            }
        };
        (groups, firsts)
    }

    /// Lays the groups out anew if the lanes do not hold these integers, or if an array now pays.
    fn make_room(&mut self, integers: &[Integers]) {
        let lane = |(at, integers): (usize, &Integers)| match (self.lanes.get(at), integers.bounds)
        {
            (Some(lane), bounds) if lane.holds(bounds) => *lane,
            (Some(lane), bounds) => lane.widened(bounds),
            (None, (base, high)) => {
                Lane { base, bits: bits_for(high.abs_diff(base)), ..Lane::default() }
            }
        };
        let mut lanes: Vec<_> = integers.iter().enumerate().map(lane).collect();
        let places = 1_usize.checked_shl(lanes.iter().map(|lane| lane.bits).sum());
        let most = self.rows.saturating_mul(PLACES_PER_ROW).clamp(1 << 10, MAX_PLACES);
        let places = places.filter(|places| *places <= most);
        let is_same = lanes
            .iter()
            .map(|it| (it.base, it.bits))
            .eq(self.lanes.iter().map(|it| (it.base, it.bits)));
        if is_same && places.is_some() == matches!(self.lookup, Lookup::Direct(_)) {
            return;
        }

        let (mut word, mut used) = (0, 0);
        for lane in lanes.iter_mut().filter(|lane| lane.bits > 0) {
            if used + lane.bits > u64::BITS {
                (word, used) = (word + 1, 0);
            }
            (lane.word, lane.shift) = (word, used);
            used += lane.bits;
        }
        let width = word + 1;
        let mut words = vec![0; self.len * width];
        for (old, new) in self.lanes.iter().zip(&lanes) {
            let moved = old.base.wrapping_sub(new.base) as u64;
            for (from, to) in self.words.chunks_exact(self.width).zip(words.chunks_exact_mut(width))
            {
                to[new.word] |= ((from[old.word] >> old.shift & old.mask()) + moved) << new.shift;
            }
        }
        self.lookup =
            places.map_or_else(|| Lookup::Hashed(Index::new()), |it| Lookup::Direct(vec![0; it]));
        (self.lanes, self.width, self.len) = (lanes, width, 0);
        self.words.clear();
        self.look_up(&words);
    }
}

#[inline(always)]
fn hash(hasher: &RandomState, words: &[u64]) -> u64 {
    words
        .iter()
        .fold(0, |hash, &word| hasher.hash_one(hash ^ word).wrapping_mul(keys::GOLDEN_RATIO))
}

impl Encoder {
    fn encode(&mut self, keys: &[&ArrayRef], lanes: &mut Vec<Integers>) -> Result<()> {
        let key = keys[0];
        match self {
            Self::Dictionary(dictionary) => {
                let numbers = if keys.len() > 1 {
                    dictionary.of_joined(keys)
                } else {
                    dictionary.numbers(key)?
                };
                let values = Some(numbers.into());
                lanes.push(Integers { values, bounds: (0, dictionary.len() as i64) });
            }
            Self::Integer { filler } => {
                let Some(mut values) = keys::integers(key) else {
                    return datafusion::common::internal_err!("a key has changed its type");
                };
                let nulls = key.nulls().filter(|nulls| nulls.null_count() > 0);
                let bounds = keys::bounds(&values, nulls);
                let filler = *filler.get_or_insert(bounds.map_or(0, |(low, _)| low));
                let mut bounds = bounds.unwrap_or((filler, filler));
                if let Some(nulls) = nulls {
                    let mut filled = Vec::from(values);
                    keys::fill_nulls(&mut filled, nulls, filler);
                    (values, bounds) =
                        (filled.into(), (bounds.0.min(filler), bounds.1.max(filler)));
                }
                let flags =
                    nulls.map(|nulls| nulls.iter().map(|valid| i64::from(!valid)).collect());
                lanes.push(Integers { values: Some(values), bounds });
                lanes.push(Integers { bounds: (0, flags.is_some().into()), values: flags });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow::array::{Int64Array, StringViewArray};

    use super::*;

    /// Keys whose range and NULLs keep changing make the table lay its groups out many times.
    #[test]
    fn equal_keys_keep_their_group_as_the_layout_changes() -> Result<()> {
        let mut state = 1_u64;
        let mut random = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            state.rotate_left(29) as i64
        };
        let mut groups = Groups::new([DataType::Int64, DataType::Utf8View, DataType::Int64]);
        let (mut expected, mut all) = (HashMap::new(), Vec::new());
        for round in 0..64 {
            let mut value = || Some(random() >> (63 - round)).filter(|it| round < 5 || it % 7 != 0);
            let text = |value: i64| "a long text ".repeat(value.rem_euclid(3) as usize);
            all.extend((0..20).map(|_| (value(), value().map(text), value())));
            let keys: [ArrayRef; 3] = [
                Arc::new(all.iter().map(|row| row.0).collect::<Int64Array>()),
                Arc::new(all.iter().map(|row| row.1.as_deref()).collect::<StringViewArray>()),
                Arc::new(all.iter().map(|row| row.2).collect::<Int64Array>()),
            ];
            for (row, group) in all.iter().zip(groups.assign(&keys, all.len())?) {
                let next = expected.len();
                assert_eq!(group, *expected.entry(row.clone()).or_insert(next));
            }
        }
        assert_eq!(groups.into_keys()?[0].len(), expected.len());
        Ok(())
    }
}
