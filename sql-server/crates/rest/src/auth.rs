//! Logging in, with a password as the bearer token or by OAuth2's client credentials.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::rejection::FormRejection;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Refusal, Service, Shared};

/// Anybody can send this form.
pub(crate) const MAX_FORM_BYTES: usize = 16 << 10;
const TOKEN_SECONDS: u64 = 3600;
const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

/// A user who has logged in. A reply carries it as an extension.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Principal {
    /// The user's name.
    pub name: String,
    /// Whether the user may only read.
    pub read_only: bool,
}

/// The users of a server.
pub trait Logins: Send + Sync {
    /// The user who has this password.
    fn with_password(&self, password: &str) -> Option<Principal>;
}

/// Signs tokens, so that none has to be kept. They end with the process.
pub(crate) struct Tokens {
    key: hmac::Key,
    started: Instant,
}

impl Tokens {
    pub(crate) fn new() -> Self {
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()),
            started: Instant::now(),
        }
    }

    fn issue(&self, user: &Principal) -> String {
        let claims = json!([user, self.started.elapsed().as_secs() + TOKEN_SECONDS]).to_string();
        let signature = hmac::sign(&self.key, claims.as_bytes());
        BASE64_URL_SAFE_NO_PAD.encode([signature.as_ref(), claims.as_bytes()].concat())
    }

    fn verify(&self, token: &str) -> Option<Principal> {
        let token = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
        let (signature, claims) = token.split_at_checked(ring::digest::SHA256_OUTPUT_LEN)?;
        hmac::verify(&self.key, claims, signature).ok()?;
        let (user, expiry): (Principal, u64) = serde_json::from_slice(claims).ok()?;
        (self.started.elapsed().as_secs() < expiry).then_some(user)
    }
}

impl Service {
    fn bearer_of(&self, token: &str) -> Option<Principal> {
        self.tokens.verify(token).or_else(|| self.settings.logins.with_password(token))
    }
}

fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let value = std::str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
    let (given, credentials) = value.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials)
}

pub(crate) async fn authenticate(
    State(service): State<Shared>,
    request: Request,
    next: Next,
) -> Response {
    let Some(user) =
        authorization(request.headers(), "Bearer").and_then(|it| service.bearer_of(it))
    else {
        let message = "the token is missing, wrong or expired: give a user's password as the token, or user:password as the credential";
        let refusal = Refusal::new(StatusCode::UNAUTHORIZED, "NotAuthorizedException", message);
        return ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response();
    };
    let mut response = match user.read_only && !request.method().is_safe() {
        true => {
            let message = format!("user {} is read-only", user.name);
            Refusal::new(StatusCode::FORBIDDEN, "ForbiddenException", message).into_response()
        }
        false => next.run(request).await,
    };
    response.extensions_mut().insert(user);
    response
}

pub(crate) async fn issue_token(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
    form: Result<Form<HashMap<String, String>>, FormRejection>,
) -> Response {
    let refuse = |status, error: &str, description: &str| {
        (status, Json(json!({"error": error, "error_description": description}))).into_response()
    };
    let Ok(Form(form)) = form else {
        return refuse(
            StatusCode::BAD_REQUEST,
            "invalid_request",
            "expected a form of at most 16 KiB",
        );
    };
    let field = |name: &str| form.get(name).map(String::as_str).filter(|it| !it.is_empty());
    let basic = authorization(&headers, "Basic")
        .and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
    let (id, secret) = match basic.as_deref().and_then(|pair| pair.split_once(':')) {
        Some((id, secret)) => (Some(id), Some(secret)),
        None => (field("client_id"), field("client_secret")),
    };
    let client = || {
        let user = service.settings.logins.with_password(secret?)?;
        id.is_none_or(|id| id == user.name).then_some(user)
    };
    let user = match field("grant_type") {
        Some("client_credentials") => client(),
        // That is how Java renews a token, with its credentials too if the token has expired.
        Some(EXCHANGE) => {
            field("subject_token").and_then(|it| service.bearer_of(it)).or_else(client)
        }
        _ => {
            return refuse(
                StatusCode::BAD_REQUEST,
                "unsupported_grant_type",
                "use client_credentials",
            );
        }
    };
    let Some(user) = user else {
        return refuse(
            StatusCode::UNAUTHORIZED,
            "invalid_client",
            "the user or the password is wrong",
        );
    };
    let token = json!({
        "access_token": service.tokens.issue(&user),
        "token_type": "bearer",
        "expires_in": TOKEN_SECONDS,
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
    });
    ([(header::CACHE_CONTROL, "no-store")], axum::Extension(user), Json(token)).into_response()
}
