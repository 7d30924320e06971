//! What EXPLAIN says about why a scan reads what it reads.

use std::collections::HashSet;
use std::fmt;

use datafusion::common::human_readable_size;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::DisplayFormatType;
use iceberg_core::Table;
use iceberg_core::scan::{FileScanTask, ScanReport};
use itertools::Itertools;

/// What a scan's files add up to.
#[derive(Default)]
pub(super) struct Totals {
    files: usize,
    bytes: u64,
    deletes: HashSet<(String, Option<u64>)>,
    /// Whether some rows must be tested against the filter.
    pub(super) needs_filter: bool,
}

impl Totals {
    pub(super) fn add(&mut self, tasks: &[FileScanTask]) {
        self.files += tasks.len();
        for task in tasks {
            self.bytes = self.bytes.saturating_add(task.file().file_size_in_bytes());
            self.needs_filter |= task.rows() != iceberg_core::expr::Rows::All;
        }
        let deletes =
            tasks.iter().flat_map(FileScanTask::deletes).map(|delete| delete.file().identity());
        self.deletes.extend(deletes.unique().map(|(path, offset)| (path.to_owned(), offset)));
    }
}

#[derive(Debug, Default)]
pub(super) struct Explanation(Vec<(&'static str, String)>);

impl Explanation {
    pub(super) fn new(
        table: &Table,
        report: &ScanReport,
        totals: &Totals,
        not_pruning: &[Expr],
    ) -> Self {
        let mut facts = vec![("table", table.name())];
        if let Some(snapshot) = report.snapshot_id {
            let all_files =
                report.files.map_or_else(|| "unknown".to_owned(), |files| files.to_string());
            facts.extend([
                ("snapshot", snapshot.to_string()),
                ("manifests", format!("{} of {}", report.manifests_read, report.manifests)),
                (
                    "files_after_partition_pruning",
                    format!("{} of {all_files}", report.files_in_partitions),
                ),
                ("files_after_column_pruning", totals.files.to_string()),
            ]);
        }
        facts.extend([
            ("bytes", human_readable_size(totals.bytes as usize)),
            ("delete_files", totals.deletes.len().to_string()),
        ]);
        if report.stopped_at_limit {
            facts.push(("stopped_at_limit", "true".into()));
        }
        if !not_pruning.is_empty() {
            facts.push(("cannot_prune", format!("[{}]", not_pruning.iter().format(", "))));
        }
        Self(facts)
    }

    pub(super) fn fmt_as(
        &self,
        format: DisplayFormatType,
        f: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| fact(format, f, name, value))
    }
}

pub(super) fn fact(
    format: DisplayFormatType,
    f: &mut fmt::Formatter<'_>,
    name: &str,
    value: &dyn fmt::Display,
) -> fmt::Result {
    match format {
        DisplayFormatType::TreeRender => writeln!(f, "{name}={value}"),
        DisplayFormatType::Default | DisplayFormatType::Verbose => write!(f, ", {name}={value}"),
    }
}
