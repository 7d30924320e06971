"""Makes a failing case as small as it can be while it still fails: the statement, then the tables and settings."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import fields, replace

from . import datatypes as t
from .cases import Case
from .schema import Table
from .tree import Dialect, Items, Node, Query, Role, Sql, literal, role, type_of, walk, with_child

Step = Callable[[Case], Iterator[Case]]


def shrink(case: Case, still_fails: Callable[[Case], bool], seconds: float) -> Case:
    """Candidates need not be valid SQL: `still_fails` turns down those that are not."""
    deadline = time.monotonic() + seconds
    rejected: set[str] = set()
    progress = True
    while progress:
        progress = False
        for step in (_simpler_statements, _simpler_databases, _simpler_settings):
            # After a success the search goes on from the same place, since what came before has just failed.
            position = 0
            candidates = list(step(case))
            while position < len(candidates):
                if time.monotonic() > deadline:
                    return case
                candidate = candidates[position]
                script = candidate.script()
                if script not in rejected and script != case.script() and still_fails(candidate):
                    rejected.add(case.script())
                    case, progress = candidate, True
                    candidates = list(step(case))
                else:
                    rejected.add(script)
                    position += 1
    return case


def _simpler_statements(case: Case) -> Iterator[Case]:
    root = case.statement
    for node in walk(root):
        if isinstance(node, Query) and node is not root:
            yield replace(case, statement=node)
    for statement in _variants(root, lambda node: node, root):
        yield replace(case, statement=statement)


def _variants(node: Node, rebuild: Callable[[Node], Node], root: Node) -> Iterator[Node]:
    """Statements in which `node` or one of its descendants is simpler. `rebuild` puts a node in its place."""
    if isinstance(node, Items) and node.fixed:
        return
    if role(node) is Role.JOIN:
        for kept, dropped in (node.children[:2], node.children[1::-1]):
            yield _without_references(rebuild(kept), _aliases(dropped))
    repeated = type_of(node) is not None and bool(node.children) and sum(other == node for other in walk(root)) > 1
    for simpler in _replacements(node):
        if repeated:
            # A group key must change in the select list too.
            yield _substitute(root, node, simpler)
        yield rebuild(simpler)
    for index, child in enumerate(node.children):

        def rebuild_child(new: Node, index: int = index) -> Node:
            return rebuild(with_child(node, index, new))

        yield from _variants(child, rebuild_child, root)


def _replacements(node: Node) -> Iterator[Node]:
    if isinstance(node, Items):
        if len(node.children) > node.minimum:
            for index in range(len(node.children)):
                yield _without_item(node, index)
    elif isinstance(node, Query):
        ctes, body, _ = node.children
        if node.limit or node.total_order:
            yield Query((ctes, body, Items(())))
        if node.limit:
            yield replace(node, limit="")
    elif node.role is Role.STRUCT_FIELDS:
        yield node.children[0]
    elif node.role is Role.SET_OPERATION:
        for side in node.children:
            yield side.children[1]
        for index in range(3):
            yield _without_output(node, index)
    elif node.role is Role.RELATION and (isinstance(node.children[0], Query) or role(node.children[0]) is Role.TABLE):
        # This also takes TABLESAMPLE, PIVOT and UNPIVOT away.
        for table in dict.fromkeys(inner for inner in walk(node) if role(inner) is Role.TABLE):
            yield Sql("{0} AS {1}", (table, node.children[1]), role=Role.RELATION)
    elif node.type is not None and node.children:
        yield from dict.fromkeys(_operands(node, node.type))
        for text in node.type.values[: 2 if node.type is t.BOOLEAN else 1]:
            yield literal(node.type, text)


def _operands(node: Node, type_: t.Type) -> Iterator[Node]:
    """The nearest descendants of a type, outside subqueries."""
    for child in node.children:
        if type_of(child) is type_:
            yield child
        elif not isinstance(child, Query):
            yield from _operands(child, type_)


def _without_item(items: Node, index: int) -> Node:
    return replace(items, children=items.children[:index] + items.children[index + 1 :])


def _without_output(node: Node, index: int) -> Node:
    if isinstance(node, Query):
        return with_child(node, 1, _without_output(node.body, index))
    if role(node) is Role.SELECT:
        return with_child(node, 0, _without_item(node.children[0], index))
    return replace(node, children=tuple(_without_output(side, index) for side in node.children))


def _substitute(node: Node, old: Node, new: Node) -> Node:
    if node == old:
        return new
    return (
        replace(node, children=tuple(_substitute(child, old, new) for child in node.children))
        if node.children
        else node
    )


def _aliases(relation: Node) -> tuple[str, ...]:
    return tuple(
        node.children[1].render(Dialect.ICESQL) + "." for node in walk(relation) if role(node) is Role.RELATION
    )


def _without_references(node: Node, aliases: tuple[str, ...]) -> Node:
    """Drops the innermost list items that name a column of the aliases."""
    children = tuple(_without_references(child, aliases) for child in node.children)
    if isinstance(node, Items):
        kept = tuple(child for child in children if not _refers_to(child, aliases))
        children = kept if len(kept) >= min(node.minimum, 1) else children
    return replace(node, children=children)


def _refers_to(node: Node, aliases: tuple[str, ...]) -> bool:
    return any(role(inner) is Role.COLUMN and inner.render(Dialect.ICESQL).startswith(aliases) for inner in walk(node))


def _simpler_databases(case: Case) -> Iterator[Case]:
    words = set(re.findall(r"\w+", case.statement.render(Dialect.ICESQL)))
    used = tuple(table for table in case.database if table.name in words)
    narrow = tuple(_keeping(table, words) for table in used)
    for database in (tuple(map(_plain, narrow)), narrow, used):
        yield replace(case, database=database)
    for index, table in enumerate(case.database):
        for simpler in _simpler_tables(table):
            if simpler.rows or table.name != case.changed_table:
                yield replace(case, database=(*case.database[:index], simpler, *case.database[index + 1 :]))


def _keeping(table: Table, names: set[str]) -> Table:
    """The table with `id` and only the named columns."""
    kept = [index for index, column in enumerate(table.columns) if index == 0 or column.name in names]
    gone = {column.name for column in table.columns[1:]} - names

    def mentions_gone(text: str) -> bool:
        return not gone.isdisjoint(re.findall(r"\w+", text))

    return Table(
        table.name,
        tuple(table.columns[index] for index in kept),
        tuple(replace(row, values=tuple(row.values[index] for index in kept)) for row in table.rows),
        tuple(term for term in table.partitioning if not mentions_gone(term)),
        tuple(term for term in table.sort_order if not mentions_gone(term)),
        tuple(pair for pair in table.properties if not mentions_gone(pair[0])),
    )


def _plain(table: Table) -> Table:
    """The live rows, in one file."""
    needs_version_3 = any(column.type in t.VERSION_3 for column in table.columns)
    return Table(
        table.name,
        tuple(replace(column, required=False) for column in table.columns),
        tuple(replace(row, batch=0) for row in table.rows if not row.deleted),
        properties=(("format-version", "3"),) if needs_version_3 else (),
    )


def _simpler_tables(table: Table) -> Iterator[Table]:
    yield _plain(table)
    size = len(table.rows)
    while size:
        for start in range(0, len(table.rows), size):
            yield replace(table, rows=table.rows[:start] + table.rows[start + size :])
        size //= 2
    names = {column.name for column in table.columns}
    for column in table.columns[1:]:
        yield _keeping(table, names - {column.name})
    yield replace(table, partitioning=())
    yield replace(table, sort_order=())
    yield replace(table, rows=tuple(replace(row, batch=0) for row in table.rows))
    for pair in table.properties:
        yield replace(table, properties=tuple(other for other in table.properties if other != pair))
    for optional in table.columns:
        yield replace(table, columns=tuple(replace(c, required=False) if c is optional else c for c in table.columns))


def _simpler_settings(case: Case) -> Iterator[Case]:
    yield replace(case, settings=type(case.settings)())
    for setting in fields(case.settings):
        yield replace(case, settings=replace(case.settings, **{setting.name: None}))
