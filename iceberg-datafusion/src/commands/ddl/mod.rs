//! Statements that define and describe namespaces, tables and views.

mod alter;
pub(crate) mod columns;
mod create;
mod describe;
mod like;
mod show;
mod summarize;
mod temporary_views;
mod views;

use datafusion::error::Result;
use datafusion::logical_expr::TableType;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use iceberg_core::catalog::{Catalog, Namespace, TableIdent};
use iceberg_core::spec::Properties;
use iceberg_core::{Error, Table, maintenance, materialized_view};

pub(crate) use self::create::fields_of;
pub(crate) use self::like::laid_out_like;
pub(crate) use self::show::show;
pub(crate) use self::temporary_views::replace as replace_temporary_view;
use crate::error::{ErrorKind, error_at, external, hinted, locate};
use crate::names;
use crate::planner::lookup::{self, Found, FullName};
use crate::planner::{CurrentNamespace, StatementContext};
use crate::provider::listing;
use crate::provider::write::refuse_materialized_view;
use crate::syntax::ast::ddl::{Alter, ColumnChange, Ddl};

/// Runs a DDL statement, and says what it did.
pub(crate) async fn execute(context: &StatementContext, statement: Ddl) -> Result<String> {
    // What belongs to the session alone can change in a read-only one too.
    match statement {
        Ddl::CreateView(view) if view.temporary => {
            return temporary_views::create(context, *view).await;
        }
        Ddl::DropTable { ref name, purge: false, .. }
            if drop_local(context, name, TableType::Base).await? =>
        {
            return Ok(format!("Dropped table {name}"));
        }
        Ddl::DropView { ref name, .. } if drop_local(context, name, TableType::View).await? => {
            return Ok(format!("Dropped view {name}"));
        }
        _ => context.check_may_write()?,
    }
    Ok(match statement {
        Ddl::CreateNamespace { name, if_not_exists, properties } => {
            let (catalog, namespace) = lookup::namespace(context, &names::parts(&name)).await?;
            context.sources().check_confined(&catalog, |it| it.check_namespace(&properties))?;
            match catalog.create_namespace(&namespace, properties).await {
                Err(Error::AlreadyExists { .. }) if if_not_exists => {
                    format!("Namespace {namespace} already exists")
                }
                created => {
                    created.map_err(external).map(|()| format!("Created namespace {namespace}"))?
                }
            }
        }
        Ddl::AlterNamespace { name, set, remove } => {
            let (catalog, namespace) = lookup::namespace(context, &names::parts(&name)).await?;
            context.sources().check_confined(&catalog, |it| it.check_namespace(&set))?;
            catalog
                .update_namespace_properties(&namespace, set, &remove)
                .await
                .map_err(external)?;
            format!("Altered namespace {namespace}")
        }
        Ddl::DropNamespace { name, if_exists, cascade } => {
            let (catalog, namespace) = lookup::namespace(context, &names::parts(&name)).await?;
            if cascade {
                if context.transaction().is_explicit() {
                    return Err(ErrorKind::InTransaction
                        .error("cannot drop a namespace inside a transaction"));
                }
                empty_namespace(catalog.as_ref(), &namespace).await?;
            }
            match catalog.drop_namespace(&namespace).await {
                Err(Error::NotFound { .. }) if if_exists => {
                    format!("There is no namespace {namespace}")
                }
                dropped => {
                    dropped.map_err(external).map(|()| format!("Dropped namespace {namespace}"))?
                }
            }
        }
        Ddl::CreateTable(table) => return create::table(context, *table).await,
        Ddl::AlterTable { name, if_exists, change } => {
            let parts = names::parts(&name);
            if if_exists && lookup::find(context, &parts).await?.is_none() {
                return Ok(format!("There is no table {name}"));
            }
            let table = context.table(&parts).await?;
            if let Some(catalog) = table.catalog() {
                context.sources().check_confined(catalog, |it| match change.as_ref() {
                    Alter::SetLocation(location) => it.check_location(location),
                    Alter::SetProperties(properties) => it.check_properties(properties),
                    _ => Ok(()),
                })?;
            }
            if let Alter::Columns(changes) = change.as_ref()
                && !changes.iter().all(|(_, change)| matches!(change, ColumnChange::SetComment(_)))
            {
                refuse_materialized_view(&table)?;
            }
            alter::table(context, &table, *change).await?;
            format!("Altered table {name}")
        }
        Ddl::RenameTable { name, if_exists, to } => {
            rename_table(context, &names::parts(&name), if_exists, &names::parts(&to)).await?
        }
        Ddl::DropTable { name, if_exists, purge } => {
            drop_table(context, &names::parts(&name), if_exists, purge).await?
        }
        Ddl::DropMaterializedView { name, if_exists, purge } => {
            let parts = names::parts(&name);
            match lookup::find(context, &parts).await? {
                Some(Found::Table { table, suffix: None, .. })
                    if materialized_view::is_view(table.metadata()) =>
                {
                    drop_table(context, &parts, if_exists, purge).await?;
                    format!("Dropped materialized view {name}")
                }
                Some(_) => {
                    return Err(error_at(
                        names::span(&parts),
                        format!("{name} is not a materialized view"),
                    ));
                }
                None if if_exists => format!("There is no materialized view {name}"),
                None => return Err(lookup::missing(context, "materialized view", &parts).await),
            }
        }
        Ddl::CreateView(view) => views::create(context, *view).await?,
        Ddl::AlterView { name, set, remove } => {
            views::alter(context, &names::parts(&name), set, &remove).await?
        }
        Ddl::RenameView { name, to } => {
            views::rename(context, &names::parts(&name), &names::parts(&to)).await?
        }
        Ddl::DropView { name, if_exists } => {
            views::drop(context, &names::parts(&name), if_exists).await?
        }
    })
}

