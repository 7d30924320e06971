//! The routes of namespaces.

use std::collections::HashMap;

use axum::Json;
use axum::extract::Query;
use axum::http::StatusCode;
use iceberg_core::catalog::Namespace;
use iceberg_core::spec::Properties;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Refusal;
use crate::error::Result;
use crate::request::{Body, Target, namespace};

pub(crate) async fn list(
    target: Target,
    Query(query): Query<HashMap<String, String>>,
) -> Result<Json<Value>> {
    let parent = query.get("parent").filter(|parent| !parent.is_empty()).map(|it| namespace(it));
    Ok(Json(json!({"namespaces": target.catalog.list_namespaces(parent.as_ref()).await?})))
}

#[derive(Deserialize)]
pub(crate) struct Creation {
    namespace: Namespace,
    properties: Option<Properties>,
}

pub(crate) async fn create(
    mut target: Target,
    Body(request): Body<Creation>,
) -> Result<Json<Value>> {
    let properties = request.properties.unwrap_or_default();
    target.confinement.check_namespace(&properties)?;
    target.catalog.create_namespace(&request.namespace, properties).await?;
    target.namespace = request.namespace;
    load(target).await
}

pub(crate) async fn load(target: Target) -> Result<Json<Value>> {
    let properties = target.catalog.namespace_properties(&target.namespace).await?;
    Ok(Json(json!({"namespace": target.namespace, "properties": properties})))
}

pub(crate) async fn exists(target: Target) -> Result<StatusCode> {
    load(target).await.map(|_| StatusCode::NO_CONTENT)
}

pub(crate) async fn drop(target: Target) -> Result<StatusCode> {
    target.catalog.drop_namespace(&target.namespace).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub(crate) struct Update {
    removals: Option<Vec<String>>,
    updates: Option<Properties>,
}

pub(crate) async fn update(target: Target, Body(request): Body<Update>) -> Result<Json<Value>> {
    let (set, removals) =
        (request.updates.unwrap_or_default(), request.removals.unwrap_or_default());
    if let Some(key) = removals.iter().find(|key| set.contains_key(*key)) {
        let message = format!("the property {key} is both set and removed");
        return Err(Refusal::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "UnprocessableEntityException",
            message,
        ));
    }
    target.confinement.check_namespace(&set)?;
    let before = target.catalog.namespace_properties(&target.namespace).await?;
    let (removed, missing): (Vec<_>, Vec<_>) =
        removals.iter().partition(|key| before.contains_key(*key));
    let reply =
        json!({"updated": Vec::from_iter(set.keys()), "removed": removed, "missing": missing});
    target.catalog.update_namespace_properties(&target.namespace, set, &removals).await?;
    Ok(Json(reply))
}
