"""Spark and icesql call the same procedure, each on a table of its own or both on one, and agree on the result."""

import csv
import os
import shutil
import tempfile
import unittest
from pathlib import Path

import pyarrow.parquet
from engines import Icesql, arrow_rows, fresh_namespace, spark

MERGE_ON_READ = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read'"
icesql = Icesql("hadoop")


def with_history(properties="'format-version' = '2'", engine=icesql, table=None):
    table = table or fresh_namespace("hadoop") + ".t"
    for statement in [
        f"CREATE TABLE {table} (id INT, part INT, v STRING) USING iceberg PARTITIONED BY (part) TBLPROPERTIES ({properties})",
        f"INSERT INTO {table} VALUES (1, 1, 'a'), (2, 1, 'b'), (2, 1, 'b'), (3, 2, 'c'), (4, 2, NULL)",
        f"ALTER TABLE {table} CREATE TAG first",
        f"INSERT INTO {table} VALUES (5, 1, 'e'), (6, NULL, 'f')",
        f"UPDATE {table} SET v = 'C' WHERE id = 3",
        f"DELETE FROM {table} WHERE id = 1",
        f"INSERT INTO {table} VALUES (1, 1, 'a')",
    ]:
        engine.run(statement)
    return table


def in_folder(catalog, folder):
    options = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": str(folder)}
    for key, value in {**options, ".cache-enabled": "false"}.items():
        spark.session.conf.set(f"spark.sql.catalog.{catalog}{key}", value)
    return Icesql(catalog, f"hadoop:{folder}")


