"""Engines share one table in each kind of catalog. Needs the lab's servers."""

import contextlib
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor

import labkit
from engines import Icesql, comparable, fresh_namespace, spark

# An engine that loses a race may refuse its statement, as long as it says so.
CONFLICTS = ("conflict", "ValidationException", "CommitFailedException", "Failed to commit")


class Trino:
    def run(self, sql):
        return labkit.trino().execute(sql).fetchall()

    def rows(self, sql):
        return comparable(self.run(sql))


def until_committed(engine, sql):
    for _ in range(30):
        try:
            return engine.run(sql)
        except Exception as error:
            if not any(word in str(error) for word in CONFLICTS):
                raise
    raise AssertionError(f"never committed: {sql}")


class Catalogs(unittest.TestCase):
    def share(self, catalog, *others):
        icesql, table = Icesql(catalog), fresh_namespace(catalog) + ".t"
        engines = [icesql, *others]
        icesql.run(
            f"CREATE TABLE {table} (id INT, part INT) PARTITIONED BY (part) TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');"
            f"INSERT INTO {table} SELECT value, value % 2 FROM generate_series(1, 40)"
        )
        shell = subprocess.Popen(
            [*icesql.command, "--format", "jsonl"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.addCleanup(shell.communicate)

        def sum_in_open_shell():
            print(f"SELECT sum(id) AS total FROM {table};", file=shell.stdin, flush=True)
            return shell.stdout.readline().strip()

        def change(engine, numbers):
            for number in numbers:
                until_committed(engine, f"INSERT INTO {table} VALUES ({100 + number}, 0)")
                until_committed(engine, f"DELETE FROM {table} WHERE id = {number}")

        for number, engine in enumerate(engines, 1):
            change(engine, [number])
            self.assertEqual(sum_in_open_shell(), f'{{"total":{820 + 100 * number}}}')

        racers = [range(10 * place, 10 * place + (10 if place == 1 else 3)) for place in range(1, len(engines) + 1)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(change, engines, racers))
        changed = {*range(1, len(engines) + 1), *(number for numbers in racers for number in numbers)}
        expected = comparable([number + 100 * (number in changed)] for number in range(1, 41))
        for engine in engines:
            self.assertEqual(engine.rows(f"SELECT id FROM {table}"), expected)
        return table

    def test_a_transaction_over_two_tables(self):
        icesql, namespace = Icesql("lab"), fresh_namespace("lab")
        icesql.run(f"""
            USE {namespace};
            CREATE TABLE a TBLPROPERTIES ('write.delete.mode' = 'merge-on-read') AS SELECT value AS id FROM range(5);
            CREATE TABLE b (id BIGINT);
            BEGIN; INSERT INTO b SELECT * FROM a WHERE id < 3; DELETE FROM a WHERE id < 3;
            ALTER TABLE b ADD COLUMN twice BIGINT; UPDATE b SET twice = 2 * id WHERE id > 0; COMMIT;
            BEGIN; DELETE FROM a; DELETE FROM b; ROLLBACK""")
        self.assertEqual(spark.rows(f"SELECT * FROM {namespace}.a"), [(3,), (4,)])
        self.assertEqual(spark.rows(f"SELECT * FROM {namespace}.b"), [(0, None), (1, 2), (2, 4)])
        self.assertEqual(spark.rows(f"SELECT count(*) FROM {namespace}.b.snapshots"), [(2,)])

        # The lab's REST server has the same tables, and commits one at a time.
        served = namespace.replace("lab.", "rest.")
        with self.assertRaisesRegex(AssertionError, "only one table"):
            Icesql("rest").run(f"USE {served}; BEGIN; DELETE FROM a; DELETE FROM b; COMMIT")
        Icesql("rest").run(f"USE {served}; BEGIN; DELETE FROM a; INSERT INTO a SELECT id FROM b; COMMIT")
        self.assertEqual(spark.rows(f"SELECT * FROM {served}.a"), [(0,), (1,), (2,)])

    def test_transfers_beside_killed_processes(self):
        icesql, namespace = Icesql("lab"), fresh_namespace("lab")
        for table in "ab":
            icesql.run(f"CREATE TABLE {namespace}.{table} AS SELECT value AS id, 100 AS n FROM range(4)")

        def transfer(account):
            script = f"""USE {namespace}; BEGIN; UPDATE a SET n = n - 1 WHERE id = {account};
                         UPDATE b SET n = n + 1 WHERE id = {account}; COMMIT"""
            for seconds in (0.2, 0.4, 0.8):
                until_committed(icesql, script)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    subprocess.run([*icesql.command, "-c", script], capture_output=True, timeout=seconds, check=False)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(transfer, range(4)))
        query = f"SELECT a.n + b.n, b.n BETWEEN 103 AND 106 FROM {namespace}.a JOIN {namespace}.b ON a.id = b.id"
        self.assertEqual(spark.rows(query), [(200, True)] * 4)

    def test_rest(self):
        table = self.share("rest", spark)
        icesql = Icesql("rest")
        icesql.run(f"CREATE VIEW {table}_ours AS SELECT count(*) AS n FROM {table}")
        spark.run(f"CREATE VIEW {table}_theirs AS SELECT count(*) AS n FROM {table}")
        self.assertEqual(icesql.rows(f"SELECT n FROM {table}_theirs"), [(40,)])
        self.assertEqual(spark.rows(f"SELECT n FROM {table}_ours"), [(40,)])

    def test_postgresql(self):
        table = self.share("lab", spark, Trino())
        Icesql("lab").run(f"CALL system.compute_table_stats('{table}')")
        distinct = {row[0]: row[2] for row in Trino().run(f"SHOW STATS FOR {table}")}
        self.assertEqual((distinct["id"], distinct["part"]), (40, 2))

    def test_glue(self):
        self.share("glue", spark)

    def test_hive(self):
        self.share("hive", spark)
