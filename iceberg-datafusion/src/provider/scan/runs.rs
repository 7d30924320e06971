//! Deals sorted files out to partitions so that each partition reads one sorted run.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use iceberg_core::spec::{Datum, NullOrder, SortDirection, SortField, Transform, Type};

use super::rows::ScanContext;
use super::sorted::{SortKey, SortedExec};
use super::source::IcebergSource;
use super::split::Split;
use super::statistics::{nulls_in, range_of};

/// The same scan with as many partitions, each in the table's sort order. `None` if its files do not allow that.
///
/// With `other_end`, a key that has no nulls declares them at the end opposite to the table's.
pub(crate) fn in_sort_order(
    plan: &Arc<dyn ExecutionPlan>,
    other_end: bool,
) -> Option<Arc<dyn ExecutionPlan>> {
    let (config, source) =
        plan.downcast_ref::<DataSourceExec>()?.downcast_to_file_source::<IcebergSource>()?;
    let context = &*source.context;
    let order = context.table.metadata().sort_order();
    let all_sorted =
        context.tasks.iter().all(|task| task.file().sort_order_id() == Some(order.id()));
    if !all_sorted || context.is_in_parts || config.limit.is_some() {
        return None;
    }
    let keys: Vec<_> =
        order.fields().iter().map_while(|field| sort_key(context, field, other_end)).collect();
    let runs = runs(context, &keys, config.file_groups.len())?;

    let mut entries = vec![Vec::<PartitionedFile>::new(); context.tasks.len()];
    for entry in config.file_groups.iter().flat_map(FileGroup::iter) {
        if let Some(split) = entry.extension::<Split>() {
            entries[split.task].push(entry.clone());
        }
    }
    let group = |run: Run| {
        let tasks = run.tasks.into_iter();
        FileGroup::new(tasks.flat_map(|task| std::mem::take(&mut entries[task])).collect())
    };
    let mut ordered: FileScanConfig = config.clone();
    ordered.file_groups = runs.into_iter().map(group).collect();
    ordered.file_source = Arc::new(source.variant());
    ordered.preserve_order = true;
    let scan = DataSourceExec::from_data_source(ordered);
    Some(Arc::new(SortedExec::new(scan, keys, context.table.name())))
}

fn sort_key(context: &ScanContext, field: &SortField, other_end: bool) -> Option<SortKey> {
    let ScanContext { table, tasks, columns, .. } = context;
    let column = columns.iter().position(|column| column.id() == field.source_id())?;
    let ty = columns[column].ty();
    // Writers disagree on the order of UUIDs, NaNs and the two zeros.
    let is_agreed = ty.is_comparable() && !ty.is_floating() && *ty != Type::Uuid;
    let has_no_nulls =
        || tasks.iter().all(|task| nulls_in(table, task.file(), &columns[column]) == Some(0));
    let options = SortOptions {
        descending: field.direction() == SortDirection::Descending,
        nulls_first: (field.null_order() == NullOrder::First) ^ (other_end && has_no_nulls()),
    };
    (is_agreed && *field.transform() == Transform::Identity).then_some(SortKey { column, options })
}

#[derive(Clone, Default)]
struct Run {
    tasks: Vec<usize>,
    /// The first key of its last row lies no further than this. `None` if that is not known.
    end: Option<Datum>,
}

/// Exactly `count` runs, of which the last may be empty.
fn runs(context: &ScanContext, keys: &[SortKey], count: usize) -> Option<Vec<Run>> {
    let first = keys.first()?;
    let (column, descending) = (&context.columns[first.column], first.options.descending);
    let compare = |a: &Datum, b: &Datum| if descending { b.cmp(a) } else { a.cmp(b) };
    let mut runs = Vec::new();
    let mut bounded = Vec::new();
    for (task, file) in context.tasks.iter().map(|task| task.file()).enumerate() {
        match range_of(&context.table, file, column) {
            Some((lower, upper)) if descending => bounded.push((task, upper, lower)),
            Some((lower, upper)) => bounded.push((task, lower, upper)),
            None => runs.push(Run { tasks: vec![task], end: None }),
        }
    }
    bounded.sort_by(|a, b| compare(&a.1, &b.1).then_with(|| compare(&a.2, &b.2)));
    for (task, start, end) in bounded {
        if runs.len() > count {
            return None;
        }
        // Where two files share a value of the first key, later keys could interleave their rows.
        let precedes = |last: &Datum| {
            let order = compare(last, &start);
            order.is_lt() || (order.is_eq() && keys.len() == 1)
        };
        match runs.iter_mut().find(|run| run.end.as_ref().is_some_and(precedes)) {
            Some(run) => {
                run.tasks.push(task);
                run.end = Some(end);
            }
            None => runs.push(Run { tasks: vec![task], end: Some(end) }),
        }
    }
    (runs.len() <= count).then(|| {
        runs.resize(count, Run::default());
        runs
    })
}
