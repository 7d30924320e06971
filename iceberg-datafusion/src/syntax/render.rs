//! Tables and views as the SQL that would create them.

use iceberg_core::catalog::View;
use iceberg_core::materialized_view::{self, Definition};
use iceberg_core::spec::{
    Datum, Field, FieldId, Geospatial, NullOrder, PartitionField, Properties, Schema,
    SortDirection, TableMetadata, Transform, Type,
};
use icesql_functions::Dialect;
use itertools::Itertools;

use crate::names::{literal, quote};

/// A type as CREATE TABLE takes it.
pub(crate) fn type_sql(ty: &Type) -> String {
    let inner = |field: &Field| format!("{}{}", type_sql(field.ty()), not_null(field));
    match ty {
        Type::Long => "bigint".to_owned(),
        Type::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        Type::Fixed(length) => format!("fixed({length})"),
        Type::Geospatial(name) if name.contains('(') => {
            let ty = Geospatial::of(name);
            match &ty.algorithm {
                Some(edges) => format!("geography({}, {})", literal(ty.crs_name()), literal(edges)),
                None => format!("geometry({})", literal(ty.crs_name())),
            }
        }
        Type::List(element) => format!("array<{}>", inner(element)),
        Type::Map { key, value } => format!("map<{},{}>", type_sql(key.ty()), inner(value)),
        Type::Struct(fields) => {
            let field = |field: &Field| {
                format!("{}:{}{}", quote(field.name()), inner(field), comment(field))
            };
            format!("struct<{}>", fields.iter().map(field).format(","))
        }
        other => other.to_string(),
    }
}

fn not_null(field: &Field) -> &'static str {
    if field.is_required() { " NOT NULL" } else { "" }
}

fn comment(field: &Field) -> String {
    field.doc().map(|doc| format!(" COMMENT {}", literal(doc))).unwrap_or_default()
}

/// The value of a column in a new row that leaves it out, as a literal.
pub fn default_sql(field: &Field) -> Option<String> {
    let (json, ty) = (field.write_default().filter(|json| !json.is_null())?, field.ty());
    let Ok(value) = Datum::from_json(json, ty) else { return Some(literal(&json.to_string())) };
    let text = value.display(ty);
    Some(match ty {
        Type::Boolean
        | Type::Int
        | Type::Long
        | Type::Float
        | Type::Double
        | Type::Decimal { .. } => text,
        Type::Binary | Type::Fixed(_) => format!("X'{text}'"),
        _ => literal(&text),
    })
}

fn column(schema: &Schema, id: FieldId) -> String {
    schema.path(id).map_or_else(
        || format!("\"dropped column {id}\""),
        |path| path.iter().map(|field| quote(field.name())).join("."),
    )
}

fn term(schema: &Schema, source: FieldId, transform: &Transform) -> String {
    let column = column(schema, source);
    match transform {
        Transform::Identity => column,
        Transform::Bucket(count) => format!("bucket({count}, {column})"),
        Transform::Truncate(width) => format!("truncate({width}, {column})"),
        Transform::Unknown(name) => format!("{}({column})", quote(name)),
        other => format!("{other}({column})"),
    }
}

/// The fields of the current partition spec, less the placeholders of dropped ones.
pub(crate) fn partitioning(metadata: &TableMetadata) -> Vec<String> {
    let schema = metadata.schema();
    let live =
        metadata.spec().fields().iter().filter(|field| *field.transform() != Transform::Void);
    let render = |field: &PartitionField| {
        let term = term(schema, field.source_id(), field.transform());
        let usual = PartitionField::default_name(
            &schema.full_name(field.source_id()).unwrap_or_default(),
            field.transform(),
        );
        if field.name() == usual { term } else { format!("{term} AS {}", quote(field.name())) }
    };
    live.map(render).collect()
}

pub(crate) fn sort_order(metadata: &TableMetadata) -> Option<String> {
    let keys = metadata.sort_order().fields().iter().map(|key| {
        let direction = if key.direction() == SortDirection::Ascending { "ASC" } else { "DESC" };
        let nulls = if key.null_order() == NullOrder::First { "FIRST" } else { "LAST" };
        format!(
            "{} {direction} NULLS {nulls}",
            term(metadata.schema(), key.source_id(), key.transform())
        )
    });
    keys.reduce(|all, key| format!("{all}, {key}"))
}

pub(crate) fn identifier_fields(schema: &Schema) -> Option<String> {
    schema
        .identifier_field_ids()
        .iter()
        .map(|id| column(schema, *id))
        .reduce(|all, name| format!("{all}, {name}"))
}

