//! Parquet's hybrid of run-length encoding and bit-packing, in which levels and dictionary indices are stored.

use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::errors::Result;

use super::cut_short;

/// The most values that can be asked for at once: as many as stay in a core's first cache.
pub(super) const BLOCK: usize = 2048;
/// A short run is written as this many values, of which the next run overwrites the rest.
const SHORT_RUN: usize = 32;

pub(super) struct Hybrid {
    input: Bytes,
    bit_width: usize,
    /// Where the input goes on.
    at: usize,
    run: Run,
    values: Vec<u32>,
    /// Those of `values` that have been decoded and not given out.
    ahead: std::ops::Range<usize>,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated {
        value: u32,
        count: usize,
    },
    /// Groups of eight values, where the input goes on.
    Packed {
        groups: usize,
    },
}

#[inline(always)]
fn next_run(input: &[u8], at: &mut usize, bit_width: usize) -> Result<Run> {
    let (mut header, mut shift) = (0, 0);
    loop {
        let byte = *input.get(*at).filter(|_| shift < 35).ok_or_else(cut_short)?;
        (header, shift, *at) = (header | u64::from(byte & 0x7f) << shift, shift + 7, *at + 1);
        if byte < 0x80 {
            break;
        }
    }
    let count = (header >> 1) as usize;
    if header & 1 == 1 {
        return Ok(Run::Packed { groups: count });
    }
    let length = bit_width.div_ceil(8);
    let value = (word_at(input, *at) & ((1 << (8 * length)) - 1)) as u32;
    *at += length;
    if *at > input.len() { Err(cut_short()) } else { Ok(Run::Repeated { value, count }) }
}

/// Eight bytes, with zeros past the end.
#[inline(always)]
fn word_at(input: &[u8], at: usize) -> u64 {
    let rest = input.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
    }
}

impl Hybrid {
    /// The width must be at most 32.
    pub(super) fn new(input: Bytes, bit_width: usize) -> Self {
        let (run, values) = (Run::Packed { groups: 0 }, vec![0; BLOCK + SHORT_RUN]);
        Self { input, bit_width, at: 0, run, values, ahead: 0..0 }
    }

    /// The next values, at most [`BLOCK`].
    pub(super) fn next(&mut self, wanted: usize) -> Result<&[u32]> {
        let (input, width, values) = (&self.input[..], self.bit_width, &mut self.values[..]);
        values.copy_within(self.ahead.clone(), 0);
        let (mut filled, mut run, mut at) = (self.ahead.len(), self.run, self.at);
        while filled < wanted {
            if let Run::Repeated { count: 0, .. } | Run::Packed { groups: 0 } = run {
                run = next_run(input, &mut at, width)?;
            }
            match &mut run {
                Run::Repeated { value, count } => {
                    let taken = (*count).min(wanted - filled);
                    values[filled..][..SHORT_RUN].fill(*value);
                    if taken > SHORT_RUN {
                        values[filled..][..taken].fill(*value);
                    }
                    (filled, *count) = (filled + taken, *count - taken);
                }
                Run::Packed { groups } => {
                    let (taken, rest) = (
                        (*groups).min((wanted - filled).div_ceil(8)),
                        input.get(at..).unwrap_or_default(),
                    );
                    // A writer may leave out the padding of its last group.
                    if rest.len() * 8 < (wanted - filled).min(8 * taken) * width {
                        return Err(cut_short());
                    }
                    unpack(rest, width, values[filled..][..8 * taken].as_chunks_mut().0);
                    (filled, *groups, at) =
                        (filled + 8 * taken, *groups - taken, at + taken * width);
                }
            }
        }
        (self.ahead, self.run, self.at) = (wanted..filled, run, at);
        Ok(&self.values[..wanted])
    }
}

/// The first `count` values of one bit.
pub(super) fn bits(input: &[u8], count: usize) -> Result<BooleanBuffer> {
    /// As many bits as a load gives, wherever in a byte they start.
    const STEP: usize = 56;
    let (mut words, mut length, mut at) = (vec![0_u64; count / 64 + 2], 0, 0);
    while length < count {
        let (run, start) = (next_run(input, &mut at, 1)?, length);
        let end = count.min(match run {
            Run::Repeated { count, .. } => length.saturating_add(count),
            Run::Packed { groups } => length.saturating_add(groups.saturating_mul(8)),
        });
        while length < end {
            let (taken, source) = (
                STEP.min(end - length),
                match run {
                    Run::Repeated { value, .. } => u64::from(value == 1).wrapping_neg(),
                    Run::Packed { .. } => word_at(input, at + (length - start) / 8),
                },
            );
            let placed = u128::from(source & ((1 << taken) - 1)) << (length % 64);
            words[length / 64] |= placed as u64;
            words[length / 64 + 1] |= (placed >> 64) as u64;
            length += taken;
        }
        if let Run::Packed { .. } = run {
            at += (end - start).div_ceil(8);
        }
    }
    words.iter_mut().for_each(|word| *word = word.to_le());
    if at > input.len() { Err(cut_short()) } else { Ok(BooleanBuffer::new(words.into(), 0, count)) }
}

fn unpack(input: &[u8], bit_width: usize, groups: &mut [[u32; 8]]) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match bit_width {
                $($width => unpack_groups::<$width>(input, groups),)*
                _ => groups.fill([0; 8]),
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
}

/// With the width a constant, each value is one load, one shift and one mask.
fn unpack_groups<const WIDTH: usize>(input: &[u8], groups: &mut [[u32; 8]]) {
    /// A group, and room to load eight bytes from the start of its last value.
    const WINDOW: usize = 40;
    for (position, group) in groups.iter_mut().enumerate() {
        let rest = input.get(position * WIDTH..).unwrap_or_default();
        let mut padded;
        let window = match rest.first_chunk::<WINDOW>() {
            Some(window) => window,
            None => {
                padded = [0; WINDOW];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        *group = std::array::from_fn(|at| {
            let word =
                window[at * WIDTH / 8..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
            (word >> (at * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32
        });
    }
}
