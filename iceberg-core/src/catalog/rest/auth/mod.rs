//! Logging in to a REST catalog: a bearer token, OAuth2 client credentials, a password, Google, and SigV4 on top.

mod google;
mod oauth2;

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Request};
use serde::Deserialize;

use self::google::Google;
use self::oauth2::ClientCredentials;
use crate::catalog::http::{self, Effect, Failure};
use crate::spec::Properties;
use crate::storage::Settings;

const TOKEN: &[&str] = &["token"];
const PASSWORD: &[&str] = &["rest.auth.basic.password", "auth.basic.password"];
/// What a server's configuration may say about logging in to it. It cannot choose which of the user's own logins is sent.
const FROM_SERVER: [&str; 9] = [
    "token",
    "credential",
    "scope",
    "audience",
    "resource",
    "oauth2-server-uri",
    "rest.sigv4-enabled",
    "rest.signing-name",
    "rest.signing-region",
];
/// A token is replaced when this share of its life has passed.
const RENEWAL_POINT: f64 = 0.8;

struct Login {
    authorization: String,
    renew_at: Option<Instant>,
}

/// Where and with what to ask for tokens.
enum TokenSource {
    OAuth2(ClientCredentials),
    Google(Google),
}

pub(super) struct Auth {
    /// Locked while renewing, so that many requests share one token.
    login: tokio::sync::Mutex<Option<Login>>,
    source: Option<TokenSource>,
    #[cfg(feature = "aws")]
    signer: Option<(crate::storage::aws::Account, String)>,
    secrets: Mutex<Vec<String>>,
}

impl Auth {
    pub(super) fn new(base_url: &str, properties: &Properties) -> Result<Self, String> {
        let kind = properties
            .text(&["rest.auth.type", "auth.type"])
            .unwrap_or("oauth2")
            .to_ascii_lowercase();
        let signs = kind == "sigv4" || properties.is_on(&["rest.sigv4-enabled"])?;
        let (authorization, source) = match kind.as_str() {
            "none" | "noop" => (None, None),
            "basic" => (Some(basic(properties)?), None),
            "oauth2" | "sigv4" => {
                let source = ClientCredentials::of(base_url, properties).map(TokenSource::OAuth2);
                (properties.text(TOKEN).map(bearer), source)
            }
            "google" => (None, Some(TokenSource::Google(Google::of(properties)?))),
            other => {
                return Err(format!(
                    "the authentication type {other} is not one of none, basic, oauth2, sigv4 or google"
                ));
            }
        };
        if signs && !cfg!(feature = "aws") {
            return Err("SigV4 needs a build with the `aws` cargo feature".into());
        }
        let headers = properties
            .iter()
            .filter(|(key, _)| key.starts_with("header."))
            .map(|(_, value)| value.as_str());
        let source_secrets = match &source {
            Some(TokenSource::OAuth2(client)) => vec![client.secret()],
            Some(TokenSource::Google(google)) => google.secrets(),
            None => Vec::new(),
        };
        let secrets = [properties.text(TOKEN), properties.text(PASSWORD)];
        let secrets = secrets
            .into_iter()
            .flatten()
            .chain(source_secrets)
            .chain(headers)
            .chain(authorization.as_deref());
        Ok(Self {
            secrets: Mutex::new(secrets.map(str::to_owned).collect()),
            login: authorization
                .map(|authorization| Login { authorization, renew_at: None })
                .into(),
            source,
            #[cfg(feature = "aws")]
            signer: signs.then(|| {
                let service = properties.text(&["rest.signing-name"]).unwrap_or("execute-api");
                (crate::storage::aws::Account::new(properties, "rest"), service.to_owned())
            }),
        })
    }

    /// The user's settings with the server's, if those change anything. `merged` has both.
    pub(super) fn settings_from_server(
        own: &Properties,
        merged: &Properties,
    ) -> Option<Properties> {
        let mut settings = own.clone();
        for (key, value) in merged.iter().filter(|(key, _)| FROM_SERVER.contains(&key.as_str())) {
            // A secret that is meant for another identity provider goes only there.
            let has_own_provider = own.text(oauth2::TOKEN_URL).is_some();
            if !(has_own_provider && key == "oauth2-server-uri") {
                settings.insert(key.clone(), value.clone());
            }
        }
        (settings != *own).then_some(settings)
    }

