//! Equality deletes: which columns hold their keys, and which files merge into one set.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use foldhash::{HashMap, HashSet};
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;
use tokio::sync::OnceCell;

use super::key_set::{DeletedKeys, KeySet};
use super::load_all;
use crate::columnar::{Layout, nested_column, schema_to_arrow, type_to_arrow};
use crate::manifest::{FileContent, ManifestEntry};
use crate::read::{FileReader, conform};
use crate::scan::FileScanTask;
use crate::spec::{Field, FieldId, Schema, TableMetadata, Type};
use crate::{Error, Result, Table};

/// The equality deletes that apply to one data file. Cheap to clone.
#[derive(Clone, Debug)]
pub struct EqualityDeletes {
    sets: Vec<Arc<Loaded>>,
    /// The data file's sequence number.
    written: i64,
}

impl EqualityDeletes {
    /// Which rows survive, given an array for each of the loader's [key columns](super::DeleteLoader::key_columns).
    pub fn keep(&self, key_columns: &[ArrayRef]) -> Result<BooleanBuffer> {
        let masks = self.sets.iter().map(|set| {
            let keys: Vec<_> =
                set.fields.iter().map(|field| field.values(key_columns)).try_collect()?;
            set.keys.keep(&keys, self.written)
        });
        let kept = masks.reduce(|left, right| Ok(&left? & &right?));
        kept.unwrap_or_else(|| Err(Error::Internal("equality deletes without a file".into())))
    }
}

#[derive(Debug)]
struct Loaded {
    fields: Vec<KeyField>,
    keys: KeySet,
}

/// Where one field of a key lies among some top-level columns.
#[derive(Debug)]
struct KeyField {
    field: Field,
    column: usize,
    /// The names that lead down from that column.
    path: Vec<String>,
}

impl KeyField {
    fn locate(columns: &Schema, ids: &[FieldId]) -> Result<Vec<Self>> {
        let locate = |id: FieldId| {
            let path = columns.path(id)?;
            let column = columns.fields().iter().position(|column| column.id == path[0].id)?;
            let names = path[1..].iter().map(|field| field.name.clone()).collect();
            Some(Self { field: (*path.last()?).clone(), column, path: names })
        };
        ids.iter()
            .map(|&id| {
                locate(id).ok_or_else(|| Error::Internal(format!("key field {id} is not read")))
            })
            .collect()
    }

    fn values(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        let column = columns
            .get(self.column)
            .ok_or_else(|| Error::Internal("a key column is missing".into()))?;
        let values = nested_column(column, self.path.iter().map(String::as_str))?;
        conform(&values, &self.field, &type_to_arrow(&self.field.ty, Layout::Views))
    }
}

/// Delete files with the same key fields and the same partition.
#[derive(Debug)]
struct Group {
    ids: Vec<FieldId>,
    files: Vec<Arc<ManifestEntry>>,
    loaded: OnceCell<Arc<Loaded>>,
}

#[derive(Debug)]
pub(super) struct EqualityLoader {
    table: Table,
    key_columns: Schema,
    groups: Vec<Group>,
    group_of_path: HashMap<String, usize>,
}

