//! Asking Google for a token, with Application Default Credentials or a given key.

use std::env;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::{Client, Request};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;

use crate::clock::now_ms;
use crate::spec::Properties;
use crate::storage::Settings;

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const DEFAULT_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const ASSERTION_SECONDS: i64 = 3600;

pub(super) struct Google {
    /// Without any, the machine's own service account is used.
    credentials: Option<CredentialsFile>,
    /// With spaces between.
    scopes: String,
}

#[derive(Deserialize)]
struct CredentialsFile {
    token_uri: Option<String>,
    #[serde(flatten)]
    identity: Identity,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Identity {
    ServiceAccount { client_email: String, private_key: String, private_key_id: Option<String> },
    AuthorizedUser { client_id: String, client_secret: String, refresh_token: String },
}

impl Google {
    pub(super) fn of(properties: &Properties) -> Result<Self, String> {
        let read = |file: PathBuf| {
            std::fs::read_to_string(&file)
                .map_err(|cause| format!("cannot read {}: {cause}", file.display()))
        };
        let json = match ["gcp.auth.credentials-json", "gcp.auth.credentials-path"]
            .map(|key| properties.text(&[key]))
        {
            [Some(_), Some(_)] => {
                return Err(
                    "set gcp.auth.credentials-json or gcp.auth.credentials-path, not both".into()
                );
            }
            [Some(json), None] => Some(json.to_owned()),
            [None, file] => file.map(PathBuf::from).or_else(default_file).map(read).transpose()?,
        };
        // serde's message could quote the key.
        let credentials =
            json.map(|json| serde_json::from_str(json.trim_start_matches('\u{feff}'))).transpose();
        let credentials = credentials.map_err(|_| "the Google credentials must be the JSON of a service_account or an authorized_user")?;
        let scopes = properties.text(&["gcp.auth.scopes"]).unwrap_or(DEFAULT_SCOPE);
        Ok(Self {
            credentials,
            scopes: scopes.split(',').map(str::trim).collect::<Vec<_>>().join(" "),
        })
    }

    pub(super) fn secrets(&self) -> Vec<&str> {
        match self.credentials.as_ref().map(|file| &file.identity) {
            Some(Identity::AuthorizedUser { client_secret, refresh_token, .. }) => {
                vec![client_secret, refresh_token]
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn request(&self, client: &Client) -> Result<Request, String> {
        let request = match &self.credentials {
            None => {
                let host = env::var("GCE_METADATA_HOST")
                    .unwrap_or_else(|_| "metadata.google.internal".into());
                let url = format!(
                    "http://{host}/computeMetadata/v1/instance/service-accounts/default/token"
                );
                client.get(url).header("metadata-flavor", "Google")
            }
            Some(CredentialsFile { token_uri, identity }) => {
                let url = token_uri.as_deref().unwrap_or(TOKEN_URL);
                match identity {
                    Identity::AuthorizedUser { client_id, client_secret, refresh_token } => {
                        client.post(url).form(&[
                            ("grant_type", "refresh_token"),
                            ("client_id", client_id),
                            ("client_secret", client_secret),
                            ("refresh_token", refresh_token),
                        ])
                    }
                    Identity::ServiceAccount { client_email, private_key, private_key_id } => {
                        let now = now_ms() / 1000;
                        let header = json!({"alg": "RS256", "typ": "JWT", "kid": private_key_id.as_deref().unwrap_or_default()});
                        let claims = json!({"iss": client_email, "scope": self.scopes, "aud": url, "iat": now, "exp": now + ASSERTION_SECONDS});
                        let assertion = signed_jwt([header, claims], private_key).ok_or(
                            "the service account's private_key is not an RSA key in PKCS #8",
                        )?;
                        client.post(url).form(&[
                            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                            ("assertion", &assertion),
                        ])
                    }
                }
            }
        };
        request.build().map_err(|_| "the address for Google's tokens is not a valid URL".to_owned())
    }
}

fn default_file() -> Option<PathBuf> {
    env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from).or_else(|| {
        let folder = env::var_os("CLOUDSDK_CONFIG").map(PathBuf::from);
        let folder = folder.or_else(|| Some(env::home_dir()?.join(".config/gcloud")))?;
        Some(folder.join("application_default_credentials.json")).filter(|file| file.exists())
    })
}

fn signed_jwt(parts: [serde_json::Value; 2], pem: &str) -> Option<String> {
    let key = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).ok()?;
    let key = RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok()?;
    let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature).ok()?;
    Some(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
