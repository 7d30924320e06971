//! The protocol's error replies.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use iceberg_core::Error;
use serde_json::json;

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Why a request was not carried out.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    /// The name of Java's exception, by which clients tell errors of one status apart.
    kind: &'static str,
    message: String,
}

impl Refusal {
    /// `kind` is a name such as `BadRequestException`.
    pub fn new(status: StatusCode, kind: &'static str, message: impl Into<String>) -> Self {
        Self { status, kind, message: message.into() }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequestException", message)
    }

    /// For an error that arose before anything was changed, from following what the request names.
    pub(crate) fn of_check(error: Error) -> Self {
        match error {
            Error::Corrupt { .. } => Self::bad_request(error.to_string()),
            _ if error.is_missing_file() => Self::bad_request(error.to_string()),
            _ => error.into(),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let (status, kind) = match &error {
            Error::NotFound { kind: "namespace", .. } => {
                (StatusCode::NOT_FOUND, "NoSuchNamespaceException")
            }
            Error::NotFound { kind: "view", .. } => (StatusCode::NOT_FOUND, "NoSuchViewException"),
            Error::NotFound { .. } => (StatusCode::NOT_FOUND, "NoSuchTableException"),
            Error::AlreadyExists { .. } => (StatusCode::CONFLICT, "AlreadyExistsException"),
            Error::NotEmpty(_) => (StatusCode::CONFLICT, "NamespaceNotEmptyException"),
            Error::Conflict(_) => (StatusCode::CONFLICT, "CommitFailedException"),
            Error::Forbidden(_) | Error::ReadOnly(_) => {
                (StatusCode::FORBIDDEN, "ForbiddenException")
            }
            Error::Invalid(_)
            | Error::InvalidValue(_)
            | Error::NoSuchVersion(_)
            | Error::SharedFiles(_)
            | Error::Unsupported(_) => (StatusCode::BAD_REQUEST, "BadRequestException"),
            Error::CommitUnknown(_) => {
                (StatusCode::INTERNAL_SERVER_ERROR, "CommitStateUnknownException")
            }
            _ if error.is_retryable() => {
                (StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailableException")
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "ServiceFailureException"),
        };
        match error {
            // Clients put their own words before it.
            Error::Conflict(cause) => Self::new(status, kind, cause),
            _ => Self::new(status, kind, error.to_string()),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let error =
            json!({"message": self.message, "type": self.kind, "code": self.status.as_u16()});
        (self.status, Json(json!({"error": error}))).into_response()
    }
}
