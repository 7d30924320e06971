//! PostgreSQL's functions about the session and the catalog.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use iceberg_datafusion::arrow::array::{ArrayRef, AsArray, ListArray, StringArray};
use iceberg_datafusion::arrow::buffer::OffsetBuffer;
use iceberg_datafusion::arrow::compute::cast_with_options;
use iceberg_datafusion::arrow::datatypes::DataType;
use iceberg_datafusion::datafusion::error::Result as EngineResult;
use iceberg_datafusion::datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use icesql_common::zones::STRICT;

use super::listing::{TEMPORARY_SCHEMA, oid_of};
use super::names::{quote_ident, split_names};
use super::table::{self, arrow_type};
use crate::postgres::client::State;
use crate::postgres::error::{PgError, Result, code};
use crate::postgres::settings::flag;
use crate::postgres::types::PgType;

/// Those that look up tables, so that the catalog must be listed before the statement is planned.
pub(super) const NEED_LISTING: [&str; 6] = [
    "pg_table_is_visible",
    "to_regclass",
    "regclass_oid",
    "regclass_name",
    "regnamespace_oid",
    "regnamespace_name",
];

/// One row's arguments, as text.
struct Call<'a> {
    state: &'a State,
    arguments: &'a [Option<&'a str>],
}

impl Call<'_> {
    fn text(&self, index: usize) -> Option<&str> {
        self.arguments.get(index).copied().flatten()
    }

    fn oid(&self, index: usize) -> Option<u32> {
        self.text(index)?.parse().ok()
    }
}

/// Gives the result as text. That of an array is its only element.
type Run = fn(&Call<'_>) -> Result<Option<String>>;

fn some(value: impl ToString) -> Result<Option<String>> {
    Ok(Some(value.to_string()))
}

/// The names of each function, and the type of its result.
const FUNCTIONS: &[(&str, &str, Run)] = &[
    ("version", "text", |_| {
        some(concat!("PostgreSQL 15.0 (icesql ", env!("CARGO_PKG_VERSION"), ")"))
    }),
    ("current_database", "text", |call| some(call.state.database())),
    ("current_schema", "text", |call| some(call.state.schema())),
    ("current_schemas", "text[]", |call| some(call.state.schema())),
    ("getpgusername pg_get_userbyid", "text", |call| some(&call.state.user.name)),
    ("pg_backend_pid", "int4", |call| some(call.state.id)),
    ("pg_my_temp_schema", "oid", |_| some(oid_of(TEMPORARY_SCHEMA))),
    ("current_setting", "text", current_setting),
    ("set_config", "text", |call| {
        let is_local = call.text(2).and_then(flag) == Some(true);
        call.state
            .settings
            .lock()
            .set(call.text(0).unwrap_or_default(), call.text(1), is_local)
            .map(Some)
    }),
    ("pg_encoding_to_char pg_client_encoding", "text", |_| some("UTF8")),
    // No lock can be taken.
    ("pg_advisory_unlock_all", "text", |_| some("")),
    ("quote_ident", "text", |call| Ok(call.text(0).map(quote_ident))),
    ("format", "text", |call| call.text(0).map(|pattern| format(call, pattern)).transpose()),
    ("format_type", "text", |call| Ok(format_type(call))),
    ("pg_get_expr", "text", |call| Ok(call.text(0).map(str::to_owned))),
    ("pg_table_is_visible", "bool", |call| Ok(is_visible(call).map(|it| it.to_string()))),
    ("pg_type_is_visible pg_function_is_visible pg_collation_is_visible", "bool", |_| some(true)),
    ("pg_is_in_recovery pg_relation_is_publishable pg_is_other_temp_schema", "bool", |_| {
        some(false)
    }),
    (
        "has_table_privilege has_column_privilege has_any_column_privilege has_schema_privilege has_database_privilege",
        "bool",
        has_privilege,
    ),
    // They describe what Iceberg does not have.
    (
        "pg_get_constraintdef pg_get_indexdef pg_get_partkeydef pg_get_serial_sequence shobj_description",
        "text",
        |_| Ok(None),
    ),
    // Sizes are unknown, since they would take a load of each table.
    ("pg_relation_size pg_table_size pg_total_relation_size pg_database_size", "int8", |_| {
        Ok(None)
    }),
    ("pg_size_pretty", "text", |call| Ok(call.text(0).map(|bytes| format!("{bytes} bytes")))),
    ("to_regclass", "oid", |call| Ok(relation_oid(call).map(|oid| oid.to_string()))),
    ("regclass_oid", "oid", |call| required(call, relation_oid(call), code::NO_TABLE, "relation")),
    ("regclass_name", "text", |call| Ok(relation_name(call))),
    ("to_regtype", "oid", |call| Ok(type_oid(call).map(|oid| oid.to_string()))),
    ("regtype_oid", "oid", |call| required(call, type_oid(call), code::NO_OBJECT, "type")),
    ("regtype_name", "text", |call| Ok(format_type(call))),
    ("regnamespace_oid", "oid", |call| {
        required(call, schema(call).map(|it| it.0), code::NO_SCHEMA, "schema")
    }),
    ("regnamespace_name", "text", |call| Ok(schema(call).map(|it| quote_ident(&it.1)))),
];

fn names() -> impl Iterator<Item = (&'static str, &'static str, Run)> {
    FUNCTIONS
        .iter()
        .flat_map(|&(names, returns, run)| names.split(' ').map(move |name| (name, returns, run)))
}

pub(super) fn is_ours(name: &str) -> bool {
    names().any(|function| function.0.eq_ignore_ascii_case(name))
}

pub(super) fn of(state: &Arc<State>) -> impl Iterator<Item = ScalarUDF> {
    names().map(|(name, returns, run)| {
        let volatility =
            if name == "set_config" { Volatility::Volatile } else { Volatility::Stable };
        let signature =
            Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], volatility);
        Function { name, returns: arrow_type(returns), run, signature, state: Arc::clone(state) }
            .into()
    })
}

