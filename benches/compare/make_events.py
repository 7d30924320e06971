"""The table `events`: a million data files in 200 manifests, partitioned by day.

Only the file that holds PRESENT_EVENT exists on disk, so a query that fails to prune fails.
"""

import json
import struct
import uuid
from datetime import date
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestFile
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation
from pyiceberg.typedef import Record

from .warehouse import commit, local, write_manifest
from .workloads import EVENT_FILES, EVENTS_PER_FILE, PRESENT_EVENT

MANIFESTS, DAYS, MEASURES = 200, 1000, 8
FIRST_DAY = (date(2023, 1, 1) - date(1970, 1, 1)).days
SCHEMA = pa.schema([("id", pa.int64()), ("day", pa.date32()), *((f"m{i}", pa.int64()) for i in range(MEASURES))])


def day_of(index: int) -> int:
    return FIRST_DAY + index * DAYS // EVENT_FILES


def per_column(value: object, for_day: object) -> list[dict[str, object]]:
    return [{"key": key, "value": for_day if key == 2 else value} for key in range(1, len(SCHEMA) + 1)]


def data_file(folder: Path, schema: pa.Schema, index: int) -> dict[str, object]:
    ids, day = range(index * EVENTS_PER_FILE, (index + 1) * EVENTS_PER_FILE), day_of(index)
    path, size = folder / f"{uuid.uuid4()}.parquet", 4096
    if PRESENT_EVENT in ids:
        folder.mkdir()
        pq.write_table(pa.table([list(ids), [day] * len(ids)] + [list(ids)] * MEASURES, schema=schema), path)
        size = path.stat().st_size
    return {
        "file_path": f"file://{path}",
        "partition": {"day": day},
        "record_count": len(ids),
        "file_size_in_bytes": size,
        "column_sizes": per_column(120, 60),
        "value_counts": per_column(len(ids), len(ids)),
        "null_value_counts": per_column(0, 0),
        "lower_bounds": per_column(struct.pack("<q", ids[0]), struct.pack("<i", day)),
        "upper_bounds": per_column(struct.pack("<q", ids[-1]), struct.pack("<i", day)),
    }


def placeholder(index: int) -> DataFile:
    return DataFile.from_args(
        content=DataFileContent.DATA,
        file_path="",
        file_format=FileFormat.PARQUET,
        partition=Record(day_of(index)),
        record_count=0,
        file_size_in_bytes=0,
    )


def make_manifest(table: Table, indexes: range) -> ManifestFile:
    """PyIceberg writes the header and the range of days. fastavro, being faster, then writes the entries."""
    manifest = write_manifest(table, 1, [placeholder(indexes[0]), placeholder(indexes[-1])])
    path, folder = local(manifest.manifest_path), local(table.location()) / "data"
    with path.open("rb") as source:
        reader = fastavro.reader(source)
        header, template = dict(reader.metadata), next(reader)
    avro_schema = json.loads(header.pop("avro.schema"))
    schema = table.schema().as_arrow()  # unlike SCHEMA, it has the field IDs
    entries = (template | {"data_file": template["data_file"] | data_file(folder, schema, index)} for index in indexes)
    with path.open("wb") as sink:
        fastavro.writer(sink, avro_schema, entries, codec="deflate", metadata=header, sync_interval=64_000)
    # These fields can be set only by position.
    totals = path.stat().st_size, len(indexes), len(indexes) * EVENTS_PER_FILE
    manifest[1], manifest[7], manifest[10] = totals
    assert (manifest.manifest_length, manifest.added_files_count, manifest.added_rows_count) == totals
    return manifest


def make_events(catalog: SqlCatalog) -> None:
    table = catalog.create_table("bench.events", SCHEMA)
    with table.update_spec() as spec:
        spec.add_identity("day")
    step = EVENT_FILES // MANIFESTS
    manifests = [make_manifest(table, range(start, start + step)) for start in range(0, EVENT_FILES, step)]
    commit(table, 1, Operation.APPEND, manifests)
