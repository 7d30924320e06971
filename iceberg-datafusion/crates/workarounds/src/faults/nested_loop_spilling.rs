//! A nested loop join that runs out of memory goes on from disk, and then repeats or loses its unmatched rows.
//!
//! It is given no disk, and so fails as a hash join does. Its inputs may still spill.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::NestedLoopJoinExec;

use crate::barrier::{BarrierExec, Blocked};
use crate::rules::Plan;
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
