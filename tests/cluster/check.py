#!/usr/bin/env python3
"""Checks icesql through a scheduler and two executors, which are separate processes on loopback.

It needs the S3 test server, and a build with the cluster feature:

    cargo build --workspace --all-features
    tests/services/run.py --only s3 tests/cluster/check.py target/debug

The check `tpch` also prints the time of each query in one process and on the cluster.
"""

import argparse
import csv
import io
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from servers import PATIENCE, Cluster, Command, require
from vending import VendingCatalog

HERE = Path(__file__).resolve().parent
USER, SECRET = "icesql", "icesql-password"
PARTITIONED = {"lineitem": "PARTITIONED BY (years(l_shipdate))", "orders": "PARTITIONED BY (bucket(4, o_orderkey))"}

Rows = list[list[str]]


@dataclass
class Setup:
    """A folder and the servers for one check."""

    arguments: argparse.Namespace
    folder: Path
    stack: ExitStack

    @property
    def icesql(self) -> Path:
        return Path(self.arguments.programs, "icesql")

    def cluster(self, sources: Command = (), log_level: str = "info") -> Cluster:
        return Cluster(self.icesql, self.folder / "servers", self.stack, sources, log_level)

    def lake(self) -> Command:
        """The flags for a catalog whose tables lie on S3."""
        properties = s3_properties() | {"warehouse": f"s3://warehouse/{self.folder.name}"}
        settings = [f"--conf=lake.{key}={value}" for key, value in properties.items()]
        return ["--catalog", f"lake={self.folder / 'lake'}", *settings]


def s3_properties() -> dict[str, str]:
    require("ICESQL_TEST_S3" in os.environ, "run this under tests/services/run.py --only s3")
    keys = {"s3.access-key-id": USER, "s3.secret-access-key": SECRET}
    return {"s3.endpoint": os.environ["ICESQL_TEST_S3"], "s3.region": "us-east-1"} | keys


def attempt(client: Command, sql: str) -> subprocess.CompletedProcess[str]:
    command: Command = [*client, "--format", "csv", "-c", sql]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=3 * PATIENCE)


def succeed(client: Command, sql: str) -> subprocess.CompletedProcess[str]:
    done = attempt(client, sql)
    require(done.returncode == 0, f"{sql[:200]}\n{done.stderr}")
    return done


def rows_of(text: str) -> Rows:
    return list(csv.reader(io.StringIO(text)))


def query(client: Command, sql: str) -> Rows:
    return rows_of(succeed(client, sql).stdout)


def require_same(got: Rows, wanted: Rows, what: str) -> None:
    def close(a: str, b: str) -> bool:
        """Sums of floating-point numbers depend on their order."""
        return a == b or (all(re.fullmatch(r"-?\d+\.\d{7,}", x) for x in (a, b)) and math.isclose(float(a), float(b)))

    for number, (a, b) in enumerate(zip(got, wanted, strict=False), 1):
        if number > 1 and "rewritten_bytes_count" in (header := wanted[number - 2]):
            # So does the size of a file.
            a[header.index("rewritten_bytes_count")] = b[header.index("rewritten_bytes_count")]
        is_same = len(a) == len(b) and all(map(close, a, b))
        require(is_same, f"{what}: row {number} is {a} on the cluster, and {b} in one process")
    require(len(got) == len(wanted), f"{what}: {len(got)} rows on the cluster, and {len(wanted)} in one process")


def check_statements(setup: Setup) -> None:
    """Queries, writes and failures come out as in one process."""
    cluster = setup.cluster()
    alone: Command = [setup.icesql, "--warehouse", "alone"]
    Path("names.csv").write_text("k,name\n1,one\n2,two\n9,nine\n")
    scripts = {"queries": (HERE / "queries.sql").read_text()}
    for version, mode in (("2", "copy-on-write"), ("2", "merge-on-read"), ("3", "merge-on-read")):
        script = (HERE / "writes.sql").read_text()
        scripts[f"{mode} in version {version}"] = script.replace("$version", version).replace("$mode", mode)
    for name, script in scripts.items():
        with cluster.both_working(name):
            require_same(query([cluster.client], script), query(alone, script), name)

    for client in ([cluster.client], alone):
        succeed(client, "CREATE TABLE few (id INT NOT NULL); INSERT INTO few VALUES (0), (1)")
    for sql in (
        "SELECT 1 / id FROM few",
        "SELECT CAST('\"a\" ' || id AS INT) FROM few WHERE id = 1",
        "SELECT (SELECT id FROM few) FROM few",
        "INSERT INTO few SELECT nullif(id, 1) FROM few",
        "MERGE INTO few USING few s ON s.id >= 0 WHEN MATCHED THEN UPDATE SET id = s.id",
    ):
        got, wanted = attempt([cluster.client], sql), attempt(alone, sql)
        require((got.returncode, got.stderr) == (1, wanted.stderr), f"{sql}\n{got.stderr}is not\n{wanted.stderr}")


