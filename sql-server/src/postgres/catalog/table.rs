//! How a table of `pg_catalog` is defined, and turning its rows into a batch.

use std::sync::{Arc, LazyLock};

use iceberg_datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use iceberg_datafusion::arrow::compute::cast_with_options;
use iceberg_datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use iceberg_datafusion::arrow::error::ArrowError;
use icesql_common::zones::STRICT;

use super::listing::{Details, Relation};
use super::{information_schema, tables};
use crate::postgres::client::State;

/// The values of some columns, as text. The others have their defaults.
pub(super) type Row = Vec<(&'static str, Option<String>)>;

/// Makes a [`Row`] of `column: value` pairs. After a semicolon, the values are `Option`s.
macro_rules! row {
    ($($column:ident: $value:expr),* $(; $($optional:ident: $option:expr),*)?) => {
        vec![
            $((stringify!($column), Some($value.to_string())),)*
            $($((stringify!($optional), $option.map(|value| value.to_string())),)*)?
        ]
    };
}
pub(super) use row;

pub(super) struct Definition {
    pub(super) name: &'static str,
    /// PostgreSQL's own, where queries ask for it.
    pub(super) oid: u32,
    /// Each is `name`, `name type` or `name type default`. Without a default it is NULL.
    pub(super) columns: &'static str,
    pub(super) source: Source,
}

pub(super) enum Source {
    /// Iceberg has no such things.
    Empty,
    Session(fn(&State) -> Vec<Row>),
    /// A row for each schema, from its OID and name.
    Schemas(fn(&State, u32, &str) -> Row),
    /// Up to one row for each table or view.
    Relations(fn(&State, &Relation) -> Option<Row>),
    Loaded(Loaded),
}

/// Rows for which tables must be loaded.
pub(super) struct Loaded {
    /// The columns that are known before that. A filter on them spares loads.
    pub(super) key: fn(&State, &Relation) -> Option<Row>,
    pub(super) rows: fn(&Details) -> Vec<Row>,
    /// Whether clients ask for it in every list of tables, so that it is not worth many loads.
    pub(super) is_incidental: bool,
}

pub(super) struct Table {
    pub(super) name: &'static str,
    pub(super) oid: u32,
    pub(super) source: &'static Source,
    pub(super) schema: SchemaRef,
    defaults: Vec<Option<&'static str>>,
}

pub(super) fn all() -> &'static [Table] {
    static ALL: LazyLock<Vec<Table>> = LazyLock::new(|| {
        tables::FILLED
            .iter()
            .chain(tables::EMPTY)
            .chain(information_schema::TABLES)
            .map(Table::new)
            .collect()
    });
    &ALL
}

/// A table of `pg_catalog`, or of `information_schema`.
pub(super) fn find(name: &str, in_information_schema: bool) -> Option<&'static Table> {
    all().iter().find(|table| {
        table.name.eq_ignore_ascii_case(name)
            && table.name.starts_with("pg_") != in_information_schema
    })
}

impl Table {
    fn new(definition: &'static Definition) -> Self {
        let column = |text: &'static str| {
            let mut words = text.split_whitespace();
            let (name, data_type) =
                (words.next().unwrap_or_default(), arrow_type(words.next().unwrap_or("text")));
            (
                Field::new(name, data_type, true),
                words.next().map(|default| default.trim_matches('\'')),
            )
        };
        let (fields, defaults): (Vec<_>, _) = definition.columns.split(',').map(column).unzip();
        let Definition { name, oid, source, .. } = definition;
        Self { name, oid: *oid, source, schema: Arc::new(Schema::new(fields)), defaults }
    }

    pub(super) fn batch(&self, rows: &[Row]) -> Result<RecordBatch, ArrowError> {
        let column =
            |(field, default): (&Arc<Field>, &Option<&str>)| -> Result<ArrayRef, ArrowError> {
                if field.data_type().is_nested() {
                    return Ok(new_null_array(field.data_type(), rows.len()));
                }
                let given =
                    rows.iter().map(|row| row.iter().find(|(name, _)| name == field.name()));
                let texts: StringArray = given
                    .map(|given| given.map_or(*default, |(_, value)| value.as_deref()))
                    .collect();
                cast_with_options(&texts, field.data_type(), &STRICT)
            };
        let columns = self.schema.fields().iter().zip(&self.defaults).map(column);
        RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_, _>>()?)
    }
}

pub(super) fn arrow_type(name: &str) -> DataType {
    match name {
        "bool" => DataType::Boolean,
        "char" => DataType::LargeUtf8,
        "oid" => DataType::UInt32,
        "int2" => DataType::Int16,
        "int4" => DataType::Int32,
        "int8" => DataType::Int64,
        "float4" => DataType::Float32,
        _ => name
            .strip_suffix("[]")
            .map_or(DataType::Utf8, |element| DataType::new_list(arrow_type(element), true)),
    }
}
