"""Random PIVOT and UNPIVOT."""

from . import datatypes as t
from .relations import Relation, named, random_table, table_source
from .scope import Field, Generator, Scope, Source

_LABELS = (t.INT, t.INT, t.STRING, t.STRING, t.BOOLEAN, t.DATE)


def pivot(g: Generator, around: Scope, alias: str) -> Relation:
    """DuckDB gets aggregates with FILTER, since its own PIVOT cannot be correlated."""
    label, amount = g.choose(_LABELS), g.choose(t.COMMON)
    groups = [Field(type_.names[0], type_) for type_ in g.rng.sample(_LABELS[1:3] + t.TIMES, g.choose((0, 1, 1, 2)))]
    rows = g.subquery(g, around, (*(field.type for field in groups), label, amount), False)
    calls = [("count(amount)", t.INT), ("count(DISTINCT amount)", t.INT), ("min(amount)", amount)]
    calls += [("max(amount)", amount), *[("sum(amount)", amount)] * 3 * (amount in (t.INT, t.DOUBLE))]
    calls = g.rng.sample(calls, g.choose((1, 1, 2)))
    suffixes = [""] if len(calls) == 1 else ["a", "b"]
    values = g.rng.sample([*dict.fromkeys(label.values), "NULL"], g.choose((1, 2, 3)))

    fields, items = list(groups), [field.name for field in groups]
    for index, value in enumerate(values):
        for (call, type_), suffix in zip(calls, suffixes):
            fields.append(Field(f"p{index}_{suffix}".rstrip("_"), type_))
            cell = f"{call} FILTER (WHERE label IS NOT DISTINCT FROM {value})"
            items.append(f"{f'CAST({cell} AS BIGINT)' if type_ is t.INT else cell} AS {fields[-1].name}")
    source = f"({{0}}) AS {g.alias()}({', '.join([*items[: len(groups)], 'label', 'amount'])})"
    aggregates = ", ".join(call + f" AS {suffix}" * bool(suffix) for (call, _), suffix in zip(calls, suffixes))
    listed = ", ".join(f"{value} AS p{index}" for index, value in enumerate(values))
    return named(
        Source(rows.node, tuple(fields), rows.rows),
        alias,
        f"{source} PIVOT ({aggregates} FOR label IN ({listed})) AS {{1}}",
        duckdb=f"(SELECT {', '.join(items)} FROM {source} GROUP BY ALL) AS {{1}}",
    )


def unpivot(g: Generator, around: Scope, alias: str) -> Relation:
    if g.can_nest(around) and g.chance(0.6):
        type_ = g.choose(t.COMMON)
        folded = [Field(f"u{index}", type_) for index in range(g.choose((1, 2, 3)))]
        fields = (Field("k", t.INT), *folded)
        rows = g.subquery(g, around, [field.type for field in fields], False)
        source = f"({{0}}) AS {g.alias()}({', '.join(field.name for field in fields)})"
    else:
        rows = table_source(random_table(g))
        fields, type_, source = rows.fields, t.INT, "{0}"
        folded = g.rng.sample([field for field in fields if field.type is type_], 2)
    nulls = g.choose(("", "", " INCLUDE NULLS", " EXCLUDE NULLS"))
    listed = ", ".join(field.name + f" AS l{index}" * g.chance(0.2) for index, field in enumerate(folded))
    kept = (*(field for field in fields if field not in folded), Field("label", t.STRING), Field("amount", type_))
    text = f"{source} UNPIVOT{nulls} (amount FOR label IN ({listed}))"
    result = Source(rows.node, kept, rows.rows * len(folded))
    # After a CROSS JOIN, DuckDB would unpivot the whole join.
    return named(result, alias, text + " AS {1}", duckdb=f"(FROM {text}) AS {{1}}")
