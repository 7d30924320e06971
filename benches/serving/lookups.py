"""Times lookups of one random key among a million rows, through psycopg.

Each connection sends its next lookup as soon as it has the answer, which is checked. The first two seconds are not
counted.
"""

import argparse
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
from served import served

ROWS = 1_000_000
WARM_UP = 2


def look_up(uri: str, seed: int, start: float, end: float) -> list[float]:
    keys, times = random.Random(seed), []
    with psycopg.connect(uri, autocommit=True) as db:
        while (started := time.perf_counter()) < end:
            key = keys.randrange(ROWS)
            rows = db.execute("SELECT name, amount FROM customers WHERE id = %s", [key]).fetchall()
            if started >= start:
                times.append(time.perf_counter() - started)
            if rows != [(f"customer {key}", key % 997)]:
                raise SystemExit(f"key {key} gave {rows}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--seconds", type=float, default=15)
    args = parser.parse_args()
    with served(args.binary) as (uri, _):
        with psycopg.connect(uri, autocommit=True) as db:
            columns = "value AS id, 'customer ' || value AS name, value % 997 AS amount"
            db.execute(f"CREATE TABLE customers AS SELECT {columns} FROM range({ROWS})")
        print("| Connections | Lookups a second | Median | 99th percentile |\n| --- | --- | --- | --- |")
        for connections in 1, 32:
            start = time.perf_counter() + WARM_UP
            with ThreadPoolExecutor(connections) as pool:
                clients = [pool.submit(look_up, uri, n, start, start + args.seconds) for n in range(connections)]
            times = [1000 * seconds for client in clients for seconds in client.result()]
            median, slow = statistics.median(times), statistics.quantiles(times, n=100)[98]
            print(f"| {connections} | {len(times) / args.seconds:,.0f} | {median:.1f} ms | {slow:.1f} ms |")


if __name__ == "__main__":
    main()
