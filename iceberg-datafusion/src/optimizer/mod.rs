//! Makes any DataFusion session give icesql's answers, and give them faster.
//!
//! [`install`] corrects the wrong results that are known in DataFusion 55, replaces or removes the
//! rewrites that cause them, and adds these physical rules. All but `sorted_scans` work on any table.
//!
//! | Rule | Effect |
//! | --- | --- |
//! | `join_order` | Orders joins and picks build sides from estimated row counts |
//! | `narrow_decimals` | Does decimal arithmetic without overflow checks while the operands fit 64 bits |
//! | `adaptive_filters` | Drops rows that a join will reject right above their scan, also inside aggregated subqueries, and runs each filter's cheapest and most selective condition first |
//! | `sorted_scans` | Leaves out a sort that an Iceberg table's sort order makes needless |
//! | `limited_filters` | Stops a filter once it has the rows that a limit needs |
//! | `yielding_joins` | Lets a join with much output be cancelled |
//!
//! They run once, address columns by position, and see each scan's statistics after its files were pruned.
//! `SET icesql.optional_rewrites = false` switches off every rule that is there only for speed.

mod decimal;
pub(crate) mod decorrelate;
mod estimate;
mod expressions;
mod filter;
mod joins;
mod limits;
mod options;
mod pushdown;
mod restricted;
mod selection;
pub(crate) mod simplify;
mod sorts;
pub(crate) mod struct_fields;
mod yielding;

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use icesql_workarounds::rules::{self, PhysicalRule};

type Plan = Arc<dyn ExecutionPlan>;

/// Corrects and extends the rules that `builder` has, or DataFusion's defaults. Call it last, after
/// `with_config`. If the builder lacks one of DataFusion's rules that this changes, every query fails.
///
/// Installing twice changes nothing. DataFusion's settings `optimizer.join_reordering` and
/// `optimizer.enable_join_dynamic_filter_pushdown` also switch off the join order and the join
/// key filters.
///
/// ```
/// use iceberg_datafusion::datafusion::execution::SessionStateBuilder;
/// use iceberg_datafusion::datafusion::prelude::SessionContext;
///
/// let builder = SessionStateBuilder::new().with_default_features();
/// let context = SessionContext::from(iceberg_datafusion::optimizer::install(builder).build());
/// ```
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    if let Err(error) = try_install(&mut builder) {
        rules::analyzer(&mut builder).insert(0, Arc::new(FailedInstall(Arc::new(error))));
    }
    builder
}

pub(crate) fn try_install(builder: &mut SessionStateBuilder) -> Result<()> {
    if is_among(rules::physical(builder)) {
        return Ok(());
    }
    let config = builder.config().get_or_insert_default().options_mut();
    config.extensions.insert(options::Options::default());
    builder.relation_planners().get_or_insert_default().push(Arc::new(decorrelate::LateralPlanner));
    let analyzer = builder.analyzer().get_or_insert_default();
    analyzer.add_function_rewrite(Arc::new(struct_fields::NullStructs));
    analyzer.rules.push(Arc::new(decorrelate::Decorrelate));
    selection::select_logical(builder)?;
    selection::select_physical(builder)?;
    icesql_workarounds::install(builder, icesql_workarounds::ALL)?;
    rules::analyzer(builder).insert(0, Arc::new(crate::sql::settle::SettleRule));
    crate::functions::replacements::add_to(builder);
    Ok(())
}

/// Whether [`install`] made this session.
pub(crate) fn is_installed(session: &dyn Session) -> bool {
    is_among(session.physical_optimizers())
}

fn is_among(rules: &[PhysicalRule]) -> bool {
    rules.iter().any(|rule| rule.name() == filter::AdaptiveFilters.name())
}

/// Fails every query of a session that could not be corrected.
#[derive(Debug)]
struct FailedInstall(Arc<DataFusionError>);

impl AnalyzerRule for FailedInstall {
    fn name(&self) -> &str {
        "icesql"
    }

    fn analyze(&self, _: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Err(DataFusionError::Shared(Arc::clone(&self.0)))
    }
}
