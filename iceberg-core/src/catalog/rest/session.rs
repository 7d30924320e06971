//! A configured connection to a REST catalog: its routes, its headers and its errors.

use std::collections::HashSet;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::auth::Auth;
use crate::catalog::http::{self, Effect, Failure, Reply};
use crate::catalog::{Namespace, TableIdent};
use crate::spec::Properties;
use crate::storage::Settings;
use crate::{Error, Result};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What a server that lists no endpoints is taken to lack.
const NEWER_ROUTES: [&str; 2] = ["/views", "/credentials"];

/// One request, with its route as the specification writes it.
pub(super) struct Call<'a> {
    method: Method,
    route: &'static str,
    namespace: Option<&'a Namespace>,
    name: Option<&'a str>,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
    token: Option<String>,
}

impl<'a> Call<'a> {
    pub(super) fn get(route: &'static str) -> Self {
        Self {
            method: Method::GET,
            route,
            namespace: None,
            name: None,
            query: Vec::new(),
            body: None,
            token: None,
        }
    }

    pub(super) fn post(route: &'static str, body: Value) -> Self {
        Self { method: Method::POST, body: Some(body), ..Self::get(route) }
    }

    pub(super) fn delete(route: &'static str) -> Self {
        Self { method: Method::DELETE, ..Self::get(route) }
    }

    pub(super) fn within(self, namespace: &'a Namespace) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    pub(super) fn about(self, name: &'a TableIdent) -> Self {
        Self { name: Some(name.name()), ..self.within(name.namespace()) }
    }

    pub(super) fn with_query(
        mut self,
        name: &'static str,
        value: Option<impl Into<String>>,
    ) -> Self {
        self.query.extend(value.map(|value| (name, value.into())));
        self
    }

    pub(super) fn with_token(self, token: Option<String>) -> Self {
        Self { token, ..self }
    }
}

/// Why a call failed.
pub(super) enum Refusal {
    /// Status 404, and whether it is the namespace that is missing.
    Missing {
        namespace: bool,
        message: String,
    },
    /// Status 409.
    Conflict(String),
    Other(Failure),
}

impl Refusal {
    pub(super) fn into_error(self, catalog: &str) -> Error {
        match self {
            Self::Missing { message, .. } | Self::Conflict(message) => {
                Failure::from(message).of_request(catalog)
            }
            Self::Other(failure) => failure.of_commit(catalog),
        }
    }
}

impl<F: Into<Failure>> From<F> for Refusal {
    fn from(failure: F) -> Self {
        Self::Other(failure.into())
    }
}

#[derive(Deserialize)]
struct Config {
    defaults: Option<Properties>,
    overrides: Option<Properties>,
    endpoints: Option<HashSet<String>>,
}

pub(super) struct Session {
    pub(super) catalog: String,
    /// The server's defaults, under the client's properties, under the server's overrides.
    pub(super) properties: Properties,
    base_url: String,
    endpoints: Option<HashSet<String>>,
    client: Client,
    auth: Auth,
}

impl Session {
    /// Asks the server for its configuration.
    pub(super) async fn open(catalog: &str, uri: &str, properties: &Properties) -> Result<Self> {
        let failed = |failure: Failure| failure.of_request(catalog);
        let base_url = uri.trim_end_matches('/').to_owned();
        let mut session = Self {
            catalog: catalog.to_owned(),
            properties: properties.clone(),
            endpoints: None,
            client: http::client(properties).map_err(|cause| failed(cause.into()))?,
            auth: Auth::new(&base_url, properties).map_err(|cause| failed(cause.into()))?,
            base_url,
        };
        let call = Call::get("/v1/config").with_query("warehouse", properties.text(&["warehouse"]));
        let config: Config =
            session.fetch(call).await.map_err(|refusal| refusal.into_error(catalog))?;
        let overrides = config.overrides.unwrap_or_default();
        if let Some(uri) = overrides.text(&["uri"]) {
            uri.trim_end_matches('/').clone_into(&mut session.base_url);
        }
        session.properties = config
            .defaults
            .into_iter()
            .flatten()
            .chain(properties.clone())
            .chain(overrides)
            .collect();
        session.endpoints = config.endpoints.filter(|endpoints| !endpoints.is_empty());
        Ok(session)
    }

    pub(super) fn offers(&self, call: &Call<'_>) -> bool {
        match &self.endpoints {
            Some(endpoints) => endpoints.contains(&format!("{} {}", call.method, call.route)),
            None if call.route.contains("/views")
                && self.properties.is_on(&["view-endpoints-supported"]) == Ok(true) =>
            {
                true
            }
            None => !NEWER_ROUTES.iter().any(|part| call.route.contains(part)),
        }
    }

    /// What joins the levels of a namespace in a URL, not yet encoded.
    pub(super) fn separator(&self) -> String {
        let encoded = self.properties.text(&["namespace-separator"]).unwrap_or("%1F");
        percent_decode_str(encoded).decode_utf8_lossy().into_owned()
    }

