//! The kinds of error that a caller can tell apart.

use std::error::Error;
use std::fmt;

use datafusion::arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;

/// What kind of thing went wrong. A later release may give an error a more exact kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not a statement.
    Syntax,
    /// No table or view has the name.
    UndefinedTable,
    /// No namespace has the name.
    UndefinedNamespace,
    /// No column or field has the name.
    UndefinedColumn,
    /// No function or procedure has the name.
    UndefinedFunction,
    /// Something else does not exist, such as a catalog, a snapshot or a branch.
    UndefinedObject,
    /// A name is taken.
    DuplicateObject,
    /// The statement makes no sense for its tables, types or arguments.
    InvalidStatement,
    /// The statement cannot be described until a parameter has its value.
    UnboundParameter,
    /// The statement is valid, but cannot be carried out here.
    Unsupported,
    /// A divisor was zero.
    DivisionByZero,
    /// A number does not fit its type.
    OutOfRange,
    /// A value cannot be converted or used.
    InvalidValue,
    /// A required column has no value.
    NotNull,
    /// Other things depend on what was to be dropped or deleted.
    DependentObjects,
    /// The session, the transaction or the table takes no writes.
    ReadOnly,
    /// A server does not let its clients do this.
    PermissionDenied,
    /// The statement cannot be a part of the open transaction.
    InTransaction,
    /// The statement needs an open transaction.
    NoTransaction,
    /// The transaction has failed, and takes only `ROLLBACK`.
    TransactionFailed,
    /// Another writer came first. Nothing was committed.
    Conflict,
    /// A commit may or may not have taken effect.
    CommitUnknown,
    /// The change took effect, but files that it made needless remain.
    CleanUp,
    /// The memory limit, or the room for spilling, was reached.
    OutOfMemory,
    /// A catalog refused the request.
    Catalog,
    /// A catalog could not be reached.
    Unavailable,
    /// A file could not be read or written.
    Storage,
    /// A file does not hold what it should.
    Corrupt,
    /// A fault in icesql or in a library.
    Internal,
}

