//! What EXPLAIN says about why a scan reads what it reads.

use std::collections::HashSet;
use std::fmt;

use datafusion::common::human_readable_size;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::DisplayFormatType;
use iceberg_core::Table;
use iceberg_core::scan::{FileScanTask, ScanReport};
use itertools::Itertools;

#[derive(Debug, Default)]
pub(super) struct Explanation(Vec<(&'static str, String)>);

impl Explanation {
    pub(super) fn new(
        table: &Table,
        report: &ScanReport,
        tasks: &[FileScanTask],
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
                ("files_after_column_pruning", tasks.len().to_string()),
            ]);
        }
        let bytes = tasks
            .iter()
            .fold(0, |bytes: u64, task| bytes.saturating_add(task.file().file_size_in_bytes()));
        let deletes: HashSet<_> = tasks
            .iter()
            .flat_map(FileScanTask::deletes)
            .map(|delete| delete.file().identity())
            .collect();
        facts.extend([
            ("bytes", human_readable_size(bytes as usize)),
            ("delete_files", deletes.len().to_string()),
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
