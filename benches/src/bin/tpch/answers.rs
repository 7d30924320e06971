//! Compares query results.

use benches::Result;

/// A result, each value as text.
pub(crate) type Rows = Vec<Vec<String>>;

/// How far a number with a fraction may be off, besides a cent for rounding.
#[derive(Clone, Copy)]
pub(crate) enum Tolerance {
    /// Engines differ only in where they turn to floating point.
    Engine,
    /// The published answers were computed with fewer digits.
    Published,
}

/// The answer that the TPC publishes, which it does for scale factor 1 alone.
pub(crate) fn published(number: u8, scale: f64) -> Option<Rows> {
    // In tpchgen's copy of answer 11, every key lacks its last two digits.
    let is_usable = scale == 1.0 && number != 11;
    let text = tpchgen::q_and_a::answers_sf1::answer(number.into()).filter(|_| is_usable)?;
    Some(text.trim().lines().skip(1).map(split_line).collect())
}

pub(crate) fn split_line(line: &str) -> Vec<String> {
    line.split('|').map(str::to_owned).collect()
}

/// The order of rows is not compared, as the queries leave that of ties open.
pub(crate) fn check(actual: &Rows, expected: &Rows, tolerance: Tolerance) -> Result<()> {
    if actual.len() != expected.len() {
        return Err(format!("{} rows instead of {}", actual.len(), expected.len()).into());
    }
    let same = |a: &[String], b: &[String]| {
        a.len() == b.len()
            && a.iter().zip(b).all(|(a, b)| same_value(a.trim(), b.trim(), tolerance))
    };
    match sorted(actual)
        .into_iter()
        .zip(sorted(expected))
        .find(|(actual, expected)| !same(actual, expected))
    {
        Some((actual, expected)) => {
            Err(format!("the row {actual:?} instead of {expected:?}").into())
        }
        None => Ok(()),
    }
}

/// Sorts by the values that all engines print alike, which identify a row in every query.
fn sorted(rows: &Rows) -> Vec<&Vec<String>> {
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_cached_key(|row| {
        row.iter().map(|it| it.trim()).filter(|it| !it.contains('.')).collect::<Vec<_>>()
    });
    rows
}

fn same_value(a: &str, b: &str, tolerance: Tolerance) -> bool {
    let relative = match tolerance {
        Tolerance::Engine => 1e-12,
        Tolerance::Published => 1e-6,
    };
    match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) if a.contains('.') || b.contains('.') => {
            (x - y).abs() <= 0.01 + relative * y.abs()
        }
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rounding_and_order_may_differ() {
        let agree = |a: &str, b: &str| {
            let rows = |text: &str| text.lines().map(split_line).collect();
            check(&rows(a), &rows(b), Tolerance::Engine).is_ok()
        };
        assert!(agree("a|25.522|7\nb|1.0|8", "b |1.00|8\na|25.52|7"));
        assert!(!agree("a|56586554400.73", "a|56586554401.73"));
        assert!(!agree("a|1478493", "a|1478494"));
        assert!(!agree("a|1", "b|1"));
        assert!(!agree("a|1\na|1", "a|1"));
        assert!(!agree("a|1|2", "a|1"));
    }
}
