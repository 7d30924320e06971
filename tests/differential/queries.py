"""Random queries, each with one right answer: whatever has a limit is in a total order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from . import datatypes as t
from . import select_lists, unnesting
from .datatypes import Type
from .expressions import condition, expression, link
from .joins import from_clause
from .library import CALENDAR_TYPES
from .relations import Relation, random_table
from .scope import MAX_ROWS, Field, Generator, Scope, Source
from .tree import Items, Node, Query, Role, Sql, clause, role, type_of, walk

_NOTHING = Items(())
_FETCH = {
    "LIMIT 1": "FETCH FIRST ROW ONLY",
    "LIMIT 2": "FETCH FIRST 2 ROWS ONLY",
    "LIMIT 5": "FETCH NEXT 5 ROWS ONLY",
    "LIMIT 1 OFFSET 1": "OFFSET 1 ROW FETCH NEXT 1 ROW ONLY",
    "LIMIT 3 OFFSET 1": "OFFSET 1 ROWS FETCH FIRST 3 ROWS ONLY",
}


@dataclass(frozen=True)
class _Body:
    """A SELECT or a set operation, before ORDER BY."""

    source: Source
    sortable: bool = True
    """Whether every output column can be a sort key."""
    scope: Scope | None = None
    """The scope of sort keys that are not output columns, where those are allowed."""
    single_row: bool = False


def statement(g: Generator) -> Node:
    """A query whose columns need no names, and may share one."""
    return _query(g, Scope(depth=3), (), single_row=False, outermost=True).node


def subquery(g: Generator, around: Scope, types: Sequence[Type] | None, single_row: bool) -> Source:
    """`types` is empty for any named columns, and `None` where the columns do not matter."""
    return _query(g, around, types, single_row=single_row, outermost=False)


def _query(g: Generator, around: Scope, types: Sequence[Type] | None, *, single_row: bool, outermost: bool) -> Source:
    ctes = _NOTHING
    if g.can_nest(around) and g.chance(0.14 if outermost else 0.04):
        ctes, around = _with(g, around)
    if g.tables_left > 1 and g.chance(0.11):
        body = _set_operation(g, around, types)
    else:
        body = _select(g, around, types, single_row=single_row, outermost=outermost)
    source = body.source
    limit = ""
    if single_row and not body.single_row:
        limit = g.choose(("LIMIT 1", "LIMIT 1", "LIMIT 1 OFFSET 1"))
    elif body.sortable and g.chance(0.2):
        limit = g.choose(("LIMIT 1", "LIMIT 2", "LIMIT 3", "LIMIT 5", "LIMIT 50", "LIMIT 3 OFFSET 1", "OFFSET 2"))
        limit = "LIMIT 0" if g.chance(0.03) else limit
    if not limit and not (body.sortable and g.chance(0.45 if outermost else 0.04)):
        return replace(source, node=Query((ctes, source.node, _NOTHING)))
    total = bool(limit) or g.chance(0.6)
    keys = _sort_keys(g, body, by_position=not total)
    if total and body.sortable and g.extra(0.15):
        keys = Items((Sql("ALL" + g.direction(), role=Role.ALL_COLUMNS),))
    if g.extra(0.2):
        limit = _FETCH.get(limit, limit)
    return replace(source, node=Query((ctes, source.node, keys), total, limit), rows=1 if single_row else source.rows)


def _sort_keys(g: Generator, body: _Body, *, by_position: bool) -> Items:
    width = len(body.source.fields)
    keys = []
    for index in g.rng.sample(range(width), min(width, g.choose((1, 1, 2)))):
        key = Sql(f"{index + 1}{g.direction()}", role=Role.POSITION)
        if not by_position and body.scope and g.chance(0.45):
            value = expression(g, body.scope, g.type_in(body.scope), g.choose((0, 0, 1, 2)))
            # A constant could be taken for a position.
            if any(role(node) in (Role.COLUMN, Role.AGGREGATE) for node in walk(value)):
                key = Sql("{0}" + g.direction(), (value,))
        elif not by_position and (name := body.source.fields[index].name) and g.chance(0.4):
            key = Sql(name + g.direction())
        keys.append(key)
    return Items(tuple(keys))


def _with(g: Generator, around: Scope) -> tuple[Items, Scope]:
    definitions = []
    recursive = g.chance(0.1)
    for index in range(g.choose((1, 1, 2))):
        name = g.alias("w")
        if recursive and index == 0:
            source = _recursion(g, name)
        else:
            source = subquery(g, around.nested(correlated=g.chance(0.3)), (), False)
        definitions.append(Sql(name + " AS ({0})", (source.node,)))
        around = replace(around, ctes=(*around.ctes, replace(source, node=Sql(name))))
    return Items(tuple(definitions), "WITH RECURSIVE " if recursive else "WITH "), around


def _recursion(g: Generator, name: str) -> Source:
    table = random_table(g)
    text = (
        f"SELECT id, CAST(0 AS BIGINT) AS n FROM {{0}} WHERE id < 3 {g.choose(('UNION', 'UNION ALL'))} "
        f"SELECT e.id, p.n + 1 FROM {name} AS p JOIN {{0}} AS e ON e.k = p.id WHERE p.n < 2"
    )
    node = Sql(text, (Sql(table.name, role=Role.TABLE),))
    return Source(node, (Field("id", t.INT), Field("n", t.INT)), 2 * len(table.rows) + 1)


def _set_operation(g: Generator, around: Scope, types: Sequence[Type] | None) -> _Body:
    types = types or [g.choose(t.COMMON) for _ in range(g.choose((1, 2, 2, 3)))]
    g.tables_left -= 1
    left = subquery(g, around, types, False)
    g.tables_left += 1
    right = subquery(g, around, types, False)
    operator = g.choose(("UNION", "UNION", "UNION ALL", "UNION ALL", "UNION ALL", "EXCEPT", "INTERSECT"))
    if not operator.startswith("UNION") and g.chance(0.5):
        operator += " ALL"
    node = Sql("({0}) " + operator + " ({1})", (left.node, right.node), role=Role.SET_OPERATION)
    return _Body(Source(node, left.fields, left.rows + right.rows))


def _select(g: Generator, around: Scope, types: Sequence[Type] | None, *, single_row: bool, outermost: bool) -> _Body:
    alias = g.alias()
    if around.outer and g.chance(0.08):
        # An alias that hides an outer one.
        alias = g.choose(around.outer).template.split(".")[0]
        around = replace(around, outer=tuple(c for c in around.outer if not c.template.startswith(alias + ".")))
    relation = from_clause(g, around, alias)
    if around.rows * relation.rows * 3 < MAX_ROWS and g.extra(0.07):
        relation = unnesting.trailing(g, around, relation)
    rows = relation.scope(around)
    conditions = [link(g, rows.columns, around.outer)] if around.outer and g.chance(0.65) else []
    if g.chance(0.3 if conditions else 0.5):
        conditions.append(condition(g, rows, g.choose((0, 1, 1, 2))))

    grouping = g.weighted((6, "none"), (12 if single_row else 1, "all"), (2.5, "keys"))
    scope, group_by, having, extras = rows, _NOTHING, clause("HAVING"), list[Sql]()
    if grouping != "none":
        scope, group_by, extras = _grouping(g, rows, keyed=grouping == "keys")
        if g.chance(0.25):
            having = clause("HAVING", condition(g, scope, 1))
    scope = replace(scope, windows=grouping != "all" and g.chance(0.2))
    # In these clauses an unqualified name could also mean an output column.
    late = replace(scope, unqualified=())
    qualify = _qualify(g, late) if scope.windows and g.chance(0.25) else clause("QUALIFY")
    distinct = g.chance(0.12)

    star = not types and grouping == "none" and not distinct and g.chance(0.3 if types is None else 0.08)
    if (
        star
        and not relation.merged
        and (outermost or types is None or len(relation.unambiguous()) == len(relation.fields))
    ):
        items, fields, sortable = [Sql("*")], relation.fields, False
        key = _names_of(relation.key, relation.columns, fields)
    elif types is not None and g.extra(0.1):
        items, fields, filters = select_lists.with_aliases(g, scope, rows, types)
        conditions += filters
        sortable, key = True, None
    else:
        values = _outputs(g, scope, types, extras, approximate=outermost and not distinct)
        items, fields = _name(g, values, relation, outermost=outermost)
        sortable = all(value.type is not t.APPROXIMATE for value in values)
        key = _names_of(relation.key, values, fields) if grouping == "none" else None
        if types == () and g.extra(0.35) and (expanded := select_lists.struct_fields(g, scope, fields)):
            items, fields = [*items, expanded[0]], fields + expanded[1]
    node = Sql(
        "SELECT {1}{0} FROM {2}{3}{4}{5}{6}",
        (
            Items(tuple(items), minimum=1),
            Items((Sql("DISTINCT "),) * distinct),
            relation.node,
            clause("WHERE", *conditions),
            group_by,
            having,
            qualify,
        ),
        role=Role.SELECT,
    )
    single = grouping == "all" and (bool(having.children) or any(map(_aggregates, items)))
    # A sort key may not be what turns the query into an aggregation.
    hidden_keys = not distinct and (single or grouping != "all")
    source = Source(node, fields, 1 if single else relation.rows, key)
    return _Body(source, sortable, late if hidden_keys else None, single)


def _aggregates(node: Node) -> bool:
    """Whether an expression has an aggregate outside its subqueries."""
    if isinstance(node, Query):
        return False
    return role(node) is Role.AGGREGATE or any(map(_aggregates, node.children))


def _names_of(key: tuple[Sql, ...] | None, values: Sequence[Sql], fields: Sequence[Field]) -> tuple[str, ...] | None:
    if key is None or not all(part in values for part in key):
        return None
    return tuple(fields[values.index(part)].name for part in key)


def _grouping(g: Generator, rows: Scope, *, keyed: bool) -> tuple[Scope, Items, list[Sql]]:
    """The scope after grouping, the GROUP BY clause, and calls of `grouping` that the select list may use."""
    qualified = replace(rows, unqualified=())
    keys: list[Sql] = []
    for _ in range(g.choose((1, 1, 2, 2, 3)) if keyed else 0):
        key = expression(g, qualified.plain(), g.type_in(rows), g.choose((0, 0, 1)))
        if key not in keys and any(node in rows.columns for node in walk(key)):
            keys.append(key)
    if keyed and not keys:
        keys = [Sql("({0} IS NULL)", (rows.columns[0],), t.BOOLEAN)]
    scope = replace(qualified, columns=tuple(keys), key=None, aggregated=qualified)
    if not keyed or g.chance(0.72):
        return replace(scope, key=tuple(keys)), Items(tuple(keys), " GROUP BY "), []
    keys = [key for key in keys if not _has_synonym(g, key, keys)]
    scope, listed = replace(scope, columns=tuple(keys)), Items(tuple(keys), minimum=1)
    if g.extra(0.3):
        kind = g.choose(("ROLLUP", "ROLLUP", "CUBE"))
        sets = Sql("{0} WITH " + kind, (listed,), duckdb=kind + " ({0})")
    elif g.chance(0.6):
        sets = Sql(g.choose(("ROLLUP ({0})", "CUBE ({0})")), (listed,))
    else:
        subsets = [keys, *(g.rng.sample(keys, g.rng.randrange(len(keys) + 1)) for _ in range(g.choose((1, 2))))]
        each = tuple(Sql("({0})", (Items(tuple(subset)),)) for subset in subsets)
        sets = Sql("GROUPING SETS ({0})", (Items(each, minimum=1),))
    name = "grouping_id" if g.extra(0.2) else "grouping"
    return scope, Items((sets,), " GROUP BY "), [Sql(name + "({0})", (g.choose(keys),), t.INT)]


def _has_synonym(g: Generator, key: Sql, keys: list[Sql]) -> bool:
    """Whether a key takes a part of another key that an output could spell differently.

    With the keys `rec` and `rec.s`, icesql matches `rec['s']` to the latter and DuckDB computes it from the former.
    Nor does DuckDB take the keys `rec.s` and `rec['s']` for one.
    The two differ in a grouping set that has only one of them. So do `year(d)` and `extract(year FROM d)`.
    """
    dotted = {other.children for other in keys if other.template in ("{0}.k", "{0}.s")}
    if any(part.children in dotted for part in walk(key) if isinstance(part, Sql) and part.template.endswith("']")):
        return True
    wholes = (*t.NESTED, *CALENDAR_TYPES) if g.extended else (t.STRUCT,)
    return any(
        type_of(part) in (t.INT, t.STRING, t.DATE) and child in keys and type_of(child) in wholes
        for part in walk(key)
        for child in part.children
    )


def _qualify(g: Generator, scope: Scope) -> Items:
    value = expression(g, scope, t.INT, 0)
    if value.role is not Role.WINDOW:
        return clause("QUALIFY")
    test = Sql("({0} " + g.choose(("<=", "=", ">", "<")) + " {1})", (value, Sql(g.choose(("1", "2", "3")))))
    return clause("QUALIFY", test)


def _outputs(
    g: Generator, scope: Scope, types: Sequence[Type] | None, extras: list[Sql], *, approximate: bool
) -> list[Sql]:
    if types:
        return [expression(g, scope, type_, g.choose((0, 0, 1, 2))) for type_ in types]
    count = 1 if types is None else g.choose((1, 2, 2, 3, 3, 4))
    values = [expression(g, scope, g.type_in(scope), g.choose((0, 0, 1, 1, 2))) for _ in range(count)]
    if scope.aggregated:
        values += [value for value in (*scope.columns, *extras) if g.chance(0.6)]
    elif scope.key and g.chance(0.35):
        values += scope.key
    if approximate and g.chance(0.2 if scope.aggregated or scope.windows else 0.03):
        values.append(expression(g, scope, t.APPROXIMATE, 1))
    g.rng.shuffle(values)
    return values


def _name(
    g: Generator, values: list[Sql], relation: Relation, *, outermost: bool
) -> tuple[list[Sql], tuple[Field, ...]]:
    """Names the outputs, often as some input column is named. A field's name is empty if it cannot be referred to."""
    items, names = [], list[str]()
    for index, value in enumerate(values):
        own = (
            value.template.split(".")[-1]
            if value.role is Role.COLUMN or value in relation.scope(Scope()).unqualified
            else ""
        )
        if outermost and g.chance(0.4) or own and own not in names and g.chance(0.6):
            items.append(value)
            names.append(own)
            continue
        name = g.choose((*(value.type or t.INT).names, f"c{index}", "id" if value.type is t.INT else f"c{index}"))
        if name in names and not (outermost and g.chance(0.3)):
            name = f"c{index}x"
        items.append(Sql("{0} AS " + name, (value,)))
        names.append(name)
    # The engines name an unaliased expression differently, and one of those names could repeat an alias.
    # icesql names `rec.k` after its field.
    taken = names + [item.template[-1] for item in items if item.template in ("{0}.k", "{0}.s")]
    fields = (Field(name if taken.count(name) == 1 else "", value.type or t.INT) for name, value in zip(names, values))
    return items, tuple(fields)
