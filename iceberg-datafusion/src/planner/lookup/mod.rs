//! From a dotted name to a table, view or namespace.
//!
//! A name is looked for among temporary tables and those attached by location, then among the DataFusion session's
//! own, and then in an Iceberg catalog. Exact spellings are tried before any listing is asked for,
//! so the usual statement costs the catalog one request a table.

mod advice;
pub(crate) mod temporary;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::Ident;
use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg_core::catalog::{Catalog, Namespace, TableIdent, View};
use iceberg_core::{Error, Table};

use super::{CurrentNamespace, StatementContext, information_schema, versions};
use crate::error::{ErrorKind, external, hinted, locate};
use crate::names;
use crate::provider::listing;
use crate::provider::transaction::TEMPORARY;

/// What a name in a FROM clause stands for.
pub(crate) enum Found {
    /// `suffix` names a system table or a version, as in `t.files` or `t.branch_audit`.
    Table {
        table: Table,
        name: TableReference,
        suffix: Option<Ident>,
    },
    View {
        view: Box<View>,
        name: FullName,
    },
    /// A table of DataFusion's or of the application's.
    Other {
        provider: Arc<dyn TableProvider>,
        name: TableReference,
    },
}

/// A table or view name with nothing left out. Nothing need have that name yet.
#[derive(Clone)]
pub(crate) struct FullName {
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) ident: TableIdent,
}

impl FullName {
    pub(crate) fn reference(&self) -> TableReference {
        TableReference::full(
            self.catalog.name(),
            self.ident.namespace().to_string(),
            self.ident.name(),
        )
    }

    /// The name as SQL.
    pub(crate) fn quoted(&self) -> String {
        if self.catalog.name() == TEMPORARY {
            return names::quote(self.ident.name());
        }
        let levels = self.ident.namespace().levels().iter().map(String::as_str);
        let parts: Vec<String> = [self.catalog.name()]
            .into_iter()
            .chain(levels)
            .chain([self.ident.name()])
            .map(names::quote)
            .collect();
        parts.join(".")
    }
}

/// What `parts` names. If it is nothing, the error suggests a near name.
pub(crate) async fn require(context: &StatementContext, parts: &[Ident]) -> Result<Found> {
    match find(context, parts).await {
        Ok(Some(found)) => Ok(found),
        Ok(None) => Err(missing(context, "table", parts).await),
        Err(error) => Err(locate(error, names::span(parts))),
    }
}

/// The error for a table or view that does not exist.
pub(crate) async fn missing(
    context: &StatementContext,
    kind: &str,
    parts: &[Ident],
) -> DataFusionError {
    let message = format!("{kind} {} does not exist", names::dotted(parts));
    let hint = advice::for_table(context, parts).await.ok().flatten();
    ErrorKind::UndefinedTable.mark(hinted(names::span(parts), message, hint))
}

/// What `parts` names, if anything.
pub(crate) fn find<'a>(
    context: &'a StatementContext,
    parts: &'a [Ident],
) -> BoxFuture<'a, Result<Option<Found>>> {
    async move {
        if context.may_be_in_session(parts)
            && let Some(found) = in_session(context, parts).await?
        {
            return Ok(Some(found));
        }
        if let Some((provider, name)) = information_schema::find(context, parts)? {
            return Ok(Some(Found::Other { provider, name }));
        }
        in_catalogs(context, &readings(parts)).await
    }
    .boxed()
}

/// The ways to read a name: whole, and as a table with a suffix.
fn readings(parts: &[Ident]) -> Vec<(Vec<Ident>, Option<Ident>)> {
    let split = versions::split_suffix(parts).map(|(table, suffix)| (table, Some(suffix)));
    [(parts.to_vec(), None)].into_iter().chain(split).collect()
}

/// What `parts` names among the tables and views that only this session has.
pub(super) async fn in_session(
    context: &StatementContext,
    parts: &[Ident],
) -> Result<Option<Found>> {
    for (table, suffix) in &readings(parts) {
        if let Some(name) = temporary::find(context, table).await? {
            return load_table(context, name, suffix).await.map_err(external);
        }
        if let Some(found) = attached(context, table, suffix).await? {
            return Ok(Some(found));
        }
    }
    in_datafusion(context, parts).await
}

