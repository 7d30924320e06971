"""`DIR SCALE`: writes the TPC-DS tables from DuckDB's generator, and suite.json with them and the 99 queries."""

import json
import sys
import tempfile
from pathlib import Path

import pyarrow as pa

from . import duck
from .warehouse import BATCH_ROWS, create_catalog, list_tables, write_table


def main(root: Path, scale: float) -> None:
    catalog = create_catalog(root)
    # A database on disk lets the tables be larger than memory.
    with tempfile.TemporaryDirectory(dir=root) as raw, duck.connect("tpcds", database=f"{raw}/raw.duckdb") as db:
        db.execute(f"CALL dsdgen(sf = {scale})")
        for (name,) in db.execute("SHOW TABLES").fetchall():
            batches: pa.RecordBatchReader = db.execute(f"FROM {name}").to_arrow_reader(BATCH_ROWS)
            write_table(catalog, name, batches.schema, batches)
    suite = {"tables": list_tables(catalog), "queries": duck.queries("tpcds")}
    (root / "suite.json").write_text(json.dumps(suite, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
