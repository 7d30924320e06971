//! A merge join skips a filter that reads no column, and keeps its filter's old positions when a projection
//! moves below it. The range join loses the rows whose key is NULL.
//!
//! Such a filter is given a column that it does not use, projections stop above the join, and the range join,
//! which is off by default, is refused.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinSide, not_impl_err};
use datafusion::error::Result;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{PiecewiseMergeJoinExec, SortMergeJoinExec};

use crate::barrier;
use crate::rules::Plan;
use crate::{Example, Fix, Workaround, rules};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "merge_join_filters",
    upstream: &[
        "https://github.com/apache/datafusion/pull/26010",
        "https://github.com/apache/datafusion/pull/24593",
        "https://github.com/apache/datafusion/pull/24336",
    ],
    fix: Fix::Session(|builder| {
        let rules = rules::physical(builder);
        rules.insert(0, rules::for_each_node("merge_join_filters", give_column));
        barrier::guard(rules, "ProjectionPushdown", |node| {
            Ok(node.downcast_ref::<SortMergeJoinExec>().is_some_and(|join| join.filter.is_some()))
        })
    }),
    examples: &[Example {
        sql: "SET datafusion.optimizer.prefer_hash_join = false;
              SELECT count(*) FROM range(3) l(a) FULL JOIN range(3) r(b) ON a = b AND random() > 2",
        rows: &["6"],
    }],
};

fn give_column(node: Plan) -> Result<Transformed<Plan>> {
    if node.is::<PiecewiseMergeJoinExec>() {
        return not_impl_err!("enable_piecewise_merge_join is not supported, as it loses rows");
    }
    let join = node.downcast_ref::<SortMergeJoinExec>();
    let Some((join, filter)) = join
        .and_then(|join| Some((join, join.filter.as_ref()?)))
        .filter(|(_, filter)| filter.column_indices().is_empty())
    else {
        return Ok(Transformed::no(node));
    };
    let field = join.left.schema().field(0).clone().with_nullable(true);
    let filter = JoinFilter::new(
        Arc::clone(filter.expression()),
        vec![ColumnIndex { index: 0, side: JoinSide::Left }],
        Arc::new(datafusion::arrow::datatypes::Schema::new(vec![field])),
    );
    Ok(Transformed::yes(Arc::new(SortMergeJoinExec::try_new(
        Arc::clone(&join.left),
        Arc::clone(&join.right),
        join.on.clone(),
        Some(filter),
        join.join_type,
        join.sort_options.clone(),
        join.null_equality,
    )?)))
}