/// The full name for something new, in a namespace that exists. The default one is made if need be.
pub(crate) async fn name_to_create(
    context: &StatementContext,
    parts: &[Ident],
) -> Result<FullName> {
    let name = lookup::full_name(context, parts).await?;
    ensure_namespace(&name, parts).await?;
    Ok(name)
}

async fn ensure_namespace(name: &FullName, parts: &[Ident]) -> Result<()> {
    let namespace = name.ident.namespace();
    if listing::has_namespace(name.catalog.as_ref(), namespace).await? {
        return Ok(());
    }
    if *namespace != CurrentNamespace::default_namespace() {
        let message =
            format!("namespace {namespace} does not exist in catalog {}", name.catalog.name());
        let hint = Some("CREATE NAMESPACE makes one".to_owned());
        return Err(ErrorKind::UndefinedNamespace.mark(hinted(names::span(parts), message, hint)));
    }
    match name.catalog.create_namespace(namespace, Properties::new()).await {
        Err(Error::AlreadyExists { .. }) => Ok(()),
        created => created.map_err(external),
    }
}

/// Drops all that a namespace holds, at any depth. As with DROP TABLE, the files of its tables stay.
async fn empty_namespace(catalog: &dyn Catalog, namespace: &Namespace) -> Result<()> {
    let unless_gone = |dropped| match dropped {
        Err(Error::NotFound { .. }) => Ok(()),
        dropped => Result::<(), _>::map_err(dropped, external),
    };
    let inner = listing::namespaces_under(catalog, Some(namespace)).await?;
    for each in inner.iter().rev().chain([namespace]) {
        for view in listing::views(catalog, each).await? {
            unless_gone(catalog.drop_view(&view).await)?;
        }
        for table in listing::tables(catalog, each).await? {
            unless_gone(catalog.drop_table(&table).await)?;
        }
        if each != namespace {
            unless_gone(catalog.drop_namespace(each).await)?;
        }
    }
    Ok(())
}

/// Drops a table or view that is registered with DataFusion. Tells whether there was one.
async fn drop_local(
    context: &StatementContext,
    name: &ObjectName,
    kind: TableType,
) -> Result<bool> {
    match lookup::in_datafusion(context, &names::parts(name)).await? {
        Some(Found::Other { provider, name }) if provider.table_type() == kind => context
            .state()
            .schema_for_ref(name.clone())?
            .deregister_table(name.table())
            .map(|_| true),
        _ => Ok(false),
    }
}

/// Without PURGE the table is not loaded, so one whose metadata is lost can still be dropped.
async fn drop_table(
    context: &StatementContext,
    parts: &[Ident],
    if_exists: bool,
    purge: bool,
) -> Result<String> {
    let (name, purge) = match lookup::temporary::find(context, parts).await? {
        // That frees its memory. In a transaction its files must outlast a rollback.
        Some(temporary) => (temporary, !context.transaction().is_explicit()),
        None => (lookup::full_name(context, parts).await?, purge),
    };
    let dropped = if purge {
        async {
            maintenance::drop_and_purge(&Table::load(name.catalog.clone(), &name.ident).await?)
                .await
        }
        .await
    } else {
        name.catalog.drop_table(&name.ident).await
    };
    match dropped {
        Err(Error::NotFound { .. }) => no_such_table(context, &name, parts, if_exists).await,
        dropped => dropped.map_err(external).map(|()| format!("Dropped table {}", name.quoted())),
    }
}

async fn rename_table(
    context: &StatementContext,
    parts: &[Ident],
    if_exists: bool,
    to: &[Ident],
) -> Result<String> {
    let from = lookup::full_name(context, parts).await?;
    let new = new_name(context, &from, to).await?;
    match from.catalog.rename_table(&from.ident, &new.ident).await {
        // As in PostgreSQL and Spark, this statement renames a view too.
        Err(Error::NotFound { .. }) if is_view(&from).await? => {
            views::rename(context, parts, to).await
        }
        Err(Error::NotFound { .. }) => no_such_table(context, &from, parts, if_exists).await,
        renamed => {
            renamed.map_err(external).map_err(|error| locate(error, names::span(to)))?;
            Ok(format!("Renamed table {} to {}", from.quoted(), new.quoted()))
        }
    }
}

/// A short new name keeps a table or view in its catalog and namespace.
async fn new_name(context: &StatementContext, from: &FullName, to: &[Ident]) -> Result<FullName> {
    let beside = context.at(CurrentNamespace {
        catalog: Some(from.catalog.clone()),
        namespace: from.ident.namespace().clone(),
    });
    let mut new = name_to_create(&beside, to).await?;
    if new.catalog.name() != from.catalog.name() {
        return Err(error_at(
            names::span(to),
            "a table or view cannot be moved to another catalog; register_table adds a table to one",
        ));
    }
    if let Some(written) = to.last().filter(|_| new.ident == from.ident) {
        new.ident = TableIdent::new(new.ident.namespace().clone(), &written.value);
    }
    Ok(new)
}

async fn is_view(name: &FullName) -> Result<bool> {
    Ok(listing::views(name.catalog.as_ref(), name.ident.namespace()).await?.contains(&name.ident))
}

async fn no_such_table(
    context: &StatementContext,
    name: &FullName,
    parts: &[Ident],
    if_exists: bool,
) -> Result<String> {
    if is_view(name).await? {
        return Err(error_at(
            names::span(parts),
            format!("{} is a view, not a table", names::dotted(parts)),
        ));
    }
    if if_exists {
        Ok(format!("There is no table {}", name.quoted()))
    } else {
        Err(lookup::missing(context, "table", parts).await)
    }
}