/// The error for creating, dropping or renaming a name that is the session's and not a catalog's.
async fn refuse_local(context: &StatementContext, parts: &[Ident]) -> Result<()> {
    let is_attached = matches!(parts, [name] if context.sources().attached_table(name)?.is_some());
    if !is_attached
        && temporary::find(context, parts).await?.is_none()
        && in_datafusion(context, parts).await?.is_none()
    {
        return Ok(());
    }
    let message = format!("{} is a table of this session, not of a catalog", names::dotted(parts));
    Err(hinted(
        names::span(parts),
        message,
        Some("to mean a catalog's table, write its namespace too".to_owned()),
    ))
}

async fn attached(
    context: &StatementContext,
    parts: &[Ident],
    suffix: &Option<Ident>,
) -> Result<Option<Found>> {
    let [name] = parts else { return Ok(None) };
    let Some(attached) = context.sources().attached_table(name)? else { return Ok(None) };
    let key = format!("attached {}", attached.name());
    let table = context.pinned().by_path(key, attached.latest().boxed()).await.map_err(external)?;
    Ok(Some(Found::Table {
        table,
        name: TableReference::bare(attached.name()),
        suffix: suffix.clone(),
    }))
}

/// The table of this name in the DataFusion session, if any.
pub(crate) async fn in_datafusion(
    context: &StatementContext,
    parts: &[Ident],
) -> Result<Option<Found>> {
    let state = context.state();
    let defaults = &state.config_options().catalog;
    let default = |name: &String| names::exact(name, names::span(parts));
    let (catalog, schema, table) = match parts {
        [table] => (default(&defaults.default_catalog), default(&defaults.default_schema), table),
        [schema, table] => (default(&defaults.default_catalog), schema.clone(), table),
        [catalog, schema, table] => (catalog.clone(), schema.clone(), table),
        _ => return Ok(None),
    };
    if context.sources().catalog(&catalog)?.is_some() {
        return Ok(None);
    }
    // A provider need not list what it has, so an unlisted name is asked for as DataFusion would.
    let spelling = |ident: &Ident, known: Vec<String>| -> Result<String> {
        let unlisted =
            if names::is_exact(ident) { ident.value.clone() } else { ident.value.to_lowercase() };
        Ok(names::find(ident, known.iter().map(String::as_str))?.map_or(unlisted, str::to_owned))
    };
    let catalog_name = spelling(&catalog, state.catalog_list().catalog_names())?;
    let Some(catalog) = state.catalog_list().catalog(&catalog_name) else { return Ok(None) };
    let schema_name = spelling(&schema, catalog.schema_names())?;
    let Some(schema) = catalog.schema(&schema_name) else { return Ok(None) };
    let table = spelling(table, schema.table_names())?;
    let provider = schema.table(&table).await?;
    Ok(provider.map(|provider| Found::Other {
        provider,
        name: TableReference::full(catalog_name, schema_name, table),
    }))
}

