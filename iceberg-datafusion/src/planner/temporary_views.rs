//! The time zones that a session's temporary views were planned in.

use std::sync::{Arc, Weak};

use datafusion::catalog::TableProvider;
use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use icesql_functions::time::is_instant;
use icesql_workarounds::tree::{input_schema, mentions};
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct TemporaryViews {
    /// The views that work with local times, each with the zone that it was planned in.
    zoned_views: Mutex<Vec<ZonedView>>,
}

type ZonedView = (Weak<dyn TableProvider>, Arc<str>);

impl TemporaryViews {
    pub(crate) fn note_view(&self, view: &Arc<dyn TableProvider>, zone: Arc<str>) -> Result<()> {
        if view.get_logical_plan().map_or(Ok(false), |plan| uses_zone(&plan))? {
            let mut views = self.zoned_views.lock();
            views.retain(|(view, _)| view.strong_count() > 0);
            views.push((Arc::downgrade(view), zone));
        }
        Ok(())
    }

    /// Refuses a view whose plan would mix the days and hours of two zones.
    pub(crate) fn check_zone(&self, view: &Arc<dyn TableProvider>, zone: &str) -> Result<()> {
        let views = self.zoned_views.lock();
        match views.iter().find(|(known, _)| known.ptr_eq(&Arc::downgrade(view))) {
            Some((_, own)) if own.as_ref() != zone => plan_err!(
                "this temporary view computes times in the zone {own}; create it again to read it in {zone}"
            ),
            _ => Ok(()),
        }
    }
}

/// Whether a plan passes an instant to a cast or a function, or gets one from it, for other than literals.
fn uses_zone(plan: &LogicalPlan) -> Result<bool> {
    let search = plan.apply_with_subqueries(|node| {
        let schema = input_schema(node)?;
        let instant = |expr: &Expr| expr.get_type(&schema).is_ok_and(|own| is_instant(&own));
        let converts = |expr: &Expr| {
            matches!(expr, Expr::Cast(_) | Expr::TryCast(_) | Expr::ScalarFunction(_))
                && (expr.any_column_refs() || !instant(expr))
                && matches!(expr.exists(|part| Ok(instant(part))), Ok(true))
        };
        Ok(if mentions(node, converts)? {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}
