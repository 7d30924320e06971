"""The generator's types, each with a small domain so that joins match.

Extreme values have types of their own, which take part in no arithmetic that could overflow. Whether such an
error is raised depends on the plan, so the statement would have no single right answer.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple


class Declaration(NamedTuple):
    icesql: str
    duckdb: str


@dataclass(frozen=True, eq=False, repr=False)
class Type:
    declarations: tuple[Declaration, ...]
    names: tuple[str, ...]
    """Column names. A name has the same type in every table, for USING and NATURAL."""
    values: tuple[str, ...]
    transforms: tuple[str, ...] = ()
    """Partition transforms, with `{}` for the column."""
    respell: tuple[tuple[str, str], ...] = ()
    """Patterns and replacements that turn a literal into DuckDB's."""

    def duckdb_literal(self, text: str) -> str:
        for pattern, replacement in self.respell:
            text = re.sub(pattern, replacement, text)
        return text

    def __repr__(self) -> str:
        return self.declarations[0].icesql


def _same(*names: str) -> tuple[Declaration, ...]:
    return tuple(Declaration(name, name) for name in names)


def _typed(keyword: str, *texts: str) -> tuple[str, ...]:
    return tuple(f"{keyword} '{text}'" for text in texts)


_HASHED = ("{}", "bucket(3, {})")
_TRUNCATED = (*_HASHED, "truncate(2, {})")
_DATED = (*_HASHED, "year({})", "month({})", "day({})")
_TIMED = (*_DATED, "hour({})")
_BYTES = ((r"X'(\w*)'", r"unhex('\1')"),)

