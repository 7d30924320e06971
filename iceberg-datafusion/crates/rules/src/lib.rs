//! icesql's rewrites of DataFusion's plans, in the order in which they run:
//!
//! | Module | Job |
//! | --- | --- |
//! | [`type_resolution`] | Makes types final, and gives operations their SQL meaning |
//! | [`decorrelate`] | Turns subqueries into joins |
//! | [`simplify`], `pushdown` | Simplify expressions, and move conditions toward the scans |
//! | `shared_ctes`, `shifted_sums` | Compute once what a query repeats |
//! | `joins`, `decimal`, `limits`, `filter` | Physical rules, for speed |
//! | `yielding`, `detached` | Let a long join be cancelled |
//! | `window`, `aggregate`, `hash_join`, `sort` | Operators in place of DataFusion's, built from `execution` |
//!
//! `selection` chooses which of DataFusion's own rules run beside them.
//!
//! This crate serves `iceberg-datafusion`, and promises nothing to other users. It knows nothing of Iceberg.

mod aggregate;
mod decimal;
pub mod decorrelate;
mod detached;
mod estimate;
mod execution;
mod expressions;
mod filter;
mod hash_join;
mod joins;
mod limits;
mod options;
mod pushdown;
mod restricted;
mod selection;
mod shared;
mod shared_ctes;
mod shifted_sums;
pub mod simplify;
mod sort;
pub mod type_resolution;
pub mod value_sizes;
mod window;
mod yielding;

use std::sync::Arc;

use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use icesql_workarounds::rules::{self, LogicalRule, PhysicalRule};

pub use self::options::use_optional_rewrites;
pub use self::shared_ctes::MAY_BE_SHARED;

type Plan = Arc<dyn ExecutionPlan>;

/// What the rules need to know of a table format.
#[derive(Debug)]
pub struct TableFormat {
    /// Whether a table is one of the format's, whose scans in one statement all give the same rows.
    pub is_repeatable: fn(&dyn TableProvider) -> bool,
    /// A rule that leaves out sorts over the format's scans.
    pub sorted_scans: PhysicalRule,
    /// A rule that has those scans read only the used fields of structs.
    pub struct_fields: LogicalRule,
}

/// Corrects and extends the rules that `builder` has. Fails if it lacks one of DataFusion's that this changes.
pub fn install(builder: &mut SessionStateBuilder, format: TableFormat) -> Result<()> {
    if is_among(rules::physical(builder)) {
        return Ok(());
    }
    let config = builder.config().get_or_insert_default().options_mut();
    config.extensions.insert(options::Options::default());
    builder.relation_planners().get_or_insert_default().push(Arc::new(decorrelate::LateralPlanner));
    rules::analyzer(builder).push(Arc::new(decorrelate::Decorrelate(format.is_repeatable)));
    selection::select_logical(builder, format.struct_fields)?;
    selection::select_physical(builder, format.sorted_scans)?;
    icesql_workarounds::install(builder, icesql_workarounds::ALL)?;
    selection::add_sharing(builder, format.is_repeatable);
    rules::analyzer(builder).insert(0, Arc::new(type_resolution::TypeResolution));
    icesql_functions::replacements::add_to(builder);
    Ok(())
}

/// Whether [`install`] made this session.
pub fn is_installed(session: &dyn Session) -> bool {
    is_among(session.physical_optimizers())
}

fn is_among(rules: &[PhysicalRule]) -> bool {
    rules.iter().any(|rule| rule.name() == filter::AdaptiveFilters.name())
}
