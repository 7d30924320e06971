"""What an engine answered, in one form for both engines, and whether two answers are the same."""

import ctypes
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

from . import datatypes as t
from .tree import Node, Query, type_of, walk, width

Row = tuple[object, ...]

TOLERANCE = 1e-9

_TIME = re.compile(r"(\d{4}-\d\d-\d\dT)?(\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)?")


@dataclass(frozen=True)
class Answer:
    rows: tuple[Row, ...] = ()
    """A query's result, or the table after a change."""
    changed: int | None = None
    error: str | None = None

    def lines(self) -> list[str]:
        if self.error is not None:
            return self.error.splitlines()
        lines = [" | ".join(map(_show, row)) for row in self.rows] or ["(no rows)"]
        return lines if self.changed is None else [f"({self.changed} changed)", *lines]


def _show(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_show, value))}]"
    if isinstance(value, bytes):
        return value.decode()
    return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)


def canonical(value: object) -> object:
    """A hashable value that equals another just when SQL takes them for the same, whatever their number types."""
    if isinstance(value, bool):
        # Python's True equals 1.
        return b"true" if value else b"false"
    if isinstance(value, float):
        return Decimal(repr(value)) if math.isfinite(value) else "NaN" if math.isnan(value) else str(value)
    if isinstance(value, datetime):
        return (value.astimezone(timezone.utc) if value.tzinfo else value).isoformat(timespec="microseconds")
    if isinstance(value, time):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, date | UUID):
        return str(value)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, dict):
        return tuple((key, canonical(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(canonical, value))
    if isinstance(value, str) and (match := _TIME.fullmatch(value)):
        day, clock, fraction, offset = match.groups("")
        # DuckDB's client gives no nanoseconds.
        text = f"{day}{clock}.{fraction:0<6.6}{offset.replace('Z', '+00:00')}"
        return canonical(datetime.fromisoformat(text)) if day and offset else text
    return value


def parse_row(line: str) -> Row:
    """One line of `--format jsonl`."""
    return tuple(map(canonical, json.loads(line, parse_float=Decimal).values()))


def same(statement: Node, first: Answer, second: Answer) -> bool:
    """Whether the rows are the same, and in the same order as far as the statement's ORDER BY fixes it."""
    if first.error is not None or second.error is not None or first.changed != second.changed:
        return False
    if Counter(first.rows) != Counter(second.rows):
        approximate = any(type_of(node) is t.APPROXIMATE for node in walk(statement))
        if not _all_match(first.rows, second.rows, _close if approximate else _same_float):
            return False
    if not isinstance(statement, Query):
        return True
    positions = range(width(statement)) if statement.total_order else statement.positions
    return _project(first.rows, positions) == _project(second.rows, positions)


def _project(rows: Iterable[Row], positions: Sequence[int]) -> list[Row]:
    return [tuple(row[position] for position in positions) for row in rows]


def _all_match(first: Sequence[Row], second: Sequence[Row], test: Callable[[object, object], bool]) -> bool:
    left = list((Counter(first) - Counter(second)).elements())
    right = list((Counter(second) - Counter(first)).elements())
    for row in left:
        match = next((other for other in right if len(row) == len(other) and all(map(test, row, other))), None)
        if match is None:
            return False
        right.remove(match)
    return not right


def _same_float(first: object, second: object) -> bool:
    """DuckDB's client widens a FLOAT to 40100.0625, which icesql prints in the fewest digits: 40100.062."""
    if isinstance(first, Decimal) and isinstance(second, Decimal) and first != second:
        short, long = sorted((first, second), key=lambda value: len(value.as_tuple().digits))
        return len(short.as_tuple().digits) >= 7 and ctypes.c_float(float(short)).value == float(long)
    return first == second


def _close(first: object, second: object) -> bool:
    if isinstance(first, Decimal) and isinstance(second, Decimal):
        return math.isclose(first, second, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return first == second
