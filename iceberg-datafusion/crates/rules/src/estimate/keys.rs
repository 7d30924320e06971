//! How selective a join's keys are.

use super::Values;

/// The share of matching pairs assumed to pass a join's other conditions.
pub(crate) const RESIDUAL_SELECTIVITY: f64 = 0.5;

/// People write anti joins because they expect some rows to lack a match.
const MIN_UNMATCHED_SHARE: f64 = 0.2;

/// The number of values that two joined columns draw from together.
///
/// Without counts, one column is taken to reference the other, so the smaller bound holds for
/// both. It is stretched over both ranges, as a filter or pruning may have narrowed its own.
fn shared_values(a: &Values, b: &Values) -> f64 {
    let stretched = |own: &Values, other: &Values| match (own.range, other.range) {
        (Some(own_range), Some(other)) if own_range.step > 0.0 => {
            own.distinct * own_range.spanning(other).width() / own_range.width()
        }
        _ => own.distinct,
    };
    let counted = |values: &Values| if values.counted { values.distinct } else { 1.0 };
    stretched(a, b).min(stretched(b, a)).max(counted(a)).max(counted(b))
}

/// The same for a filtered `dimension` of so many rows, if `facts` refer to a small part of its range, as sales do to
/// a calendar. People filter for rows that have facts, so those that are left are taken to lie within that part.
fn values_in_part(dimension: &Values, rows: f64, facts: &Values) -> Option<f64> {
    let (whole, part) = (dimension.range?, facts.range?);
    let applies = dimension.counted && whole.step > 0.0 && part.width() * 4.0 < whole.width();
    let is_referred_to = facts.source_rows > facts.distinct * 4.0;
    (applies && is_referred_to).then(|| rows.min(dimension.distinct).max(facts.distinct))
}

/// The number by which the keys divide the rows of a cross join.
///
/// The parts of a `composite` key, which each side takes from one table, are not independent:
/// together they identify a row of the smaller table.
pub(crate) fn key_combinations(keys: &[(Values, Values)], rows: [f64; 2], composite: bool) -> f64 {
    let each = keys.iter().map(|(a, b)| {
        let in_part = values_in_part(a, rows[0], b).or_else(|| values_in_part(b, rows[1], a));
        in_part.unwrap_or_else(|| shared_values(a, b))
    });
    let independent: f64 = each.clone().product();
    if !composite {
        return independent;
    }
    let table_rows = keys.iter().map(|(a, b)| a.source_rows.min(b.source_rows));
    independent.min(each.chain(table_rows).fold(1.0, f64::max))
}

/// The share of the first side's rows that find a match among `other_rows` of the second.
pub(crate) fn matched_share(keys: &[(Values, Values)], other_rows: f64) -> f64 {
    let share = |(own, other): &(Values, Values)| {
        other_rows.min(other.distinct) / shared_values(own, other).max(other.distinct)
    };
    keys.iter().map(share).fold(1.0, f64::min)
}

/// The share of rows that an anti join keeps, given the share that a semi join would.
pub(crate) fn unmatched_share(matched: f64) -> f64 {
    (1.0 - matched).max(MIN_UNMATCHED_SHARE)
}
