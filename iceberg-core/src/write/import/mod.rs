//! Describes existing Parquet files as data files of a table, without copying them.

mod definition;
mod source;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::new_empty_array;
use futures::{StreamExt, TryStreamExt};
use icesql_common::progress::counted;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::ColumnDescriptor;

pub use self::definition::describe_source;
pub use self::source::FileSource;
use self::source::Listed;
use super::keys::Term;
use super::metrics::{MetricsPlan, column_range};
use super::output::split_offsets;
use crate::columnar::{self, Layout};
use crate::manifest::DataFile;
use crate::ownership::{ImportRecords, check_importable};
use crate::read::{self, RenamedFooter, read_footer};
use crate::spec::{Datum, Field, NameMapping, Operation, PartitionField, Schema, Transform};
use crate::transaction::{SnapshotChange, Transaction};
use crate::{Error, Result, Table, storage};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Which files [`add_files`] takes.
#[derive(Debug)]
pub struct Import<'a> {
    /// Where they are.
    pub source: FileSource<'a>,
    /// Only files in folders with these values.
    pub partition_filter: &'a BTreeMap<String, String>,
    /// Whether a file that the table already has is an error.
    pub check_duplicates: bool,
    /// How many footers to read at once.
    pub parallelism: usize,
    /// Whether a file that is deleted while the others are read is passed over.
    pub ignore_missing: bool,
}

/// Appends existing Parquet files to a table, and returns them. They must fit its schema and partition spec.
pub async fn add_files(table: &Table, import: Import<'_>) -> Result<Vec<DataFile>> {
    table.check_writable()?;
    let metadata = table.metadata();
    Term::of_spec(metadata.schema(), metadata.spec())?;
    let stored_mapping = metadata.name_mapping()?;
    let importer = Importer {
        table,
        schema: metadata.schema(),
        mapping: stored_mapping.clone().unwrap_or_else(|| NameMapping::of(metadata.schema())),
        metrics: MetricsPlan::new(metadata, metadata.schema())?,
    };
    let found = importer.find(&import).await?;
    if import.check_duplicates {
        check_new(table, &found).await?;
    }
    let real: Vec<_> = found.iter().map(|file| storage::canonical(&file.location)).collect();
    check_importable(table, &real).await?;
    let described: Vec<_> = found.into_iter().map(|file| importer.describe(file)).collect();
    let described = futures::stream::iter(described).buffered(import.parallelism.max(1));
    let is_there = |file: &Result<_>| {
        !(import.ignore_missing && file.as_ref().is_err_and(Error::is_missing_file))
    };
    let files: Vec<_> = counted("files read", described)
        .filter(|file| std::future::ready(is_there(file)))
        .try_collect()
        .await?;

    let mut transaction = Transaction::new(table);
    if stored_mapping.is_none() {
        let json = serde_json::to_string(&importer.mapping).map_err(Error::invalid)?;
        transaction.set_properties([(NameMapping::PROPERTY.to_owned(), json)].into())?;
    }
    let change = SnapshotChange::new(Operation::Append).add_files(files.iter().cloned());
    transaction.add(if import.check_duplicates { change.unless_present() } else { change });
    let records = ImportRecords::write(table, &import.source.location(), &real).await;
    let committed = transaction.commit().await;
    if committed.as_ref().is_err_and(|error| !matches!(error, Error::CommitUnknown(_))) {
        records.discard().await;
    }
    committed.map(|_| files)
}

struct Found {
    location: String,
    size: u64,
    /// The table's columns that its folders name, with their values.
    folder_values: Vec<(Field, Option<Datum>)>,
}

/// Unlike the check at commit, this one sees through other spellings of a location.
async fn check_new(table: &Table, found: &[Found]) -> Result<()> {
    let name = |location: &str| storage::file_name(location).to_owned();
    let names: HashSet<_> = found.iter().map(|file| name(&file.location)).collect();
    let tasks = table.scan().plan().await?.tasks;
    let alike =
        tasks.iter().map(|task| task.file().path()).filter(|path| names.contains(&name(path)));
    let live: HashSet<_> = alike.map(storage::canonical).collect();
    match found
        .iter()
        .find(|file| !live.is_empty() && live.contains(&storage::canonical(&file.location)))
    {
        Some(file) => {
            Err(Error::invalid(format!("{} is already in table {}", file.location, table.name())))
        }
        None => Ok(()),
    }
}

struct Importer<'a> {
    table: &'a Table,
    schema: &'a Schema,
    mapping: NameMapping,
    metrics: MetricsPlan,
}

