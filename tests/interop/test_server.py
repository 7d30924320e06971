"""Spark and DuckDB read and write a folder warehouse through `icesql serve`."""

import os
import re
import subprocess
import tempfile
import unittest

import labkit
from engines import Icesql, comparable, spark

PASSWORD = "dummy-password"


class Served(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = cls.enterClassContext(tempfile.TemporaryDirectory())
        cls.icesql = Icesql("served", folder)
        command = [os.environ["ICESQL"], "serve", "--rest", "0", "--log-level", "warn", *cls.icesql.command[1:]]
        server = subprocess.Popen(command, env={**os.environ, "ICESQL_PASSWORD": PASSWORD}, stderr=subprocess.PIPE)
        cls.addClassCleanup(server.wait)
        cls.addClassCleanup(server.terminate)
        cls.uri = re.search(r"http://\S+", server.stderr.readline().decode())[0]

    def use_spark(self):
        options = {"type": "rest", "uri": self.uri, "credential": f"icesql:{PASSWORD}", "cache-enabled": "false"}
        spark.session.conf.set("spark.sql.catalog.served", "org.apache.iceberg.spark.SparkCatalog")
        for key, value in options.items():
            spark.session.conf.set(f"spark.sql.catalog.served.{key}", value)

    def assert_agree(self, table, expected):
        self.assertEqual(self.icesql.rows(f"SELECT * FROM {table}"), expected)
        self.assertEqual(spark.rows(f"SELECT * FROM {table}"), expected)

    def test_spark_changes_tables(self):
        self.use_spark()
        spark.run("CREATE NAMESPACE served.tables")
        for version, mode in [(1, "copy-on-write"), (2, "merge-on-read"), (3, "merge-on-read")]:
            with self.subTest(version=version):
                t = f"served.tables.v{version}"
                modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("delete", "update", "merge"))
                for sql in [
                    f"""CREATE TABLE {t} USING iceberg PARTITIONED BY (bucket(2, id))
                    TBLPROPERTIES ('format-version' = '{version}', {modes}) AS SELECT id, 'a' AS s FROM range(5)""",
                    f"DELETE FROM {t} WHERE id = 0",
                    f"ALTER TABLE {t} CREATE TAG four",
                    f"ALTER TABLE {t} ADD COLUMN n INT",
                    f"ALTER TABLE {t} ADD PARTITION FIELD s",
                    f"ALTER TABLE {t} WRITE ORDERED BY id",
                    f"""MERGE INTO {t} t USING (SELECT * FROM range(4, 6)) r ON t.id = r.id WHEN MATCHED THEN UPDATE SET n = 1
                    WHEN NOT MATCHED THEN INSERT (id, s, n) VALUES (r.id, 'b', 2)""",
                ]:
                    spark.run(sql)
                self.icesql.run(f"DELETE FROM {t} WHERE id < 3")
                spark.run(
                    f"CALL served.system.rewrite_data_files(table => '{t}', options => map('rewrite-all', 'true'))"
                )
                spark.run(f"CALL served.system.rewrite_manifests('{t}')")
                spark.run(f"CALL served.system.compute_table_stats('{t}')")
                spark.run(f"CALL served.system.expire_snapshots('{t}', TIMESTAMP '2999-01-01 00:00:00')")
                self.assert_agree(t, [(3, "a", None), (4, "a", 1), (5, "b", 2)])
                self.assertEqual(self.icesql.rows(f"SELECT count(*) FROM {t} FOR VERSION AS OF 'four'"), [(4,)])
                spark.run(f"REPLACE TABLE {t} USING iceberg AS SELECT 'new' AS only")
                spark.run(f"ALTER TABLE {t} RENAME TO tables.renamed")
                self.assert_agree("served.tables.renamed", [("new",)])
                spark.run("DROP TABLE served.tables.renamed PURGE")

    def test_spark_keeps_views(self):
        self.use_spark()
        spark.run("CREATE NAMESPACE served.`my views`")
        view = "served.`my views`.v"
        spark.run(f"CREATE VIEW {view} AS SELECT 1 AS n")
        spark.run(f"CREATE OR REPLACE VIEW {view} AS SELECT 2 AS n, 'b' AS s")
        spark.run(f"ALTER VIEW {view} SET TBLPROPERTIES ('k' = 'v')")
        self.assert_agree(view, [(2, "b")])
        spark.run(f"DROP VIEW {view}")
        spark.run("DROP NAMESPACE served.`my views`")

    def test_duckdb_changes_tables(self):
        db = labkit.duckdb(attach=False)
        db.execute(f"ATTACH '' AS served (TYPE iceberg, ENDPOINT '{self.uri}', TOKEN '{PASSWORD}')")
        db.execute("CREATE SCHEMA served.duck")
        self.icesql.run("CREATE TABLE duck.ours AS SELECT value AS id FROM range(3)")
        for sql in [
            "CREATE TABLE served.duck.theirs AS SELECT id, 'a' AS s FROM served.duck.ours",
            "UPDATE served.duck.theirs SET s = 'b' WHERE id = 1",
            "BEGIN; DELETE FROM served.duck.theirs WHERE id = 0; INSERT INTO served.duck.ours VALUES (9); COMMIT",
        ]:
            db.execute(sql)
        self.icesql.run("DELETE FROM duck.ours WHERE id < 2")
        for table, rows in [("served.duck.theirs", [(1, "b"), (2, "a")]), ("served.duck.ours", [(2,), (9,)])]:
            self.assertEqual(self.icesql.rows(f"SELECT * FROM {table}"), rows)
            self.assertEqual(comparable(db.execute(f"SELECT * FROM {table}").fetchall()), rows)
        db.execute("DROP TABLE served.duck.theirs")
        self.assertEqual(
            self.icesql.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = 'duck'"),
            [("ours",)],
        )
