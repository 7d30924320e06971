//! icesql's joins, aggregates, windows and sorts against DataFusion's, in memory and spilling.

use std::sync::Arc;

use iceberg_datafusion::datafusion::error::{DataFusionError, Result};
use iceberg_datafusion::datafusion::execution::SessionStateBuilder;
use iceberg_datafusion::datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use iceberg_datafusion::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use iceberg_datafusion::datafusion::physical_plan::{ExecutionPlan, displayable};
use iceberg_datafusion::datafusion::prelude::{SessionConfig, SessionContext};
use iceberg_datafusion::optimizer;

use super::{Engines, run};

/// Refuses icesql's operators more than so many bytes wherever they can spill.
#[derive(Debug)]
struct Stingy(usize);

impl std::fmt::Display for Stingy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Stingy {
    fn name(&self) -> &str {
        "stingy"
    }

    fn grow(&self, _: &MemoryReservation, _: usize) {}

    fn shrink(&self, _: &MemoryReservation, _: usize) {}

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let consumer = reservation.consumer();
        let is_ours = ["a join", "an aggregate", "a window", "a sort"].contains(&consumer.name());
        match is_ours && consumer.can_spill() && reservation.size() + bytes > self.0 {
            true => Err(DataFusionError::ResourcesExhausted("stingy".into())),
            false => Ok(()),
        }
    }

    fn reserved(&self) -> usize {
        0
    }
}

fn spills(plan: &Arc<dyn ExecutionPlan>) -> usize {
    let own = plan.metrics().and_then(|metrics| metrics.spill_count()).unwrap_or(0);
    own + plan.children().into_iter().map(spills).sum::<usize>()
}

/// Each query must use `operator`, and give the same rows however it is run. Some run must spill.
async fn check(operator: &str, queries: &[String]) {
    let engines = Engines::standard().await;
    let session = |config: SessionConfig, bytes| {
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(Stingy(bytes)));
        let builder = SessionStateBuilder::new().with_default_features().with_config(config);
        let builder = builder.with_runtime_env(runtime.build_arc().unwrap());
        let builder =
            builder.with_catalog_list(Arc::clone(engines.with_rules.state().catalog_list()));
        SessionContext::from(optimizer::install(builder).build())
    };
    let config = |partitions, rows| {
        let config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        config.with_target_partitions(partitions).with_batch_size(rows)
    };
    let reference = session(config(1, 8192), usize::MAX);
    reference.sql("SET icesql.optional_rewrites = false").await.unwrap();
    let never_shared = "datafusion.optimizer.hash_join_single_partition_threshold_rows";
    let sessions = [
        session(config(1, 8192), usize::MAX),
        session(config(2, 16), usize::MAX),
        session(config(2, 50), 2000),
        session(config(3, 50).set_usize(never_shared, 0), 3000),
    ];
    let mut spilled = 0;
    for sql in queries {
        let expected =
            run(&reference, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}")).0;
        for (number, session) in sessions.iter().enumerate() {
            let (rows, plan) =
                run(session, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
            let shown = displayable(plan.as_ref()).indent(false).to_string();
            assert!(rows == expected, "session {number}: {sql}\n{shown}");
            assert!(shown.contains(operator), "{sql}\n{shown}");
            spilled += spills(&plan);
        }
    }
    assert!(spilled > 0);
}

#[tokio::test]
async fn joins() {
    let conditions = [
        "a.id = b.k",
        "a.s = b.s AND a.d < b.d",
        "a.far = b.far AND a.k = b.k",
        "a.n IS NOT DISTINCT FROM b.n",
        // So few keys that a bucket has to be joined in parts.
        "a.k / 30 = b.k / 35 AND a.id = b.n + b.k - a.k",
    ];
    let mut queries = Vec::new();
    for (position, on) in conditions.iter().enumerate() {
        let (a, b) =
            if position % 2 == 0 { ("medium a", "large b") } else { ("large a", "medium b") };
        for kind in ["INNER", "LEFT", "RIGHT", "FULL"] {
            queries.push(format!("SELECT a.id, b.id + 0, b.s FROM {a} {kind} JOIN {b} ON {on}"));
        }
        let exists = format!("EXISTS (SELECT 1 FROM {b} WHERE {on})");
        for test in [exists.clone(), format!("NOT {exists}"), format!("a.k < 9 OR {exists}")] {
            queries.push(format!("SELECT a.id, a.s FROM {a} WHERE {test}"));
        }
    }
    check("HashJoinExec", &queries).await;
}

