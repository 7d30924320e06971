"""Scalar functions of icesql's SQL-defined library, and the other scalar forms that `--forms basic` leaves out.

As in `functions`, none of them fails on any value of its argument types.
"""

from . import datatypes as t
from .datatypes import Type
from .functions import Argument, Function

DUCKDB_MACROS = (
    "CREATE MACRO pmod(a, b) AS CASE WHEN a % b < 0 THEN (a % b + b) % b ELSE a % b END",
    # DuckDB moves a start before the first element up to it.
    (
        "CREATE MACRO slice_from(l, at_, n) AS CASE WHEN at_ > 0 THEN l[at_ : at_ + n - 1]"
        " WHEN len(l) + at_ < 0 THEN l[1:0] ELSE l[len(l) + at_ + 1 : len(l) + at_ + n] END"
    ),
    # DuckDB counts January 31 to February 29 as a whole month.
    (
        "CREATE MACRO whole_months(a, b) AS date_diff('month', a, b) + CASE"
        " WHEN date_diff('month', a, b) > 0 AND b - date_trunc('month', b) < a - date_trunc('month', a) THEN -1"
        " WHEN date_diff('month', a, b) < 0 AND b - date_trunc('month', b) > a - date_trunc('month', a) THEN 1 ELSE 0 END"
    ),
    # DuckDB takes hyphens anywhere in a UUID.
    r"CREATE MACRO try_uuid(s) AS TRY_CAST(regexp_extract(s, '^\w{8}(-\w{4}){3}-\w{12}$') AS UUID)",
)


def _f(template: str, *arguments: Argument, duckdb: str | None = None) -> Function:
    return Function(template, arguments, duckdb)


_SIGN = ("+", "-")
_COMPARISON = ("=", "=", "<>", "<", "<=", ">", ">=")
_POSITION = ("1", "2", "3", "-1", "-2", "-3")
_DIVISOR = ("2", "3", "-2", "5")
_STEP = ("1", "-1", "2", "12", "-13", "0")
_SEPARATOR = ("'a'", "'b'", "'ab'", "' '", "'%'", "'.'")
_REGEX = ("'^a'", "'b$'", "'a|b'", "'[0-9]+'", "'^a.'", "'[a-c]+'")
_GROUPS = ("'(a)(b)?'", "'(.)(.)'", "'(-?)([0-9]+)'")
_ESCAPED = ("'a!%'", "'a%'", "'%!%'", "'a!_'", "'%!!'", "'_!%%'", r"'a\%'", "'_'")
_SPAN = ("INTERVAL '1 day'", "INTERVAL '6 hours'", "INTERVAL '-90 minutes'", "INTERVAL '1 month'")
_FIXED_SPAN = ("INTERVAL '1 day'", "INTERVAL '36 hours'", "INTERVAL '-90 minutes'")
_DATE_FIELD = ("year", "quarter", "month", "week", "day", "dayofweek", "dayofyear", "isodow", "isoyear", "weekofyear")
_CLOCK_FIELD = ("hour", "minute", "second")
_ZONE = tuple(f"'{zone}'" for zone in t.ZONES)
_YEAR = ("2024", "2024", "2023", "2025", "1969", "1970", "9999", "1")
_DAY = (*t.DATE.values, "DATE '1970-01-01'", "DATE '2024-04-01'")
_UUID_TEXT = tuple(value.removeprefix("CAST(").removesuffix(" AS UUID)") for value in t.UUID.values)
_UUID_TAIL = "'" + _UUID_TEXT[0][3:]
_LOCAL = "CAST({} AS TIMESTAMP)"
_INSTANTS = (t.TIMESTAMP, t.TIMESTAMPTZ)

CALENDAR_TYPES = (*t.TIMES, t.WIDE_DATE, *t.VERSION_3)


