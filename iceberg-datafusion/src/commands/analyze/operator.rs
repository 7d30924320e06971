//! What `EXPLAIN ANALYZE` says of one operator that has run.

use std::fmt;
use std::time::Duration;

use datafusion::common::human_readable_size;
use datafusion::physical_plan::metrics::{MetricValue, MetricsSet};
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use itertools::Itertools;

/// The counters of a scan that are shown unless they are zero: the line, the metric, and what it counts.
const COUNTERS: [(&str, &str, &str); 5] = [
    ("row groups", "row_groups_pruned", "pruned"),
    ("row groups", "row_groups_cached", "from the cache"),
    ("splits", "splits_pruned_at_run_time", "pruned at run time"),
    ("rows", "rows_decoded", "decoded"),
    ("rows", "rows_deleted", "deleted"),
];

/// DataFusion's own counts for plain Parquet files.
const PRUNING: [(&str, &str); 3] = [
    ("row groups", "row_groups_pruned_statistics"),
    ("row groups by bloom filter", "row_groups_pruned_bloom_filter"),
    ("rows by page index", "page_index_rows_pruned"),
];

/// An operator that keeps no time still reports a nanosecond or two.
const MIN_NANOS: usize = 100;

pub(super) struct Operator {
    /// Empty where there is no figure, as for what ran on a cluster.
    pub(super) rows: String,
    /// The operator's own work, summed over threads.
    pub(super) time: String,
    pub(super) title: String,
    pub(super) notes: Vec<String>,
}

impl Operator {
    pub(super) fn of(node: &dyn ExecutionPlan) -> Self {
        let metrics = node.metrics().unwrap_or_default().aggregate_by_name();
        let facts =
            Facts(fmt::from_fn(|f| node.fmt_as(DisplayFormatType::TreeRender, f)).to_string());
        let name = node.name().replacen("Exec", "", 1);
        let (title, mut notes) = match (name.as_str(), facts.get("table"), facts.get("format")) {
            ("DataSource", Some(table), _) => (format!("Scan {table}"), pruning(&facts, &metrics)),
            ("DataSource" | "TextScan", None, Some(format)) => {
                (format!("Scan {format}"), file_pruning(&facts, &metrics))
            }
            _ => {
                let details =
                    facts.0.strip_prefix(&format!("{}: ", node.name())).unwrap_or(&facts.0);
                // A column that is only passed on is written `id=id`.
                let detail = |line| match str::split_once(line, '=') {
                    Some((name, value)) if name == value || value.is_empty() => name,
                    _ => line,
                };
                (
                    format!(
                        "{name} {}",
                        details
                            .lines()
                            .filter(|line| !line.is_empty() && *line != node.name())
                            .map(detail)
                            .join(", ")
                    ),
                    Vec::new(),
                )
            }
        };
        if let Some(bytes) = metrics.spilled_bytes().filter(|&bytes| bytes > 0) {
            notes.push(format!("spilled: {}", human_readable_size(bytes)));
        }
        // A scan counts the time that it takes to decode under another name.
        let nanos =
            count(&metrics, "time_elapsed_processing").max(metrics.elapsed_compute().unwrap_or(0));
        Self {
            rows: metrics.output_rows().map(grouped).unwrap_or_default(),
            time: if nanos < MIN_NANOS {
                String::new()
            } else {
                duration(Duration::from_nanos(nanos as u64))
            },
            title,
            notes,
        }
    }
}

/// The `name=value` lines that an operator describes itself with.
struct Facts(String);

impl Facts {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }
}

/// What the scan of a table left unread.
fn pruning(facts: &Facts, metrics: &MetricsSet) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some((in_partitions, all)) =
        facts.get("files_after_partition_pruning").and_then(|files| files.split_once(" of "))
    {
        let mut parts = vec![format!(
            "files: {} of {all}",
            facts.get("files_after_column_pruning").unwrap_or(in_partitions)
        )];
        parts.extend(
            (in_partitions != all).then(|| format!("{in_partitions} after partition pruning")),
        );
        parts.extend(facts.get("bytes").map(str::to_owned));
        parts.extend(facts.get("manifests").map(|manifests| format!("manifests: {manifests}")));
        parts.extend(
            facts
                .get("delete_files")
                .filter(|&files| files != "0")
                .map(|files| format!("delete files: {files}")),
        );
        parts.extend(facts.get("stopped_at_limit").map(|_| "stopped at the limit".to_owned()));
        notes.push(parts.join(", "));
    }
    let counted = COUNTERS.iter().filter(|(_, metric, _)| count(metrics, metric) > 0);
    for (line, counters) in &counted.chunk_by(|(line, ..)| *line) {
        let mut counts =
            counters.map(|(_, metric, what)| format!("{} {what}", grouped(count(metrics, metric))));
        notes.push(format!("{line}: {}", counts.join(", ")));
    }
    notes.extend(facts.get("cannot_prune").map(|filters| format!("cannot prune by: {filters}")));
    notes
}

fn file_pruning(facts: &Facts, metrics: &MetricsSet) -> Vec<String> {
    let pruned = PRUNING.iter().filter_map(|(line, metric)| match value(metrics, metric)? {
        MetricValue::PruningMetrics { pruning_metrics: counts, .. } if counts.pruned() > 0 => {
            Some(format!(
                "{line}: {} of {} pruned",
                grouped(counts.pruned()),
                grouped(counts.pruned() + counts.matched())
            ))
        }
        _ => None,
    });
    facts.get("files").map(|files| format!("files: {files}")).into_iter().chain(pruned).collect()
}

fn value<'a>(metrics: &'a MetricsSet, name: &str) -> Option<&'a MetricValue> {
    metrics.iter().map(|metric| metric.value()).find(|value| value.name() == name)
}

fn count(metrics: &MetricsSet, name: &str) -> usize {
    value(metrics, name).map_or(0, MetricValue::as_usize)
}

/// `1,234,567`.
pub(super) fn grouped(number: usize) -> String {
    number.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

pub(super) fn duration(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds => format!("{:.1} ms", seconds * 1000.0),
    }
}
