"""What is timed."""

from dataclasses import dataclass, field

from .answers import Rows

TPCH_TABLES = ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"]
EVENT_FILES, EVENTS_PER_FILE, PRESENT_EVENT = 1_000_000, 10, 777_777


@dataclass(frozen=True)
class Queries:
    tables: list[str]
    statements: list[str]
    cold: bool = False
    beside_duckdb: bool = False
    # Whether the data cache matters, so that it is timed both off and on.
    scans: bool = True
    # How DuckDB finds the answers: its mode, and its statements if they differ.
    reference_mode: str = "files"
    reference_statements: list[str] = field(default_factory=list)
    # The answers where DuckDB cannot give them. None accepts any.
    known: list[Rows | None] = field(default_factory=list)


@dataclass(frozen=True)
class Load:
    source: str
    by_month: bool = False


def window(value: str, condition: str = "") -> str:
    """The outer sum keeps the printing of millions of rows out of the time."""
    qualify = f" QUALIFY {condition}" if condition else ""
    return f"SELECT count(*) AS n, sum(x) AS s FROM (SELECT {value} AS x FROM lineitem{qualify}) q"


def sums(source: str) -> list[str]:
    values = "count(*) AS n, sum(l_quantity) AS q, sum(l_extendedprice) AS p"
    return [f"SELECT l_returnflag, {values} FROM {source} GROUP BY 1 ORDER BY 1"]


WINDOWS = [
    window("l_quantity", "row_number() OVER (PARTITION BY l_orderkey ORDER BY l_shipdate DESC, l_linenumber) = 1"),
    window("l_extendedprice", "rank() OVER (PARTITION BY l_partkey ORDER BY l_extendedprice DESC) <= 3"),
    window("sum(l_quantity) OVER (PARTITION BY l_shipmode ORDER BY l_orderkey, l_linenumber)"),
    window("l_quantity - lag(l_quantity) OVER (PARTITION BY l_suppkey ORDER BY l_orderkey, l_linenumber)"),
    window("max(l_tax) OVER (ORDER BY l_orderkey, l_linenumber ROWS 20 PRECEDING)"),
    window("l_quantity - min(l_quantity) OVER (PARTITION BY l_orderkey)"),
]
LOOKUP = f"SELECT id, m0 FROM events WHERE id = {PRESENT_EVENT}"
TWO_MONTHS = "day >= DATE '2023-03-02' AND day < DATE '2023-05-01'"
EVENT_COUNT = str(EVENT_FILES * EVENTS_PER_FILE)

LOADS = {
    "load-parquet": Load("lineitem.parquet"),
    "load-by-month": Load("lineitem.parquet", by_month=True),
    "load-csv": Load("orders.csv"),
    "load-json": Load("orders.jsonl"),
}
FULL_SCALE_ONLY = {
    "position-deletes": Queries(["lineitem_pos"], sums("lineitem_pos"), reference_mode="iceberg"),
    "equality-deletes": Queries(
        ["lineitem_eq", "lineitem"],
        sums("lineitem_eq"),
        # Read as bare Parquet, the folder of lineitem_eq is just the deleted keys.
        reference_statements=sums("lineitem ANTI JOIN lineitem_eq USING (l_orderkey)"),
    ),
    "plan-200-manifests": Queries(["events"], [LOOKUP], cold=True, scans=False),
    "plan-12-manifests": Queries(["events"], [f"{LOOKUP} AND {TWO_MONTHS}"], cold=True, scans=False),
    "plan-again": Queries(["events"], [LOOKUP], scans=False),
    "events-count": Queries(
        ["events"], ["SELECT count(*) FROM events"], cold=True, scans=False, known=[[[EVENT_COUNT]]]
    ),
    "events-explain": Queries(["events"], ["EXPLAIN SELECT * FROM events"], cold=True, scans=False, known=[None]),
}
QUERIES = {
    "windows": Queries(["lineitem"], WINDOWS, beside_duckdb=True),
    "no-deletes": Queries(["lineitem"], sums("lineitem")),
    **FULL_SCALE_ONLY,
}
# The statements of the first two come from DuckDB's extensions.
NAMES = ["tpch", "tpcds", "windows", *LOADS, "no-deletes", *FULL_SCALE_ONLY]
