"""Spark and icesql agree on a table after every kind of change, whichever made it."""

import unittest

import labkit
from engines import Icesql, fresh_namespace, spark

SEED = "INSERT INTO {t} VALUES " + ", ".join(f"({n}, '{'ab'[n % 2]}', {n * 10})" for n in range(1, 13))
SOURCE = "(SELECT 3 AS id, 'b' AS part, 33 AS v UNION ALL SELECT 4, 'a', 0 UNION ALL SELECT 20, 'c', 200) s"
CHANGES = [
    "DELETE FROM {t} WHERE id IN (1, 2)",
    "UPDATE {t} SET v = v + 1, part = 'c' WHERE id = 5",
    (
        f"MERGE INTO {{t}} t USING {SOURCE} ON t.id = s.id WHEN MATCHED AND s.v = 0 THEN DELETE "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    ),
    "DELETE FROM {t} WHERE id = 7",
]
AFTER_CHANGES = sorted(
    [(3, "b", 33), (5, "c", 51), (20, "c", 200), *((n, "ab"[n % 2], n * 10) for n in (6, 8, 9, 10, 11, 12))], key=repr
)
MAINTENANCE = [
    "CALL system.rewrite_position_delete_files('{t}', map('rewrite-all', 'true'))",
    "CALL system.rewrite_manifests('{t}')",
    "CALL system.rewrite_data_files('{t}', 'sort', 'zorder(id, v)', map('rewrite-all', 'true'))",
    "CALL system.compute_table_stats('{t}')",
    "CALL system.expire_snapshots('{t}', TIMESTAMP '2999-01-01 00:00:00')",
    "CALL system.remove_orphan_files('{t}')",
]


def create(version, mode, spec="PARTITIONED BY (part)"):
    table = fresh_namespace("hadoop") + ".t"
    modes = "".join(f", 'write.{kind}.mode' = '{mode}'" for kind in ("delete", "update", "merge"))
    Icesql("hadoop").run(
        f"CREATE TABLE {table} (id INT, part STRING, v INT) {spec} TBLPROPERTIES ('format-version' = '{version}'{modes});"
        + SEED.format(t=table)
    )
    return table


class Changes(unittest.TestCase):
    icesql = Icesql("hadoop")

    def agreed(self, table, version):
        query = f"SELECT id, part, v{', _row_id, _last_updated_sequence_number' * (version == 3)} FROM {table}"
        rows = self.icesql.rows(query)
        self.assertEqual(spark.rows(query), rows)
        return rows

    def change_and_maintain(self, version, mode, engines):
        table = create(version, mode)
        lineage = {row[0]: row[3:4] for row in self.agreed(table, version)}
        for change, engine in zip(CHANGES, engines):
            engine.run(change.format(t=table))
            rows = self.agreed(table, version)
        self.assertEqual([row[:3] for row in rows], AFTER_CHANGES)
        self.assertTrue(all(row[3:4] == lineage.get(row[0], row[3:4]) for row in rows), "rows keep their ids")
        for call in MAINTENANCE:
            self.icesql.run(call.format(t=table))
            self.assertEqual(self.agreed(table, version), rows, call)
        self.assertEqual(spark.rows(f"SELECT count(*) FROM {table}.delete_files"), [(0,)])

    def test_each_mode(self):
        ours, mixed = [self.icesql] * 4, [spark, self.icesql, spark, self.icesql]
        for version in (2, 3):
            for mode, engines in [("copy-on-write", ours), ("merge-on-read", ours), ("merge-on-read", mixed)]:
                with self.subTest(version=version, mode=mode, with_spark=spark in engines):
                    self.change_and_maintain(version, mode, engines)

    def test_equality_deletes(self):
        for version, mode in [(2, "copy-on-write"), (2, "merge-on-read"), (3, "merge-on-read")]:
            with self.subTest(version=version, mode=mode):
                table = create(version, mode, spec="")
                labkit.equality_delete(spark.session, table, "part", ["a"])
                self.icesql.run(f"INSERT INTO {table} VALUES (30, 'a', 0)")
                for statement in [*CHANGES, *MAINTENANCE[:3]]:
                    self.icesql.run(statement.format(t=table))
                ids = sorted(row[0] for row in self.agreed(table, version))
                self.assertEqual(ids, [3, 4, 5, 9, 11, 20, 30])

    def test_evolution_and_references(self):
        table = create(2, "merge-on-read")
        self.icesql.run(
            f"""ALTER TABLE {table} CREATE TAG first; ALTER TABLE {table} CREATE BRANCH audit;
            ALTER TABLE {table} ALTER COLUMN v TYPE BIGINT; ALTER TABLE {table} RENAME COLUMN part TO region;
            ALTER TABLE {table} ADD PARTITION FIELD bucket(2, id); ALTER TABLE {table} WRITE ORDERED BY v DESC;
            INSERT INTO {table}.branch_audit VALUES (13, 'c', 5000000000); DELETE FROM {table}.branch_audit WHERE id = 1;
            INSERT OVERWRITE {table} VALUES (0, 'z', 0)"""
        )
        for query, count in [
            ("{}", 1),
            ("{} VERSION AS OF 'first'", 12),
            ("{} VERSION AS OF 'audit' WHERE region <> 'a'", 6),
        ]:
            rows = spark.rows("SELECT * FROM " + query.format(table))
            self.assertEqual((len(rows), rows), (count, self.icesql.rows("SELECT * FROM " + query.format(table))))
        for name in ["snapshots", "history", "refs", "manifests", "files", "partitions", "all_entries"]:
            with self.subTest(system_table=name):
                self.assertEqual(
                    self.icesql.rows(f"SELECT * FROM {table}.{name}"), spark.rows(f"SELECT * FROM {table}.{name}")
                )
        # The engines spell the current file's location differently.
        log = f"SELECT timestamp, latest_snapshot_id, latest_schema_id FROM {table}.metadata_log_entries"
        self.assertEqual(self.icesql.rows(log), spark.rows(log))

    def test_spark_reads_distinct_counts(self):
        table = create(2, "copy-on-write")
        self.icesql.run(f"CALL system.compute_table_stats('{table}')")
        spark.session.conf.set("spark.sql.cbo.enabled", "true")
        self.addCleanup(spark.session.conf.unset, "spark.sql.cbo.enabled")
        statistics = (
            spark.session.table(table)._jdf.queryExecution().optimizedPlan().stats().attributeStats().toString()
        )
        self.assertRegex(statistics, r"part#\d+ -> ColumnStat\(Some\(2\)")
