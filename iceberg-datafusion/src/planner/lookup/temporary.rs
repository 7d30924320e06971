//! Temporary tables: Iceberg tables in a catalog that only one session has.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::catalog::{Catalog, TableIdent, connect};
use iceberg_core::spec::Properties;

use super::FullName;
use crate::error::{error_at, external};
use crate::names;
use crate::planner::{CurrentNamespace, StatementContext};
use crate::provider::listing;
use crate::provider::transaction::TEMPORARY;

pub(crate) fn catalog(context: &StatementContext) -> Option<Arc<dyn Catalog>> {
    context.sources().temporary.get().map(|catalog| context.transaction().catalog(catalog))
}

pub(crate) async fn names(context: &StatementContext) -> Result<Vec<String>> {
    let Some(catalog) = catalog(context) else { return Ok(Vec::new()) };
    listing::relation_names(catalog.as_ref(), &CurrentNamespace::default_namespace()).await
}

/// The temporary table that `parts` names, if there is one.
pub(crate) async fn find(context: &StatementContext, parts: &[Ident]) -> Result<Option<FullName>> {
    let ([written], Some(catalog)) = (parts, catalog(context)) else { return Ok(None) };
    let known = names(context).await?;
    Ok(names::find(written, known.iter().map(String::as_str))?.map(|name| full_name(catalog, name)))
}

/// The name for a temporary table that is to be created or replaced.
pub(crate) async fn to_create(context: &StatementContext, parts: &[Ident]) -> Result<FullName> {
    let [written] = parts else {
        return Err(error_at(names::span(parts), "a temporary table has no namespace"));
    };
    if let Some(existing) = find(context, parts).await? {
        return Ok(existing);
    }
    super::refuse_local(context, parts).await?;
    let mut properties = Properties::new();
    if context.sources().allowed.is_some() {
        let new = tempfile::Builder::new().prefix("icesql-").tempdir()?;
        let folder = context.sources().temporary_folder.get_or_init(|| new).path();
        properties.insert("warehouse".to_owned(), folder.to_string_lossy().into_owned());
    }
    let new = connect(TEMPORARY, "memory:", properties).map_err(external)?;
    let catalog = context.sources().temporary.get_or_init(|| new);
    Ok(full_name(context.transaction().catalog(catalog), &written.value))
}

fn full_name(catalog: Arc<dyn Catalog>, name: &str) -> FullName {
    FullName { catalog, ident: TableIdent::new(CurrentNamespace::default_namespace(), name) }
}
