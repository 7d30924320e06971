"""Times an upsert through the Python package beside PyIceberg's `Table.upsert`.

The table has a million rows in a SQLite catalog. Half of the upserted rows replace random ones, and half are new.
Each run is a new process, with its own copy of the table, and its result is checked.
"""

import argparse
import multiprocessing
import random
import tempfile
import time
from multiprocessing.connection import Connection

import icesql
import pyarrow
import pyarrow.compute
from pyiceberg.catalog.sql import SqlCatalog

TABLE_ROWS = 1_000_000
MERGE = "MERGE INTO n.t t USING fresh ON t.id = fresh.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"


def rows(ids: list[int], version: int) -> pyarrow.Table:
    names, amounts = [f"customer {id} v{version}" for id in ids], [id % 997 / 4 + version for id in ids]
    return pyarrow.table({"id": ids, "name": names, "amount": amounts, "version": [version] * len(ids)})


def measure(engine: str, size: int, folder: str, parent: Connection) -> None:
    catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    catalog.create_namespace("n")
    old = rows(list(range(TABLE_ROWS)), 0)
    table = catalog.create_table("n.t", old.schema)
    table.append(old)
    replaced = random.Random(1).sample(range(TABLE_ROWS), size // 2)
    fresh = rows([*replaced, *range(TABLE_ROWS, TABLE_ROWS + size // 2)], 1)

    started = time.perf_counter()
    if engine == "icesql":
        db = icesql.connect(f"sqlite:///{folder}/catalog.db", name="bench", progress=False)
        db.register("fresh", fresh)
        db.sql(MERGE)
    else:
        table.upsert(fresh, join_cols=["id"])
    seconds = time.perf_counter() - started

    kept = old.filter(pyarrow.compute.invert(pyarrow.compute.is_in(old["id"], fresh["id"])))
    stored = table.refresh().scan().to_arrow().cast(old.schema)
    parent.send((seconds, stored.sort_by("id") == pyarrow.concat_tables([kept, fresh]).sort_by("id")))


def run(engine: str, size: int, limit: float) -> float | str:
    """The seconds, or why there are none."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        child = context.Process(target=measure, args=(engine, size, folder, sender))
        child.start()
        child.join(limit)
        status = child.exitcode
        child.kill()
        child.join()
    if status != 0:
        return f"over {limit:.0f} s" if status is None else f"failed ({status})"
    seconds, is_right = receiver.recv()
    if not is_right:
        raise SystemExit(f"{engine} stored the wrong rows")
    return float(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[10_000, 100_000, 1_000_000], help="rows to upsert")
    parser.add_argument("--limit", type=float, default=600, help="seconds for one run")
    args = parser.parse_args()
    print("| Rows | icesql | PyIceberg | Ratio |\n| --- | --- | --- | --- |")
    for size in args.sizes:
        ours, theirs = (run(engine, size, args.limit) for engine in ("icesql", "pyiceberg"))
        ratio = f"{theirs / ours:.0f}" if isinstance(ours, float) and isinstance(theirs, float) else ""
        cells = [it if isinstance(it, str) else f"{it:.2f} s" for it in (ours, theirs)]
        print(f"| {size:,} | {cells[0]} | {cells[1]} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