fn current_setting(call: &Call<'_>) -> Result<Option<String>> {
    match call.state.settings.lock().get(call.text(0).unwrap_or_default()) {
        Err(_) if call.text(1).and_then(flag) == Some(true) => Ok(None),
        value => some(value?),
    }
}

fn format(call: &Call<'_>, pattern: &str) -> Result<String> {
    let (mut text, mut rest, mut arguments) =
        (String::new(), pattern, call.arguments.iter().skip(1));
    while let Some((plain, after)) = rest.split_once('%') {
        let kind = after.chars().next();
        let value = match (kind, (kind != Some('%')).then(|| arguments.next()).flatten()) {
            (Some('%'), _) => "%".to_owned(),
            (Some('s'), Some(value)) => value.unwrap_or_default().to_owned(),
            (Some('I'), Some(Some(name))) => quote_ident(name),
            (Some('L'), Some(value)) => {
                value.map_or("NULL".to_owned(), |text| format!("'{}'", text.replace('\'', "''")))
            }
            _ => {
                return Err(PgError::new(
                    code::BAD_SETTING,
                    "format takes %s, %I and %L, each with an argument",
                ));
            }
        };
        text.extend([plain, &value]);
        rest = &after[1..];
    }
    Ok(text + rest)
}

fn format_type(call: &Call<'_>) -> Option<String> {
    let modifier = call.text(1).and_then(|text| text.parse().ok()).unwrap_or(-1);
    Some(PgType::with_oid(call.oid(0)?).map_or("-".to_owned(), |ty| ty.sql_name(modifier)))
}

/// The last argument lists privileges, of which the user needs any one.
fn has_privilege(call: &Call<'_>) -> Result<Option<String>> {
    let asked = call.arguments.last().copied().flatten().unwrap_or_default().to_lowercase();
    some(
        !call.state.user.read_only
            || ["select", "usage", "connect"].iter().any(|privilege| asked.contains(privilege)),
    )
}

