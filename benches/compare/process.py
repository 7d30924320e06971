"""Runs a process under a time limit, and reports its output, time and peak memory."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Finished:
    status: int
    out: str
    err: str
    seconds: float
    peak_mib: int

    def failure(self) -> str:
        if self.status < 0:
            return f"killed by signal {-self.status} after {self.seconds:.0f} s"
        lines = [line for line in self.err.splitlines() if not line.startswith("Elapsed ")]
        return " ".join(lines)[:300] or f"exit status {self.status}"


def environment() -> dict[str, str]:
    """Lets the virtual environments import this package, and keeps the user's AWS settings from the engines."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    dummies = {"AWS_ACCESS_KEY_ID": "bench", "AWS_SECRET_ACCESS_KEY": "bench", "AWS_REGION": "us-east-1"}
    return kept | dummies | {"PYTHONPATH": str(HERE.parent)}


def run(command: Command, limit_s: int, stdin: str = "") -> Finished:
    # Output goes to files, so that no reader competes for a core. DuckDB spills into its working folder.
    with tempfile.TemporaryDirectory() as folder:
        feed, out, err, report = (Path(folder, name) for name in ("in", "out", "err", "report"))
        feed.write_text(stdin)
        watched: Command = [sys.executable, "-IS", HERE / "stopwatch.py", report, str(limit_s), *command]
        with feed.open() as source, out.open("w") as sink, err.open("w") as errors:
            subprocess.run(watched, stdin=source, stdout=sink, stderr=errors, cwd=folder, env=environment(), check=True)
        status, seconds, peak_mib = report.read_text().split()
        return Finished(int(status), out.read_text(), err.read_text(), float(seconds), int(peak_mib))
