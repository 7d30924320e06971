//! Filters on local times prune files, and keep the right rows where the clocks change.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;

/// A file for each hour of the day around each of these changes of the clocks.
async fn hourly(zone: &str, changes: [&str; 2]) -> Warehouse {
    let warehouse = Warehouse::default();
    warehouse
        .run(&format!(
            "CREATE TABLE t PARTITIONED BY (hour(at)) AS
            SELECT at, CAST(at AS TIMESTAMP) AS wall, CAST(at AS DATE) AS day
            FROM (
                SELECT to_timestamp(to_unixtime(change) + n * 1800) AS at
                FROM (VALUES ('{}'), ('{}')) c(change), generate_series(-8, 8) g(n)
                UNION ALL SELECT NULL
            );
            SET TIME ZONE '{zone}'",
            changes[0], changes[1]
        ))
        .await;
    warehouse
}

const OSLO: [&str; 2] = ["2025-03-30 01:00:00", "2025-10-26 01:00:00"];

#[tokio::test]
async fn filters_on_local_times_prune() {
    let warehouse = hourly("Europe/Oslo", OSLO).await;
    for (filter, files) in [
        ("CAST(at AS DATE) = '2025-03-29'", 2),
        ("to_date(at) IN ('2025-03-29', '2025-10-25')", 3),
        ("date_trunc('day', at) = '2025-10-25'", 1),
        ("date_trunc('hour', at) = '2025-03-30 05:00:00'", 1),
        ("date_trunc('month', wall) < '2025-04-01'", 9),
        ("at AT TIME ZONE 'Asia/Tokyo' >= '2025-10-26 13:00:00'", 2),
        ("wall AT TIME ZONE 'Asia/Tokyo' < '2025-03-29 13:00:00Z'", 1),
        ("extract(year FROM at) = 2024", 0),
        ("at < DATE '2025-03-30'", 2),
        ("day < TIMESTAMPTZ '2025-03-30 00:00:00'", 3),
    ] {
        let plan = warehouse.run(&format!("EXPLAIN SELECT * FROM t WHERE {filter}")).await.concat();
        assert!(plan.contains(&format!("files_after_column_pruning={files},")), "{filter}: {plan}");
    }
}

#[tokio::test]
async fn pruning_keeps_the_rows_where_the_clocks_change() {
    let times = [
        "CAST(at AS DATE)",
        "CAST(at AS TIMESTAMP)",
        "CAST(wall AS TIMESTAMPTZ)",
        "CAST(day AS TIMESTAMPTZ)",
        "date_trunc('hour', at)",
        "date_trunc('day', at)",
        "date_trunc('week', wall)",
        "date_trunc('hour', at AT TIME ZONE 'Europe/Oslo')",
        "(wall AT TIME ZONE 'Europe/Oslo')",
    ];
    let rng = &mut StdRng::seed_from_u64(1);
    for (zone, changes) in [
        ("Europe/Oslo", OSLO),
        ("America/Havana", ["2025-03-09 05:00:00", "2025-11-02 05:00:00"]),
        ("Australia/Lord_Howe", ["2025-04-05 15:00:00", "2025-10-04 15:30:00"]),
    ] {
        let warehouse = hourly(zone, changes).await;
        for time in times {
            let values = format!("SELECT DISTINCT {time} FROM t WHERE at IS NOT NULL ORDER BY 1");
            let values = warehouse.run(&values).await;
            for operator in ["=", "<>", "<", "<=", ">", ">="] {
                let not = if rng.random() { "NOT" } else { "" };
                let filter = format!("{not} ({time} {operator} '{}')", values.choose(rng).unwrap());
                let rows = format!(
                    "SELECT (SELECT count(*) FROM t WHERE {filter}) - sum(CAST({filter} AS INT)) FROM t"
                );
                assert_eq!(warehouse.run(&rows).await, ["0"], "{zone}: {filter}");
            }
        }
    }
}
