//! Random choices.

use rand::rngs::StdRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{Rng, SeedableRng};

pub struct Dice {
    random: StdRng,
    /// Whether to keep to tables that Spark can read and write.
    pub for_spark: bool,
}

impl Dice {
    pub fn new(seed: u64, for_spark: bool) -> Self {
        Self { random: StdRng::seed_from_u64(seed), for_spark }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.random.random_range(0..limit)
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// One of some choices, if there are any.
    pub fn any<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        choices.into_iter().choose(&mut self.random)
    }

    pub fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> T {
        self.any(choices).unwrap()
    }

    /// From one to `most` different choices, in any order.
    pub fn some<T>(&mut self, most: usize, choices: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut choices = Vec::from_iter(choices);
        choices.shuffle(&mut self.random);
        choices.truncate(1 + self.below(most));
        choices
    }
}
