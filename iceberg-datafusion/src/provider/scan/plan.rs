//! Builds the physical plan of a scan.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::physical_expr::{conjunction, conjunction_opt};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExecBuilder;
use iceberg_core::Table;
use iceberg_core::expr::{Predicate, Rows};
use iceberg_core::manifest::Metrics;
use iceberg_core::scan::{FileScanTask, ScanReport, Version};
use iceberg_core::spec::{Field, MetadataColumn, Schema};

use super::explain::{Explanation, Totals};
use super::rows::ScanContext;
use super::source::IcebergSource;
use super::split;
use super::statistics::Summary;
use crate::error::external;
use crate::provider::convert::to_predicate;
use crate::provider::memory::{self, MemoryBudget};
use crate::provider::pinned::PinnedTables;

/// Metrics are held for every planned file, so a wide scan keeps those of its first columns only.
const MAX_METRICS_COLUMNS: usize = 32;

pub(crate) struct ScanRequest<'a> {
    pub(crate) table: Table,
    pub(crate) version: &'a Version,
    pub(crate) schema: &'a Schema,
    pub(crate) columns: Vec<Field>,
    /// All of them prune. Those without an opaque part are also applied.
    pub(crate) filters: &'a [Expr],
    pub(crate) limit: Option<usize>,
    pub(crate) tasks: Option<&'a [FileScanTask]>,
}

pub(crate) async fn plan(
    state: &dyn Session,
    request: ScanRequest<'_>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let ScanRequest { table, version, schema, mut columns, filters, limit, tasks } = request;
    let predicates: Vec<_> =
        filters.iter().map(|filter| to_predicate(std::slice::from_ref(filter), schema)).collect();
    let filters_where = |keep: fn(&Predicate) -> bool| {
        filters
            .iter()
            .zip(&predicates)
            .filter(|(_, predicate)| keep(predicate))
            .map(|(filter, _)| filter.clone())
            .collect()
    };
    let mut applied: Vec<Expr> = filters_where(|predicate| !predicate.has_opaque_part());
    let not_pruning: Vec<Expr> = filters_where(|predicate| !predicate.can_prune());
    let filter_columns = columns_in(&applied, schema);
    let predicate = Predicate::all(predicates);

    let selected = columns.len();
    let measured = filter_columns.iter().chain(&columns).filter(|field| field.ty().is_comparable());
    let metrics = Metrics::Of(measured.map(Field::id).take(MAX_METRICS_COLUMNS).collect());
    let unselected: Vec<_> =
        filter_columns.into_iter().filter(|field| !columns.contains(field)).collect();
    columns.extend(unselected);

    let (mut summary, mut totals) = (Summary::new(&table, &columns), Totals::default());
    let mut visit = |tasks: &[FileScanTask]| {
        summary.add(tasks);
        totals.add(tasks);
    };
    let (tasks, parts, report) = match tasks {
        Some(tasks) => {
            let tasks = matching(tasks, &predicate, &table)?;
            visit(&tasks);
            (tasks, Vec::new(), ScanReport::default())
        }
        None => {
            let scan = table.scan().at(version.clone()).filter(predicate).with_metrics(metrics);
            // A server's plan does not give the sequence numbers of files.
            let needs_manifests = columns.iter().any(|column| {
                column.id() == MetadataColumn::LastUpdatedSequenceNumber.field().id()
            });
            let scan = if needs_manifests { scan.by_manifests() } else { scan };
            let scan = limit.iter().fold(scan, |scan, rows| scan.limit(*rows as u64));
            let max_bytes =
                if limit.is_none() { MemoryBudget::for_file_list(state) } else { usize::MAX };
            let (plan, parts) = scan.plan_within(max_bytes, &mut visit).await.map_err(external)?;
            if !totals.needs_filter {
                applied.clear();
            }
            (plan.tasks, parts, plan.report)
        }
    };
    if applied.is_empty() {
        columns.truncate(selected);
    }
    let explanation = Explanation::new(&table, &report, &totals, &not_pruning);
    let statistics = summary.into_statistics(report.snapshot_id, columns.len())?;
    let mut context = ScanContext::new(state.config(), table, schema, columns, tasks)?;
    context.memory_limit = memory::limit(state.runtime_env()).unwrap_or(usize::MAX);
    context.is_in_parts = !parts.is_empty();
    let context = Arc::new(context);
    let groups = match context.is_in_parts {
        true => split::groups_of_parts(parts, state.config()),
        false => split::file_groups(&context, state.config())?,
    };
    let input = DFSchema::try_from(Arc::clone(&context.output))?;
    let compile = |filter| state.create_physical_expr(unnormalize_col(filter), &input);
    let is_corrected = icesql_rules::is_installed(state);
    let mut source = IcebergSource::new(Arc::clone(&context), explanation, is_corrected);
    if !is_corrected {
        // They only prune, so one over a column that is not read can be left out.
        let own = filters.iter().filter_map(|filter| compile(filter.clone()).ok());
        source.predicate = conjunction_opt(own);
    }
    let source = Arc::new(source.holding(PinnedTables::of(state)));
    // The table's own storage opens the files, but a scan must name some registered store.
    let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source);
    let scan = DataSourceExec::from_data_source(
        config.with_file_groups(groups).with_statistics(statistics).build(),
    );
    if applied.is_empty() {
        return Ok(scan);
    }

    let tests = applied.into_iter().map(compile);
    let projection = (selected < context.columns.len()).then(|| (0..selected).collect());
    let filter = FilterExecBuilder::new(conjunction(tests.collect::<Result<Vec<_>>>()?), scan)
        .apply_projection(projection)?
        .with_batch_size(state.config().batch_size())
        .with_default_selectivity(state.config().options().optimizer.default_filter_selectivity);
    Ok(Arc::new(filter.build()?))
}

/// The top-level columns that filters mention, in the schema's order.
pub(crate) fn columns_in(filters: &[Expr], schema: &Schema) -> Vec<Field> {
    let names: HashSet<_> =
        filters.iter().flat_map(Expr::column_refs).map(|column| column.name.as_str()).collect();
    schema.fields().iter().filter(|field| names.contains(field.name())).cloned().collect()
}

fn matching(
    tasks: &[FileScanTask],
    predicate: &Predicate,
    table: &Table,
) -> Result<Vec<FileScanTask>> {
    let mut kept = Vec::new();
    for task in tasks {
        let spec = table.metadata().spec_by_id(task.file().spec_id()).map_err(external)?;
        if predicate.rows_in_file(task.file(), spec) != Rows::None {
            kept.push(task.clone());
        }
    }
    Ok(kept)
}
