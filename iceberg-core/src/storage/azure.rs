//! Azure Blob Storage and Data Lake Storage.

use std::sync::Arc;

use object_store::azure::{AzureConfigKey, AzureCredential, MicrosoftAzureBuilder};
use percent_encoding::percent_decode_str;

use super::Settings;
use super::client::Connector;
use super::credentials::Scope;
use super::stores::Client;
use crate::spec::Properties;

/// `authority` is `CONTAINER@ACCOUNT.dfs.core.windows.net`, or a container alone.
pub(super) fn connect(
    authority: &str,
    scope: Scope,
    connector: Connector,
) -> object_store::Result<Client> {
    let properties = scope.properties();
    let (container, host) = authority.split_once('@').unwrap_or((authority, ""));
    let named = host.split('.').next().filter(|account| !account.is_empty());
    let account =
        named.or(properties.text(&["adls.auth.shared-key.account.name", "adls.account-name"]));
    let own = OwnKeys { host: host.to_owned(), account: account.unwrap_or_default().to_owned() };

    // In Java this property holds an endpoint; in Python, Azure's list of settings.
    let connection = own.get(&properties, "adls.connection-string").unwrap_or_default();
    let setting = |name: &str| {
        connection.split(';').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    };
    let endpoint =
        Some(connection).filter(|text| text.starts_with("http")).or(setting("BlobEndpoint"));
    let endpoint = endpoint.map(str::to_owned).or_else(|| {
        host.contains('.').then(|| format!("https://{}", host.replacen(".dfs.", ".blob.", 1)))
    });

    let mut builder = MicrosoftAzureBuilder::from_env()
        .with_container_name(container)
        .with_retry(connector.timeouts.retries())
        .with_http_connector(connector.to(endpoint.as_deref()));
    let access_key = properties.text(&["adls.auth.shared-key.account.key", "adls.account-key"]);
    for (key, value) in [
        (AzureConfigKey::Endpoint, endpoint.as_deref()),
        (AzureConfigKey::AccountName, account.or(setting("AccountName"))),
        (AzureConfigKey::AccessKey, access_key.or(setting("AccountKey"))),
        (AzureConfigKey::SasKey, setting("SharedAccessSignature")),
        (AzureConfigKey::AuthorityId, properties.text(&["adls.tenant-id"])),
        (AzureConfigKey::ClientId, properties.text(&["adls.client-id"])),
        (AzureConfigKey::ClientSecret, properties.text(&["adls.client-secret"])),
    ] {
        builder = value.into_iter().fold(builder, |builder, value| builder.with_config(key, value));
    }
    // OneLake has no Blob Batch, and a signature for one folder cannot authorise it.
    let deletes_singly = own.get(&properties, "adls.sas-token").is_some()
        || (host.ends_with(".fabric.microsoft.com")
            && builder.get_config_value(&AzureConfigKey::AccessKey).is_none());
    let token = scope.provider(move |properties| match own.get(properties, "adls.sas-token") {
        Some(signature) => Some(AzureCredential::SASToken(query_pairs(signature))),
        None => Some(AzureCredential::BearerToken(properties.text(&["adls.token"])?.to_owned())),
    });
    let store = token.into_iter().fold(builder, MicrosoftAzureBuilder::with_credentials).build()?;
    Ok(Client { store: Arc::new(store), deletes_singly })
}

/// Finds properties that may end in the account's host or name.
struct OwnKeys {
    host: String,
    account: String,
}

impl OwnKeys {
    fn get<'a>(&self, properties: &'a Properties, key: &str) -> Option<&'a str> {
        properties.text(&[&format!("{key}.{}", self.host), &format!("{key}.{}", self.account), key])
    }
}

/// Unlike a form's, a signature's `+` is not a space.
fn query_pairs(query: &str) -> Vec<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = query.trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (decode(name), decode(value))).collect()
}
