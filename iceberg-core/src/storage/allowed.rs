//! The folders that a server's operator has opened to its clients.

use std::sync::Arc;

use super::{absolute, canonical, is_inside};
use crate::{Error, Result};

/// Folders whose files may be named, at any depth. The default has none.
#[derive(Clone, Debug, Default)]
pub struct AllowedFolders(Arc<[String]>);

impl AllowedFolders {
    /// Local paths or URLs.
    pub fn new(folders: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::default().and(folders)
    }

    pub(crate) fn and(&self, more: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let more = more.into_iter().map(|folder| canonical(&absolute(folder.as_ref())));
        Self(self.0.iter().cloned().chain(more).collect())
    }

    /// Follows symbolic links and `..`, so that neither leads out.
    pub(crate) fn hold(&self, location: &str) -> bool {
        let location = canonical(location);
        self.0.iter().any(|folder| *folder == location || is_inside(&location, folder))
    }

    /// The error is the same whether or not there is such a file.
    pub fn check(&self, location: &str) -> Result<()> {
        match self.hold(location) {
            true => Ok(()),
            false => Err(Error::Forbidden(format!(
                "permission denied: {} is not in a folder that the server allows (--allow-folder)",
                without_secrets(location)
            ))),
        }
    }
}

/// A URL can hold a password or a signature.
pub(crate) fn without_secrets(location: &str) -> &str {
    if location.contains("://") && location.contains(['@', '?']) { "the URL" } else { location }
}
