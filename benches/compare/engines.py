"""Runs a list of statements in a new process of icesql or DuckDB."""

import csv
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from . import process
from .answers import Rows
from .data import Tables
from .process import Command


@dataclass(frozen=True)
class Result:
    seconds: float = 0
    rows: Rows = field(default_factory=list)
    error: str = ""


# Gives a result for each statement, and the peak memory in MiB.
Engine = Callable[[list[str]], tuple[list[Result], int]]


def icesql(program: Command, tables: Tables, limit_s: int, endpoint: str | None) -> Engine:
    command = [*program, "--format", "csv", "--timing"]
    for name, metadata in tables.items():
        command += ["--table", f"{name}={metadata}"]
        if endpoint:
            command += ["--conf", f"{name}.s3.endpoint={endpoint}"]

    def run(statements: list[str]) -> tuple[list[Result], int]:
        results: list[Result] = []
        peak_mib = 0
        while rest := statements[len(results) :]:
            # A marker after each statement separates their rows. Every second time is a marker's.
            done = process.run(command, limit_s, "".join(f"{sql};\nSELECT 'marker' AS marker;\n" for sql in rest))
            peak_mib = max(peak_mib, done.peak_mib)
            times = re.findall(r"^Elapsed ([0-9.]+) s", done.err, re.MULTILINE)[::2]
            for seconds, text in zip(times, done.out.split("marker\nmarker\n")[:-1]):
                rows = [row or [""] for row in csv.reader(io.StringIO(text))]
                results.append(Result(float(seconds), rows[1:]))
            # A script stops at its first error: count that statement's repeats as failed, and go on after them.
            stopped = len(results)
            while len(results) < len(statements) and statements[len(results)] == statements[stopped]:
                results.append(Result(error=done.failure()))
        return results, peak_mib

    return run


def duckdb(worker: Command, mode: str, tables: Tables, limit_s: int, endpoint: str | None = None) -> Engine:
    def run(statements: list[str]) -> tuple[list[Result], int]:
        job = {"mode": mode, "tables": tables, "statements": statements, "endpoint": endpoint}
        done = process.run(worker, limit_s, json.dumps(job))
        results = [Result(**json.loads(line)) for line in done.out.split("\n")[:-1]]
        return results + [Result(error=done.failure())] * (len(statements) - len(results)), done.peak_mib

    return run
