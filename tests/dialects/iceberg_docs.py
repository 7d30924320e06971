#!/usr/bin/env python3
"""Runs the SQL examples of Iceberg's documentation in Spark's dialect, and lists those that fail.

usage: tests/services/run.py --only hive tests/dialects/iceberg_docs.py BINARY ICEBERG/docs/docs

Each example gets a warehouse of its own, with the tables, columns and refs that it names. What the page leaves
open, such as `SELECT ...` or a snapshot's id, is filled in. It fails below 97%.
"""

import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import urllib.parse
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

PAGES = ["spark-ddl", "spark-queries", "spark-writes", "spark-procedures", "branching"]
STARTS = re.compile(r"(ALTER|CALL|CREATE|DELETE FROM|DESCRIBE|DROP|INSERT [IO]|MERGE|REPLACE|SET spark|SHOW|UPDATE p)")
SOURCE = "(SELECT 1 AS id, 'delete' AS op, 2 AS count, 3 AS event_time, 0 AS still_valid_threshold, 'a' AS status) s"

# What the pages leave open. {first} and {last} are the ids of a table's oldest and newest snapshot.
FILLS = [
    (r"^WHEN", "MERGE INTO db.target t USING (SELECT ...) s ON t.id = s.id WHEN"),
    (r"\(SELECT \.\.\.\) s", SOURCE),
    (r"WHEN \.\.\.", "WHEN MATCHED THEN DELETE"),
    (r"\(part\)(.*)SELECT \.\.\.", r"(part)\1SELECT 1 AS part"),
    (r"SELECT \.\.\.", "SELECT 1 AS id, 'a' AS data"),
    (r"procedure_name\(arg_name.*", "rollback_to_snapshot(snapshot_id => 1, table => 'db.sample')"),
    (r"procedure_name\(arg_1.*", "rollback_to_snapshot('db.sample', 1)"),
    (r"\b(catalog_name|hive_prod|spark_catalog)\b|<catalog>", "prod"),
    (r"<namespace>", "db"),
    (r"<viewName>", "v"),
    (r"<tableName>", "db.sample"),
    (r"\[EXTENDED\]", "EXTENDED"),
    (
        r"(VERSION AS OF|AS OF VERSION|snapshot_id =>|ARRAY\(|'start-snapshot-id',) ?('\w+'(?= ?[,)])|\d+)",
        r"\1 {first}",
    ),
    (r"'end-snapshot-id', '\d+'", "'end-snapshot-id', '{last}'"),
    (r"', 1\)", "', {first})"),
    (r"(TIMESTAMP AS OF|SYSTEM_TIME AS OF|timestamp\('db.sample', TIMESTAMP) '\d{4}", r"\1 '2999"),
    (r"AS OF 499162860", "AS OF 32499162860"),
    (r"'tablelocation/", "'{folder}/warehouse/db/sample/"),
    (r"'/tmp/temptable/'|'/path/to/custom-location'|'s3a://bucketStaging/my_table'", "'{folder}/elsewhere'"),
    (r"path/to/table", "{folder}/parquet"),
    (r"path/to/metadata/file.json", "{metadata}"),
    (r"source_prefix => '[^']*'", "source_prefix => 'file://{folder}'"),
    (r"'v2.metadata.json', end_version => 'v20.metadata.json'", "'{earlier}', end_version => '{metadata}'"),
]
# A table has those of these columns that its example names.
COLUMNS = {
    "INT": "c1 c2 col col1 col2 count oid other_column session_time zip",
    "STRING": "catalog category name order_status status val",
    "BOOLEAN": "ignored",
    "FLOAT": "measurement",
    "TIMESTAMP": "ts",
    "STRUCT<col: INT, other_col: INT>": "nested",
}
# What else an example needs, where {table} is the first that it names.
NEEDS = [
    (r"COLUMN point\.z", "ALTER TABLE {table} ADD COLUMN point STRUCT<x: DOUBLE>"),
    (r"DROP COLUMN point\.z", "ALTER TABLE {table} ADD COLUMN point.z DOUBLE"),
    (r"points\.element", "ALTER TABLE {table} ADD COLUMN points ARRAY<STRUCT<x: DOUBLE>>"),
    (r"points\.value", "ALTER TABLE {table} ADD COLUMN points MAP<INT, STRUCT<a: INT>>"),
    (r"location\.lat", "ALTER TABLE {table} ADD COLUMN location STRUCT<lat: DOUBLE>"),
    (r"DROP PARTITION FIELD shard", "ALTER TABLE {table} ADD PARTITION FIELD bucket(16, id) AS shard"),
    (r"DROP PARTITION FIELD (?!shard)(.*)", r"ALTER TABLE {table} ADD PARTITION FIELD \1"),
    (r"FIELD ts_day", "ALTER TABLE {table} ADD PARTITION FIELD month(ts) AS ts_day"),
    (r"DROP IDENTIFIER FIELDS (.*)", r"ALTER TABLE {table} SET IDENTIFIER FIELDS \1"),
    (r"partition_stats|spec_id", "ALTER TABLE {table} ADD PARTITION FIELD id"),
    (r"sort_by", "ALTER TABLE {table} ADD PARTITION FIELD category"),
    (r"(REPLACE|DROP) (BRANCH|TAG) (`[^`]+`)", r"ALTER TABLE {table} CREATE \2 \3"),
    (r"(?:\.`?branch_|VERSION AS OF '|'main', '|ref => ')([\w-]+)", r"ALTER TABLE {table} CREATE BRANCH `\1`"),
    (r"\.`tag_([\w-]+)", r"ALTER TABLE {table} CREATE TAG `\1`"),
    (r"^(?!CREATE VIEW).*\bv\b|SHOW VIEWS", "CREATE VIEW v AS SELECT 1 AS id"),
    (r"db.orders VALUES \(3", "ALTER TABLE {table} ADD COLUMN total DOUBLE"),
    (r"'a', 1.0", "ALTER TABLE {table} ADD COLUMN col FLOAT"),
    (r", date\('", "ALTER TABLE {table} ADD COLUMN new_col DATE"),
    (
        r"UPDATE prod.db.table SET c1",
        "ALTER TABLE {table} DROP COLUMNS c1, c2; ALTER TABLE {table} ADD COLUMNS (c1 STRING, c2 STRING)",
    ),
    (r"THEN INSERT \*|INSERT \(id, count", "ALTER TABLE {table} DROP COLUMN data"),
    (r"cherrypick|expire_snapshots.*ARRAY", "ALTER TABLE {table} CREATE BRANCH b"),
    (
        r"'(wap_id_\d)'",
        r"ALTER TABLE {table} SET TBLPROPERTIES ('write.wap.enabled' = 'true'); SET spark.wap.id = \1; INSERT INTO {table} VALUES (9, 'z')",
    ),
    (r"path/to/table|/parquet", "COPY (SELECT 1 AS id, 'a' AS data) TO '{folder}/parquet/a.parquet'"),
]
LOGS = "CREATE TABLE my_app.logs (uuid STRING, level STRING, ts TIMESTAMP, message STRING) PARTITIONED BY (level)"


