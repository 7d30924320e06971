"""Random calls of aggregate and window functions."""

from collections.abc import Callable
from dataclasses import replace

from . import datatypes as t
from . import library_aggregates
from .datatypes import Type
from .functions import DUCKDB_CASTS
from .scope import Generator, Scope
from .tree import Items, Node, Role, Sql, walk

Expression = Callable[[Generator, Scope, Type, int], Sql]

_STATISTICS = ("avg", "avg", "avg", "median", "stddev_samp", "stddev_pop", "var_samp", "var_pop")
_RANGE_OFFSETS = {
    t.INT: ("0", "1", "2"),
    t.DECIMAL: ("0", "1", "2"),
    t.DATE: ("INTERVAL '1 day'", "INTERVAL '31 days'"),
    t.TIMESTAMP: ("INTERVAL '30 minutes'", "INTERVAL '1 day'"),
}


def aggregate(g: Generator, scope: Scope, type_: Type, expression: Expression) -> Sql | None:
    """An aggregate of the rows in scope, if there is one of the type."""

    def argument(type_: Type) -> Sql:
        value = expression(g, scope, type_, g.choose((0, 0, 1, 2)))
        # An aggregate of outer columns alone would belong to the outer query.
        if scope.outer and value not in scope.columns and not _has_local_operand(value, scope):
            return expression(g, replace(scope, outer=()), type_, 0)
        return value

    condition = expression(g, replace(scope, outer=()), t.BOOLEAN, 1) if g.chance(0.2) else None
    call = _call(g, scope, type_, argument, condition, None)
    return call and replace(call, role=Role.AGGREGATE)


def _has_local_operand(value: Sql, scope: Scope) -> bool:
    return any(child in scope.columns for child in value.children)


def _call(
    g: Generator, scope: Scope, type_: Type, argument: Callable[[Type], Sql], condition: Sql | None, over: Node | None
) -> Sql | None:
    suffix: tuple[Node, ...] = (
        Items((Sql(" FILTER (WHERE {0})", (condition,)),) if condition else ()),
        Items((over,) if over else (), minimum=1),
    )
    if g.extra(0.3) and (found := library_aggregates.call(g, scope, type_, argument, suffix)):
        return found
    distinct = "DISTINCT " if g.chance(0.05 if over else 0.2) else ""

    def call(function: str, *arguments: Node, result: Type = type_, duckdb: str = "{}") -> Sql:
        """The function's arguments are `{2}` onward. `duckdb` is what surrounds the call there."""
        text = function + "{0}{1}"
        return Sql(text, suffix + arguments, result, duckdb=duckdb.format(text))

    def simple(*names: str, of: Type = type_) -> Sql:
        return call(f"{g.choose(names)}({distinct}{{2}})", argument(of))

    def total() -> Sql:
        return call(f"sum({distinct}{{2}})", argument(type_), duckdb=DUCKDB_CASTS.get(type_, "{}"))

    def statistic() -> Sql:
        if g.chance(0.1):
            name = g.choose(("covar_pop", "covar_samp"))
            return call(name + "({2}, {3})", argument(t.INT), argument(t.INT), result=t.APPROXIMATE)
        name = g.choose(_STATISTICS)
        # DuckDB refuses the variance of infinities.
        value = argument(t.DOUBLE if name == "avg" and g.chance(0.4) else t.INT)
        operand = "CAST({2} AS DOUBLE)" if name == "median" else "{2}"
        return call(f"{name}({distinct * (name == 'avg')}{operand})", value, result=t.APPROXIMATE)

    if type_ is t.APPROXIMATE:
        return statistic()
    if type_ is t.INT and g.chance(0.8):
        form = g.weighted((3, "rows"), (3, "count"), (4, "sum"), (0.5, "bits"), (0.4 * (over is None), "guarded"))
        if form == "rows":
            return call("count(*)")
        if form == "count":
            return simple("count", of=g.type_in(scope))
        if form == "bits":
            return simple("bit_and", "bit_or", "bit_xor")
        if form == "guarded":
            template = g.choose(("sum", "max")) + "({0} / {1}) FILTER (WHERE {1} <> 0)"
            duckdb = template.replace("/ {1}", "/ nullif({1}, 0)")
            return Sql(template, (argument(t.INT), argument(t.INT)), t.INT, duckdb=DUCKDB_CASTS[t.INT].format(duckdb))
        return total()
    if type_ is t.DECIMAL and g.chance(0.2):
        return call(f"avg({distinct}CAST({{2}} AS DECIMAL(12, 2)))", argument(type_), duckdb="six_places({})")
    if type_ is t.DOUBLE and g.chance(0.25):
        # The odd offset keeps a result from the edge between two steps.
        return Sql("floor({0} * 8e0 + 0.3719e0)", (statistic(),), t.DOUBLE)
    if type_ in (t.DECIMAL, t.WIDE_DECIMAL, t.DOUBLE) and g.chance(0.6):
        return total()
    if type_ is t.BOOLEAN:
        return simple("bool_and", "bool_or")
    if type_ is t.STRING and not over and g.chance(0.2):
        return call(f"string_agg({distinct}{{2}}, ',' ORDER BY {{2}}{g.direction()})", argument(t.STRING))
    if type_ is t.LIST and not over:
        return call(f"array_agg({distinct}{{2}} ORDER BY {{2}}{g.direction()})", argument(t.INT))
    return None if type_ in t.NESTED else simple("min", "max")


