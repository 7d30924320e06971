//! How a name written in SQL finds the thing it means.
//!
//! A quoted name matches exactly. An unquoted one, and any of Spark's or Trino's, matches exactly, or else uniquely ignoring case.

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{Function, Ident, ObjectName, ObjectNamePart};
use datafusion::sql::sqlparser::keywords::{
    ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_COLUMN_ALIAS,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use itertools::Itertools;

use super::error::{error_at, hinted};
use crate::error::ErrorKind;

/// The one of `names` that `ident` means. It is an error if several differ from it only in case.
pub(crate) fn find<'a>(
    ident: &Ident,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Option<&'a str>> {
    let mut alike = Vec::new();
    for name in names {
        if name == ident.value {
            return Ok(Some(name));
        }
        if matches(ident, name) && !alike.contains(&name) {
            alike.push(name);
        }
    }
    if alike.len() > 1 {
        let choices = alike.iter().map(|name| quote_always(name)).join(" or ");
        return Err(error_at(ident.span, format!("{} is ambiguous: write {choices}", ident.value)));
    }
    Ok(alike.pop())
}

/// Like [`find`], but no match is an error that suggests a near name. `kind` is "column", say.
pub(crate) fn require<'a>(
    kind: &str,
    ident: &Ident,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<&'a str> {
    let names: Vec<&str> = names.into_iter().collect();
    find(ident, names.iter().copied())?.ok_or_else(|| unknown(kind, ident, names))
}

/// The error for an `ident` that is none of `names`.
pub(crate) fn unknown<'a>(
    kind: &str,
    ident: &Ident,
    names: impl IntoIterator<Item = &'a str>,
) -> DataFusionError {
    let hint = suggest(&ident.value, names);
    ErrorKind::undefined(kind).mark(hinted(ident.span, format!("unknown {kind} {ident}"), hint))
}

/// Whether `ident` can mean `name`, were there no better match.
pub(crate) fn matches(ident: &Ident, name: &str) -> bool {
    let written = ident.value.as_str();
    match is_exact(ident) {
        true => written == name,
        false if written.is_ascii() && name.is_ascii() => written.eq_ignore_ascii_case(name),
        false => written.to_lowercase() == name.to_lowercase(),
    }
}

/// Whether its letter case counts. The tokenizer leaves backticks only on the names of dialects that ignore it.
pub(crate) fn is_exact(ident: &Ident) -> bool {
    ident.quote_style.is_some_and(|quote| quote != '`')
}

/// Advice for someone who wrote `name`: the nearest of `names`, or all of them if they are few.
pub(crate) fn suggest<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const LISTED: usize = 12;
    // Comparing two names takes the product of their lengths.
    const MAX_COMPARED_BYTES: usize = 256;
    let names: Vec<&str> = names.into_iter().unique().collect();
    let wanted = name.to_lowercase();
    let nearest = names
        .iter()
        .filter(|name| name.len() <= MAX_COMPARED_BYTES)
        .filter(|name| name.len() <= 2 * wanted.len() + 2 && wanted.len() <= 2 * name.len() + 2)
        .map(|name| (strsim::normalized_damerau_levenshtein(&wanted, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)));
    match nearest {
        Some((_, name)) => Some(format!("did you mean {}?", quote(name))),
        None if (1..=LISTED).contains(&names.len()) => {
            Some(format!("the choices are {}", names.iter().map(|name| quote(name)).join(", ")))
        }
        None => None,
    }
}

/// `name` as SQL, quoted only if it needs to be.
pub(crate) fn quote(name: &str) -> String {
    let upper = name.to_ascii_uppercase();
    let reserved = ALL_KEYWORDS
        .binary_search(&upper.as_str())
        .is_ok_and(|index| RESERVED_FOR_COLUMN_ALIAS.contains(&ALL_KEYWORDS_INDEX[index]));
    let reserved = reserved
        || ["CASE", "CONSTRAINT", "FALSE", "INTERVAL", "NOT", "NULL", "TRUE"]
            .contains(&upper.as_str());
    if is_plain(name) && !reserved { name.to_owned() } else { quote_always(name) }
}

/// Whether `name` is one word.
pub(crate) fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn quote_always(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `text` as a SQL string.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// An identifier that means `name` and nothing else.
pub(crate) fn exact(name: impl Into<String>, span: Span) -> Ident {
    Ident::with_quote_and_span('"', span, name)
}

/// The parts of a dotted name.
pub(crate) fn parts(name: &ObjectName) -> Vec<Ident> {
    name.0.iter().filter_map(ObjectNamePart::as_ident).cloned().collect()
}

/// The name of the function that `call` is of, in lower case.
pub(crate) fn of_function(call: &Function) -> String {
    parts(&call.name).iter().map(|part| part.value.to_lowercase()).join(".")
}

/// Where a dotted name stands in the statement.
pub(crate) fn span(parts: &[Ident]) -> Span {
    Span::union_iter(parts.iter().map(|part| part.span))
}

/// A dotted name as it was written.
pub(crate) fn dotted(parts: &[Ident]) -> String {
    parts.iter().join(".")
}