impl ErrorKind {
    /// The SQLSTATE code, as PostgreSQL uses it.
    pub fn sqlstate(self) -> &'static str {
        match self {
            Self::Syntax => "42601",
            Self::UndefinedTable => "42P01",
            Self::UndefinedNamespace => "3F000",
            Self::UndefinedColumn => "42703",
            Self::UndefinedFunction => "42883",
            Self::UndefinedObject => "42704",
            Self::DuplicateObject => "42710",
            Self::InvalidStatement => "42000",
            Self::UnboundParameter => "42P18",
            Self::Unsupported => "0A000",
            Self::DivisionByZero => "22012",
            Self::OutOfRange => "22003",
            Self::InvalidValue => "22000",
            Self::NotNull => "23502",
            Self::DependentObjects => "2BP01",
            Self::ReadOnly => "25006",
            Self::PermissionDenied => "42501",
            Self::InTransaction => "25001",
            Self::NoTransaction => "25P01",
            Self::TransactionFailed => "25P02",
            Self::Conflict => "40001",
            Self::CommitUnknown => "40003",
            Self::CleanUp => "58000",
            Self::OutOfMemory => "53200",
            Self::Catalog => "08004",
            Self::Unavailable => "08006",
            Self::Storage => "58030",
            Self::Corrupt => "XX001",
            Self::Internal => "XX000",
        }
    }

    /// Gives an error this kind.
    pub(crate) fn mark(self, error: DataFusionError) -> DataFusionError {
        DataFusionError::External(Box::new(Classified { kind: self, error }))
    }

    /// An error of this kind.
    pub(crate) fn error(self, message: impl Into<String>) -> DataFusionError {
        self.mark(DataFusionError::Plan(message.into()))
    }

    /// The kind of not finding a `what`, such as a `column`.
    pub(crate) fn undefined(what: &str) -> Self {
        match what {
            "table" | "view" => Self::UndefinedTable,
            "namespace" => Self::UndefinedNamespace,
            "column" | "field" => Self::UndefinedColumn,
            "function" | "procedure" => Self::UndefinedFunction,
            _ => Self::UndefinedObject,
        }
    }

    /// That of the outermost error in the chain that is more than a wrapper.
    pub(crate) fn of(error: &(dyn Error + 'static)) -> Self {
        let kind = |error: &(dyn Error + 'static)| {
            (error.downcast_ref::<Classified>().map(|marked| marked.kind))
                .or_else(|| error.downcast_ref().map(Self::of_iceberg))
                .or_else(|| error.downcast_ref().and_then(Self::of_datafusion))
                .or_else(|| error.downcast_ref().and_then(Self::of_arrow))
        };
        let mut chain = std::iter::successors(Some(error), |&error| error.source());
        chain.find_map(kind).unwrap_or(Self::Internal)
    }

    fn of_iceberg(error: &iceberg_core::Error) -> Self {
        use iceberg_core::Error as E;
        match error {
            E::Invalid(_) => Self::InvalidStatement,
            E::InvalidValue(_) => Self::InvalidValue,
            E::MissingValue { .. } => Self::NotNull,
            E::NoSuchVersion(_) => Self::UndefinedObject,
            E::NotEmpty(_) | E::SharedFiles(_) => Self::DependentObjects,
            E::InTransaction(_) => Self::InTransaction,
            E::Unsupported(_) => Self::Unsupported,
            E::NotFound { kind, .. } => Self::undefined(kind),
            E::AlreadyExists { .. } => Self::DuplicateObject,
            E::Corrupt { .. } => Self::Corrupt,
            E::Storage { .. } => Self::Storage,
            E::Catalog { .. } => Self::Catalog,
            E::Unavailable { .. } => Self::Unavailable,
            E::Conflict(_) => Self::Conflict,
            E::CommitUnknown(_) => Self::CommitUnknown,
            E::CleanUp { .. } => Self::CleanUp,
            E::ReadOnly(_) => Self::ReadOnly,
            E::Forbidden(_) => Self::PermissionDenied,
            E::Arrow(error) => Self::of_arrow(error).unwrap_or(Self::Internal),
            _ => Self::Internal,
        }
    }

    fn of_datafusion(error: &DataFusionError) -> Option<Self> {
        use DataFusionError as E;
        Some(match error {
            E::SQL(..) => Self::Syntax,
            // The parser's own errors all start so.
            E::Plan(message) if message.starts_with("syntax error") => Self::Syntax,
            E::SchemaError(error, _) if matches!(**error, SchemaError::FieldNotFound { .. }) => {
                Self::UndefinedColumn
            }
            E::Plan(_) | E::SchemaError(..) | E::Configuration(_) => Self::InvalidStatement,
            E::NotImplemented(_) => Self::Unsupported,
            E::Execution(message) if message.contains("overflow") => Self::OutOfRange,
            E::Execution(message) if message.starts_with("cannot read") => Self::Storage,
            E::Execution(message) if message.starts_with("Prepared statement") => {
                Self::UndefinedObject
            }
            E::Execution(_) => Self::InvalidValue,
            E::ResourcesExhausted(_) => Self::OutOfMemory,
            E::IoError(_) | E::ObjectStore(_) => Self::Storage,
            E::ParquetError(_) => Self::Corrupt,
            E::Internal(_) | E::ExecutionJoin(_) => Self::Internal,
            _ => return None,
        })
    }

    fn of_arrow(error: &ArrowError) -> Option<Self> {
        Some(match error {
            ArrowError::ExternalError(_) => return None,
            ArrowError::DivideByZero => Self::DivisionByZero,
            ArrowError::ArithmeticOverflow(_) => Self::OutOfRange,
            ArrowError::CastError(message) | ArrowError::InvalidArgumentError(message)
                if ["Can't cast value", "Overflowing on", "to store in a Decimal"]
                    .iter()
                    .any(|words| message.contains(words)) =>
            {
                Self::OutOfRange
            }
            ArrowError::NotYetImplemented(_) => Self::Unsupported,
            ArrowError::MemoryError(_) => Self::OutOfMemory,
            ArrowError::IoError(..) => Self::Storage,
            _ => Self::InvalidValue,
        })
    }
}

/// An error whose kind its type does not tell.
#[derive(Debug)]
pub(crate) struct Classified {
    kind: ErrorKind,
    pub(crate) error: DataFusionError,
}

impl fmt::Display for Classified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl Error for Classified {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.error)
    }
}
