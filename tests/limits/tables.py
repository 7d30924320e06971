"""Writes tables byte by byte, in shapes that no engine would write or that take too long to commit."""

import gzip
import json
import struct
import uuid
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

MIB = 1 << 20
SYNC = bytes(range(16))
Json = dict[str, Any]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def long(value: int) -> bytes:
    return varint(value << 1 ^ value >> 63)


def sized(value: str | bytes) -> bytes:
    data = value.encode() if isinstance(value, str) else value
    return long(len(data)) + data


def record(name: str, **fields: Any) -> Json:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": ty} for key, ty in fields.items()]}


def avro(schema: Json, block: bytes, count: int = 1, codec: str = "null") -> bytes:
    """An Avro file of one block, which is compressed already."""
    header = sized("avro.schema") + sized(json.dumps(schema)) + sized("avro.codec") + sized(codec)
    return b"Obj\x01" + long(2) + header + long(0) + SYNC + long(count) + sized(block) + SYNC


def bomb(codec: str, mebibytes: int) -> bytes:
    """A short stream that inflates, or for snappy claims to inflate, to this many mebibytes."""
    if codec == "gzip":
        return gzip.compress(b" " * MIB) * mebibytes
    if codec == "deflate":
        stream = zlib.compressobj(wbits=-15)
        return (stream.compress(bytes(MIB)) + stream.flush(zlib.Z_FULL_FLUSH)) * mebibytes + stream.flush()
    if codec == "snappy":
        return varint(mebibytes * MIB) + bytes(8)
    run_of_128_kib = (1 << 20 | 2).to_bytes(3, "little") + b"\0"
    return b"\x28\xb5\x2f\xfd\x00\x38" + run_of_128_kib * (8 * mebibytes) + b"\x01\0\0"


def orc(chunks: Sequence[bytes]) -> bytes:
    """An ORC file whose footer is these chunks of zstd."""
    footer = b"".join((len(chunk) << 1).to_bytes(3, "little") + chunk for chunk in chunks)
    postscript = b"\x08" + varint(len(footer)) + b"\x10\x05\x18" + varint(MIB) + b"\x28\x00"
    return b"ORC" + footer + postscript + bytes([len(postscript)])


def deletion_vector(bitmap: bytes) -> bytes:
    body = b"\xd1\xd3\x39\x64" + bitmap
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


DATA_FILE = record(
    "r2",
    content="int",
    file_path="string",
    file_format="string",
    partition=record("r102"),
    record_count="long",
    file_size_in_bytes="long",
    referenced_data_file=["null", "string"],
    content_offset=["null", "long"],
    content_size_in_bytes=["null", "long"],
)
ENTRY = record("manifest_entry", status="int", data_file=DATA_FILE)
NUMBERS = (
    "manifest_length partition_spec_id content sequence_number min_sequence_number added_snapshot_id "
    "added_files_count existing_files_count deleted_files_count added_rows_count existing_rows_count deleted_rows_count"
)
MANIFEST_FILE = record("manifest_file", manifest_path="string", **dict.fromkeys(NUMBERS.split(), "long"))


class Table:
    """A table of one column, `id`, in a `hadoop:` catalog. Each snapshot replaces all the files of the last."""

    def __init__(self, folder: Path, column_type: Any = "long", version: int = 2) -> None:
        self.folder = folder
        (folder / "metadata").mkdir(parents=True)
        column = {"id": 1, "name": "id", "required": False, "type": column_type}
        self.metadata: Json = {
            "format-version": version,
            "table-uuid": str(uuid.uuid4()),
            "location": str(folder),
            "last-updated-ms": 1,
            "last-column-id": 1,
            "schema": {"type": "struct", "fields": [column]},
            "snapshots": [],
            "snapshot-log": [],
        }

    def store(self, name: str, contents: bytes) -> Path:
        (self.folder / name).write_bytes(contents)
        return self.folder / name

    @staticmethod
    def manifest_of(file: Path, rows: int = 1, deletes_from: Path | None = None) -> bytes:
        """A manifest that adds a data file or a deletion vector."""
        size = long(file.stat().st_size)
        vector = long(1) + sized(str(deletes_from)) + long(1) + long(0) + long(1) + size if deletes_from else bytes(3)
        start = long(1) + long(bool(deletes_from)) + sized(str(file)) + sized(file.suffix[1:])
        return avro(ENTRY, start + long(rows) + size + vector)

    def commit(self, *manifests: bytes) -> None:
        """Adds a snapshot of a data manifest, and perhaps a delete manifest."""
        number = len(self.metadata["snapshots"]) + 1
        records = b""
        for content, manifest in enumerate(manifests):
            records += sized(str(self.store(f"metadata/{number}-m{content}.avro", manifest)))
            records += b"".join(map(long, [len(manifest), 0, content, number, number, number, 1, 0, 0, 1, 0, 0]))
        self.commit_list(avro(MANIFEST_FILE, records, len(manifests)))

    def commit_list(self, manifest_list: bytes) -> None:
        number = len(self.metadata["snapshots"]) + 1
        logged = {"snapshot-id": number, "timestamp-ms": 1_700_000_000_000 + number}
        counts = "added-data-files added-records deleted-data-files deleted-records total-data-files total-records"
        snapshot = {
            **logged,
            "parent-snapshot-id": number - 1 or None,
            "sequence-number": number,
            "summary": {"operation": "overwrite", **dict.fromkeys(counts.split(), "1")},
            "manifest-list": str(self.store(f"metadata/snap-{number}.avro", manifest_list)),
        }
        self.metadata["snapshots"].append(snapshot)
        self.metadata["snapshot-log"].append(logged)
        self.metadata |= {"current-snapshot-id": number, "last-sequence-number": number}

    def publish(self, contents: bytes | None = None) -> None:
        self.store("metadata/v1.metadata.json", contents or json.dumps(self.metadata).encode())
