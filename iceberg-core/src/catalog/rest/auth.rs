//! Logging in to a REST catalog: a bearer token, OAuth2 client credentials, a password, and SigV4 on top.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Request};
use serde::Deserialize;

use crate::catalog::http::{self, Effect, Failure};
use crate::spec::Properties;
use crate::storage::Settings;

const TOKEN: &[&str] = &["token"];
const PASSWORD: &[&str] = &["rest.auth.basic.password", "auth.basic.password"];
const CLIENT_SECRET: &[&str] = &["auth.oauth2.client_secret"];
/// A token is replaced when this share of its life has passed.
const RENEWAL_POINT: f64 = 0.8;

struct Login {
    authorization: String,
    renew_at: Option<Instant>,
}

/// Where and with what to ask for tokens.
struct TokenSource {
    url: String,
    form: Vec<(&'static str, String)>,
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
                (properties.text(TOKEN).map(bearer), TokenSource::new(base_url, properties))
            }
            other => {
                return Err(format!(
                    "the authentication type {other} is not one of none, basic, oauth2 or sigv4"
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
        let client_secret = source
            .iter()
            .flat_map(|source| &source.form)
            .find(|(name, _)| *name == "client_secret");
        let secrets = [
            properties.text(TOKEN),
            properties.text(PASSWORD),
            client_secret.map(|(_, secret)| secret.as_str()),
        ];
        let secrets = secrets.into_iter().flatten().chain(headers).chain(authorization.as_deref());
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
        let request = client.post(&source.url).form(&source.form).build();
        let request = request.map_err(|_| "oauth2-server-uri is not a valid URL".to_owned())?;
        let reply = http::send(client, &request, Effect::Read).await?;
        if !reply.status.is_success() {
            let body: serde_json::Value = serde_json::from_slice(&reply.body).unwrap_or_default();
            let parts = [&body["error"], &body["error"]["message"], &body["error_description"]];
            let reason: Vec<_> = parts.into_iter().filter_map(serde_json::Value::as_str).collect();
            return Err(format!("{}: {}", reply.status, self.redact(&reason.join(": "))).into());
        }
        let granted: Granted = serde_json::from_slice(&reply.body)
            .map_err(|_| "the token server's reply holds no token".to_owned())?;
        self.keep_secret(&granted.access_token);
        let life = granted.expires_in.map(|seconds| Duration::from_secs(seconds.into()));
        let renew_at = life.map(|life| Instant::now() + life.mul_f64(RENEWAL_POINT));
        Ok(Login { authorization: bearer(&granted.access_token), renew_at })
    }
}

impl TokenSource {
    fn new(base_url: &str, properties: &Properties) -> Option<Self> {
        let (id, secret) = match properties.text(&["credential"]) {
            Some(credential) => credential
                .split_once(':')
                .map_or((None, credential), |(id, secret)| (Some(id), secret)),
            None => (properties.text(&["auth.oauth2.client_id"]), properties.text(CLIENT_SECRET)?),
        };
        let form = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", Some(secret)),
            ("scope", properties.text(&["scope", "auth.oauth2.scope"]).or(Some("catalog"))),
            ("audience", properties.text(&["audience"])),
            ("resource", properties.text(&["resource"])),
        ];
        let url = properties
            .text(&["oauth2-server-uri", "auth.oauth2.token_url"])
            .unwrap_or("v1/oauth/tokens");
        let url = if url.contains("://") {
            url.to_owned()
        } else {
            format!("{base_url}/{}", url.trim_start_matches('/'))
        };
        Some(Self {
            url,
            form: form
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?.to_owned())))
                .collect(),
        })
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
