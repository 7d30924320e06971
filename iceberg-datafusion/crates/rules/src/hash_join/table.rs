//! Finds the build rows that have a probe row's keys.
//!
//! Each row's keys become one code. That of integers is exact, and if their range is narrow it is a position in an
//! array. Other keys are hashed, and compared where the hashes agree.

use arrow::array::{Array, ArrayRef, DynComparator, RecordBatch, make_comparator};
use arrow::compute::SortOptions;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{internal_datafusion_err, resources_datafusion_err};
use datafusion::error::Result;
use itertools::Itertools;

use super::definition::Join;
use crate::execution::keys;

/// The most that a table takes for each row, beside the row itself.
pub(super) const BYTES_PER_ROW: usize = 48;
/// Codes are positions if there are at most this many, or `PLACES_PER_ROW` for each row.
const SMALL_RANGE: u64 = 1 << 18;
const PLACES_PER_ROW: u64 = 8;
/// The code of keys that nothing matches.
const NO_CODE: u64 = u64::MAX;

pub(super) struct Table {
    pub(super) rows: RecordBatch,
    pub(super) keys: Vec<ArrayRef>,
    coding: Coding,
    /// The first row of each chain, plus one.
    heads: Vec<u32>,
    chains: Chains,
}

enum Coding {
    /// The lowest value of each key, and how many there are up to its highest.
    Exact(Vec<(i64, u64)>),
    Hashed {
        nulls_match: bool,
    },
}

/// For each row, the next of its chain plus one.
enum Chains {
    /// A chain for each code, with one row.
    Unique,
    /// A chain for each code.
    Direct(Vec<u32>),
    /// Codes share chains, so each row has its own beside the link.
    Shared { shift: u32, links: Vec<(u64, u32)> },
}

/// What to do after a match.
pub(super) enum Then {
    NextMatch,
    NextRow,
    Pause,
}

/// A probe batch on its way through the table.
pub(super) struct Cursor {
    codes: Vec<u64>,
    /// For each row, what is left of its chain.
    chains: Vec<u32>,
    /// Empty where codes are exact.
    comparators: Vec<DynComparator>,
    row: usize,
}

impl Cursor {
    pub(super) fn is_done(&self) -> bool {
        self.row == self.chains.len()
    }
}

impl Table {
    pub(super) fn new(join: &Join, rows: RecordBatch) -> Result<Self> {
        let count = u32::try_from(rows.num_rows())
            .map_err(|_| resources_datafusion_err!("a join's table has too many rows"))?;
        let keys = keys::evaluate(&join.build_keys, &rows)?;
        let (coding, range) = Coding::choose(&keys, join.nulls_match);
        let codes = coding.codes(&keys)?;
        // From the last row up, so that each chain is in the order of the rows.
        let coded = codes.into_iter().zip(0..count).rev().filter(|(code, _)| *code != NO_CODE);
        let mut heads;
        let chains = if range <= SMALL_RANGE.max(u64::from(count) * PLACES_PER_ROW) {
            let mut links = Vec::new();
            heads = vec![0; range as usize];
            for (code, row) in coded {
                let next = std::mem::replace(&mut heads[code as usize], row + 1);
                if next != 0 {
                    links.resize(count as usize, 0);
                    links[row as usize] = next;
                }
            }
            if links.is_empty() { Chains::Unique } else { Chains::Direct(links) }
        } else {
            let mut links = vec![(NO_CODE, 0); count as usize];
            heads = vec![0; (count as usize * 3).next_power_of_two().max(1 << 10)];
            let shift = u64::BITS - heads.len().ilog2();
            for (code, row) in coded {
                let next = std::mem::replace(&mut heads[slot(code, shift)], row + 1);
                links[row as usize] = (code, next);
            }
            Chains::Shared { shift, links }
        };
        Ok(Self { rows, keys, coding, heads, chains })
    }

    pub(super) fn cursor(&self, keys: &[ArrayRef]) -> Result<Cursor> {
        let (codes, heads) = (self.coding.codes(keys)?, &self.heads[..]);
        let chains = match self.chains {
            Chains::Shared { shift, .. } => {
                let head = |&code: &u64| if code == NO_CODE { 0 } else { heads[slot(code, shift)] };
                codes.iter().map(head).collect()
            }
            _ => codes.iter().map(|&code| heads.get(code as usize).copied().unwrap_or(0)).collect(),
        };
        let compared =
            self.keys.iter().zip(keys).filter(|_| matches!(self.coding, Coding::Hashed { .. }));
        let comparators =
            compared.map(|(own, other)| make_comparator(own, other, SortOptions::default()));
        Ok(Cursor { codes, chains, comparators: comparators.try_collect()?, row: 0 })
    }

