"""Scalar functions, operators and casts, with DuckDB's spelling where its meaning differs by design.

None of them fails on any value of its argument types.
"""

from dataclasses import dataclass

from . import datatypes as t
from .datatypes import Type

Argument = Type | tuple[str, ...]
"""An expression of a type, or one of some words."""

DUCKDB_MACROS = (
    # DuckDB divides decimals as floats. The factor keeps a tie from falling just short.
    "CREATE MACRO six_places(x) AS CAST(x * (1 + 1e-14) AS DECIMAL(18, 6))",
    # DuckDB also reads fractions, exponents and other bases as integers.
    r"CREATE MACRO try_int(s) AS TRY_CAST(regexp_extract(s, '^ *(-?\d+) *$', 1) AS INT)",
    # In an hour that the clocks repeat, DuckDB keeps the offset that it added days to. PostgreSQL takes the later.
    (
        "CREATE MACRO add_span(t, i) AS CASE WHEN hour(i) = 0 AND minute(i) = 0 AND i <> INTERVAL 0 DAY"
        " THEN CAST(CAST(t AS TIMESTAMP) + i AS TIMESTAMPTZ) ELSE t + i END"
    ),
)

DUCKDB_CASTS = {
    t.INT: "CAST({} AS BIGINT)",
    t.DECIMAL: "CAST({} AS DECIMAL(22, 10))",
    t.WIDE_DECIMAL: "CAST({} AS DECIMAL(38, 10))",
}
"""For results that DuckDB widens to 38 digits. Where those meet another decimal, it drops places to fit."""


@dataclass(frozen=True)
class Function:
    template: str
    arguments: tuple[Argument, ...]
    duckdb: str | None = None


def _f(template: str, *arguments: Argument, duckdb: str | None = None) -> Function:
    return Function(template, arguments, duckdb)


_SIGN = ("+", "-")
_SMALL = ("1", "2", "3")
_DIVISOR = ("2", "3", "-2", "5")
_ZONE = tuple(f"'{zone}'" for zone in t.ZONES)
_DATE_PART = ("year", "quarter", "month", "week", "day", "dow", "doy")
_TIME_PART = (*_DATE_PART, "hour", "hour", "minute")
_DATE_UNIT = ("'year'", "'quarter'", "'month'", "'week'", "'day'")
_TIME_UNIT = (*_DATE_UNIT, "'day'", "'hour'", "'minute'")
_DAYS = ("INTERVAL '1 day'", "INTERVAL '1 month'", "INTERVAL '1 year'", "INTERVAL '7 days'")
_SPAN = (*_DAYS, "INTERVAL '6 hours'", "INTERVAL '30 minutes'")
_PATTERN = ("'a%'", "'%b'", "'_'", "'%'", "'a_'", "'%b%'", "''", "'ab'", "'abcdefghijklmnop_'", r"'a\%'", "'é%'")
_REGEX = ("'^a'", "'b$'", "'a|b'", "'^(a|ab)$'", "'.*'", "'^$'", "'[0-9]+'", "'^a.'")
_CENTS = "CAST({} AS DECIMAL(12, 2))"
_QUOTIENT = f"({_CENTS.format('{0}')} / nullif({_CENTS.format('{1}')}, 0))"

