//! How an Iceberg table appears in a Hive metastore, and in Glue, which imitates one.

use itertools::Itertools;

use super::metastore::{Capabilities, Pointer, Swap};
use crate::ident::Kind;
use crate::spec::{Properties, TableMetadata, Type};
use crate::storage::Settings;
use crate::{Error, Result};

pub(super) const METADATA_LOCATION: &str = "metadata_location";
pub(super) const TABLE_TYPE: &str = "table_type";
pub(super) const EXTERNAL_TABLE: &str = "EXTERNAL_TABLE";
pub(super) const CAPABILITIES: Capabilities = Capabilities {
    transactions: false,
    views: false,
    nested_namespaces: false,
    default_namespace: false,
    version_hints: false,
    folder_suffix: ".db",
};
const MAX_COMMENT_CHARACTERS: usize = 255;

/// What a table with these parameters is.
pub(super) fn pointer(parameters: &Properties) -> Pointer {
    let is_iceberg =
        parameters.text(&[TABLE_TYPE]).is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"));
    match parameters.text(&[METADATA_LOCATION]) {
        Some(file) if is_iceberg => Pointer::new(Kind::Table, file),
        _ => Pointer::new(Kind::Foreign, ""),
    }
}

pub(super) fn points_at(parameters: &Properties, file: &str) -> bool {
    let pointer = pointer(parameters);
    pointer.kind == Kind::Table && pointer.file == file
}

pub(super) fn table_of<'a>(swap: &Swap<'a>) -> Result<&'a TableMetadata> {
    swap.table.ok_or_else(|| Error::Internal("a view reached a metastore without views".into()))
}

/// The parameters that a swap sets. All others stay as their authors left them.
pub(super) fn parameters(swap: &Swap<'_>) -> Properties {
    let parameters = [
        (TABLE_TYPE, Some("ICEBERG")),
        ("EXTERNAL", Some("TRUE")),
        (METADATA_LOCATION, Some(swap.to)),
        ("previous_metadata_location", swap.from),
    ];
    parameters
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())))
        .collect()
}

/// A column for people who browse the metastore. Engines read the schema in the metadata file.
pub(super) struct Column {
    pub(super) name: String,
    pub(super) hive_type: String,
    pub(super) comment: String,
}

pub(super) fn columns(table: &TableMetadata) -> impl Iterator<Item = Column> {
    table.schema().fields().iter().map(|field| {
        let comment = field.doc().unwrap_or_default().chars().filter(|c| !c.is_control());
        Column {
            name: field.name().to_owned(),
            hive_type: hive_type(field.ty()),
            comment: comment.take(MAX_COMMENT_CHARACTERS).collect(),
        }
    })
}

fn hive_type(ty: &Type) -> String {
    match ty {
        Type::Boolean | Type::Int | Type::Float | Type::Double | Type::Date => ty.to_string(),
        Type::Long => "bigint".into(),
        Type::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        Type::Timestamp | Type::Timestamptz | Type::TimestampNs | Type::TimestamptzNs => {
            "timestamp".into()
        }
        Type::String | Type::Time | Type::Uuid | Type::Unknown => "string".into(),
        Type::Binary | Type::Fixed(_) | Type::Variant | Type::Geospatial(_) => "binary".into(),
        Type::List(element) => format!("array<{}>", hive_type(element.ty())),
        Type::Map { key, value } => {
            format!("map<{},{}>", hive_type(key.ty()), hive_type(value.ty()))
        }
        Type::Struct(fields) => {
            let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let fields = fields
                .iter()
                .map(|field| format!("{}:{}", plain(field.name()), hive_type(field.ty())));
            format!("struct<{}>", fields.format(","))
        }
    }
}

/// A database has fields of its own for the properties `comment` and `location`.
pub(super) struct Database {
    pub(super) description: Option<String>,
    pub(super) location: Option<String>,
    pub(super) parameters: Properties,
}

impl From<Properties> for Database {
    fn from(mut parameters: Properties) -> Self {
        Self {
            description: parameters.remove("comment"),
            location: parameters.remove("location"),
            parameters,
        }
    }
}

impl From<Database> for Properties {
    fn from(Database { description, location, mut parameters }: Database) -> Self {
        for (key, value) in [("comment", description), ("location", location)] {
            parameters.extend(
                value.filter(|value| !value.is_empty()).map(|value| (key.to_owned(), value)),
            );
        }
        parameters
    }
}
