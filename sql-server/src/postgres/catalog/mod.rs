//! `pg_catalog` and `information_schema`, for clients that browse.
//!
//! They are tables and functions in the client's session. A query of them is [respelled](respell) and
//! [rewritten](rewrite) into the engine's SQL, and planned so that it loads only the tables that it asks about.

mod empty;
mod functions;
mod information_schema;
mod listing;
mod names;
mod narrow;
mod provider;
mod respell;
mod rewrite;
mod table;
mod tables;

use std::sync::Arc;

use iceberg_datafusion::datafusion::catalog::{MemorySchemaProvider, SchemaProvider};
use iceberg_datafusion::datafusion::execution::{FunctionRegistry, SessionStateBuilder};

pub(super) use self::listing::Snapshots;
pub(super) use self::names::{quote_ident, split_names};
pub(super) use self::respell::respell;
pub(super) use self::rewrite::{Usage, rewrite};
use super::client::Client;
use super::error::{PgError, Result, code};

/// DataFusion's own catalog, and the schema in it that has the tables of both schemas.
const HOME: [&str; 2] = ["datafusion", "pg_catalog"];

pub(super) fn install(client: &Client) -> Result<()> {
    let (context, schema) = (client.session.context(), MemorySchemaProvider::new());
    for table in table::all() {
        schema.register_table(
            table.name.to_owned(),
            Arc::new(provider::Provider::new(table, &client.state)),
        )?;
    }
    let home = context
        .catalog(HOME[0])
        .ok_or_else(|| PgError::new(code::INTERNAL, "the session has no catalog of its own"))?;
    home.register_schema(HOME[1], Arc::new(schema))?;
    let before = context.state();
    let planner = narrow::Narrowing(Arc::clone(before.query_planner()));
    let mut state = SessionStateBuilder::new_from_existing(before)
        .with_query_planner(Arc::new(planner))
        .build();
    for function in functions::of(&client.state) {
        state.register_udf(Arc::new(function))?;
    }
    *context.state_ref().write() = state;
    Ok(())
}

/// Gives a statement a new view of the catalog.
pub(super) async fn begin_statement(client: &Client, usage: Usage) -> Result<()> {
    if usage.reads_catalog {
        client.state.snapshots.renew(client.session.visible_catalogs()?);
    }
    // Functions cannot wait for it.
    if usage.needs_listing {
        client.state.snapshots.listing().await?;
    }
    Ok(())
}
