"""A session on Iceberg catalogs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

from . import _arrow, _display
from ._native import Session
from .cursor import Cursor
from .errors import InterfaceError, NotFoundError, ProgrammingError, TransactionError
from .result import Result

Properties = Mapping[str, str | int | bool]


def connect(
    uri: str | os.PathLike[str] = "warehouse",
    properties: Properties | None = None,
    *,
    name: str = "local",
    read_only: bool = False,
    memory_limit: int | None = None,
    dialect: Literal["icesql", "spark", "trino"] = "icesql",
    autocommit: bool = False,
    progress: bool | None = None,
) -> Connection:
    """Opens the catalog at `uri`: a folder, `memory:`, or the URI of a SQL, REST, Hive or Glue catalog.

    `name` is the catalog's name in SQL. A SQL catalog keeps its tables under that name, so give the one that other
    engines use. `memory_limit` is in bytes. `autocommit` is about cursors only. A progress bar is shown in a notebook
    and on a terminal, unless `progress` says otherwise.
    """
    bar = _display.ProgressBar()
    shows_progress = _display.is_watched() if progress is None else progress
    connection = Connection(Session(read_only, memory_limit, dialect, bar if shows_progress else None), bar, autocommit)
    connection.attach(name, uri, properties)
    return connection


class Connection:
    """Made by `connect`. As a context manager it commits, unless there is an exception, and closes."""

    def __init__(self, session: Session, progress: _display.ProgressBar, autocommit: bool) -> None:
        self.autocommit = autocommit
        """Whether a cursor's changes are committed at once, rather than by `commit`."""
        self._open_session: Session | None = session
        self._progress = progress

    @property
    def _session(self) -> Session:
        if self._open_session is None:
            raise InterfaceError("the connection is closed")
        return self._open_session

    def sql(self, sql: str, parameters: _arrow.Parameters | None = None) -> Result:
        """Runs one or more statements, and gives the last one's result.

        A change is committed at once, unless a transaction is open. A mapping gives values to `$name`, and a sequence
        to `?` or to `$1`, `$2` and so on. A value is never read as SQL.
        """
        return self._run(sql, parameters, begins=False)

    def _run(self, sql: str, parameters: _arrow.Parameters | None, begins: bool) -> Result:
        values = None if parameters is None else _arrow.parameter_batch(parameters)
        statements, are_named = self._session.split(sql), isinstance(parameters, Mapping)
        if not statements:
            raise ProgrammingError("there is no statement to run")
        if len(statements) > 1 and values is not None and not are_named:
            raise ProgrammingError("several statements take only named parameters")
        result = None
        for statement in statements:
            # A query can be there to raise an error.
            for _ in result._batches() if result is not None and result.has_rows else ():
                pass
            with self._progress.running():
                result = Result(self._session.execute(statement, values, are_named, begins), self._progress)
        assert result is not None
        return result

    def register(self, name: str, data: object, *, stream: bool = False) -> None:
        """Makes a pandas or Polars frame, or anything that gives an Arrow stream, a table of this connection.

        Arrow's memory is shared, not copied. With `stream`, batches are read only as a statement needs them, so they
        need not fit in memory, and the table can be scanned once.
        """
        self._session.register(name, _arrow.stream_of(data), stream)

    def unregister(self, name: str) -> None:
        if not self._session.unregister(name):
            raise NotFoundError(f"no table is registered as {name}")

    def attach(self, name: str, uri: str | os.PathLike[str], properties: Properties | None = None) -> None:
        """Adds another catalog. Nothing is contacted until a statement uses it."""
        items = (properties or {}).items()
        texts = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in items}
        self._session.attach(name, os.fspath(uri), texts)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Commits the statements of the block together, or none of them if it raises."""
        if self.in_transaction:
            raise TransactionError("a transaction is open already, and they do not nest")
        self.sql("BEGIN")
        try:
            yield self
        except BaseException:
            self.rollback()
            raise
        self.commit()

    @property
    def in_transaction(self) -> bool:
        return self._session.in_transaction

    def commit(self) -> None:
        """Commits the open transaction, if any. If that raises, the transaction is over."""
        if self.in_transaction:
            try:
                self.sql("COMMIT")
            finally:
                self.rollback()

    def rollback(self) -> None:
        if self.in_transaction:
            self.sql("ROLLBACK")

    def cursor(self) -> Cursor:
        return Cursor(self)

    def close(self) -> None:
        """Rolls back the open transaction, if any."""
        if self._open_session is not None:
            self.rollback()
            self._open_session = None

    def __enter__(self) -> Connection:  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        try:
            if exception_type is None and self._open_session is not None:
                self.commit()
        finally:
            self.close()
