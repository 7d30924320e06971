"""Random tables with their rows and layout, session settings, and the SQL that sets them up."""

from dataclasses import dataclass
from random import Random

from . import datatypes as t
from .datatypes import Declaration, Type


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    declaration: Declaration
    required: bool = False


@dataclass(frozen=True)
class Row:
    values: tuple[str, ...]
    """Literals. The first is the unique `id`."""
    batch: int = 0
    """Which INSERT adds the row."""
    deleted: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    partitioning: tuple[str, ...] = ()
    sort_order: tuple[str, ...] = ()
    properties: tuple[tuple[str, str], ...] = ()

    def icesql_setup(self) -> list[str]:
        columns = ", ".join(f"{c.name} {c.declaration.icesql}{' NOT NULL' * c.required}" for c in self.columns)
        create = f"CREATE TABLE {self.name} ({columns})"
        if self.partitioning:
            create += f" PARTITIONED BY ({', '.join(self.partitioning)})"
        if self.properties:
            create += " TBLPROPERTIES (" + ", ".join(f"'{key}' = '{value}'" for key, value in self.properties) + ")"
        statements = [create]
        if self.sort_order:
            statements.append(f"ALTER TABLE {self.name} WRITE ORDERED BY {', '.join(self.sort_order)}")
        for batch in sorted({row.batch for row in self.rows}):
            rows = [row for row in self.rows if row.batch == batch]
            statements.append(self._insert([row.values for row in rows]))
            if deleted := [row.values[0] for row in rows if row.deleted]:
                statements.append(f"DELETE FROM {self.name} WHERE id IN ({', '.join(deleted)})")
        return statements

    def duckdb_setup(self) -> list[str]:
        columns = ", ".join(f"{column.name} {column.declaration.duckdb}" for column in self.columns)
        rows = [
            tuple(
                f"CAST({column.type.duckdb_literal(value)} AS {column.declaration.duckdb})"
                for column, value in zip(self.columns, row.values)
            )
            for row in self.rows
            if not row.deleted
        ]
        return [f"CREATE OR REPLACE TABLE {self.name} ({columns})", *([self._insert(rows)] if rows else [])]

    def _insert(self, rows: list[tuple[str, ...]]) -> str:
        return f"INSERT INTO {self.name} VALUES " + ", ".join(f"({', '.join(row)})" for row in rows)


Database = tuple[Table, ...]


@dataclass(frozen=True)
class Settings:
    """`None` leaves a setting at its default."""

    zone: str | None = None
    batch_size: int | None = None
    partitions: int | None = None
    data_cache: str | None = None

    def statements(self) -> list[str]:
        settings = {
            "SET TIME ZONE '{}'": self.zone,
            "SET datafusion.execution.batch_size = {}": self.batch_size,
            "SET datafusion.execution.target_partitions = {}": self.partitions,
        }
        return [template.format(value) for template, value in settings.items() if value is not None]

    def flags(self) -> list[str]:
        return [] if self.data_cache is None else ["--data-cache", self.data_cache]


def random_settings(rng: Random) -> Settings:
    return Settings(
        zone=rng.choice(("UTC", *t.ZONES)),
        batch_size=rng.choice((1, 2, 3, 7, 8192, 8192, 8192)),
        partitions=rng.choice((1, 1, 2, 2, 3, 4)),
        data_cache=rng.choice((None, None, "0", "4KiB")),
    )


def random_database(rng: Random, *, extended: bool) -> Database:
    # The tables draw on one short list of types, so that most of their columns can meet in a condition.
    types = [t.INT, t.STRING, *rng.sample(t.COMMON, 3), *rng.sample(t.STORED, 4)]
    if extended:
        # What UNNEST, lambdas, `.*` and the library's functions work on.
        types[-2:] = rng.choice((t.LIST, t.LIST, t.MAP, t.STRUCT)), rng.choice((*t.TIMES, t.STRUCT, t.UUID))
    sizes = [rng.randint(6, 12), rng.randint(4, 9), rng.randint(3, 7), rng.choice((0, 1, 2, 5))]
    return tuple(_table(rng, f"t{index}", types, size) for index, size in enumerate(sizes))


def _table(rng: Random, name: str, types: list[Type], size: int) -> Table:
    named = {"id": t.INT, "k": t.INT} | {rng.choice(type_.names): type_ for type_ in rng.sample(types, 6)}
    columns = tuple(
        Column(name, type_, rng.choice(type_.declarations), rng.random() < (0.6 if name == "id" else 0.2))
        for name, type_ in named.items()
    )
    version = 3 if any(column.type in t.VERSION_3 for column in columns) else rng.choice((1, 2, 2, 2, 3, 3))
    partitioned = _some(rng, [column for column in columns if column.type.transforms])
    ordered = _some(rng, [column for column in columns if column.type not in t.NESTED])
    return Table(
        name,
        columns,
        _rows(rng, columns, size),
        tuple(rng.choice(column.type.transforms).format(column.name) for column in partitioned),
        tuple(column.name + rng.choice(("", " DESC", " NULLS LAST", " DESC NULLS FIRST")) for column in ordered),
        _properties(rng, version),
    )


def _some(rng: Random, columns: list[Column]) -> list[Column]:
    return rng.sample(columns, rng.choice((0, 0, 0, 1, 1, 2)))


def _rows(rng: Random, columns: tuple[Column, ...], size: int) -> tuple[Row, ...]:
    deleted = rng.choice((0, 1, 3)) if size else 0
    ids = list(range(size + deleted))
    if rng.random() < 0.5:
        rng.shuffle(ids)
    doomed = rng.sample(ids, deleted)
    batches = rng.choice((1, 1, 2, 3))
    domains = []
    for column in columns[1:]:
        values = rng.choices(column.type.values, k=rng.choice((2, 5, 8, 8)))
        domains.append(values + ["NULL"] * (0 if column.required else rng.choice((0, 1, 1, 2))))
    return tuple(
        Row((str(id_), *map(rng.choice, domains)), position * batches // len(ids), id_ in doomed)
        for position, id_ in enumerate(ids)
    )


def _properties(rng: Random, version: int) -> tuple[tuple[str, str], ...]:
    properties = {} if version == 2 else {"format-version": str(version)}
    if version > 1 and rng.random() < 0.6:
        properties |= {f"write.{change}.mode": "merge-on-read" for change in ("delete", "update", "merge")}
    if rng.random() < 0.25:
        properties["write.metadata.metrics.default"] = rng.choice(("none", "counts", "truncate(1)", "full"))
    if rng.random() < 0.2:
        properties["write.parquet.page-row-limit"] = "2"
    if rng.random() < 0.2:
        properties["write.parquet.bloom-filter-enabled.column.k"] = "true"
    return tuple(properties.items())
