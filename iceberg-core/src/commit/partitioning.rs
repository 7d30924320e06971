//! Partition evolution: new specs for new files, while old files keep theirs.

use std::sync::Arc;

use itertools::Itertools;

use super::apply::{equal_spec, next_id};
use super::schema::{last_name, transform_source};
use super::{Draft, TableUpdate, properties};
use crate::spec::{
    FieldId, FormatVersion, PartitionField, PartitionSpec, TableMetadata, Transform,
};
use crate::{Error, Result};

/// A partition field, with its column given by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionTerm {
    path: Vec<String>,
    transform: Transform,
    name: Option<String>,
}

impl PartitionTerm {
    /// Partitions by a transform of the column that `path` names, from the top of the schema down.
    pub fn new(path: Vec<String>, transform: Transform) -> Self {
        Self { path, transform, name: None }
    }

    /// Names the partition field, in place of a name such as `ts_day`.
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }
}

/// One step of partition evolution.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PartitionChange {
    /// Adds a field at the end.
    Add(PartitionTerm),
    /// Drops the field with this column and transform.
    Drop(PartitionTerm),
    /// Drops the field with this name.
    DropNamed(String),
}

impl Draft {
    pub(crate) fn alter_partitioning(&mut self, changes: &[PartitionChange]) -> Result<()> {
        let mut editor = Editor::new(&self.metadata, Naming::WithParameter);
        for change in changes {
            match change {
                PartitionChange::Add(term) => editor.add(term)?,
                PartitionChange::Drop(term) => editor.drop_term(term)?,
                PartitionChange::DropNamed(name) => editor.drop_named(name)?,
            }
        }
        self.set_spec(editor.fields)
    }

    pub(super) fn replace_partitioning(&mut self, terms: &[PartitionTerm]) -> Result<()> {
        let mut editor = Editor::new(&self.metadata, Naming::Plain);
        (0..editor.fields.len()).rev().for_each(|position| editor.remove(position));
        terms.iter().try_for_each(|term| editor.add(term))?;
        self.set_spec(editor.fields)
    }

    fn set_spec(&mut self, fields: Vec<PartitionField>) -> Result<()> {
        let spec =
            PartitionSpec { id: next_id(self.metadata.specs.iter().map(|spec| spec.id)), fields };
        check_names(&self.metadata, &spec)?;
        let spec_id = match equal_spec(&self.metadata, &spec) {
            Some(id) if id == self.metadata.spec().id => return Ok(()),
            Some(id) => id,
            None => {
                self.push(TableUpdate::AddSpec { spec: Arc::new(spec) })?;
                TableUpdate::LAST_ADDED
            }
        };
        self.push(TableUpdate::SetDefaultSpec { spec_id })
    }
}

/// Spark names a field `id_bucket` in a new table, and `id_bucket_4` when it is added later.
#[derive(Clone, Copy)]
enum Naming {
    Plain,
    WithParameter,
}

struct Editor<'a> {
    table: &'a TableMetadata,
    naming: Naming,
    fields: Vec<PartitionField>,
    last_id: FieldId,
}

impl<'a> Editor<'a> {
    fn new(table: &'a TableMetadata, naming: Naming) -> Self {
        Self {
            table,
            naming,
            fields: table.spec().fields.clone(),
            last_id: table.last_partition_id,
        }
    }

    fn add(&mut self, term: &PartitionTerm) -> Result<()> {
        let source_id = transform_source(self.table.schema(), &term.path, &term.transform)?;
        let is_alike = |field: &&PartitionField| {
            field.source_id == source_id && field.transform == term.transform
        };
        if let Some(twin) = self.fields.iter().find(is_alike) {
            return Err(Error::AlreadyExists { kind: "partition field", name: twin.name.clone() });
        }
        let earlier = self.table.specs.iter().rev().flat_map(|spec| &spec.fields).filter(is_alike);
        let mut earlier =
            earlier.filter(|field| term.name.as_ref().is_none_or(|name| *name == field.name));
        // Old version 1 specs reuse ids for unrelated fields.
        let is_free = |old: &&PartitionField| match self
            .fields
            .iter()
            .find(|field| field.field_id == old.field_id)
        {
            Some(holder) => {
                holder.transform == Transform::Void && holder.source_id == old.source_id
            }
            None => self.table.format_version > FormatVersion::V1,
        };
        let field = earlier.find(is_free).cloned().unwrap_or_else(|| {
            self.last_id += 1;
            let name =
                term.name.clone().unwrap_or_else(|| self.default_name(source_id, &term.transform));
            PartitionField {
                field_id: self.last_id,
                ..PartitionField::new(source_id, name, term.transform.clone())
            }
        });

        for other in self
            .fields
            .iter_mut()
            .filter(|other| other.name == field.name && other.field_id != field.field_id)
        {
            if other.transform != Transform::Void {
                return Err(Error::AlreadyExists { kind: "partition field", name: field.name });
            }
            other.name = format!("{}_{}", other.name, other.field_id);
        }
        match self.fields.iter_mut().find(|voided| voided.field_id == field.field_id) {
            Some(voided) => *voided = field,
            None => self.fields.push(field),
        }
        Ok(())
    }

