//! The routes of views.

use axum::Json;
use axum::http::StatusCode;
use iceberg_core::catalog::{TableIdent, ViewCommit, ViewCreation, ViewState};
use serde_json::{Value, json};

use crate::error::Result;
use crate::request::{Body, Rename, Target};

pub(crate) async fn list(target: Target) -> Result<Json<Value>> {
    Ok(Json(json!({"identifiers": target.catalog.list_views(&target.namespace).await?})))
}

pub(crate) async fn create(
    target: Target,
    Body(creation): Body<ViewCreation>,
) -> Result<Json<ViewState>> {
    apply(&target, &target.beside(&creation.name), creation.into()).await
}

pub(crate) async fn commit(
    target: Target,
    Body(commit): Body<ViewCommit>,
) -> Result<Json<ViewState>> {
    apply(&target, &target.ident(), commit).await
}

async fn apply(target: &Target, name: &TableIdent, commit: ViewCommit) -> Result<Json<ViewState>> {
    commit.locations().try_for_each(|location| target.confinement.check_location(location))?;
    Ok(Json(target.catalog.commit_view(name, commit).await?))
}

pub(crate) async fn load(target: Target) -> Result<Json<ViewState>> {
    Ok(Json(target.catalog.load_view_state(&target.ident()).await?))
}

pub(crate) async fn exists(target: Target) -> Result<StatusCode> {
    load(target).await.map(|_| StatusCode::NO_CONTENT)
}

pub(crate) async fn drop(target: Target) -> Result<StatusCode> {
    target.catalog.drop_view(&target.ident()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn rename(target: Target, Body(names): Body<Rename>) -> Result<StatusCode> {
    target.catalog.rename_view(&names.source, &names.destination).await?;
    Ok(StatusCode::NO_CONTENT)
}
