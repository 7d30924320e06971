//! A configured connection to a REST catalog: its routes, its headers and its errors.

use std::collections::HashSet;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Client;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::TRANSACTION;
use super::auth::Auth;
use super::call::Call;
use super::delegation::{self, Delegation, Mode};
use super::refusal::Refusal;
use crate::catalog::http::{self, Effect, Failure, Reply};
use crate::clock::now_ms;
use crate::spec::Properties;
use crate::storage::Settings;
use crate::{Error, Result};

/// What a server that lists no endpoints is taken to lack.
const NEWER_ROUTES: [&str; 2] = ["/views", "/credentials"];

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Config {
    idempotency_key_lifetime: Option<String>,
    defaults: Option<Properties>,
    overrides: Option<Properties>,
    endpoints: Option<HashSet<String>>,
}

pub(super) struct Session {
    pub(super) catalog: String,
    /// The server's defaults, under the client's properties, under the server's overrides.
    pub(super) properties: Properties,
    pub(super) base_url: String,
    endpoints: Option<HashSet<String>>,
    key_lifetime: Option<Duration>,
    delegation: Delegation,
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
            key_lifetime: None,
            delegation: Delegation::new(),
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
        session.key_lifetime = config.idempotency_key_lifetime.as_deref().and_then(iso_duration);
        if let Some(settings) = Auth::settings_from_server(properties, &session.properties) {
            let first_url = uri.trim_end_matches('/');
            session.auth = Auth::new(first_url, &settings).map_err(|cause| failed(cause.into()))?;
        }
        Ok(session)
    }

    pub(super) fn lists(&self, call: &Call<'_>) -> bool {
        self.endpoints
            .as_ref()
            .is_some_and(|all| all.contains(&format!("{} {}", call.method, call.route)))
    }

    pub(super) fn url(&self, call: &Call<'_>) -> Result<String, String> {
        call.url(
            &self.base_url,
            self.properties.text(&["prefix"]).unwrap_or_default(),
            &self.separator(),
        )
    }

    pub(super) fn offers(&self, call: &Call<'_>) -> bool {
        match &self.endpoints {
            // The server has given that address itself.
            _ if call.url.is_some() => true,
            Some(_) => self.lists(call),
            // These list no endpoints, and yet lack that one.
            None if call.route == TRANSACTION => {
                !matches!(self.properties.text(&["rest.signing-name"]), Some("glue" | "s3tables"))
            }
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
        let (method, route, is_inconclusive) = (call.method.clone(), call.route, !call.is_read);
        let reply = self.send(call).await?;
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

    pub(super) async fn send(&self, call: Call<'_>) -> Result<Reply, Refusal> {
        if !self.offers(&call) {
            return Err(Refusal::not_offered(&call));
        }
        let is_chosen =
            self.custom_headers().any(|(name, _)| name.eq_ignore_ascii_case(delegation::HEADER));
        let Some(table) = call.table().filter(|_| call.asks_access && !is_chosen) else {
            return self.send_logged_in(call, Mode::None).await;
        };
        let mut mode = self.delegation.first(&table);
        loop {
            match self.send_logged_in(call.clone(), mode).await {
                Ok(reply) => {
                    self.delegation.note_success(table, mode);
                    return Ok(reply);
                }
                Err(refusal) => mode = self.delegation.next(mode, &refusal).ok_or(refusal)?,
            }
        }
    }

    async fn send_logged_in(&self, mut call: Call<'_>, mode: Mode) -> Result<Reply, Refusal> {
        let mut reply = self.send_once(&call, mode).await?;
        // 419 is the specification's status for an expired login.
        if matches!(reply.status.as_u16(), 401 | 419)
            && !reply.follows_doubt
            && (call.token.take().is_some() || self.auth.forget_token().await)
        {
            reply = self.send_once(&call, mode).await?;
        }
        match Refusal::of(&call, &reply, |said| self.redact(said)) {
            None => Ok(reply),
            Some(Refusal::Other(failure)) => Err(as_outcome_of(&call, failure).into()),
            Some(refusal) => Err(refusal),
        }
    }

    async fn send_once(&self, call: &Call<'_>, mode: Mode) -> Result<Reply, Failure> {
        let url = self.url(call)?;
        let mut builder =
            self.client.request(call.method.clone(), url).headers(self.headers(call, mode)?);
        if let Some(body) = &call.body {
            builder = builder.body(body.to_string());
        }
        let effect = match self.key_lifetime {
            _ if call.is_read => Effect::Read,
            Some(lifetime) => {
                let key = uuid::Builder::from_unix_timestamp_millis(
                    now_ms().unsigned_abs(),
                    &rand::random(),
                );
                builder = builder.header("idempotency-key", key.into_uuid().to_string());
                Effect::Idempotent(lifetime)
            }
            None => Effect::Change,
        };
        let mut request = builder.build().map_err(|_| "its URI is not a valid URL".to_owned())?;
        self.auth.authorize(&self.client, &mut request, call.token.as_deref()).await?;
        http::send(&self.client, &request, effect)
            .await
            .map_err(|failure| as_outcome_of(call, failure))
    }

    fn custom_headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.properties
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value.as_str())))
    }

    /// A custom header takes the place of ours, and an empty one removes it.
    fn headers(&self, call: &Call<'_>, mode: Mode) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        if let Some(mode) = mode.header() {
            headers.insert(delegation::HEADER, HeaderValue::from_static(mode));
        }
        if call.body.is_some() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let own = call.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in self.custom_headers().chain(own) {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_str(value).ok());
            let (name, mut value) =
                header.ok_or_else(|| format!("header.{name} is not a valid HTTP header"))?;
            value.set_sensitive(true);
            if value.is_empty() {
                headers.remove(name)
            } else {
                headers.insert(name, value)
            };
        }
        Ok(headers)
    }

    pub(super) fn redact(&self, message: &str) -> String {
        self.auth.redact(message)
    }

    pub(super) fn is_nessie(&self) -> bool {
        self.properties.is_on(&["nessie.is-nessie-catalog"]) == Ok(true)
    }

    pub(super) fn error(&self, refusal: Refusal) -> Error {
        refusal.into_error(&self.catalog)
    }
}

/// Whatever became of a read, it changed nothing.
fn as_outcome_of(call: &Call<'_>, failure: Failure) -> Failure {
    Failure { is_inconclusive: failure.is_inconclusive && !call.is_read, ..failure }
}

/// An ISO 8601 duration of days, hours, minutes and seconds, such as `PT30M`.
fn iso_duration(text: &str) -> Option<Duration> {
    let rest = text.strip_prefix('P')?.replacen('T', "", 1);
    let seconds = rest.split_inclusive(['D', 'H', 'M', 'S']).map(|part| {
        let (count, unit) = part.split_at_checked(part.len() - 1)?;
        let unit = [("D", 86_400.0), ("H", 3600.0), ("M", 60.0), ("S", 1.0)]
            .iter()
            .find(|known| known.0 == unit)?
            .1;
        Some(count.parse::<f64>().ok()? * unit)
    });
    Duration::try_from_secs_f64(seconds.sum::<Option<f64>>()?).ok()
}
