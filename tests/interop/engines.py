"""icesql and the lab's engines, each giving rows in one comparable form."""

import datetime
import decimal
import functools
import math
import os
import subprocess
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import labkit
import pyarrow.parquet

Rows = list[tuple[Any, ...]]

_S3 = {
    "s3.endpoint": os.environ["LAB_S3_URL"],
    "s3.path-style-access": "true",
    "s3.region": os.environ["AWS_REGION"],
    "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
    "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
}
_GLUE = {"glue.endpoint": os.environ["LAB_GLUE_URL"], "warehouse": "s3://warehouse/glue"}
CATALOGS: dict[str, tuple[str, dict[str, str]]] = {
    "hadoop": ("hadoop:" + os.environ["LAB_HADOOP_WAREHOUSE"], {}),
    "rest": (os.environ["LAB_REST_URL"], _S3),
    "lab": (os.environ["LAB_PG_URL"], {**_S3, "warehouse": "s3://warehouse/lab"}),
    "glue": ("glue:", {**_S3, **_GLUE}),
    "hive": (os.environ["LAB_HIVE_URL"], {}),
}


class Icesql:
    """The binary that $ICESQL names, on one catalog."""

    def __init__(self, catalog: str, uri: str | None = None) -> None:
        uri, properties = (uri, {}) if uri else CATALOGS[catalog]
        self.command = [os.environ["ICESQL"], "--catalog", f"{catalog}={uri}"]
        for key, value in properties.items():
            self.command += ["--conf", f"{catalog}.{key}={value}"]

    def run(self, sql: str) -> str:
        """Gives the results as CSV."""
        command = [*self.command, "--format", "csv", "-c", sql]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise AssertionError(f"{sql}\n{done.stderr}")
        return done.stdout

    def rows(self, sql: str) -> Rows:
        with tempfile.TemporaryDirectory() as folder:
            result = Path(folder) / "result.parquet"
            self.run(f"COPY ({sql}) TO '{result}'")
            return arrow_rows(pyarrow.parquet.read_table(result))


class Spark:
    """One session, started on first use."""

    @functools.cached_property
    def session(self) -> Any:
        return labkit.spark()

    def run(self, sql: str) -> None:
        self.session.sql(sql).collect()

    def rows(self, sql: str) -> Rows:
        return comparable(self.session.sql(sql).collect())


spark = Spark()


def fresh_namespace(catalog: str) -> str:
    name = f"{catalog}.n{uuid.uuid4().hex[:8]}"
    Icesql(catalog).run(f"CREATE NAMESPACE {name}")
    return name


def arrow_rows(table: Any) -> Rows:
    return comparable(row.values() for row in table.to_pylist(maps_as_pydicts="strict"))


def comparable(rows: Iterable[Iterable[Any]]) -> Rows:
    return sorted((tuple(map(_plain, row)) for row in rows), key=repr)


def _plain(value: Any) -> Any:
    if hasattr(value, "asDict"):
        return _plain(value.asDict())
    if isinstance(value, Mapping):
        return sorted((key, _plain(item)) for key, item in value.items())
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, uuid.UUID | decimal.Decimal):
        return str(value)
    return value
