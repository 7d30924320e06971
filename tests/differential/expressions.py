"""Random expressions and conditions of a given type. `size` bounds the depth of their operators."""

from collections.abc import Callable
from dataclasses import replace

from . import aggregates, lambdas
from . import datatypes as t
from .datatypes import Type
from .functions import FUNCTIONS, Function
from .library import CALENDAR_TYPES, LIBRARY, calendar_tests
from .scope import Generator, Scope
from .tree import Items, Node, Role, Sql, null

COMPARISONS = ("=", "=", "<>", "<>", "<", "<=", "<=", ">", ">=", ">=")
_NULL_SAFE = ("IS DISTINCT FROM", "IS NOT DISTINCT FROM")


def expression(g: Generator, scope: Scope, type_: Type, size: int) -> Sql:
    if scope.windows and g.chance(0.4) and (call := aggregates.window(g, scope, type_, expression)):
        return call
    if size <= 0 or type_ is t.MAP:
        return _leaf(g, scope, type_)
    if type_ in lambdas.RESULTS and g.extra(0.3 if type_ is t.LIST else 0.05):
        return lambdas.call(g, scope, type_, size - 1, expression)
    if type_ is t.BOOLEAN and g.chance(0.7):
        return condition(g, scope, size - 1)
    nests = g.can_nest(scope) and type_ is not t.APPROXIMATE and type_ is not t.INTERVAL
    form = g.weighted((3, "leaf"), (4, "function"), (1.5, "conditional"), (1.6 * nests, "subquery"))
    if form == "subquery":
        return Sql("({0})", (g.subquery(g, scope.nested(), [type_], True).node,), type_)
    if form == "conditional" and type_ is not t.APPROXIMATE:
        return _conditional(g, scope, type_, size - 1)
    if form == "function" and (function := _function(g, scope, type_)):
        return _call(g, scope, type_, function, size - 1)
    return _leaf(g, scope, type_)


def _leaf(g: Generator, scope: Scope, type_: Type) -> Sql:
    local = [column for column in scope.columns if column.type is type_]
    grouped = scope.aggregated if g.chance(0.5 if local else 0.9) else None
    if grouped and (call := aggregates.aggregate(g, grouped, type_, expression)):
        return call
    for columns, probability in ((scope.outer, 0.2), (scope.unqualified, 0.25)):
        if columns and g.chance(probability) and (found := [column for column in columns if column.type is type_]):
            return g.choose(found)
    structs = [column for column in scope.columns if column.type is t.STRUCT and column.role is Role.COLUMN]
    if structs and type_ in (t.INT, t.STRING) and g.chance(0.25):
        return Sql("{0}.k" if type_ is t.INT else "{0}.s", (g.choose(structs),), type_)
    if local and g.chance(0.9):
        return g.choose(local)
    if not local and g.chance(0.7) and (function := _function(g, scope, type_)):
        return _call(g, scope, type_, function, 0)
    return null(type_) if g.chance(0.08) else g.literal(type_)


def _function(g: Generator, scope: Scope, type_: Type) -> Function | None:
    """A function whose arguments all have the types of columns in scope."""
    available = {column.type for column in (scope.aggregated or scope).columns}

    def choose(functions: tuple[Function, ...]) -> Function | None:
        usable = [
            function
            for function in functions
            if all(isinstance(argument, tuple) or argument in available for argument in function.arguments)
        ]
        return g.choose(usable) if usable else None

    preferred = choose(LIBRARY.get(type_, ())) if g.extra(0.5) else None
    return preferred or choose(FUNCTIONS.get(type_, ()))


def _call(g: Generator, scope: Scope, type_: Type, function: Function, size: int) -> Sql:
    arguments = tuple(
        Sql(g.choose(argument)) if isinstance(argument, tuple) else expression(g, scope, argument, size)
        for argument in function.arguments
    )
    return Sql(function.template, arguments, type_, duckdb=function.duckdb)


