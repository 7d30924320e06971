"""Two tables over lineitem's data files: lineitem_pos lacks every 10th row, and lineitem_eq every 10th order."""

import uuid

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation
from pyiceberg.typedef import Record

from .warehouse import commit, local, write_manifest

# The field IDs that the spec reserves for position deletes.
FILE_PATH_ID, POS_ID = 2147483546, 2147483545


class DeleteManifestWriter(ManifestWriterV2):  # type: ignore[misc]
    """PyIceberg writes only manifests of data files."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


def field(name: str, kind: pa.DataType, field_id: int) -> pa.Field:
    return pa.field(name, kind, nullable=False, metadata={"PARQUET:field_id": str(field_id)})


def write_delete_file(table: Table, rows: pa.Table, content: DataFileContent, **details: object) -> DataFile:
    path = local(table.location()) / "data" / f"{uuid.uuid4()}-deletes.parquet"
    path.parent.mkdir(exist_ok=True)
    pq.write_table(rows, path, compression="zstd")
    return DataFile.from_args(
        content=content,
        file_path=f"file://{path}",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=path.stat().st_size,
        **details,
    )


def position_deletes(table: Table, file: DataFile) -> DataFile:
    schema = pa.schema([field("file_path", pa.string(), FILE_PATH_ID), field("pos", pa.int64(), POS_ID)])
    positions = range(0, file.record_count, 10)
    rows = pa.table([[file.file_path] * len(positions), list(positions)], schema=schema)
    bounds = {FILE_PATH_ID: file.file_path.encode()}
    return write_delete_file(table, rows, DataFileContent.POSITION_DELETES, lower_bounds=bounds, upper_bounds=bounds)


def equality_deletes(table: Table, file: DataFile) -> DataFile:
    key_id = table.schema().find_field("l_orderkey").field_id
    keys = pc.unique(pq.read_table(local(file.file_path), columns=["l_orderkey"])[0])[::10]
    rows = pa.table([keys], schema=pa.schema([field("l_orderkey", pa.int64(), key_id)]))
    return write_delete_file(table, rows, DataFileContent.EQUALITY_DELETES, equality_ids=[key_id])


def make_deletes(catalog: SqlCatalog) -> None:
    lineitem = catalog.load_table("bench.lineitem")
    files = [task.file for task in lineitem.scan().plan_files()]
    for name, delete_from in (("lineitem_pos", position_deletes), ("lineitem_eq", equality_deletes)):
        table = catalog.create_table(f"bench.{name}", lineitem.schema())
        commit(table, 1, Operation.APPEND, [write_manifest(table, 1, files)])
        deletes = [delete_from(table, file) for file in files]
        commit(table, 2, Operation.DELETE, [write_manifest(table, 2, deletes, DeleteManifestWriter)])
