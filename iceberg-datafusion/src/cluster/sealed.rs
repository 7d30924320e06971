//! An operator that Ballista runs but cannot rewrite.
//!
//! Ballista optimises each stage again, when it no longer knows how the stage's inputs are ordered or
//! which of their columns are equal: it swaps and repartitions joins under operators that relied on
//! them. Sealed, every operator runs as the client planned it, and Ballista sees only the exchanges.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PlanProperties,
};
use futures::StreamExt;
use icesql_common::compact;
use icesql_workarounds::BarrierExec;

use super::Plan;
use super::access::Access;
use super::expressions::Expressions;
use super::failure::{self, malformed};
use super::table_exec::TableExec;

/// An operator without its inputs, as it is sent.
#[derive(Clone, prost::Message)]
pub(super) struct Seal {
    /// One of DataFusion's operators. Without it, this is a [`TableExec`].
    #[prost(bytes = "vec", optional, tag = "1")]
    pub(super) operator: Option<Vec<u8>>,
    /// The JSON of a [`TableExec`]'s work.
    #[prost(bytes = "vec", tag = "2")]
    pub(super) work: Vec<u8>,
    /// Conditions that a scan may prune by.
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub(super) conditions: Vec<Vec<u8>>,
    /// For each input, whether every task needs all of it.
    #[prost(bool, repeated, tag = "4")]
    pub(super) whole_inputs: Vec<bool>,
    /// Whether the output is written out as it is, and so should hold only its own strings.
    #[prost(bool, tag = "5")]
    pub(super) compacts: bool,
    /// Whether it is a [`BarrierExec`]. An executor would otherwise infer anew what the client's plan hides.
    #[prost(bool, tag = "6")]
    pub(super) is_barrier: bool,
}

#[derive(Clone, Debug)]
pub(super) struct SealedExec {
    seal: Arc<Seal>,
    operator: Plan,
}

impl SealedExec {
    pub(super) fn open(
        seal: Seal,
        inputs: &[Plan],
        context: &TaskContext,
        access: &Arc<Access>,
    ) -> Result<Self> {
        let operator = match (&seal.operator, inputs) {
            (Some(node), _) => Expressions::new(context).decode_operator(node, inputs, context)?,
            (None, [input]) if seal.is_barrier => BarrierExec::hiding_properties(Arc::clone(input)),
            (None, [input]) => {
                Arc::new(TableExec::decode(&seal, Arc::clone(input), context, access)?)
            }
            (None, _) => return Err(malformed("a scan or a write has one input")),
        };
        Ok(Self { seal: Arc::new(seal), operator })
    }

    pub(super) fn seal(&self) -> &Seal {
        &self.seal
    }

    pub(super) fn operator(&self) -> &Plan {
        &self.operator
    }

    pub(super) fn compacting(&self) -> Self {
        Self { seal: Arc::new(Seal { compacts: true, ..self.seal().clone() }), ..self.clone() }
    }
}

impl DisplayAs for SealedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt_as(format, f)
    }
}

impl ExecutionPlan for SealedExec {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.operator.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let required = self.seal.whole_inputs.iter().map(|whole| match whole {
            true => Distribution::SinglePartition,
            false => Distribution::UnspecifiedDistribution,
        });
        InputDistributionRequirements::new(required.collect())
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.seal.whole_inputs.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let operator = replace_children_if_necessary(Arc::clone(&self.operator), children)?;
        Ok(Arc::new(Self { seal: Arc::clone(&self.seal), operator }))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::new(Self {
            seal: Arc::clone(&self.seal),
            operator: Arc::clone(&self.operator).reset_state()?,
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let compacts = self.seal.compacts && !self.schema().fields().is_empty();
        let batches = failure::refuse_repeated_stage(&context)
            .and_then(|()| self.operator.execute(partition, context));
        let batches = batches.map_err(failure::mark)?.map(move |batch| {
            let batch = batch.map_err(failure::mark)?;
            Ok(if compacts { compact(&batch)? } else { batch })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.operator.metrics()
    }
}
