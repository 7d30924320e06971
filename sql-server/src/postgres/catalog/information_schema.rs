//! `information_schema`, with the columns and the names of types that PostgreSQL's clients expect.

use iceberg_datafusion::default_sql;

use super::listing::{Details, Relation};
use super::table::{Definition, Loaded, Row, Source, row};
use super::tables::{Attribute, empty};
use crate::postgres::client::State;
use crate::postgres::types::{Kind, digits};

pub(super) const TABLES: &[Definition] = &[
    Definition {
        name: "schemata",
        oid: 0,
        columns: "catalog_name, schema_name, schema_owner",
        source: Source::Schemas(|state, _, name| row!(catalog_name: state.database(), schema_name: name, schema_owner: state.user.name)),
    },
    Definition {
        name: "tables",
        oid: 0,
        columns: "table_catalog, table_schema, table_name, table_type, is_insertable_into, is_typed text NO",
        source: Source::Relations(|state, it| {
            let kind = match (it.is_view, it.is_temporary()) {
                (true, _) => "VIEW",
                (false, true) => "LOCAL TEMPORARY",
                (false, false) => "BASE TABLE",
            };
            Some([name(state, it), row!(table_type: kind, is_insertable_into: yes_or_no(!it.is_view))].concat())
        }),
    },
    Definition {
        name: "views",
        oid: 0,
        columns: "table_catalog, table_schema, table_name, view_definition, check_option text NONE,
            is_updatable text NO, is_insertable_into text NO",
        source: Source::Loaded(Loaded {
            key: |state, it| it.is_view.then(|| name(state, it)),
            rows: |it| vec![row!(; view_definition: it.definition.as_ref())],
            is_incidental: false,
        }),
    },
    Definition {
        name: "columns",
        oid: 0,
        columns: "table_catalog, table_schema, table_name, column_name, ordinal_position int4, column_default,
            is_nullable, data_type, character_maximum_length int4, character_octet_length int4,
            numeric_precision int4, numeric_precision_radix int4, numeric_scale int4, datetime_precision int4,
            collation_name, domain_name, udt_catalog, udt_schema text pg_catalog, udt_name, is_identity text NO,
            identity_generation, is_generated text NEVER, generation_expression, is_updatable text YES, comment",
        source: Source::Loaded(Loaded { key: |state, it| Some(name(state, it)), rows: columns, is_incidental: false }),
    },
    empty("table_constraints", 0, "constraint_catalog, constraint_schema, constraint_name, table_catalog, table_schema,
        table_name, constraint_type"),
    empty("key_column_usage", 0, "constraint_catalog, constraint_schema, constraint_name, table_catalog, table_schema,
        table_name, column_name, ordinal_position int4, position_in_unique_constraint int4"),
    empty("constraint_column_usage", 0, "table_catalog, table_schema, table_name, column_name, constraint_catalog,
        constraint_schema, constraint_name"),
    empty("referential_constraints", 0, "constraint_catalog, constraint_schema, constraint_name,
        unique_constraint_catalog, unique_constraint_schema, unique_constraint_name, update_rule, delete_rule"),
    empty("routines", 0, "specific_schema, specific_name, routine_catalog, routine_schema, routine_name, routine_type"),
    empty("sequences", 0, "sequence_catalog, sequence_schema, sequence_name"),
];

fn name(state: &State, it: &Relation) -> Row {
    row!(table_catalog: state.database(), table_schema: it.schema, table_name: it.name())
}

fn yes_or_no(flag: bool) -> &'static str {
    if flag { "YES" } else { "NO" }
}

fn columns(details: &Details) -> Vec<Row> {
    let row = |Attribute { number, field, ty, modifier }| {
        let kind = Some(ty.scalar.kind).filter(|_| !ty.is_array);
        let (precision, radix, scale) = match (kind, digits(modifier)) {
            (Some(Kind::Numeric), Some((precision, scale))) => {
                (Some(precision), Some(10), Some(scale))
            }
            (Some(Kind::Int4 | Kind::Int8), _) => {
                (Some(i32::from(ty.bytes()) * 8), Some(2), Some(0))
            }
            (Some(Kind::Float4), _) => (Some(24), Some(2), None),
            (Some(Kind::Float8), _) => (Some(53), Some(2), None),
            _ => (None, None, None),
        };
        let has_clock = matches!(kind, Some(Kind::Time | Kind::Timestamp | Kind::Timestamptz));
        row!(
            column_name: field.name(), ordinal_position: number, is_nullable: yes_or_no(!field.is_required()),
            data_type: if ty.is_array { "ARRAY" } else { ty.scalar.sql_name },
            udt_name: format!("{}{}", if ty.is_array { "_" } else { "" }, ty.scalar.name);
            column_default: default_sql(field), numeric_precision: precision, numeric_precision_radix: radix,
            numeric_scale: scale, datetime_precision: has_clock.then_some(6), comment: field.doc()
        )
    };
    details.attributes().into_iter().map(row).collect()
}
