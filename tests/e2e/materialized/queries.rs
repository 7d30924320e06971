//! Random queries, built of shapes that all take and give the columns `k, g, x, d, f`.

use crate::model::dice::Dice;

/// A name, and a query over the relations `$1` and `$2`.
type Shape = (&'static str, &'static str);

const ON_VIEW: &str = "view on view";

/// These are incremental anywhere in a query.
#[rustfmt::skip]
const STEPS: &[Shape] = &[
    ("filter", "SELECT * FROM $1 l WHERE x > 1 OR g IS NULL"),
    ("projection", "SELECT k % 4 AS k, upper(g) AS g, coalesce(x, 0) - 1 AS x, d, -f AS f FROM $1 l"),
    ("unnest", "SELECT k, g, unnest(CASE WHEN k > 5 THEN [] WHEN k > 1 THEN [x, x, 1] END) AS x, d, f FROM $1 l"),
    ("union all", "SELECT * FROM $1 l UNION ALL SELECT * FROM $2 r"),
    ("union", "SELECT * FROM $1 l UNION SELECT * FROM $2 r"),
    ("inner join", "SELECT l.k, r.g, l.x, r.d, l.f FROM $1 l JOIN $2 r ON l.k = r.k"),
    ("join on two keys", "SELECT l.k, l.g, r.x, r.d, l.f FROM $1 l JOIN $2 r ON l.g = r.g AND l.k + 1 = r.k"),
    ("join on nulls", "SELECT r.k, l.g, l.x, l.d, r.f FROM $1 l JOIN $2 r ON l.x IS NOT DISTINCT FROM r.x AND l.k < r.k"),
    ("left join", "SELECT l.k, r.g, r.x, l.d, r.f FROM $1 l LEFT JOIN $2 r ON l.k = r.k"),
    ("left join with a condition", "SELECT r.k, l.g, l.x, r.d, l.f FROM $1 l LEFT JOIN $2 r ON l.k = r.k AND l.x < r.x"),
    ("right join", "SELECT l.k, r.g, r.x, l.d, r.f FROM $1 l RIGHT JOIN $2 r ON l.x = r.k"),
    ("exists", "SELECT * FROM $1 l WHERE EXISTS (SELECT 1 FROM $2 r WHERE r.k = l.k AND r.x > 1)"),
    ("not exists", "SELECT * FROM $1 l WHERE NOT EXISTS (SELECT 1 FROM $2 r WHERE r.x = l.k)"),
    ("exists on nulls", "SELECT k, 'p' AS g, 1::INT AS x, 1::DECIMAL(9, 2) AS d, 1::DOUBLE AS f FROM $1 l WHERE EXISTS (SELECT 1 FROM $2 r WHERE r.k IS NOT DISTINCT FROM l.k)"),
    ("except all", "SELECT *, 1::INT AS x, 1::DECIMAL(9, 2) AS d, 1::DOUBLE AS f FROM (SELECT k, g FROM $1 l EXCEPT ALL SELECT k, g FROM $2 r)"),
    ("distinct", "SELECT DISTINCT k % 3 AS k, g, x % 2 AS x, CAST(NULL AS DECIMAL(9, 2)) AS d, f FROM $1 l"),
    ("count and sum", "SELECT count(*) AS k, g, sum(x) AS x, sum(d) AS d, CAST(count(f) AS DOUBLE) AS f FROM $1 l GROUP BY g"),
    ("min and max", "SELECT k, min(g) AS g, max(x) AS x, min(d) AS d, max(f) AS f FROM $1 l GROUP BY k"),
    ("having", "SELECT k, g, count(DISTINCT x) AS x, avg(d) AS d, min(f) AS f FROM $1 l GROUP BY k, g HAVING count(*) < 3"),
    ("hidden keys", "SELECT max(k) AS k, max(g) AS g, count(x) AS x, max(d) AS d, min(f) AS f FROM $1 l GROUP BY x"),
    ("no keys", "SELECT count(*) AS k, min(g) AS g, sum(x) AS x, sum(d) AS d, max(f) AS f FROM $1 l"),
    ("latest row", "SELECT * FROM $1 l QUALIFY row_number() OVER (PARTITION BY k ORDER BY x DESC, g, d, f) = 1"),
    ("top rows", "SELECT * FROM $1 l QUALIFY rank() OVER (PARTITION BY g ORDER BY x) <= 2"),
];

