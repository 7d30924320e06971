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
use super::slots::{NO_CODE, Slots};
use crate::execution::keys;

/// The most that a table takes for each row, beside the row itself.
pub(super) const BYTES_PER_ROW: usize = 48;
/// Codes are positions if there are at most this many, or `PLACES_PER_ROW` for each row.
const SMALL_RANGE: u64 = 1 << 18;
const PLACES_PER_ROW: u64 = 8;

pub(super) struct Table {
    pub(super) rows: RecordBatch,
    pub(super) keys: Vec<ArrayRef>,
    coding: Coding,
    heads: Heads,
    /// For each row, the next with its code, plus one. Empty if no two have the same.
    links: Vec<u32>,
}

enum Coding {
    /// The lowest value of each key, and how many there are up to its highest.
    Exact(Vec<(i64, u64)>),
    Hashed {
        nulls_match: bool,
    },
}

/// The first row with each code, plus one.
enum Heads {
    Direct(Vec<u32>),
    Hashed(Slots),
}

/// What to do after a match.
pub(super) enum Then {
    NextMatch,
    NextRow,
    Pause,
}

/// A probe batch on its way through the table.
pub(super) struct Cursor {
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
        let mut links = Vec::new();
        let mut link = |row: u32, next: u32| {
            if next != 0 {
                links.resize(count as usize, 0);
                links[row as usize] = next;
            }
        };
        // From the last row up, so that each chain is in the order of the rows.
        let heads = if range <= SMALL_RANGE.max(u64::from(count) * PLACES_PER_ROW) {
            let mut heads = vec![0; range as usize];
            for (code, row) in
                codes.into_iter().zip(0..count).rev().filter(|(code, _)| *code != NO_CODE)
            {
                link(row, std::mem::replace(&mut heads[code as usize], row + 1));
            }
            Heads::Direct(heads)
        } else {
            Heads::Hashed(Slots::new(codes, link))
        };
        Ok(Self { rows, keys, coding, heads, links })
    }

    pub(super) fn cursor(&self, keys: &[ArrayRef]) -> Result<Cursor> {
        let codes = self.coding.codes(keys)?;
        let chains = match &self.heads {
            Heads::Direct(heads) => {
                codes.iter().map(|&code| *heads.get(code as usize).unwrap_or(&0)).collect()
            }
            Heads::Hashed(slots) => slots.heads(&codes),
        };
        let compared =
            self.keys.iter().zip(keys).filter(|_| matches!(self.coding, Coding::Hashed { .. }));
        let comparators =
            compared.map(|(own, other)| make_comparator(own, other, SortOptions::default()));
        Ok(Cursor { chains, comparators: comparators.try_collect()?, row: 0 })
    }

    /// The build and probe rows of the next `limit` matches, or of all where a probe row has at most one.
    pub(super) fn pairs(&self, cursor: &mut Cursor, limit: usize) -> (Vec<u32>, Vec<u32>) {
        if !(self.links.is_empty() && cursor.comparators.is_empty()) {
            let expected = limit.min(cursor.chains.len());
            let (mut build, mut probe) =
                (Vec::with_capacity(expected), Vec::with_capacity(expected));
            self.walk(cursor, |build_row, probe_row| {
                build.push(build_row);
                probe.push(probe_row as u32);
                if build.len() < limit { Then::NextMatch } else { Then::Pause }
            });
            return (build, probe);
        }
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
    pub(super) fn walk(&self, cursor: &mut Cursor, mut visit: impl FnMut(u32, usize) -> Then) {
        let Cursor { chains, comparators, row: position } = cursor;
        for (row, chain) in chains.iter_mut().enumerate().skip(*position) {
            let mut link = *chain;
            while let Some(build) = link.checked_sub(1) {
                link = self.links.get(build as usize).copied().unwrap_or(0);
                let matches =
                    comparators.iter().all(|compare| compare(build as usize, row).is_eq());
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