def check_functions(setup: Setup) -> None:
    """The function library and the forms of query, against Spark's answers. Every fifth case keeps it short."""
    cluster = setup.cluster()
    with cluster.both_working("functions"):
        done = subprocess.run(
            [sys.executable, "-B", HERE.parent / "dialects/spark.py", cluster.client, "--every", "5"], check=False
        )
        require(done.returncode == 0, "functions")


def check_placement(setup: Setup) -> None:
    """Joins run on the executors, and each kind of file is written there."""
    cluster = setup.cluster()
    succeed([cluster.client], "CREATE TABLE t AS SELECT value AS id FROM range(10)")
    join = "SELECT a.id FROM t a LEFT JOIN t b ON a.id = b.id + 1 WHERE a.id > (SELECT min(id) FROM t)"
    plan = succeed([cluster.client], f"EXPLAIN ANALYZE {join}").stdout
    require(0 < plan.find("Remote ") < plan.find("HashJoin "), f"the join ran on the client:\n{plan}")

    def writes() -> int:
        """The scheduler logs the plan of each job."""
        return len(re.findall(r"Submitting execution graph.*\n.*IcebergWriteExec", cluster.scheduler.log.read_text()))

    # Each statement, and the jobs that it needs for finding its rows and for writing its files.
    for sql, jobs in (
        ("INSERT INTO t VALUES (10)", 2),
        ("CREATE TABLE copy AS SELECT * FROM t", 2),
        ("DELETE FROM t WHERE id NOT IN (SELECT id + 1 FROM copy)", 3),
        ("UPDATE t SET id = (SELECT id + 100 FROM copy WHERE copy.id = t.id) WHERE id = 5", 3),
        ("MERGE INTO t USING copy ON t.id = copy.id WHEN NOT MATCHED THEN INSERT *", 2),
        ("CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))", 2),
        ("ALTER TABLE t SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')", 0),
        ("DELETE FROM t WHERE id = 3", 2),
        ("CALL system.rewrite_position_delete_files('t', options => map('rewrite-all', 'true'))", 1),
    ):
        before = writes()
        succeed([cluster.client], sql)
        require(writes() - before == jobs, f"{sql}: {writes() - before} jobs wrote, and not {jobs}")
    print("placement: joins run, and files are written, on the executors")


def check_shared(setup: Setup) -> None:
    """The conformance corpus and the acceptance scripts."""
    shared = setup.arguments.shared
    if not shared.is_dir():
        print(f"NOTICE: {shared} is absent, so the corpus and the acceptance scripts did not run on a cluster.")
        return
    cluster = setup.cluster()
    scripts = [
        *sorted(shared.glob("acceptance/*.sql")),
        shared / "dialect/answers.sql",
        shared / "dialect/everyday.sql",
    ]
    for name, flags in (("corpus", [cluster.client]), ("acceptance", ["--icesql", cluster.client, *scripts])):
        with cluster.both_working(name):
            done = subprocess.run([sys.executable, shared / name / "run.py", *flags], check=False)
            require(done.returncode == 0, name)


