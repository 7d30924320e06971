//! Storage properties that a catalog may hand out for one table, and renew while it is in use.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::BoxFuture;
use object_store::CredentialProvider;
use parking_lot::{Mutex, RwLock};

use super::client::failure;
use super::location::Location;
use super::s3::RemoteSigner;
use crate::Result;
use crate::clock::now_ms;
use crate::spec::Properties;

/// Shorter than the shortest life of an AWS session, for credentials that do not state theirs.
const DEFAULT_RENEWAL: Duration = Duration::from_secs(10 * 60);
const MAX_ADDED_PREFIXES: usize = 256;
const RENEWAL_AFTER_FAILURE: Duration = Duration::from_secs(5);
const EXPIRY_KEYS: [&str; 4] = [
    "expiration-time",
    "s3.session-token-expires-at-ms",
    "gcs.oauth2.token-expires-at",
    "adls.sas-token-expires-at-ms",
];

pub(crate) type Renew = Box<dyn Fn() -> BoxFuture<'static, Result<Grant>> + Send + Sync>;

/// Properties for all locations, and in full for those under particular prefixes.
#[derive(Default)]
pub(crate) struct Grant {
    general: Arc<Properties>,
    by_prefix: Vec<(String, Arc<Properties>)>,
    renew_at: Option<Instant>,
    expires_at_ms: Option<i64>,
}

impl Grant {
    /// The properties of a prefix add to the general ones, and win over them.
    pub(crate) fn new(general: Properties, by_prefix: Vec<(String, Properties)>) -> Self {
        let expiry = |properties: &Properties| {
            let times = properties
                .iter()
                .filter(|(key, _)| EXPIRY_KEYS.iter().any(|expiry| key.starts_with(expiry)));
            times.filter_map(|(_, value)| value.parse::<i64>().ok()).min()
        };
        // Servers repeat a prefix's credentials among the general properties, but do not renew them there.
        let expires_at_ms =
            by_prefix.iter().filter_map(|(_, own)| expiry(own)).min().or_else(|| expiry(&general));
        let half_life = |at: i64| {
            Duration::from_millis(at.saturating_sub(now_ms()).try_into().unwrap_or(0)) / 2
        };
        let renew_at = Instant::now().checked_add(expires_at_ms.map_or(DEFAULT_RENEWAL, half_life));
        let mut grant =
            Self { general: Arc::new(general), by_prefix: Vec::new(), renew_at, expires_at_ms };
        grant.extend(by_prefix);
        grant
    }

    /// Of two equal prefixes, the later one wins.
    fn extend(&mut self, by_prefix: impl IntoIterator<Item = (String, Properties)>) {
        for (prefix, own) in by_prefix {
            // A prefix may be as short as a scheme's name.
            let prefix =
                if prefix.contains("://") { Location::parse(&prefix).to_string() } else { prefix };
            let prefix =
                prefix.strip_suffix(":///").map_or(prefix.clone(), |scheme| format!("{scheme}://"));
            self.by_prefix.retain(|(known, _)| *known != prefix);
            self.by_prefix.push((prefix, Arc::new(overlaid(&self.general, own))));
        }
    }

    fn longest_match(&self, location: &str) -> Option<&(String, Arc<Properties>)> {
        let folder = format!("{location}/");
        self.by_prefix
            .iter()
            .filter(|(prefix, _)| folder.starts_with(prefix))
            .max_by_key(|(prefix, _)| prefix.len())
    }
}

/// `over` on top of `under`. A session token goes with its keys, and never with those that replace them.
pub(crate) fn overlaid(under: &Properties, over: Properties) -> Properties {
    let mut properties = under.clone();
    if over.contains_key("s3.access-key-id") {
        properties.retain(|key, _| !key.starts_with("s3.session-token"));
    }
    properties.extend(over);
    properties
}

/// The latest grant, and the way to get another.
#[derive(Default)]
pub(crate) struct Credentials {
    grant: RwLock<Grant>,
    /// Locked while renewing, so that many reads make one request.
    renew: Option<tokio::sync::Mutex<Renew>>,
    /// What came with plans of scans. It outlasts the grant, as those scans may still run.
    added: Mutex<Vec<(String, Properties)>>,
    signer: Option<Arc<dyn RemoteSigner>>,
}