def _conditional(g: Generator, scope: Scope, type_: Type, size: int) -> Sql:
    first, second = expression(g, scope, type_, size), _operand(g, scope, type_, size)
    if g.extra(0.25):
        return _library_conditional(g, scope, first, second, size)
    form = g.weighted((3, "case"), (1, "simple case"), (3, "coalesce"), (1, "nullif"), (1, "extreme"))
    if form == "extreme" and type_ not in t.NESTED:
        return Sql(g.choose(("greatest", "least")) + "({0}, {1})", (first, second), type_)
    if form in ("coalesce", "nullif"):
        return Sql(form + "({0}, {1})", (first, second), type_)
    results = [first, _operand(g, scope, type_, 0)][: g.choose((1, 1, 2))]
    otherwise = Items((second,) if g.chance(0.7) else (), " ELSE ")
    subject: tuple[Sql, ...] = ()
    if form == "simple case":
        tested = g.type_in(scope)
        subject = (expression(g, scope, tested, size),)
        tests = [_operand(g, scope, tested, 0) for _ in results]
    else:
        tests = [condition(g, scope, size) for _ in results]
    branches = Items(tuple(Sql("WHEN {0} THEN {1}", pair) for pair in zip(tests, results)), separator=" ", minimum=1)
    return Sql("(CASE{0} {1}{2} END)", (Items(subject, " ", minimum=len(subject)), branches, otherwise), type_)


def _library_conditional(g: Generator, scope: Scope, first: Sql, second: Sql, size: int) -> Sql:
    if g.chance(0.25):
        tested = g.type_in(scope)
        children = (expression(g, scope, tested, size), _operand(g, scope, tested, 0), first, second)
        duckdb = "(CASE WHEN {0} IS NOT DISTINCT FROM {1} THEN {2} ELSE {3} END)"
        return Sql("decode({0}, {1}, {2}, {3})", children, first.type, duckdb=duckdb)
    test = condition(g, scope, size)
    if g.chance(0.25):
        return Sql("if({0}, {1})", (test, first), first.type, duckdb="if({0}, {1}, NULL)")
    return Sql("if({0}, {1}, {2})", (test, first, second), first.type)


def _operand(g: Generator, scope: Scope, type_: Type, size: int) -> Sql:
    return g.literal(type_) if g.chance(0.5) else expression(g, scope, type_, size)


def _boolean(template: str, *children: Node, duckdb: str | None = None) -> Sql:
    return Sql(template, children, t.BOOLEAN, duckdb=duckdb)


def condition(g: Generator, scope: Scope, size: int) -> Sql:
    form: Callable[[Generator, Scope, int], Sql] = g.weighted(
        (6, _comparison),
        (1.5, _null_test),
        (1, _between),
        (1.5, _in_list),
        (1, _same_operand),
        (0.3, _row_comparison),
        (1.2, _predicate_function),
        (1.5 * g.extended, _calendar_test),
        (0.6 * (g.extended and size > 0), _lambda_test),
        (1.2 * (g.extended and g.can_nest(scope)), _row_in_subquery),
        (4 * (size > 0), _logic),
        (7 * g.can_nest(scope), _subquery_test),
    )
    return form(g, scope, size)


def _subject(g: Generator, scope: Scope, size: int) -> tuple[Sql, Type]:
    type_ = g.type_in(scope)
    if type_ is t.TIMESTAMP and g.chance(0.1):
        type_ = t.INTERVAL
    return expression(g, scope, type_, size if g.chance(0.5) else 0), type_


def _counterpart(g: Generator, scope: Scope, type_: Type, size: int) -> Sql:
    """What to compare a value of the type with: often a constant, and at times of a type that needs a cast."""
    for family in (t.NUMBERS, t.TIMES):
        if type_ in family and g.chance(0.15):
            return _operand(g, scope, g.choose(family), size)
    if g.chance(0.03):
        return Sql("NULL")
    if type_ in t.TIMES and g.chance(0.15):
        text = "'" + g.choose(type_.values).split("'")[1] + "'"
        return Sql(text, duckdb=f"{type_.declarations[0].duckdb} {text}")
    return _operand(g, scope, type_, size)


