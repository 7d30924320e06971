"""The items of a FROM clause, and the columns that they bring into scope."""

from collections import Counter
from dataclasses import dataclass, replace

from .schema import Table
from .scope import Field, Generator, Scope, Source, column
from .tree import Node, Role, Sql


@dataclass(frozen=True)
class Relation:
    node: Node
    columns: tuple[Sql, ...]
    fields: tuple[Field, ...]
    """What unqualified names can mean. The key of USING is here once."""
    rows: int
    key: tuple[Sql, ...] | None
    merged: bool = False
    """Whether USING or NATURAL has merged columns. The engines put those in different places in `*`."""

    def unambiguous(self) -> list[Field]:
        counts = Counter(field.name for field in self.fields)
        return [field for field in self.fields if counts[field.name] == 1]

    def scope(self, around: Scope) -> Scope:
        unqualified = tuple(Sql(field.name, type=field.type) for field in self.unambiguous())
        return replace(
            around, columns=self.columns, unqualified=unqualified, key=self.key, rows=around.rows * self.rows
        )


def table_source(table: Table) -> Source:
    fields = tuple(Field(column.name, column.type) for column in table.columns)
    return Source(Sql(table.name, role=Role.TABLE), fields, max(len(table.rows), 1), ("id",))


def named(source: Source, alias: str, template: str = "{0} AS {1}", *, duckdb: str | None = None) -> Relation:
    columns = {field.name: column(alias, field) for field in source.fields}
    key = None if source.key is None else tuple(columns[name] for name in source.key)
    node = Sql(template, (source.node, Sql(alias)), role=Role.RELATION, duckdb=duckdb)
    return Relation(node, tuple(columns.values()), source.fields, source.rows, key)


def random_table(g: Generator) -> Table:
    g.tables_left -= 1
    return g.database[-1] if g.chance(0.08) else g.choose(g.database[:-1])


def product(left: Relation, right: Relation, template: str, *more: Node, duckdb: str | None = None) -> Relation:
    return Relation(
        Sql(template, (left.node, right.node, *more), role=Role.JOIN, duckdb=duckdb),
        left.columns + right.columns,
        left.fields + right.fields,
        left.rows * right.rows,
        None if left.key is None or right.key is None else left.key + right.key,
        left.merged or right.merged,
    )
