//! Random conditions, each with its meaning in SQL's three-valued logic.

use std::cmp::Ordering;

use super::dice::Dice;
use super::table::{Column, Row, list};
use super::values::{Kind, Value};

type Test = Box<dyn Fn(&Row) -> Option<bool>>;
type Comparison = (&'static str, fn(Ordering) -> bool);

const COMPARISONS: [Comparison; 6] = [
    ("=", Ordering::is_eq),
    ("<>", Ordering::is_ne),
    ("<", Ordering::is_lt),
    ("<=", Ordering::is_le),
    (">", Ordering::is_gt),
    (">=", Ordering::is_ge),
];

pub struct Filter {
    pub sql: String,
    test: Test,
    /// Whether it compares floats, which Spark's file pruning and its SQL order differently.
    pub compares_floats: bool,
}

impl Filter {
    pub fn random(dice: &mut Dice, columns: &[Column]) -> Self {
        // Tests of one column are what a simplifier combines.
        let columns =
            if dice.one_in(3) { std::slice::from_ref(dice.pick(columns)) } else { columns };
        let part = |dice: &mut Dice| Self::random(dice, columns);
        match dice.below(20) {
            0..3 => part(dice).joined("AND", false, part(dice)),
            3..5 => part(dice).joined("OR", true, part(dice)),
            5 | 6 => part(dice).wrapped("NOT ", "", |outcome| outcome.map(|holds| !holds)),
            7 => part(dice).wrapped("", " IS NOT TRUE", |outcome| Some(outcome != Some(true))),
            _ => {
                let column = dice.pick(columns).clone();
                Self::on(dice, column)
            }
        }
    }

    /// A filter that keeps some of `rows` and not most, if a few tries find one.
    pub fn narrow(dice: &mut Dice, columns: &[Column], rows: &[Row]) -> Self {
        let mut filter = Self::random(dice, columns);
        for _ in 0..2 {
            if !(1..=rows.len() / 2).contains(&filter.kept(rows).len()) {
                filter = Self::random(dice, columns);
            }
        }
        filter
    }

    pub fn keeps(&self, row: &Row) -> bool {
        (self.test)(row) == Some(true)
    }

    pub fn kept(&self, rows: &[Row]) -> Vec<Row> {
        rows.iter().filter(|row| self.keeps(row)).cloned().collect()
    }

    fn joined(self, word: &str, decisive: bool, other: Self) -> Self {
        Self {
            sql: format!("({}) {word} ({})", self.sql, other.sql),
            compares_floats: self.compares_floats || other.compares_floats,
            test: Box::new(move |row| decide(decisive, [(self.test)(row), (other.test)(row)])),
        }
    }

    fn wrapped(self, before: &str, after: &str, map: fn(Option<bool>) -> Option<bool>) -> Self {
        Self {
            sql: format!("{before}({}){after}", self.sql),
            compares_floats: self.compares_floats,
            test: Box::new(move |row| map((self.test)(row))),
        }
    }

    fn on(dice: &mut Dice, column: Column) -> Self {
        let (path, kind) = (column.path.clone(), column.kind);
        let filter = |sql: String, test: Box<dyn Fn(Value) -> Option<bool>>| Self {
            sql,
            test: Box::new(move |row| test(column.of(row))),
            compares_floats: kind.is_float(),
        };
        let other = if dice.one_in(4) { kind.relative(dice) } else { kind };
        let value = other.value(dice);
        let literal = other.literal(Some(&value));
        let negated = dice.one_in(3);
        let not = if negated { "NOT " } else { "" };
        match (dice.below(12), kind) {
            (0, _) => filter(
                format!("{path} IS {not}NULL"),
                Box::new(move |own| Some(own.is_none() != negated)),
            ),
            (1 | 2, _) => {
                let count = dice.pick([1, 2, 3, 6]);
                let values: Vec<Value> =
                    (0..count).map(|_| (!dice.one_in(12)).then(|| other.value(dice))).collect();
                let literals = list(&values, |value| other.literal(value.as_deref()));
                filter(
                    format!("{path} {not}IN ({literals})"),
                    Box::new(move |own| {
                        let own = own?;
                        let equal = values
                            .iter()
                            .map(|value| Some(kind.compare(&own, value.as_ref()?).is_eq()));
                        Some(decide(true, equal)? != negated)
                    }),
                )
            }
            (3, _) => {
                let high = other.value(dice);
                filter(
                    format!("{path} {not}BETWEEN {literal} AND {}", other.literal(Some(&high))),
                    Box::new(move |own| {
                        let [low, high] =
                            [&value, &high].map(|end| Some(kind.compare(own.as_ref()?, end)));
                        Some((low?.is_ge() && high?.is_le()) != negated)
                    }),
                )
            }
            (4, _) => filter(
                format!("{path} IS {not}DISTINCT FROM {literal}"),
                Box::new(move |own| {
                    Some(own.is_some_and(|own| kind.compare(&own, &value).is_eq()) == negated)
                }),
            ),
            (5 | 6, Kind::Text) => {
                let prefix = dice.pick(["a", "ab", "abc", "日本", "abcdefghijklmnopq"]);
                filter(
                    format!("{path} {not}LIKE '{prefix}%'"),
                    Box::new(move |own| Some(own?.starts_with(prefix) != negated)),
                )
            }
            (5 | 6, Kind::Float | Kind::Double) => filter(
                format!("{not}isnan({path})"),
                Box::new(move |own| Some((own? == "NaN") != negated)),
            ),
            (5, Kind::Int | Kind::Long) => filter(
                format!("{path} % 3 = 1"),
                Box::new(move |own| Some(own?.parse::<i64>().unwrap() % 3 == 1)),
            ),
            _ => {
                let (sign, holds) = dice.pick(COMPARISONS);
                filter(
                    format!("{path} {sign} {literal}"),
                    Box::new(move |own| Some(holds(kind.compare(&own?, &value)))),
                )
            }
        }
    }
}

/// OR if `decisive` is true, and AND if it is false.
fn decide(decisive: bool, parts: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let parts = Vec::from_iter(parts);
    if parts.contains(&Some(decisive)) {
        return Some(decisive);
    }
    (!parts.contains(&None)).then_some(!decisive)
}