    /// Adds credentials to a finished request. A table's own token takes the place of the catalog's.
    pub(super) async fn authorize(
        &self,
        client: &Client,
        request: &mut Request,
        token: Option<&str>,
    ) -> Result<(), Failure> {
        let authorization = match token {
            Some(token) => {
                self.keep_secret(token);
                Some(bearer(token))
            }
            None => self.authorization(client).await?,
        };
        if let Some(authorization) = authorization {
            let value = HeaderValue::from_str(&authorization);
            let mut value = value
                .map_err(|_| "the token has characters that a header cannot hold".to_owned())?;
            value.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, value);
        }
        #[cfg(feature = "aws")]
        if let Some((account, service)) = &self.signer {
            if let Some(displaced) = request.headers_mut().remove(AUTHORIZATION) {
                request.headers_mut().insert("original-authorization", displaced);
            }
            account.sign(request, service).await?;
        }
        Ok(())
    }

    /// Drops a token that the server has refused. Returns whether another can be had.
    pub(super) async fn forget_token(&self) -> bool {
        if self.source.is_some() {
            *self.login.lock().await = None;
        }
        self.source.is_some()
    }

    /// A server's message, fit to show.
    pub(super) fn redact(&self, message: &str) -> String {
        let secrets = self.secrets.lock();
        // Hiding a short value, such as a header's `1`, would only garble the message.
        let hidden = secrets.iter().filter(|secret| secret.len() >= 4);
        http::first_line(
            &hidden.fold(message.to_owned(), |message, secret| message.replace(secret, "***")),
        )
    }

    fn keep_secret(&self, secret: &str) {
        const MAX_SECRETS: usize = 64;
        const CONFIGURED: usize = 32;
        let mut secrets = self.secrets.lock();
        if !secrets.iter().any(|known| known == secret) {
            if secrets.len() >= MAX_SECRETS {
                secrets.remove(CONFIGURED);
            }
            secrets.push(secret.to_owned());
        }
    }

    async fn authorization(&self, client: &Client) -> Result<Option<String>, Failure> {
        let mut login = self.login.lock().await;
        if let Some(source) = &self.source
            && login
                .as_ref()
                .is_none_or(|login| login.renew_at.is_some_and(|at| at <= Instant::now()))
        {
            // Whatever became of this request, the one that it was for has not been sent.
            *login = Some(
                self.fetch_token(client, source)
                    .await
                    .map_err(|failure| format!("cannot log in: {}", failure.message))?,
            );
        }
        Ok(login.as_ref().map(|login| login.authorization.clone()))
    }

    async fn fetch_token(&self, client: &Client, source: &TokenSource) -> Result<Login, Failure> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: String,
            expires_in: Option<u32>,
        }
        let reply = match source {
            TokenSource::OAuth2(credentials) => credentials.ask(client).await?,
            TokenSource::Google(google) => {
                http::send(client, &google.request(client)?, Effect::Read).await?
            }
        };
        if !reply.status.is_success() {
            let body: serde_json::Value = serde_json::from_slice(&reply.body).unwrap_or_default();
            let parts = [&body["error"], &body["error"]["message"], &body["error_description"]];
            let reason: Vec<_> = parts.into_iter().filter_map(serde_json::Value::as_str).collect();
            let hint =
                if oauth2::is_scope_refused(&reply) { ". Set the property scope" } else { "" };
            return Err(
                format!("{}: {}{hint}", reply.status, self.redact(&reason.join(": "))).into()
            );
        }
        let granted: Granted = serde_json::from_slice(&reply.body)
            .map_err(|_| "the token server's reply holds no token".to_owned())?;
        self.keep_secret(&granted.access_token);
        let life = granted.expires_in.map(|seconds| Duration::from_secs(seconds.into()));
        let renew_at = life.map(|life| Instant::now() + life.mul_f64(RENEWAL_POINT));
        Ok(Login { authorization: bearer(&granted.access_token), renew_at })
    }
}

fn bearer(token: &str) -> String {
    format!("Bearer {token}")
}

fn basic(properties: &Properties) -> Result<String, String> {
    let login = properties
        .text(&["rest.auth.basic.username", "auth.basic.username"])
        .zip(properties.text(PASSWORD));
    let (user, password) = login.ok_or(
        "basic authentication needs rest.auth.basic.username and rest.auth.basic.password",
    )?;
    Ok(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}
