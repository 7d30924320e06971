//! OAuth2's client credentials flow.

use reqwest::Client;

use crate::catalog::http::{self, Effect, Failure, Reply};
use crate::spec::Properties;
use crate::storage::Settings;

pub(super) const TOKEN_URL: &[&str] = &["oauth2-server-uri", "auth.oauth2.token_url"];
/// Iceberg's default, and then the one that Polaris wants in its place.
const DEFAULT_SCOPES: [&str; 2] = ["catalog", "PRINCIPAL_ROLE:ALL"];

pub(super) struct ClientCredentials {
    url: String,
    secret: String,
    scope: Option<String>,
    others: Vec<(&'static str, String)>,
}

impl ClientCredentials {
    pub(super) fn of(base_url: &str, properties: &Properties) -> Option<Self> {
        let (id, secret) = match properties.text(&["credential"]) {
            Some(credential) => credential
                .split_once(':')
                .map_or((None, credential), |(id, secret)| (Some(id), secret)),
            None => (
                properties.text(&["auth.oauth2.client_id"]),
                properties.text(&["auth.oauth2.client_secret"])?,
            ),
        };
        let others = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("audience", properties.text(&["audience"])),
            ("resource", properties.text(&["resource"])),
        ];
        let url = properties.text(TOKEN_URL).unwrap_or("v1/oauth/tokens");
        Some(Self {
            url: if url.contains("://") {
                url.to_owned()
            } else {
                format!("{base_url}/{}", url.trim_start_matches('/'))
            },
            secret: secret.to_owned(),
            scope: properties.text(&["scope", "auth.oauth2.scope"]).map(str::to_owned),
            others: others
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?.to_owned())))
                .collect(),
        })
    }

    pub(super) fn secret(&self) -> &str {
        &self.secret
    }

    pub(super) async fn ask(&self, client: &Client) -> Result<Reply, Failure> {
        let [usual, of_polaris] = DEFAULT_SCOPES;
        let reply = self.ask_for(client, self.scope.as_deref().unwrap_or(usual)).await?;
        match self.scope.is_none() && is_scope_refused(&reply) {
            true => self.ask_for(client, of_polaris).await,
            false => Ok(reply),
        }
    }

    async fn ask_for(&self, client: &Client, scope: &str) -> Result<Reply, Failure> {
        let others = self.others.iter().map(|(name, value)| (*name, value.as_str()));
        let form: Vec<_> =
            others.chain([("client_secret", self.secret()), ("scope", scope)]).collect();
        let request = client.post(&self.url).form(&form).build();
        let request = request.map_err(|_| "oauth2-server-uri is not a valid URL".to_owned())?;
        http::send(client, &request, Effect::Read).await
    }
}

pub(super) fn is_scope_refused(reply: &Reply) -> bool {
    reply.status.is_client_error() && String::from_utf8_lossy(&reply.body).contains("invalid_scope")
}