def calendar_tests(type_: Type) -> tuple[Function, ...]:
    """Conditions on a date or a timestamp that can become a range of it, and so prune files."""
    # Nanoseconds must not round up to the next day.
    value = "CAST({0} AS DATE)" if type_ is t.TIMESTAMP_NS else "{0}"

    def test(template: str, *words: tuple[str, ...], duckdb: str | None = None) -> Function:
        return _f(template, type_, *words, duckdb=(duckdb or template).replace("{0}", value))

    return (
        test("(year({0}) {1} {2})", _COMPARISON, _YEAR),
        test("({2} {1} year({0}))", _COMPARISON, _YEAR),
        test("(year({0}) {1} {2} AND {3})", ("BETWEEN", "NOT BETWEEN"), ("1969", "1970", "2023", "2024"), _YEAR),
        test("(year({0}) {1} ({2}, {3}))", ("IN", "NOT IN"), _YEAR, (*_YEAR, "NULL")),
        test("(year({0}) = {1} AND month({0}) {2} {3})", _YEAR, _COMPARISON, ("1", "3", "10", "12")),
        test("(date({0}) {1} {2})", _COMPARISON, _DAY, duckdb="(CAST({0} AS DATE) {1} {2})"),
        test(
            "(trunc({0}, {1}) {2} {3})",
            ("'year'", "'month'"),
            _COMPARISON,
            _DAY,
            duckdb="(CAST(date_trunc({1}, {0}) AS DATE) {2} {3})",
        ),
    )


