"""`DIR SCALE [--all]`: writes the TPC-H tables and tables.json. --all adds the tables with deletes, and `events`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog

from .make_deletes import make_deletes
from .make_events import make_events
from .warehouse import BATCH_ROWS, create_catalog, list_tables, write_table
from .workloads import TPCH_TABLES


def make_table(catalog: SqlCatalog, root: Path, name: str, scale: str) -> None:
    tpchgen = Path(sys.executable).with_name("tpchgen-cli")
    with tempfile.TemporaryDirectory(dir=root) as raw:
        subprocess.run([tpchgen, "parquet", "--quiet", "-s", scale, "--tables", name, "--output-dir", raw], check=True)
        # Pre-buffering would hold the whole file in memory.
        source = pq.ParquetFile(f"{raw}/{name}.parquet", pre_buffer=False)
        plain = pa.schema(f.with_type(pa.string()) if f.type == pa.string_view() else f for f in source.schema_arrow)
        write_table(catalog, name, plain, source.iter_batches(batch_size=BATCH_ROWS))


def main(root: Path, scale: str, everything: bool) -> None:
    catalog = create_catalog(root)
    for name in TPCH_TABLES:
        make_table(catalog, root, name, scale)
    if everything:
        make_deletes(catalog)
        make_events(catalog)
    (root / "tables.json").write_text(json.dumps(list_tables(catalog), indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], "--all" in sys.argv[3:])
