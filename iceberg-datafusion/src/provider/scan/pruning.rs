//! Decides which of a scan's filters may prune inside a Parquet file, and prunes row groups by them.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::physical_plan::ParquetFileMetrics;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, RowGroupAccessPlanFilter};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, Literal, cast,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{
    snapshot_generation, snapshot_physical_expr,
};
use datafusion::physical_optimizer::pruning::{PruningPredicate, build_pruning_predicate};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use icesql_common::parquet_indexes::lacks_null_count;
use icesql_functions::comparison::Canonical;
use icesql_workarounds::cast_unwrapping::has_misleading_cast;
use parquet::file::metadata::RowGroupMetaData;

use super::parquet::{Origin, ParquetFile};
use datafusion::datasource::physical_plan::parquet::{PagePruningAccessPlanFilter, RowGroupAccess};

type Filter = Arc<dyn PhysicalExpr>;

/// A longer list prunes no row group, and is slow to analyse for each file.
const MAX_LIST: usize = 1000;
/// A lookup of more values than this is not taken to be selective.
const MAX_LOOKUP: usize = 32;
/// Encoded this wide, a column has a thousand or more distinct values.
const MIN_LOOKUP_BITS: i64 = 10;

/// The filters of one file, rebuilt only when a dynamic filter has changed.
#[derive(Default)]
pub(super) struct Pruner {
    generation: Option<u64>,
    filters: Vec<Filter>,
    by_statistics: Option<Arc<PruningPredicate>>,
}

impl Pruner {
    /// Conjuncts over the file's own fields, or `None` if they rule the row group out.
    pub(super) fn filters_for(
        &mut self,
        file: &ParquetFile,
        row_group: usize,
    ) -> Result<Option<Vec<Filter>>> {
        let Some(predicate) = &file.reader.predicate else { return Ok(Some(Vec::new())) };
        let generation = Some(snapshot_generation(predicate));
        if self.generation != generation {
            let snapshot = snapshot_physical_expr(Arc::clone(predicate))?;
            let filters = split_conjunction(&snapshot)
                .into_iter()
                .filter_map(|filter| over_file(filter, file).transpose());
            let filters = filters.collect::<Result<Vec<_>>>()?;
            let by_statistics =
                build_pruning_predicate(conjunction(filters.clone()), &file.schema, &Count::new());
            *self = Self { generation, filters, by_statistics };
        }
        if let Some(predicate) = self
            .by_statistics
            .as_ref()
            .filter(|_| file.reader.context.parquet_options.global.pruning)
            .filter(|_| !file.footer.row_group(row_group).columns().iter().any(lacks_null_count))
        {
            let mut remaining = RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(1));
            let unused = ParquetFileMetrics::new(0, "", &ExecutionPlanMetricsSet::new());
            let groups = std::slice::from_ref(file.footer.row_group(row_group));
            remaining.prune_by_statistics(
                &file.schema,
                file.footer.file_metadata().schema_descr(),
                groups,
                predicate,
                &unused,
            );
            if remaining.remaining_row_group_count() == 0 {
                return Ok(None);
            }
        }
        Ok(Some(self.filters.clone()))
    }
}

/// Rewrites a filter for the file, unless Parquet's statistics could mislead about one of its columns.
fn over_file(filter: &Filter, file: &ParquetFile) -> Result<Option<Filter>> {
    if filter.is::<Literal>()
        || filter.downcast_ref::<InListExpr>().is_some_and(|list| list.len() > MAX_LIST)
    {
        return Ok(None);
    }
    if !collect_columns(filter).iter().all(|column| trusted_field(column, file).is_some()) {
        return Ok(None);
    }
    let rewritten = without_canonical(filter)?.transform_up(|expr| {
        let Some(column) = expr.downcast_ref::<Column>() else { return Ok(Transformed::no(expr)) };
        let Some((position, wanted)) = trusted_field(column, file) else {
            return Ok(Transformed::no(expr));
        };
        Ok(Transformed::yes(cast(
            Arc::new(Column::new(column.name(), position)),
            &file.schema,
            wanted.clone(),
        )?))
    });
    // DataFusion drops the casts of a filter that it prunes by, or casts the bounds.
    let rewritten = rewritten.data()?;
    Ok((!has_misleading_cast(&rewritten, &file.schema)?).then_some(rewritten))
}

/// The filter with `x` for `canonical(x)`, so that it can prune by bounds. It holds only where `x` has no NaN.
pub(super) fn without_canonical(filter: &Filter) -> Result<Filter> {
    // Lists and bloom filters go by the bits of a zero.
    if filter.exists(|expr| Ok(looks_up_zero(expr)))? {
        return Ok(Arc::clone(filter));
    }
    let is_stored = |value: &&Filter| {
        value.downcast_ref::<CastExpr>().map_or(*value, CastExpr::expr).is::<Column>()
    };
    let plain = |expr: Filter| {
        let value = Canonical::physical_argument(&expr).filter(is_stored).cloned();
        Ok(value.map_or(Transformed::no(expr), Transformed::yes))
    };
    Arc::clone(filter).transform_up(plain).data()
}

