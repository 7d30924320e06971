"""Writes Iceberg tables with PyIceberg, so that no engine under test writes its own input."""

import uuid
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate

from .data import Tables

# One batch is in memory at a time, whatever the scale, and becomes one data file.
BATCH_ROWS = 2_000_000


def local(location: str) -> Path:
    return Path(location.removeprefix("file://"))


def create_catalog(root: Path) -> SqlCatalog:
    catalog = SqlCatalog("bench", uri=f"sqlite:///{root}/catalog.db", warehouse=f"file://{root}")
    catalog.create_namespace("bench")
    return catalog


def list_tables(catalog: SqlCatalog) -> Tables:
    return {name[-1]: str(local(catalog.load_table(name).metadata_location)) for name in catalog.list_tables("bench")}


def write_table(catalog: SqlCatalog, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    table = catalog.create_table(f"bench.{name}", schema)
    for batch in batches:
        table.append(pa.Table.from_batches([batch]).cast(schema))


def write_manifest(
    table: Table, snapshot_id: int, files: Iterable[DataFile], kind: type[ManifestWriterV2] = ManifestWriterV2
) -> ManifestFile:
    output = table.io.new_output(f"{table.location()}/metadata/{uuid.uuid4()}-m0.avro")
    with kind(table.spec(), table.schema(), output, snapshot_id, "deflate") as writer:
        for file in files:
            writer.add(
                ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=snapshot_id, data_file=file)
            )
    return writer.to_manifest_file()


def commit(table: Table, snapshot_id: int, operation: Operation, manifests: list[ManifestFile]) -> None:
    """PyIceberg's public methods cannot commit ready-made manifests."""
    parent = table.current_snapshot()
    parent_id = parent.snapshot_id if parent else None
    sequence_number = table.metadata.next_sequence_number()
    location = f"{table.location()}/metadata/snap-{snapshot_id}.avro"
    output = table.io.new_output(location)
    with write_manifest_list(2, output, snapshot_id, parent_id, sequence_number, "deflate") as writer:
        writer.add_manifests(manifests + (parent.manifests(table.io) if parent else []))
    snapshot = Snapshot(
        snapshot_id=snapshot_id,
        parent_snapshot_id=parent_id,
        sequence_number=sequence_number,
        manifest_list=location,
        summary=Summary(operation),
        schema_id=table.schema().schema_id,
    )
    branch = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=snapshot_id)
    table._do_commit((AddSnapshotUpdate(snapshot=snapshot), branch), ())