async fn in_catalogs(
    context: &StatementContext,
    readings: &[(Vec<Ident>, Option<Ident>)],
) -> Result<Option<Found>> {
    let mut candidates = Vec::new();
    for (parts, suffix) in readings {
        let Some((name, qualifiers)) = parts.split_last() else { continue };
        if let Some((catalog, levels)) = split(context, qualifiers).await? {
            candidates.push((catalog, levels, name, suffix));
        }
    }
    let as_written = |catalog: &Arc<dyn Catalog>, levels: &[Ident], name: &Ident| FullName {
        catalog: catalog.clone(),
        ident: TableIdent::new(
            Namespace::new(levels.iter().map(|level| &level.value)),
            &name.value,
        ),
    };
    for (catalog, levels, name, suffix) in &candidates {
        match load_table(context, as_written(catalog, levels, name), suffix).await {
            // A catalog without nested namespaces refuses to look for the table `files` in `db.t`.
            Err(Error::Invalid(_) | Error::Unsupported(_))
                if suffix.is_none() && candidates.len() > 1 => {}
            Ok(None) => {}
            found => return found.map_err(external),
        }
    }
    for (catalog, levels, name, suffix) in &candidates {
        let written = as_written(catalog, levels, name);
        if suffix.is_none()
            && let Some(found) = load_view(context, written.clone()).await?
        {
            return Ok(Some(found));
        }
        let respelled = respell(catalog, levels, name).await?;
        if respelled.ident == written.ident {
            continue;
        }
        if let Some(found) =
            load_table(context, respelled.clone(), suffix).await.map_err(external)?
        {
            return Ok(Some(found));
        }
        if suffix.is_none()
            && let Some(found) = load_view(context, respelled).await?
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// The table or view with just this name, if any.
pub(crate) async fn exactly(context: &StatementContext, name: FullName) -> Result<Option<Found>> {
    match load_table(context, name.clone(), &None).await.map_err(external)? {
        Some(table) => Ok(Some(table)),
        None => load_view(context, name).await,
    }
}

async fn load_table(
    context: &StatementContext,
    name: FullName,
    suffix: &Option<Ident>,
) -> Result<Option<Found>, Error> {
    let load = context.transaction().load_table(&name.catalog, &name.ident).boxed();
    match context.pinned().named(name.catalog.name(), &name.ident, load).await {
        Ok(table) => {
            Ok(Some(Found::Table { table, name: name.reference(), suffix: suffix.clone() }))
        }
        Err(Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

async fn load_view(context: &StatementContext, name: FullName) -> Result<Option<Found>> {
    match context.transaction().load_view(&name.catalog, &name.ident).await {
        Ok(view) => Ok(Some(Found::View { view: Box::new(view), name })),
        Err(Error::NotFound { .. } | Error::Unsupported(_) | Error::Invalid(_)) => Ok(None),
        Err(error) => Err(external(error)),
    }
}

/// The catalog and namespace that the qualifiers of a table name give, or `None` with no catalog.
async fn split(
    context: &StatementContext,
    qualifiers: &[Ident],
) -> Result<Option<(Arc<dyn Catalog>, Vec<Ident>)>> {
    let mut place = context.current().clone();
    let mut levels = qualifiers;
    if let Some((first, rest)) = qualifiers.split_first()
        && let Some(catalog) = context.sources().catalog(first)?
    {
        // In `sales.orders`, a namespace of the current catalog wins over that catalog's own name.
        let is_namespace = rest.is_empty()
            && place.is_in(catalog.as_ref())
            && listing::has_namespace(
                catalog.as_ref(),
                &spell_namespace(&catalog, qualifiers).await?,
            )
            .await?;
        if !is_namespace {
            (place, levels) = (place.in_catalog(catalog), rest);
        }
    }
    let CurrentNamespace { catalog, namespace } = place;
    let current = || {
        namespace
            .levels()
            .iter()
            .map(|level| names::exact(level, names::span(qualifiers)))
            .collect()
    };
    Ok(catalog
        .map(|catalog| (catalog, if levels.is_empty() { current() } else { levels.to_vec() })))
}

/// The full name for a table or view to be created, dropped or renamed. Each part is spelled as in
/// the catalog if it is there, and as written if not.
pub(crate) async fn full_name(context: &StatementContext, parts: &[Ident]) -> Result<FullName> {
    refuse_local(context, parts).await?;
    let (name, qualifiers) = parts.split_last().ok_or_else(CurrentNamespace::no_catalog)?;
    let (catalog, levels) =
        split(context, qualifiers).await?.ok_or_else(CurrentNamespace::no_catalog)?;
    respell(&catalog, &levels, name).await
}

async fn respell(catalog: &Arc<dyn Catalog>, levels: &[Ident], name: &Ident) -> Result<FullName> {
    let namespace = spell_namespace(catalog, levels).await?;
    let mut spelling = name.value.clone();
    if !names::is_exact(name) {
        let known =
            listing::names_near(catalog.as_ref(), &TableIdent::new(namespace.clone(), &spelling))
                .await?;
        spelling =
            names::find(name, known.iter().map(String::as_str))?.map_or(spelling, str::to_owned);
    }
    Ok(FullName { catalog: catalog.clone(), ident: TableIdent::new(namespace, spelling) })
}

/// The namespace that `parts` names, which need not exist. It may begin with the name of a catalog.
pub(crate) async fn namespace(
    context: &StatementContext,
    parts: &[Ident],
) -> Result<(Arc<dyn Catalog>, Namespace)> {
    let named = match parts {
        [first, _, ..] => context.sources().catalog(first)?,
        _ => None,
    };
    let (catalog, levels) = match named {
        Some(catalog) => (catalog, &parts[1..]),
        None => (context.current().require_catalog()?, parts),
    };
    let namespace = spell_namespace(&catalog, levels).await?;
    Ok((catalog, namespace))
}

/// Like [`namespace`], but it must exist. The name of a catalog stands for its default namespace.
pub(crate) async fn require_namespace(
    context: &StatementContext,
    parts: &[Ident],
) -> Result<(Arc<dyn Catalog>, Namespace)> {
    let (catalog, levels) =
        split(context, parts).await?.ok_or_else(CurrentNamespace::no_catalog)?;
    let namespace = spell_namespace(&catalog, &levels).await?;
    if namespace == CurrentNamespace::default_namespace()
        || listing::has_namespace(catalog.as_ref(), &namespace).await?
    {
        return Ok((catalog, namespace));
    }
    let message = format!("namespace {namespace} does not exist in catalog {}", catalog.name());
    let hint = advice::for_namespace(context, catalog.as_ref(), &namespace).await?;
    Err(ErrorKind::UndefinedNamespace.mark(hinted(names::span(parts), message, hint)))
}

async fn spell_namespace(catalog: &Arc<dyn Catalog>, levels: &[Ident]) -> Result<Namespace> {
    let written = Namespace::new(levels.iter().map(|level| &level.value));
    // A tool that knows one level of schemas quotes a nested namespace whole.
    if let [whole] = levels
        && whole.value.contains('.')
        && !listing::namespaces(catalog.as_ref(), None).await?.contains(&written)
    {
        let nested = Namespace::from_dotted(&whole.value);
        if listing::has_namespace(catalog.as_ref(), &nested).await? {
            return Ok(nested);
        }
    }
    if levels.iter().all(names::is_exact)
        || listing::has_namespace(catalog.as_ref(), &written).await?
    {
        return Ok(written);
    }
    let mut spelled: Vec<String> = Vec::new();
    for level in levels {
        let parent = (!spelled.is_empty()).then(|| Namespace::new(&spelled));
        let children = listing::namespaces(catalog.as_ref(), parent.as_ref()).await?;
        let known = children.iter().filter_map(|child| child.levels().last()).map(String::as_str);
        spelled.push(names::find(level, known)?.unwrap_or(&level.value).to_owned());
    }
    Ok(Namespace::new(spelled))
}

/// A namespace and those inside it. With no name, or that of a catalog, all of a catalog's.
pub(crate) async fn namespaces_within(
    context: &StatementContext,
    parts: Option<&[Ident]>,
) -> Result<(Arc<dyn Catalog>, Vec<Namespace>)> {
    let (catalog, top) = match parts {
        None => (context.current().require_catalog()?, None),
        Some([name])
            if let Some(catalog) = context.sources().catalog(name)?
                && !listing::has_namespace(
                    context.current().require_catalog()?.as_ref(),
                    &Namespace::new([&name.value]),
                )
                .await? =>
        {
            (catalog, None)
        }
        Some(parts) => {
            require_namespace(context, parts).await.map(|(catalog, top)| (catalog, Some(top)))?
        }
    };
    let inner = listing::namespaces_under(catalog.as_ref(), top.as_ref()).await?;
    Ok((catalog, top.into_iter().chain(inner).collect()))
}
