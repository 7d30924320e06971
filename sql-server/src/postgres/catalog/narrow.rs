//! Passes the keys of one side of a join to the other, before that is scanned.
//!
//! Clients filter `pg_class` by name and join `pg_attribute` to it. Left alone, that would load every table.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg_datafusion::datafusion::catalog::Session;
use iceberg_datafusion::datafusion::common::tree_node::{Transformed, TreeNode};
use iceberg_datafusion::datafusion::common::{JoinType, NullEquality, ScalarValue};
use iceberg_datafusion::datafusion::datasource::source_as_provider;
use iceberg_datafusion::datafusion::error::Result;
use iceberg_datafusion::datafusion::execution::context::QueryPlanner;
use iceberg_datafusion::datafusion::logical_expr::{
    Expr, Filter, Join, LogicalPlan, LogicalPlanBuilder, lit,
};
use iceberg_datafusion::datafusion::optimizer::push_down_filter::PushDownFilter;
use iceberg_datafusion::datafusion::optimizer::{Optimizer, OptimizerContext};
use iceberg_datafusion::datafusion::physical_plan::{ExecutionPlan, collect};

use super::provider::Provider;

/// Wraps the session's planner.
#[derive(Debug)]
pub(super) struct Narrowing(pub(super) Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for Narrowing {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match loads_tables(plan) {
            true => {
                self.0
                    .create_physical_plan(&self.narrow(plan.clone(), session).await?, session)
                    .await
            }
            false => self.0.create_physical_plan(plan, session).await,
        }
    }
}

/// Whether the plan has a scan of which `test` holds, given its provider if that is ours.
fn scans(plan: &LogicalPlan, test: impl Fn(Option<&Provider>) -> bool) -> bool {
    let is_such = |node: &LogicalPlan| match node {
        LogicalPlan::TableScan(scan) => Ok(test(
            source_as_provider(&scan.source).ok().as_ref().and_then(|it| it.downcast_ref()),
        )),
        _ => Ok(false),
    };
    plan.exists(is_such).unwrap_or(false)
}

fn loads_tables(plan: &LogicalPlan) -> bool {
    scans(plan, |provider| provider.is_some_and(Provider::loads_tables))
}

/// Whether running it twice is cheap and gives the same rows, which a limit or a user's table might not.
fn is_repeatable(plan: &LogicalPlan) -> bool {
    let is_unsteady = |node: &LogicalPlan| {
        let is_cut = matches!(node, LogicalPlan::Limit(_))
            || matches!(node, LogicalPlan::Sort(sort) if sort.fetch.is_some());
        Ok(is_cut || node.expressions().iter().any(Expr::is_volatile))
    };
    !scans(plan, |provider| provider.is_none()) && !plan.exists(is_unsteady).unwrap_or(true)
}

impl Narrowing {
    fn narrow<'a>(
        &'a self,
        plan: LogicalPlan,
        session: &'a dyn Session,
    ) -> BoxFuture<'a, Result<LogicalPlan>> {
        async move {
            match plan {
                _ if !loads_tables(&plan) => Ok(plan),
                LogicalPlan::Join(join) => self.narrow_join(join, session).await,
                _ => {
                    let mut inputs = Vec::new();
                    for input in plan.inputs() {
                        inputs.push(self.narrow(input.clone(), session).await?);
                    }
                    let mut inputs = inputs.into_iter();
                    Ok(plan
                        .map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?
                        .data)
                }
            }
        }
        .boxed()
    }

    async fn narrow_join(&self, join: Join, session: &dyn Session) -> Result<LogicalPlan> {
        use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightSemi};
        let (may_cut_left, may_cut_right) = match join.join_type {
            _ if join.null_aware || join.null_equality == NullEquality::NullEqualsNull => {
                (false, false)
            }
            Inner | LeftSemi | RightSemi => (true, true),
            Left | LeftAnti | LeftMark => (false, true),
            Right => (true, false),
            _ => (false, false),
        };
        let starts_right = may_cut_left && !(may_cut_right && loads_tables(&join.right));
        let (first, second) =
            if starts_right { (&join.right, &join.left) } else { (&join.left, &join.right) };
        let (first, mut second) =
            (self.narrow(LogicalPlan::clone(first), session).await?, LogicalPlan::clone(second));
        if (starts_right || may_cut_right) && loads_tables(&second) && is_repeatable(&first) {
            for (left, right) in join.on.iter().cloned() {
                let (known, unknown) = if starts_right { (right, left) } else { (left, right) };
                let keys = self.keys(&first, known, session).await?;
                second = LogicalPlan::Filter(Filter::try_new(
                    unknown.in_list(keys, false),
                    Arc::new(second),
                )?);
            }
            let push_down = Optimizer::with_rules(vec![Arc::new(PushDownFilter::new())]);
            second = push_down.optimize(second, &OptimizerContext::new(), |_, _| {})?;
        }
        let (first, second) = (Arc::new(first), Arc::new(self.narrow(second, session).await?));
        let (left, right) = if starts_right { (second, first) } else { (first, second) };
        Ok(LogicalPlan::Join(Join { left, right, ..join }))
    }

    /// The values of `key`. NULL is among them, so that the list is never empty.
    async fn keys(
        &self,
        plan: &LogicalPlan,
        key: Expr,
        session: &dyn Session,
    ) -> Result<Vec<Expr>> {
        let plan = LogicalPlanBuilder::from(plan.clone()).project([key])?.build()?;
        let mut keys = HashSet::from([ScalarValue::try_from(plan.schema().field(0).data_type())?]);
        for batch in
            collect(self.0.create_physical_plan(&plan, session).await?, session.task_ctx()).await?
        {
            for row in 0..batch.num_rows() {
                keys.insert(ScalarValue::try_from_array(batch.column(0), row)?);
            }
        }
        Ok(keys.into_iter().map(lit).collect())
    }
}
