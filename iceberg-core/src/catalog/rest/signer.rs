//! Asking the catalog to sign a request to S3.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::header::CACHE_CONTROL;
use serde::Deserialize;
use serde_json::json;

use super::call::Call;
use super::refusal::Refusal;
use super::session::Session;
use crate::catalog::TableIdent;
use crate::spec::Properties;
use crate::storage::{RemoteSigner, Settings, SignError, SignRequest, Signed};

const SIGN: &str = "/v1/{prefix}/namespaces/{namespace}/tables/{table}/sign";
/// Where servers signed before the specification had that route.
const EARLIER_ENDPOINT: &str = "v1/aws/s3/sign";

/// What the server wants sent back with each request.
#[derive(Clone, Deserialize)]
pub(super) struct SigningConfig {
    properties: Option<Properties>,
    headers: Option<BTreeMap<String, Vec<String>>>,
}

pub(super) struct TableSigner {
    pub(super) session: Arc<Session>,
    pub(super) table: TableIdent,
    pub(super) config: Option<SigningConfig>,
}

impl TableSigner {
    fn url(&self, properties: &Properties, call: &Call<'_>) -> Result<String, String> {
        let base = properties.text(&["signer.uri", "s3.signer.uri"]);
        let endpoint = match properties.text(&["signer.endpoint", "s3.signer.endpoint"]) {
            Some(url) if url.contains("://") => return Ok(url.to_owned()),
            Some(endpoint) => endpoint,
            None if base.is_none() && (self.config.is_some() || self.session.lists(call)) => {
                return self.session.url(call);
            }
            None => EARLIER_ENDPOINT,
        };
        let base = base.unwrap_or(&self.session.base_url);
        Ok(format!("{}/{}", base.trim_end_matches('/'), endpoint.trim_start_matches('/')))
    }
}

#[async_trait]
impl RemoteSigner for TableSigner {
    async fn sign(
        &self,
        properties: &Properties,
        request: &SignRequest,
    ) -> Result<Signed, SignError> {
        let mut body = json!(request);
        if let Some(echoed) = self.config.as_ref().and_then(|config| config.properties.as_ref()) {
            body["properties"] = json!(echoed);
        }
        // The catalog's own token is among these too, and that one the session renews.
        let token = properties
            .text(&["token"])
            .filter(|token| self.session.properties.text(&["token"]) != Some(token));
        let mut call = Call::post(SIGN, body)
            .about(&self.table)
            .reading()
            .with_token(token.map(str::to_owned));
        call.url = Some(self.url(properties, &call).map_err(SignError::Refused)?);
        let headers = self.config.iter().flat_map(|config| &config.headers).flatten();
        call.headers = headers.map(|(name, values)| (name.clone(), values.join(","))).collect();

        let reply = self.session.send(call).await.map_err(|refusal| {
            let is_passing = matches!(&refusal, Refusal::Other(failure) if failure.is_transient);
            let cause = self.session.error(refusal).to_string();
            if is_passing { SignError::Unavailable(cause) } else { SignError::Refused(cause) }
        })?;
        let mut signed: Signed = serde_json::from_slice(&reply.body)
            .map_err(|_| SignError::Refused("its reply holds no signature".into()))?;
        signed.is_reusable =
            reply.headers.get(CACHE_CONTROL).is_some_and(|value| value == "private");
        Ok(signed)
    }
}