    pub(super) async fn fetch<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Refusal> {
        let (method, route) = (call.method.clone(), call.route);
        // Whatever became of a read, it changed nothing.
        let is_inconclusive = method != Method::GET;
        let reply = self.send(call).await.map_err(|refusal| match refusal {
            Refusal::Other(failure) if !is_inconclusive => {
                Failure { is_inconclusive, ..failure }.into()
            }
            other => other,
        })?;
        // serde's message could quote a credential from the reply, so only its position is shown.
        serde_json::from_slice(&reply.body).map_err(|cause| {
            let (line, column) = (cause.line(), cause.column());
            let message = format!("the reply to {method} {route} is not what an Iceberg catalog sends (line {line}, column {column})");
            Failure::new(message, is_inconclusive).into()
        })
    }

    /// The items under `field` in every page of a listing.
    pub(super) async fn list<'a, T: DeserializeOwned>(
        &self,
        field: &str,
        call: impl Fn() -> Call<'a>,
    ) -> Result<Vec<T>, Refusal> {
        let (mut items, mut tokens, mut token) = (Vec::new(), HashSet::new(), String::new());
        loop {
            let paged = call().with_query("pageToken", Some(&token));
            let mut page: serde_json::Map<String, Value> = self
                .fetch(paged.with_query("pageSize", self.properties.text(&["rest-page-size"])))
                .await?;
            let found: Option<Vec<T>> =
                serde_json::from_value(page.remove(field).unwrap_or_default())
                    .map_err(|cause| format!("the list of {field} is malformed: {cause}"))?;
            items.extend(found.into_iter().flatten());
            match page
                .get("next-page-token")
                .and_then(Value::as_str)
                .filter(|next| !next.is_empty())
            {
                None => return Ok(items),
                Some(next) if tokens.insert(next.to_owned()) => next.clone_into(&mut token),
                Some(_) => return Err(format!("the list of {field} repeats a page").into()),
            }
        }
    }

    pub(super) async fn send(&self, mut call: Call<'_>) -> Result<Reply, Refusal> {
        if !self.offers(&call) {
            return Err(format!("the server does not offer {} {}", call.method, call.route).into());
        }
        let mut reply = self.send_once(&call).await?;
        // 419 is the specification's status for an expired login.
        if matches!(reply.status.as_u16(), 401 | 419)
            && (call.token.take().is_some() || self.auth.forget_token().await)
        {
            reply = self.send_once(&call).await?;
        }
        if reply.status.is_success() { Ok(reply) } else { Err(self.refusal(&reply)) }
    }

    async fn send_once(&self, call: &Call<'_>) -> Result<Reply, Failure> {
        let mut builder =
            self.client.request(call.method.clone(), self.url(call)?).headers(self.headers()?);
        if let Some(body) = &call.body {
            builder = builder.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let mut request = builder.build().map_err(|_| "its URI is not a valid URL".to_owned())?;
        self.auth.authorize(&self.client, &mut request, call.token.as_deref()).await?;
        http::send(
            &self.client,
            &request,
            if call.method == Method::GET { Effect::Read } else { Effect::Change },
        )
        .await
    }

    fn url(&self, call: &Call<'_>) -> Result<String, String> {
        let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
        // However they are encoded, URL parsers take these for steps in the path.
        let segment = |text: &str| match text {
            "" | "." | ".." => Err(format!("\"{text}\" cannot be a name in a REST catalog")),
            text => Ok(encode(text)),
        };
        let mut url = self.base_url.clone();
        for part in call.route.split('/').skip(1) {
            let part = match part {
                "{prefix}" => self
                    .properties
                    .text(&["prefix"])
                    .unwrap_or_default()
                    .trim_matches('/')
                    .to_owned(),
                "{namespace}" => segment(
                    &call
                        .namespace
                        .map(Namespace::levels)
                        .unwrap_or_default()
                        .join(&self.separator()),
                )?,
                "{table}" | "{view}" => segment(call.name.unwrap_or_default())?,
                literal => literal.to_owned(),
            };
            if !part.is_empty() {
                url = format!("{url}/{part}");
            }
        }
        let query =
            call.query.iter().map(|(name, value)| format!("{name}={}", encode(value))).join("&");
        Ok(if query.is_empty() { url } else { format!("{url}?{query}") })
    }

    fn headers(&self) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        headers
            .insert("x-iceberg-access-delegation", HeaderValue::from_static("vended-credentials"));
        for (name, value) in self
            .properties
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value)))
        {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_str(value).ok());
            let (name, mut value) =
                header.ok_or_else(|| format!("header.{name} is not a valid HTTP header"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn refusal(&self, reply: &Reply) -> Refusal {
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let said = body["error"]["message"]
            .as_str()
            .or(body["message"].as_str())
            .map(|said| self.auth.redact(said));
        let message = said
            .map_or_else(|| reply.status.to_string(), |said| format!("{}: {said}", reply.status));
        match reply.status {
            StatusCode::NOT_FOUND => {
                let namespace =
                    body["error"]["type"].as_str().is_some_and(|kind| kind.contains("Namespace"));
                Refusal::Missing { namespace, message }
            }
            StatusCode::CONFLICT => Refusal::Conflict(message),
            _ if reply.is_throttled() => Failure { is_transient: true, ..message.into() }.into(),
            _ => Failure::new(message, reply.is_inconclusive()).into(),
        }
    }

    pub(super) fn error(&self, refusal: Refusal) -> Error {
        refusal.into_error(&self.catalog)
    }
}
