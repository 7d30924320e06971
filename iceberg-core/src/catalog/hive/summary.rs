//! What a table's entry repeats of its metadata, for Hive's planner and for people who browse the metastore.

use serde::Serialize;

use super::ids::storage;
use super::wire::Struct;
use crate::spec::{Properties, TableMetadata};

const MAX_PARAMETER_CHARACTERS: usize = 32_672;
const STORAGE_HANDLER: &str = "storage_handler";
const HIVE_CLASSES: &str = "org.apache.iceberg.mr.hive.HiveIceberg";

pub(super) struct Summary {
    /// `None` removes a parameter, which would otherwise describe an earlier version.
    parameters: Vec<(&'static str, Option<String>)>,
    /// Whether Hive itself is to read the table, if anything says so.
    is_for_hive: Option<bool>,
}

impl Summary {
    /// `is_for_hive` is the catalog's setting, which the table's own wins over.
    pub(super) fn of(table: &TableMetadata, is_for_hive: Option<bool>) -> Self {
        let snapshot = table.current_snapshot();
        let total = |key| {
            snapshot
                .map_or(Some(0), |snapshot| snapshot.summary_count(key))
                .map(|count| count.to_string())
        };
        let parameters = vec![
            ("uuid", Some(table.uuid().to_string()).filter(|_| !table.uuid().is_nil())),
            ("numFiles", total("total-data-files")),
            ("numRows", total("total-records")),
            ("totalSize", total("total-files-size")),
            ("snapshot-count", Some(table.snapshots().len().to_string())),
            ("current-snapshot-id", snapshot.map(|it| it.id().to_string())),
            ("current-snapshot-timestamp-ms", snapshot.map(|it| it.timestamp_ms().to_string())),
            ("current-snapshot-summary", snapshot.and_then(|it| json(it.summary()))),
            ("current-schema", json(table.schema())),
            (
                "default-partition-spec",
                json(table.spec()).filter(|_| !table.spec().fields().is_empty()),
            ),
            (
                "default-sort-order",
                json(table.sort_order()).filter(|_| !table.sort_order().fields().is_empty()),
            ),
        ];
        Self {
            parameters,
            is_for_hive: table.property("engine.hive.enabled").ok().flatten().or(is_for_hive),
        }
    }

    pub(super) fn update_parameters(&self, parameters: &mut Properties) {
        let handler = self
            .is_for_hive
            .map(|is_on| (STORAGE_HANDLER, is_on.then(|| format!("{HIVE_CLASSES}StorageHandler"))));
        for (key, value) in self.parameters.iter().cloned().chain(handler) {
            match value {
                Some(value) => parameters.insert(key.to_owned(), value),
                None => parameters.remove(key),
            };
        }
    }

    /// Names the classes that read the table, unless an entry that has some says nothing of Hive.
    pub(super) fn with_classes(&self, descriptor: Struct) -> Struct {
        let [input, output, serde] = match self.is_for_hive {
            None if descriptor.child(storage::SERDE).is_some() => return descriptor,
            Some(true) => ["InputFormat", "OutputFormat", "SerDe"]
                .map(|class| format!("{HIVE_CLASSES}{class}")),
            _ => [
                "mapred.FileInputFormat",
                "mapred.FileOutputFormat",
                "hive.serde2.lazy.LazySimpleSerDe",
            ]
            .map(|class| format!("org.apache.hadoop.{class}")),
        };
        let serde = Struct::default()
            .with(storage::SERDE_CLASS, serde.as_str())
            .with(storage::SERDE_PARAMETERS, &Properties::new());
        descriptor
            .with(storage::INPUT_FORMAT, input.as_str())
            .with(storage::OUTPUT_FORMAT, output.as_str())
            .with(storage::SERDE, serde)
    }
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok().filter(|json| json.len() <= MAX_PARAMETER_CHARACTERS)
}
