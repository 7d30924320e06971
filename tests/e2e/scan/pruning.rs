//! Random tables and filters give the same rows as a table in memory, which prunes nothing.

use iceberg_datafusion::datafusion::datasource::MemTable;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;

struct Kind {
    ty: &'static str,
    values: &'static [&'static str],
    transforms: &'static [&'static str],
    /// Expressions of the column `#`, each with literals that are not of the column's type.
    casts: &'static [(&'static str, &'static [&'static str])],
}

const TIMES: &[&str] = &[
    "'1969-12-31 23:59:59.999999'",
    "'1970-01-01 00:00:00'",
    "'1969-01-01 01:00:00'",
    "'2024-02-29 23:30:00'",
    "'2024-03-01 00:00:00'",
];
const DATES: &[&str] =
    &["DATE '1969-12-31'", "DATE '1970-01-01'", "DATE '2024-02-29'", "DATE '2024-03-01'"];
const ODD_TIMES: &[&str] = &[
    "TIMESTAMP '2024-02-29 12:00:00'",
    "TIMESTAMP '1969-12-31 00:00:00'",
    "CAST('1969-12-31 23:59:59.9999995' AS TIMESTAMP(9))",
];
const PERIODS: &[&str] = &["#", "bucket(2, #)", "years(#)", "months(#)", "days(#)", "hours(#)"];
const NUMBERS: &[&str] = &["#", "bucket(3, #)", "truncate(10, #)"];

const KINDS: &[Kind] = &[
    Kind {
        ty: "INT",
        values: &["-11", "-1", "0", "9", "10", "34"],
        transforms: NUMBERS,
        casts: &[("#", &["9.5", "-0.5", "3000000000"]), ("CAST(# AS STRING)", &["'10'", "'9'"])],
    },
    Kind {
        ty: "DECIMAL(9, 2)",
        values: &["-1.28", "10.00", "10.50", "10.65"],
        transforms: NUMBERS,
        casts: &[("#", &["10", "10.505"]), ("CAST(# AS BIGINT)", &["10", "-1"])],
    },
    Kind {
        ty: "DOUBLE",
        values: &["'NaN'", "'-0.0'", "0", "1.5", "'-inf'"],
        transforms: &["#"],
        casts: &[("isnan(#)", &["true"]), ("#", &["5"])],
    },
    Kind {
        ty: "FLOAT",
        values: &["'NaN'", "0.1", "2"],
        transforms: &["#"],
        casts: &[("CAST(# AS DOUBLE)", &["0.1", "2"])],
    },
    Kind {
        ty: "STRING",
        values: &["''", "'a'", "'ab'", "'abc'", "'a%'", "'日本語'", "'abcdefghijklmnopqrstuvwxyz'"],
        transforms: &["#", "bucket(2, #)", "truncate(2, #)"],
        casts: &[
            ("(# LIKE 'ab%')", &["true", "false"]),
            ("(# LIKE 'a_c%')", &["true", "false"]),
            ("(# LIKE 'a\\%')", &["true"]),
            ("(# ILIKE 'A%')", &["true"]),
        ],
    },
    Kind {
        ty: "BOOLEAN",
        values: &["true", "false"],
        transforms: &["#"],
        casts: &[("(# IS NOT TRUE)", &["true", "false"])],
    },
    Kind {
        ty: "DATE",
        values: DATES,
        transforms: PERIODS.split_at(5).0,
        casts: &[("#", ODD_TIMES.split_at(2).0)],
    },
    Kind {
        ty: "TIMESTAMP",
        values: TIMES,
        transforms: PERIODS,
        casts: &[("CAST(# AS DATE)", DATES), ("#", ODD_TIMES)],
    },
    Kind {
        ty: "TIMESTAMPTZ",
        values: TIMES,
        transforms: PERIODS,
        casts: &[("CAST(# AS DATE)", DATES), ("CAST(# AT TIME ZONE 'Asia/Tokyo' AS DATE)", DATES)],
    },
];