class Procedures(unittest.TestCase):
    def folder(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def agree(self, query, engine=icesql):
        rows = engine.rows(query)
        self.assertEqual(rows, spark.rows(query), query)
        self.assertTrue(rows)
        return rows

    def test_changelog_views(self):
        table = with_history()
        self.agree(f"SELECT * FROM {table}.changes")
        history = f"SELECT committed_at, snapshot_id, unix_millis(committed_at) FROM {table}.snapshots"
        ids, times = zip(*(row[1:] for row in sorted(spark.session.sql(history).collect())))
        for arguments in [
            "",
            ", net_changes => true",
            ", identifier_columns => array('id', 'part'), options => map('end-snapshot-id', '{ids[2]}', 'start-snapshot-id', '{ids[1]}')",
            ", options => map('start-snapshot-id', '{ids[0]}', 'end-snapshot-id', '{ids[3]}'), net_changes => true",
            ", options => map('start-timestamp', '{times[0]}', 'end-timestamp', '{times[3]}')",
        ]:
            call = f"CALL hadoop.system.create_changelog_view(table => '{table}', changelog_view => 'v'{arguments})"
            call, result = call.format(ids=ids, times=times), self.folder() / "v.parquet"
            spark.run(call)
            icesql.run(f"{call}; COPY (SELECT * FROM v) TO '{result}'")
            self.assertEqual(arrow_rows(pyarrow.parquet.read_table(result)), spark.rows("SELECT * FROM v"), call)

    def test_partition_statistics(self):
        for version in "23":
            table = with_history(f"'format-version' = '{version}', {MERGE_ON_READ}")
            folder = Path(os.environ["LAB_HADOOP_WAREHOUSE"].removeprefix("file://"), *table.split(".")[1:])
            twin = self.folder()
            shutil.copytree(folder, twin / "n/t")
            in_folder(f"twin{version}", twin)
            icesql.run(f"CALL system.compute_partition_stats('{table}')")
            [ours] = folder.glob("metadata/partition-stats-*")
            [(theirs,)] = spark.rows(f"CALL twin{version}.system.compute_partition_stats('n.t')")
            ours, theirs = (pyarrow.parquet.read_table(str(file).removeprefix("file:")) for file in (ours, theirs))
            self.assertEqual(ours.schema.names, theirs.schema.names)
            known = [name for name in theirs.schema.names if name != "total_record_count"]
            self.assertEqual(arrow_rows(ours.select(known)), arrow_rows(theirs.select(known)))
            # Spark goes on from our file.
            icesql.run(f"INSERT INTO {table} VALUES (9, 9, 'z')")
            [(merged,)] = spark.rows(f"CALL hadoop.system.compute_partition_stats('{table}')")
            self.assertEqual(pyarrow.parquet.read_table(merged.removeprefix("file:")).num_rows, ours.num_rows + 1)

    def test_position_deletes(self):
        for version in "23":
            table = with_history(f"'format-version' = '{version}', {MERGE_ON_READ}")
            self.agree(f"SELECT file_path, pos, partition, spec_id, delete_file_path FROM {table}.position_deletes")

    def test_transform_functions(self):
        table = fresh_namespace("hadoop") + ".t"
        spark.run(
            f"CREATE TABLE {table} USING iceberg AS SELECT * FROM VALUES"
            "(-7, 34L, 10.65, '北京市x', X'00010203', DATE '1969-12-31', TIMESTAMP '2017-11-16 22:31:08'),"
            "(NULL, NULL, NULL, NULL, NULL, NULL, NULL) AS t(i, l, n, s, b, d, ts)"
        )
        calls = [f"bucket(16, {column})" for column in ["i", "l", "n", "s", "b", "d", "ts"]]
        calls += [f"truncate(3, {column})" for column in "ilnsb"]
        calls += [f"{unit}({column})" for unit in ("years", "months", "days") for column in ("d", "ts")] + ["hours(ts)"]
        self.agree(
            f"SELECT {', '.join(f'hadoop.system.{call} AS c{at}' for at, call in enumerate(calls))} FROM {table}"
        )

    def test_write_audit_publish(self):
        results = []
        for engine in icesql, spark:
            table = with_history("'write.wap.enabled' = 'true'")
            for key, value, statement in [
                ("id", "job", f"INSERT INTO {table} VALUES (7, 1, 'g')"),
                ("branch", "audit", f"UPDATE {table} SET v = 'x' WHERE id > 4"),
            ]:
                statements = [f"SET spark.wap.{key} = {value}", statement, f"RESET spark.wap.{key}"]
                for sql in ["; ".join(statements)] if engine is icesql else statements:
                    engine.run(sql)
            seen = [self.agree(f"SELECT * FROM {table}{suffix}") for suffix in ("", ".branch_audit")]
            other = spark if engine is icesql else icesql
            other.run(f"CALL hadoop.system.publish_changes('{table}', 'job')")
            results.append([*seen, self.agree(f"SELECT * FROM {table}")])
        self.assertEqual(*results)

    def test_an_adopted_warehouse(self):
        for version in "23":
            old, new = self.folder() / "w", self.folder() / "w"
            original, table = in_folder(f"old{version}", old), f"new{version}.n.t"
            with_history(f"'format-version' = '{version}', {MERGE_ON_READ}", spark, f"old{version}.n.t")
            queries = [
                "SELECT * FROM {}",
                "SELECT * FROM {} VERSION AS OF 'first'",
                "SELECT snapshot_id FROM {}.snapshots",
            ]
            before = [original.rows(query.format(f"old{version}.n.t")) for query in queries]
            shutil.move(old, new)
            moved = in_folder(f"new{version}", new)
            moved.run("CALL system.adopt_warehouse()")
            self.assertEqual([self.agree(query.format(table), moved) for query in queries], before)
            spark.run(f"DELETE FROM {table} WHERE id = 4")
            moved.run(f"DELETE FROM {table} WHERE id = 5")
            self.assertEqual(len(self.agree(f"SELECT * FROM {table}", moved)), len(before[0]) - 2)

    def test_rewriting_a_tables_path(self):
        source, plans = self.folder(), []
        engine = in_folder("source", source)
        table = with_history(MERGE_ON_READ, spark, "source.n.t")
        for number, caller in enumerate([engine, spark]):
            target, staging = self.folder(), self.folder()
            caller.run(
                "CALL source.system.rewrite_table_path(table => 'n.t', "
                f"source_prefix => '{source}', target_prefix => '{target}', staging_location => '{staging}')"
            )
            [listing] = [
                file for file in staging.rglob("*") if "file-list" in file.name and not file.name.endswith("crc")
            ]
            pairs = [[Path(path.removeprefix("file:")) for path in pair] for pair in csv.reader(listing.open())]
            for old, new in pairs:
                new.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(old, new)
            plans.append(sorted(str(new.relative_to(target)) for _, new in pairs))
            copy = in_folder(f"target{number}", target)
            self.assertEqual(
                self.agree(f"SELECT * FROM target{number}.n.t", copy), spark.rows(f"SELECT * FROM {table}")
            )
            self.assertEqual(
                spark.rows(f"SELECT * FROM target{number}.n.t.files WHERE file_path LIKE '%{source}%'"), []
            )
        self.assertEqual(*plans)


class HiveTables(unittest.TestCase):
    """Needs the lab's metastore, which becomes Spark's session catalog."""

    def restart_spark(self, settings):
        system = spark.session._jvm.System
        spark.session.stop()
        for key, value in settings.items():
            system.setProperty(key, value) if value else system.clearProperty(key)
        del spark.session

    def test_snapshot_add_files_and_migrate(self):
        settings = {
            "spark.sql.catalogImplementation": "hive",
            "spark.hadoop.hive.metastore.uris": os.environ["LAB_HIVE_URL"],
            "spark.sql.catalog.spark_catalog": "org.apache.iceberg.spark.SparkSessionCatalog",
            "spark.sql.catalog.spark_catalog.type": "hive",
            "spark.sql.catalog.spark_catalog.cache-enabled": "false",
        }
        self.restart_spark(settings)
        self.addCleanup(self.restart_spark, dict.fromkeys(settings))
        ours, results = Icesql("spark_catalog", os.environ["LAB_HIVE_URL"]), []
        for engine in ours, spark:
            db = fresh_namespace("hive").split(".")[1]
            columns = "id INT, tags ARRAY<STRING>, amount DECIMAL(9, 2), day DATE, city STRING"
            spark.run(
                f"CREATE TABLE {db}.src ({columns}) USING parquet PARTITIONED BY (day, city) TBLPROPERTIES ('k' = 'v')"
            )
            spark.run(
                f"INSERT INTO {db}.src VALUES (1, array('a'), 1.5, DATE '2024-01-01', 'a/b c'),"
                "(2, NULL, NULL, DATE '2024-01-02', 'x'), (3, array(), 3, DATE '2024-01-02', NULL)"
            )
            expected = spark.rows(f"SELECT * FROM {db}.src")
            spark.run(f"CREATE TABLE {db}.added ({columns}) USING iceberg PARTITIONED BY (day, city)")
            engine.run(f"CALL spark_catalog.system.add_files('{db}.added', '{db}.src', map('city', 'x'))")
            engine.run(f"CALL spark_catalog.system.snapshot('{db}.src', '{db}.snap')")
            seen = []
            for name in "added", "snap", "src":
                if name == "src":
                    engine.run(f"CALL spark_catalog.system.migrate('{db}.src', map('foo', 'bar'))")
                rows = ours.rows(f"SELECT * FROM {db}.{name}")
                self.assertEqual(rows, spark.rows(f"SELECT * FROM hive.{db}.{name}"))
                self.assertEqual(rows, expected[1:2] if name == "added" else expected)
                properties = dict(spark.rows(f"SHOW TBLPROPERTIES hive.{db}.{name}"))
                seen.append([properties.get(key) for key in ("k", "foo", "gc.enabled", "migrated", "snapshot")])
                seen.append(spark.rows(f"SELECT partition, record_count FROM hive.{db}.{name}.partitions"))
            results.append([seen, spark.rows(f"SELECT * FROM {db}.src_backup_")])
        self.assertEqual(*results)