class Failed(Exception):
    pass


def examples(page: str) -> Iterator[str]:
    for block in re.findall(r"^ *```sql\n(.*?)^ *```", page, re.DOTALL | re.MULTILINE):
        statement: list[str] = []
        for line in [*block.splitlines(), "CALL"]:
            code = re.sub(r"--.*", "", line).strip()
            is_open = bool(statement) and not statement[-1].endswith(";")
            if STARTS.match(code) or (not is_open and re.match(r"(?i)SELECT|WHEN", code)):
                if statement:
                    yield " ".join(statement).rstrip("; ")
                statement = [code]
            elif is_open and code:
                statement.append(code)


def setup(example: str) -> tuple[str, list[str]]:
    """The first table that it names, and the statements that make what it needs."""
    tables = re.findall(r"\b(db\.(?!new_name|snap\b|db/)\w+|my_table|another_table)\b", example)
    tables = [name if "." in name else f"db.{name}" for name in tables] or ["db.tbl"]
    created = re.match(r"CREATE TABLE (?:prod\.)?(\S+)", example)
    added = re.findall(r"ADD COLUMNS? \(? ?(\w+) ", example)
    names = [(name, ty) for ty, names in COLUMNS.items() for name in names.split() if name not in added]
    columns = "".join(f", {name} {ty}" for name, ty in names if re.search(rf"\b{name}\b", example))
    statements = ["CREATE NAMESPACE my_app", *([LOGS] if "my_app" in example and not created else [])]
    for table in dict.fromkeys(tables):
        if not created or created[1] != table:
            statements.append(f"CREATE TABLE {table} (id BIGINT NOT NULL, data STRING NOT NULL{columns})")
            statements += [f"INSERT INTO {table} (id, data) VALUES ({row}, 'a')" for row in (1, 2)]
    needs = ((re.search(pattern, example), need) for pattern, need in NEEDS)
    return tables[0], statements + [match.expand(need) for match, need in needs if match]


