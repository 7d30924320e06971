"""Select lists whose aliases are used again, and the expansion of a struct with `.*`."""

from collections.abc import Sequence
from dataclasses import replace

from . import datatypes as t
from .datatypes import Type
from .expressions import condition, expression
from .scope import Field, Generator, Scope
from .tree import Node, Query, Role, Sql, role, walk


def with_aliases(
    g: Generator, scope: Scope, rows: Scope, types: Sequence[Type] | None
) -> tuple[list[Sql], tuple[Field, ...], list[Sql]]:
    """Items that may use the aliases before them, their fields, and conditions for WHERE that use the aliases."""
    items, fields = [], []
    for_items: list[Sql] = []
    for_where: list[Sql] = []
    for index in range(len(types) if types else g.choose((2, 3, 4))):
        visible = scope.with_names(for_items)
        type_ = types[index] if types else g.type_in(visible)
        value = expression(g, visible, type_, g.choose((0, 1, 1, 2)))
        name = Sql(g.alias("a"), type=type_)
        items.append(Sql("{0} AS " + name.template, (value,)))
        fields.append(Field(name.template, type_))
        parts = list(walk(value))
        if any(role(part) is Role.WINDOW for part in parts):
            continue
        # DuckDB lets no later item use the alias of a subquery.
        if not any(isinstance(part, Query) for part in parts):
            for_items.append(name)
        if not any(_is_aggregated(part, for_items, for_where) for part in parts):
            for_where.append(name)
    if not for_where or g.chance(0.4):
        return items, tuple(fields), []
    return items, tuple(fields), [condition(g, replace(rows, unqualified=()).with_names(for_where), g.choose((0, 1)))]


def _is_aggregated(part: Node, aliases: list[Sql], of_rows: list[Sql]) -> bool:
    return role(part) is Role.AGGREGATE or part in aliases and part not in of_rows


def struct_fields(g: Generator, scope: Scope, fields: Sequence[Field]) -> tuple[Sql, tuple[Field, ...]] | None:
    """An item such as `r.rec.*` and its two fields, if their names are free. They have none beside a nameless one."""
    structs = [column for column in scope.columns if column.type is t.STRUCT and column.role is Role.COLUMN]
    structs += [column for column in scope.unqualified if column.type is t.STRUCT]
    names = {field.name for field in fields}
    if not structs or names & {"k", "s"}:
        return None
    item = Sql("{0}.*", (g.choose(structs),), role=Role.STRUCT_FIELDS, duckdb="({0})['k'] AS k, ({0})['s'] AS s")
    return item, (Field("" if "" in names else "k", t.INT), Field("" if "" in names else "s", t.STRING))
