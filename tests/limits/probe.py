#!/usr/bin/env python3
"""Tries input past each limit in docs/limits.md, and times the large inputs that are within them.

Each case runs in a process of its own, under a cap on memory and time. Give it a release build.
"""

import argparse
import os
import resource
import signal
import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tables import ENTRY, MANIFEST_FILE, MIB, Table, avro, bomb, deletion_vector, long, orc, record


@dataclass
class Case:
    name: str
    sql: str
    # What the error must say or, for a statement that must succeed, the last line of its output.
    expected: str
    succeeds: bool = False


def joined(count: int, separator: str, item: str) -> str:
    return separator.join(item.format(n=n, next=n + 1) for n in range(count))


def nested(depth: int, opening: str, inner: str, closing: str) -> str:
    return opening * depth + inner + closing * depth


class Runner:
    def __init__(self, binary: Path, folder: Path, seconds: int, mebibytes: int) -> None:
        self.binary, self.folder, self.seconds, self.mebibytes = binary, folder, seconds, mebibytes

    def table(self, name: str, column_type: Any = "long", version: int = 2) -> Table:
        return Table(self.folder / "made" / "db" / name, column_type, version)

    def cap(self) -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (self.mebibytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.alarm(self.seconds)

    def run(self, sql: str) -> tuple[int, str, float, int]:
        """The exit status, the output, the seconds taken and the most mebibytes resident."""
        script, output = self.folder / "case.sql", self.folder / "output"
        script.write_text(sql)
        catalogs = ["--catalog", f"local={self.folder}/local", "--catalog", f"made=hadoop:{self.folder}/made"]
        command: list[str | Path] = [self.binary, *catalogs, "--format", "csv", "-f", script]
        start = time.monotonic()
        with output.open("wb") as sink:
            child = subprocess.Popen(command, cwd=self.folder, stdout=sink, stderr=sink, preexec_fn=self.cap)  # noqa: PLW1509
            _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        return child.returncode, output.read_text(errors="replace"), time.monotonic() - start, usage.ru_maxrss >> 10

    def prepare(self, sql: str) -> None:
        status, output, *_ = self.run(sql)
        if status:
            sys.exit(f"{sql[:60]} failed: {output[:300]}")

    def check(self, case: Case) -> bool:
        status, output, seconds, mebibytes = self.run(case.sql)
        if case.succeeds:
            passed = status == 0 and output.splitlines()[-1:] == [case.expected]
        else:
            passed = status == 1 and case.expected in output
        print(f"{'ok' if passed else 'FAILED':6} {seconds:6.2f} s {mebibytes:5} MiB  {case.name}", flush=True)
        if not passed:
            print(
                f"       status {status}, expected {case.expected!r}: {output[-300:] if status == 0 else output[:300]}"
            )
        return passed


def sql_past_limits(runner: Runner) -> Iterator[Case]:
    many = 100_000
    for name, sql in {
        "parentheses": "SELECT " + nested(many, "(", "1", ")"),
        "unclosed parentheses": "SELECT " + "(" * many,
        "brackets": "SELECT " + nested(many, "[", "1", "]"),
        "function calls": "SELECT " + nested(many, "abs(", "1", ")"),
        "subqueries in FROM": nested(many, "SELECT * FROM (", "SELECT 1", ")"),
        "types": f"CREATE TABLE t (a {nested(many, 'ARRAY<', 'INT', '>')})",
        "array suffixes": f"SELECT CAST(NULL AS INT{'[]' * many})",
        "dots": "SELECT a" + ".b" * many,
        "NOT": "SELECT " + "NOT " * many + "true",
        "signs": "SELECT " + "- " * many + "1",
        "CASE": "SELECT " + nested(many, "CASE WHEN true THEN ", "1", " END"),
        "EXPLAIN": "EXPLAIN " * many + "SELECT 1",
    }.items():
        yield Case(f"nested {name}", sql, "more than 64 levels")
    for opening in ["CAST(", "CASE WHEN true THEN ", "INTERVAL ", "a IN ((SELECT "]:
        yield Case(f"a syntax error in nested {opening}", "SELECT " + opening * 30 + "+", "nest")
    yield Case("a syntax error in doubled parentheses", "SELECT * FROM ((" * 30 + "+", "pair of parentheses")
    for opening in ["coalesce(-a, ", "map(1, "]:
        yield Case(f"nested {opening}", "SELECT " + nested(60, opening, "1", ")"), "12 levels of coalesce")
    yield Case("CUBE", f"SELECT 1 GROUP BY CUBE({joined(40, ', ', 'c{n}')})", "12 terms")
    yield Case("chain in a DEFAULT", f"CREATE TABLE t (a INT DEFAULT (1{' + 1' * many}))", "256 levels of operators")
    yield Case("chain of AS OF", "FROM t" + " VERSION AS OF 1" * many, "only one AS OF")
    yield Case("nested subqueries", "SELECT " + nested(60, "(SELECT ", "1", ")"), "12 levels of subqueries")
    for operator in ["+ 1", "|| 'a'", "::INT", "IS NULL", "IN (1)"]:
        yield Case(f"chain of {operator}", "SELECT 1" + f" {operator}" * many, "256 levels of operators")
    for operator, most in [("AND", 2048), ("OR", 10_000)]:
        yield Case(f"chain of {operator}", "SELECT " + joined(many, f" {operator} ", "1 = {n}"), f"{most} terms")
    yield Case("chain of UNION ALL", joined(10_001, " UNION ALL ", "SELECT {n}"), "10000 queries")
    yield Case("chain of UNION", joined(10_000, " UNION ", "SELECT {n}"), "128 levels of UNION")
    yield Case("SELECTs", joined(many, " UNION ALL ", "SELECT {n}"), "20000 tables and SELECTs")
    yield Case("chain of pipes", "SELECT 1" + " |> LIMIT 1" * many, "64 pipe operators")
    yield Case("tables in FROM", "SELECT 1 FROM " + joined(many, ", ", "t{n}"), "128 tables")
    yield Case("queries in WITH", f"WITH {joined(10_000, ', ', 'c{n} AS (SELECT 1)')} SELECT 1", "128 queries")
    doubling = joined(100, ", ", "c{next} AS (FROM c{n} UNION ALL FROM c{n})")
    yield Case("WITH queries that double", f"WITH c0 AS (SELECT 1), {doubling} FROM c100", "20000 tables")
    stacked = joined(127, ", ", "c{next} AS (SELECT DISTINCT v FROM c{n} WHERE v > 0 LIMIT 1)")
    yield Case("levels of a plan", f"WITH c0 AS (SELECT 1 AS v), {stacked} FROM c127", "400 levels")
    views = "CREATE VIEW v0 AS SELECT 1 AS v;" + joined(30, ";", "CREATE VIEW v{next} AS FROM v{n}")
    yield Case("views on views", views, "more than 16 levels")
    fan = joined(30, ";", "CREATE VIEW w{next} AS " + " UNION ALL ".join(["FROM w{n}"] * 100))
    yield Case("views that multiply", f"CREATE VIEW w0 AS SELECT 1 AS v; {fan}", "20000 tables")
    yield Case("a column's type", f"CREATE TABLE t (a {nested(33, 'ARRAY<', 'INT', '>')})", "more than 32 levels")
    yield Case("FIXED", "CREATE TABLE t (a FIXED(2000000000))", "32768 bytes")
    yield Case("a table's name", f"CREATE TABLE {'t' * 256} (a INT)", "255 characters")


def files_past_limits(runner: Runner) -> Iterator[Case]:
    count = 0

    def case(name: str, expected: str, build: Callable[[Table], bytes | None], version: int = 2) -> Case:
        nonlocal count
        count += 1
        table = runner.table(f"t{count}", version=version)
        table.publish(build(table))
        return Case(name, f"SELECT * FROM made.db.t{count}", expected)

    def with_type(depth: int) -> Callable[[Table], bytes]:
        opening = '{{"type": "list", "element-id": {next}0, "element-required": false, "element": '
        column = '{"id": 1, "name": "a", "required": false, "type": ' + joined(depth, "", opening) + '"int"'
        schema = '{"type": "struct", "fields": [' + column + "}" * depth + "}]}"
        return lambda _: ('{"format-version": 2, "schema": ' + schema + "}").encode()

    def with_list(contents: bytes) -> Callable[[Table], None]:
        return lambda table: table.commit_list(contents)

    def with_manifest(contents: bytes) -> Callable[[Table], None]:
        return lambda table: table.commit(contents)

    def with_data(name: str, contents: bytes) -> Callable[[Table], None]:
        return lambda table: table.commit(table.manifest_of(table.store(name, contents)))

    def with_vector(bitmap: bytes) -> Callable[[Table], None]:
        def build(table: Table) -> None:
            data, vector = (
                table.store("a.avro", avro(row, bytes(2), 2)),
                table.store("a.puffin", deletion_vector(bitmap)),
            )
            table.commit(table.manifest_of(data, rows=2), table.manifest_of(vector, deletes_from=data))

        return build

    row = {"type": "record", "name": "row", "fields": [{"name": "id", "type": "long", "field-id": 1}]}
    yield case("gzipped table metadata", "limit of 512 MiB", lambda _: bomb("gzip", 8000))
    yield case("a type of 33 levels in metadata", "more than 32 levels", with_type(33))
    yield case("a type of 100,000 levels in metadata", "128 levels or more", with_type(100_000))
    for codec in ["deflate", "snappy", "zstandard"]:
        block = bomb(codec, 4000)
        yield case(f"{codec} manifest list", "limit of 512 MiB", with_list(avro(MANIFEST_FILE, block, codec=codec)))
        yield case(f"{codec} manifest", "limit of 512 MiB", with_manifest(avro(ENTRY, block, codec=codec)))
        yield case(
            f"{codec} data file", "maximum allowed: 536870912", with_data("a.avro", avro(row, block, codec=codec))
        )
    huge = 1 << 60
    yield case("count of header entries", "truncated or damaged", with_list(b"Obj\x01" + long(huge)))
    yield case("count of records", "truncated or damaged", with_list(avro(MANIFEST_FILE, b"", huge)))
    yield case("length of a string", "truncated or damaged", with_list(avro(MANIFEST_FILE, long(huge))))
    nulls = record("r", later={"type": "array", "items": "null"})
    yield case("counts of empty items", "take no room", with_list(avro(nulls, long(500_000) * 400_000)))
    doubling = {
        f"f{n}": record(f"r{n}", a=f"r{n - 1}" if n else "int", b=f"r{n - 1}" if n else "int") for n in range(50)
    }
    yield case("an Avro schema that doubles", "10000 types", with_list(avro(record("r", **doubling), b"")))
    yield case("an Avro schema that recurses", "64 levels", with_list(avro(record("r", again="r"), b"")))
    yield case("count of bitmaps", "malformed", with_vector(struct.pack("<Q", huge)), 3)
    yield case("count of containers", "malformed", with_vector(struct.pack("<QIII", 1, 0, 12346, 1 << 31)), 3)
    yield case("ORC footer", "256 MiB", with_data("a.orc", orc([bomb("zstandard", 1)] * 8000)))

    runner.prepare("CREATE VIEW inflating AS SELECT 1 AS one")
    with closing(sqlite3.connect(runner.folder / "local" / "catalog.db")) as catalog:
        query = "SELECT metadata_location FROM iceberg_tables WHERE table_name = 'inflating'"
        Path(catalog.execute(query).fetchone()[0].removeprefix("file:")).write_bytes(bomb("gzip", 8000))
    yield Case("gzipped view metadata", "FROM inflating", "limit of 64 MiB")
    with (runner.folder / "a.csv").open("wb") as file:
        file.writelines([b'a,b\n1,"', *[b"x" * MIB] * 300])
    yield Case("a row of a CSV file", "FROM 'a.csv'", "256 MiB")


def columns(runner: Runner) -> Iterator[Case]:
    count = 2000
    for name, sql, expected in [
        ("CREATE TABLE", f"CREATE TABLE wide ({joined(count, ', ', 'c{n} BIGINT')}); SELECT count(*) FROM wide", "0"),
        ("INSERT VALUES", f"INSERT INTO wide VALUES ({joined(count, ', ', '{n}')})", "1"),
        (
            "INSERT 1,000 rows",
            f"INSERT INTO wide SELECT {joined(count, ', ', 'value + {next}')} FROM range(1000)",
            "1000",
        ),
        ("SELECT *", "SELECT * FROM wide ORDER BY c0 LIMIT 1", joined(count, ",", "{n}")),
        ("SELECT by name", f"SELECT {joined(count, ', ', 'c{n}')} FROM wide WHERE c0 = 0", joined(count, ",", "{n}")),
        ("SELECT one", "SELECT sum(c1999) FROM wide", "2501499"),
        ("CREATE TABLE AS", "CREATE TABLE wider AS FROM wide; SELECT count(*) FROM wider", "1001"),
        ("UPDATE", "UPDATE wide SET c1 = 0 WHERE c0 < 10", "10"),
        ("DELETE", "DELETE FROM wide WHERE c0 < 10", "10"),
        (
            "MERGE",
            "MERGE INTO wide t USING wider s ON t.c0 = s.c0 WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
            "1001",
        ),
        ("ADD COLUMN", "ALTER TABLE wide ADD COLUMN more INT; SELECT count(more) FROM wide", "0"),
        ("files", "SELECT sum(record_count) FROM wider.files", "1001"),
    ]:
        yield Case(f"2,000 columns: {name}", sql, expected, succeeds=True)


def snapshots(runner: Runner) -> Iterator[Case]:
    table = runner.table("history")
    row = {"type": "record", "name": "row", "fields": [{"name": "id", "type": "long", "field-id": 1}]}
    for n in range(1, 10_001):
        table.commit(table.manifest_of(table.store(f"{n}.avro", avro(row, long(n)))))
    table.publish()
    for name, sql, expected in [
        ("SELECT", "FROM history", "10000"),
        ("VERSION AS OF", "FROM history VERSION AS OF 5000", "5000"),
        ("TIMESTAMP AS OF", "FROM history TIMESTAMP AS OF 1700000005", "5000"),
        ("snapshots", "SELECT count(*) FROM history.snapshots", "10000"),
        ("history", "SELECT count(*) FROM history.history WHERE is_current_ancestor", "10000"),
        ("all_files", "SELECT count(*) FROM history.all_files", "10000"),
        ("INSERT", "INSERT INTO history VALUES (0)", "1"),
        ("DELETE", "DELETE FROM history WHERE id = 0", "1"),
        ("rollback", "CALL system.rollback_to_snapshot('history', 9000); FROM history", "9000"),
        (
            "expire_snapshots",
            "CALL system.expire_snapshots('history', older_than => now()); SELECT count(*) FROM history.snapshots",
            "1",
        ),
    ]:
        yield Case(f"10,000 snapshots: {name}", f"USE made.db; {sql}", expected, succeeds=True)


def in_list(runner: Runner) -> Iterator[Case]:
    rows = "SELECT value AS id, value::INT AS small, 'k' || value AS name, value::DECIMAL(12, 2) AS price"
    runner.prepare(f"CREATE TABLE listed PARTITIONED BY (bucket(8, id)) AS {rows} FROM range(1000000)")
    numbers, texts = joined(100_000, ", ", "{n}0"), joined(100_000, ", ", "'k{n}0'")
    count = "SELECT count(*) FROM listed WHERE"
    for name, sql, expected in [
        ("BIGINT", f"{count} id IN ({numbers})", "100000"),
        ("INT", f"{count} small IN ({numbers})", "100000"),
        ("DECIMAL", f"{count} price IN ({joined(100_000, ', ', '{n}0.0')})", "100000"),
        ("STRING", f"{count} name IN ({texts})", "99999"),
        ("NOT IN", f"{count} id NOT IN ({numbers})", "900000"),
        ("in the select list", f"SELECT count(*) FILTER (WHERE id IN ({numbers})) AS n FROM listed", "100000"),
        ("UPDATE", f"UPDATE listed SET price = 0 WHERE id IN ({numbers})", "100000"),
        ("DELETE", f"DELETE FROM listed WHERE id IN ({numbers})", "100000"),
    ]:
        yield Case(f"IN list of 100,000: {name}", sql, expected, succeeds=True)


def values(runner: Runner) -> Iterator[Case]:
    runner.prepare("CREATE TABLE filled (id BIGINT, name STRING, price DECIMAL(9, 2), at TIMESTAMPTZ)")
    plain = joined(100_000, ", ", "({n}, 'k{n}', {n}.25, '2024-06-01 12:00:00')")
    typed = joined(100_000, ", ", "({n}, NULL, CAST({n} AS DECIMAL(9, 2)), TIMESTAMP '2024-06-01 12:00:00')")
    for name, sql in [
        ("INSERT", f"INSERT INTO filled VALUES {plain}"),
        ("INSERT with casts", f"INSERT INTO filled VALUES {typed}"),
        ("INSERT SELECT", f"INSERT INTO filled SELECT * FROM (VALUES {plain})"),
        ("SELECT with casts", f"SELECT count(*) FROM (VALUES {typed})"),
    ]:
        yield Case(f"100,000 VALUES rows: {name}", sql, "100000", succeeds=True)


def sql_at_limits(runner: Runner) -> Iterator[Case]:
    runner.prepare("CREATE TABLE ten AS SELECT value AS v FROM range(10)")
    count = "SELECT count(*) FROM ten WHERE"
    ctes = joined(127, ", ", "c{next} AS (SELECT v + 1 AS v FROM c{n})")
    for name, sql, expected in [
        ("63 parentheses", "SELECT max(v) FROM ten WHERE " + nested(63, "(", "v < 5", ")"), "4"),
        ("64 CASEs", f"{count} " + nested(64, "CASE WHEN v < 5 THEN ", "true", " END"), "5"),
        ("12 subqueries", nested(12, "SELECT max(v) FROM ten WHERE v IN (", "SELECT 3", ")"), "3"),
        ("60 CASTs", f"SELECT max({nested(60, 'CAST(', 'v', ' AS INT)')}) AS m FROM ten", "9"),
        ("12 coalesces", f"SELECT max({nested(12, 'coalesce(', 'nullif(v, 9)', ', v - 1)')}) AS m FROM ten", "8"),
        ("250 additions", f"SELECT max({joined(250, ' + ', 'v')}) AS m FROM ten", "2250"),
        ("10,000 ORs", f"{count} {joined(10_000, ' OR ', 'v = {next}')}", "9"),
        ("10,000 ORs of pairs", f"{count} {joined(10_000, ' OR ', '(v = {next} AND v + 1 > {n})')}", "9"),
        ("2,048 ANDs", f"{count} {joined(2048, ' AND ', 'v <> {next}')}", "1"),
        ("10,000 UNION ALLs", f"SELECT count(*) FROM ({joined(9_999, ' UNION ALL ', 'SELECT {n} AS v')})", "9999"),
        ("128 UNIONs", f"SELECT count(*) FROM ({joined(128, ' UNION ', 'SELECT v + {n} AS v FROM ten')})", "137"),
        (
            "128 joins",
            f"SELECT count(*) FROM ten t0 {joined(127, ' ', 'JOIN ten t{next} ON t{n}.v = t{next}.v')}",
            "10",
        ),
        ("128 WITH queries", f"WITH c0 AS (FROM ten), {ctes} SELECT max(v) FROM c127", "136"),
    ]:
        yield Case(name, sql, expected, succeeds=True)
    for kind, depth, opening, value, end in [
        ("arrays", 32, "ARRAY<", "[", "]"),
        ("structs", 32, "STRUCT<a: ", "named_struct('a', ", ")"),
        ("maps", 16, "MAP<BIGINT, ", "MAP {1: ", "}"),
    ]:
        create = f"CREATE TABLE {kind} (a {nested(depth, opening, 'BIGINT', '>')})"
        insert = f"INSERT INTO {kind} VALUES ({nested(depth, value, '1', end)})"
        yield Case(f"{depth} nested {kind}", f"{create}; {insert}; FROM {kind}; SELECT count(a) FROM {kind}", "1", True)


GROUPS = [sql_past_limits, files_past_limits, sql_at_limits, columns, snapshots, in_list, values]


def main() -> None:
    groups = {group.__name__: group for group in GROUPS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", choices=groups, action="append", help="run just this group of cases")
    parser.add_argument("--seconds", type=int, default=20, help="the cap on each case's time")
    parser.add_argument("--mebibytes", type=int, default=4096, help="the cap on each case's memory")
    options = parser.parse_args()
    results = []
    for name in options.only or groups:
        print(f"== {name}")
        with tempfile.TemporaryDirectory() as folder:
            runner = Runner(options.binary.resolve(), Path(folder), options.seconds, options.mebibytes)
            results += [runner.check(case) for case in groups[name](runner)]
    print(f"{sum(results)} of {len(results)} passed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
