"""The method: how often a statement runs, and which of its runs count."""

import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import process
from .answers import Rows, same_rows
from .engines import Engine
from .process import Command


@dataclass
class Timing:
    """Keyed by the statement's number, from 1. A statement has either times or a fault."""

    peak_mib: int = 0
    seconds: dict[int, float] = field(default_factory=dict)
    first: dict[int, float] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)


def time_queries(
    engine: Engine, statements: list[str], expected: Sequence[Rows | None], cold: bool, once: bool
) -> Timing:
    processes, repeats = (1, 1) if once else (3, 1) if cold else (1, 4)
    runs = [engine([sql for sql in statements for _ in range(repeats)]) for _ in range(processes)]
    timing = Timing(max(peak_mib for _, peak_mib in runs))
    for number, rows in enumerate(expected, 1):
        tries = [result for results, _ in runs for result in results[(number - 1) * repeats : number * repeats]]
        if errors := [result.error for result in tries if result.error]:
            timing.faults[number] = errors[0]
        elif rows is not None and not all(same_rows(result.rows, rows) for result in tries):
            timing.faults[number] = "wrong answer"
        else:
            timing.first[number] = tries[0].seconds
            timing.seconds[number] = statistics.median(result.seconds for result in tries[-3:])
    return timing


def time_load(command: Callable[[Path], Command], complete: Callable[[Path], bool], limit_s: int, once: bool) -> Timing:
    """Times whole processes, each of which writes into an empty folder."""
    runs = []
    for _ in range(1 if once else 2):
        with tempfile.TemporaryDirectory() as folder:
            done = process.run(command(Path(folder)), limit_s)
            if done.status or not complete(Path(folder)):
                return Timing(done.peak_mib, faults={1: done.failure() if done.status else "wrong number of rows"})
        runs.append(done)
    return Timing(max(run.peak_mib for run in runs), {1: min(run.seconds for run in runs)}, {1: runs[0].seconds})
