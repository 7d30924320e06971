//! A hash table from codes to rows, which looks a whole batch up at once.
//!
//! Each pass over the batch has no branch that depends on what it loads, so that its cache misses overlap.

use std::hint::select_unpredictable;

use crate::execution::keys::GOLDEN_RATIO;

/// The code of keys that nothing matches.
pub(super) const NO_CODE: u64 = u64::MAX;

/// Open addressing. A slot has half of a code's hash above its first row plus one.
pub(super) struct Slots {
    slots: Vec<u64>,
    shift: u32,
    /// The code of each row.
    codes: Vec<u64>,
}

fn hash(code: u64) -> u64 {
    let mixed = code.wrapping_mul(GOLDEN_RATIO);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

impl Slots {
    /// Tells `link` each row, from the last up, with the next row that has its code, plus one.
    pub(super) fn new(codes: Vec<u64>, mut link: impl FnMut(u32, u32)) -> Self {
        let count =
            (codes.len() * 2).max((codes.len() * 8).min(1 << 15)).next_power_of_two().max(2);
        let mut table = Self { slots: vec![0; count], shift: u64::BITS - count.ilog2(), codes };
        for row in (0..table.codes.len() as u32).rev() {
            let code = table.codes[row as usize];
            if code != NO_CODE {
                let at = table.place(code);
                let slot = hash(code) << 32 | u64::from(row + 1);
                link(row, std::mem::replace(&mut table.slots[at], slot) as u32);
            }
        }
        table
    }

    /// The slot of a code, or the empty one where it would go.
    fn place(&self, code: u64) -> usize {
        let hash = hash(code);
        let mut at = (hash >> self.shift) as usize;
        loop {
            let slot = self.slots[at];
            if slot == 0
                || (slot >> 32) as u32 == hash as u32
                    && self.codes[slot as u32 as usize - 1] == code
            {
                return at;
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    /// For each code, its first row plus one, or zero.
    pub(super) fn heads(&self, codes: &[u64]) -> Vec<u32> {
        let mut heads = Vec::with_capacity(codes.len());
        // Few enough that the slots of the first pass are still in the cache for the last.
        for codes in codes.chunks(1024) {
            let first_slot = |&code: &u64| {
                select_unpredictable(
                    code == NO_CODE,
                    0,
                    self.slots[(hash(code) >> self.shift) as usize],
                )
            };
            let slots: Vec<_> = codes.iter().map(first_slot).collect();
            let (start, mut doubtful, mut count) = (heads.len(), [0_u16; 1025], 0);
            heads.extend(slots.iter().zip(codes).zip(0..).map(|((&slot, &code), row)| {
                let head =
                    select_unpredictable((slot >> 32) as u32 == hash(code) as u32, slot as u32, 0);
                let stored = self.codes.get((head as usize).saturating_sub(1));
                let is_found = (head != 0) & (stored == Some(&code));
                doubtful[count] = row;
                count += usize::from((slot != 0) & !is_found);
                head
            }));
            for row in doubtful[..count].iter().map(|row| usize::from(*row)) {
                heads[start + row] = self.slots[self.place(codes[row])] as u32;
            }
        }
        heads
    }
}
