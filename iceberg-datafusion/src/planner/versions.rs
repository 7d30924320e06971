//! Which version of a table, or which of its system tables, a query asks for.

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::Table;
use iceberg_core::scan::Version;
use icesql_functions::time::TIMESTAMP;

use super::{StatementContext, constant};
use crate::names;
use crate::provider::system;
use crate::syntax::parse::AsOf;

/// Reads the end of a name as a suffix, if it can be one: `t.files`, `t$files` or `t.branch_audit`.
pub(super) fn split_suffix(parts: &[Ident]) -> Option<(Vec<Ident>, Ident)> {
    let (last, rest) = parts.split_last()?;
    let is_suffix =
        |ident: &Ident| system_table_named_by(ident).is_some() || version_named_by(ident).is_some();
    if let Some((table, suffix)) = last.value.rsplit_once('$') {
        let suffix = Ident::with_span(last.span, suffix);
        if is_suffix(&suffix) {
            // Trino needs quotes around such a name, so here they say nothing about case.
            return Some(([rest, &[Ident::with_span(last.span, table)]].concat(), suffix));
        }
    }
    (!rest.is_empty() && is_suffix(last)).then(|| (rest.to_vec(), last.clone()))
}

pub(super) fn system_table_named_by(suffix: &Ident) -> Option<&'static str> {
    system::NAMES.iter().copied().find(|name| names::matches(suffix, name))
}

pub(super) fn branch_named_by(suffix: &Ident) -> Option<&str> {
    after_prefix(suffix, "branch_")
}

/// The version that one of Spark's suffixes selects.
pub(super) fn version_named_by(suffix: &Ident) -> Option<Version> {
    let number = |prefix| after_prefix(suffix, prefix).and_then(|digits| digits.parse().ok());
    let reference = branch_named_by(suffix).or_else(|| after_prefix(suffix, "tag_"));
    reference
        .map(|name| Version::Ref(name.to_owned()))
        .or_else(|| number("snapshot_id_").map(Version::Snapshot))
        .or_else(|| number("at_timestamp_").map(Version::Timestamp))
}

fn after_prefix<'a>(ident: &'a Ident, prefix: &str) -> Option<&'a str> {
    let (start, rest) = ident.value.split_at_checked(prefix.len())?;
    (start.eq_ignore_ascii_case(prefix) && !rest.is_empty()).then_some(rest)
}

/// The version that an `AS OF` clause selects.
pub(super) async fn evaluate(
    context: &StatementContext,
    table: &Table,
    clause: AsOf,
) -> Result<Version> {
    let parameters = context.parameters();
    match clause {
        AsOf::Version(value) if parameters.expect(&value, None) => Ok(Version::Current),
        AsOf::Timestamp(value) if parameters.expect(&value, Some(TIMESTAMP)) => {
            Ok(Version::Current)
        }
        AsOf::Version(value) => {
            Ok(id_or_ref(table, constant::text(&context.evaluate_argument(value).await?)?))
        }
        AsOf::Timestamp(value) => match context.evaluate_argument(value).await? {
            // As in Spark, a number is seconds since the epoch.
            ScalarValue::Int64(Some(seconds)) if (0..100_000_000_000).contains(&seconds) => {
                Ok(Version::Timestamp(seconds * 1000))
            }
            time => Ok(Version::Timestamp(constant::timestamp_ms(&time, context.state())?)),
        },
    }
}

/// The snapshot with this id, or else the branch or tag with this name.
pub(super) fn id_or_ref(table: &Table, text: String) -> Version {
    let metadata = table.metadata();
    match text.parse() {
        Ok(id) if metadata.snapshot(id).is_some() || !metadata.refs().contains_key(&text) => {
            Version::Snapshot(id)
        }
        _ => Version::Ref(text),
    }
}
