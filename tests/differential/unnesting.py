"""Random UNNEST in FROM and LATERAL VIEW, over lists and maps."""

from dataclasses import replace

from . import datatypes as t
from .expressions import expression, link
from .lambdas import list_of
from .relations import Relation, named, product
from .scope import Field, Generator, Scope, Source
from .tree import Sql

_POSITION = Field("pos", t.INT)
_ELEMENTS = 3
"""The estimated length of a list."""


def _collection(g: Generator, scope: Scope) -> tuple[Sql, tuple[Field, ...], tuple[str, ...]]:
    """A list or a map, the columns that it gives, and for DuckDB the list that holds each."""
    number, text = Field(g.choose(("n", "v")), t.INT), Field(g.choose(t.STRING.names), t.STRING)
    stored = [column for column in scope.columns if column.type in (t.LIST, t.MAP)]
    if stored and g.chance(0.65):
        value = g.choose(stored)
        if value.type is t.MAP:
            return value, (text, number), ("map_keys({0})", "map_values({0})")
        return value, (number,), ("{0}",)
    field = text if g.chance(0.3) else number
    return list_of(g, scope, field.type, g.choose((0, 1, 2)), expression), (field,), ("{0}",)


def _elements(g: Generator, scope: Scope, alias: str, *, explode: bool) -> Relation:
    value, fields, lists = _collection(g, replace(scope, depth=0))
    items = [f"unnest({each})" for each in lists]
    numbered = g.chance(0.5)
    position = f"generate_subscripts({lists[0]}, 1)"
    if numbered and explode:
        fields, items = (_POSITION, *fields), [f"{position} - 1", *items]
    elif numbered:
        fields, items = (*fields, _POSITION), [*items, position]
    names = ", ".join(field.name for field in fields)
    if explode:
        template = f"{'pos' * numbered}explode({{0}}) {{1}} AS {names}"
    else:
        template = f"UNNEST({{0}}){' WITH ORDINALITY' * numbered} AS {{1}}({names})"
    source = Source(value, fields, _ELEMENTS, (_POSITION.name,) if numbered else None)
    return named(source, alias, template, duckdb=f"(SELECT {', '.join(items)}) AS {{1}}({names})")


def alone(g: Generator, around: Scope, alias: str) -> Relation:
    """An UNNEST of constants, or of the columns of outer queries."""
    return _elements(g, Scope(around.outer), alias, explode=False)


def join(g: Generator, around: Scope, left: Relation) -> Relation:
    right = _elements(g, left.scope(around), g.alias(), explode=False)
    if g.chance(0.35):
        return product(left, right, "{0} CROSS JOIN {1}")
    on = Sql("true") if g.chance(0.75) else link(g, left.columns, right.columns)
    return product(left, right, "{0} " + g.choose(("", "LEFT ", "LEFT ")) + "JOIN {1} ON {2}", on)


def trailing(g: Generator, around: Scope, left: Relation) -> Relation:
    """The forms that no JOIN may follow: UNNEST after a comma, and LATERAL VIEW."""
    if g.chance(0.3):
        return product(left, _elements(g, left.scope(around), g.alias(), explode=False), "{0}, {1}")
    for _ in range(g.choose((1, 1, 1, 2))):
        right = _elements(g, left.scope(around), g.alias(), explode=True)
        if g.chance(0.5):
            left = product(left, right, "{0} LATERAL VIEW OUTER {1}", duckdb="{0} LEFT JOIN {1} ON true")
        else:
            left = product(left, right, "{0} LATERAL VIEW {1}", duckdb="{0} CROSS JOIN {1}")
    return left