def window(g: Generator, scope: Scope, type_: Type, expression: Expression) -> Sql | None:
    """A window function of the type. It depends on the order of peers only if the scope's key leaves none."""
    call = _window(g, scope, type_, expression)
    return call and replace(call, role=Role.WINDOW)


def _window(g: Generator, scope: Scope, type_: Type, expression: Expression) -> Sql | None:
    inner = replace(scope, windows=False)
    if not inner.columns or type_ is t.MAP or type_ is t.INTERVAL:
        return None

    def argument(type_: Type) -> Sql:
        return expression(g, inner, type_, g.choose((0, 0, 0, 1)))

    def key() -> Sql:
        value = argument(g.type_in(inner))
        return value if any(node in inner.columns for node in walk(value)) else _sortable(g, inner)

    partition = Items(tuple(key() for _ in range(g.choose((0, 0, 1, 1, 2)))), "PARTITION BY ")

    def over(order: list[Sql], frame: str = "", *, total: bool = False) -> Sql:
        keys: list[Node] = [Sql("{0}" + g.direction(), (value,)) for value in order]
        if total and scope.key:
            keys.append(Items(tuple(Sql("{0}" + g.direction(), (value,)) for value in scope.key), fixed=True))
        ordering = Items(tuple(keys), " ORDER BY ", minimum=len(keys) if total else min(len(keys), 1))
        # Under a key that is the same in every row, DuckDB can leave a row's peers out of a range that ends so.
        peers = frame.replace("AND 0 PRECEDING", "AND CURRENT ROW") if frame.startswith("RANGE") else frame
        return Sql(" OVER ({0}{1}{2})", (partition, ordering, Items((Sql(frame, duckdb=peers),) if frame else (), " ")))

    order = [key() for _ in range(g.choose((1, 1, 2)))]
    unique = bool(scope.key)
    if type_ is t.INT and g.chance(0.4):
        if unique and g.chance(0.5):
            name = g.choose(("row_number()", "row_number()", "ntile(2)", "ntile(3)"))
            return Sql(name + "{0}", (over(order[1:], total=True),), t.INT)
        return Sql(g.choose(("rank(){0}", "dense_rank(){0}")), (over(order),), t.INT)
    if type_ is t.APPROXIMATE and g.chance(0.4):
        return Sql(g.choose(("percent_rank(){0}", "cume_dist(){0}")), (over(order),), type_)
    if unique and type_ is not t.APPROXIMATE and g.chance(0.35):
        offset = g.choose(("lag({0}", "lead({0}", "lag({0}, 2", "lead({0}, 0", "lag({0}, 1, {2}", "lead({0}, 2, {2}"))
        framed = g.choose(("first_value({0}", "last_value({0}", "nth_value({0}, 2"))
        start, frame = (offset, "") if g.chance(0.5) else (framed, _frame(g, "ROWS", ("0", "1", "2")) * g.chance(0.8))
        nulls = " IGNORE NULLS" * g.chance(0.15)
        children = (argument(type_), over(order[1:], frame, total=True), g.literal(type_))
        # DuckDB rounds the default to the value's type, where PostgreSQL finds one type for both.
        widens = "{2}" in start and type_ in t.NUMBERS
        widened = start.replace("{0}", "CASE WHEN true THEN {0} ELSE {2} END") if widens else start
        return Sql(f"{start}){nulls}{{1}}", children, type_, duckdb=f"{widened}{nulls}){{1}}")
    unit = g.weighted((2, "none"), (2, "default"), (4 * unique, "ROWS"), (2, "RANGE"), (2, "GROUPS"))
    if unit == "ROWS":
        clause = over(order[1:], _frame(g, unit, ("0", "1", "2", "5")), total=True)
    elif unit == "GROUPS":
        clause = over(order, _frame(g, unit, ("0", "1", "2")))
    elif unit == "RANGE":
        offsets = _RANGE_OFFSETS.get(order[0].type or t.STRING, ())
        clause = over(order[:1] if offsets else order, _frame(g, unit, offsets))
    else:
        clause = over(order if unit == "default" else [])
    condition = expression(g, inner, t.BOOLEAN, 1) if g.chance(0.12) else None
    return _call(g, inner, type_, argument, condition, clause)


def _sortable(g: Generator, scope: Scope) -> Sql:
    value = g.choose(scope.columns)
    return Sql("({0} IS NULL)", (value,), t.BOOLEAN) if value.type is t.MAP else value


def _frame(g: Generator, unit: str, offsets: tuple[str, ...]) -> str:
    bounds = [
        "UNBOUNDED PRECEDING",
        *(f"{offset} PRECEDING" for offset in reversed(offsets)),
        "CURRENT ROW",
        *(f"{offset} FOLLOWING" for offset in offsets),
        "UNBOUNDED FOLLOWING",
    ]
    start = g.rng.randrange(len(bounds) - 1) if g.chance(0.8) else 0
    end = g.rng.randrange(max(start, 1), len(bounds))
    return f"{unit} BETWEEN {bounds[start]} AND {bounds[end]}"
