//! A hash table of numbers, whose keys its owner keeps.

/// How many keys to prefetch at a time.
pub(super) const BLOCK: usize = 256;
const MIN_SLOTS: usize = 256;
/// A table this small is kept emptier, as a collision then costs more than the memory does.
const SMALL_SLOTS: usize = 1 << 14;

/// Open addressing. A slot has the top half of a hash above a number plus one, and so can be moved without its key.
pub(super) struct Index {
    slots: Vec<u64>,
    len: usize,
    /// The length at which it grows.
    max_len: usize,
    shift: u32,
}

impl Index {
    pub(super) fn new() -> Self {
        Self::with_slots(MIN_SLOTS)
    }

    fn with_slots(slots: usize) -> Self {
        let max_len = if slots < SMALL_SLOTS { slots / 8 } else { slots / 2 };
        Self { slots: vec![0; slots], len: 0, max_len, shift: u64::BITS - slots.ilog2() }
    }

    pub(super) fn size(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    /// Loads the first slots of some hashes, all at once. Looked up one by one, each would wait for memory in turn.
    pub(super) fn prefetch(&self, hashes: &[u64]) {
        if self.slots.len() > SMALL_SLOTS {
            std::hint::black_box(
                hashes.iter().fold(0, |all, hash| all ^ self.slots[(hash >> self.shift) as usize]),
            );
        }
    }

    /// The number of the key that `is_key`. Without one, a key with the next number is added, and `None` returned.
    #[inline(always)]
    pub(super) fn find_or_add(
        &mut self,
        hash: u64,
        is_key: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let mut at = (hash >> self.shift) as usize;
        loop {
            let slot = self.slots[at];
            if slot == 0 {
                break;
            }
            let number = slot as u32 as usize - 1;
            if (slot ^ hash) >> 32 == 0 && is_key(number) {
                return Some(number);
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
        self.len += 1;
        self.slots[at] = hash >> 32 << 32 | self.len as u64;
        if self.len > self.max_len {
            self.grow();
        }
        None
    }

    #[cold]
    fn grow(&mut self) {
        let factor = if self.slots.len() < 1 << 18 { 4 } else { 2 };
        let mut larger = Self { len: self.len, ..Self::with_slots(self.slots.len() * factor) };
        for &slot in self.slots.iter().filter(|slot| **slot != 0) {
            let mut at = (slot >> larger.shift) as usize;
            while larger.slots[at] != 0 {
                at = (at + 1) & (larger.slots.len() - 1);
            }
            larger.slots[at] = slot;
        }
        *self = larger;
    }
}