def check_tpch(setup: Setup) -> None:
    """TPC-H on S3, loaded by the cluster."""
    arguments, data = setup.arguments, setup.folder / "data"
    subprocess.run([arguments.programs / "tpch", "--scale", arguments.scale, "--export", data], check=True)
    cluster = setup.cluster(setup.lake())
    alone: Command = [setup.icesql, *setup.lake(), "--timing", "--data-cache", "0"]
    distributed: Command = [cluster.client, *setup.lake(), "--timing"]
    with cluster.both_working("loading TPC-H"):
        for file in sorted(data.glob("*.parquet")):
            name = file.stem
            succeed(alone, f"CREATE TABLE {name}_file AS SELECT * FROM '{file}'")
            succeed(distributed, f"CREATE TABLE {name} {PARTITIONED.get(name, '')} AS SELECT * FROM {name}_file")
            counts = query(alone, f"SELECT count(*) FROM {name} UNION ALL SELECT count(*) FROM {name}_file")
            require(counts[1] == counts[2], f"the cluster did not copy every row of {name}: {counts}")

    def measure(client: Command, sql: str) -> tuple[Rows, float]:
        runs = [succeed(client, sql) for _ in range(arguments.runs)]
        seconds = [float(done.stderr.split("Elapsed ")[-1].split()[0]) for done in runs]
        return rows_of(runs[0].stdout), statistics.median(seconds)

    totals = [0.0, 0.0]
    with cluster.both_working("TPC-H"):
        print("query  one process  cluster")
        for number in range(1, 23):
            sql = (data / f"{number}.sql").read_text()
            (wanted, local), (got, remote) = measure(alone, sql), measure(distributed, sql)
            require_same(got, wanted, f"query {number}")
            totals = [totals[0] + local, totals[1] + remote]
            print(f"{number:5}  {local:9.2f} s  {remote:5.2f} s")
        print(f"  all  {totals[0]:9.2f} s  {totals[1]:5.2f} s")
    tiny = "SELECT r_name FROM region WHERE r_regionkey = 1"
    print(
        f"one row: {measure(alone, tiny)[1]:.3f} s in one process, {measure(distributed, tiny)[1]:.3f} s on the cluster"
    )


def check_kills(setup: Setup) -> None:
    """An executor is killed in each stage of a query and of an INSERT, and then both are."""
    cluster = setup.cluster()
    alone: Command = [setup.icesql]
    succeed(alone, "CREATE TABLE source PARTITIONED BY (bucket(12, id)) AS SELECT value AS id FROM range(240000)")
    # Two shuffles, so that a stage in the middle can lose its input after it has passed some rows on.
    groups = "SELECT n, id % 1000 AS id FROM (SELECT id, count(*) AS n FROM source GROUP BY id)"
    select = f"SELECT sum(n), count(*) FROM (SELECT id, sum(n) AS n FROM ({groups}) GROUP BY id)"
    # The text makes each task's rows worth a file.
    insert = "INSERT INTO t SELECT id, repeat('x', 200) FROM source GROUP BY id"
    totals = "SELECT count(*), count(DISTINCT id), (SELECT count(*) FROM t.snapshots) AS commits FROM t"

    def run_and_kill(sql: str, stage: int, victims: int) -> tuple[int, str, str]:
        """Kills when the first executor begins its third task of the stage."""
        first = cluster.executors[0]
        after = len(first.log.read_text())
        sql = f"SET datafusion.execution.target_partitions = 12; {sql}"
        command: Command = [cluster.client, "--format", "csv", "-c", sql]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as client:
            first.wait_for(rf"(?s)(Execute task +: \[TID \w+/{stage}\.0/.*?){{3}}", after)
            for executor in cluster.executors[:victims]:
                executor.kill()
            require(client.poll() is None, "the statement ended before the kill")
            stdout, stderr = client.communicate(timeout=PATIENCE)
        cluster.executors[:victims] = [cluster.start_executor() for _ in range(victims)]
        require(client.returncode == 0 or (client.returncode == 1 and "executor" in stderr), f"{sql}\n{stderr}")
        return client.returncode, stdout, stderr

    recoveries = set()
    for stage in (1, 2, 3):
        status, stdout, stderr = run_and_kill(select, stage, 1)
        require(status or rows_of(stdout)[1:] == [["240000", "1000"]], f"a wrong answer: {stdout}")
        recoveries.update([] if status else ["query"])
        print(f"a kill in stage {stage} of a query: {stderr.strip() if status else 'the right answer'}")
    for stage, victims in ((1, 1), (2, 1), (2, 2)):
        succeed(alone, "DROP TABLE IF EXISTS t; CREATE TABLE t (id BIGINT, text STRING)")
        status, _, stderr = run_and_kill(insert, stage, victims)
        held = query(alone, totals)[1]
        require(held == (["0", "0", "0"] if status else ["240000", "240000", "1"]), f"the table holds {held}")
        recoveries.update([] if status else ["insert"])
        print(f"{victims} killed in stage {stage} of an INSERT: {stderr.strip() if status else 'each row once'}")
    require("rows that the statement still needed" in cluster.api("jobs"), "no job had to start over")
    require(recoveries == {"query", "insert"}, f"only these ever went on after a kill: {recoveries}")


