//! Sums up the values of a join key as a condition that can rule out files.

use std::collections::HashSet;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Expr, lit};
use itertools::Itertools;

/// Each range costs two comparisons for every row that is read.
const MAX_RANGES: usize = 16;

/// The values that some rows have for a key.
#[derive(Clone)]
pub(super) struct KeyValues {
    /// Those other than NULL, unless they are too many.
    listed: Option<Vec<ScalarValue>>,
    /// Closed ranges that cover them, in order.
    ranges: Vec<[ScalarValue; 2]>,
    pub(super) has_null: bool,
}

impl KeyValues {
    pub(super) fn least(&self) -> Option<&ScalarValue> {
        self.ranges.first().map(|[least, _]| least)
    }

    /// The type must keep their order.
    pub(super) fn cast_to(&self, data_type: &DataType) -> Option<Self> {
        let cast = |value: &ScalarValue| value.cast_to(data_type).ok();
        let listed =
            self.listed.as_ref().map(|listed| listed.iter().map(cast).collect::<Option<_>>());
        let ranges = self.ranges.iter().map(|[least, most]| Some([cast(least)?, cast(most)?]));
        Some(Self {
            listed: listed.map_or(Some(None), |listed| listed.map(Some))?,
            ranges: ranges.collect::<Option<_>>()?,
            has_null: self.has_null,
        })
    }

    /// Holds at least where `key` equals one of them.
    pub(super) fn condition(self, key: Expr) -> Expr {
        match self.listed {
            Some(listed) if listed.is_empty() => lit(false),
            Some(listed) => key.in_list(listed.into_iter().map(lit).collect(), false),
            None => {
                let within = |[least, most]: [_; 2]| key.clone().between(lit(least), lit(most));
                self.ranges.into_iter().map(within).reduce(Expr::or).unwrap_or(lit(false))
            }
        }
    }
}

/// Gathers [`KeyValues`] from one batch after another.
pub(super) struct Tally {
    listed: Option<HashSet<ScalarValue>>,
    extent: Extent,
    has_null: bool,
}

enum Extent {
    /// Of a type that is stored as a whole number.
    Clusters(Clusters, DataType),
    Range(MinAccumulator, MaxAccumulator),
}

impl Tally {
    pub(super) fn new(data_type: &DataType) -> Result<Self> {
        use DataType::{Date32, Int32, Int64, Timestamp};
        let extent = match data_type {
            Int32 | Int64 | Date32 | Timestamp(..) => {
                Extent::Clusters(Clusters::default(), data_type.clone())
            }
            _ => Extent::Range(
                MinAccumulator::try_new(data_type)?,
                MaxAccumulator::try_new(data_type)?,
            ),
        };
        Ok(Self { listed: Some(HashSet::new()), extent, has_null: false })
    }

    pub(super) fn add(&mut self, values: &ArrayRef, max_listed: usize) -> Result<()> {
        match &mut self.extent {
            Extent::Clusters(clusters, _) => {
                let numbers = cast(values, &DataType::Int64)?;
                numbers
                    .as_primitive::<Int64Type>()
                    .iter()
                    .flatten()
                    .for_each(|it| clusters.add(it));
            }
            Extent::Range(least, most) => {
                least.update_batch(std::slice::from_ref(values))?;
                most.update_batch(std::slice::from_ref(values))?;
            }
        }
        self.has_null |= values.logical_null_count() > 0;
        if let Some(listed) = &mut self.listed {
            for row in (0..values.len()).filter(|row| values.is_valid(*row)) {
                listed.insert(ScalarValue::try_from_array(values, row)?);
            }
        }
        self.listed.take_if(|listed| listed.len() > max_listed);
        Ok(())
    }

    pub(super) fn finish(self) -> Result<KeyValues> {
        let ranges = match self.extent {
            Extent::Clusters(clusters, data_type) => {
                let typed = |number: i64| ScalarValue::from(number).cast_to(&data_type);
                let ranges =
                    clusters.ranges().map(|[least, most]| Ok([typed(least)?, typed(most)?]));
                ranges.collect::<Result<_>>()?
            }
            Extent::Range(mut least, mut most) => vec![[least.evaluate()?, most.evaluate()?]],
        };
        Ok(KeyValues { listed: self.listed.map(Vec::from_iter), ranges, has_null: self.has_null })
    }
}

/// Where numbers lie. One range would span the whole table when, say, its oldest rows go and new ones come.
#[derive(Default)]
struct Clusters {
    /// Numbers share a bucket if they differ only in this many low bits.
    shift: u32,
    /// The least and the greatest number of each bucket that has any, in order.
    buckets: Vec<[i64; 2]>,
}

impl Clusters {
    fn add(&mut self, number: i64) {
        let Self { shift, buckets } = self;
        match buckets.binary_search_by_key(&(number >> *shift), |[least, _]| least >> *shift) {
            Ok(at) => buckets[at] = [buckets[at][0].min(number), buckets[at][1].max(number)],
            Err(at) => buckets.insert(at, [number; 2]),
        }
        while buckets.len() > MAX_RANGES {
            *shift += 1;
            *buckets = joined(std::mem::take(buckets), *shift, 0).collect();
        }
    }

    fn ranges(self) -> impl Iterator<Item = [i64; 2]> {
        joined(self.buckets, self.shift, 1)
    }
}

/// Makes one range of those that are at most `distance` buckets apart.
fn joined(ranges: Vec<[i64; 2]>, shift: u32, distance: u64) -> impl Iterator<Item = [i64; 2]> {
    ranges.into_iter().coalesce(move |low, high| {
        let is_near = (low[1] >> shift).abs_diff(high[0] >> shift) <= distance;
        if is_near { Ok([low[0], high[1]]) } else { Err((low, high)) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(numbers: impl IntoIterator<Item = i64>) -> Vec<[i64; 2]> {
        let mut clusters = Clusters::default();
        numbers.into_iter().for_each(|number| clusters.add(number));
        clusters.ranges().collect()
    }

    #[test]
    fn distant_clusters_have_a_range_each() {
        let numbers =
            (5_000_000..5_002_000).rev().interleave(-900..700).chain([i64::MAX, i64::MIN]);
        assert_eq!(
            ranges(numbers),
            [[i64::MIN; 2], [-900, 699], [5_000_000, 5_001_999], [i64::MAX; 2]]
        );
    }

    #[test]
    fn scattered_numbers_are_all_covered_by_few_ranges() {
        for bits in 0..64 {
            let number = |at: i64| at.wrapping_mul(0x5851_f42d_4c95_7f2d) >> bits >> (at % 40);
            let found = ranges((0..500).map(number));
            let is_covered = |it| found.iter().any(|[least, most]| (*least..=*most).contains(&it));
            assert!(found.len() <= MAX_RANGES && (0..500).map(number).all(is_covered), "{found:?}");
        }
    }
}
