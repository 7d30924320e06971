"""Random INSERT, DELETE, UPDATE and MERGE statements."""

from dataclasses import replace

from . import datatypes as t
from .expressions import condition, expression, link
from .joins import from_clause
from .relations import Relation, named, random_table, table_source
from .schema import Column, Table
from .scope import Field, Generator, Scope, Source
from .tree import Items, Node, Role, Sql, clause

_AROUND = Scope(depth=2)


def statement(g: Generator) -> Node:
    g.tables_left -= 1
    table = g.choose([table for table in g.database if table.rows])
    target = named(table_source(table), g.alias())
    form = g.weighted(
        (3, _delete),
        (3, _update),
        (3, _merge),
        (1, _insert),
        (3 * g.extended, _delete_using),
        (3 * g.extended, _update_from),
    )
    template, children = form(g, table, target)
    return Sql(template, target.node.children + children, role=Role.CHANGE)


Form = tuple[str, tuple[Node, ...]]
"""A template and its children from `{2}` on. `{0}` is the table and `{1}` its alias."""


def _where(g: Generator, scope: Scope) -> Items:
    return clause(
        "WHERE", *[condition(g, scope, g.choose((0, 1, 2))) for _ in range(g.weighted((1, 0), (16, 1), (3, 2)))]
    )


def _delete(g: Generator, table: Table, target: Relation) -> Form:
    return "DELETE FROM {0} AS {1}{2}", (_where(g, target.scope(_AROUND)),)


def _update(g: Generator, table: Table, target: Relation) -> Form:
    scope = target.scope(_AROUND)
    return "UPDATE {0} AS {1} SET {2}{3}", (_assignments(g, table, scope), _where(g, scope))


def _delete_using(g: Generator, table: Table, target: Relation) -> Form:
    """A row may have several matches, and counts once."""
    source = from_clause(g, _AROUND, g.alias())
    conditions = [link(g, target.columns, source.columns), *_maybe(g, _joined(g, target, source), 0.5)]
    return "DELETE FROM {0} AS {1} USING {2}{3}", (source.node, clause("WHERE", *conditions))


def _update_from(g: Generator, table: Table, target: Relation) -> Form:
    source = _merge_source(g)
    both = _joined(g, target, source)
    # The source's first column is unique, so no target row has two matches.
    matched_on = g.choose([column for column in target.columns if column.type is t.INT])
    where = Sql("{0} = {1}{2}", (matched_on, source.columns[0], clause("AND", *_maybe(g, both, 0.4))))
    return "UPDATE {0} AS {1} SET {2} FROM {3} WHERE {4}", (_assignments(g, table, both), source.node, where)


def _joined(g: Generator, target: Relation, source: Relation) -> Scope:
    return replace(_AROUND, columns=target.columns + source.columns, rows=target.rows, depth=int(g.chance(0.3)))


def _insert(g: Generator, table: Table, target: Relation) -> Form:
    source = named(g.subquery(g, _AROUND, (), False), g.alias(), "({0}) AS {1}")
    names, values = _new_row(g, table, source.scope(Scope()))
    return "INSERT INTO {0} (" + names + ") SELECT {2} FROM {3}", (values, source.node)


def _value(g: Generator, column: Column, scope: Scope) -> Sql:
    value = expression(g, scope, column.type, g.choose((0, 1, 1, 2)))
    return Sql("coalesce({0}, {1})", (value, g.literal(column.type))) if column.required else value


def _assignments(g: Generator, table: Table, scope: Scope) -> Items:
    columns = g.rng.sample(table.columns, g.choose((1, 1, 2, 3)))
    return Items(tuple(Sql(column.name + " = {0}", (_value(g, column, scope),)) for column in columns), minimum=1)


def _new_row(g: Generator, table: Table, scope: Scope) -> tuple[str, Items]:
    columns = [column for column in table.columns if column.required or column.name == "id" or g.chance(0.4)]
    values = tuple(_value(g, column, scope) for column in columns)
    return ", ".join(column.name for column in columns), Items(values, minimum=len(values))


def _merge(g: Generator, table: Table, target: Relation) -> Form:
    source = _merge_source(g)
    both = _joined(g, target, source)
    # The source's first column is unique, so no target row has two matches.
    matched_on = g.choose([column for column in target.columns if column.type is t.INT])
    on = Sql("{0} = {1}{2}", (matched_on, source.columns[0], clause("AND", *_maybe(g, both.plain(), 0.25))))

    def when(event: str, scope: Scope, *, last: bool) -> Sql:
        if event == "NOT MATCHED":
            names, values = _new_row(g, table, scope)
            action = Sql("INSERT (" + names + ") VALUES ({0})", (values,))
        else:
            action = Sql("DELETE") if g.chance(0.35) else Sql("UPDATE SET {0}", (_assignments(g, table, scope),))
        test = clause("AND", *_maybe(g, scope, 0.4 if last else 1), minimum=int(not last))
        return Sql(f"WHEN {event}{{0}} THEN {{1}}", (test, action))

    events = (
        ("MATCHED", both, g.choose((0, 1, 1, 2))),
        ("NOT MATCHED", replace(both, columns=source.columns), g.choose((0, 1, 1, 2))),
        ("NOT MATCHED BY SOURCE", replace(both, columns=target.columns), g.choose((0, 0, 1))),
    )
    clauses = [when(event, scope, last=index == count - 1) for event, scope, count in events for index in range(count)]
    actions = Items(tuple(clauses or [when("MATCHED", both, last=True)]), separator=" ", minimum=1)
    return "MERGE INTO {0} AS {1} USING {2} ON {3} {4}", (source.node, on, actions)


def _maybe(g: Generator, scope: Scope, probability: float) -> list[Sql]:
    return [condition(g, scope, 1)] if g.chance(probability) else []


def _merge_source(g: Generator) -> Relation:
    if g.chance(0.5):
        return named(table_source(random_table(g)), g.alias())
    other = g.choose([type_ for type_ in t.COMMON if type_ is not t.BOOLEAN])
    rows = g.subquery(g, _AROUND, (t.INT, other), False)
    grouped = Sql("SELECT a AS id, max(b) AS v, count(*) AS n FROM ({0}) AS s(a, b) GROUP BY a", (rows.node,))
    fields = (Field("id", t.INT), Field("v", other), Field("n", t.INT))
    return named(Source(grouped, fields, rows.rows), g.alias(), "({0}) AS {1}")
