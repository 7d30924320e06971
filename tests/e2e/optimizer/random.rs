//! Seeded random queries. `ICESQL_RANDOM_QUERIES` sets how many run under each configuration.

use iceberg_datafusion::datafusion::prelude::SessionConfig;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{Engines, run};

struct Generator {
    random: StdRng,
    aliases: usize,
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("t{}", self.aliases)
    }

    fn table(&mut self) -> &'static str {
        if self.random.random_bool(0.01) {
            "empty"
        } else {
            self.pick(&["tiny", "small", "small", "medium", "medium", "large"])
        }
    }

    /// Something with the columns of a table.
    fn relation(&mut self) -> String {
        let (table, other) = (self.table(), self.table());
        let rest = "max(n) AS n, min(far) AS far, max(s) AS s, sum(d * d - 1) AS d";
        match self.random.random_range(0..14) {
            0 | 1 => format!("(SELECT k AS id, count(*) AS k, {rest} FROM {table} GROUP BY k)"),
            2 => format!("(SELECT id, k, {rest} FROM {table} GROUP BY ROLLUP (k, id))"),
            3 => format!("(SELECT * FROM {table} ORDER BY id DESC LIMIT 30)"),
            4 => {
                format!("(SELECT * FROM {table} UNION ALL SELECT k, id, n, far, s, d FROM {other})")
            }
            5 => format!(
                "(SELECT id, count(*) OVER (PARTITION BY k) AS k, n, far, s, d FROM {table})"
            ),
            _ => table.to_owned(),
        }
    }

    fn keys(&mut self, a: &str, b: &str) -> String {
        let (left, right) = self.pick(&[
            ("id", "id"),
            ("id", "id"),
            ("id", "k"),
            ("k", "id"),
            ("k", "id"),
            ("n", "id"),
            ("id", "n"),
            ("k", "k"),
            ("n", "n"),
            ("far", "far"),
            ("s", "s"),
            ("d", "d"),
        ]);
        let equals = if self.random.random_bool(0.05) { "IS NOT DISTINCT FROM" } else { "=" };
        format!("({a}.{left} {equals} {b}.{right})")
    }

    fn join_condition(&mut self, earlier: &[String], new: &str) -> String {
        let (a, b) = (self.pick(earlier), self.pick(earlier));
        let keys = self.keys(&a, new);
        match self.random.random_range(0..12) {
            0 => format!("{keys} AND {}", self.keys(&b, new)),
            1 => format!("{keys} AND {b}.k <> {new}.k"),
            2 => format!("{keys} AND ({b}.n < {new}.n OR {a}.s LIKE '%1')"),
            3 => format!("{keys} AND {b}.k + {new}.k > 20"),
            _ => keys,
        }
    }

    fn filter(&mut self, aliases: &[String]) -> String {
        let (a, inner, bound) =
            (self.pick(aliases), self.alias(), self.random.random_range(10..60));
        let (not, relation) = (self.pick(&["", "NOT"]), self.relation());
        let correlation = self.join_condition(aliases, &inner);
        let exists = format!(
            "EXISTS (SELECT 1 FROM {relation} {inner} WHERE {correlation} AND {inner}.id < {bound})"
        );
        match self.random.random_range(0..11) {
            0 => format!("{a}.id < {bound}"),
            1 => format!("{a}.n > 5 AND {a}.k % 3 <> 1 AND {a}.s NOT LIKE '%3%'"),
            2 => format!("({a}.n IS NULL OR {a}.k IN (1, 3, 5, 7, 11, 13, 17, 19))"),
            3..=5 => format!("{not} {exists}"),
            6 => format!("({a}.k < 9 OR {exists})"),
            7 | 8 => {
                let (outer, column) = (self.pick(&["id", "k", "n"]), self.pick(&["id", "k", "n"]));
                format!(
                    "{a}.{outer} {not} IN (SELECT {column} FROM {relation} {inner} WHERE k < {bound})"
                )
            }
            9 => {
                format!("{a}.n <= (SELECT max(n) FROM {relation} {inner} WHERE {inner}.k = {a}.k)")
            }
            _ => format!("{a}.k >= (SELECT min(k) + 2 FROM {relation} {inner})"),
        }
    }

    fn query(&mut self) -> String {
        let mut aliases = vec![self.alias()];
        let mut from = format!("{} {}", self.relation(), aliases[0]);
        for _ in 0..self.random.random_range(1..5) {
            let kind = if self.random.random_bool(0.25) {
                self.pick(&["LEFT", "RIGHT", "FULL"])
            } else {
                "INNER"
            };
            let (relation, alias) = (self.relation(), self.alias());
            from += &format!(
                " {kind} JOIN {relation} {alias} ON {}",
                self.join_condition(&aliases, &alias)
            );
            aliases.push(alias);
        }
        let filters: Vec<_> =
            (0..self.random.random_range(0..3)).map(|_| self.filter(&aliases)).collect();
        let filter =
            filters.iter().fold("true".to_owned(), |all, next| format!("{all} AND {next}"));
        let (a, b, c) = (self.pick(&aliases), self.pick(&aliases), self.pick(&aliases));
        match self.random.random_range(0..5) {
            0 => format!(
                "SELECT {a}.k AS a, {b}.n AS b FROM {from} WHERE {filter} ORDER BY 1 DESC, 2 LIMIT 7"
            ),
            1 => format!("SELECT count(*) FROM {from} WHERE {filter}"),
            2 => format!(
                "SELECT {a}.k, count({b}.n), sum({b}.d * (1 - {c}.d)) FROM {from} WHERE {filter} GROUP BY 1"
            ),
            3 => format!(
                "SELECT {a}.s, {b}.n, count(*), max({c}.id) FROM {from} WHERE {filter} GROUP BY 1, 2"
            ),
            _ => format!(
                "SELECT {a}.id AS a, {b}.id AS b, {c}.s AS c, {a}.d + {c}.k AS e FROM {from} WHERE {filter}"
            ),
        }
    }
}

async fn random_queries_agree(config: SessionConfig, first_seed: u64) {
    let count = std::env::var("ICESQL_RANDOM_QUERIES").map_or(20, |count| count.parse().unwrap());
    let engines = Engines::new(config).await;
    let mut with_rows = 0;
    for seed in first_seed..first_seed + count {
        let sql = Generator { random: StdRng::seed_from_u64(seed), aliases: 0 }.query();
        // DataFusion cannot plan every correlation.
        let Ok((expected, _)) = run(&engines.reference, &sql).await else { continue };
        let actual =
            run(&engines.with_rules, &sql).await.unwrap_or_else(|error| panic!("{sql}: {error}")).0;
        assert!(
            actual == expected,
            "seed {seed}: {} rows for {}: {sql}",
            actual.len(),
            expected.len()
        );
        with_rows += u64::from(!expected.is_empty() && expected != ["0"]);
    }
    assert!(with_rows * 3 > count, "only {with_rows} of {count} queries returned rows");
}

#[tokio::test]
async fn with_shared_hash_tables() {
    random_queries_agree(SessionConfig::new().with_target_partitions(2).with_batch_size(64), 0)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_repartitioned_joins() {
    let config = SessionConfig::new().with_target_partitions(3).with_batch_size(32);
    random_queries_agree(
        config.set_usize("datafusion.optimizer.hash_join_single_partition_threshold", 0),
        1 << 32,
    )
    .await;
}