def _compare(g: Generator, left: Sql, right: Sql, operators: tuple[str, ...] = COMPARISONS + _NULL_SAFE) -> Sql:
    if g.chance(0.3):
        left, right = right, left
    # After a comparison, the aggregate `some` would be the quantifier.
    second = "({1})" if right.template.startswith("some(") else "{1}"
    return _boolean(f"({{0}} {g.choose(operators)} {second})", left, right)


def _comparison(g: Generator, scope: Scope, size: int) -> Sql:
    subject, type_ = _subject(g, scope, size)
    return _compare(g, subject, _counterpart(g, scope, type_, size))


def _null_test(g: Generator, scope: Scope, size: int) -> Sql:
    return _boolean(g.choose(("({0} IS NULL)", "({0} IS NOT NULL)", "({0} IS NOT NULL)")), _subject(g, scope, size)[0])


def _between(g: Generator, scope: Scope, size: int) -> Sql:
    subject, type_ = _subject(g, scope, size)
    bounds = [_operand(g, scope, type_, 0) for _ in range(2)]
    return _boolean("({0} " + g.choose(("", "NOT ")) + "BETWEEN {1} AND {2})", subject, *bounds)


def _in_list(g: Generator, scope: Scope, size: int) -> Sql:
    subject, type_ = _subject(g, scope, size)
    return _member(g, scope, subject, type_, size)


def _member(g: Generator, scope: Scope, subject: Sql, type_: Type, size: int) -> Sql:
    members = [g.literal(type_) for _ in range(g.choose((1, 2, 3, 5)))]
    if g.chance(0.3):
        members.append(expression(g, scope, type_, size))
    if g.chance(0.12):
        members.append(Sql("NULL"))
    g.rng.shuffle(members)
    return _boolean("({0} " + g.choose(("", "", "NOT ")) + "IN ({1}))", subject, Items(tuple(members), minimum=1))


def _same_operand(g: Generator, scope: Scope, size: int) -> Sql:
    """Two tests of one expression, which a simplifier may merge."""
    subject, type_ = _subject(g, scope, size)
    constant = g.literal(type_)
    tests = [
        _member(g, scope, subject, type_, 0)
        if g.chance(0.3)
        else _compare(g, subject, constant if g.chance(0.6) else g.literal(type_), COMPARISONS)
        for _ in range(2)
    ]
    return _boolean(g.choose(("({0} AND {1})", "({0} OR {1})")), *tests)


def _row_comparison(g: Generator, scope: Scope, size: int) -> Sql:
    # DuckDB compares rows as structs, in which NULLs are equal.
    test, meaning = g.choose(
        (
            ("= ({2}, {3})", "({0} = {2} AND {1} = {3})"),
            ("<> ({2}, {3})", "({0} <> {2} OR {1} <> {3})"),
            ("< ({2}, {3})", "({0} < {2} OR ({0} = {2} AND {1} < {3}))"),
            (">= ({2}, {3})", "({0} > {2} OR ({0} = {2} AND {1} >= {3}))"),
            ("IN (({2}, {3}), (1, {3}))", "({0} IN ({2}, 1) AND {1} = {3})"),
            ("NOT IN (({2}, {3}), (1, {3}))", "({0} NOT IN ({2}, 1) OR {1} <> {3})"),
        )
    )
    types = (t.INT, g.choose((t.INT, t.STRING)))
    operands = [expression(g, scope, type_, 0) for type_ in types] + [_operand(g, scope, type_, 0) for type_ in types]
    return _boolean("(({0}, {1}) " + test + ")", *operands, duckdb=meaning)


def _predicate_function(g: Generator, scope: Scope, size: int) -> Sql:
    if g.chance(0.7) and (function := _function(g, scope, t.BOOLEAN)):
        return _call(g, scope, t.BOOLEAN, function, size - 1)
    return _leaf(g, scope, t.BOOLEAN)


def _calendar_test(g: Generator, scope: Scope, size: int) -> Sql:
    types = [column.type for column in scope.columns if column.type and column.type in CALENDAR_TYPES]
    if not types:
        return _predicate_function(g, scope, size)
    return _call(g, scope, t.BOOLEAN, g.choose(calendar_tests(g.choose(types))), 0)


