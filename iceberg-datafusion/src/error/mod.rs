//! Makes DataFusion's errors, with a place in the statement, a hint and a kind.

mod kind;

use std::error::Error;

use datafusion::common::Diagnostic;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Span;

pub(crate) use self::kind::Classified;
pub use self::kind::ErrorKind;

/// Carries an error of the table format through DataFusion.
pub(crate) fn external(error: iceberg_core::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The error from the table format, a catalog or storage that lies under `error`, if any.
pub(crate) fn iceberg_error<'a>(
    error: &'a (dyn Error + 'static),
) -> Option<&'a iceberg_core::Error> {
    std::iter::successors(Some(error), |&error| error.source())
        .find_map(|error| error.downcast_ref())
}

/// An error about the part of the statement at `span`.
pub(crate) fn error_at(span: Span, message: impl Into<String>) -> DataFusionError {
    hinted(span, message, None)
}

/// An error about the part of the statement at `span`, with advice.
pub(crate) fn hinted(
    span: Span,
    message: impl Into<String>,
    hint: Option<String>,
) -> DataFusionError {
    let message = message.into();
    let mut diagnostic =
        Diagnostic::new_error(&message, datafusion::common::Span::try_from_sqlparser_span(span));
    if let Some(hint) = hint {
        diagnostic.add_help(hint, None);
    }
    DataFusionError::Plan(message).with_diagnostic(diagnostic)
}

/// Blames the part of the statement at `span` for `error`, unless a more exact place is known.
pub(crate) fn locate(error: DataFusionError, span: Span) -> DataFusionError {
    error.with_diagnostic(Diagnostic::new_error(
        "",
        datafusion::common::Span::try_from_sqlparser_span(span),
    ))
}

/// Whether another writer's commit made a statement fail, with nothing changed.
pub(crate) fn is_conflict(error: &DataFusionError) -> bool {
    matches!(iceberg_error(error), Some(iceberg_core::Error::Conflict(_)))
}
