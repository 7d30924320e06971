//! The plans chosen, judged by the rows that pass through their operators.

use std::sync::Arc;

use iceberg_datafusion::datafusion::execution::SessionStateBuilder;
use iceberg_datafusion::datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use iceberg_datafusion::datafusion::physical_plan::{ExecutionPlan, displayable};
use iceberg_datafusion::datafusion::prelude::SessionConfig;
use iceberg_datafusion::optimizer;

use super::{Engines, run};

type Plan = Arc<dyn ExecutionPlan>;

/// The operators of one kind, from the top down.
fn operators(plan: &Plan, name: &str) -> Vec<Plan> {
    let own = (plan.name() == name).then(|| Arc::clone(plan));
    own.into_iter()
        .chain(plan.children().into_iter().flat_map(|child| operators(child, name)))
        .collect()
}

fn metric(plan: &Plan, operator: &str, metric: &str) -> Vec<usize> {
    let of = |node: Plan| {
        let metrics = node.metrics().unwrap();
        metrics
            .iter()
            .filter(|it| it.value().name() == metric)
            .map(|it| it.value().as_usize())
            .sum()
    };
    operators(plan, operator).into_iter().map(of).collect()
}

async fn executed(engines: &Engines, sql: &str) -> Plan {
    engines.agree_on(sql).await;
    run(&engines.with_rules, sql).await.unwrap().1
}

async fn without_key_filters() -> Engines {
    let config = SessionConfig::new().with_target_partitions(2);
    Engines::new(config.set_bool("datafusion.optimizer.enable_join_dynamic_filter_pushdown", false))
        .await
}

#[tokio::test]
async fn the_selective_join_runs_first_however_the_query_is_written() {
    let engines = without_key_filters().await;
    for from in
        ["large a, large b, small c", "small c, large b, large a", "large b, large a, small c"]
    {
        let sql = format!(
            "SELECT sum(a.n), sum(b.n) FROM {from} WHERE a.id = b.id AND b.k = c.id AND c.id + 0 = 7"
        );
        let rows = metric(&executed(&engines, &sql).await, "HashJoinExec", "output_rows");
        assert!(
            rows.len() == 2 && rows.iter().all(|&rows| (1..40).contains(&rows)),
            "{from}: {rows:?}"
        );
    }
}

#[tokio::test]
async fn a_selective_semi_join_moves_below_an_inner_join() {
    let sql = "SELECT sum(b.n) FROM large a JOIN large b ON a.k = b.k WHERE a.id IN (SELECT id FROM tiny)";
    let plan = executed(&without_key_filters().await, sql).await;
    assert_eq!(metric(&plan, "HashJoinExec", "output_rows")[1], 6);
}

#[tokio::test]
async fn an_outer_join_builds_on_its_smaller_side() {
    let sql = "SELECT count(b.n) FROM medium a FULL JOIN (SELECT * FROM large WHERE s NOT LIKE '%7%') b ON a.id = b.id";
    assert_eq!(
        metric(
            &executed(&without_key_filters().await, sql).await,
            "HashJoinExec",
            "build_input_rows"
        ),
        [150]
    );
}

#[tokio::test]
async fn a_hash_table_is_shared_unless_many_cores_would_wait_for_it() {
    for (cores, mode) in [(2, PartitionMode::CollectLeft), (16, PartitionMode::Partitioned)] {
        let config = SessionConfig::new().with_target_partitions(cores);
        let config =
            config.set_usize("datafusion.optimizer.hash_join_single_partition_threshold_rows", 10);
        let plan = executed(
            &Engines::new(config).await,
            "SELECT a.n FROM medium a JOIN large b ON a.id = b.id",
        )
        .await;
        assert_eq!(
            operators(&plan, "HashJoinExec")[0].downcast_ref::<HashJoinExec>().unwrap().mode,
            mode
        );
    }
}

#[tokio::test]
async fn only_the_groups_that_a_join_wants_are_aggregated() {
    let engines = Engines::standard().await;
    for key in ["k", "s", "far"] {
        let sql = format!(
            "SELECT g.total FROM tiny t JOIN (SELECT {key}, sum(d) AS total FROM large GROUP BY 1) g USING ({key})"
        );
        let groups = metric(&executed(&engines, &sql).await, "HashAggregateExec", "output_rows")[0];
        assert!((1..=6).contains(&groups), "{key}: {groups}");
    }
}

#[tokio::test]
async fn rows_without_a_match_never_reach_the_join() {
    let plan =
        executed(&Engines::standard().await, "SELECT l.n FROM tiny t JOIN large l ON t.k = l.id")
            .await;
    let probed = metric(&plan, "HashJoinExec", "input_rows")[0];
    assert!((1..=6).contains(&probed), "{probed}");
}

#[tokio::test]
async fn rows_without_a_match_are_not_sorted() {
    let sql = "SELECT l.n, t.s FROM tiny t JOIN large l ON t.k = l.id ORDER BY l.n";
    let sorted =
        metric(&executed(&Engines::standard().await, sql).await, "ExternalSortExec", "output_rows");
    assert!((1..=6).contains(&sorted[0]), "{sorted:?}");
}

#[tokio::test]
async fn decimal_arithmetic_is_narrowed() {
    let plan = executed(&Engines::standard().await, "SELECT sum(d * (1 - d)) FROM large").await;
    let partial = operators(&plan, "AggregateExec").pop().unwrap();
    let partial = partial
        .downcast_ref::<iceberg_datafusion::datafusion::physical_plan::aggregates::AggregateExec>();
    let argument = partial.unwrap().aggr_expr()[0].expressions()[0].to_string();
    assert!(argument.starts_with("narrow("), "{}", displayable(plan.as_ref()).indent(false));
}

#[test]
fn installing_twice_adds_the_rules_once() {
    let rules = |builder: SessionStateBuilder| builder.build().physical_optimizers().len();
    let once = || optimizer::install(SessionStateBuilder::new());
    assert_ne!(rules(once()), rules(SessionStateBuilder::new()));
    assert_eq!(rules(optimizer::install(once())), rules(once()));
}
