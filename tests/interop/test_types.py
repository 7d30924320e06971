"""Other engines read every type, transform and format version that icesql writes."""

import datetime
import tempfile
import unittest

import labkit
import pyarrow
from engines import Icesql, arrow_rows, comparable, fresh_namespace, spark
from pyiceberg.catalog.sql import SqlCatalog

# Each column: its type, and its values in three rows. A fourth row is all null.
COLUMNS = {
    "b": ("BOOLEAN", "true", "false", "true"),
    "i": ("INT", "-11", "34", "2000000000"),
    "l": ("BIGINT", "-1", "34", "9007199254740993"),
    "f": ("FLOAT", "-1.5", "'NaN'", "2.25"),
    "d": ("DOUBLE", "'-1e300'", "0.5", "'NaN'"),
    "d9": ("DECIMAL(9, 2)", "-1.28", "14.20", "10.65"),
    "d18": ("DECIMAL(18, 4)", "-0.0001", "1.28", "99999999999999.9999"),
    "d38": ("DECIMAL(38, 10)", "-1234567890123456789012.5", "0", "1.28"),
    "dt": ("DATE", "'1969-12-31'", "'2024-02-29'", "'2024-03-01'"),
    "ts": ("TIMESTAMP_NTZ", "'1969-12-31 23:59:59.999999'", "'2024-02-29 23:30:00'", "'2999-01-01 00:00:00'"),
    "tz": ("TIMESTAMP_LTZ", "'1969-12-31 23:00:00Z'", "'2024-01-01 23:30:00-08:00'", "'2024-03-01 00:00:00Z'"),
    "s": ("STRING", "'a/b c#?%'", "'日本語'", "'zzzzzzzzzzzzzzzzzzzzzzzz'"),
    "bin": ("BINARY", "X'00'", "X'00ff10'", "X'ffff'"),
}
NESTED = "st STRUCT<x: INT, y: STRING>, li ARRAY<INT>, m MAP<STRING, INT>"
SPECS = [
    "b, i, l, d9, d38, dt, ts, tz, s, bin, f",
    ", ".join(f"bucket(4, {name})" for name in ["i", "l", "d9", "d38", "dt", "ts", "tz", "s", "bin"]),
    "truncate(10, i), truncate(10, l), truncate(50, d18), truncate(2, s), truncate(1, bin), days(dt), hours(ts), months(tz)",
    "years(dt), days(ts), hours(tz)",
]


def literal(name, row):
    return f"CAST({COLUMNS[name][row] if row < 4 else 'NULL'} AS {COLUMNS[name][0]})"


def rows(first_id, for_spark):
    def row(n):
        lists = f"array({n}, NULL), map('k', {n})" if for_spark else f"[{n}, NULL], MAP {{'k': {n}}}"
        nested = f"named_struct('x', {n}, 'y', 'v'), {lists}" if n < 4 else "NULL, NULL, NULL"
        return f"({first_id + n}, {', '.join(literal(name, n) for name in COLUMNS)}, {nested})"

    return ", ".join(map(row, range(1, 5)))


def create(table, spec, version):
    columns = ", ".join(f"{name} {column[0]}" for name, column in COLUMNS.items())
    return (
        f"CREATE TABLE {table} (id INT NOT NULL, {columns}, {NESTED}) USING iceberg "
        f"PARTITIONED BY ({spec}) TBLPROPERTIES ('format-version' = '{version}')"
    )


def lookups(table):
    """One query in which each column must, by itself, find the row that holds each of its values."""
    tests = [f"{name} = {literal(name, row)}" for name in COLUMNS for row in (1, 2, 3)]
    return " UNION ALL ".join(f"SELECT {n} AS test, id FROM {table} WHERE {test}" for n, test in enumerate(tests))