LIBRARY: dict[Type, tuple[Function, ...]] = {
    t.BOOLEAN: (
        _f("({0} {1} {2} ESCAPE '!')", t.STRING, ("LIKE", "NOT LIKE", "ILIKE"), _ESCAPED),
        _f("({0} LIKE {1} ESCAPE 'a')", t.STRING, ("'aa%'", "'aaa%'", "'%a%'", "'aa_'", "'b%'")),
        _f("({0} LIKE (replace({1}, '%', '#%') || '%') ESCAPE '#')", t.STRING, t.STRING),
        _f("({0} LIKE ANY ('a_', {1}))", t.STRING, ("'%b'", "NULL"), duckdb="({0} LIKE 'a_' OR {0} LIKE {1})"),
        _f("({0} RLIKE {1})", t.STRING, _REGEX, duckdb="regexp_matches({0}, {1})"),
        _f("regexp_full_match({0}, {1})", t.STRING, _REGEX),
        _f("startswith({0}, {1})", t.STRING, t.STRING, duckdb="starts_with({0}, {1})"),
        _f("({0} <=> {1})", t.INT, t.INT, duckdb="({0} IS NOT DISTINCT FROM {1})"),
        _f("equal_null({0}, {1})", t.STRING, t.STRING, duckdb="({0} IS NOT DISTINCT FROM {1})"),
        _f("isnotnull({0})", t.INT, duckdb="({0} IS NOT NULL)"),
        _f("{0}({1})", ("isinf", "isfinite"), t.DOUBLE),
        _f("contains({0}, {1})", t.LIST, ("0", "1", "2")),
        _f("map_contains({0}, {1})", t.MAP, ("'a'", "'b'", "'ab'")),
        _f("({0} {1} {2})", t.UUID, _COMPARISON, _UUID_TEXT),
        _f("(CAST({0} AS TEXT) {1} {2})", t.UUID, _COMPARISON, _UUID_TEXT),
    ),
    t.INT: (
        *(_f("{0}({1})", _DATE_FIELD, type_) for type_ in (*t.TIMES, t.WIDE_DATE)),
        *(_f("{0}({1})", _CLOCK_FIELD, type_) for type_ in (*_INSTANTS, t.TIME)),
        _f("weekday({0})", t.DATE, duckdb="(isodow({0}) - 1)"),
        _f("datediff({0}, {1})", t.DATE, t.DATE, duckdb="({0} - {1})"),
        _f("unix_date({0})", t.DATE, duckdb="({0} - DATE '1970-01-01')"),
        *(
            _f(template, type_, type_, *words, duckdb=duckdb.format(_LOCAL.format("{0}"), _LOCAL.format("{1}"), "{2}"))
            for type_ in t.TIMES
            for template, words, duckdb in (
                ("date_diff({2}, {0}, {1})", (("'day'", "'week'"),), "date_sub({2}, {0}, {1})"),
                ("date_diff('month', {0}, {1})", (), "whole_months({0}, {1})"),
            )
        ),
        _f("timestampdiff(YEAR, {0}, {1})", t.TIMESTAMP, t.TIMESTAMP, duckdb="(whole_months({0}, {1}) / 12)"),
        _f("pmod({0}, {1})", t.INT, _DIVISOR),
        _f("pmod({0}, nullif({1}, 0))", t.INT, t.INT),
        _f("pmod({0}, {1})", t.WIDE_BIGINT, _DIVISOR),
        _f("mod({0}, {1})", t.INT, _DIVISOR),
        _f("try_mod({0}, {1})", t.INT, t.INT, duckdb="({0} % nullif({1}, 0))"),
        _f("({0} DIV {1})", t.INT, _DIVISOR, duckdb="({0} / {1})"),
        _f("try_add({0}, {1})", t.INT, t.INT, duckdb="({0} + {1})"),
        _f("try_subtract({0}, {1})", t.INT, t.INT, duckdb="({0} - {1})"),
        _f("zeroifnull({0})", t.INT, duckdb="coalesce({0}, 0)"),
        _f("nullifzero({0})", t.INT, duckdb="nullif({0}, 0)"),
        _f("bitwise_not({0})", t.INT, duckdb="(-1 - {0})"),
        _f("locate({0}, {1})", t.STRING, t.STRING, duckdb="strpos({1}, {0})"),
        _f("len({0})", t.STRING),
        _f("length({0})", t.BINARY, duckdb="octet_length({0})"),
        _f("size(split({0}, {1}))", t.STRING, _SEPARATOR, duckdb="len(string_split({0}, {1}))"),
        _f("size(regexp_extract_all({0}, {1}))", t.STRING, _REGEX, duckdb="len(regexp_extract_all({0}, {1}))"),
        _f("size({0})", t.LIST, duckdb="len({0})"),
        _f("size({0})", t.MAP, duckdb="CAST(cardinality({0}) AS INT)"),
        _f("element_at({0}, {1})", t.LIST, _POSITION, duckdb="({0})[{1}]"),
        _f("element_at({0}, nullif({1}, 0))", t.LIST, t.INT, duckdb="({0})[nullif({1}, 0)]"),
        _f("get({0}, {1})", t.LIST, t.INT, duckdb="({0})[CASE WHEN {1} >= 0 THEN {1} + 1 END]"),
        _f("try_element_at({0}, {1})", t.MAP, t.STRING, duckdb="({0})[{1}]"),
        _f("list_min({0})", t.LIST),
    ),
    t.WIDE_INT: tuple(
        _f(
            f"try_{name}(CAST({{0}} AS INT), CAST({{1}} AS INT))",
            t.WIDE_INT,
            other,
            duckdb=f"TRY_CAST(CAST({{0}} AS BIGINT) {operator} {{1}} AS INT)",
        )
        for name, operator in (("add", "+"), ("subtract", "-"), ("multiply", "*"))
        for other in (t.INT, t.WIDE_INT)
    ),
    t.WIDE_BIGINT: (
        # None of these gives the lowest BIGINT, which cannot be negated.
        *(
            _f(
                f"try_{name}(CAST({{0}} AS BIGINT), {{1}})",
                t.WIDE_BIGINT,
                ("1", "3", "9223372036854775807"),
                duckdb=f"TRY_CAST(CAST({{0}} AS HUGEINT) {operator} {{1}} AS BIGINT)",
            )
            for name, operator in (("add", "+"), ("multiply", "*"))
        ),
        _f("date_diff({0}, {1}, {2})", ("'hour'", "'second'"), *[t.TIMESTAMP] * 2, duckdb="date_sub({0}, {1}, {2})"),
        _f("unix_micros({0})", t.TIMESTAMPTZ, duckdb="epoch_us({0})"),
        _f("unix_timestamp({0})", t.TIMESTAMPTZ, duckdb="CAST(floor(epoch({0})) AS BIGINT)"),
    ),
    t.DECIMAL: (
        _f("try_add({0}, {1})", t.DECIMAL, t.DECIMAL, duckdb="({0} + {1})"),
        _f("pmod({0}, {1})", t.DECIMAL, ("2", "0.75")),
        _f("negative({0})", t.DECIMAL, duckdb="(- {0})"),
        _f("zeroifnull({0})", t.DECIMAL, duckdb="coalesce({0}, 0)"),
        _f("truncate({0})", t.DECIMAL, duckdb="trunc({0})"),
        _f("bround({0}, 1)", t.DECIMAL, duckdb="CAST(round_even({0}, 1) AS DECIMAL(18, 1))"),
        _f(
            "CAST(try_divide(CAST({0} AS DECIMAL(12, 2)), {1} % 3) AS DECIMAL(14, 3))",
            t.DECIMAL,
            t.INT,
            duckdb="CAST(CAST({0} AS DECIMAL(12, 2)) / nullif({1} % 3, 0) AS DECIMAL(14, 3))",
        ),
    ),
    t.DOUBLE: (
        # Halves are exact.
        *(
            _f("try_divide({0}, {1} % 3)", type_, t.INT, duckdb="(CAST({0} AS DOUBLE) / nullif({1} % 3, 0))")
            for type_ in (t.INT, t.DOUBLE)
        ),
        _f("try_add({0}, {1})", t.DOUBLE, t.DOUBLE, duckdb="({0} + {1})"),
        _f("nullifzero({0})", t.DOUBLE, duckdb="nullif({0}, 0)"),
        _f("sign({0})", t.INT, duckdb="CAST(sign({0}) AS DOUBLE)"),
    ),
    t.APPROXIMATE: (
        _f("try_divide({0}, {1})", t.INT, t.INT, duckdb="(CAST({0} AS DOUBLE) / nullif({1}, 0))"),
        _f("hypot({0}, {1})", t.INT, t.INT, duckdb="sqrt(pow({0}, 2) + pow({1}, 2))"),
    ),
    t.STRING: (
        _f("element_at(split({0}, {1}), {2})", t.STRING, _SEPARATOR, _POSITION, duckdb="string_split({0}, {1})[{2}]"),
        _f("(regexp_split_to_array({0}, {1}))[{2}]", t.STRING, ("'b'", "'[b-d]+'", "'[ %]'"), ("1", "2")),
        _f("regexp_extract({0}, {1})", t.STRING, _REGEX),
        _f("regexp_extract({0}, {1}, {2})", t.STRING, _GROUPS, ("0", "1", "2")),
        _f("regexp_substr({0}, {1})", t.STRING, _REGEX, duckdb="regexp_extract_all({0}, {1})[1]"),
        _f("{0}({1})", ("lcase", "ucase", "hex"), t.STRING),
        _f("{0}({1})", ("hex", "base64"), t.BINARY),
        _f("sha1({0})", t.STRING),
        _f("space({0} % 4)", t.INT, duckdb="repeat(' ', {0} % 4)"),
        _f("elt({0}, {1}, {2})", ("1", "2"), t.STRING, t.STRING, duckdb="[{1}, {2}][{0}]"),
        _f("{0}({1})", ("dayname", "monthname"), t.DATE),
        _f("strftime({0}, '%d.%m.%Y %H:%M')", t.TIMESTAMP),
        _f("CAST({0} AS STRING)", t.UUID),
    ),
    t.DATE: (
        _f("last_day({0})", t.DATE),
        _f("add_months({0}, {1})", t.DATE, _STEP, duckdb="CAST({0} + to_months({1}) AS DATE)"),
        _f("add_months({0}, {1} % 30)", t.DATE, t.INT, duckdb="CAST({0} + to_months(CAST({1} % 30 AS INT)) AS DATE)"),
        _f("date_add({0}, {1} % 40)", t.DATE, t.INT, duckdb="({0} + CAST({1} % 40 AS INT))"),
        _f("date_sub({0}, {1})", t.DATE, _STEP, duckdb="({0} - {1})"),
        _f(
            "date_add('{0}', {1}, {2})",
            ("day", "week", "month", "quarter", "year"),
            _STEP,
            t.DATE,
            duckdb="CAST({2} + INTERVAL ({1}) {0} AS DATE)",
        ),
        _f("next_day({0}, 'Monday')", t.DATE, duckdb="({0} + CAST(8 - isodow({0}) AS INT))"),
        *(_f("date({0})", type_, duckdb="CAST({0} AS DATE)") for type_ in _INSTANTS),
        *(_f("last_day({0})", type_, duckdb="last_day(CAST({0} AS DATE))") for type_ in _INSTANTS),
        _f("trunc({0}, {1})", t.DATE, ("'year'", "'month'", "'week'"), duckdb="CAST(date_trunc({1}, {0}) AS DATE)"),
    ),
    t.WIDE_DATE: (_f("last_day({0})", t.WIDE_DATE),),
    t.TIMESTAMP: (
        _f("({0} {1} {2} * ({3} % 9))", t.TIMESTAMP, _SIGN, _SPAN, t.INT),
        _f("({0} + {1} * {2})", t.TIMESTAMP, ("2", "-1", "0.5", "1.5e0"), _SPAN),
        _f("({0} + INTERVAL '6 hours' * ({1} % 9))", t.DATE, t.INT),
        _f("({0} + INTERVAL ({1} % 9) {2})", t.TIMESTAMP, t.INT, ("DAY", "HOUR", "MONTH")),
        _f(
            "timestampadd({0}, {1} % 30, {2})",
            ("MINUTE", "HOUR", "DAY", "MONTH"),
            t.INT,
            t.TIMESTAMP,
            duckdb="({2} + INTERVAL ({1} % 30) {0})",
        ),
        _f("date_sub({0}, {1})", t.TIMESTAMP, _SPAN, duckdb="({0} - {1})"),
        _f("from_utc_timestamp({0}, {1})", t.TIMESTAMP, _ZONE, duckdb="timezone({1}, timezone('UTC', {0}))"),
        _f("convert_timezone({1}, {0})", t.TIMESTAMPTZ, _ZONE, duckdb="timezone({1}, {0})"),
    ),
    t.TIMESTAMPTZ: (
        _f(
            "({0} {1} {2} * ({3} % 9))",
            t.TIMESTAMPTZ,
            _SIGN,
            _SPAN,
            t.INT,
            duckdb="add_span({0}, {2} * ({1}({3} % 9)))",
        ),
        _f("date_add({0}, {1})", t.TIMESTAMPTZ, _SPAN, duckdb="add_span({0}, {1})"),
        _f("timestamp_seconds({0})", t.INT, duckdb="to_timestamp({0})"),
    ),
    t.INTERVAL: (
        _f("({0} * ({1} % 9))", _FIXED_SPAN, t.INT),
        _f("({0} * {1})", ("2", "0.5", "-1"), _FIXED_SPAN),
        _f("(({0} - {1}) * {2})", t.TIMESTAMP, t.TIMESTAMP, ("2", "-1", "0")),
    ),
    t.UUID: (
        _f("CAST({0}(CAST({1} AS TEXT)) AS UUID)", ("", "upper"), t.UUID),
        _f(f"TRY_CAST({{0}} || {_UUID_TAIL} AS UUID)", t.STRING, duckdb=f"try_uuid({{0}} || {_UUID_TAIL})"),
        _f(f"CAST(CAST(abs({{0}}) % 9 AS TEXT) || '0' || {_UUID_TAIL} AS UUID)", t.INT),
    ),
    t.LIST: (
        _f("array({0}, {1}, {2})", t.INT, t.INT, t.INT, duckdb="[{0}, {1}, {2}]"),
        _f("slice({0}, {1}, {2})", t.LIST, _POSITION, ("0", "1", "2"), duckdb="slice_from({0}, {1}, {2})"),
        _f("sort_array({0})", t.LIST, duckdb="list_sort({0}, 'ASC', 'NULLS FIRST')"),
        _f("sort_array({0}, false)", t.LIST, duckdb="list_sort({0}, 'DESC', 'NULLS LAST')"),
        _f("sequence(1, {0} % 4)", t.INT, duckdb="generate_series(1, {0} % 4, if({0} % 4 < 1, -1, 1))"),
    ),
}
