"""Python's values and frames as Arrow's, and back.

pyarrow is imported on first use, here and elsewhere, so that the `icesql` command starts without it.
"""

from __future__ import annotations

import decimal
import sys
import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .errors import DataError, ProgrammingError

if TYPE_CHECKING:
    import pandas
    import pyarrow

Parameters = Mapping[str, Any] | Sequence[Any]


def parameter_batch(parameters: Parameters) -> pyarrow.RecordBatch | None:
    """One row, with a column for each parameter."""
    import pyarrow

    if isinstance(parameters, str | bytes) or not isinstance(parameters, Mapping | Sequence):
        raise ProgrammingError(f"parameters must be a mapping or a sequence, not {type(parameters).__name__}")
    pairs = parameters.items() if isinstance(parameters, Mapping) else enumerate(parameters, 1)
    columns = {}
    for name, value in pairs:
        try:
            columns[str(name)] = _array(value)
        except (pyarrow.ArrowException, OverflowError, TypeError, ValueError) as cause:
            raise DataError(f"parameter {name} has no SQL type: {cause}") from None
    return pyarrow.record_batch(columns) if columns else None


def _array(value: Any) -> pyarrow.Array:
    import pyarrow

    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return pyarrow.nulls(1)
    if isinstance(value, uuid.UUID):
        return pyarrow.array([value.bytes], pyarrow.binary(16))
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return pyarrow.array([decimal.Decimal(value)])
    if pandas and isinstance(value, pandas.Timestamp) and value.nanosecond:
        return pyarrow.array([value.value], pyarrow.timestamp("ns", value.tz and "UTC"))
    if isinstance(value, decimal.Decimal) and not value.is_finite():
        raise ValueError(f"a decimal cannot be {value}")
    numpy = sys.modules.get("numpy")
    return pyarrow.array(numpy.array([value]) if numpy and isinstance(value, numpy.datetime64) else [value])


def stream_of(data: object) -> object:
    """Something with `__arrow_c_stream__` that holds the rows of `data`."""
    import pyarrow

    pandas = sys.modules.get("pandas")
    is_frame = pandas and isinstance(data, pandas.DataFrame)
    if not is_frame and not hasattr(data, "__arrow_c_stream__"):
        advice = "; collect it first" if hasattr(data, "collect") else ""
        raise ProgrammingError(f"expected a data frame or an Arrow stream, not {type(data).__name__}{advice}")
    try:
        # pyarrow mends what some libraries export, such as the columns of Polars that hold only nulls.
        rows = _from_pandas(data).to_reader() if is_frame else pyarrow.RecordBatchReader.from_stream(data)
    except (pyarrow.ArrowException, OverflowError, ValueError) as cause:
        raise DataError(f"this {type(data).__name__} cannot be read as a table: {cause}") from None
    for field in rows.schema:
        if getattr(field.type, "extension_name", None) == "pandas.period":
            raise DataError(
                f"column {field.name} holds periods, which have no SQL type; convert it with to_timestamp()"
            )
    return rows


def _from_pandas(frame: pandas.DataFrame) -> pyarrow.Table:
    import pyarrow

    # An index without a name only numbers the rows.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    levels = {name: frame.index.get_level_values(name) for name in named}
    table = pyarrow.Table.from_pandas(frame, preserve_index=False)
    for name, values in levels.items():
        table = table.append_column(str(name), pyarrow.array(values))
    return table


def to_pandas(table: pyarrow.Table) -> pandas.DataFrame:
    """pyarrow's own conversion, except where that turns integers into floats to make room for nulls."""
    import pandas
    import pyarrow

    def series(column: pyarrow.ChunkedArray) -> pandas.Series:
        if pyarrow.types.is_nested(column.type):
            return pandas.Series(column.to_pylist(maps_as_pydicts="strict"), dtype=object)
        if pyarrow.types.is_integer(column.type) and column.null_count:
            nullable = pandas.api.types.pandas_dtype(str(column.type).title().replace("Ui", "UI"))
            return column.to_pandas(types_mapper={column.type: nullable}.get)
        return column.to_pandas()

    frame = pandas.DataFrame(dict(enumerate(map(series, table.columns))), copy=False)
    frame.columns = table.column_names
    return frame


def tuples(batch: pyarrow.RecordBatch | pyarrow.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist(maps_as_pydicts="strict") for column in batch.columns)))
