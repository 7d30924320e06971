//! The routes of tables.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use iceberg_core::catalog::{EntryChange, TableIdent, TableState};
use iceberg_core::commit::{Commit, PartitionTerm, SortTerm, TableCreation, TableUpdate};
use iceberg_core::spec::{FieldId, PartitionSpec, Properties, Schema, SortOrder, TableMetadata};
use iceberg_core::{Error, Table, maintenance};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Refusal;
use crate::error::Result;
use crate::request::{Body, Rename, Target};

/// How often a transaction is tried while other writers move its tables without breaking its requirements.
const ATTEMPTS: usize = 4;

/// icesql's own SQL refuses most values of these, as it cannot write such files. Other engines can.
const FOR_OTHER_WRITERS: [&str; 3] =
    ["write.format.default", "write.delete.format.default", "write.parquet.shred-variants"];

/// The reply to loading, creating or committing. It has no credentials: clients reach the files with their own.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Loaded {
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata_location: Option<String>,
    metadata: Arc<TableMetadata>,
    config: Properties,
}

fn reply(metadata: Arc<TableMetadata>, file: Option<&str>) -> Json<Loaded> {
    Json(Loaded { metadata_location: file.map(str::to_owned), metadata, config: Properties::new() })
}

fn loaded(state: TableState) -> Json<Loaded> {
    reply(Arc::clone(state.metadata()), state.metadata_file())
}

pub(crate) async fn list(target: Target) -> Result<Json<Value>> {
    Ok(Json(json!({"identifiers": target.catalog.list_tables(&target.namespace).await?})))
}

pub(crate) async fn load(target: Target) -> Result<Json<Loaded>> {
    let table = Table::load(Arc::clone(&target.catalog), &target.ident()).await?;
    // The metadata of a copied warehouse names the original's files, which a client would read and write.
    table.check_writable()?;
    Ok(reply(Arc::clone(table.metadata()), table.metadata_file()))
}

pub(crate) async fn exists(target: Target) -> Result<StatusCode> {
    target.catalog.load_table(&target.ident()).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Creation {
    name: String,
    location: Option<String>,
    schema: Schema,
    partition_spec: Option<PartitionSpec>,
    write_order: Option<SortOrder>,
    stage_create: Option<bool>,
    properties: Option<Properties>,
}

impl Creation {
    /// The table assigns new field ids, so the request's are turned into names.
    fn definition(&self) -> Result<TableCreation> {
        let path = |id: FieldId| -> Result<Vec<String>> {
            let path = self.schema.path(id);
            let path =
                path.ok_or_else(|| Refusal::bad_request(format!("the schema has no field {id}")))?;
            Ok(path.iter().map(|field| field.name().to_owned()).collect())
        };
        let mut creation = TableCreation::new(self.schema.clone());
        for field in self.partition_spec.iter().flat_map(PartitionSpec::fields) {
            let term = PartitionTerm::new(path(field.source_id())?, field.transform().clone());
            creation = creation.with_partition_field(term.with_name(field.name()));
        }
        let mut order = Vec::new();
        for key in self.write_order.iter().flat_map(SortOrder::fields) {
            order.push(SortTerm::new(
                path(key.source_id())?,
                key.transform().clone(),
                key.direction(),
                key.null_order(),
            ));
        }
        Ok(creation.with_sort_order(order))
    }
}

pub(crate) async fn create(target: Target, Body(request): Body<Creation>) -> Result<Json<Loaded>> {
    let (name, mut creation) = (target.beside(&request.name), request.definition()?);
    let properties = request.properties.unwrap_or_default();
    target.confinement.check_properties(&properties)?;
    if let Some(location) = request.location.filter(|location| !location.is_empty()) {
        target.confinement.check_location(&location)?;
        creation = creation.with_location(location);
    }
    let (foreign, own) =
        properties.into_iter().partition(|(key, _)| FOR_OTHER_WRITERS.contains(&key.as_str()));
    let staged =
        Table::stage(Arc::clone(&target.catalog), &name, creation.with_properties(own)).await?;
    // DuckDB writes its manifests there before the table exists.
    staged.storage().create_folder(&staged.metadata_folder()).await?;
    let commit = Commit::create(staged.metadata());
    let updates = [commit.updates(), &[TableUpdate::SetProperties { updates: foreign }]].concat();
    let commit = Commit::new(commit.requirements().to_vec(), updates);
    Ok(match request.stage_create {
        Some(true) => reply(commit.apply(None)?.into(), None),
        _ => loaded(target.catalog.commit_table(&name, commit).await?),
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Registration {
    name: String,
    metadata_location: String,
    overwrite: Option<bool>,
}

pub(crate) async fn register(
    target: Target,
    Body(request): Body<Registration>,
) -> Result<Json<Loaded>> {
    if request.overwrite == Some(true) {
        return Err(Refusal::bad_request("overwrite is not supported; drop the table first"));
    }
    let (name, file) = (target.beside(&request.name), &request.metadata_location);
    target.confinement.check_registration(file).await.map_err(Refusal::of_check)?;
    Ok(loaded(target.catalog.register_table(&name, file).await?))
}

pub(crate) async fn commit(target: Target, Body(commit): Body<Commit>) -> Result<Json<Loaded>> {
    let name = target.ident();
    target.confinement.check_commit(&name, &commit).await.map_err(Refusal::of_check)?;
    Ok(loaded(target.catalog.commit_table(&name, commit).await?))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Transaction {
    table_changes: Vec<TableChange>,
}

#[derive(Deserialize)]
struct TableChange {
    identifier: TableIdent,
    #[serde(flatten)]
    commit: Commit,
}

pub(crate) async fn commit_together(
    target: Target,
    Body(request): Body<Transaction>,
) -> Result<StatusCode> {
    let names: Vec<_> = request.table_changes.iter().map(|it| it.identifier.clone()).collect();
    if names.iter().collect::<HashSet<_>>().len() < names.len() {
        return Err(Refusal::bad_request("the transaction changes a table twice"));
    }
    for TableChange { identifier, commit } in &request.table_changes {
        target.confinement.check_commit(identifier, commit).await.map_err(Refusal::of_check)?;
    }
    let mut attempts = 1..ATTEMPTS;
    loop {
        let mut entries = target.catalog.load_entries(Some(&names)).await?;
        let changes = request.table_changes.iter().map(|TableChange { identifier, commit }| {
            EntryChange::of_table(identifier, entries.remove(identifier), commit.clone())
        });
        match target.catalog.commit_transaction(changes.collect()).await {
            Err(Error::Conflict(_)) if attempts.next().is_some() => {}
            outcome => return Ok(outcome.map(|()| StatusCode::NO_CONTENT)?),
        }
    }
}

pub(crate) async fn drop(
    target: Target,
    Query(query): Query<HashMap<String, String>>,
) -> Result<StatusCode> {
    let name = target.ident();
    // Python writes `True`.
    match query.get("purgeRequested").map(|it| it.to_lowercase()).as_deref() {
        Some("true") => {
            maintenance::drop_and_purge(&Table::load(target.catalog, &name).await?).await?
        }
        Some("false") | None => target.catalog.drop_table(&name).await?,
        Some(_) => return Err(Refusal::bad_request("purgeRequested must be true or false")),
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn rename(target: Target, Body(names): Body<Rename>) -> Result<StatusCode> {
    target.catalog.rename_table(&names.source, &names.destination).await?;
    Ok(StatusCode::NO_CONTENT)
}