def _lambda_test(g: Generator, scope: Scope, size: int) -> Sql:
    return lambdas.call(g, scope, t.BOOLEAN, size - 1, expression)


def _logic(g: Generator, scope: Scope, size: int) -> Sql:
    template = g.weighted(
        (2, "({0} AND {1})"),
        (4, "({0} OR {1})"),
        (1.5, "(NOT {0})"),
        (1.5, "({0} IS " + g.choose(("TRUE", "FALSE", "NOT TRUE", "NOT FALSE", "NULL")) + ")"),
        (0.5, g.choose(("(({0} AND {1}) OR ({0} AND {2}))", "({0} OR (NOT {0}))", "({0} AND ({1} OR {0}))"))),
    )
    arity = sum(f"{{{index}}}" in template for index in range(3))
    return _boolean(template, *[condition(g, scope, size - 1) for _ in range(arity)])


def _subquery_test(g: Generator, scope: Scope, size: int) -> Sql:
    form = g.weighted((3, "exists"), (3, "in"), (2, "quantified"), (2, "scalar"))
    if form == "exists":
        query = g.subquery(g, scope.nested(), None, False)
        return _boolean(g.choose(("(EXISTS ({0}))", "(NOT EXISTS ({0}))")), query.node)
    type_ = g.type_in(scope)
    if type_ in t.NESTED:
        type_ = t.INT
    query = g.subquery(g, scope.nested(), [type_], form == "scalar")
    subject = expression(g, scope, type_, min(size, 1))
    if form == "scalar":
        return _compare(g, subject, Sql("({0})", (query.node,), type_))
    test = g.choose(("IN", "IN", "NOT IN")) if form == "in" else f"{g.choose(COMPARISONS)} {g.choose(('ANY', 'ALL'))}"
    return _boolean("({0} " + test + " ({1}))", subject, query.node)


def _row_in_subquery(g: Generator, scope: Scope, size: int) -> Sql:
    """DuckDB would compare structs, in which NULLs are equal, so it gets the standard's definition."""
    # That moves the row into a subquery, where an aggregate, a window or a computed group key would mean another thing.
    columns = tuple(column for column in scope.columns if column.role is Role.COLUMN)
    plain = replace(scope, columns=columns, aggregated=None, windows=False, depth=0)
    types = [t.INT if type_ in t.NESTED else type_ for type_ in (g.type_in(plain) for _ in range(g.choose((2, 2, 3))))]
    query = g.subquery(g, scope.nested(), types, False)
    row = [expression(g, plain, type_, g.choose((0, 0, 1))) for type_ in types]
    alias, slots = g.alias("q"), [f"{{{index + 1}}}" for index in range(len(row))]
    names = [f"{alias}_{index}" for index in range(len(row))]
    equal = " AND ".join(f"{slot} = {name}" for slot, name in zip(slots, names))
    exists = f"EXISTS (SELECT 1 FROM ({{0}}) AS {alias}({', '.join(names)}) WHERE ({equal})"
    negation = g.choose(("", "NOT "))
    duckdb = f"({negation}CASE WHEN {exists}) THEN true WHEN {exists} IS NULL) THEN NULL ELSE false END)"
    return _boolean(f"(({', '.join(slots)}) {negation}IN ({{0}}))", query.node, *row, duckdb=duckdb)


def link(g: Generator, left: tuple[Sql, ...], right: tuple[Sql, ...]) -> Sql:
    """A condition between two sets of columns, for a join or a correlation: most often an equality."""
    pairs = [(a, b) for a in left for b in right if a.type is b.type and a.type is not t.MAP]
    if not pairs or g.chance(0.05):
        pairs += [
            (a, b) for a in left for b in right for family in (t.NUMBERS, t.TIMES) if {a.type, b.type} <= {*family}
        ]
    if not pairs:
        return condition(g, Scope(left + right), 0)
    a, b = g.choose(pairs)
    if a.type is not None and g.chance(0.2):
        a = expression(g, Scope(left), a.type, 1)
    return _compare(g, a, b, ("=",) if g.chance(0.65) else COMPARISONS + _NULL_SAFE + _NULL_SAFE[1:])