    /// The build and probe rows of the next `limit` matches, or of all where a probe row has at most one.
    pub(super) fn pairs(&self, cursor: &mut Cursor, limit: usize) -> (Vec<u32>, Vec<u32>) {
        let Chains::Unique = self.chains else {
            let expected = limit.min(cursor.chains.len());
            let (mut build, mut probe) =
                (Vec::with_capacity(expected), Vec::with_capacity(expected));
            self.walk(cursor, |build_row, probe_row| {
                build.push(build_row);
                probe.push(probe_row as u32);
                if build.len() < limit { Then::NextMatch } else { Then::Pause }
            });
            return (build, probe);
        };
        let mut build = std::mem::take(&mut cursor.chains);
        let (mut probe, mut count) = (vec![0; build.len()], 0);
        // Without a branch, which would often be guessed wrong.
        for row in 0..build.len() {
            let head = build[row];
            (build[count], probe[count]) = (head.wrapping_sub(1), row as u32);
            count += usize::from(head != 0);
        }
        build.truncate(count);
        probe.truncate(count);
        (build, probe)
    }

    /// Visits the build and the probe row of each match.
    #[inline(always)]
    pub(super) fn walk(&self, cursor: &mut Cursor, visit: impl FnMut(u32, usize) -> Then) {
        let Cursor { codes, chains, comparators, row } = cursor;
        match &self.chains {
            Chains::Unique => walk(chains, row, |_, _| (true, 0), visit),
            Chains::Direct(links) => walk(chains, row, |build, _| (true, links[build]), visit),
            Chains::Shared { links, .. } => {
                let step = |build: usize, probe: usize| {
                    let (code, next) = links[build];
                    let is_equal = |compare: &DynComparator| compare(build, probe).is_eq();
                    (code == codes[probe] && comparators.iter().all(is_equal), next)
                };
                walk(chains, row, step, visit);
            }
        }
    }
}

/// `step` tells whether a build row matches a probe row, and what follows it in its chain.
#[inline(always)]
fn walk(
    chains: &mut [u32],
    position: &mut usize,
    step: impl Fn(usize, usize) -> (bool, u32),
    mut visit: impl FnMut(u32, usize) -> Then,
) {
    for (row, chain) in chains.iter_mut().enumerate().skip(*position) {
        let mut link = *chain;
        while let Some(build) = link.checked_sub(1) {
            let matches;
            (matches, link) = step(build as usize, row);
            match if matches { visit(build, row) } else { Then::NextMatch } {
                Then::NextMatch => {}
                Then::NextRow => break,
                Then::Pause => {
                    (*chain, *position) = (link, row);
                    return;
                }
            }
        }
    }
    *position = chains.len();
}

fn slot(code: u64, shift: u32) -> usize {
    let mixed = code.wrapping_mul(keys::GOLDEN_RATIO);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> shift) as usize
}

impl Coding {
    /// The coding for these build keys, and how many codes it has.
    fn choose(keys: &[ArrayRef], nulls_match: bool) -> (Self, u64) {
        let exact = || {
            let (mut ranges, mut codes) = (Vec::new(), 1_u64);
            for key in keys {
                if !keys::is_integer_like(key.data_type()) || nulls_match && key.null_count() > 0 {
                    return None;
                }
                let (low, high) =
                    keys::bounds(&keys::integers(key)?, key.nulls()).unwrap_or_default();
                let values = high.abs_diff(low).checked_add(1)?;
                codes = codes.checked_mul(values)?;
                ranges.push((low, values));
            }
            Some((Self::Exact(ranges), codes))
        };
        exact().unwrap_or((Self::Hashed { nulls_match }, u64::MAX))
    }

    fn codes(&self, keys: &[ArrayRef]) -> Result<Vec<u64>> {
        let mut codes = Vec::new();
        match self {
            Self::Exact(ranges) => {
                for (position, (key, &(low, values))) in keys.iter().zip(ranges).enumerate() {
                    let integers = keys::integers(key);
                    let integers =
                        integers.ok_or_else(|| internal_datafusion_err!("keys differ in type"))?;
                    let offsets = integers.iter().map(|value| value.wrapping_sub(low) as u64);
                    if position == 0 {
                        codes.extend(offsets.map(|it| if it < values { it } else { NO_CODE }));
                        continue;
                    }
                    for (code, offset) in codes.iter_mut().zip(offsets) {
                        let longer = code.wrapping_mul(values).wrapping_add(offset);
                        *code =
                            if (*code != NO_CODE) & (offset < values) { longer } else { NO_CODE };
                    }
                }
            }
            Self::Hashed { .. } => {
                codes.resize(keys[0].len(), 0);
                create_hashes(keys, &RandomState::with_seed(keys::GOLDEN_RATIO), &mut codes)?;
                codes.iter_mut().for_each(|code| *code &= !1);
            }
        }
        if !matches!(self, Self::Hashed { nulls_match: true }) {
            for nulls in keys.iter().filter_map(|key| key.nulls()).filter(|it| it.null_count() > 0)
            {
                keys::fill_nulls(&mut codes, nulls, NO_CODE);
            }
        }
        Ok(codes)
    }
}
