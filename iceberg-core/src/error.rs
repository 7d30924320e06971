//! The crate's errors, one variant for each thing a caller can do about them.

use std::fmt::Display;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of another library.
pub(crate) type Source = Box<dyn std::error::Error + Send + Sync>;

/// Why an operation on a table or catalog failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request makes no sense for this table or these arguments.
    #[error("{0}")]
    Invalid(String),
    /// A value does not fit the type of its column.
    #[error("{0}")]
    InvalidValue(String),

    /// A row has no value in a required column.
    #[error("column {column} is required, and cannot be NULL")]
    #[non_exhaustive]
    MissingValue {
        /// The column's name.
        column: String,
    },

    /// The table has no such snapshot, branch or tag, or no longer has it.
    #[error("{0}")]
    NoSuchVersion(String),

    /// A namespace that is to be dropped still holds something.
    #[error("namespace {0} is not empty")]
    NotEmpty(String),

    /// Files were left alone, because another table or catalog may need them.
    #[error("{0}")]
    SharedFiles(String),

    /// The request cannot be a part of this [transaction](crate::transaction::CatalogTransaction).
    #[error("{0}")]
    InTransaction(String),

    /// The request is valid Iceberg, but this library cannot carry it out.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// A named object does not exist.
    #[error("{kind} {name} does not exist")]
    NotFound {
        /// What was looked for, such as `table` or `namespace`.
        kind: &'static str,
        /// Its name.
        name: String,
    },
    /// A name is taken.
    #[error("{kind} {name} already exists")]
    AlreadyExists {
        /// What holds the name, such as `table` or `namespace`.
        kind: &'static str,
        /// The name.
        name: String,
    },
    /// A file was read, but does not hold what it should.
    #[error("cannot read {location}: {cause}")]
    Corrupt {
        /// The file.
        location: String,
        /// What is wrong with it.
        cause: String,
    },
    /// Storage failed to read, write, list or delete.
    #[error("cannot access {location}: {}", without_queries(&cause.to_string()))]
    Storage {
        /// The file or folder.
        location: String,
        /// What the store reported.
        #[source]
        cause: Box<object_store::Error>,
    },
    /// A catalog refused the request, or is not set up rightly.
    #[error("catalog {catalog}: {cause}")]
    Catalog {
        /// The catalog's name.
        catalog: String,
        /// What it reported.
        cause: String,
    },
    /// A catalog could not be reached, or failed in a way that may pass. Nothing was changed.
    #[error("catalog {catalog}: {cause}")]
    #[non_exhaustive]
    Unavailable {
        /// The catalog's name.
        catalog: String,
        /// What went wrong.
        cause: String,
        /// The error of the client that was used, if there is one.
        source: Option<Source>,
    },

    /// Another writer got there first. Nothing was committed.
    #[error("commit conflict: {0}")]
    Conflict(String),
    /// A commit may or may not have taken effect, so its files were left in place.
    #[error("the outcome of the commit is unknown: {0}")]
    CommitUnknown(String),
    /// The change took effect, but files that it made needless could not be deleted.
    #[error("{done}, but files were left behind: {cause}")]
    #[non_exhaustive]
    CleanUp {
        /// What took effect.
        done: String,
        /// Why the files stay.
        #[source]
        cause: Box<Error>,
    },
    /// The table or catalog does not accept writes.
    #[error("{0}")]
    ReadOnly(String),
    /// The request names a file or folder that its sender may not reach.
    #[error("{0}")]
    Forbidden(String),
    /// An Arrow computation failed.
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    /// A fault in this library.
    #[error("internal error: {0}")]
    Internal(String),
}

impl Error {
    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::Invalid(message.to_string())
    }

    /// An [`Error::Corrupt`].
    pub fn corrupt(location: &str, cause: impl Display) -> Self {
        let mut cause = cause.to_string();
        // Arrow passes on a Parquet decoder's error as that of a wrong argument.
        for wrapper in ["Arrow error: ", "Parquet argument error: "] {
            cause = cause.trim_start_matches(wrapper).to_owned();
        }
        Self::Corrupt { location: location.to_owned(), cause }
    }

    /// An [`Error::Storage`].
    pub fn storage(location: &str, cause: object_store::Error) -> Self {
        Self::Storage { location: location.to_owned(), cause: Box::new(cause) }
    }

    /// Keeps a failure that follows a change from passing for a failure of the change.
    pub(crate) fn after(done: String) -> impl FnOnce(Self) -> Self {
        |cause| Self::CleanUp { done, cause: Box::new(cause) }
    }

    /// For a failure that leaves open whether a change took effect.
    pub(crate) fn into_unknown(self) -> Self {
        Self::CommitUnknown(self.to_string())
    }

    /// Whether storage refused for lack of permission, or because it is read-only.
    pub(crate) fn is_denied(&self) -> bool {
        use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        let Self::Storage { cause, .. } = self else { return false };
        let first: &(dyn std::error::Error + 'static) = cause.as_ref();
        // A listing gives its status only in the message.
        let message = with_causes(first);
        matches!(**cause, object_store::Error::PermissionDenied { .. })
            || ["status code: 403", "status code: 405"].iter().any(|text| message.contains(text))
            || std::iter::successors(Some(first), |cause| cause.source())
                .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
                .any(|cause| matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem))
    }

    /// Whether nothing was changed, and the same request may succeed if it is made again.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Conflict(_) | Self::Unavailable { .. } => true,
            Self::Storage { cause, .. } => is_transient(cause),
            _ => false,
        }
    }

    /// Whether storage reported that a file does not exist.
    pub fn is_missing_file(&self) -> bool {
        matches!(self, Self::Storage { cause, .. } if matches!(**cause, object_store::Error::NotFound { .. }))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.to_string())
    }
}

/// A store's client gives the status of a reply only in its message.
fn is_transient(error: &object_store::Error) -> bool {
    use std::io::ErrorKind as Io;
    const OF_NETWORK: [Io; 7] = [
        Io::BrokenPipe,
        Io::ConnectionAborted,
        Io::ConnectionRefused,
        Io::ConnectionReset,
        Io::HostUnreachable,
        Io::NetworkUnreachable,
        Io::TimedOut,
    ];
    let first: &(dyn std::error::Error + 'static) = error;
    std::iter::successors(Some(first), |cause| cause.source()).any(|cause| {
        let message = cause.to_string();
        cause.is::<object_store::client::HttpError>()
            || cause
                .downcast_ref::<std::io::Error>()
                .is_some_and(|io| OF_NETWORK.contains(&io.kind()))
            || ["status code: 5", "status code: 429"].iter().any(|text| message.contains(text))
    })
}

/// A message whose URLs end before their queries, where a store's client can leave a signature.
fn without_queries(message: &str) -> String {
    let words = message.split(' ').map(|word| match word.split_once('?') {
        Some((url, _)) if url.contains("http://") || url.contains("https://") => url,
        _ => word,
    });
    words.collect::<Vec<_>>().join(" ")
}

/// An error's message followed by those of its causes, which many libraries leave out.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}