impl Importer<'_> {
    async fn find(&self, import: &Import<'_>) -> Result<Vec<Found>> {
        let wanted =
            import.partition_filter.iter().map(|(name, value)| self.column_value(name, value));
        let wanted: Vec<_> = wanted.collect::<Result<_>>()?;
        let mut found = Vec::new();
        for Listed { location, size, own, above } in
            import.source.list(self.table.storage()).await?
        {
            // The given folder may itself be a partition, but those above it may also be named so by chance.
            let named = own
                .iter()
                .chain(above.iter().filter(|(name, _)| self.schema.find(&[name]).is_some()));
            let folder_values = named.map(|(name, value)| self.column_value(name, value));
            let folder_values: Vec<_> =
                folder_values.collect::<Result<_>>().map_err(|cause| refusal(&location, cause))?;
            if wanted.iter().all(|value| folder_values.contains(value)) {
                found.push(Found { location, size, folder_values });
            }
        }
        // An empty Hive table can become an empty table, but otherwise no files mean a mistake.
        if found.is_empty() && !self.table.is_staged() {
            let filtered = if wanted.is_empty() { "" } else { " in the partitions asked for" };
            return Err(Error::invalid(format!(
                "there are no files at {}{filtered}",
                import.source.location()
            )));
        }
        found.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(found)
    }

    fn column_value(&self, name: &str, text: &str) -> Result<(Field, Option<Datum>)> {
        let missing =
            || Error::invalid(format!("table {} has no column {name}", self.table.name()));
        let field = self.schema.find(&[name]).ok_or_else(missing)?;
        Ok((
            field.clone(),
            (text != HIVE_NULL).then(|| Datum::parse(text, field.ty())).transpose()?,
        ))
    }

    async fn describe(&self, file: Found) -> Result<DataFile> {
        let raw = Arc::new(read_footer(self.table.storage(), &file.location, file.size).await?);
        self.data_file(&file, &raw).map_err(|cause| refusal(&file.location, cause))
    }

    fn data_file(&self, file: &Found, raw: &Arc<ParquetMetaData>) -> Result<DataFile> {
        let renamed = read::rename_footer(raw, self.schema, Some(&self.mapping))?;
        let footer = renamed.metadata();
        self.check_names(raw, footer)?;
        self.check_columns(file, &renamed)?;
        let spec = self.table.metadata().spec();
        Ok(DataFile {
            path: file.location.clone(),
            spec_id: spec.id(),
            partition: spec
                .fields()
                .iter()
                .map(|field| self.partition_value(field, file, footer))
                .collect::<Result<_>>()?,
            record_count: footer.file_metadata().num_rows().unsigned_abs(),
            file_size_in_bytes: file.size,
            metrics: self.metrics.measure(
                footer,
                |leaf| self.field_in(leaf).map(Field::id),
                &HashMap::new(),
            ),
            split_offsets: split_offsets(footer),
            ..DataFile::default()
        })
    }

    /// The field that a leaf of a renamed footer holds, unless it lies in a list or map.
    fn field_in(&self, leaf: &ColumnDescriptor) -> Option<&Field> {
        let names = leaf.path().parts();
        let field = self.schema.find(names).filter(|_| leaf.max_rep_level() == 0)?;
        self.schema
            .path(field.id())?
            .iter()
            .map(|step| step.name())
            .eq(names.iter().map(String::as_str))
            .then_some(field)
    }

    fn leaf_of(&self, field: &Field, footer: &ParquetMetaData) -> Option<usize> {
        let mut leaves = footer.file_metadata().schema_descr().columns().iter();
        leaves.position(|leaf| self.field_in(leaf).is_some_and(|held| held.id() == field.id()))
    }

    /// Refuses a column that has the name of one field, but would be read as another or as none.
    fn check_names(&self, raw: &ParquetMetaData, renamed: &ParquetMetaData) -> Result<()> {
        let [stored, read_as] =
            [raw, renamed].map(|footer| footer.file_metadata().schema_descr().columns());
        for (stored, read_as) in stored.iter().zip(read_as) {
            let depth = if stored.max_rep_level() == 0 { stored.path().parts().len() } else { 1 };
            let Some(meant) = self.schema.find(&stored.path().parts()[..depth]) else { continue };
            let name = self.schema.full_name(meant.id()).unwrap_or_default();
            if read_as.path().parts()[..depth].join(".") != name {
                let stored = stored.path().parts()[..depth].join(".");
                let why = if stored == name {
                    "its field id differs"
                } else {
                    "names must match exactly"
                };
                return Err(Error::invalid(format!(
                    "its column {stored} would not be read as column {name}: {why}"
                )));
            }
        }
        Ok(())
    }

    fn check_columns(&self, file: &Found, renamed: &RenamedFooter) -> Result<()> {
        let footer = renamed.metadata();
        let details = footer.file_metadata();
        let hint = details
            .key_value_metadata()
            .filter(|pairs| pairs.iter().any(|pair| pair.key == ARROW_SCHEMA_META_KEY));
        let stored =
            parquet_to_arrow_schema(details.schema_descr(), hint).map_err(Error::invalid)?;
        let spec = self.table.metadata().spec();
        if !self.schema.fields().iter().any(|field| renamed.has_field(field.id())) {
            return Err(Error::invalid("it has none of the table's columns"));
        }
        for field in self.schema.fields() {
            let name = field.name();
            let is_identity = |part: &PartitionField| {
                part.source_id() == field.id() && *part.transform() == Transform::Identity
            };
            let in_folder = file.folder_values.iter().find(|(column, _)| column.id() == field.id());
            let has_nulls = match (
                stored.column_with_name(name).filter(|_| renamed.has_field(field.id())),
                in_folder,
            ) {
                (Some((_, column)), _) => {
                    let data_type = columnar::type_to_arrow(field.ty(), Layout::Plain);
                    read::conform(&new_empty_array(column.data_type()), field, &data_type)?;
                    self.leaf_of(field, footer)
                        .is_some_and(|leaf| null_count(footer, leaf).is_some_and(|nulls| nulls > 0))
                }
                (None, Some((_, value))) if spec.fields().iter().any(is_identity) => {
                    value.is_none()
                }
                (None, Some(_)) => {
                    return Err(Error::invalid(format!(
                        "only its folder gives column {name}, so the table must be PARTITIONED BY ({name})"
                    )));
                }
                (None, None) => field.initial_default().is_none(),
            };
            if has_nulls && field.is_required() {
                return Err(Error::invalid(format!(
                    "column {name} is required, but would be NULL"
                )));
            }
        }
        Ok(())
    }

    /// The value that the file's folder gives, or else the one that its statistics prove for every row.
    fn partition_value(
        &self,
        part: &PartitionField,
        file: &Found,
        footer: &ParquetMetaData,
    ) -> Result<Option<Datum>> {
        let transform = part.transform();
        let Some(field) =
            self.schema.field(part.source_id()).filter(|_| *transform != Transform::Void)
        else {
            return Ok(None);
        };
        let apply = |value: &Datum| transform.apply(value, field.ty());
        let in_folder = file.folder_values.iter().find(|(column, _)| column.id() == field.id());
        let rows = footer.file_metadata().num_rows().unsigned_abs();
        let proven = match self.leaf_of(field, footer) {
            None => match in_folder {
                Some((_, value)) => return Ok(value.as_ref().map(apply).transpose()?.flatten()),
                None => {
                    return Err(Error::invalid(format!(
                        "neither it nor its folder gives column {}",
                        field.name()
                    )));
                }
            },
            Some(leaf) => {
                match (null_count(footer, leaf), column_range(footer, leaf, field.ty())) {
                    (Some(nulls), _) if nulls == rows => Some(None),
                    // Statistics say nothing of NaNs, and a bucket nothing of the values between two others.
                    (Some(0), Some((lower, upper))) if !field.ty().is_floating() => {
                        let ordered = !matches!(transform, Transform::Bucket(_)) || lower == upper;
                        let value = apply(&lower)?;
                        (ordered && value == apply(&upper)?).then_some(value)
                    }
                    _ => None,
                }
            }
        };
        // A folder's time may be that of another zone.
        if let (Some(value), Some((_, named))) = (&proven, in_folder)
            && *transform == Transform::Identity
            && value != named
            && field.ty().units_per_day().is_none_or(|units| units == 1)
        {
            return Err(Error::invalid(format!(
                "its rows and its folder differ in {}",
                field.name()
            )));
        }
        proven.ok_or_else(|| {
            Error::invalid(format!(
                "its statistics do not show that all its rows have the same {}",
                part.name()
            ))
        })
    }
}

fn refusal(location: &str, cause: Error) -> Error {
    Error::invalid(format!("cannot add {location}: {cause}"))
}

fn null_count(footer: &ParquetMetaData, leaf: usize) -> Option<u64> {
    if footer.file_metadata().schema_descr().column(leaf).max_def_level() == 0 {
        return Some(0);
    }
    footer.row_groups().iter().map(|group| group.column(leaf).statistics()?.null_count_opt()).sum()
}
