"""What the generator may use at one place in a statement, and its state across the statement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple, TypeVar

from . import datatypes as t
from .datatypes import Type
from .schema import Database
from .tree import Node, Role, Sql, literal

T = TypeVar("T")

MAX_ROWS = 600
"""The estimated rows past which no table is joined and no subquery is added."""


class Field(NamedTuple):
    name: str
    type: Type


@dataclass(frozen=True)
class Source:
    """Something to select from: a table, a CTE or a query."""

    node: Node
    fields: tuple[Field, ...]
    rows: int
    key: tuple[str, ...] | None = None
    """Fields that tell its rows apart, if any are known to."""


@dataclass(frozen=True)
class Scope:
    columns: tuple[Sql, ...] = ()
    """Qualified columns, or after GROUP BY the group keys."""
    unqualified: tuple[Sql, ...] = ()
    outer: tuple[Sql, ...] = ()
    key: tuple[Sql, ...] | None = None
    """Expressions that tell the rows apart. Windows that depend on the order of peers need them."""
    aggregated: Scope | None = None
    """The scope of aggregates' arguments, where aggregates are allowed."""
    windows: bool = False
    depth: int = 0
    """How many more levels of subqueries are allowed."""
    rows: int = 1
    ctes: tuple[Source, ...] = ()

    def nested(self, *, correlated: bool = True) -> Scope:
        """The scope around a subquery."""
        if not correlated:
            return Scope(depth=self.depth - 1, ctes=self.ctes)
        visible = tuple(column for column in self.columns if column.role is Role.COLUMN)
        return Scope(outer=visible + self.outer, depth=self.depth - 1, rows=self.rows, ctes=self.ctes)

    def with_names(self, names: Sequence[Sql]) -> Scope:
        """With aliases or a lambda's parameters, repeated so that they are drawn about as often as all columns."""
        return replace(self, columns=self.columns + tuple(names) * (1 + len(self.columns) // 3))

    def plain(self) -> Scope:
        """Without subqueries and outer references."""
        return replace(self, outer=(), depth=0)


@dataclass
class Generator:
    rng: Random
    database: Database
    subquery: Callable[[Generator, Scope, Sequence[Type] | None, bool], Source]
    """Makes a query with the given column types, and at most one row if the flag is set."""
    tables_left: int
    extended: bool
    """Whether to draw from all forms, or only from the basic ones."""
    aliases: int = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def extra(self, probability: float) -> bool:
        """The chance of a form that is not basic. Without those it draws nothing, so they change no basic statement."""
        return self.extended and self.chance(probability)

    def choose(self, options: Sequence[T]) -> T:
        return options[int(self.rng.random() * len(options))]

    def weighted(self, *options: tuple[float, T]) -> T:
        return self.rng.choices([option for _, option in options], [weight for weight, _ in options])[0]

    def alias(self, prefix: str = "r") -> str:
        self.aliases += 1
        return f"{prefix}{self.aliases}"

    def can_nest(self, scope: Scope) -> bool:
        return scope.depth > 0 and self.tables_left > 0 and scope.rows < MAX_ROWS

    def literal(self, type_: Type) -> Sql:
        return literal(type_, self.choose(type_.values))

    def type_in(self, scope: Scope) -> Type:
        """A type that can be compared and sorted, usually that of a column in scope."""
        columns = scope.aggregated.columns if scope.aggregated and self.chance(0.6) else scope.columns
        type_ = self.choose(columns).type if columns and self.chance(0.85) else self.choose(t.COMMON)
        return t.INT if type_ is None or type_ is t.MAP else type_

    def direction(self) -> str:
        return self.choose(("", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"))


def column(alias: str, field: Field) -> Sql:
    return Sql(f"{alias}.{field.name}", type=field.type, role=Role.COLUMN)