fn is_visible(call: &Call<'_>) -> Option<bool> {
    let listing = call.state.snapshots.last();
    listing.with_oid(call.oid(0)?).map(|it| it.is_temporary() || it.schema == call.state.schema())
}

fn required(
    call: &Call<'_>,
    oid: Option<u32>,
    code: &'static str,
    what: &str,
) -> Result<Option<String>> {
    let found = |name: &str| {
        oid.or(call.oid(0))
            .ok_or_else(|| PgError::new(code, format!("{what} \"{name}\" does not exist")))
    };
    Ok(call.text(0).map(found).transpose()?.map(|oid| oid.to_string()))
}

fn relation_oid(call: &Call<'_>) -> Option<u32> {
    let (listing, parts) = (call.state.snapshots.last(), split_names(call.text(0)?, '.'));
    let (name, schema) = parts.split_last()?;
    let own = table::find(name, false).map(|table| table.oid);
    match schema {
        [] => own.or_else(|| {
            Some(
                listing
                    .named(TEMPORARY_SCHEMA, name)
                    .or(listing.named(&call.state.schema(), name))?
                    .oid,
            )
        }),
        [schema] if schema == "pg_catalog" => own,
        [database, schema] if *database == call.state.database() => {
            Some(listing.named(schema, name)?.oid)
        }
        _ => Some(listing.named(&schema.join("."), name)?.oid),
    }
}

fn relation_name(call: &Call<'_>) -> Option<String> {
    let (listing, oid) = (call.state.snapshots.last(), call.oid(0)?);
    Some(match listing.with_oid(oid) {
        Some(it) if is_visible(call) == Some(true) => quote_ident(it.name()),
        Some(it) => format!("{}.{}", quote_ident(&it.schema), quote_ident(it.name())),
        None => table::all()
            .iter()
            .find(|table| oid != 0 && table.oid == oid)
            .map_or(oid.to_string(), |table| table.name.to_owned()),
    })
}

fn type_oid(call: &Call<'_>) -> Option<u32> {
    let name = split_names(call.text(0)?, '.').pop()?.to_lowercase();
    let element = name.strip_suffix("[]").or(name.strip_prefix('_'));
    let (is_array, name) = (element.is_some(), element.unwrap_or(&name));
    PgType::all()
        .find(|ty| ty.is_array == is_array && [ty.scalar.name, ty.scalar.sql_name].contains(&name))
        .map(PgType::oid)
}

/// The schema with this name or OID.
fn schema(call: &Call<'_>) -> Option<(u32, String)> {
    let name = split_names(call.text(0)?, '.').join(".");
    call.state
        .snapshots
        .last()
        .schemas
        .iter()
        .find(|it| it.1 == name || Some(it.0) == call.oid(0))
        .cloned()
}

struct Function {
    name: &'static str,
    returns: DataType,
    run: Run,
    signature: Signature,
    state: Arc<State>,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        let text = |value: &ColumnarValue| {
            Ok(cast_with_options(&value.to_array(call.number_rows)?, &DataType::Utf8, &STRICT)?)
        };
        let columns = call.args.iter().map(text).collect::<EngineResult<Vec<_>>>()?;
        let mut columns: Vec<_> =
            columns.iter().map(|column| column.as_string::<i32>().iter()).collect();
        let results = (0..call.number_rows).map(|_| {
            let arguments: Vec<_> =
                columns.iter_mut().map(|column| column.next().flatten()).collect();
            (self.run)(&Call { state: &self.state, arguments: &arguments })
        });
        let results: ArrayRef = Arc::new(results.collect::<Result<StringArray>>()?);
        Ok(ColumnarValue::Array(match &self.returns {
            DataType::List(element) => Arc::new(ListArray::try_new(
                Arc::clone(element),
                OffsetBuffer::from_repeated_length(1, call.number_rows),
                results,
                None,
            )?),
            other => cast_with_options(&results, other, &STRICT)?,
        }))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
