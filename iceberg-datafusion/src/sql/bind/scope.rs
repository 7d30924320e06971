//! The columns that a part of a query can see, and finding one by name.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, Ident, WindowSpec};
use iceberg_core::spec::MetadataColumn;
use itertools::Itertools;

use super::Binder;
use crate::sql::names;
use crate::sql::relations::{Relation, Source};

/// The name that stands for any number of columns that only DataFusion knows.
const UNKNOWN: &str = "…";

#[derive(Clone)]
pub(in crate::sql) struct Column {
    pub(super) name: String,
    /// Known for a stored column, so that the fields of a struct can be resolved too.
    pub(super) data_type: Option<DataType>,
}

impl Column {
    pub(super) fn untyped(name: String) -> Self {
        Self { name, data_type: None }
    }

    /// A column that the binder does not know, as DataFusion will spell it.
    pub(super) fn as_written(name: &Ident) -> Self {
        let is_quoted = name.quote_style.is_some();
        Self::untyped(if is_quoted { name.value.clone() } else { name.value.to_lowercase() })
    }

    fn of_field(field: &Field) -> Self {
        Self { name: field.name().clone(), data_type: Some(field.data_type().clone()) }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }
}

/// One item of a FROM clause, or a key that a join has merged.
#[derive(Default)]
pub(super) struct Input {
    pub(super) qualifier: Vec<String>,
    pub(super) columns: Vec<Column>,
    /// Its place among the relations, if it is an Iceberg table and so has metadata columns.
    pub(super) relation: Option<usize>,
    /// The metadata columns that the query uses.
    pub(super) metadata_columns: Vec<MetadataColumn>,
    /// The columns that have gone into a merged key.
    pub(super) merged: Vec<String>,
    /// The value of a merged key, which is then the only column.
    pub(super) key: Option<Expr>,
}

impl Input {
    pub(super) fn of_relation(index: usize, relation: &Relation) -> Self {
        let schema = relation.source.schema();
        Self {
            qualifier: relation.qualifier.to_vec(),
            columns: schema
                .iter()
                .flat_map(|schema| schema.fields())
                .map(|field| Column::of_field(field))
                .collect(),
            relation: matches!(relation.source, Source::Table { .. }).then_some(index),
            ..Self::default()
        }
    }

    pub(super) fn of_function(qualifier: Vec<String>) -> Self {
        Self { qualifier, columns: vec![Column::untyped(UNKNOWN.to_owned())], ..Self::default() }
    }

    /// Whether it may have more columns than those known.
    pub(super) fn is_opaque(&self) -> bool {
        self.shows(UNKNOWN)
    }

    /// The columns that `*` gives, and that a name alone can mean.
    pub(super) fn shown(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !self.merged.contains(&column.name))
    }

    pub(super) fn shows(&self, name: &str) -> bool {
        self.shown().any(|column| column.name == name)
    }

    fn answers_to(&self, qualifier: &[Ident], exactly: bool) -> bool {
        let same = |(written, own): (&Ident, &String)| {
            if exactly { written.value == *own } else { names::matches(written, own) }
        };
        qualifier.len() <= self.qualifier.len()
            && qualifier.iter().rev().zip(self.qualifier.iter().rev()).all(same)
    }
}

/// What the expressions of one SELECT can see.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) inputs: Vec<Input>,
    /// The columns of the select list, for the clauses that come after it.
    pub(super) outputs: Vec<Column>,
    /// Those of its WINDOW clause, by name.
    pub(super) windows: Vec<(String, WindowSpec)>,
}

impl Scope {
    pub(super) fn of_schema(schema: &DFSchema) -> Self {
        let by_qualifier = schema.iter().chunk_by(|(qualifier, _)| *qualifier);
        let inputs = by_qualifier.into_iter().map(|(qualifier, fields)| Input {
            qualifier: qualifier.map(|qualifier| qualifier.to_vec()).unwrap_or_default(),
            columns: fields.map(|(_, field)| Column::of_field(field)).collect(),
            ..Input::default()
        });
        Self { inputs: inputs.collect(), ..Self::default() }
    }

    /// The positions of the inputs that `qualifier` can mean. An empty one means all.
    pub(super) fn inputs_named(&self, qualifier: &[Ident]) -> Vec<usize> {
        let named = |exactly| {
            self.inputs
                .iter()
                .positions(|input| input.answers_to(qualifier, exactly))
                .collect::<Vec<_>>()
        };
        Some(named(true)).filter(|exact| !exact.is_empty()).unwrap_or_else(|| named(false))
    }

    /// Writes the qualifier of the input at `position` exactly, in place of `written`.
    pub(super) fn respell_qualifier(&self, position: usize, written: &mut [Ident]) {
        for (written, own) in
            written.iter_mut().rev().zip(self.inputs[position].qualifier.iter().rev())
        {
            *written = names::exact(own, written.span);
        }
    }

