//! What a request's path and body say.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, MatchedPath, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use iceberg_core::Confinement;
use iceberg_core::catalog::{Catalog, Namespace, TableIdent};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::{Refusal, Shared};

/// The catalog, and as much of a name as the path gives.
pub(crate) struct Target {
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) confinement: Confinement,
    pub(crate) namespace: Namespace,
    name: String,
}

impl Target {
    /// The table or view in the path.
    pub(crate) fn ident(&self) -> TableIdent {
        self.beside(&self.name)
    }

    pub(crate) fn beside(&self, name: &str) -> TableIdent {
        TableIdent::new(self.namespace.clone(), name)
    }
}

/// Its levels are joined by the unit separator.
pub(crate) fn namespace(joined: &str) -> Namespace {
    Namespace::new(joined.split('\u{1f}'))
}

impl FromRequestParts<Shared> for Target {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, service: &Shared) -> Result<Self> {
        let route = parts.extensions.get::<MatchedPath>().map_or("", MatchedPath::as_str);
        let mut names = HashMap::new();
        for (role, segment) in route.split('/').zip(parts.uri.path().split('/')) {
            // Java writes a space as a plus sign, and every client escapes a plus sign.
            let segment = segment.replace('+', " ");
            let name = percent_decode_str(&segment).decode_utf8();
            names.insert(
                role,
                name.map_err(|_| Refusal::bad_request("the path is not UTF-8"))?.into_owned(),
            );
        }
        let catalog = service.catalog(names.get("{prefix}").map(String::as_str)).await?;
        Ok(Self {
            confinement: Confinement::new(&catalog, &service.settings.allowed),
            catalog,
            namespace: namespace(&names.remove("{namespace}").unwrap_or_default()),
            name: names.remove("{table}").or_else(|| names.remove("{view}")).unwrap_or_default(),
        })
    }
}

/// A body of JSON, whatever its content type says.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<Shared> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, service: &Shared) -> Result<Self> {
        let bytes = Bytes::from_request(request, service).await.map_err(|rejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                let limit = service.settings.max_body_bytes;
                let message = format!("the request is larger than the server's limit of {limit} bytes (--max-message-size)");
                Refusal::new(status, "BadRequestException", message)
            }
            _ => Refusal::bad_request(rejection.body_text()),
        })?;
        let body = iceberg_core::from_exact_json(&bytes);
        body.map(Self)
            .map_err(|cause| Refusal::bad_request(format!("the request is malformed: {cause}")))
    }
}

/// The body of a request to rename a table or view.
#[derive(Deserialize)]
pub(crate) struct Rename {
    pub(crate) source: TableIdent,
    pub(crate) destination: TableIdent,
}
