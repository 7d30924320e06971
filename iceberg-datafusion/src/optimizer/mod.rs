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
//! | `hash_joins`, `hash_aggregates`, `windows`, `grand_totals`, `external_sorts` | Use operators that are faster than DataFusion's, and spill |
//! | `sorted_scans` | Leaves out a sort that an Iceberg table's sort order makes needless |
//! | `limited_filters` | Stops a filter once it has the rows that a limit needs |
//! | `yielding_joins` | Lets a join with much output be cancelled |
//!
//! Logical rules compute a repeated `WITH` query once, and read only the used fields of a table's structs.
//! The physical ones run once, address columns by position, and see each scan's statistics after its files were pruned.
//! `SET icesql.optional_rewrites = false` switches off every rule that is there only for speed.

mod sorted_scans;
mod struct_fields;

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use icesql_rules::TableFormat;
use icesql_workarounds::rules;

use crate::IcebergTableProvider;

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
    let format = TableFormat {
        is_repeatable: |table| table.is::<IcebergTableProvider>(),
        sorted_scans: Arc::new(sorted_scans::SortedScans),
        struct_fields: Arc::new(struct_fields::StructFields),
    };
    icesql_rules::install(builder, format)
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