/// Properties to show, with the values of secrets left out.
pub(crate) fn shown(properties: &Properties) -> Properties {
    const SECRETS: [&str; 6] =
        ["secret", "password", "credential", "token", "account.key", "connection-string"];
    let entry = |(key, value): (&String, &String)| {
        let lower = key.to_lowercase();
        // These end in the name of a column, which may well be `token`.
        let is_secret =
            !lower.starts_with("write.") && SECRETS.iter().any(|word| lower.contains(word));
        (key.clone(), if is_secret { "(hidden)".to_owned() } else { value.clone() })
    };
    properties.iter().filter(|(key, _)| *key != VIEW_COLUMNS).map(entry).collect()
}

/// A table's properties to show, its format version among them.
pub(crate) fn table_properties(metadata: &TableMetadata) -> Properties {
    let mut properties = shown(metadata.properties());
    properties
        .insert("format-version".to_owned(), i64::from(metadata.format_version()).to_string());
    properties
}

fn comment_and_properties(mut properties: Properties) -> String {
    let mut sql = properties
        .remove("comment")
        .map(|comment| format!("\nCOMMENT {}", literal(&comment)))
        .unwrap_or_default();
    if !properties.is_empty() {
        let entries = properties
            .iter()
            .map(|(key, value)| format!("\n  {} = {}", literal(key), literal(value)));
        sql += &format!("\nTBLPROPERTIES ({})", entries.format(","));
    }
    sql
}

/// CREATE TABLE, and then an ALTER TABLE for each thing that it cannot say.
pub(crate) fn create_table(name: &str, metadata: &TableMetadata) -> String {
    let definition = |field: &Field| {
        let default =
            default_sql(field).map(|value| format!(" DEFAULT {value}")).unwrap_or_default();
        format!(
            "\n  {} {}{}{default}{}",
            quote(field.name()),
            type_sql(field.ty()),
            not_null(field),
            comment(field)
        )
    };
    let columns = metadata.schema().fields().iter().map(definition).format(",");
    let mut sql = format!(
        "CREATE TABLE {name} ({columns})\nUSING iceberg{}",
        layout(metadata, table_properties(metadata))
    );
    if let Some(order) = sort_order(metadata) {
        // LOCALLY leaves the distribution mode as the properties have it.
        sql += &format!(";\nALTER TABLE {name} WRITE LOCALLY ORDERED BY {order}");
    }
    if let Some(fields) = identifier_fields(metadata.schema()) {
        sql += &format!(";\nALTER TABLE {name} SET IDENTIFIER FIELDS {fields}");
    }
    sql
}

fn layout(metadata: &TableMetadata, properties: Properties) -> String {
    let partitioning = partitioning(metadata);
    let partitioning = if partitioning.is_empty() {
        String::new()
    } else {
        format!("\nPARTITIONED BY ({})", partitioning.join(", "))
    };
    format!(
        "{partitioning}\nLOCATION {}{}",
        literal(metadata.location()),
        comment_and_properties(properties)
    )
}

pub(crate) fn create_materialized_view(
    name: &str,
    metadata: &TableMetadata,
    definition: &Definition,
) -> String {
    let mut properties = table_properties(metadata);
    properties.retain(|key, _| !key.starts_with(materialized_view::PREFIX));
    let sql = in_dialect(&definition.dialect, &definition.sql);
    format!("CREATE MATERIALIZED VIEW {name}{}\nAS {sql}", layout(metadata, properties))
}

fn in_dialect(dialect: &str, sql: &str) -> String {
    match Dialect::named(dialect) {
        Some(Dialect::Icesql) => sql.to_owned(),
        _ => format!("-- in the dialect {}\n{sql}", quote(dialect).replace('\n', " ")),
    }
}

pub(crate) fn create_view(name: &str, view: &View) -> String {
    let columns = view
        .schema()
        .fields()
        .iter()
        .map(|field| format!("\n  {}{}", quote(field.name()), comment(field)));
    let sql = view_queries(view)
        .first()
        .map(|(dialect, _, sql)| in_dialect(dialect, sql))
        .unwrap_or_default();
    format!(
        "CREATE VIEW {name} ({}){}\nAS {sql}",
        columns.format(","),
        comment_and_properties(shown(view.properties()))
    )
}

/// A view's queries, best first: the name of each one's dialect, that dialect if it is known, and the SQL.
pub(crate) fn view_queries(view: &View) -> Vec<(&str, Option<Dialect>, &str)> {
    const ORDER: [Option<Dialect>; 4] =
        [Some(Dialect::Icesql), Some(Dialect::Spark), Some(Dialect::Trino), None];
    let queries = view.representations().map(|(name, sql)| (name, Dialect::named(name), sql));
    queries.sorted_by_key(|(_, dialect, _)| ORDER.iter().position(|it| it == dialect)).collect()
}

/// The same as [`VIEW_COLUMNS`] for a view in Spark's dialect, with commas between the names.
pub(crate) const SPARK_VIEW_COLUMNS: &str = "spark.query-column-names";
/// The view property that lists, in JSON, the names that the query gave its columns.
pub(crate) const VIEW_COLUMNS: &str = "icesql.query-column-names";