class Types(unittest.TestCase):
    def test_spark_reads_and_appends(self):
        icesql, namespace = Icesql("hadoop"), fresh_namespace("hadoop")
        for number, (spec, version) in enumerate([*zip(SPECS, (2, 3, 1, 2)), (SPECS[0], 1), (SPECS[2], 3)]):
            with self.subTest(spec=spec, version=version):
                ours, theirs = f"{namespace}.ours{number}", f"{namespace}.theirs{number}"
                icesql.run(f"{create(ours, spec, version)}; INSERT INTO {ours} VALUES {rows(0, False)}")
                spark.run(create(theirs, spec, version))
                spark.run(f"INSERT INTO {theirs} VALUES {rows(0, True)}")
                self.assertEqual(spark.rows(f"SELECT * FROM {ours}"), spark.rows(f"SELECT * FROM {theirs}"))
                files = "SELECT f.partition, record_count, null_value_counts[1], lower_bounds[8], upper_bounds[13] FROM {}.files f"
                self.assertEqual(spark.rows(files.format(ours)), spark.rows(files.format(theirs)))
                if number < len(SPECS):
                    found = spark.rows(lookups(ours))
                    self.assertEqual(len(found), 3 * len(COLUMNS) + 2)
                    self.assertEqual(icesql.rows(lookups(theirs)), found)
                spark.run(f"INSERT INTO {ours} VALUES {rows(10, True)}")
                both = icesql.rows(f"SELECT * FROM {ours}")
                self.assertEqual((len(both), both), (8, spark.rows(f"SELECT * FROM {ours}")))

    def test_spark_reads_uuid_and_fixed(self):
        icesql, table = Icesql("hadoop"), fresh_namespace("hadoop") + ".t"
        # Not by identity: Spark 3.5 misreads a fixed partition value, and writes a broken manifest for one.
        value = "f79c3e09-677c-4bbd-a479-3f349cb785e7"
        icesql.run(
            f"CREATE TABLE {table} (u UUID, x FIXED(2)) PARTITIONED BY (bucket(4, u), bucket(4, x));"
            f"INSERT INTO {table} VALUES ('{value}', X'00ff'), (NULL, NULL)"
        )
        self.assertEqual(spark.rows(f"SELECT * FROM {table} WHERE x = X'00ff'"), [(value, b"\x00\xff")])

    def test_duckdb_and_pyiceberg_read_the_default_catalog(self):
        with tempfile.TemporaryDirectory() as folder:
            icesql, duckdb = Icesql("local", folder), labkit.duckdb(attach=False)
            for version, spec in zip((1, 2, 3), SPECS[1:]):
                with self.subTest(version=version):
                    icesql.run(
                        f"{create(f't{version}', spec, version)}; INSERT INTO t{version} VALUES {rows(0, False)}"
                    )
                    expected = icesql.rows(f"SELECT * FROM t{version} WHERE i >= 34")
                    self.assertEqual(len(expected), 2)
                    scan = f"SELECT * FROM iceberg_scan('{folder}/default/t{version}') WHERE i >= 34"
                    self.assertEqual(arrow_rows(duckdb.execute(scan).to_arrow_table()), expected)
                    table = self.catalog(folder).load_table(f"default.t{version}")
                    self.assertEqual(arrow_rows(table.scan(row_filter="i >= 34").to_arrow()), expected)

    def test_pyiceberg_reads_the_types_that_spark_lacks(self):
        with tempfile.TemporaryDirectory() as folder:
            Icesql("local", folder).run(
                "CREATE TABLE t (t TIME, ns TIMESTAMP(9)) PARTITIONED BY (bucket(4, t)) TBLPROPERTIES ('format-version' = '3');"
                "INSERT INTO t VALUES ('22:31:08.000001', '1970-01-01 00:00:00.000000007'), ('01:00:00', NULL)"
            )
            found = self.catalog(folder).load_table("default.t").scan(row_filter="t = '22:31:08.000001'").to_arrow()
            self.assertEqual(found["t"].to_pylist(), [datetime.time(22, 31, 8, 1)])
            self.assertEqual(found["ns"].cast("int64").to_pylist(), [7])

    def test_pyiceberg_commits_to_the_default_catalog(self):
        with tempfile.TemporaryDirectory() as folder:
            icesql = Icesql("local", folder)
            icesql.run("CREATE TABLE t (id BIGINT) PARTITIONED BY (id); INSERT INTO t VALUES (1)")
            table = self.catalog(folder).load_table("default.t")
            table.append(pyarrow.table({"id": [2]}))
            table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "two").commit()
            icesql.run("INSERT INTO t VALUES (3)")
            self.assertEqual(icesql.rows("SELECT id FROM t VERSION AS OF 'two'"), [(1,), (2,)])
            self.assertEqual(arrow_rows(table.refresh().scan().to_arrow()), comparable([[1], [2], [3]]))

    @staticmethod
    def catalog(folder):
        return SqlCatalog("local", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
