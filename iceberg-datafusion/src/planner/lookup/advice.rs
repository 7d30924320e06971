//! Hints for a name that was not found.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::catalog::{Catalog, Namespace};

use super::{Found, find, spell_namespace, split};
use crate::names;
use crate::planner::{StatementContext, versions};
use crate::provider::listing;

/// What someone who named a table that does not exist may have meant.
pub(super) async fn for_table(
    context: &StatementContext,
    parts: &[Ident],
) -> Result<Option<String>> {
    let Some((last, qualifiers)) = parts.split_last() else { return Ok(None) };
    if qualifiers.is_empty()
        && last.value.contains('.')
        && std::path::Path::new(&last.value).is_file()
    {
        return Ok(Some(format!("a file goes in single quotes: {}", names::literal(&last.value))));
    }
    if !qualifiers.is_empty()
        && matches!(find(context, qualifiers).await?, Some(Found::Table { suffix: None, .. }))
    {
        if versions::split_suffix(parts).is_some() {
            return Ok(Some(format!("it is a part of the table {}", names::dotted(qualifiers))));
        }
        let systems = crate::provider::system::NAMES.iter().copied();
        return Ok(
            names::suggest(&last.value, systems).or(Some(format!("{last} is not a system table")))
        );
    }
    let mut known = if qualifiers.is_empty() {
        context.sources().local_table_names(context.state())
    } else {
        Vec::new()
    };
    if qualifiers.is_empty() {
        known.extend(super::temporary::names(context).await?);
    }
    if context.is_in_view() && known.iter().any(|name| names::matches(last, name)) {
        return Ok(Some("a view can only read the tables of a catalog".to_owned()));
    }
    if let Some((catalog, levels)) = split(context, qualifiers).await? {
        let namespace = spell_namespace(&catalog, &levels).await?;
        if !qualifiers.is_empty() && !listing::has_namespace(catalog.as_ref(), &namespace).await? {
            if let Some((table, _)) = versions::split_suffix(parts) {
                return Box::pin(for_table(context, &table)).await;
            }
            let near = for_namespace(context, catalog.as_ref(), &namespace)
                .await?
                .map(|near| format!(": {near}"));
            return Ok(Some(format!(
                "catalog {} has no namespace {namespace}{}",
                catalog.name(),
                near.unwrap_or_default()
            )));
        }
        known.extend(listing::relation_names(catalog.as_ref(), &namespace).await?);
        let near = names::suggest(&last.value, known.iter().map(String::as_str));
        return Ok(in_other_namespace(catalog.as_ref(), &namespace, last).await?.or(near));
    }
    Ok(names::suggest(&last.value, known.iter().map(String::as_str)))
}

/// Looks for `name` in the other top-level namespaces, if they are few enough to ask.
async fn in_other_namespace(
    catalog: &dyn Catalog,
    tried: &Namespace,
    name: &Ident,
) -> Result<Option<String>> {
    const MOST_NAMESPACES: usize = 8;
    let namespaces = listing::namespaces(catalog, None).await?;
    for namespace in
        namespaces.iter().filter(|other| *other != tried && namespaces.len() <= MOST_NAMESPACES)
    {
        if let Some(found) = listing::tables(catalog, namespace)
            .await?
            .iter()
            .find(|table| names::matches(name, table.name()))
        {
            return Ok(Some(format!(
                "did you mean {}.{}?",
                names::quote(&namespace.to_string()),
                names::quote(found.name())
            )));
        }
    }
    Ok(None)
}

/// What someone who named a namespace that does not exist may have meant.
pub(super) async fn for_namespace(
    context: &StatementContext,
    catalog: &dyn Catalog,
    missing: &Namespace,
) -> Result<Option<String>> {
    let mut known: Vec<String> =
        listing::namespaces(catalog, None).await?.iter().map(Namespace::to_string).collect();
    let first = missing.levels().first().cloned().unwrap_or_default();
    if missing.levels().len() > 1 {
        known.extend(context.sources().catalog_names());
    }
    Ok(names::suggest(&first, known.iter().map(String::as_str)).filter(|_| !known.contains(&first)))
}
