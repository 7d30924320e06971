"""Random ASOF joins. No two right rows tie, and the shrinker cannot change the parts that ensure it."""

from dataclasses import replace

from . import datatypes as t
from .relations import Relation, named, product, random_table, table_source
from .scope import Field, Generator, Scope, Source
from .tree import Sql

_MIRRORED = {">=": "<=", ">": "<", "<=": ">=", "<": ">"}


def join(g: Generator, around: Scope, left: Relation) -> Relation:
    usable = [column for column in left.columns if column.type not in t.NESTED]
    if not usable:
        return left
    integers = [column for column in usable if column.type is t.INT]
    if integers and not (g.can_nest(around) and g.chance(0.6)):
        right = named(table_source(random_table(g)), g.alias())
        if g.chance(0.2) and (joined := _using(g, left, right)):
            return joined
        # `id` is unique, with any equalities or none.
        pairs = [(a, b) for a in usable for b in right.columns[1:] if a.type is b.type]
        nearest, equal = (g.choose(integers), right.columns[0]), [g.choose(pairs) for _ in range(g.choose((0, 1, 1)))]
    else:
        keys = [g.choose(usable) for _ in range(g.choose((1, 2, 2)))]
        right = _grouped(g, around, [key.type or t.INT for key in keys])
        nearest, *equal = zip(keys, right.columns)

    operator = g.choose((">=", *_MIRRORED))
    inequality = Sql(f"{{0}} {operator} {{1}}" if g.chance(0.7) else f"{{1}} {_MIRRORED[operator]} {{0}}", nearest)
    equalities = [Sql("({0} " + g.choose(("=", "=", "=", "IS NOT DISTINCT FROM")) + " {1})", pair) for pair in equal]
    conditions = (inequality, *equalities)
    kind = g.choose(("", "LEFT "))
    template = duckdb = f"{{0}} ASOF {kind}JOIN {{1}} ON {{2}}" + " AND {3}" * len(equal)
    if kind and g.chance(0.2):
        template = "{0} ASOF JOIN {1} MATCH_CONDITION ({2})" + " ON {3}" * len(equal)
    return replace(product(left, right, template, *conditions, duckdb=duckdb), rows=left.rows, key=left.key)


def _grouped(g: Generator, around: Scope, types: list[t.Type]) -> Relation:
    """One row for each combination of values of the types, which are its first columns."""
    rows = g.subquery(g, around.nested(correlated=False), (*types, t.INT), False)
    keys = [Field(f"g{index}", type_) for index, type_ in enumerate(types)]
    names = ", ".join(key.name for key in keys)
    grouped = Sql(f"SELECT {names}, max(b) AS v FROM ({{0}}) AS s({names}, b) GROUP BY {names}", (rows.node,))
    return named(Source(grouped, (*keys, Field("v", t.INT)), rows.rows), g.alias(), "({0}) AS {1}")


def _using(g: Generator, left: Relation, right: Relation) -> Relation | None:
    keys = [Field(name, t.INT) for name in g.choose((("id",), ("k", "id")))]
    if not all(key in left.unambiguous() for key in keys):
        return None
    names = ", ".join(key.name for key in keys)
    joined = product(left, right, f"{{0}} ASOF {g.choose(('', 'LEFT '))}JOIN {{1}} USING ({names})")
    fields = (*keys, *(field for field in joined.fields if field not in keys))
    return replace(joined, fields=fields, rows=left.rows, key=left.key, merged=True)
