//! The scan as DataFusion's optimizer and file stream see it.

use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    EquivalenceProperties, PhysicalExpr, PhysicalSortExpr, conjunction_opt,
};
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use icesql_functions::comparison::Canonical;
use object_store::ObjectStore;
use parking_lot::Mutex;

use super::explain::{Explanation, fact};
use super::rows::{Counters, ScanContext, SplitReader};
use super::schedule::{Opener, Schedule};
use super::split::Split;
use super::statistics::bound_of;
use crate::provider::pinned::PinnedTables;

/// The column that a sort above the scan starts with.
#[derive(Clone, Copy, Debug)]
struct Preference {
    column: usize,
    descending: bool,
}

#[derive(Clone)]
pub(super) struct IcebergSource {
    pub(super) context: Arc<ScanContext>,
    schema: TableSchema,
    explanation: Arc<Explanation>,
    /// In a stock session nothing else holds them until the statement's other scans are planned.
    _pinned: Option<Arc<PinnedTables>>,
    /// DataFusion's own rules can hand a scan the filter of another, or one that drops rows that are needed.
    trusts_pushdown: bool,
    /// Static and dynamic filters, which only prune.
    pub(super) predicate: Option<Arc<dyn PhysicalExpr>>,
    preference: Option<Preference>,
    batch_size: Option<usize>,
    /// Weak, so that splits started ahead are cancelled when the last partition is dropped.
    schedule: Arc<Mutex<Weak<Schedule>>>,
    metrics: ExecutionPlanMetricsSet,
}

impl IcebergSource {
    pub(super) fn new(
        context: Arc<ScanContext>,
        explanation: Explanation,
        trusts_pushdown: bool,
    ) -> Self {
        Self {
            schema: TableSchema::builder(Arc::clone(&context.output)).build(),
            context,
            explanation: Arc::new(explanation),
            _pinned: None,
            trusts_pushdown,
            predicate: None,
            preference: None,
            batch_size: None,
            schedule: Arc::default(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    pub(super) fn holding(self, pinned: Arc<PinnedTables>) -> Self {
        Self { _pinned: Some(pinned), ..self }
    }

    /// A copy for the optimizer to change. It must not share running splits with the original.
    pub(super) fn variant(&self) -> Self {
        Self { schedule: Arc::default(), ..self.clone() }
    }
}

impl FileSource for IcebergSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let Some(batch_size) = self.batch_size else {
            return internal_err!("the scan was opened without a batch size");
        };
        let reader = SplitReader {
            context: Arc::clone(&self.context),
            predicate: self.predicate.clone(),
            backwards: self.preference.is_some_and(|preference| preference.descending),
            batch_size,
            limit: config.limit,
            counters: Counters::new(&self.metrics, partition),
        };
        // Under a limit or a top-k, the splits ahead may never be needed.
        let reads_all = config.limit.is_none() && self.preference.is_none();
        let all = config
            .file_groups
            .iter()
            .flat_map(|group| group.iter())
            .filter_map(|entry| entry.extension::<Split>().cloned());
        let mut shared = self.schedule.lock();
        let schedule =
            shared.upgrade().unwrap_or_else(|| Arc::new(Schedule::new(all.filter(|_| reads_all))));
        *shared = Arc::downgrade(&schedule);
        Ok(Arc::new(Opener { reader, schedule }))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_size: Some(batch_size), ..self.clone() })
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "iceberg"
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.explanation.fmt_as(format, f)?;
        self.predicate.iter().try_for_each(|predicate| fact(format, f, "predicate", predicate))
    }

    fn supports_repartitioning(&self) -> bool {
        false
    }

    /// Keeps the filters for pruning, and leaves testing rows to their owners. For that reason
    /// `filter` stays `None`: DataFusion would conclude that every row has passed it.
    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let unapplied = FilterPushdownPropagation::with_parent_pushdown_result(vec![
            PushedDown::No;
            filters.len()
        ]);
        if filters.is_empty() || !self.trusts_pushdown {
            return Ok(unapplied);
        }
        let predicate = conjunction_opt(self.predicate.iter().cloned().chain(filters));
        Ok(unapplied.with_updated_node(Arc::new(Self { predicate, ..self.variant() }) as _))
    }

    /// Reads the most promising files first, so that a top-k's bound soon prunes the others.
    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        _: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        let preference = order.first().and_then(|key| {
            Some(Preference {
                column: Canonical::physical_argument(&key.expr)
                    .unwrap_or(&key.expr)
                    .downcast_ref::<Column>()?
                    .index(),
                descending: key.options.descending,
            })
        });
        Ok(match preference {
            Some(_) => SortOrderPushdownResult::Inexact {
                inner: Arc::new(Self { preference, ..self.variant() }),
            },
            None => SortOrderPushdownResult::Unsupported,
        })
    }

    fn reorder_files(&self, entries: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        let (mut splits, helpers): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| entry.extension::<Split>().is_some());
        if let Some(Preference { column, descending }) = self.preference {
            let ScanContext { table, tasks, columns, .. } = &*self.context;
            splits.sort_by_cached_key(|entry| {
                bound_of(
                    table,
                    tasks.get(entry.extension::<Split>()?.task)?.file(),
                    columns.get(column)?,
                    descending,
                )
            });
            if descending {
                splits.reverse();
            }
        }
        splits.extend(helpers);
        splits
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.predicate.as_ref().map_or(Ok(TreeNodeRecursion::Continue), f)
    }
}
