"""Values of each of Iceberg's types, as Python has them."""

from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

SCALARS = {
    "BOOLEAN": [True, False],
    "INT": [0, -(2**31), 2**31 - 1],
    "BIGINT": [-(2**63), 2**63 - 1],
    "FLOAT": [1.5, -0.25, float("inf")],
    "DOUBLE": [0.1, 1e300, -5e-324, float("-inf")],
    "DECIMAL(38, 10)": [Decimal(it) for it in ["0", "-0.0000000001", "10000", "9" * 28 + "." + "9" * 10]],
    "STRING": ["", 'it\'s a \\ "text",\t{é}\r\n😀', "NULL", "\\N", "\\."],
    "BINARY": [b"", bytes(range(256))],
    "DATE": [date(1, 1, 2), date(1999, 12, 31), date(9999, 12, 30)],
    "TIME": [time(0, 0), time(23, 59, 59, 999999)],
    "TIMESTAMP_NTZ": [datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2026, 3, 8, 2, 30)],
    "TIMESTAMPTZ": [datetime(1900, 1, 1, tzinfo=timezone.utc), datetime(2026, 7, 1, 1, 2, 3, 400, timezone.utc)],
    "UUID": [UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")],
}

ARRAYS = {f"ARRAY<{name}>": [[*values, None], []] for name, values in SCALARS.items()}

JSON = {
    "STRUCT<a: INT, b: ARRAY<STRING>>": [{"a": 1, "b": ["x", None]}, {"a": None, "b": None}],
    "MAP<STRING, DOUBLE>": [{"k": 1.5, 'a"b': None}, {}],
    "ARRAY<ARRAY<INT>>": [[[1], [], None]],
    "ARRAY<STRUCT<a: INT>>": [[{"a": 1}]],
    "VARIANT": [{"a": [1, "two", None]}],
}


def create(kind: str) -> str:
    return f"CREATE TABLE t (id INT, v {kind}) TBLPROPERTIES ('format-version' = '3')"
