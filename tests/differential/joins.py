"""Random FROM clauses: tables, derived tables and every kind of join."""

from dataclasses import replace

from . import asof, pivots, unnesting
from . import datatypes as t
from .expressions import condition, link
from .relations import Relation, named, product, random_table, table_source
from .scope import MAX_ROWS, Field, Generator, Scope, Source
from .tree import Items, Role, Sql, clause, null, role

_ALL_ROWS = ("(100 PERCENT)", "BERNOULLI (100)", "SYSTEM (100 PERCENT)", "(100 PERCENT) REPEATABLE (7)", "(50 ROWS)")
_NO_ROWS = ("(0 PERCENT)", "BERNOULLI (0)")


def from_clause(g: Generator, around: Scope, first_alias: str) -> Relation:
    relation = _primary(g, around, first_alias)
    for probability in (0.45, 0.3, 0.2):
        if around.rows * relation.rows * 3 < MAX_ROWS and g.extra(0.06):
            relation = unnesting.join(g, around, relation)
        if g.tables_left <= 0 or around.rows * relation.rows * 8 > MAX_ROWS or not g.chance(probability):
            break
        if g.chance(0.08):
            # A comma binds less tightly than JOIN, so it comes last.
            return product(relation, _primary(g, around, g.alias()), "{0}, {1}")
        if g.extra(0.13):
            relation = asof.join(g, around, relation)
            continue
        if g.can_nest(around) and g.chance(0.15):
            relation = _lateral(g, around, relation)
            continue
        right = _primary(g, around, g.alias())
        if g.tables_left > 0 and relation.rows * right.rows * 8 < MAX_ROWS and g.chance(0.1):
            right = _join(g, around, right, _primary(g, around, g.alias()))
        relation = _join(g, around, relation, right)
    return relation


def _primary(g: Generator, around: Scope, alias: str) -> Relation:
    if around.ctes and g.chance(0.6):
        g.tables_left -= 1
        return named(g.choose(around.ctes), alias)
    if g.can_nest(around) and g.chance(0.27):
        return named(g.subquery(g, around.nested(correlated=g.chance(0.5)), (), False), alias, "({0}) AS {1}")
    if g.chance(0.03):
        return _values(g, alias)
    if g.extra(0.06 if around.outer else 0.01):
        return unnesting.alone(g, around, alias)
    if g.can_nest(around) and g.extra(0.04):
        return pivots.pivot(g, around.nested(correlated=g.chance(0.3)), alias)
    if g.extra(0.04):
        return pivots.unpivot(g, around.nested(correlated=False), alias)
    source = table_source(random_table(g))
    if Field("items", t.LIST) in source.fields and g.chance(0.15):
        unnested = Sql("SELECT id, k, unnest(items) AS n FROM {0}", (source.node,))
        fields = tuple(Field(name, t.INT) for name in ("id", "k", "n"))
        return named(Source(unnested, fields, source.rows * 2), alias, "({0}) AS {1}")
    return _sample(g, source, alias) if g.extra(0.04) else named(source, alias)


def _sample(g: Generator, table: Source, alias: str) -> Relation:
    """Only a sample of all rows or of none has one right answer."""
    size, duckdb = (g.choose(_ALL_ROWS), "{0}") if g.chance(0.8) else (g.choose(_NO_ROWS), "(FROM {0} LIMIT 0)")
    return named(table, alias, "{0} AS {1} TABLESAMPLE " + size, duckdb=duckdb + " AS {1}")


def _values(g: Generator, alias: str) -> Relation:
    other = g.choose([type_ for type_ in t.COMMON if type_ is not t.INT])
    fields = (Field("k", t.INT), Field(other.names[0], other))
    rows = tuple(
        Sql("({0}, {1})", tuple(null(field.type) if g.chance(0.15) else g.literal(field.type) for field in fields))
        for _ in range(g.choose((1, 3, 4)))
    )
    source = Source(Items(rows, minimum=1), fields, len(rows))
    return named(source, alias, f"(VALUES {{0}}) AS {{1}}(k, {fields[1].name})")


def _lateral(g: Generator, around: Scope, left: Relation) -> Relation:
    right = named(g.subquery(g, left.scope(around).nested(), (), False), g.alias(), "({0}) AS {1}")
    if g.chance(0.4):
        return product(left, right, "{0} CROSS JOIN LATERAL {1}")
    on = Sql("true") if g.chance(0.7) else link(g, left.columns, right.columns)
    return product(left, right, "{0} " + g.choose(("", "LEFT ", "LEFT ")) + "JOIN LATERAL {1} ON {2}", on)


def _join(g: Generator, around: Scope, left: Relation, right: Relation) -> Relation:
    kind = g.weighted((4, "INNER"), (4, "LEFT"), (2, "RIGHT"), (2.5, "FULL"), (0.7, "CROSS"), (2, "SEMI"))
    second = "({1})" if role(right.node) is Role.JOIN else "{1}"
    if kind == "CROSS":
        return product(left, right, "{0} CROSS JOIN " + second)
    if kind != "SEMI" and g.chance(0.22) and (joined := _using(g, left, right, f"{kind} JOIN {second}")):
        return joined
    both = replace(around, columns=left.columns + right.columns, rows=around.rows * left.rows * right.rows)
    conditions = [link(g, left.columns, right.columns) if g.chance(0.9) else condition(g, both, 1)]
    if g.chance(0.3):
        conditions.append(link(g, left.columns, right.columns) if g.chance(0.25) else condition(g, both, 1))
    on = clause("ON", *conditions, minimum=1)
    if kind != "SEMI":
        joined = product(left, right, f"{{0}} {kind} JOIN {second}{{2}}", on)
        return replace(joined, rows=max(left.rows, right.rows, joined.rows // 2))
    kind = g.choose(("SEMI", "ANTI"))
    children = (left.node, right.node, on)
    if role(left.node) is Role.RELATION and g.chance(0.25):
        mirrored = f"{second} {kind} JOIN {{0}}{{2}}"
        return replace(
            right, node=Sql(f"{{0}} RIGHT {kind} JOIN {second}{{2}}", children, role=Role.JOIN, duckdb=mirrored)
        )
    duckdb = f"{{0}} {kind} JOIN {second}{{2}}"
    template = f"{{0}} {g.choose(('', 'LEFT '))}{kind} JOIN {second}{{2}}"
    return replace(left, node=Sql(template, children, role=Role.JOIN, duckdb=duckdb))


def _using(g: Generator, left: Relation, right: Relation, join: str) -> Relation | None:
    usable = [field for field in left.unambiguous() if field in right.unambiguous() and field.type not in t.NESTED]
    if not usable:
        return None
    shared = {field.name for field in left.fields} & {field.name for field in right.fields}
    if len(shared) == len(usable) and g.chance(0.5 if len(shared) < 3 else 0.1):
        keys, joined = usable, product(left, right, "{0} NATURAL " + join)
    else:
        keys = g.rng.sample(usable, min(len(usable), g.choose((1, 1, 1, 2))))
        names = Items(tuple(Sql(key.name) for key in keys), minimum=1)
        joined = product(left, right, "{0} " + join + " USING ({2})", names)
    fields = (*keys, *(field for field in joined.fields if field not in keys))
    return replace(joined, fields=fields, rows=max(left.rows, right.rows, joined.rows // 2), merged=True)
