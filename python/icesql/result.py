"""What a statement gave."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _arrow, _display
from ._native import Rows
from .errors import InterfaceError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

SHOWN_ROWS = 20


class Result:
    """The rows of a query, or what another statement did.

    A query runs as its rows are read, on the snapshots that were current when it was given. The `to_` methods and
    `fetchall` keep the rows, so they can be called again. Streaming keeps none.
    """

    def __init__(self, outcome: Rows | int | bytes | str, progress: _display.ProgressBar) -> None:
        self.rowcount = outcome if isinstance(outcome, int) else -1
        """How many rows were inserted, updated, deleted, merged or copied, or else -1."""
        self.message = outcome if isinstance(outcome, str) else None
        """What a statement without rows or a count did."""
        self.data = outcome if isinstance(outcome, bytes) else None
        """The file that `COPY ... TO STDOUT` gave."""
        self._rows = outcome if isinstance(outcome, Rows) else None
        self._progress = progress
        self._kept: deque[pyarrow.RecordBatch] = deque()
        self._has_ended = False
        self._was_streamed = False

    @property
    def has_rows(self) -> bool:
        """Whether the statement is of a kind that gives rows."""
        return self._rows is not None

    @property
    def schema(self) -> pyarrow.Schema:
        return self._source().schema

    def to_arrow(self) -> pyarrow.Table:
        import pyarrow

        self._keep(None)
        return pyarrow.Table.from_batches(self._kept, self.schema)

    def to_pandas(self) -> pandas.DataFrame:
        return _arrow.to_pandas(self.to_arrow())

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(polars.from_arrow(self.to_arrow(), rechunk=False))

    def fetchall(self) -> list[tuple[Any, ...]]:
        return _arrow.tuples(self.to_arrow())

    def to_reader(self) -> pyarrow.RecordBatchReader:
        """Streams the rows, a batch at a time."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_batches(self.schema, self._batches())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Streams the rows as tuples."""
        return (row for batch in self._batches() for row in _arrow.tuples(batch))

    def _source(self) -> Rows:
        if self._rows is None:
            raise InterfaceError("the statement gives no rows")
        return self._rows

    def _check_whole(self) -> None:
        if self._was_streamed:
            raise InterfaceError("the rows have been streamed; run the query again, or call to_arrow first")

    def _keep(self, wanted: int | None) -> None:
        """Reads until this many rows are kept, or all."""
        self._check_whole()
        rows = self._source()
        with self._progress.running():
            try:
                while not self._has_ended and (wanted is None or sum(map(len, self._kept)) < wanted):
                    batch = rows.next_batch()
                    self._has_ended = batch is None
                    if batch is not None:
                        self._kept.append(batch)
            except KeyboardInterrupt:
                # It may have come between reading a batch and keeping it.
                self._was_streamed = True
                raise

    def _batches(self) -> Iterator[pyarrow.RecordBatch]:
        # Nothing happens before the first batch is asked for, since some libraries open a stream only for its schema.
        self._check_whole()
        if self._has_ended:
            yield from self._kept
            return
        rows, self._was_streamed = self._source(), True
        while self._kept:
            yield self._kept.popleft()
        while (batch := rows.next_batch()) is not None:
            yield batch

    def _head(self) -> tuple[list[str], list[tuple[Any, ...]], bool]:
        import pyarrow

        self._keep(SHOWN_ROWS + 1)
        table = pyarrow.Table.from_batches(self._kept, self.schema)
        return table.column_names, _arrow.tuples(table.slice(0, SHOWN_ROWS)), len(table) > SHOWN_ROWS

    def __repr__(self) -> str:
        if self._was_streamed:
            return "<rows that have been read>"
        if self.has_rows:
            return _display.as_text(*self._head())
        if self.data is not None:
            return f"<{len(self.data):,} bytes>"
        return self.message or f"{self.rowcount:,} row{'' if self.rowcount == 1 else 's'} affected"

    def _repr_html_(self) -> str | None:
        return _display.as_html(*self._head()) if self.has_rows and not self._was_streamed else None
