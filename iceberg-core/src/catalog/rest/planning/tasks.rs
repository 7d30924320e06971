//! The files in a server's plan.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::filter::Filter;
use crate::expr::Rows;
use crate::manifest::{DataFile, EntryStatus, FileContent, FileFormat, ManifestEntry};
use crate::scan::FileScanTask;
use crate::spec::{Datum, Field, FieldId, TableMetadata};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct ScanTasks {
    delete_files: Option<Vec<ContentFile>>,
    file_scan_tasks: Option<Vec<Task>>,
    pub(super) plan_tasks: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Task {
    data_file: ContentFile,
    delete_file_references: Option<Vec<usize>>,
    #[serde(default)]
    residual_filter: Value,
}

/// Column metrics are left out: the specification and Java disagree on the form of bounds.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ContentFile {
    content: String,
    file_path: String,
    file_format: String,
    spec_id: i32,
    #[serde(default)]
    partition: Value,
    file_size_in_bytes: u64,
    record_count: u64,
    key_metadata: Option<String>,
    split_offsets: Option<Vec<i64>>,
    sort_order_id: Option<i32>,
    first_row_id: Option<i64>,
    equality_ids: Option<Vec<FieldId>>,
    referenced_data_file: Option<String>,
    content_offset: Option<u64>,
    content_size_in_bytes: Option<u64>,
}

impl ScanTasks {
    pub(super) fn into_files(
        self,
        table: &TableMetadata,
        filter: &Filter,
    ) -> Result<Vec<FileScanTask>, String> {
        let deletes = self.delete_files.into_iter().flatten().map(|file| file.into_entry(table));
        let deletes: Vec<_> = deletes.collect::<Result<_, _>>()?;
        let mut files = Vec::new();
        for Task { data_file, delete_file_references, residual_filter } in
            self.file_scan_tasks.into_iter().flatten()
        {
            if !filter.covers(&residual_filter) {
                return Err("the server adds a filter of its own, which is not supported".into());
            }
            if residual_filter == false || residual_filter["type"] == "false" {
                continue;
            }
            let entry = data_file.into_entry(table)?;
            let own = delete_file_references.into_iter().flatten().map(|index| {
                let mut delete = deletes
                    .get(index)
                    .filter(|delete| delete.file.content != FileContent::Data)?
                    .clone();
                // The specification leaves this out, as the task says it.
                if delete.file.is_deletion_vector() {
                    delete.file.referenced_data_file.get_or_insert_with(|| entry.file.path.clone());
                }
                Some(Arc::new(delete))
            });
            match own.collect::<Option<_>>().filter(|_| entry.file.content == FileContent::Data) {
                Some(deletes) => files.push(FileScanTask { entry, deletes, rows: Rows::Some }),
                None => return Err(format!("the task for {} is malformed", entry.file.path)),
            }
        }
        Ok(files)
    }
}

impl ContentFile {
    fn into_entry(self, table: &TableMetadata) -> Result<ManifestEntry, String> {
        let malformed = |what: &str| format!("the {what} of {} is not understood", self.file_path);
        let content = match self.content.to_lowercase().replace('_', "-").as_str() {
            "data" => FileContent::Data,
            "position-deletes" => FileContent::PositionDeletes,
            "equality-deletes" => FileContent::EqualityDeletes,
            _ => return Err(malformed("content")),
        };
        let spec = table.spec_by_id(self.spec_id).map_err(|_| malformed("partition spec"))?;
        let value = |(position, field): (usize, &Field)| {
            // Older servers send an object by field id, without its nulls.
            let json = match &self.partition {
                Value::Object(by_id) => by_id.get(&field.id().to_string()).unwrap_or(&Value::Null),
                other => other.get(position)?,
            };
            if json.is_null() {
                Some(None)
            } else {
                Datum::from_json(json, field.ty()).ok().map(Some)
            }
        };
        let partition =
            table.partition_type(spec).iter().enumerate().map(value).collect::<Option<_>>();
        let file = DataFile {
            content,
            format: FileFormat::named(self.file_format.as_bytes())
                .ok_or_else(|| malformed("format"))?,
            partition: partition.ok_or_else(|| malformed("partition"))?,
            key_metadata: self
                .key_metadata
                .map(hex::decode)
                .transpose()
                .map_err(|_| malformed("key"))?,
            path: self.file_path,
            spec_id: self.spec_id,
            record_count: self.record_count,
            file_size_in_bytes: self.file_size_in_bytes,
            metrics: Vec::new(),
            split_offsets: self.split_offsets.unwrap_or_default(),
            equality_ids: self.equality_ids.unwrap_or_default(),
            sort_order_id: self.sort_order_id,
            first_row_id: self.first_row_id,
            referenced_data_file: self.referenced_data_file,
            content_offset: self.content_offset,
            content_size_in_bytes: self.content_size_in_bytes,
        };
        let sequence_number =
            if content == FileContent::Data { 0 } else { ManifestEntry::APPLIES_AS_LISTED };
        Ok(ManifestEntry {
            status: EntryStatus::Existing,
            snapshot_id: 0,
            sequence_number,
            file_sequence_number: None,
            file,
        })
    }
}
