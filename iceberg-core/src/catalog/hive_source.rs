//! Reading a metastore's description of a table that is no Iceberg table.

use crate::ident::TableIdent;
use crate::spec::{Field, Properties, Type};
use crate::storage::Settings;
use crate::table::{HivePartition, HiveTable};
use crate::{Error, Result};

const MAX_NESTING: usize = 64;
/// Parameters that describe the table to Hive, Spark or Glue, and not to its users.
const BOOKKEEPING: [&str; 15] = [
    "COLUMN_STATS_ACCURATE",
    "EXTERNAL",
    "TRANSLATED_TO_EXTERNAL",
    "bucketing_version",
    "classification",
    "external.table.purge",
    "last_modified_",
    "num",
    "path",
    "rawDataSize",
    "serialization.format",
    "spark.sql.",
    "totalSize",
    "transactional",
    "transient_lastDdlTime",
];

pub(super) struct Column {
    pub(super) name: String,
    pub(super) hive_type: String,
    pub(super) comment: Option<String>,
}

/// Where the files of a table or partition lie, and how they are read.
pub(super) struct Descriptor {
    pub(super) location: String,
    pub(super) serde: String,
    pub(super) is_bucketed: bool,
}

pub(super) struct Described {
    pub(super) columns: Vec<Column>,
    pub(super) partition_columns: Vec<Column>,
    pub(super) descriptor: Descriptor,
    pub(super) partitions: Vec<(Vec<String>, Descriptor)>,
    pub(super) parameters: Properties,
}

impl Described {
    pub(super) fn into_table(mut self, name: &TableIdent) -> Result<HiveTable> {
        let refuse = |why: &str| Err(Error::Unsupported(format!("importing {name}, {why},")));
        let parameters = &self.parameters;
        let provider =
            parameters.text(&["spark.sql.sources.provider", "table_type"]).unwrap_or("parquet");
        let descriptors =
            || self.partitions.iter().map(|(_, descriptor)| descriptor).chain([&self.descriptor]);
        if !["parquet", "hive"].iter().any(|plain| provider.eq_ignore_ascii_case(plain))
            || !descriptors()
                .all(|it| it.serde.ends_with("ParquetHiveSerDe") && !it.location.is_empty())
        {
            return refuse("which is not a table of plain Parquet files");
        }
        if parameters.is_on(&["transactional"]) != Ok(false) {
            return refuse("a transactional table");
        }
        if parameters.is_on(&["projection.enabled"]) != Ok(false)
            || parameters.text(&["spark.sql.partitionProvider"]) == Some("filesystem")
        {
            return refuse("whose partitions the metastore does not list");
        }
        let is_bucketed = self.descriptor.is_bucketed
            || parameters.contains_key("spark.sql.sources.schema.numBuckets");
        let location = self.descriptor.location.trim_end_matches('/').to_owned();
        if self.partition_columns.is_empty() {
            self.partitions = vec![(Vec::new(), self.descriptor)];
        }
        let fields = |columns: Vec<Column>| {
            columns.into_iter().map(|column| column.into_field(name)).collect::<Result<_>>()
        };
        self.parameters.retain(|key, _| !BOOKKEEPING.iter().any(|start| key.starts_with(start)));
        let partition = |(values, descriptor): (_, Descriptor)| HivePartition {
            values,
            location: descriptor.location,
        };
        Ok(HiveTable {
            name: name.to_string(),
            location,
            columns: fields(self.columns)?,
            partition_columns: fields(self.partition_columns)?,
            partitions: self.partitions.into_iter().map(partition).collect(),
            properties: self.parameters,
            is_bucketed,
        })
    }
}

impl Column {
    fn into_field(self, table: &TableIdent) -> Result<Field> {
        let unsupported = || {
            Error::Unsupported(format!(
                "importing column {} of {table}, of type {},",
                self.name, self.hive_type
            ))
        };
        let field =
            Field::optional(0, &self.name, parse_type(&self.hive_type, 0).ok_or_else(unsupported)?);
        Ok(Field { doc: self.comment.filter(|comment| !comment.is_empty()), ..field })
    }
}

/// As Spark imports them: a timestamp is an instant.
fn parse_type(text: &str, depth: usize) -> Option<Type> {
    let text = Some(text.trim()).filter(|_| depth < MAX_NESTING)?;
    let field = |name: &str, text: &str| {
        Some(Field::optional(0, name.trim().trim_matches('`'), parse_type(text, depth + 1)?))
    };
    let (kind, rest) = text.split_at(text.find(['<', '(']).unwrap_or(text.len()));
    let parts = rest
        .strip_prefix('<')
        .and_then(|rest| rest.strip_suffix('>'))
        .map(split_outermost)
        .unwrap_or_default();
    Some(match (kind.trim().to_lowercase().as_str(), parts.as_slice()) {
        ("tinyint" | "smallint" | "int" | "integer", []) => Type::Int,
        ("bigint", []) => Type::Long,
        ("string" | "varchar" | "char", []) => Type::String,
        ("timestamp" | "timestamp with local time zone", []) => Type::Timestamptz,
        ("timestamp_ntz", []) => Type::Timestamp,
        ("decimal", []) if rest.is_empty() => Type::Decimal { precision: 10, scale: 0 },
        ("boolean" | "float" | "double" | "date" | "binary" | "decimal", []) => {
            text.parse().ok()?
        }
        ("array", [element]) => Type::List(field("element", element)?.into()),
        ("map", [key, value]) => Type::Map {
            key: field("key", key)?.with_required(true).into(),
            value: field("value", value)?.into(),
        },
        ("struct", [_, ..]) => Type::Struct(
            parts
                .iter()
                .map(|part| part.split_once(':').and_then(|(name, ty)| field(name, ty)))
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}

fn split_outermost(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_outer_comma = |c: char| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    text.split(is_outer_comma).collect()
}
