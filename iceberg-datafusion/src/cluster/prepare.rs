//! Rewrites operators of the client's plan into ones that Ballista runs to the same effect.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::not_impl_err;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    Distribution, DynamicFilterTracking, Partitioning, PhysicalExprRef, split_conjunction,
};
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, displayable};
use icesql_common::{batch_size, compact};
use icesql_workarounds::BarrierExec;
use itertools::Itertools;

use super::access::Access;
use super::expressions::Expressions;
use super::failure::malformed;
use super::sealed::{Seal, SealedExec};
use super::table_exec::{Action, Work, splits_table};
use super::{MAX_MESSAGE_BYTES, Plan, fidelity, joins};
use crate::provider::scan::ScanParts;
use crate::provider::write::PortableWrite;

/// Rows that the client holds travel inside the plan, up to this many bytes.
const MAX_INLINE_BYTES: usize = MAX_MESSAGE_BYTES / 2;

pub(super) struct Preparer<'a> {
    context: &'a TaskContext,
    expressions: Expressions,
    /// Unused on the client, where a prepared plan never runs.
    access: Arc<Access>,
}

impl<'a> Preparer<'a> {
    pub(super) fn new(context: &'a TaskContext) -> Self {
        Self { context, expressions: Expressions::new(context), access: Arc::default() }
    }

    /// What stands for a scan of a table on the cluster.
    pub(super) fn scan(&self, node: &Plan, parts: ScanParts) -> Result<Plan> {
        let ScanParts { table, scan, predicate, partitions } = parts;
        let conditions = predicate.iter().flat_map(split_conjunction).filter(|condition| {
            !DynamicFilterTracking::classify(condition).contains_dynamic_filter()
        });
        // They only prune, so those that cannot travel are left out.
        let conditions = conditions
            .filter_map(|condition| self.expressions.encode(condition).ok())
            .filter(|bytes| self.expressions.decode(bytes, &node.schema(), self.context).is_ok());
        let seal = Seal { conditions: conditions.collect(), ..Seal::default() };
        self.table_work(
            seal,
            Work { table, label: label(node), action: Action::Scan(scan) },
            splits_table(partitions)?,
        )
    }

    /// What stands for any other operator, over its prepared inputs. Fails if it must run on the client.
    pub(super) fn operator(&self, node: &Plan, inputs: Vec<Plan>) -> Result<Plan> {
        let stays = node.is::<AnalyzeExec>()
            || node.is::<DataSinkExec>()
            || node.is::<ScalarSubqueryExec>();
        if stays || !joins::is_separable(node) {
            return stays_on_client(node);
        }
        let Some(input) = inputs.first().cloned() else { return self.leaf(node) };
        if let Some((table, write)) = PortableWrite::of(node.as_ref()) {
            self.table_work(
                Seal::default(),
                Work { table, label: label(node), action: Action::Write(write) },
                input,
            )
        } else if node.is::<BarrierExec>() {
            let whole_inputs = vec![input.is::<CoalescePartitionsExec>()];
            let seal = Seal { is_barrier: true, whole_inputs, ..Seal::default() };
            Ok(Arc::new(SealedExec::open(seal, &[input], self.context, &self.access)?))
        } else if node.is::<UnionExec>() {
            UnionExec::try_new(inputs.iter().map(|input| self.leaving(input)).try_collect()?)
        } else if node.is::<CoalescePartitionsExec>() {
            let all = self.gather(&input)?;
            // Ballista can lose the limit of the gathering itself.
            match node.fetch() {
                Some(rows) => self.sealed(Arc::new(GlobalLimitExec::new(all, 0, Some(rows)))),
                None => Ok(all),
            }
        } else if let Some(merge) = node.downcast_ref::<SortPreservingMergeExec>() {
            self.sealed(Arc::new(
                SortExec::new(merge.expr().clone(), self.gather(&input)?).with_fetch(node.fetch()),
            ))
        } else if let Some(repartition) = node.downcast_ref::<RepartitionExec>() {
            let Partitioning::Hash(keys, partitions) = repartition.partitioning() else {
                return stays_on_client(node);
            };
            let shuffled = self.shuffle(input, keys, *partitions)?;
            match node.output_ordering() {
                Some(order) => self.sealed(Arc::new(
                    SortExec::new(order.clone(), shuffled).with_preserve_partitioning(true),
                )),
                None => Ok(shuffled),
            }
        } else {
            Ok(Arc::new(self.seal(node, inputs)?))
        }
    }

    /// Files, pipes and system tables are the client's alone.
    fn leaf(&self, node: &Plan) -> Result<Plan> {
        let partitions = node.output_partitioning().partition_count();
        let source = node.downcast_ref::<DataSourceExec>().map(DataSourceExec::data_source);
        if let Some(memory) = source.and_then(|source| source.downcast_ref::<MemorySourceConfig>())
        {
            let rows = inline(node, memory)?;
            // Ballista drops the limit of an in-memory table when it deals out its partitions.
            node.fetch().map_or(Ok(Arc::clone(&rows)), |limit| {
                self.sealed(Arc::new(LocalLimitExec::new(rows, limit)))
            })
        } else if node.is::<EmptyExec>() {
            Ok(MemorySourceConfig::try_new_exec(
                &vec![Vec::new(); partitions],
                node.schema(),
                None,
            )?)
        } else if partitions == 1
            && (node.is::<PlaceholderRowExec>() || node.is::<LazyMemoryExec>())
        {
            self.sealed(Arc::clone(node))
        } else {
            stays_on_client(node)
        }
    }

