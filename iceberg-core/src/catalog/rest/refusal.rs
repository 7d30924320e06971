//! What the error replies of real servers mean.

use reqwest::StatusCode;
use serde_json::Value;

use super::call::Call;
use crate::Error;
use crate::catalog::http::{Failure, Reply};

/// How AWS answers a route that it lacks: with status 404 or, for Glue's transactions, 200.
const NO_SUCH_ROUTE: &str = "UnknownOperationException";

/// Why a call failed. The messages start with the status.
pub(super) enum Refusal {
    /// Status 404, and whether it is the namespace that is missing.
    Missing {
        namespace: bool,
        message: String,
    },
    /// Status 409.
    Conflict(String),
    /// Status 400.
    BadRequest(String),
    /// Status 403.
    Forbidden(String),
    /// The server lacks the route, or what was asked of it.
    Unsupported(String),
    /// The server has no namespaces inside others.
    Flat(String),
    Other(Failure),
}

impl Refusal {
    /// `None` if the call succeeded. `redact` makes the server's words fit to show.
    pub(super) fn of(
        call: &Call<'_>,
        reply: &Reply,
        redact: impl Fn(&str) -> String,
    ) -> Option<Self> {
        const MAX_ERROR_BYTES: usize = 256;
        let text = String::from_utf8_lossy(&reply.body[..reply.body.len().min(MAX_ERROR_BYTES)]);
        if text.starts_with(&format!("<{NO_SUCH_ROUTE}"))
            || text.contains(&format!("coral.service#{NO_SUCH_ROUTE}"))
        {
            return Some(Self::not_offered(call));
        }
        if reply.status.is_success() {
            return None;
        }
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let said = body["error"]["message"].as_str().or(body["message"].as_str()).map(redact);
        let message = said
            .map_or_else(|| reply.status.to_string(), |said| format!("{}: {said}", reply.status));
        let kind = body["error"]["type"].as_str().unwrap_or_default();
        let is_settled =
            ["CommitFailed", "AlreadyExists"].iter().any(|known| kind.starts_with(known));
        Some(match reply.status {
            // An earlier try may still be under way, unless the table has moved on.
            _ if reply.follows_doubt && !is_settled => Failure::new(message, true).into(),
            StatusCode::NOT_FOUND if is_about_route(&message) && !call.is_read => {
                Self::not_offered(call)
            }
            // SeaweedFS answers so when asked for a name that it would never store.
            _ if call.is_read && message.contains("invalid table name") => {
                Self::Missing { namespace: false, message }
            }
            StatusCode::NOT_FOUND => {
                Self::Missing { namespace: kind.contains("Namespace"), message }
            }
            // Lakekeeper refuses a property with this status.
            StatusCode::CONFLICT if kind == "FailedToSetProperties" => Self::BadRequest(message),
            StatusCode::CONFLICT => Self::Conflict(message),
            _ if reply.is_throttled() => Failure { is_transient: true, ..message.into() }.into(),
            StatusCode::BAD_REQUEST if call.is_nested() && is_about_nesting(&message) => {
                Self::Flat(message)
            }
            StatusCode::BAD_REQUEST => Self::BadRequest(message),
            StatusCode::FORBIDDEN => Self::Forbidden(message),
            StatusCode::NOT_ACCEPTABLE | StatusCode::NOT_IMPLEMENTED => Self::Unsupported(message),
            // Nessie answers 500 to the updates that it never makes.
            _ if kind == "UnsupportedOperationException"
                || message.contains("Nessie only supports") =>
            {
                Self::Unsupported(message)
            }
            _ => Failure::new(message, reply.is_inconclusive()).into(),
        })
    }

    pub(super) fn not_offered(call: &Call<'_>) -> Self {
        Self::Unsupported(format!("the server does not offer {} {}", call.method, call.route))
    }

    /// The message, if the server found fault with the request itself.
    pub(super) fn objection(&self) -> Option<&str> {
        match self {
            Self::BadRequest(message) | Self::Unsupported(message) => Some(message),
            _ => None,
        }
    }

    pub(super) fn into_error(self, catalog: &str) -> Error {
        match self {
            Self::Flat(message) => {
                Error::Unsupported(format!("a nested namespace in catalog {catalog} ({message})"))
            }
            Self::Unsupported(message) => {
                Error::Unsupported(format!("this request to catalog {catalog} ({message})"))
            }
            Self::Missing { message, .. }
            | Self::Conflict(message)
            | Self::BadRequest(message)
            | Self::Forbidden(message) => Failure::from(message).of_request(catalog),
            Self::Other(failure) => failure.of_commit(catalog),
        }
    }
}

fn is_about_route(message: &str) -> bool {
    ["Path not found", "Method not found"].iter().any(|words| message.ends_with(words))
}

fn is_about_nesting(message: &str) -> bool {
    let message = message.to_lowercase();
    ["namespace", "parent"].iter().any(|word| message.contains(word))
}

impl<F: Into<Failure>> From<F> for Refusal {
    fn from(failure: F) -> Self {
        Self::Other(failure.into())
    }
}
