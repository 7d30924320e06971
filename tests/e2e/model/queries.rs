//! Queries, each with the rows that it must give.

use std::collections::BTreeMap;

use super::dice::Dice;
use super::filters::Filter;
use super::table::{Column, NO_STRUCT, Row, list};
use super::values::{Kind, Value};

pub struct Query {
    pub sql: String,
    /// In any order, with `|` between values.
    pub rows: Vec<String>,
}

fn line(values: impl IntoIterator<Item = Value>) -> String {
    Vec::from_iter(values.into_iter().map(|value| value.unwrap_or("NULL".into()))).join("|")
}

fn lines(columns: &[Column], rows: &[Row]) -> Vec<String> {
    rows.iter().map(|row| line(columns.iter().map(|column| column.of(row)))).collect()
}

pub fn paths(columns: &[Column]) -> String {
    list(columns, |column| column.path.clone())
}

/// How many more times each row is in `after` than in `before`.
pub fn difference(columns: &[Column], before: &[Row], after: &[Row]) -> Vec<(String, isize)> {
    let mut counts = BTreeMap::<_, isize>::new();
    for (rows, sign) in [(before, -1), (after, 1)] {
        for (line, row) in lines(columns, rows).into_iter().zip(rows) {
            *counts.entry((line, row.contains_key(&NO_STRUCT))).or_default() += sign;
        }
    }
    counts.into_iter().map(|((line, _), count)| (line, count)).collect()
}

impl Query {
    /// Every row of `source`.
    pub fn whole(source: &str, columns: &[Column], rows: &[Row]) -> Self {
        Self { sql: format!("SELECT {} FROM {source}", paths(columns)), rows: lines(columns, rows) }
    }

    /// Rows under a random filter, or one of the questions about them that metadata and limits can shorten.
    pub fn random(dice: &mut Dice, source: &str, columns: &[Column], rows: &[Row]) -> Self {
        let (form, filter) = (dice.below(8), Filter::random(dice, columns));
        let (source, rows) = if form < 3 && dice.one_in(3) {
            (source.to_owned(), rows.to_vec())
        } else {
            (format!("{source} WHERE {}", filter.sql), filter.kept(rows))
        };
        let column = dice.pick(columns);
        let (path, kind) = (&column.path, column.kind);
        let mut values: Vec<String> = rows.iter().filter_map(|row| column.of(row)).collect();
        values.sort_by(|left, right| kind.compare(left, right));
        // Equal floats may differ in their text.
        let has_order = !kind.is_float() && kind != Kind::Uuid;
        match form {
            0 if has_order => {
                let counts = [rows.len(), values.len()].map(|count| Some(count.to_string()));
                let ends = [values.first().cloned(), values.last().cloned()];
                Self {
                    sql: format!(
                        "SELECT count(*), count({path}), min({path}), max({path}) FROM {source}"
                    ),
                    rows: vec![line([counts, ends].concat())],
                }
            }
            1 if has_order => {
                let direction = dice.pick(["ASC", "DESC"]);
                if direction == "DESC" {
                    values.reverse();
                }
                values.resize(rows.len(), "NULL".into());
                values.truncate(3);
                let sql = format!(
                    "SELECT {path} FROM {source} ORDER BY 1 {direction} NULLS LAST LIMIT 3"
                );
                Self { sql, rows: values }
            }
            2 => {
                let limit = dice.pick([1, 4, 1000]);
                Self {
                    sql: format!("SELECT count(*) FROM (SELECT 1 FROM {source} LIMIT {limit})"),
                    rows: vec![rows.len().min(limit).to_string()],
                }
            }
            _ => Self::whole(&source, &dice.some(columns.len(), columns.to_vec()), &rows),
        }
    }
}
