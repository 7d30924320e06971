"""Runs 32 readers and writers against a server, and prints its memory for each tenth of the time.

It fails on any error but a conflict, on a reader that sees money appear or vanish, and on a table that does not end
with exactly the writes that were acknowledged.
"""

import argparse
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeAlias

import psycopg
from served import served

Connection: TypeAlias = psycopg.Connection[Any]
ACCOUNTS, BALANCE = 100, 1000
TABLES = ["events", "checking", "savings"]
TIDY = "TBLPROPERTIES ('write.metadata.delete-after-commit.enabled' = 'true')"


class Workload:
    """Each method is one step of a client, and notes what the server has acknowledged."""

    def __init__(self, db: Connection) -> None:
        db.execute(f"CREATE TABLE events (id BIGINT, note STRING) {TIDY}")
        for table in "checking", "savings":
            db.execute(
                f"CREATE TABLE {table} {TIDY} AS SELECT value AS id, {BALANCE} AS balance FROM range({ACCOUNTS})"
            )
        self.ids = itertools.count()
        self.events: list[int] = []
        self.transfers: list[int] = []

    def insert(self, db: Connection) -> None:
        id = next(self.ids)
        db.execute("INSERT INTO events VALUES (%s, 'inserted')", [id])
        self.events.append(id)

    def copy(self, db: Connection) -> None:
        ids = list(itertools.islice(self.ids, 10))
        with db.cursor().copy("COPY events FROM STDIN") as copy:
            for id in ids:
                copy.write_row([id, "copied"])
        self.events += ids

    def transfer(self, db: Connection) -> None:
        account = random.randrange(ACCOUNTS)
        with db.transaction():
            db.execute("UPDATE checking SET balance = balance - 1 WHERE id = %s", [account])
            db.execute("UPDATE savings SET balance = balance + 1 WHERE id = %s", [account])
        self.transfers.append(account)

    def audit(self, db: Connection) -> None:
        total = db.execute("SELECT sum(balance) FROM (FROM checking UNION ALL FROM savings)").fetchall()
        expect(total, [(2 * ACCOUNTS * BALANCE,)], "the sum of all balances")

    def look_up(self, db: Connection) -> None:
        for id in self.events[-1:]:
            expect(db.execute("SELECT id FROM events WHERE id = %s", [id]).fetchall(), [(id,)], "the latest event")

    def maintain(self, db: Connection) -> None:
        for table in TABLES:
            db.execute(f"CALL system.expire_snapshots('{table}', now() - INTERVAL 1 MINUTE)")
        db.execute("CALL system.rewrite_data_files('events')")
        time.sleep(5)

    def check(self, db: Connection) -> None:
        expect(
            db.execute("SELECT id FROM events ORDER BY id").fetchall(), [(id,) for id in sorted(self.events)], "events"
        )
        moved = Counter(self.transfers)
        for table, sign in ("checking", -1), ("savings", 1):
            balances = [(id, BALANCE + sign * moved[id]) for id in range(ACCOUNTS)]
            expect(db.execute(f"SELECT * FROM {table} ORDER BY id").fetchall(), balances, table)


def expect(found: object, expected: object, what: str) -> None:
    if found != expected:
        raise SystemExit(f"{what}: expected {expected!s:.200}, found {found!s:.200}")


def client(uri: str, step: Callable[[Connection], None], stop: threading.Event) -> Counter[str]:
    counts: Counter[str] = Counter()
    while not stop.is_set():
        # Connections come and go too, so that one that leaves memory behind shows.
        with psycopg.connect(uri, autocommit=True) as db:
            for _ in itertools.takewhile(lambda _: not stop.is_set(), range(50)):
                try:
                    step(db)
                    counts[step.__name__] += 1
                except psycopg.errors.SerializationFailure:
                    counts[f"{step.__name__} conflicts"] += 1
    return counts


def resident_mib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--minutes", type=float, default=10)
    args = parser.parse_args()
    with served(args.binary) as (uri, pid), psycopg.connect(uri, autocommit=True) as db:
        work, stop = Workload(db), threading.Event()
        steps = (
            [work.insert] * 8 + [work.copy] * 3 + [work.transfer] * 4 + [work.maintain] + [work.audit, work.look_up] * 8
        )
        with ThreadPoolExecutor(len(steps)) as pool:
            clients = [pool.submit(client, uri, step, stop) for step in steps]
            try:
                for tenth in range(1, 11):
                    if wait(clients, args.minutes * 6, FIRST_EXCEPTION).done:
                        break
                    progress = f"{len(work.events):,} events, {len(work.transfers):,} transfers"
                    print(f"{tenth * args.minutes / 10:4.1f} min  {resident_mib(pid):5} MiB  {progress}", flush=True)
            finally:
                stop.set()
        counts = sum((it.result() for it in clients), Counter[str]())
        work.check(db)
        print(*(f"{name}: {count:,}" for name, count in sorted(counts.items())), "No write was lost.", sep="\n")


if __name__ == "__main__":
    main()