BOOLEAN = Type(_same("BOOLEAN"), ("flag", "ok"), ("true", "false"), ("{}",))
INT = Type(_same("INT", "BIGINT"), ("k", "n", "v"), ("1", "0", "2", "3", "-1", "1", "2", "4", "-3", "7"), _TRUNCATED)
WIDE_INT = Type(_same("INT"), ("wide",), ("1", "0", "-1", "2147483647", "-2147483647", "16777217", "2"), _TRUNCATED)
WIDE_BIGINT = Type(
    _same("BIGINT"),
    ("big",),
    ("1", "0", "-1", "2147483648", "9007199254740993", "9007199254740992", "9223372036854775807")
    + ("-9223372036854775807",),
    _TRUNCATED,
)
DECIMAL = Type(
    _same("DECIMAL(9, 2)", "DECIMAL(12, 2)", "DECIMAL(20, 3)"),
    ("price", "fee"),
    ("1.00", "0.00", "2.50", "-2.50", "0.05", "1.25", "99.99", "-0.75", "2.00"),
    _TRUNCATED,
)
WIDE_DECIMAL = Type(
    _same("DECIMAL(38, 10)"),
    ("huge",),
    ("1.0", "0.0", "0.0000000001", "-2.5", "12345678901234567890.123456789", "-12345678901234567890.123456788"),
    _HASHED,
)
# Sums and products of these are exact, so they do not depend on the order of the rows.
DOUBLE = Type(
    _same("DOUBLE", "FLOAT"),
    ("x", "y"),
    ("1e0", "0e0", "-0e0", "2.5e0", "-1.5e0", "0.25e0", "2e0", "3e0", "1e0", "-2.5e0", "0.5e0", "100e0")
    + tuple(f"CAST('{text}' AS DOUBLE)" for text in ("NaN", "Infinity", "-Infinity")),
)
STRING = Type(
    (Declaration("STRING", "VARCHAR"),),
    ("s", "tag"),
    ("'a'", "''", "'b'", "'ab'", "'A'", "'a'", "'b '", "'é日'", "'a%'", "'10'", "'-3'")
    + ("'abcdefghijklmnopq'", "'abcdefghijklmnopz'"),
    _TRUNCATED,
)
DATE = Type(
    _same("DATE"),
    ("d", "due"),
    _typed("DATE", "2024-03-31", "2024-03-30", "2024-02-29", "2024-10-27", "2023-12-31", "2024-01-01", "1969-12-31"),
    _DATED,
)
WIDE_DATE = Type(
    _same("DATE"),
    ("far",),
    _typed("DATE", "2024-03-31", "0001-01-01", "9999-12-31", "1582-10-10", "1970-01-01"),
    _DATED,
)
TIME = Type(_same("TIME"), ("tod",), _typed("TIME", "12:00:00", "00:00:00", "23:59:59.999999", "08:30:15.5"), _HASHED)
TIMESTAMP = Type(
    _same("TIMESTAMP"),
    ("ts", "ended"),
    _typed("TIMESTAMP", "2024-03-31 00:00:00", "2024-03-30 23:30:00", "2024-03-31 12:14:34", "2024-02-29 08:00:00.25")
    + _typed("TIMESTAMP", "2024-10-27 00:30:00", "2023-12-31 23:59:59.999999", "1969-12-31 23:59:59.5"),
    _TIMED,
)
TIMESTAMPTZ = Type(
    _same("TIMESTAMPTZ"),
    ("inst", "seen"),
    _typed("TIMESTAMPTZ", "2024-03-31 00:00:00+00:00", "2024-03-30 23:30:00+00:00", "2024-03-31 03:00:00+02:00")
    + _typed("TIMESTAMPTZ", "2024-10-27 00:30:00+00:00", "2024-10-27 01:30:00+00:00", "2024-01-01 02:00:00.25+00:00")
    + _typed("TIMESTAMPTZ", "1969-12-31 23:59:59.5+00:00"),
    _TIMED,
)
TIMESTAMP_NS = Type(
    _same("TIMESTAMP_NS"),
    ("nanos",),
    tuple(
        f"CAST('{text}' AS TIMESTAMP_NS)"
        for text in ("2024-03-31 00:00:00", "2024-03-31 00:00:00.000000001", "2023-12-31 23:59:59.999999499")
    ),
    _TIMED,
)
TIMESTAMPTZ_NS = Type(
    _same("TIMESTAMPTZ_NS"),
    ("tick",),
    tuple(
        f"CAST('{text}+00:00' AS TIMESTAMPTZ_NS)"
        for text in ("2024-03-31 00:00:00", "2024-03-31 00:00:00.000000001", "2023-12-31 23:59:59.999999499")
    ),
    _TIMED,
)
UUID = Type(
    _same("UUID"),
    ("uid",),
    tuple(f"CAST('{first}9c3e09-677c-4bbd-a479-3f349cb785e7' AS UUID)" for first in ("00", "7f", "80", "ff")),
    _HASHED,
)
BINARY = Type(
    (Declaration("BINARY", "BLOB"),), ("bin",), ("X'61'", "X''", "X'00'", "X'ff00'", "X'6162'"), _TRUNCATED, _BYTES
)
FIXED = Type(
    (Declaration("FIXED(2)", "BLOB"),), ("code",), ("X'6162'", "X'0000'", "X'ff00'", "X'00ff'"), _HASHED, _BYTES
)
LIST = Type(
    (Declaration("ARRAY<INT>", "INT[]"),),
    ("items",),
    ("[1]", "[1, 2]", "[2, 1, 2]", "[1, NULL]", "[0, 3]", "CAST([] AS INT[])"),
)
STRUCT = Type(
    (Declaration("STRUCT<k: INT, s: STRING>", "STRUCT(k INT, s VARCHAR)"),),
    ("rec",),
    tuple(
        f"named_struct('k', {k}, 's', {s})"
        for k, s in (("1", "'a'"), ("2", "'a'"), ("1", "CAST(NULL AS TEXT)"), ("CAST(NULL AS INT)", "'b'"), ("0", "''"))
    ),
    respell=((r"named_struct\('k', (.*), 's', ", r"struct_pack(k := \1, s := "),),
)
MAP = Type(
    (Declaration("MAP<STRING, INT>", "MAP(VARCHAR, INT)"),),
    ("attrs",),
    ("MAP {'a': 1}", "MAP {'a': 2, 'b': 1}", "MAP {'b': 3, 'ab': NULL}"),
)
INTERVAL = Type(
    _same("INTERVAL"), (), _typed("INTERVAL", "1 day", "36 hours", "24 hours", "-90 minutes", "0 seconds", "30 days")
)
APPROXIMATE = Type(_same("DOUBLE"), (), ("1e0",))
"""A float whose last digits depend on the engine. It is compared with a tolerance, and never sorted or grouped."""

NUMBERS = (INT, WIDE_INT, WIDE_BIGINT, DECIMAL, WIDE_DECIMAL, DOUBLE)
TIMES = (DATE, TIMESTAMP, TIMESTAMPTZ)
COMMON = (INT, INT, INT, STRING, STRING, BOOLEAN, DECIMAL, DOUBLE, *TIMES)
NESTED = (LIST, STRUCT, MAP)
VERSION_3 = (TIMESTAMP_NS, TIMESTAMPTZ_NS)
STORED = (*NUMBERS, *TIMES, *NESTED, *VERSION_3, BOOLEAN, STRING, WIDE_DATE, TIME, UUID, BINARY, FIXED)
ZONES = ("UTC", "Europe/Oslo", "America/Los_Angeles", "Asia/Kolkata")
