//! The operator that runs a [`Conjunction`].

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, ready};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_plan::execution_plan::{CardinalityEffect, apply_expression_roots};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SendableRecordBatchStream,
};
use futures::StreamExt;
use icesql_workarounds::tree::only_child;

use super::conjunction::{Condition, Conjunction, KeyTest};
use crate::Plan;
use crate::execution::Coalescer;
use crate::expressions::is_movable;

/// Keeps the rows that meet all of its conditions, and returns some or all of their columns.
#[derive(Debug, Clone)]
pub(crate) struct AdaptiveFilterExec {
    input: Plan,
    conditions: Vec<Condition>,
    projection: Option<Vec<usize>>,
    /// Shared with the operator replaced, so that the plan above need not be derived again.
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl AdaptiveFilterExec {
    pub(super) fn keeping_all(input: Plan) -> Self {
        let properties = Arc::clone(input.properties());
        Self {
            input,
            conditions: vec![],
            projection: None,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// `None` for a filter that has a limit or whose conditions cannot be taken apart.
    pub(super) fn replacing(filter: &FilterExec) -> Result<Option<Self>> {
        if filter.fetch().is_some() || !is_movable(filter.predicate()) {
            return Ok(None);
        }
        let schema = filter.input().schema();
        let conditions = split_conjunction(filter.predicate())
            .into_iter()
            .map(|it| Condition::predicate(it, &schema));
        Ok(Some(Self {
            conditions: conditions.collect::<Result<_>>()?,
            projection: filter.projection().as_deref().map(<[usize]>::to_vec),
            properties: Arc::clone(filter.properties()),
            ..Self::keeping_all(Arc::clone(filter.input()))
        }))
    }

    pub(super) fn with_key_test(&self, test: KeyTest) -> Self {
        let mut filter = self.clone();
        filter.conditions.push(Condition::Keys(test));
        filter
    }

    pub(crate) fn projection(&self) -> Option<&[usize]> {
        self.projection.as_deref()
    }

    pub(crate) fn input(&self) -> &Plan {
        &self.input
    }

    pub(super) fn input_column(&self, output_column: usize) -> usize {
        self.projection.as_ref().map_or(output_column, |projection| projection[output_column])
    }

    pub(crate) fn predicates(&self) -> impl Iterator<Item = &PhysicalExprRef> {
        self.conditions.iter().filter_map(Condition::expr)
    }
}

impl DisplayAs for AdaptiveFilterExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => write!(f, "all_of=[")?,
            DisplayFormatType::Default | DisplayFormatType::Verbose => {
                write!(f, "{}: all_of=[", self.name())?
            }
        }
        let schema = self.input.schema();
        for (position, condition) in self.conditions.iter().enumerate() {
            f.write_str(if position == 0 { "" } else { ", " })?;
            condition.describe(&schema, f)?;
        }
        write!(f, "]")
    }
}

impl ExecutionPlan for AdaptiveFilterExec {
    fn name(&self) -> &str {
        "AdaptiveFilterExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::LowerEqual
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.predicates(), visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let input = only_child(children)?;
        let properties = if Arc::ptr_eq(input.properties(), self.input.properties()) {
            Arc::clone(&self.properties)
        } else if self.predicates().next().is_none() {
            Arc::clone(input.properties())
        } else {
            let plain =
                FilterExecBuilder::new(conjunction(self.predicates().cloned()), Arc::clone(&input));
            Arc::clone(plain.apply_projection(self.projection.clone())?.build()?.properties())
        };
        Ok(Arc::new(Self {
            input,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
            ..Self::clone(&self)
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batch_size = context.session_config().batch_size();
        let mut input = Some(self.input.execute(partition, context)?);
        let mut conjunction = Conjunction::new(&self.conditions);
        let mut output = Coalescer::new(self.schema(), batch_size);
        let projection = self.projection.clone();
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let stream = futures::stream::poll_fn(move |task| {
            loop {
                let batch = output.next_batch();
                let Some(source) = input.as_mut().filter(|_| batch.is_none()) else {
                    return metrics.record_poll(Poll::Ready(batch.map(Ok)));
                };
                let next = ready!(source.poll_next_unpin(task)).transpose()?;
                let _timer = metrics.elapsed_compute().timer();
                if let Some(batch) = next {
                    let returned = projection
                        .as_ref()
                        .map_or_else(|| Ok(batch.clone()), |it| batch.project(it))?;
                    output.push(conjunction.filter(&batch, returned)?)?;
                } else {
                    input = None;
                    output.flush()?;
                }
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
