"""The exceptions: those of DB-API 2.0, and under them the kinds that a program may act on."""


class Warning(Exception):
    """DB-API asks for it. Nothing raises it."""


class Error(Exception):
    """The base of all of icesql's errors."""

    sqlstate: str | None = None
    """PostgreSQL's code for it."""
    hint: str | None = None
    retryable: bool = False
    """Whether nothing was changed, and running the statement, or all of its transaction, again may succeed."""


class InterfaceError(Error):
    """A connection, cursor or result was used in a way that it cannot be."""


class DatabaseError(Error):
    """A statement failed."""


class DataError(DatabaseError):
    """A value cannot be computed, converted or stored."""


class IntegrityError(DatabaseError):
    """A required column has no value, or something depends on what was to be dropped."""


class InternalError(DatabaseError):
    """A fault in icesql."""


class NotSupportedError(DatabaseError):
    """The statement is valid, but icesql cannot carry it out."""


class ProgrammingError(DatabaseError):
    """The statement makes no sense for its tables, types or parameters."""


class ParseError(ProgrammingError):
    """The text is not a statement."""


class NotFoundError(ProgrammingError):
    """No table, namespace, column, function or snapshot has the name."""


class AlreadyExistsError(ProgrammingError):
    """The name is taken."""


class ReadOnlyError(ProgrammingError):
    """The connection, the transaction or the table takes no writes."""


class TransactionError(ProgrammingError):
    """The statement does not fit the state of the transaction."""


class OperationalError(DatabaseError):
    """The statement failed for a cause outside it."""


class ConflictError(OperationalError):
    """Another writer came first. Nothing was committed."""


class CommitUnknownError(OperationalError):
    """A commit may or may not have taken effect."""


class OutOfMemoryError(OperationalError):
    """The memory limit, or the room for spilling, was reached."""


class CatalogError(OperationalError):
    """A catalog refused a request, or could not be reached."""


class StorageError(OperationalError):
    """A file could not be read or written, or does not hold what it should."""


# By the start of a SQLSTATE. The first that fits counts.
_CLASSES: list[tuple[tuple[str, ...], type[DatabaseError]]] = [
    (("42601",), ParseError),
    (("42P01", "3F000", "42703", "42883", "42704"), NotFoundError),
    (("42710",), AlreadyExistsError),
    (("42",), ProgrammingError),
    (("0A",), NotSupportedError),
    (("22",), DataError),
    (("23", "2B"), IntegrityError),
    (("25006",), ReadOnlyError),
    (("25",), TransactionError),
    (("40001",), ConflictError),
    (("40003",), CommitUnknownError),
    (("53",), OutOfMemoryError),
    (("08",), CatalogError),
    (("58", "XX001"), StorageError),
]


def _of(sqlstate: str, message: str, hint: str | None, retryable: bool) -> DatabaseError:
    kind = next((kind for starts, kind in _CLASSES if sqlstate.startswith(starts)), InternalError)
    error = kind(f"{message}\nhint: {hint}" if hint else message)
    error.sqlstate, error.hint, error.retryable = sqlstate, hint, retryable
    return error
