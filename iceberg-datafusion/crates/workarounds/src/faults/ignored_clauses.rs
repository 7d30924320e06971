//! Time travel, `TABLESAMPLE` and other clauses of a FROM item parse, and are then ignored.
//!
//! A relation planner refuses them. It comes after the application's own, which may support one.

use std::sync::{Arc, LazyLock};

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::TableFactor;

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "ignored_clauses",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/sql/src/relation/mod.rs",
    ],
    fix: Fix::Session(|builder| {
        builder.relation_planners().get_or_insert_default().push(Arc::clone(&PLANNER));
        Ok(())
    }),
    examples: &[
        Example {
            sql: "SET datafusion.sql_parser.dialect = 'databricks'; CREATE TABLE t AS SELECT 1;
                  SELECT * FROM t VERSION AS OF 7",
            rows: &["error: this form of time travel is not supported in a FROM clause"],
        },
        Example {
            sql: "CREATE TABLE t AS SELECT 1; SELECT * FROM t TABLESAMPLE (0 PERCENT)",
            rows: &["error: TABLESAMPLE is not supported in a FROM clause"],
        },
    ],
};

/// The planner that refuses them.
pub static PLANNER: LazyLock<Arc<dyn RelationPlanner>> = LazyLock::new(|| Arc::new(RefuseIgnored));

#[derive(Debug)]
struct RefuseIgnored;

impl RelationPlanner for RefuseIgnored {
    fn plan_relation(
        &self,
        factor: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        check(&factor)?;
        Ok(RelationPlanning::Original(factor.into()))
    }
}

/// Fails if the item has such a clause.
pub fn check(factor: &TableFactor) -> Result<()> {
    match ignored_clause(factor) {
        Some(clause) => plan_err!("{clause} is not supported in a FROM clause"),
        None => Ok(()),
    }
}

fn ignored_clause(factor: &TableFactor) -> Option<&'static str> {
    match factor {
        TableFactor::Table {
            name: _,
            alias: _,
            args: _,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } => [
            (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
            (version.is_some(), "this form of time travel"),
            (*with_ordinality, "WITH ORDINALITY"),
            (!partitions.is_empty(), "PARTITION"),
            (json_path.is_some(), "a JSON path"),
            (sample.is_some(), "TABLESAMPLE"),
        ]
        .into_iter()
        .find_map(|(present, clause)| present.then_some(clause)),
        TableFactor::Derived { sample: Some(_), .. } => Some("TABLESAMPLE"),
        TableFactor::Function { with_ordinality: true, .. }
        | TableFactor::UNNEST { with_ordinality: true, .. } => Some("WITH ORDINALITY"),
        TableFactor::UNNEST { with_offset: true, .. } => Some("WITH OFFSET"),
        _ => None,
    }
}
