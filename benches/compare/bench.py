"""Pairs the engines for a workload, and gives its rows of the report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from . import engines
from .answers import Rows
from .data import Data, SetupError, Tables, quoted
from .process import Command
from .report import Row
from .slow_store import SlowStore
from .timing import time_load, time_queries
from .workloads import LOADS, QUERIES, TPCH_TABLES, Load, Queries


class Bench:
    def __init__(self, binary: Path, data: Data, memory_limit: str | None, remote: bool) -> None:
        self.data = data
        self.icesql: Command = [binary, "--memory-limit", memory_limit] if memory_limit else [binary]
        self.limited = bool(memory_limit)
        self.store = SlowStore(data.root) if remote else None
        # For one process. It only ends one that hangs.
        self.limit_s = round(900 * max(1, data.scale))

    def run(self, name: str) -> Iterator[Row]:
        if name in LOADS:
            yield self.load(name, LOADS[name])
            return
        if name == "tpcds":
            tables, statements = self.data.tpcds()
            work = Queries(list(tables), statements, beside_duckdb=True)
        else:
            tables = self.data.tables()
            work = QUERIES.get(name) or Queries(TPCH_TABLES, self.data.tpch_queries(), beside_duckdb=True)
        yield from self.queries(name, work, {table: tables[table] for table in work.tables})

    def answers(self, mode: str, tables: Tables, statements: list[str]) -> list[Rows]:
        results, _ = engines.duckdb(self.data.module("main", "duck"), mode, tables, self.limit_s)(statements)
        for sql, result in zip(statements, results):
            if result.error:
                raise SetupError(f"DuckDB has no answer to {sql}: {result.error}")
        return [result.rows for result in results]

    def peer(self, cache: bool, tables: Tables) -> engines.Engine | None:
        if not self.store:
            mode = "memory" if cache else "files"
            return engines.duckdb(self.data.module("duckdb2", "duck"), mode, tables, self.limit_s)
        # DuckDB keeps the remote bytes that it has read, so it is no peer for icesql without a cache.
        worker = self.data.module("main", "duck")
        return engines.duckdb(worker, "iceberg", tables, self.limit_s, self.store.endpoint) if cache else None

    def queries(self, name: str, work: Queries, tables: Tables) -> Iterator[Row]:
        reference = work.reference_statements or work.statements
        expected: Sequence[Rows | None] = work.known or self.answers(work.reference_mode, tables, reference)
        if self.store:
            tables = {table: self.store.url(metadata) for table, metadata in tables.items()}
        for label, cache in [(f"{name}, files", False), (f"{name}, cache", True)] if work.scans else [(name, True)]:
            program = self.icesql if cache else [*self.icesql, "--data-cache", "0"]
            engine = engines.icesql(program, tables, self.limit_s, self.store.endpoint if self.store else None)
            if self.store:
                self.store.served.clear()
            row = Row(label, time_queries(engine, work.statements, expected, work.cold, self.limited))
            if self.store:
                row.requests, row.fetched_mib = len(self.store.served), sum(self.store.served) >> 20
            if work.beside_duckdb and not self.limited and (peer := self.peer(cache, tables)):
                row.duckdb = time_queries(peer, work.statements, expected, work.cold, once=False)
            yield row

    def load(self, name: str, load: Load) -> Row:
        """DuckDB writes bare Parquet at icesql's compression level. It commits nothing, but has to start Python."""
        source = quoted(self.data.source(load.source))
        count = self.answers("files", {}, [f"SELECT count(*) FROM {source}"])
        clause = "PARTITIONED BY (month(l_shipdate))" if load.by_month else ""
        columns = "*, strftime(l_shipdate, '%Y-%m') AS month" if load.by_month else "*"
        options = "COMPRESSION zstd, COMPRESSION_LEVEL 1" + (", PARTITION_BY month" if load.by_month else "")

        def icesql(out: Path) -> Command:
            return [*self.icesql, "--warehouse", out, "-c", f"CREATE TABLE t {clause} AS SELECT * FROM {source}"]

        def duckdb(out: Path) -> Command:
            target = quoted(out / "t.parquet")
            return self.data.duckdb2(f"COPY (SELECT {columns} FROM {source}) TO {target} ({options})")

        def complete(out: Path) -> bool:
            files = ", ".join(quoted(file) for file in out.rglob("*.parquet") if file.is_file())
            return bool(files) and self.answers("files", {}, [f"SELECT count(*) FROM read_parquet([{files}])"]) == count

        row = Row(name, time_load(icesql, complete, self.limit_s, self.limited))
        if not self.limited:
            row.duckdb = time_load(duckdb, complete, self.limit_s, once=False)
        return row
