"""Times the refresh of a join-and-aggregate view on TPC-H after 0.1% of the orders change, beside a full refresh.

Each refresh has a new connection, and so an empty cache. A time is the median of three changes. Every incremental
result is compared with the full one.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import icesql

VIEW = """SELECT c_nationkey, o_orderpriority, year(o_orderdate) AS year, count(*) AS items,
        sum(l_extendedprice * (1 - l_discount)) AS revenue
    FROM customer JOIN orders ON c_custkey = o_custkey JOIN lineitem ON o_orderkey = l_orderkey GROUP BY ALL"""
MODES = ", ".join(f"'write.{verb}.mode' = 'merge-on-read'" for verb in ("update", "delete"))
UPDATE = "UPDATE orders SET o_orderpriority = 'round {round}' WHERE "
# Keys are sparse: a thousandth of their range has a thousandth of the orders.
BLOCK = "{key} >= {{start}} AND {key} < {{end}}"
COPY = "INSERT INTO {table} SELECT * REPLACE ({key} + {{last}} AS {key}) FROM {table} WHERE " + BLOCK
KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}
CHANGES = {
    "Neighbouring orders are updated": [UPDATE + BLOCK.format(key="o_orderkey")],
    "Old orders and their items are deleted, and as many inserted": [
        template.format(table=table, key=key)
        for table, key in KEYS.items()
        for template in (COPY, "DELETE FROM {table} WHERE " + BLOCK)
    ],
    "Orders all over the table are updated": [UPDATE + "o_orderkey % 1001 = {round}"],
}


def load(folder: str, scale: str) -> None:
    db = icesql.connect(folder, progress=False)
    for table in "customer", *KEYS:
        with tempfile.TemporaryDirectory() as raw:
            tpchgen = Path(sys.executable).with_name("tpchgen-cli")
            subprocess.run([tpchgen, "parquet", "-q", "-s", scale, "--tables", table, "--output-dir", raw], check=True)
            db.sql(f"CREATE TABLE IF NOT EXISTS {table} TBLPROPERTIES ({MODES}) AS FROM '{raw}/{table}.parquet'")


def refresh(folder: str, kind: str) -> tuple[float, object]:
    """The seconds, and the view's rows."""
    with icesql.connect(folder, progress=False) as db:
        started = time.perf_counter()
        [report] = db.sql("REFRESH MATERIALIZED VIEW revenue" + " FULL" * (kind == "full")).fetchall()
        seconds = time.perf_counter() - started
        if report[0] != kind:
            raise SystemExit(f"expected an {kind} refresh: {report}")
        return seconds, db.sql("FROM revenue ORDER BY ALL").fetchall()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="10")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        load(folder, args.scale)
        db = icesql.connect(folder, progress=False)
        db.sql(f"CREATE MATERIALIZED VIEW revenue AS {VIEW}")
        [(last,)] = db.sql("SELECT max(o_orderkey) FROM orders").fetchall()
        print("| 0.1% of the orders change | Incremental | Full | Ratio |\n| --- | --- | --- | --- |")
        for number, (name, statements) in enumerate(CHANGES.items()):
            times = []
            for round in range(3 * number, 3 * number + 3):
                values = {
                    "round": round,
                    "last": last,
                    "start": round * last // 1000,
                    "end": (round + 1) * last // 1000,
                }
                db.sql("; ".join(statements).format(**values))
                (ours, rows), (in_full, expected) = refresh(folder, "incremental"), refresh(folder, "full")
                if rows != expected:
                    raise SystemExit("the two refreshes gave different rows")
                times.append((ours, in_full))
            ours, in_full = map(statistics.median, zip(*times, strict=True))
            print(f"| {name} | {ours:.2f} s | {in_full:.2f} s | {in_full / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
