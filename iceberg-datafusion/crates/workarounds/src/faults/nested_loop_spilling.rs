//! A nested loop join that runs out of memory goes on from disk, and then repeats or loses its unmatched rows.
//!
//! It is given no disk, and so fails as a hash join does. Its inputs may still spill.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::{DiskManager, DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::NestedLoopJoinExec;

use crate::barrier::{BarrierExec, Blocked, Plan};
use crate::{Example, Fix, Workaround, rules};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "nested_loop_spilling",
    upstream: &[
        "https://github.com/apache/datafusion/pull/24675",
        "https://github.com/apache/datafusion/pull/24746",
    ],
    fix: Fix::Session(|builder| {
        rules::physical(builder).push(rules::for_each_node("unspilled_joins", guard));
        Ok(())
    }),
    examples: &[Example {
        sql:
            "SET datafusion.runtime.memory_limit = '1K'; SET datafusion.execution.batch_size = 16;
              SET datafusion.optimizer.join_reordering = false;
              SELECT a FROM range(3000) l(a) LEFT ANTI JOIN (SELECT value * 100 AS c FROM range(60)) r ON a > c",
        rows: &["error: out of memory"],
    }],
};

fn guard(node: Plan) -> Result<Transformed<Plan>> {
    if !node.is::<NestedLoopJoinExec>() {
        return Ok(Transformed::no(node));
    }
    let inputs = node.children().into_iter();
    let inputs = inputs.map(|input| BarrierExec::over(Arc::clone(input), Blocked::SpillBan));
    let inputs = inputs.collect();
    let join = replace_children_if_necessary(node, inputs)?;
    Ok(Transformed::yes(BarrierExec::over(join, Blocked::Spills)))
}

/// The context that an operator had before [`without_disk`].
struct Original(Arc<TaskContext>);

pub(crate) fn without_disk(context: Arc<TaskContext>) -> Result<Arc<TaskContext>> {
    let disabled: DiskManager =
        DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled).build()?;
    let mut runtime = RuntimeEnv::clone(&context.runtime_env());
    runtime.disk_manager = Arc::new(disabled);
    let original = Arc::new(Original(Arc::clone(&context)));
    Ok(Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone().with_extension(original),
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        Arc::new(runtime),
    )))
}

pub(crate) fn restored(context: Arc<TaskContext>) -> Arc<TaskContext> {
    let original = context.session_config().get_extension::<Original>();
    original.map_or(context, |original| Arc::clone(&original.0))
}