impl Kind {
    fn literal(&self, rng: &mut StdRng, nulls: f64) -> String {
        format!(
            "CAST({} AS {})",
            if rng.random_bool(nulls) { "NULL" } else { self.values.choose(rng).unwrap() },
            self.ty
        )
    }
}

fn filter(rng: &mut StdRng, kinds: &[&Kind], depth: u32) -> String {
    if depth > 0 && rng.random_bool(0.5) {
        let (left, right) = (filter(rng, kinds, depth - 1), filter(rng, kinds, depth - 1));
        let forms = [
            format!("({left} AND {right})"),
            format!("({left} OR {right})"),
            format!("(NOT {left})"),
            format!("({left} IS NOT TRUE)"),
        ];
        return forms.choose(rng).unwrap().clone();
    }
    let position = rng.random_range(0..kinds.len());
    let (kind, column) = (kinds[position], format!("c{position}"));
    let operator = *["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"].choose(rng).unwrap();
    let not = if rng.random() { "NOT" } else { "" };
    match rng.random_range(0..7) {
        0 => format!("({column} IS {not} NULL)"),
        1 => format!(
            "({column} {not} IN ({}))",
            (0..rng.random_range(1..6))
                .map(|_| kind.literal(rng, 0.1))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        2 => format!(
            "({column} {not} BETWEEN {} AND {})",
            kind.literal(rng, 0.0),
            kind.literal(rng, 0.0)
        ),
        3 | 4 => {
            let (expression, literals) = kind.casts.choose(rng).unwrap();
            format!(
                "({} {operator} {})",
                expression.replace('#', &column),
                literals.choose(rng).unwrap()
            )
        }
        _ => format!("({column} {operator} {})", kind.literal(rng, 0.05)),
    }
}

#[tokio::test]
async fn pruning_never_changes_the_rows() {
    let warehouse = Warehouse::default();
    for seed in 0..KINDS.len() as u64 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let kinds = [&KINDS[seed as usize], KINDS.choose(rng).unwrap()];
        let [first, second] = [0, 1]
            .map(|at| kinds[at].transforms.choose(rng).unwrap().replace('#', &format!("c{at}")));
        let metrics = ["full", "truncate(2)", "counts", "none"].choose(rng).unwrap();
        warehouse
            .run(&format!(
                "CREATE TABLE t{seed} (id INT, c0 {}, c1 {}) PARTITIONED BY ({first})
                TBLPROPERTIES ('write.metadata.metrics.default' = '{metrics}')",
                kinds[0].ty, kinds[1].ty
            ))
            .await;
        for evolution in [
            format!("ADD PARTITION FIELD {second}"),
            format!("DROP PARTITION FIELD {first}"),
            format!("DROP PARTITION FIELD {second}"),
        ] {
            let rows = (0..5).map(|_| {
                format!(
                    "({}, {}, {})",
                    rng.random::<i32>(),
                    kinds[0].literal(rng, 0.2),
                    kinds[1].literal(rng, 0.2)
                )
            });
            warehouse
                .run(&format!(
                    "INSERT INTO t{seed} VALUES {}; ALTER TABLE t{seed} {evolution}",
                    rows.collect::<Vec<_>>().join(", ")
                ))
                .await;
        }
        let batches = warehouse
            .session()
            .query(&format!("SELECT * FROM t{seed}"))
            .await
            .unwrap()
            .collect()
            .await
            .unwrap();
        let plain = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
        warehouse
            .session()
            .context()
            .register_table(format!("plain{seed}"), Arc::new(plain))
            .unwrap();
        for _ in 0..12 {
            let filter = filter(rng, &kinds, 2);
            let ids = async |table| {
                warehouse
                    .run(&format!("SELECT id FROM {table}{seed} WHERE {filter} ORDER BY id"))
                    .await
            };
            assert_eq!(
                ids("t").await,
                ids("plain").await,
                "seed {seed}, partitioned by {first} and {second}: {filter}"
            );
        }
    }
}
