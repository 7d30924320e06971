"""The data folder: virtual environments, tables and files to load, each made on first use."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .process import Command, environment

FULL_SCALE = 1
PACKAGES = {
    # DuckDB 2's extensions are not on PyPI, so 1.5 generates TPC-DS, lists the queries and reads Iceberg.
    "main": [
        "duckdb==1.5.5",
        *(f"duckdb-extension-{name}==1.5.5" for name in ("iceberg", "avro", "tpch", "tpcds", "httpfs")),
        "pyiceberg[sql-sqlite,pyarrow]==0.12.0",
        "tpchgen-cli==4.0.0",
        "fastavro",
    ],
    "duckdb2": ["duckdb==2.0.1", "pytz"],
}
# Each table's name and metadata file.
Tables = dict[str, str]


class SetupError(Exception):
    pass


def quoted(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def bare_files(metadata: str) -> str:
    return quoted(Path(metadata).parents[1] / "data/*.parquet")


@dataclass(frozen=True)
class Data:
    root: Path
    scale: float

    def python(self, name: str) -> Path:
        venv = self.root / f"venv-{name}"
        ready = venv / "ready"
        if not (ready.exists() and set(PACKAGES[name]) <= set(ready.read_text().split())):
            print(f"Installing {venv}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", venv], check=True)
            subprocess.run([venv / "bin/pip", "-q", "install", *PACKAGES[name]], stdout=sys.stderr, check=True)
            ready.write_text(" ".join(PACKAGES[name]))
        return venv / "bin/python"

    def module(self, venv: str, name: str) -> Command:
        return [self.python(venv), "-B", "-m", f"{__package__}.{name}"]

    def duckdb2(self, sql: str) -> Command:
        script = "import duckdb, sys; duckdb.sql('SET enable_progress_bar = false'); duckdb.sql(sys.argv[1])"
        return [self.python("duckdb2"), "-c", script, sql]

    def generated(self, index: Path, maker: str, *flags: str) -> Any:
        """Reads the index of a folder of tables, which its maker writes last."""
        folder = index.parent
        if not index.exists():
            if folder.exists():
                raise SetupError(f"{folder} has no {index.name}: remove it, unless another run is writing it")
            command: Command = [*self.module("main", maker), folder, str(self.scale), *flags]
            print(f"Writing {folder}", file=sys.stderr)
            folder.mkdir()
            try:
                subprocess.run(command, env=environment(), stdout=sys.stderr, check=True)
            except BaseException:
                shutil.rmtree(folder)
                raise
        return json.loads(index.read_text())

    def tpch_folder(self) -> Path:
        return self.root / ("sf1" if self.scale == FULL_SCALE else f"tpch-sf{self.scale:g}")

    def tables(self) -> Tables:
        """TPC-H and, at scale 1, the tables with deletes and `events`."""
        flags = ["--all"] if self.scale == FULL_SCALE else []
        tables: Tables = self.generated(self.tpch_folder() / "tables.json", "make_tpch", *flags)
        return tables

    def tpcds(self) -> tuple[Tables, list[str]]:
        suite = self.generated(self.root / f"tpcds-sf{self.scale:g}/suite.json", "make_tpcds")
        return suite["tables"], suite["queries"]

    def tpch_queries(self) -> list[str]:
        script = f"import json, {__package__}.duck as duck; print(json.dumps(duck.queries('tpch')))"
        listed = subprocess.check_output([self.python("main"), "-B", "-c", script], env=environment())
        return list(json.loads(listed))

    def source(self, name: str) -> Path:
        """A TPC-H table as one file, in the format of its extension."""
        metadata = self.tables()[Path(name).stem]
        file = (self.root if self.scale == FULL_SCALE else self.tpch_folder()) / name
        if not file.exists():
            partial = file.with_name(f"partial-{name}")
            subprocess.run(self.duckdb2(f"COPY (FROM {bare_files(metadata)}) TO {quoted(partial)}"), check=True)
            partial.rename(file)
        return file