impl EqualityLoader {
    pub(super) fn new<'a>(
        table: &Table,
        schema: &Schema,
        tasks: impl IntoIterator<Item = &'a FileScanTask>,
    ) -> Result<Self> {
        let (mut groups, mut group_of_path, mut group_of_scope) =
            (Vec::new(), HashMap::default(), HashMap::default());
        for delete in tasks.into_iter().flat_map(equality_files) {
            let file = &delete.file;
            if !group_of_path.contains_key(&file.path) {
                let ids = file.equality_ids.iter().copied().sorted().dedup().collect_vec();
                // Merged keys reach the right files only by their sequence numbers.
                let alone = (delete.sequence_number == ManifestEntry::APPLIES_AS_LISTED)
                    .then_some(&file.path);
                let index = *group_of_scope
                    .entry((ids.clone(), file.spec_id, &file.partition, alone))
                    .or_insert_with(|| {
                        groups.push(Group { ids, files: Vec::new(), loaded: OnceCell::new() });
                        groups.len() - 1
                    });
                groups[index].files.push(Arc::clone(delete));
                group_of_path.insert(file.path.clone(), index);
            }
        }
        let ids: BTreeSet<_> = groups.iter().flat_map(|group| group.ids.iter().copied()).collect();
        let mut key_columns = Vec::new();
        if !ids.is_empty() {
            let holds_key =
                |column: &&Field| column.descendants().iter().any(|field| ids.contains(&field.id));
            key_columns.extend(
                schema_with_keys(table.metadata(), schema, &ids)?
                    .fields()
                    .iter()
                    .filter(holds_key)
                    .cloned(),
            );
        }
        Ok(Self {
            table: table.clone(),
            key_columns: Schema::new(key_columns)?,
            groups,
            group_of_path,
        })
    }

    pub(super) fn key_columns(&self) -> &[Field] {
        self.key_columns.fields()
    }

    pub(super) async fn load(&self, task: &FileScanTask) -> Result<Option<EqualityDeletes>> {
        let mut indexes = HashSet::default();
        for delete in equality_files(task) {
            let unknown = || {
                Error::Internal(format!(
                    "{} is not among the deletes of this scan",
                    delete.file.path
                ))
            };
            indexes.insert(*self.group_of_path.get(&delete.file.path).ok_or_else(unknown)?);
        }
        let mut sets = Vec::new();
        for index in indexes {
            let group = &self.groups[index];
            sets.push(Arc::clone(group.loaded.get_or_try_init(|| self.read_group(group)).await?));
        }
        Ok((!sets.is_empty())
            .then_some(EqualityDeletes { sets, written: task.entry.sequence_number }))
    }

    async fn read_group(&self, group: &Group) -> Result<Arc<Loaded>> {
        let schema = Schema::new(only_keys(self.key_columns.fields(), &group.ids))?;
        let reader = FileReader::new(&self.table, &schema, schema_to_arrow(&schema))?;
        let stored = KeyField::locate(&schema, &group.ids)?;
        let mut loads = Vec::new();
        for delete in &group.files {
            loads.push(read_keys(&reader, delete, &stored).boxed());
        }
        let deleted = load_all(loads).await?.concat();
        let types =
            stored.iter().map(|key| type_to_arrow(&key.field.ty, Layout::Views)).collect_vec();
        Ok(Arc::new(Loaded {
            fields: KeyField::locate(&self.key_columns, &group.ids)?,
            keys: KeySet::new(&types, deleted)?,
        }))
    }
}

fn equality_files(task: &FileScanTask) -> impl Iterator<Item = &Arc<ManifestEntry>> {
    task.deletes.iter().filter(|delete| delete.file.content == FileContent::EqualityDeletes)
}

async fn read_keys(
    reader: &FileReader,
    delete: &ManifestEntry,
    fields: &[KeyField],
) -> Result<Vec<DeletedKeys>> {
    let (mut batches, mut deleted) = (reader.read(&delete.file), Vec::new());
    while let Some(batch) = batches.try_next().await? {
        deleted.push((
            fields.iter().map(|field| field.values(batch.columns())).try_collect()?,
            delete.sequence_number,
        ));
    }
    Ok(deleted)
}

/// The key fields and the structs above them, which is all that a delete file must have.
fn only_keys(fields: &[Field], ids: &[FieldId]) -> Vec<Field> {
    let pruned = fields.iter().filter_map(|field| {
        let ty = match &field.ty {
            ty if ids.contains(&field.id) => ty.clone(),
            Type::Struct(members) => {
                Type::Struct(Some(only_keys(members, ids)).filter(|keys| !keys.is_empty())?)
            }
            _ => return None,
        };
        Some(Field::optional(field.id, &field.name, ty))
    });
    pruned.collect()
}

/// The schema, with each key field that it lacks put back where the table last had it.
pub(in crate::read) fn schema_with_keys(
    metadata: &TableMetadata,
    schema: &Schema,
    ids: &BTreeSet<FieldId>,
) -> Result<Schema> {
    let mut fields = schema.fields().to_vec();
    for &id in ids {
        let source = if schema.field(id).is_some() {
            Some(schema)
        } else {
            metadata.schema_with_field(id).map(Arc::as_ref)
        };
        let path = source
            .filter(|source| source.is_outside_collections(id))
            .and_then(|source| source.path(id));
        let unusable = || {
            Error::Invalid(format!(
                "equality deletes use field id {id}, which is not a column of the table"
            ))
        };
        graft(&mut fields, &path.ok_or_else(unusable)?);
    }
    Schema::new(fields)
}

fn graft(siblings: &mut Vec<Field>, path: &[&Field]) {
    let Some((&field, below)) = path.split_first() else { return };
    let position =
        siblings.iter().position(|sibling| sibling.id == field.id).unwrap_or_else(|| {
            // Its old name may have been given to another field since.
            let name = format!("{} (field {})", field.name, field.id);
            let ty = if below.is_empty() { field.ty.clone() } else { Type::Struct(Vec::new()) };
            siblings.push(Field { name, ty, required: false, ..field.clone() });
            siblings.len() - 1
        });
    if let Type::Struct(members) = &mut siblings[position].ty {
        graft(members, below);
    }
}
