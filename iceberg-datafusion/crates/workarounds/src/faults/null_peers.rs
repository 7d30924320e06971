//! A RANGE frame that ends `n PRECEDING` is answered as soon as its row has been read.
//!
//! But the frame of a NULL key has all the other NULLs in it, and some may come in a later batch. Such a window is
//! made to wait for its whole partition.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions_window::cume_dist::cume_dist_udwf;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, create_window_expr};

use crate::rules::Plan;
use crate::{Example, Fix, Workaround, rules};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "null_peers",
    upstream: &["https://github.com/apache/datafusion/pull/25860"],
    fix: Fix::Session(|builder| {
        rules::physical(builder).insert(0, Arc::new(NullPeers));
        Ok(())
    }),
    examples: &[Example {
        sql: "SET datafusion.execution.batch_size = 1;
              SELECT count(*) OVER (ORDER BY nullif(value, value) RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING)
              FROM generate_series(1, 3)",
        rows: &["3", "3", "3"],
    }],
};

#[derive(Debug)]
struct NullPeers;

impl PhysicalOptimizerRule for NullPeers {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| {
            Ok(match node.downcast_ref::<BoundedWindowAggExec>() {
                Some(window) if window.window_expr().iter().any(ends_early) => {
                    Transformed::yes(waiting(window)?)
                }
                _ => Transformed::no(node),
            })
        })
        .data()
    }

    fn name(&self) -> &str {
        "null_peers"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn ends_early(call: &Arc<dyn WindowExpr>) -> bool {
    let frame = call.get_window_frame();
    frame.units == WindowFrameUnits::Range
        && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
}

/// `window` with one more call, which needs all rows, so that no later rule streams it again.
fn waiting(window: &BoundedWindowAggExec) -> Result<Plan> {
    let (input, mut calls) = (window.input(), window.window_expr().to_vec());
    let (partition, order) = (calls[0].partition_by(), calls[0].order_by());
    let (function, frame) = (cume_dist_udwf().into(), Arc::new(WindowFrame::new(None)));
    let name = "$waiting".to_owned();
    calls.push(create_window_expr(
        &function,
        name,
        &[],
        partition,
        order,
        frame,
        input.schema(),
        false,
        false,
        None,
    )?);
    let whole =
        WindowAggExec::try_new(calls, Arc::clone(input), !window.partition_keys().is_empty())?;
    let schema = window.schema();
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        ProjectionExpr::new(Arc::new(Column::new(field.name(), index)), field.name())
    });
    Ok(Arc::new(ProjectionExec::try_new_with_schema_metadata(columns, Arc::new(whole), &schema)?))
}
