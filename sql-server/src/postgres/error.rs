//! Errors as a client gets them.

use std::fmt::Display;
use std::io;

use iceberg_datafusion::SqlError;
use iceberg_datafusion::arrow::error::ArrowError;
use iceberg_datafusion::datafusion::error::DataFusionError;

pub(super) type Result<T, E = PgError> = std::result::Result<T, E>;

/// The SQLSTATEs that the engine has no kind for.
pub(super) mod code {
    pub(crate) const CONNECTION_FAILURE: &str = "08006";
    pub(crate) const PROTOCOL_VIOLATION: &str = "08P01";
    pub(crate) const UNSUPPORTED: &str = "0A000";
    pub(crate) const OUT_OF_RANGE: &str = "22003";
    pub(crate) const BAD_ENCODING: &str = "22021";
    pub(crate) const BAD_SETTING: &str = "22023";
    pub(crate) const BAD_TEXT: &str = "22P02";
    pub(crate) const BAD_BINARY: &str = "22P03";
    pub(crate) const BAD_COPY_FILE: &str = "22P04";
    pub(crate) const IN_TRANSACTION: &str = "25001";
    pub(crate) const NO_TRANSACTION: &str = "25P01";
    pub(crate) const FAILED_TRANSACTION: &str = "25P02";
    pub(crate) const IDLE_TRANSACTION: &str = "25P03";
    pub(crate) const NO_STATEMENT: &str = "26000";
    pub(crate) const BAD_LOGIN: &str = "28000";
    pub(crate) const BAD_PASSWORD: &str = "28P01";
    pub(crate) const NO_PORTAL: &str = "34000";
    pub(crate) const NO_SAVEPOINT: &str = "3B001";
    pub(crate) const NO_DATABASE: &str = "3D000";
    pub(crate) const NO_SCHEMA: &str = "3F000";
    pub(crate) const DENIED: &str = "42501";
    pub(crate) const SYNTAX: &str = "42601";
    pub(crate) const NO_COLUMN: &str = "42703";
    pub(crate) const NO_OBJECT: &str = "42704";
    pub(crate) const NO_TABLE: &str = "42P01";
    pub(crate) const DUPLICATE_PORTAL: &str = "42P03";
    pub(crate) const DUPLICATE_STATEMENT: &str = "42P05";
    pub(crate) const TOO_MANY_CONNECTIONS: &str = "53300";
    pub(crate) const LIMIT: &str = "54000";
    pub(crate) const FIXED_SETTING: &str = "55P02";
    pub(crate) const CANCELLED: &str = "57014";
    pub(crate) const SHUTDOWN: &str = "57P01";
    pub(crate) const STORAGE: &str = "58030";
    pub(crate) const INTERNAL: &str = "XX000";
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct PgError {
    pub(super) code: &'static str,
    pub(super) message: String,
    pub(super) hint: Option<String>,
    /// The character of the client's text that is at fault, from 1.
    pub(super) position: Option<usize>,
    /// The PostgreSQL function that raises it, where drivers go by that.
    pub(super) routine: Option<&'static str>,
    /// Whether the connection ends.
    pub(super) is_fatal: bool,
}

impl PgError {
    pub(super) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            hint: None,
            position: None,
            routine: None,
            is_fatal: false,
        }
    }

    pub(super) fn fatal(code: &'static str, message: impl Into<String>) -> Self {
        Self { is_fatal: true, ..Self::new(code, message) }
    }

    pub(super) fn unsupported(what: impl Display) -> Self {
        Self::new(code::UNSUPPORTED, format!("{what} is not supported"))
    }

    pub(super) fn protocol(cause: impl Display) -> Self {
        Self::fatal(code::PROTOCOL_VIOLATION, format!("the client broke the protocol: {cause}"))
    }

    pub(super) fn lost(cause: impl Display) -> Self {
        Self::fatal(code::CONNECTION_FAILURE, format!("the connection was lost: {cause}"))
    }

    pub(super) fn shutdown() -> Self {
        Self::fatal(code::SHUTDOWN, "the server is shutting down")
    }

    pub(super) fn not_utf8() -> Self {
        Self::new(code::BAD_ENCODING, "the text is not UTF-8")
    }

    /// The same error, with where it arose before its message.
    pub(super) fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// The fields of an `ErrorResponse` or `NoticeResponse`.
    pub(super) fn fields(&self, severity: &str) -> Vec<(u8, String)> {
        let fields = [
            (b'S', Some(severity.to_owned())),
            (b'V', Some(severity.to_owned())),
            (b'C', Some(self.code.to_owned())),
            (b'M', Some(self.message.clone())),
            (b'H', self.hint.clone()),
            (b'P', self.position.map(|position| position.to_string())),
            (b'R', self.routine.map(str::to_owned)),
        ];
        fields.into_iter().filter_map(|(tag, text)| Some((tag, terminable(&text?)))).collect()
    }
}

/// Text that can end in a zero byte. One inside it would start another field.
pub(super) fn terminable(text: &str) -> String {
    text.replace('\0', "\\0")
}

impl From<SqlError> for PgError {
    fn from(error: SqlError) -> Self {
        let mut causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        let own = causes.find_map(|cause| cause.downcast_ref::<Self>()).cloned();
        own.unwrap_or_else(|| Self {
            hint: error.hint().map(str::to_owned),
            ..Self::new(error.sqlstate(), error.message())
        })
    }
}

impl From<DataFusionError> for PgError {
    fn from(error: DataFusionError) -> Self {
        SqlError::from(error).into()
    }
}

impl From<ArrowError> for PgError {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<io::Error> for PgError {
    fn from(error: io::Error) -> Self {
        Self::new(code::STORAGE, error.to_string())
    }
}

/// It comes out of the engine unchanged.
impl From<PgError> for DataFusionError {
    fn from(error: PgError) -> Self {
        Self::External(Box::new(error))
    }
}
