//! The binder: resolves the names in a query, and makes its logical plan.
//!
//! Each column of the plan has a name that no other column in the statement has, so no later step can take
//! one for another. The names that were written are kept beside the plan, and put back at its top:
//!
//! ```text
//! SELECT a.id, b.id, b.id FROM t a JOIN t b ON a.id < b.id
//!
//! Projection: t.id AS id, id#2 AS id, id#3 AS id
//!   Projection: t.id, id#2, id#2 AS id#3
//!     Join: t.id < id#2
//!       TableScan: t
//!       Projection: t.id AS id#2
//!         TableScan: t
//! ```
//!
//! DataFusion's planner sees only single expressions, whose names and subqueries are already bound.

mod aggregate_clauses;
mod asof;
mod calls;
mod columns;
mod ctes;
mod exprs;
mod extensions;
mod forms;
mod from;
mod generators;
mod grouping;
mod input_order;
mod joins;
mod json;
mod lambdas;
mod library;
mod numbers;
mod outputs;
mod paths;
mod pipes;
mod pivots;
mod placeholders;
mod quantifiers;
mod query;
mod row_subqueries;
mod rows;
mod samples;
mod scope;
mod select;
mod set_operations;
mod spark;
mod spark_coercion;
mod subqueries;
#[cfg(test)]
mod tests;
mod trino;
mod unnest;
mod volatile;
mod windows;

use std::sync::Arc;

use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast;

use self::columns::UniqueNames;
use self::ctes::Cte;
use self::scope::Scope;
use super::context_provider::Planner;
use super::relations::Relation;
use crate::error::ErrorKind;
use crate::syntax::parse::MAX_READS;

pub(super) struct Binder<'a> {
    planner: &'a Planner<'a>,
    expressions: SqlToRel<'a, Planner<'a>>,
    relations: Vec<Relation>,
    names: UniqueNames,
    /// The scopes of the queries around the one that is being bound, innermost last.
    outer: Vec<Scope>,
    /// The WITH queries in scope, innermost last.
    ctes: Vec<Cte>,
    /// How many tables and SELECTs the query has so far, with its views and WITH queries written out.
    reads: usize,
    /// How many operations were written into the plan more than once.
    copied: usize,
}

impl<'a> Binder<'a> {
    /// `relations` are what the placeholders in the syntax tree stand for.
    pub(super) fn new(planner: &'a Planner<'a>, relations: Vec<Relation>) -> Self {
        Self {
            planner,
            expressions: planner.sql_to_rel(),
            relations,
            names: UniqueNames::default(),
            outer: Vec::new(),
            ctes: Vec::new(),
            reads: 0,
            copied: 0,
        }
    }

    pub(super) fn plan_query(mut self, query: ast::Query) -> Result<LogicalPlan> {
        self.query(query)?.with_written_names()
    }

    /// An expression over the columns of `schema`.
    pub(super) fn plan_expr(mut self, expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        schema.fields().iter().for_each(|field| drop(self.names.unique(field.name())));
        let expr = self.expr(expr, &Scope::of_schema(Arc::new(schema.clone())))?;
        refuse(
            subqueries::has_outer_aggregate(&expr, schema)?,
            "an aggregate of the row that is being changed",
        )?;
        Ok(volatile::untagged(expr))
    }

    fn count_reads(&mut self, reads: usize) -> Result<()> {
        self.reads += reads.max(1);
        if self.reads > MAX_READS {
            return plan_err!(
                "with its views and WITH queries written out, the statement has more than {MAX_READS} tables and SELECTs"
            );
        }
        Ok(())
    }
}

/// Refuses a clause that the parser accepts.
fn refuse(present: bool, clause: &str) -> Result<()> {
    if present {
        Err(ErrorKind::Unsupported.error(format!("{clause} is not supported")))
    } else {
        Ok(())
    }
}

/// Whether any part of `expr`, outside its subqueries, passes `test`.
fn contains(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    use datafusion::common::tree_node::TreeNode;
    matches!(expr.exists(|part| Ok(test(part))), Ok(true))
}