    /// Resolves `name` after `qualifier`, respelling both.
    fn column(
        &mut self,
        qualifier: &mut [Ident],
        name: &mut Ident,
        relations: &mut [Relation],
    ) -> Result<Option<Column>> {
        let (positions, is_bare) = (self.inputs_named(qualifier), qualifier.is_empty());
        let columns = || {
            let all = positions
                .iter()
                .flat_map(|&at| self.inputs[at].columns.iter().map(move |column| (at, column)));
            all.filter(|(at, column)| !is_bare || !self.inputs[*at].merged.contains(&column.name))
        };
        let mut found = names::find(name, columns().map(|(_, column)| column.name()))?
            .and_then(|spelling| columns().find(|(_, column)| column.name == spelling))
            .map(|(at, column)| (Some(at), column.clone()));
        if found.is_none() && is_bare {
            found = names::find(name, self.outputs.iter().map(Column::name))?
                .and_then(|spelling| self.outputs.iter().find(|column| column.name == spelling))
                .map(|column| (None, column.clone()));
        }
        let Some((position, column)) =
            found.or_else(|| self.metadata_column(&positions, name, relations))
        else {
            return Ok(None);
        };
        if let Some(position) = position {
            self.respell_qualifier(position, qualifier);
        }
        *name = names::exact(&column.name, name.span);
        Ok(Some(column))
    }

    /// Adds the metadata column `name` to those Iceberg tables at `positions` that lack such a column.
    fn metadata_column(
        &mut self,
        positions: &[usize],
        name: &Ident,
        relations: &mut [Relation],
    ) -> Option<(Option<usize>, Column)> {
        let column =
            *MetadataColumn::ALL.iter().find(|column| names::matches(name, column.name()))?;
        let mut found = None;
        for &position in positions {
            let input = &mut self.inputs[position];
            let Some(Source::Table { metadata_columns, .. }) =
                input.relation.map(|at| &mut relations[at].source)
            else {
                continue;
            };
            if input.columns.iter().any(|own| own.name == column.name()) {
                continue;
            }
            if !metadata_columns.contains(&column) {
                metadata_columns.push(column);
                input.metadata_columns.push(column);
            }
            found = Some((Some(position), Column::untyped(column.name().to_owned())));
        }
        found
    }
}

/// What a dotted name turned out to be.
pub(super) struct Resolved {
    pub(super) column: Column,
    /// The type at the end of the name, which is the column's unless struct fields follow it.
    pub(super) data_type: Option<DataType>,
    pub(super) is_field: bool,
    /// How many parts name the column, if it is one of an enclosing query.
    pub(super) outer_length: Option<usize>,
}

impl Binder {
    /// Resolves `[qualifier.]column[.field..]`, respelling each part that it recognises.
    pub(super) fn resolve(&mut self, parts: &mut [Ident]) -> Result<Option<Resolved>> {
        for depth in (0..self.scopes.len()).rev() {
            // Like DataFusion, prefer the reading with the longest qualifier.
            for length in (0..parts.len().min(4)).rev() {
                let (qualifier, rest) = parts.split_at_mut(length);
                let Some((name, fields)) = rest.split_first_mut() else { continue };
                let scope = &mut self.scopes[depth];
                if let Some(column) = scope.column(qualifier, name, &mut self.relations)? {
                    let outer_length =
                        self.note_column(depth, qualifier, name)?.then_some(length + 1);
                    let data_type =
                        fields.iter_mut().try_fold(column.data_type.clone(), field_type)?;
                    let is_field = !fields.is_empty();
                    return Ok(Some(Resolved { column, data_type, is_field, outer_length }));
                }
            }
        }
        // The columns of a table function are not known here, but its alias is.
        if let Some((name, qualifier)) = parts.split_last_mut() {
            let known = self
                .scopes
                .iter()
                .rev()
                .find_map(|scope| Some((scope, *scope.inputs_named(qualifier).first()?)));
            if let Some((scope, position)) = known {
                scope.respell_qualifier(position, qualifier);
            }
            self.unresolved.push(name.clone());
        }
        Ok(None)
    }
}

/// Respells `field` as in the struct `parent`, and gives its type. The keys of a map keep their case.
pub(super) fn field_type(parent: Option<DataType>, field: &mut Ident) -> Result<Option<DataType>> {
    match parent {
        Some(DataType::Struct(fields)) => {
            let name =
                names::require("field", field, fields.iter().map(|field| field.name().as_str()))?;
            *field = names::exact(name, field.span);
            Ok(fields.find(name).map(|(_, field)| field.data_type().clone()))
        }
        Some(other) => {
            super::keep_case(field);
            Ok(element_type(Some(other)))
        }
        None => Ok(None),
    }
}

/// The type that a subscript of a list or map gives.
pub(super) fn element_type(parent: Option<DataType>) -> Option<DataType> {
    match parent? {
        DataType::List(element) | DataType::LargeList(element) => Some(element.data_type().clone()),
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) => pair.last().map(|value| value.data_type().clone()),
            _ => None,
        },
        _ => None,
    }
}