def check_secrets(setup: Setup) -> None:
    """Executors use their own or vended credentials, and no plan, log or page of the API shows them."""
    catalog, lake, s3 = VendingCatalog(), setup.lake(), s3_properties()
    vending = ["--catalog", f"vending=http://127.0.0.1:{catalog.server_port}"]
    cluster = setup.cluster([*lake, *vending], "debug")
    clauses = f"PARTITIONED BY (bucket(4, id)) TBLPROPERTIES ('s3.secret-access-key' = '{SECRET}')"
    succeed([cluster.client, *lake], f"CREATE TABLE kept {clauses} AS SELECT value AS id FROM range(100)")

    location = query([setup.icesql, *lake], "SELECT file FROM kept.metadata_log_entries")[-1][0]
    sign = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{USER}:{SECRET}", "--noproxy", "*"]
    url = location.replace("s3:/", s3["s3.endpoint"])
    metadata = json.loads(subprocess.check_output(["curl", "--silent", "--fail", *sign, url]))
    del metadata["properties"]["s3.secret-access-key"]
    catalog.table = {"metadata-location": location, "metadata": metadata, "config": s3}

    shown, total = "", "SELECT sum(id) FROM default.kept"
    for flags in (lake, vending):
        require(query([cluster.client, *flags], total)[1] == ["4950"], f"a wrong sum through {flags[1]}")
        shown += succeed([cluster.client, *flags], f"EXPLAIN ANALYZE VERBOSE {total}").stdout
    for write in ("INSERT INTO default.kept", "CREATE TABLE default.new PARTITIONED BY (bucket(4, id)) AS"):
        succeed([cluster.client, *vending], f"{write} SELECT id FROM default.kept")
        updates = catalog.commits.pop()["updates"]
        added = [update["snapshot"]["summary"]["added-records"] for update in updates if "snapshot" in update]
        require(added == ["100"], f"{write} with vended credentials added {added}")
    shown += cluster.everything_shown()
    require("IcebergWriteExec: table=vending.default.kept" in shown, "the plans are not on show")
    require(SECRET not in shown, "a secret is on show")
    print("secrets: configured and vended credentials work, and stay hidden")


def check_mistakes(setup: Setup) -> None:
    """A cluster that cannot work says why."""
    cluster = setup.cluster()

    def refused(command: Command, status: int, message: str) -> None:
        done = subprocess.run(command, input="", capture_output=True, text=True, check=False, timeout=PATIENCE)
        require(done.returncode == status and message in done.stderr, f"{command}: {done.stderr}")

    refused([setup.icesql, "--cluster", "nowhere"], 2, "expected HOST:PORT")
    refused([setup.icesql, "scheduler", "--bind", "0.0.0.0"], 2, "needs --advertise")
    refused([setup.icesql, "scheduler", "--port", cluster.address.split(":")[1]], 1, "cannot listen on")
    for executor in cluster.executors:
        executor.kill()
    refused([cluster.client, "-c", "CREATE TABLE t AS SELECT 1 AS id"], 1, "has no executors")
    cluster.scheduler.kill()
    refused([cluster.client, "-c", "SELECT 1"], 1, "no scheduler answers at 127.0.0.1:")
    print("mistakes: each gets its message")


CHECKS: dict[str, Callable[[Setup], None]] = {
    check.__name__.removeprefix("check_"): check
    for check in (
        check_statements,
        check_functions,
        check_placement,
        check_shared,
        check_tpch,
        check_kills,
        check_secrets,
        check_mistakes,
    )
}


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", type=path, help="the folder that holds icesql and tpch")
    parser.add_argument("--only", action="append", choices=CHECKS, help="run just this check; repeatable")
    parser.add_argument("--shared", type=path, default=HERE.parents[2] / "shared", help="holds corpus and acceptance")
    parser.add_argument("--scale", default="0.01", help="TPC-H's scale factor")
    parser.add_argument("--runs", type=int, default=1, help="time each TPC-H query this often, and print the median")
    arguments = parser.parse_args()
    for name in arguments.only or CHECKS:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="icesql-cluster-")))
            # No process may find the developer's own catalogs or credentials.
            os.environ.update(HOME=str(folder), XDG_CONFIG_HOME=str(folder), AWS_EC2_METADATA_DISABLED="true")
            os.environ.pop("ICESQL_CONFIG", None)
            os.chdir(folder)
            CHECKS[name](Setup(arguments, folder, stack))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
