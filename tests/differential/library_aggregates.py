"""Random calls of the aggregates in icesql's SQL-defined library."""

from collections.abc import Callable

from . import datatypes as t
from .datatypes import Type
from .scope import Generator, Scope
from .tree import Items, Node, Sql

DUCKDB_MACROS = (
    # DuckDB's `mode` takes any of the most frequent values. The outer lambda only gives the list a name.
    (
        "CREATE MACRO lowest_mode(l) AS list_transform([l], lambda vs: list_sort(list_transform(list_distinct(vs),"
        " lambda v1: struct_pack(rank := -len(list_filter(vs, lambda v2: v2 = v1)), item := v1)))[1]['item'])[1]"
    ),
    (
        "CREATE MACRO at_fraction(l, fraction, direction) AS"
        " list_sort(l, direction, 'NULLS LAST')[greatest(1, CAST(ceil(fraction * list_count(l)) AS INT))]"
    ),
)

_FRACTIONS = ("0", "0.25", "0.5", "0.5", "0.75", "1")


def call(
    g: Generator, scope: Scope, type_: Type, argument: Callable[[Type], Sql], clauses: tuple[Node, ...]
) -> Sql | None:
    """`clauses` are FILTER and OVER, either of which may be empty."""
    windowed = bool(clauses[1].children)

    def spelled(ours: str, theirs: str, *arguments: Node) -> Sql:
        """`@` is where the clauses go, and the arguments are `{2}` onward."""
        return Sql(ours.replace("@", "{0}{1}"), clauses + arguments, type_, duckdb=theirs.replace("@", "{0}{1}"))

    if type_ is t.MAP or type_ is t.INTERVAL:
        return None
    if type_ is t.APPROXIMATE:
        fraction = g.choose((*_FRACTIONS, "0.9"))
        ours, theirs = g.choose(
            (
                (f"percentile({{2}}, {fraction})@", f"quantile_cont(CAST({{2}} AS DOUBLE), {fraction})@"),
                ("variance({2})@", "var_samp({2})@"),
                ("try_avg({2})@", "avg({2})@"),
            )
        )
        return spelled(ours, theirs, argument(t.INT))
    if type_ is t.INT and g.chance(0.5):
        form = g.weighted((3, "count_if"), (3, "pairs"), (1, "try_sum"), (1, "set"))
        if form == "count_if":
            return spelled("count_if({2})@", "CAST(coalesce(count_if({2})@, 0) AS BIGINT)", argument(t.BOOLEAN))
        if form == "try_sum":
            return spelled("try_sum({2})@", "CAST(sum({2})@ AS BIGINT)", argument(t.INT))
        if form == "set":
            return spelled("size(collect_set({2})@)", "count(DISTINCT {2})@", argument(g.type_in(scope)))
        distinct = "DISTINCT " * g.chance(0.8)
        pair = "CASE WHEN {2} IS NOT NULL AND {3} IS NOT NULL THEN struct_pack(a := {2}, b := {3}) END"
        operands = [argument(g.type_in(scope)) for _ in range(2)]
        return spelled(f"count({distinct}{{2}}, {{3}})@", f"count({distinct}{pair})@", *operands)
    if type_ is t.BOOLEAN and g.chance(0.5):
        ours, theirs = g.choose((("every", "bool_and"), ("some", "bool_or")))
        return spelled(ours + "({2})@", theirs + "({2})@", argument(type_))
    if type_ is t.LIST and g.chance(0.8):
        ours, values = g.choose(
            (
                ("collect_set({2})@", "list_distinct(list({2})@)"),
                ("sort_array(collect_list({2})@)", "list_filter(list({2})@, lambda v1: v1 IS NOT NULL)"),
            )
        )
        return spelled(ours, f"coalesce(list_sort({values}), [])", argument(t.INT))
    if type_ is t.STRING and not windowed and g.chance(0.4):
        order, distinct = "ORDER BY {2}" + g.direction(), "DISTINCT " * g.chance(0.25)
        ours = g.choose(
            (f"listagg({distinct}{{2}}, '-') WITHIN GROUP ({order})@", f"listagg({distinct}{{2}}, '-' {order})@")
        )
        return spelled(ours, f"string_agg({distinct}{{2}}, '-' {order})@", argument(type_))

    form = g.weighted((3, "by"), (2 * (type_ not in t.NESTED), "mode"), (2 * (type_ not in t.NESTED), "percentile"))
    if form == "mode":
        return spelled("mode({2})@", "lowest_mode(list({2})@)", argument(type_))
    if form == "percentile":
        fraction, direction = g.choose(_FRACTIONS), "ASC"
        ours = f"percentile_disc({{2}}, {fraction})@"
        if g.chance(0.5):
            direction = g.choose(("ASC", "DESC"))
            ours = f"percentile_disc({fraction}) WITHIN GROUP (ORDER BY {{2}} {direction})@"
        return spelled(ours, f"at_fraction(list({{2}})@, {fraction}, '{direction}')", argument(type_))
    end = g.choose(("max", "min"))
    if scope.key and len(scope.key) == 1:
        key = Items(scope.key, fixed=True)
        return spelled(f"{end}_by({{2}}, {{3}})@", f"arg_{end}_null({{2}}, {{3}})@", argument(type_), key)
    # The value is part of the key, so rows that tie have the same value.
    return spelled(
        f"{end}_by({{2}}, named_struct('a', {{3}}, 'b', {{2}}))@",
        f"list_{end}(list(struct_pack(a := {{3}}, b := {{2}}))@)['b']",
        argument(type_),
        argument(g.type_in(scope)),
    )