    /// Ballista encodes the keys of a shuffle without asking any codec, so they are made columns first.
    fn shuffle(&self, input: Plan, keys: &[PhysicalExprRef], partitions: usize) -> Result<Plan> {
        let by = |input: Plan, keys| -> Result<Plan> {
            let input = Arc::new(self.end_of_stage(&input)?);
            Ok(Arc::new(RepartitionExec::try_new(input, Partitioning::Hash(keys, partitions))?))
        };
        if keys.iter().all(|key| key.is::<Column>()) {
            return by(input, keys.to_vec());
        }
        let column = |index, name: &String| Arc::new(Column::new(name, index)) as PhysicalExprRef;
        let schema = input.schema();
        let own = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(index, field)| (column(index, field.name()), field.name().clone()));
        let names: Vec<_> = (0..keys.len()).map(|key| format!("$key{key}")).collect();
        let keyed = ProjectionExec::try_new(
            own.clone().chain(keys.iter().cloned().zip(names.clone())),
            input,
        )?;
        let columns =
            names.iter().zip(schema.fields().len()..).map(|(name, index)| column(index, name));
        let shuffled = by(self.sealed(Arc::new(keyed))?, columns.collect())?;
        self.sealed(Arc::new(ProjectionExec::try_new(own, shuffled)?))
    }

    fn sealed(&self, operator: Plan) -> Result<Plan> {
        let inputs = operator.children().into_iter().cloned().collect();
        Ok(Arc::new(self.seal(&operator, inputs)?))
    }

    fn seal(&self, operator: &Plan, mut inputs: Vec<Plan>) -> Result<SealedExec> {
        let required = operator.input_distribution_requirements();
        let is_join = inputs.len() > 1;
        let mut whole_inputs = Vec::new();
        for (input, required) in inputs.iter_mut().zip(required.per_child_distributions()) {
            let is_whole = matches!(required, Distribution::SinglePartition);
            // Without an exchange, each task of a join would compute the collected side again.
            if is_whole && is_join && !input.is::<CoalescePartitionsExec>() {
                *input = self.gather(input)?;
            }
            whole_inputs.push(is_whole || input.is::<CoalescePartitionsExec>());
        }
        let seal = Seal {
            operator: Some(self.expressions.encode_operator(operator)?),
            whole_inputs,
            ..Seal::default()
        };
        let sealed = SealedExec::open(seal, &inputs, self.context, &self.access)?;
        match fidelity::survives(operator, sealed.operator()) {
            true => Ok(sealed),
            false => stays_on_client(operator),
        }
    }

    fn table_work(&self, seal: Seal, work: Work, input: Plan) -> Result<Plan> {
        let whole_inputs = vec![input.is::<CoalescePartitionsExec>()];
        let seal =
            Seal { work: serde_json::to_vec(&work).map_err(malformed)?, whole_inputs, ..seal };
        Ok(Arc::new(SealedExec::open(seal, &[input], self.context, &self.access)?))
    }

    /// Every stage must end in a sealed operator, which keeps Ballista from running it twice.
    fn end_of_stage(&self, plan: &Plan) -> Result<SealedExec> {
        match plan.downcast_ref::<SealedExec>() {
            Some(sealed) => Ok(sealed.clone()),
            None => {
                let unchanged: Plan = Arc::new(CooperativeExec::new(Arc::clone(plan)));
                self.seal(&unchanged, vec![Arc::clone(plan)])
            }
        }
    }

    /// A plan whose batches may be written out as they are. A string view can refer to far more bytes than its own.
    pub(super) fn leaving(&self, plan: &Plan) -> Result<Plan> {
        Ok(Arc::new(self.end_of_stage(plan)?.compacting()))
    }

    fn gather(&self, input: &Plan) -> Result<Plan> {
        Ok(Arc::new(CoalescePartitionsExec::new(self.leaving(input)?)))
    }
}

fn inline(node: &Plan, memory: &MemorySourceConfig) -> Result<Plan> {
    let mut bytes = 0;
    let mut copy = |batch: &RecordBatch| {
        let batch = memory
            .projection()
            .as_ref()
            .map_or_else(|| Ok(batch.clone()), |columns| batch.project(columns))?;
        let batch = if batch.num_columns() > 0 { compact(&batch)? } else { batch };
        bytes += batch_size(&batch);
        if bytes > MAX_INLINE_BYTES { stays_on_client(node) } else { Ok(batch) }
    };
    let partitions =
        memory.partitions().iter().map(|batches| batches.iter().map(&mut copy).collect());
    Ok(MemorySourceConfig::try_new_exec(
        &partitions.collect::<Result<Vec<_>>>()?,
        node.schema(),
        None,
    )?)
}

fn label(node: &Plan) -> String {
    displayable(node.as_ref()).one_line().to_string().trim_end().to_owned()
}

fn stays_on_client<T>(node: &Plan) -> Result<T> {
    not_impl_err!("this {} cannot run on a cluster", node.name())
}
