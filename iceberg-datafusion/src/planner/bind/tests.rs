use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;

use crate::error::ErrorKind;
use crate::planner::{CurrentNamespace, Environment, Sources, StatementContext};
use crate::provider::transaction::Transaction;
use crate::syntax::parse;

/// `t (a, b)` and `u (a, c)` are in scope.
async fn bind(query: &str) -> Result<LogicalPlan> {
    let sources = Sources::new(Default::default());
    let environment = Environment {
        sources,
        type_planner: None,
        temporary_views: Arc::default(),
        variables: Default::default(),
        overwrites_dynamically: false,
    };
    let state = SessionContext::new().state();
    let context = StatementContext::new(
        environment,
        state,
        Transaction::optimistic(),
        CurrentNamespace::default(),
    );
    let sql = format!("WITH t (a, b) AS (VALUES (1, 2)), u (a, c) AS (VALUES (1, 3)) {query}");
    context.plan_query(*parse::query(&sql, Default::default())?).await
}

#[tokio::test]
async fn the_written_names_come_back() {
    for (query, names) in [
        ("SELECT a, *, b AS a FROM t", "a a b a"),
        ("SELECT * FROM t JOIN u USING (a)", "a b c"),
        ("SELECT u.*, t.a FROM t, u", "a c a"),
        ("SELECT b AS x FROM t UNION ALL SELECT c FROM u", "x"),
        ("SELECT * EXCLUDE (a) FROM t ORDER BY a", "b"),
    ] {
        let plan = bind(query).await.expect(query);
        let found =
            Vec::from_iter(plan.schema().fields().iter().map(|field| field.name().as_str()));
        assert_eq!(found.join(" "), names, "{query}");
    }
}

#[tokio::test]
async fn the_sides_of_a_self_join_share_no_name() {
    let plan = bind("SELECT * FROM t x, t y, (SELECT * FROM t) z").await.unwrap();
    let mut widest = 0;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Join(join) = node {
            let names =
                HashSet::<_>::from_iter(join.schema.fields().iter().map(|field| field.name()));
            assert_eq!(names.len(), join.schema.fields().len(), "{plan}");
            widest = widest.max(names.len());
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .unwrap();
    assert_eq!(widest, 6);
}

#[tokio::test]
async fn the_innermost_scope_wins() {
    for (column, is_outer) in [("a", false), ("t.a", true), ("b", true), ("c", false)] {
        let plan =
            bind(&format!("SELECT (SELECT 1 FROM u WHERE {column} > 0) FROM t")).await.unwrap();
        assert_eq!(plan.to_string().contains("outer_ref"), is_outer, "{plan}");
    }
}

#[tokio::test]
async fn a_name_out_of_scope_is_refused() {
    for (query, kind, message) in [
        ("SELECT a FROM t, u", ErrorKind::InvalidStatement, "ambiguous"),
        ("SELECT c FROM t", ErrorKind::UndefinedColumn, "c"),
        ("SELECT * FROM t, (SELECT b) q", ErrorKind::UndefinedColumn, "b"),
        ("SELECT b FROM t GROUP BY a", ErrorKind::InvalidStatement, "GROUP BY"),
    ] {
        let error = bind(query).await.expect_err(query);
        assert_eq!(ErrorKind::of(&error), kind, "{query}: {error}");
        assert!(error.to_string().contains(message), "{query}: {error}");
    }
}
