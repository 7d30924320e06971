//! Iceberg's REST protocol, over catalogs that can commit several tables together.
//!
//! This crate serves `sql-server`, and promises nothing to other users. It is apart so that it needs no DataFusion.

mod auth;
mod error;
mod namespaces;
mod request;
mod tables;
mod views;

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{Method, StatusCode};
use axum::routing::{MethodFilter, MethodRouter, get, on, post};
use axum::{Json, Router, middleware};
use iceberg_core::catalog::{Atomicity, Catalog};
use iceberg_core::storage::{AllowedFolders, canonical};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use self::auth::Tokens;
pub use self::auth::{Logins, Principal};
pub use self::error::Refusal;
use self::error::Result;

/// What a server offers, and to whom.
pub struct Settings {
    /// A client that names no `warehouse` gets the first.
    pub catalogs: Vec<Arc<dyn Catalog>>,
    /// Where tables may lie besides each catalog's warehouse.
    pub allowed: AllowedFolders,
    /// Who may connect.
    pub logins: Arc<dyn Logins>,
    /// The largest body of a request.
    pub max_body_bytes: usize,
}

struct Service {
    settings: Settings,
    tokens: Tokens,
    endpoints: Vec<String>,
}

type Shared = Arc<Service>;

/// Answers the protocol's requests under `/v1`.
pub fn router(settings: Settings) -> Router {
    let (mut router, mut endpoints) = (Router::new().route("/v1/config", get(config)), Vec::new());
    for (method, path, handler) in routes() {
        endpoints.push(format!("{method} /v1/{{prefix}}/{path}"));
        // The first catalog needs no prefix.
        router = router
            .route(&format!("/v1/{path}"), handler.clone())
            .route(&format!("/v1/{{prefix}}/{path}"), handler);
    }
    let limit = DefaultBodyLimit::max(settings.max_body_bytes);
    let service = Arc::new(Service { settings, tokens: Tokens::new(), endpoints });
    let unknown = async || {
        Refusal::new(
            StatusCode::NOT_ACCEPTABLE,
            "UnsupportedOperationException",
            "the server does not offer this route",
        )
    };
    router
        .fallback(unknown)
        .method_not_allowed_fallback(unknown)
        .layer(limit)
        .layer(middleware::from_fn_with_state(Arc::clone(&service), auth::authenticate))
        .route(
            "/v1/oauth/tokens",
            post(auth::issue_token).layer(DefaultBodyLimit::max(auth::MAX_FORM_BYTES)),
        )
        .with_state(service)
}

fn routes() -> Vec<(Method, &'static str, MethodRouter<Shared>)> {
    macro_rules! routes {
        ($($method:ident $path:expr => $handler:expr,)*) => {
            vec![$((Method::$method, $path, on(MethodFilter::$method, $handler))),*]
        };
    }
    const NAMESPACE: &str = "namespaces/{namespace}";
    const TABLES: &str = "namespaces/{namespace}/tables";
    const TABLE: &str = "namespaces/{namespace}/tables/{table}";
    const VIEWS: &str = "namespaces/{namespace}/views";
    const VIEW: &str = "namespaces/{namespace}/views/{view}";
    routes! {
        GET "namespaces" => namespaces::list,
        POST "namespaces" => namespaces::create,
        GET NAMESPACE => namespaces::load,
        HEAD NAMESPACE => namespaces::exists,
        DELETE NAMESPACE => namespaces::drop,
        POST "namespaces/{namespace}/properties" => namespaces::update,
        POST "namespaces/{namespace}/register" => tables::register,
        GET TABLES => tables::list,
        POST TABLES => tables::create,
        GET TABLE => tables::load,
        HEAD TABLE => tables::exists,
        POST TABLE => tables::commit,
        DELETE TABLE => tables::drop,
        POST "tables/rename" => tables::rename,
        POST "transactions/commit" => tables::commit_together,
        GET VIEWS => views::list,
        POST VIEWS => views::create,
        GET VIEW => views::load,
        HEAD VIEW => views::exists,
        POST VIEW => views::commit,
        DELETE VIEW => views::drop,
        POST "views/rename" => views::rename,
    }
}

impl Service {
    /// The catalog with this name or warehouse, or else the first.
    async fn catalog(&self, name: Option<&str>) -> Result<Arc<dyn Catalog>> {
        let catalogs = &self.settings.catalogs;
        let found = match name {
            Some(name) => catalogs.iter().find(|it| it.name() == name).or_else(|| {
                catalogs
                    .iter()
                    .find(|it| it.warehouse().is_some_and(|it| canonical(it) == canonical(name)))
            }),
            None => catalogs.first(),
        };
        let catalog = found.ok_or_else(|| {
            let known: Vec<_> = catalogs.iter().map(|catalog| catalog.name()).collect();
            let message =
                format!("there is no such warehouse; the server has {}", known.join(", "));
            Refusal::new(StatusCode::NOT_FOUND, "NoSuchWarehouseException", message)
        })?;
        match catalog.atomicity().await? {
            Atomicity::TablesAndNames => Ok(Arc::clone(catalog)),
            _ => Err(Refusal::bad_request(format!(
                "only folder and SQL catalogs are served over REST, and {} is neither",
                catalog.name()
            ))),
        }
    }
}

async fn config(
    State(service): State<Shared>,
    Query(query): Query<HashMap<String, String>>,
) -> Result<Json<Value>> {
    let asked = query.get("warehouse").map(String::as_str).filter(|name| !name.is_empty());
    let catalog = service.catalog(asked).await?;
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    let overrides = match service.settings.catalogs.first() {
        Some(first) if first.name() == catalog.name() => json!({}),
        _ => json!({"prefix": utf8_percent_encode(catalog.name(), ESCAPED).to_string()}),
    };
    Ok(Json(json!({"defaults": {}, "overrides": overrides, "endpoints": service.endpoints})))
}
