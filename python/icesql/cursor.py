"""The cursor of DB-API 2.0."""

from __future__ import annotations

import datetime
import decimal
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from ._arrow import Parameters
from .errors import InterfaceError

if TYPE_CHECKING:
    import pyarrow

    from .connection import Connection

Row = tuple[Any, ...]
Column = tuple[str, Any, None, None, int | None, int | None, bool]

# The first group has no string, comment or other statement in it.
_PLAIN_INSERT = re.compile(
    r'(\s*INSERT\s+INTO\s[\w\s."`,()]+?)\bVALUES\s*\((?:\s*\?\s*,)*\s*\?\s*\)[\s;]*', re.IGNORECASE
)
_PLAIN_TYPES = {bool, int, float, str, bytes, decimal.Decimal, datetime.date, datetime.time, datetime.datetime}
_BATCH = "executemany_rows"


class Cursor:
    """Its first change opens a transaction, which `Connection.commit` ends, unless the connection has `autocommit`."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self.rowcount = -1
        self.description: list[Column] | None = None
        self._rows: Iterator[Row] | None = None
        self._is_closed = False

    def execute(self, sql: str, parameters: Parameters | None = None) -> Cursor:
        self._reset()
        result = self.connection._run(sql, parameters, begins=not self.connection.autocommit)
        self.rowcount = result.rowcount
        if result.has_rows:
            self.description = [_describe(field) for field in result.schema]
            rows = iter(result)
            # So that a query that fails at once does so here.
            self._rows = itertools.chain(list(itertools.islice(rows, 1)), rows)
        return self

    def executemany(self, sql: str, parameters: Iterable[Parameters]) -> Cursor:
        """Runs a statement for each set of parameters, all or none. A plain `INSERT` takes them all in one go."""
        self._reset()
        connection, sets = self.connection, list(parameters)
        insert = _PLAIN_INSERT.fullmatch(sql)
        table = _as_table(sets, sql.count("?")) if insert else None
        if insert and table is not None:
            connection.register(_BATCH, table)
            try:
                return self.execute(f"{insert[1]} SELECT * FROM {_BATCH}")
            finally:
                connection.unregister(_BATCH)
        with connection.transaction() if connection.autocommit and not connection.in_transaction else nullcontext():
            counts = [self.execute(sql, values).rowcount for values in sets]
        self.rowcount = max(sum(counts), -1)
        return self

    def fetchone(self) -> Row | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(itertools.islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        return list(self)

    def __iter__(self) -> Iterator[Row]:
        return self

    def __next__(self) -> Row:
        if self._rows is None:
            raise InterfaceError("the cursor has no rows to fetch")
        try:
            return next(self._rows)
        except StopIteration:
            raise
        except BaseException:
            # The next fetch must not pass for the end of the rows.
            self._rows = None
            raise

    def setinputsizes(self, sizes: object) -> None:
        """Values need no sizes."""

    def setoutputsize(self, size: object, column: object = None) -> None:
        """Values are always fetched whole."""

    def close(self) -> None:
        self._rows, self._is_closed = None, True

    def _reset(self) -> None:
        if self._is_closed:
            raise InterfaceError("the cursor is closed")
        self.rowcount, self.description, self._rows = -1, None, None

    def __enter__(self) -> Cursor:  # noqa: PYI034 (Self needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _describe(field: pyarrow.Field) -> Column:
    precision, scale = getattr(field.type, "precision", None), getattr(field.type, "scale", None)
    return field.name, field.type, None, None, precision, scale, field.nullable


def _as_table(rows: Sequence[Parameters], width: int) -> pyarrow.Table | None:
    """The rows as columns, unless one type for a whole column could change a value."""
    import pyarrow

    if not rows or not all(isinstance(row, tuple | list) and len(row) == width for row in rows):
        return None
    columns = list(zip(*rows))
    for column in columns:
        kinds = {(type(value), getattr(value, "tzinfo", None) is None) for value in column if value is not None}
        if len(kinds) > 1 or any(kind not in _PLAIN_TYPES for kind, _ in kinds):
            return None
    try:
        return pyarrow.table({str(at): pyarrow.array(column) for at, column in enumerate(columns)})
    except (pyarrow.ArrowException, OverflowError, TypeError, ValueError):
        return None