#[tokio::test]
async fn aggregates() {
    let mut queries = Vec::new();
    for keys in [
        "id",
        "s, far",
        "arrow_cast(s, 'Utf8View'), arrow_cast(left(s, 15), 'Utf8View'), arrow_cast(k / 9, 'Utf8View')",
        "k % 3, d",
        "ROLLUP (k, s, n)",
        "CUBE (s, k)",
        "GROUPING SETS ((k), (s), (k), ())",
    ] {
        for calls in [
            "count(*), sum(d), avg(n), min(s), max(far) FILTER (WHERE k > 20), median(id)",
            "array_agg(n ORDER BY d, id), first_value(s ORDER BY d, id), string_agg(s, ',' ORDER BY d, id), count(DISTINCT k)",
            "array_sort(array_agg(arrow_cast(s, 'Utf8View'))), count(n)",
            "count(DISTINCT s), sum(DISTINCT n), count(DISTINCT n) FILTER (WHERE k < 9), sum(d), min(s)",
        ] {
            let shown =
                if keys.starts_with(char::is_uppercase) { "k, s, grouping(k)" } else { keys };
            queries.push(format!("SELECT {shown}, {calls} FROM large GROUP BY {keys}"));
        }
    }
    for table in ["large", "empty"] {
        queries.push(format!("SELECT count(DISTINCT s), avg(DISTINCT d), sum(n) FROM {table}"));
        queries.push(format!("SELECT k, count(*), sum(n) FROM {table} GROUP BY ROLLUP (k)"));
    }
    check("HashAggregateExec", &queries).await;
}

#[tokio::test]
async fn windows() {
    let mut queries = vec!["SELECT id, sum(d) OVER (), count(n) OVER () FROM large".to_owned()];
    for partition in ["", "PARTITION BY k", "PARTITION BY s, far > 0"] {
        let ties = format!("{partition} ORDER BY d DESC, s NULLS FIRST");
        let unique = format!("{partition} ORDER BY far, n DESC NULLS LAST, id");
        let windows = [
            (&ties, "", "rank() dense_rank() sum(n) min(s) count(far) cume_dist()"),
            (&ties, "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING", "avg(d) max(n)"),
            (&unique, "", "row_number() lag(s) lead(n,2,7) lag(d,-1)"),
            (
                &unique,
                "ROWS BETWEEN 3 PRECEDING AND 1 FOLLOWING",
                "sum(d) min(n) max(s) first_value(s)",
            ),
            (
                &unique,
                "ROWS BETWEEN 2 FOLLOWING AND 4 FOLLOWING",
                "sum(n) count(s) max(d) last_value(n)",
            ),
            (&unique, "ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING", "avg(d) min(far)"),
        ];
        for (keys, frame, calls) in windows {
            let calls: Vec<_> = calls.split(' ').map(|call| format!("{call} OVER w")).collect();
            queries.push(format!(
                "SELECT id, {} FROM large WINDOW w AS ({keys} {frame})",
                calls.join(", ")
            ));
        }
        queries.extend([
            format!("SELECT id, lag(n) IGNORE NULLS OVER ({unique}) FROM large"),
            format!("SELECT id, sum(n) FILTER (WHERE k > 9) OVER ({unique}) FROM large"),
            format!("SELECT id, max(s) OVER ({partition}), avg(d) OVER ({partition}) FROM large"),
            format!("SELECT id FROM large QUALIFY row_number() OVER ({unique}) = 1"),
            format!("SELECT id, rank() OVER ({ties}) AS r FROM large QUALIFY r < 4"),
        ]);
    }
    check("WindowExec", &queries).await;
}

#[tokio::test]
async fn sorts() {
    let orders = ["id DESC", "n NULLS FIRST, far DESC, id", "s DESC, d, id"];
    let rows = "(SELECT a.id * 100 + b.id AS id, a.n, a.far, a.s, a.d FROM large a, tiny b)";
    let query = |order| format!("SELECT id, s FROM {rows} ORDER BY {order} OFFSET 3590");
    check("ExternalSortExec", &orders.map(query)).await;
}
