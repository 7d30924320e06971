"""The constants, constructors and type objects that DB-API 2.0 asks of a module."""

import datetime

apilevel = "2.0"
threadsafety = 1
paramstyle = "qmark"

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    return TimestampFromTicks(ticks).time()


class _TypeGroup:
    """Equals the type codes in `Cursor.description`, which are Arrow's types, whose names start with one of these."""

    def __init__(self, *starts: str) -> None:
        self._starts = starts

    def __eq__(self, other: object) -> bool:
        return other is self or str(other).startswith(self._starts)

    def __hash__(self) -> int:
        return hash(self._starts)


STRING = _TypeGroup("string", "large_string")
BINARY = _TypeGroup("binary", "large_binary", "fixed_size_binary")
NUMBER = _TypeGroup("int8", "int16", "int32", "int64", "uint", "halffloat", "float", "double", "decimal")
DATETIME = _TypeGroup("date", "time")
ROWID = _TypeGroup()