def thrift(value: str | int | list[Any] | dict[int, Any]) -> tuple[bytes, bytes]:
    """The type and the bytes of a value in Thrift's binary protocol. A dict is a struct, by field id."""
    if isinstance(value, str):
        return b"\x0b", struct.pack(">i", len(value)) + value.encode()
    if isinstance(value, int):
        return b"\x08", struct.pack(">i", value)
    if isinstance(value, list):
        items = [thrift(item) for item in value]
        return b"\x0f", items[0][0] + struct.pack(">i", len(items)) + b"".join(data for _, data in items)
    fields = ((number, *thrift(item)) for number, item in value.items())
    return b"\x0c", b"".join(kind + struct.pack(">h", number) + data for number, kind, data in fields) + b"\0"


def hive_table(database: str, name: str, folder: str) -> None:
    """Registers a Parquet table with one partition in the metastore that tests/services/run.py started."""
    serde = {2: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"}
    stored = {1: [{1: "id", 2: "bigint"}], 2: folder, 6: -1, 7: serde}
    table = {1: name, 2: database, 7: stored, 8: [{1: "part_col_1", 2: "string"}], 12: "EXTERNAL_TABLE"}
    partition = {1: ["A"], 2: database, 3: name, 6: stored | {2: f"{folder}/part_col_1=A"}}
    address = urllib.parse.urlsplit(os.environ["ICESQL_TEST_HIVE"])
    for method, argument in ("create_table", table), ("add_partition", partition):
        with socket.create_connection((address.hostname, address.port or 0)) as server:
            server.sendall(b"\x80\x01\x00\x01" + thrift(method)[1] + thrift(1)[1] + thrift({1: argument})[1])
            if b"Exception" in (reply := server.recv(1 << 16)):
                raise Failed(repr(reply))


def run(command: list[str], sql: str) -> list[str]:
    done = subprocess.run([*command, "-c", sql], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failed(done.stderr.strip().splitlines()[0])
    return [str(value) for line in done.stdout.splitlines() for value in json.loads(line).values()]


def run_on_hive(command: list[str], example: str, folder: str) -> None:
    database = f"db{uuid.uuid4().hex}"
    command = [*command, "--catalog", f"prod={os.environ['ICESQL_TEST_HIVE']}"]
    run(
        command,
        f"CREATE NAMESPACE {database}; COPY (SELECT 1L AS id) TO '{folder}/hive/part_col_1=A/a.parquet';"
        f"CREATE TABLE {database}.tbl (id BIGINT, part_col_1 STRING) PARTITIONED BY (part_col_1)",
    )
    hive_table(database, "src_tbl" if "src_tbl" in example else "sample", f"file://{folder}/hive")
    run(command, re.sub(r"\bdb\.", f"{database}.", example).format(folder=folder))


def failure(binary: str, example: str) -> str | None:
    for pattern, fill in FILLS:
        example = re.sub(pattern, fill, example)
    command = [binary, "--dialect", "spark", "--format", "jsonl"]
    with tempfile.TemporaryDirectory() as folder:
        try:
            if re.search(r"system\.(snapshot|migrate)|src_tbl", example):
                run_on_hive(command, example, folder)
                return None
            command += ["--catalog", f"prod={folder}/warehouse"]
            (table, statements), values = setup(example), {"folder": folder}
            facts = [
                f"SELECT min_by(snapshot_id, committed_at), max_by(snapshot_id, committed_at) FROM {table}.snapshots",
                f"SELECT file FROM {table}.metadata_log_entries ORDER BY timestamp DESC LIMIT 2",
            ]
            run(command, ";".join(["CREATE NAMESPACE db; USE db", *statements]).format(table=table, **values))
            if re.search(r"\{(first|last|metadata)", example):
                values |= dict(zip(["first", "last", "metadata", "earlier"], run(command, ";".join(facts))))
            if "register_table" in example:
                run(command, f"DROP TABLE {table}")
            if "cherrypick" in example:
                values["first"] = run(command, f"INSERT INTO {table}.branch_b VALUES (3, 'c'); {facts[0]}")[-1]
            view = "CALL system.create_changelog_view('db.tbl');" if "FROM tbl_changes" in example else ""
            run(command, f"USE db; {view}{example}".format(**values))
        except Failed as error:
            return str(error)
    return None


def main() -> int:
    binary, docs = sys.argv[1:]
    found = [example for page in PAGES for example in examples(Path(docs, f"{page}.md").read_text())]
    with ThreadPoolExecutor(2) as pool:
        failures = list(pool.map(lambda example: failure(binary, example), found))
    for example, error in zip(found, failures):
        if error:
            print(f"{example}\n    {error}")
    passed = failures.count(None)
    print(f"{passed} of {len(found)} examples run")
    return passed < 0.97 * len(found)


if __name__ == "__main__":
    sys.exit(main())
