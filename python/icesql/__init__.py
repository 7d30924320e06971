"""Apache Iceberg tables in SQL.

>>> db = icesql.connect("warehouse")
>>> db.register("fresh", frame)
>>> db.sql("CREATE TABLE trips AS SELECT * FROM fresh")
>>> db.sql("SELECT * FROM trips WHERE id >= $low", {"low": 1}).to_pandas()

The module is also a driver of DB-API 2.0.
"""

from ._native import __version__
from .connection import Connection, connect
from .cursor import Cursor
from .dbapi import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
    apilevel,
    paramstyle,
    threadsafety,
)
from .errors import (
    AlreadyExistsError,
    CatalogError,
    CommitUnknownError,
    ConflictError,
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotFoundError,
    NotSupportedError,
    OperationalError,
    OutOfMemoryError,
    ParseError,
    ProgrammingError,
    ReadOnlyError,
    StorageError,
    TransactionError,
    Warning,
)
from .result import Result

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "AlreadyExistsError",
    "Binary",
    "CatalogError",
    "CommitUnknownError",
    "ConflictError",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotFoundError",
    "NotSupportedError",
    "OperationalError",
    "OutOfMemoryError",
    "ParseError",
    "ProgrammingError",
    "ReadOnlyError",
    "Result",
    "StorageError",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "TransactionError",
    "Warning",
    "__version__",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]
