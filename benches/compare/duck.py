"""Runs statements on the DuckDB of the current virtual environment.

Standard input is JSON with "mode", "tables", "statements" and "endpoint". Each statement prints a line of JSON with
"seconds" and "rows", or with "error". Opening the tables counts toward the first statement, as it does in icesql.
"""

import importlib.resources
import json
import sys
import time
from pathlib import Path

import duckdb

from .data import Tables, bare_files, quoted


def connect(*extensions: str, database: str = ":memory:") -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(database, config={"autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar = false")
    for name in extensions:
        package = Path(str(importlib.resources.files(f"duckdb_extension_{name}")))
        db.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    return db


def queries(suite: str) -> list[str]:
    return [sql.strip().rstrip(";") for _, sql in connect(suite).execute(f"FROM {suite}_queries()").fetchall()]


def connect_iceberg(endpoint: str | None) -> duckdb.DuckDBPyConnection:
    if not endpoint:
        return connect("avro", "iceberg")
    db = connect("avro", "iceberg", "httpfs")
    return db.execute(
        "CREATE SECRET (TYPE s3, KEY_ID 'bench', SECRET 'bench', URL_STYLE 'path', USE_SSL false, "
        f"ENDPOINT {quoted(endpoint.removeprefix('http://'))})"
    )


def iceberg_scan(metadata: str) -> str:
    if not metadata.startswith("s3:"):
        return f"iceberg_scan({quoted(metadata)})"
    folder, version = metadata.removesuffix(".metadata.json").rsplit("/metadata/", 1)
    return f"iceberg_scan({quoted(folder)}, version = {quoted(version)}, allow_moved_paths = true)"


def over_iceberg(sql: str, tables: Tables) -> str:
    """A view would read the table's metadata twice: when it is created, and when it is used."""
    used = (f"{name} AS NOT MATERIALIZED (FROM {iceberg_scan(file)})" for name, file in tables.items() if name in sql)
    return f"WITH {', '.join(used)} FROM ({sql})"


def main(mode: str, tables: Tables, statements: list[str], endpoint: str | None) -> None:
    if mode == "iceberg":
        db, opening = connect_iceberg(endpoint), []
        statements = [over_iceberg(sql, tables) for sql in statements]
    else:
        kind = {"files": "VIEW", "memory": "TABLE"}[mode]
        db, opening = connect(), [f"CREATE {kind} {name} AS FROM {bare_files(file)}" for name, file in tables.items()]
    for sql in statements:
        started = time.perf_counter()
        try:
            while opening:
                db.execute(opening.pop())
            rows = db.execute(sql).fetchall()
        except duckdb.Error as error:
            print(json.dumps({"error": str(error)[:300]}), flush=True)
            continue
        seconds = time.perf_counter() - started
        text = [["" if value is None else str(value) for value in row] for row in rows]
        print(json.dumps({"seconds": seconds, "rows": text}), flush=True)


if __name__ == "__main__":
    main(**json.load(sys.stdin))