/// These are incremental at the end of a query.
#[rustfmt::skip]
const ENDS: &[Shape] = &[
    ("avg and float sums", "SELECT k, g, avg(x) AS mean, sum(f) AS f, avg(f) AS mean_f FROM $1 l GROUP BY k, g"),
    ("totals", "SELECT g, count(*) AS n, count(x) AS xs, sum(x) AS x, sum(d) FILTER (WHERE k > 2) AS d FROM $1 l GROUP BY g"),
    ("sums without counts", "SELECT k % 3 AS k, sum(x) AS x, sum(d) AS d FROM $1 l GROUP BY 1"),
    ("extremes", "SELECT g, count(*) AS n, min(x) AS low, max(d) AS high FROM $1 l GROUP BY g ORDER BY g"),
    ("sizes of groups", "SELECT count(*) AS n FROM $1 l GROUP BY g"),
    ("float keys", "SELECT f, count(*) AS n FROM $1 l GROUP BY f"),
    ("running sum", "SELECT k, g, sum(x) OVER (PARTITION BY g ORDER BY k) AS x FROM $1 l"),
    ("nested values", "SELECT named_struct('k', k, 'g', g) AS s, [x, k] AS l FROM $1 l"),
    ("one column", "SELECT g FROM $1 l"),
];

#[rustfmt::skip]
const IN_FULL: &[Shape] = &[
    ("full join", "SELECT l.k, r.g, l.x FROM $1 l FULL JOIN $2 r ON l.k = r.k"),
    ("limit", "SELECT k, x FROM $1 l ORDER BY k, x LIMIT 3"),
    ("rollup", "SELECT g, k, sum(x) AS x FROM $1 l GROUP BY ROLLUP (g, k)"),
    ("not in", "SELECT k, g FROM $1 l WHERE k NOT IN (SELECT x FROM $2 r WHERE k > 4)"),
];

pub fn incremental_shapes() -> impl Iterator<Item = &'static str> {
    STEPS.iter().chain(ENDS).map(|shape| shape.0).chain([ON_VIEW])
}

#[derive(Default)]
pub struct Query {
    pub text: String,
    pub shapes: Vec<&'static str>,
    pub sources: Vec<String>,
    pub is_incremental: bool,
    /// Whether it has the columns that shapes take.
    is_relation: bool,
}

impl Query {
    /// Successive numbers end in each shape in turn, so that a short run has them all.
    pub fn random(dice: &mut Dice, number: usize, views: &[(String, Self)]) -> Self {
        let at = number % (STEPS.len() + ENDS.len() + IN_FULL.len());
        let mut query = Self {
            is_relation: at < STEPS.len(),
            is_incremental: at < STEPS.len() + ENDS.len(),
            ..Self::default()
        };
        let last = STEPS.iter().chain(ENDS).chain(IN_FULL).nth(at).unwrap();
        query.text = query.fill(last, dice, views, 2);
        query
    }

    fn fill(
        &mut self,
        (name, text): &Shape,
        dice: &mut Dice,
        views: &[(String, Self)],
        depth: usize,
    ) -> String {
        self.shapes.push(name);
        let mut text = (*text).to_owned();
        for hole in ["$1", "$2"] {
            if !text.contains(hole) {
                continue;
            }
            let input = if dice.below(4) < depth {
                self.fill(dice.pick(STEPS), dice, views, depth - 1)
            } else {
                let view = dice
                    .any(views.iter().filter(|view| view.1.is_relation))
                    .filter(|_| dice.one_in(3));
                self.shapes.extend(view.map(|_| ON_VIEW));
                let source = view.map_or_else(|| dice.pick(["a", "b"]), |view| &view.0);
                self.sources.push(source.to_owned());
                format!("SELECT k, g, x, d, f FROM {source}")
            };
            text = text.replace(hole, &format!("({input})"));
        }
        text
    }
}
