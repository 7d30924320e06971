"""Spark and icesql take turns at the model test's histories, and agree with the model and with each other.

$ICESQL_HISTORIES names the file in which the model test recorded them.
"""

import datetime
import json
import os
import re
import tempfile
import unittest
from pathlib import Path

from engines import Icesql, comparable, spark

TABLE = "default.t"
# Spark takes a tenth of a second for any query, so system tables are compared only this often, and at the end.
SYSTEM_TABLE_STEPS = 7
SETTINGS = {
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}


class SparkOnFolder:
    """A session of the one JVM, whose current catalog is a folder."""

    def __init__(self, folder):
        self.session = spark.session.newSession()
        catalog = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": folder}
        for key, value in {**catalog, ".cache-enabled": "false"}.items():
            self.session.conf.set(f"spark.sql.catalog.replay{key}", value)
        for key, value in SETTINGS.items():
            self.session.conf.set(key, value)
        self.run("USE replay")

    def run(self, sql):
        self.session.sql(sql)

    def rows(self, sql):
        return comparable(self.session.sql(sql).collect())


def text(value):
    """A value as the model writes it."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


@unittest.skipUnless("ICESQL_HISTORIES" in os.environ, "needs ICESQL_HISTORIES")
class Histories(unittest.TestCase):
    def agreed(self, query):
        # icesql shows a metric that a manifest leaves out as an empty map.
        ours, theirs = (
            comparable((None if value == [] else value for value in row) for row in engine.rows(query))
            for engine in self.engines
        )
        self.assertEqual(ours, theirs, query)
        self.counts["comparisons"] += 1
        return ours

    def replay(self, history, folder):
        self.engines = icesql, other = Icesql("replay", f"hadoop:{folder}"), SparkOnFolder(folder)
        icesql.run("CREATE NAMESPACE IF NOT EXISTS default")
        engine, snapshot_ids, steps = self.engines[history["seed"] % 2], [], history["steps"]
        inherits_after_rewrite = False
        for number, step in enumerate(steps, 1):
            engine = other if engine is icesql and not step["only_ours"] else icesql
            sql = re.sub(r"\{(\d+)\}", lambda state: str(snapshot_ids[int(state[1])]), step["sql"])
            name = "icesql" if engine is icesql else "Spark"
            self.log.append(f"/* {name} */ {sql};")
            engine.run(sql)
            self.counts[f"statements by {name}"] += 1
            if step["branch"]:
                [(head,)] = icesql.rows(f"SELECT snapshot_id FROM {TABLE}.refs WHERE name = '{step['branch']}'")
                snapshot_ids.append(head)

            lineage = ["_row_id", "_last_updated_sequence_number"] * (step["version"] == 3)
            # Compacted rows from before version 3 inherit the data sequence number. Iceberg 1.10 takes the file's.
            was_upgraded = steps[0]["version"] < step["version"] == 3
            inherits_after_rewrite |= was_upgraded and "rewrite_data_files" in sql
            if inherits_after_rewrite:
                lineage.pop()
            rows = self.agreed(step["query"].replace("SELECT ", ", ".join(["SELECT 1", *lineage, ""])))
            lines = ["|".join(map(text, row[1 + len(lineage) :])) for row in rows]
            self.assertEqual(sorted(lines), sorted(step["rows"]), "the rows of the model")
            if number % SYSTEM_TABLE_STEPS == 0 or number == len(steps):
                self.agreed(f"SELECT * FROM {TABLE}.files")
                self.agreed(f"SELECT * FROM {TABLE}.snapshots")

    def test_engines_take_turns(self):
        self.counts = dict.fromkeys(["histories", "statements by icesql", "statements by Spark", "comparisons"], 0)
        histories = json.loads(Path(os.environ["ICESQL_HISTORIES"]).read_text(encoding="utf-8"))
        self.assertTrue(histories)
        for history in histories:
            self.log = []
            with self.subTest(seed=history["seed"]), tempfile.TemporaryDirectory() as folder:
                try:
                    self.replay(history, folder)
                except Exception:
                    print(f"-- The history with seed {history['seed']} failed after:", *self.log, sep="\n")
                    raise
                self.counts["histories"] += 1
        print(", ".join(f"{count} {what}" for what, count in self.counts.items()))
