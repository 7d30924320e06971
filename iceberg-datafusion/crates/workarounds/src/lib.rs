//! Workarounds for faults of DataFusion 55, a file for each in `faults`. Nothing here knows of Iceberg.
//!
//! Each [`Workaround`] has examples, and the crate's test runs them in a stock session with and without
//! it. After an upgrade of DataFusion, that test fails for each workaround that can be deleted.
//!
//! This crate serves `iceberg-datafusion`, and promises nothing to other users.

mod accumulators;
mod analyzer;
mod barrier;
mod faults;
pub mod rules;
pub mod tree;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan};

pub use self::accumulators::rounding::rounded_quotient;
pub use self::accumulators::{Corrected, canonical};
pub use self::barrier::BarrierExec;
pub use self::faults::*;

/// One fault, and what avoids it.
#[derive(Debug)]
pub struct Workaround {
    /// The name of its file.
    pub name: &'static str,
    /// Where the fault is reported or fixed or, if no report is known, the source that has it.
    pub upstream: &'static [&'static str],
    /// What changes in a session.
    pub fix: Fix,
    /// Each is right with the fix, and wrong or an error without it.
    pub examples: &'static [Example],
}

/// Where a workaround takes hold.
#[derive(Debug)]
pub enum Fix {
    /// Rewrites a node of the logical plan before DataFusion's analyzer runs. It keeps the node's schema.
    Plan(PlanFix),
    /// Rewrites an expression after the analyzer has coerced it, and tells whether it did. It keeps the type.
    Expr(ExprFix),
    /// Changes the session's rules or settings.
    Session(fn(&mut SessionStateBuilder) -> Result<()>),
}

type PlanFix = fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>;
type ExprFix = fn(&mut Expr, &DFSchema) -> Result<bool>;

/// A script in DataFusion's own SQL that shows a fault.
#[derive(Debug)]
pub struct Example {
    /// Statements, separated by semicolons. `$DIR` stands for an empty folder.
    pub sql: &'static str,
    /// The rows of the last statement, in order, with `|` between values. Or `error: ` and its message.
    pub rows: &'static [&'static str],
}

/// Adds `workarounds`, usually [`ALL`], to a session. Fails if it lacks a rule that one of them changes.
pub fn install(builder: &mut SessionStateBuilder, workarounds: &[Workaround]) -> Result<()> {
    let (mut plans, mut exprs) = (Vec::new(), Vec::new());
    for workaround in workarounds {
        match workaround.fix {
            Fix::Plan(fix) => plans.push(fix),
            Fix::Expr(fix) => exprs.push(fix),
            Fix::Session(fix) => fix(builder)?,
        }
    }
    let rules = rules::analyzer(builder);
    rules.insert(0, Arc::new(analyzer::PlanFixes(plans)));
    rules.push(Arc::new(analyzer::ExprFixes(exprs)));
    Ok(())
}