    fn default_name(&self, source_id: FieldId, transform: &Transform) -> String {
        let name = PartitionField::default_name(&last_name(self.table, source_id), transform);
        let is_taken = self
            .fields
            .iter()
            .any(|field| field.name == name && field.transform != Transform::Void);
        match (transform, self.naming) {
            (Transform::Bucket(parameter) | Transform::Truncate(parameter), naming)
                if is_taken || matches!(naming, Naming::WithParameter) =>
            {
                format!("{name}_{parameter}")
            }
            _ => name,
        }
    }

    fn drop_term(&mut self, term: &PartitionTerm) -> Result<()> {
        let source_id = self.table.schema().find(&term.path).map(|field| field.id);
        let found = self.fields.iter().position(|field| {
            Some(field.source_id) == source_id && field.transform == term.transform
        });
        match (found, &term.transform, term.path.as_slice()) {
            (Some(position), ..) => {
                self.remove(position);
                Ok(())
            }
            // In SQL, a bare name may be a column's or a partition field's.
            (None, Transform::Identity, path) => self.drop_named(&path.join(".")),
            (None, transform, path) => {
                Err(self.missing(&format!("{transform}({})", path.join("."))))
            }
        }
    }

    fn drop_named(&mut self, name: &str) -> Result<()> {
        let active = || self.fields.iter().enumerate().filter(|(_, field)| self.is_active(field));
        let exact = active().find(|(_, field)| field.name == name);
        let found = exact.or_else(|| {
            active().filter(|(_, field)| field.name.eq_ignore_ascii_case(name)).exactly_one().ok()
        });
        let position = found.ok_or_else(|| self.missing(name))?.0;
        self.remove(position);
        Ok(())
    }

    fn is_active(&self, field: &PartitionField) -> bool {
        field.transform != Transform::Void || self.table.format_version > FormatVersion::V1
    }

    fn missing(&self, name: &str) -> Error {
        let names = self
            .fields
            .iter()
            .filter(|field| self.is_active(field))
            .map(|field| &field.name)
            .join(", ");
        let known = if names.is_empty() {
            "the table is not partitioned".into()
        } else {
            format!("the fields are {names}")
        };
        Error::Invalid(format!("partition field {name} does not exist; {known}"))
    }

    fn remove(&mut self, position: usize) {
        // Version 1 readers number partition fields by position, so none may move.
        if self.table.format_version == FormatVersion::V1 {
            self.fields[position].transform = Transform::Void;
        } else {
            self.fields.remove(position);
        }
    }
}

/// Java cannot load a table in which a partition field bears the name of a column other than its source.
pub(super) fn check_names(table: &TableMetadata, spec: &PartitionSpec) -> Result<()> {
    let schema = table.schema();
    for field in spec.fields.iter().filter(|field| schema.field(field.source_id).is_some()) {
        properties::require_text("a partition field's name", &field.name)?;
        let may_share = matches!(field.transform, Transform::Identity | Transform::Void);
        if schema
            .fields()
            .iter()
            .any(|column| column.name == field.name && !(may_share && column.id == field.source_id))
        {
            return Err(Error::Invalid(format!(
                "{} cannot name both a column and a partition field on {}",
                field.name,
                last_name(table, field.source_id)
            )));
        }
    }
    Ok(())
}

/// Checks that the default spec partitions by columns that exist.
pub(super) fn check_sources(table: &TableMetadata) -> Result<()> {
    let mut fields = table
        .spec()
        .fields
        .iter()
        .filter(|field| field.transform != Transform::Void && field.source_id != 0);
    match fields.find(|field| table.schema().field(field.source_id).is_none()) {
        None => Ok(()),
        Some(field) => Err(Error::Invalid(format!(
            "column {} is the source of partition field {}; drop that partition field first",
            last_name(table, field.source_id),
            field.name
        ))),
    }
}
