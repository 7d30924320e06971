"""Random calls of functions that take a lambda, whose body may capture whatever is in scope."""

from dataclasses import replace

from . import datatypes as t
from .aggregates import Expression
from .datatypes import Type
from .scope import Generator, Scope
from .tree import Sql

RESULTS = (t.LIST, t.INT, t.BOOLEAN)

DUCKDB_MACROS = (
    # `list_bool_or` passes over NULLs, and is NULL for an empty list.
    (
        "CREATE MACRO any_true(tests) AS CASE WHEN list_contains(tests, true) THEN true"
        " WHEN list_count(tests) = len(tests) THEN false END"
    ),
)


def list_of(g: Generator, scope: Scope, element: Type, size: int, expression: Expression) -> Sql:
    """A list of integers or of strings. The generator has no type for the latter."""
    if element is t.INT:
        return expression(g, scope, t.LIST, size)
    text = expression(g, scope, t.STRING, size)
    if g.chance(0.4):
        return Sql("[{0}, {1}]", (text, expression(g, scope, t.STRING, 0)))
    return Sql("split({0}, 'b')", (text,), duckdb="string_split({0}, 'b')")


def call(g: Generator, scope: Scope, type_: Type, size: int, expression: Expression) -> Sql:
    """`type_` is one of `RESULTS`."""
    element = t.STRING if g.chance(0.2) else t.INT
    items = list_of(g, scope, element, size, expression)
    x = Sql(g.alias("x"), type=element)

    def body(result: Type, *parameters: Sql) -> Sql:
        # DuckDB allows no subquery in a lambda.
        inner = replace(scope, depth=0, windows=False).with_names(parameters)
        return expression(g, inner, result, g.choose((1, 1, 2)))

    def of(name: str, duckdb: str, *parameters: Sql) -> tuple[str, str]:
        """Each engine's call on the list `{0}` with the body `{1}`."""
        names = ", ".join(parameter.template for parameter in parameters)
        written = f"({names})" if len(parameters) > 1 else names
        return f"{name}({{0}}, {written} -> {{1}})", f"{duckdb}({{0}}, lambda {names}: {{1}})"

    if type_ is t.BOOLEAN:
        name = g.choose(("exists", "exists", "any_match", "forall", "forall", "none_match"))
        ours, tests = of(name, "list_transform", x)
        if name == "forall":
            tests = tests.replace("{1}", "NOT {1}")
        theirs = f"any_true({tests})" if name in ("exists", "any_match") else f"(NOT any_true({tests}))"
        return Sql(ours, (items, body(t.BOOLEAN, x)), type_, duckdb=theirs)
    if type_ is t.INT and element is t.INT and g.chance(0.6):
        total = Sql(g.alias("x"), type=t.INT)
        return _fold(g, items, total, x, body(t.INT, total, x), expression(g, scope, t.INT, 0))

    filters = g.chance(0.5) and (element is t.INT or type_ is t.INT)
    name = "filter" if filters else "transform"
    from_one = g.chance(0.2)
    index = g.alias("i")
    parameters = (x, Sql(index, type=t.INT, duckdb=None if from_one else f"({index} - 1)"))[: g.choose((1, 1, 2))]
    ours, theirs = of("list_" * from_one + name, "list_" + name, *parameters)
    children = (items, body(t.BOOLEAN if filters else t.INT, *parameters))
    if type_ is t.LIST:
        return Sql(ours, children, type_, duckdb=theirs)
    if filters:
        return Sql(f"size({ours})", children, type_, duckdb=f"len({theirs})")
    return Sql(f"element_at({ours}, -1)", children, type_, duckdb=f"{theirs}[-1]")


def _fold(g: Generator, items: Sql, total: Sql, x: Sql, step: Sql, start: Sql) -> Sql:
    """The remainder keeps the total of a long list from overflowing."""
    names = f"{total.template}, {x.template}"
    finish, factor = (f", {total.template} -> {total.template} * 2", " * 2") if g.chance(0.25) else ("", "")
    ours = f"{g.choose(('aggregate', 'reduce'))}({{0}}, {{2}}, ({names}) -> {{1}} % 100{finish})"
    theirs = f"list_reduce(CAST({{0}} AS BIGINT[]), lambda {names}: CAST({{1}} % 100 AS BIGINT), CAST({{2}} AS BIGINT))"
    return Sql(ours, (items, step, start), t.INT, duckdb=f"({theirs}{factor})")