FUNCTIONS: dict[Type, tuple[Function, ...]] = {
    t.BOOLEAN: (
        _f("({0} {1} {2})", t.STRING, ("LIKE", "NOT LIKE", "ILIKE"), _PATTERN, duckdb=r"({0} {1} {2} ESCAPE '\')"),
        _f("({0} ~ {1})", t.STRING, _REGEX, duckdb="regexp_matches({0}, {1})"),
        _f("{0}({1}, {2})", ("starts_with", "ends_with", "contains"), t.STRING, t.STRING),
        _f("isnan({0})", t.DOUBLE),
        _f("CAST({0} AS BOOLEAN)", t.INT),
        _f("array_has({0}, {1})", t.LIST, _SMALL),
    ),
    t.INT: (
        _f("({0} {1} {2})", t.INT, _SIGN, t.INT),
        _f("({0} {1} {2})", t.INT, _SIGN, _SMALL),
        _f("({2} {1} {0})", t.INT, ("-", "*", "+"), ("0", "1", "2", "-1")),
        _f("({0} * ({1} % 5))", t.INT, t.INT),
        _f("({0} {1} {2})", t.INT, ("/", "%"), _DIVISOR),
        _f("({0} {1} nullif({2}, 0))", t.INT, ("/", "%"), t.INT),
        _f("(CASE WHEN {1} <> 0 THEN {0} / {1} END)", t.INT, t.INT),
        _f("({0} {1} {2})", t.INT, ("&", "|"), t.INT),
        _f("(- {0})", t.INT),
        _f("abs({0})", t.INT),
        _f("CAST({0} AS {1})", t.INT, ("INT", "BIGINT")),
        _f("CAST({0} AS INT)", t.BOOLEAN),
        _f("CAST({0} AS INT)", t.DECIMAL),
        _f("CAST({0}({1}) AS BIGINT)", ("floor", "ceil", "round"), t.DECIMAL),
        _f("TRY_CAST(floor({0}) AS INT)", t.DOUBLE),
        _f("({0} % {1})", t.WIDE_INT, _DIVISOR),
        _f("({0} % {1})", t.WIDE_BIGINT, _DIVISOR),
        _f("length({0})", t.STRING),
        _f("strpos({0}, {1})", t.STRING, t.STRING),
        _f("extract({0} FROM {1})", _DATE_PART, t.DATE),
        _f("extract({0} FROM {1})", _DATE_PART, t.WIDE_DATE),
        _f("extract({0} FROM {1})", _TIME_PART, t.TIMESTAMP),
        _f("extract({0} FROM {1})", _TIME_PART, t.TIMESTAMPTZ),
        _f("extract({0} FROM {1})", ("hour", "minute"), t.TIME),
        _f("extract({0} FROM {1} - {2})", ("day", "hour", "minute"), t.TIMESTAMP, t.TIMESTAMP),
        _f("({0} - {1})", t.DATE, t.DATE),
        _f("({0})[{1}]", t.LIST, _SMALL),
        _f("array_length({0})", t.LIST),
        _f("({0})['k']", t.STRUCT),
        _f("({0})[{1}]", t.MAP, ("'a'", "'b'", "'ab'")),
        _f("CAST(cardinality({0}) AS INT)", t.MAP),
    ),
    t.WIDE_INT: (
        _f("CAST({0} AS INT)", t.INT),
        _f("TRY_CAST({0} AS INT)", t.WIDE_BIGINT),
        _f("TRY_CAST({0} AS INT)", t.STRING, duckdb="try_int({0})"),
        _f("({0} / {1})", t.WIDE_INT, _DIVISOR),
    ),
    t.WIDE_BIGINT: (
        _f("CAST({0} AS BIGINT)", t.WIDE_INT),
        _f("(CAST({0} AS BIGINT) {1} {2})", t.WIDE_INT, ("+", "-", "*"), t.INT),
        _f("({0} / {1})", t.WIDE_BIGINT, _DIVISOR),
        _f("(- {0})", t.WIDE_BIGINT),
        _f("CAST(floor(extract(epoch FROM {0})) AS BIGINT)", t.TIMESTAMPTZ),
    ),
    t.DECIMAL: (
        _f("({0} {1} {2})", t.DECIMAL, _SIGN, t.DECIMAL),
        _f("({0} {1} {2})", t.DECIMAL, _SIGN, _SMALL),
        _f("({0} * {1})", t.DECIMAL, ("2", "-1", "0", "0.5", "1"), duckdb=DUCKDB_CASTS[t.DECIMAL].format("{0} * {1}")),
        _f("CAST({0} * CAST({1} % 5 AS INT) AS DECIMAL(14, 3))", t.DECIMAL, t.INT),
        _f(_QUOTIENT, t.DECIMAL, t.DECIMAL, duckdb="six_places" + _QUOTIENT),
        _f("(- {0})", t.DECIMAL),
        _f("{0}({1})", ("abs", "floor", "ceil", "round"), t.DECIMAL),
        _f("round({0}, 1)", t.DECIMAL),
        _f("CAST({0} AS {1})", t.DECIMAL, ("DECIMAL(12, 1)", "DECIMAL(12, 0)", "DECIMAL(18, 4)")),
        _f("CAST({0} AS DECIMAL(14, 2))", t.INT),
    ),
    t.WIDE_DECIMAL: (
        _f("CAST({0} AS DECIMAL(38, 10))", t.WIDE_BIGINT),
        _f("CAST({0} AS DECIMAL(38, 10))", t.DECIMAL),
        _f("({0} {1} {2})", t.WIDE_DECIMAL, _SIGN, t.WIDE_DECIMAL),
        _f("round({0}, 2)", t.WIDE_DECIMAL, duckdb=DUCKDB_CASTS[t.WIDE_DECIMAL].format("round({0}, 2)")),
    ),
    t.DOUBLE: (
        _f("({0} {1} {2})", t.DOUBLE, _SIGN, t.DOUBLE),
        _f("(CAST({0} AS DOUBLE) * {1})", t.DOUBLE, t.DOUBLE),
        _f("({0} {1})", t.DOUBLE, ("* 0", "* 1", "* -1", "+ 0", "+ 1", "- 0.5", "/ 2", "/ -4e0")),
        _f("(- {0})", t.DOUBLE),
        _f("{0}({1})", ("abs", "floor", "ceil"), t.DOUBLE),
        _f("CAST({0} AS DOUBLE)", t.INT),
    ),
    t.APPROXIMATE: (
        _f("(CAST({0} AS DOUBLE) / nullif({1}, 0))", t.DOUBLE, t.INT),
        _f("sqrt(abs({0}))", t.INT),
        _f("CAST({0} AS DOUBLE)", t.DECIMAL),
        _f("CAST({0} AS DOUBLE)", t.WIDE_BIGINT),
        _f("CAST({0} AS DOUBLE)", t.WIDE_DECIMAL),
    ),
    t.STRING: (
        _f("({0} || {1})", t.STRING, t.STRING),
        _f("concat({0}, {1})", t.STRING, t.STRING),
        _f("concat_ws('-', {0}, {1})", t.STRING, t.STRING),
        _f("{0}({1})", ("upper", "lower", "trim", "rtrim", "reverse"), t.STRING),
        _f("substr({0}, {1}, {2})", t.STRING, _SMALL, ("0", "1", "2")),
        _f("{0}({1}, {2})", ("left", "right"), t.STRING, ("0", "1", "2", "-1")),
        _f("replace({0}, 'a', {1})", t.STRING, t.STRING),
        _f("lpad({0}, {1}, 'x')", t.STRING, _SMALL),
        _f("split_part({0}, 'b', {1})", t.STRING, ("1", "2")),
        *(_f("CAST({0} AS TEXT)", type_) for type_ in (t.INT, t.WIDE_BIGINT, t.BOOLEAN, t.DATE, t.UUID)),
        _f("CAST(CAST({0} AS DECIMAL(14, 2)) AS TEXT)", t.DECIMAL),
        _f("CAST(date_trunc('second', {0}) AS TEXT)", t.TIMESTAMP),
        _f("to_char({0}, '%Y/%m/%d %H')", t.TIMESTAMP, duckdb="strftime({0}, '%Y/%m/%d %H')"),
        _f("({0})['s']", t.STRUCT),
    ),
    t.DATE: (
        _f("({0} {1} {2})", t.DATE, _SIGN, _SMALL),
        _f("({0} + CAST({1} % 40 AS INT))", t.DATE, t.INT),
        _f("CAST({0} {1} {2} AS DATE)", t.DATE, _SIGN, _DAYS),
        _f("CAST(date_trunc({0}, {1}) AS DATE)", _DATE_UNIT, t.DATE),
        _f("CAST({0} AS DATE)", t.TIMESTAMP),
        _f("CAST({0} AS DATE)", t.TIMESTAMPTZ),
        _f("CAST({0} AS DATE)", t.TIMESTAMP_NS),
    ),
    t.WIDE_DATE: (_f("CAST(date_trunc({0}, {1}) AS DATE)", ("'year'", "'month'"), t.WIDE_DATE),),
    t.TIME: (_f("CAST({0} AS TIME)", t.TIMESTAMP),),
    t.TIMESTAMP: (
        _f("({0} {1} {2})", t.TIMESTAMP, _SIGN, _SPAN),
        _f("date_trunc({0}, {1})", _TIME_UNIT, t.TIMESTAMP),
        _f("CAST({0} AS TIMESTAMP)", t.DATE),
        _f("({0} + INTERVAL '6 hours')", t.DATE),
        _f("CAST({0} AS TIMESTAMP)", t.TIMESTAMPTZ),
        _f("({0} AT TIME ZONE {1})", t.TIMESTAMPTZ, _ZONE),
    ),
    t.TIMESTAMPTZ: (
        _f("({0} {1} {2})", t.TIMESTAMPTZ, _SIGN, _SPAN, duckdb="add_span({0}, {2} * ({1}1))"),
        _f("date_trunc({0}, {1})", _DATE_UNIT, t.TIMESTAMPTZ),
        _f("CAST({0} AS TIMESTAMPTZ)", t.DATE),
        _f("CAST({0} AS TIMESTAMPTZ)", t.TIMESTAMP),
        _f("({0} AT TIME ZONE {1})", t.TIMESTAMP, _ZONE),
    ),
    t.INTERVAL: (_f("({0} - {1})", t.TIMESTAMP, t.TIMESTAMP),),
    t.LIST: (
        _f("[{0}, {1}]", t.INT, t.INT),
        _f("array_slice({0}, 1, {1})", t.LIST, _SMALL),
        _f("array_reverse({0})", t.LIST),
    ),
    t.STRUCT: (_f("named_struct('k', {0}, 's', {1})", t.INT, t.STRING, duckdb="struct_pack(k := {0}, s := {1})"),),
}