fn looks_up_zero(expr: &Filter) -> bool {
    let is_zero = |operand: &&Filter| {
        let value = operand.downcast_ref::<Literal>().map(Literal::value);
        matches!(value, Some(ScalarValue::Float32(Some(0.0)) | ScalarValue::Float64(Some(0.0))))
    };
    let orders = expr.downcast_ref::<BinaryExpr>().is_some_and(|binary| {
        matches!(binary.op(), Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
    });
    !orders && expr.children().iter().any(is_zero)
}

/// A column's position in the file, and its type in the scan.
fn trusted_field<'a>(column: &Column, file: &'a ParquetFile) -> Option<(usize, &'a DataType)> {
    let context = &file.reader.context;
    let (stored, wanted) = context.stored_arrow.column_with_name(column.name())?;
    let (field, Origin::Field(position)) =
        (&context.stored.fields()[stored], file.origins.get(stored)?)
    else {
        return None;
    };
    // Statistics leave NaN out, and row lineage is null in a file where it is inherited.
    let has_no_nan = || {
        file.task()
            .file()
            .column_metrics(field.id())
            .is_some_and(|metrics| metrics.nan_count == Some(0))
    };
    let is_table_column = iceberg_core::spec::MetadataColumn::with_id(field.id()).is_none();
    let keeps_values = match (file.schema.field(*position).data_type(), wanted.data_type()) {
        (DataType::Int32, DataType::Int64) | (DataType::Float32, DataType::Float64) => true,
        (DataType::Decimal128(narrow, from), DataType::Decimal128(wide, to)) => {
            from == to && narrow <= wide
        }
        (from, to) => from == to,
    };
    let trusted = keeps_values
        && is_table_column
        && field.ty().is_comparable()
        && (!field.ty().is_floating() || has_no_nan());
    trusted.then_some((*position, wanted.data_type()))
}

/// Whether a row group's bloom filters or page index may spare these filters most of its rows.
pub(super) fn may_skip_most(filters: &[Filter], file: &ParquetFile, row_group: usize) -> bool {
    let (footer, group) = (&file.footer, file.footer.row_group(row_group));
    let schema = footer.file_metadata().schema_descr();
    let fields: Vec<_> =
        filters.iter().flat_map(collect_columns).map(|column| column.index()).collect();
    let is_tested = |(leaf, _): &(usize, _)| fields.contains(&schema.get_column_root_idx(*leaf));
    let mut tested = group.columns().iter().enumerate().filter(is_tested).map(|(_, chunk)| chunk);
    if tested.clone().any(|chunk| chunk.bloom_filter_offset().is_some()) {
        return true;
    }
    if footer.column_index().is_none() || tested.all(|chunk| chunk.column_index_offset().is_none())
    {
        return false;
    }
    let mut access = ParquetAccessPlan::new_none(footer.num_row_groups());
    access.scan(row_group);
    let pages =
        PagePruningAccessPlanFilter::new(&conjunction(filters.to_vec()), Arc::clone(&file.schema));
    let unused = ParquetFileMetrics::new(0, "", &ExecutionPlanMetricsSet::new());
    match &pages.prune_plan_with_page_index(access, &file.schema, schema, footer, &unused).inner()
        [row_group]
    {
        RowGroupAccess::Scan => false,
        RowGroupAccess::Skip => true,
        RowGroupAccess::Selection(rows) => rows.row_count() < group.num_rows() as usize / 4 * 3,
    }
}

/// Whether a filter looks a few values up in a column that has many, so that few rows will pass.
pub(super) fn is_lookup(filter: &Filter, row_group: &RowGroupMetaData) -> bool {
    let has_many_values = |expr: &Filter| {
        let Some(column) = expr.downcast_ref::<Column>() else { return false };
        let mut chunks = row_group
            .columns()
            .iter()
            .filter(|chunk| chunk.column_path().parts() == [column.name()]);
        chunks.any(|chunk| {
            chunk.uncompressed_size().saturating_mul(8)
                >= row_group.num_rows().saturating_mul(MIN_LOOKUP_BITS)
        })
    };
    if let Some(list) = filter.downcast_ref::<InListExpr>() {
        // The list that a join makes of its keys tells -0.0 from 0.0, which the join does not.
        let is_exact = |item: &Filter| {
            item.downcast_ref::<Literal>()
                .is_some_and(|item| !item.value().data_type().is_floating())
        };
        let is_short = list.len() <= MAX_LOOKUP && list.list().iter().all(is_exact);
        return !list.negated() && is_short && has_many_values(list.expr());
    }
    filter.downcast_ref::<BinaryExpr>().is_some_and(|binary| match binary.op() {
        Operator::Eq => binary.right().is::<Literal>() && has_many_values(binary.left()),
        Operator::Or => is_lookup(binary.left(), row_group) && is_lookup(binary.right(), row_group),
        _ => false,
    })
}
