"""Spark and DuckDB read materialized views, whose sources Spark changes."""

import unittest

import labkit
from engines import Icesql, comparable, fresh_namespace, spark

QUERY = "SELECT kind, count(*) AS n, sum(id) AS total, min(id) AS low FROM {} GROUP BY kind"


class MaterializedViews(unittest.TestCase):
    def test_a_view_follows_spark(self):
        icesql, namespace = Icesql("hadoop"), fresh_namespace("hadoop")
        for version, mode in [(2, "copy-on-write"), (2, "merge-on-read"), (3, "merge-on-read")]:
            t, v = (f"{namespace}.{name}{version}_{mode[:4]}" for name in "tv")
            modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("delete", "update", "merge"))
            properties = f"TBLPROPERTIES ('format-version' = '{version}', {modes})"
            spark.run(f"CREATE TABLE {t} USING iceberg {properties} AS SELECT id, 'k' || id % 5 AS kind FROM range(40)")
            icesql.run(f"CREATE MATERIALIZED VIEW {v} {properties} AS {QUERY.format(t)}")
            rewrite = "CALL hadoop.system.rewrite_data_files(table => '{}', options => map('rewrite-all', 'true'))"
            for statements, kind in [
                ([f"DELETE FROM {t} WHERE id < 3", f"UPDATE {t} SET kind = 'new' WHERE id % 7 = 0"], "incremental"),
                ([rewrite.format(t), rewrite.format(v)], "fresh"),
                (["k1", f"INSERT INTO {t} VALUES (100, 'k1')"], "incremental"),
                ([f"DELETE FROM {v} WHERE kind = 'k2'"], "full"),
                ([f"DELETE FROM {t} WHERE id = 7"], "incremental"),
            ]:
                with self.subTest(table=t, statements=statements):
                    for name in t, v:
                        spark.run(f"REFRESH TABLE {name}")
                    for statement in statements:
                        if " " in statement:
                            spark.run(statement)
                        else:
                            labkit.equality_delete(spark.session, t, "kind", [statement])
                    self.assertIn(f"\n{kind},", icesql.run(f"REFRESH MATERIALIZED VIEW {v}"))
                    spark.run(f"REFRESH TABLE {v}")
                    expected = spark.rows(QUERY.format(t))
                    self.assertEqual(spark.rows(f"SELECT * FROM {v}"), expected)
                    [(file,)] = icesql.rows(f"SELECT max_by(file, timestamp) FROM {v}.metadata_log_entries")
                    rows = labkit.duckdb(attach=False).execute(f"FROM iceberg_scan('{file}')").fetchall()
                    self.assertEqual(comparable(rows), expected)