impl Credentials {
    pub(crate) fn fixed(properties: Properties) -> Self {
        Self { grant: RwLock::new(Grant::new(properties, Vec::new())), ..Self::default() }
    }

    pub(crate) fn renewed(grant: Grant, renew: Renew, signer: Arc<dyn RemoteSigner>) -> Self {
        Self {
            grant: RwLock::new(grant),
            renew: Some(renew.into()),
            signer: Some(signer),
            ..Self::default()
        }
    }

    pub(crate) fn is_renewed(&self) -> bool {
        self.renew.is_some()
    }

    pub(crate) fn replace(&self, mut grant: Grant) {
        let added = self.added.lock();
        let newer = std::mem::take(&mut grant.by_prefix);
        grant.extend(added.iter().cloned());
        grant.by_prefix.extend(newer);
        *self.grant.write() = grant;
    }

    pub(crate) fn add(&self, by_prefix: Vec<(String, Properties)>) {
        let mut added = self.added.lock();
        self.grant.write().extend(by_prefix.clone());
        added.extend(by_prefix);
        let excess = added.len().saturating_sub(MAX_ADDED_PREFIXES);
        added.drain(..excess);
    }

    pub(super) fn prefix_of(&self, location: &str) -> Option<String> {
        self.grant.read().longest_match(location).map(|(prefix, _)| prefix.clone())
    }

    async fn renew_if_due(&self) -> Result<()> {
        let is_due = || self.grant.read().renew_at.is_some_and(|at| at <= Instant::now());
        let Some(renew) = self.renew.as_ref().filter(|_| is_due()) else { return Ok(()) };
        let renew = renew.lock().await;
        if !is_due() {
            return Ok(());
        }
        match renew().await {
            Ok(grant) => self.replace(grant),
            Err(error) => {
                let mut grant = self.grant.write();
                if grant.expires_at_ms.is_some_and(|at| at <= now_ms()) {
                    return Err(error);
                }
                tracing::warn!(%error, "could not renew storage credentials, which are still valid");
                grant.renew_at = Some(Instant::now() + RENEWAL_AFTER_FAILURE);
            }
        }
        Ok(())
    }
}

/// The properties that apply to one client.
#[derive(Clone)]
pub(super) struct Scope {
    credentials: Arc<Credentials>,
    prefix: Option<String>,
}

impl Scope {
    pub(super) fn new(credentials: Arc<Credentials>, prefix: Option<String>) -> Self {
        Self { credentials, prefix }
    }

    pub(super) fn properties(&self) -> Arc<Properties> {
        let grant = self.credentials.grant.read();
        let matched = self.prefix.as_ref().and_then(|prefix| grant.longest_match(prefix));
        Arc::clone(matched.map_or(&grant.general, |(_, properties)| properties))
    }

    /// The properties, renewed first if that is due.
    pub(super) async fn renewed(&self) -> Result<Arc<Properties>> {
        self.credentials.renew_if_due().await?;
        Ok(self.properties())
    }

    pub(super) fn signer(&self) -> Option<Arc<dyn RemoteSigner>> {
        self.credentials.signer.clone()
    }

    /// A provider that reads each request's credential from the latest properties, if they hold one now.
    pub(super) fn provider<T: Send + Sync + 'static>(
        self,
        read: impl Fn(&Properties) -> Option<T> + Send + Sync + 'static,
    ) -> Option<Arc<dyn CredentialProvider<Credential = T>>> {
        read(&self.properties())?;
        Some(Arc::new(Provider { scope: self, read: Box::new(read) }))
    }
}

type Reader<T> = Box<dyn Fn(&Properties) -> Option<T> + Send + Sync>;

struct Provider<T> {
    scope: Scope,
    read: Reader<T>,
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Provider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let properties =
            self.scope.renewed().await.map_err(|cause| failure("credentials", cause))?;
        let credential = (self.read)(&properties);
        credential
            .map(Arc::new)
            .ok_or_else(|| failure("credentials", "the catalog no longer grants access"))
    }
}

impl<T> fmt::Debug for Provider<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").finish_non_exhaustive()
    }
}
