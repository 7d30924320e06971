"""The syntax tree of a statement, which renders in each engine's spelling."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from .datatypes import Type


class Dialect(Enum):
    ICESQL = auto()
    DUCKDB = auto()


class Role(Enum):
    """What a piece of SQL is, where the shrinker or the comparison needs to know."""

    OTHER = auto()
    COLUMN = auto()
    AGGREGATE = auto()
    WINDOW = auto()
    POSITION = auto()  # a sort key such as `2 DESC`
    ALL_COLUMNS = auto()  # the sort key of ORDER BY ALL
    STRUCT_FIELDS = auto()  # `rec.*`, which is two output columns
    SELECT = auto()  # its first child is the select list
    SET_OPERATION = auto()  # its children are two queries
    RELATION = auto()  # its children are a table's name, a query or what is unnested, and the alias
    TABLE = auto()
    JOIN = auto()  # its first two children are its sides
    CHANGE = auto()  # INSERT, DELETE, UPDATE or MERGE; its first child is the table's name
    FALLIBLE = auto()  # a statement that must fail in both engines or in neither


@dataclass(frozen=True)
class Sql:
    """A template whose `{0}`, `{1}`, ... stand for the children. An expression has a type."""

    template: str
    children: tuple[Node, ...] = ()
    type: Type | None = None
    role: Role = Role.OTHER
    duckdb: str | None = None
    """DuckDB's template, where it needs another to mean the same."""

    def render(self, dialect: Dialect) -> str:
        template = self.duckdb if dialect is Dialect.DUCKDB and self.duckdb is not None else self.template
        return template.format(*[child.render(dialect) for child in self.children]) if self.children else template


@dataclass(frozen=True)
class Items:
    """A list, or an optional clause. With no children it renders as nothing."""

    children: tuple[Node, ...]
    prefix: str = ""
    separator: str = ", "
    minimum: int = 0
    fixed: bool = False
    """The items make the answer unique, so the shrinker must keep them."""

    def render(self, dialect: Dialect) -> str:
        if not self.children:
            return ""
        return self.prefix + self.separator.join([child.render(dialect) for child in self.children])


@dataclass(frozen=True)
class Query:
    """Its children are the WITH clause, a SELECT or set operation, and the sort keys."""

    children: tuple[Node, ...]
    total_order: bool = False
    """Every output column follows the sort keys, so that only equal rows tie. A limit needs this."""
    limit: str = ""

    @property
    def body(self) -> Node:
        return self.children[1]

    @property
    def positions(self) -> list[int]:
        """The output columns that are sort keys by position, from 0."""
        keys = self.children[2].children
        return [int(key.template.split()[0]) - 1 for key in keys if isinstance(key, Sql) and key.role is Role.POSITION]

    def render(self, dialect: Dialect) -> str:
        ctes, body, order = self.children
        keys = [key.render(dialect) for key in order.children]
        if self.total_order and Role.ALL_COLUMNS not in map(role, order.children):
            positions = self.positions
            keys += [str(index + 1) for index in range(width(body)) if index not in positions]
        clauses = (
            ctes.render(dialect),
            body.render(dialect),
            "ORDER BY " + ", ".join(keys) if keys else "",
            self.limit,
        )
        return " ".join(filter(None, clauses))


Node = Sql | Items | Query


def role(node: Node) -> Role:
    return node.role if isinstance(node, Sql) else Role.OTHER


def type_of(node: Node) -> Type | None:
    return node.type if isinstance(node, Sql) else None


def width(node: Node) -> int:
    """The number of output columns of a query without a bare `*`."""
    if isinstance(node, Query):
        return width(node.body)
    first = node.children[0]
    if role(node) is not Role.SELECT:
        return width(first)
    return sum(2 if role(item) is Role.STRUCT_FIELDS else 1 for item in first.children)


def walk(node: Node) -> Iterator[Node]:
    """A node and all its descendants, parents first."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def with_child(node: Node, index: int, child: Node) -> Node:
    return replace(node, children=(*node.children[:index], child, *node.children[index + 1 :]))


def clause(prefix: str, *conditions: Node, minimum: int = 0) -> Items:
    """A clause such as WHERE, of conditions that must all hold."""
    return Items(conditions, f" {prefix} ", " AND ", minimum)


def literal(type_: Type, text: str) -> Sql:
    return Sql(text, type=type_, duckdb=type_.duckdb_literal(text))


def null(type_: Type) -> Sql:
    declared = type_.declarations[0]
    return Sql(f"CAST(NULL AS {declared.icesql})", type=type_, duckdb=f"CAST(NULL AS {declared.duckdb})")
