"""The report, as Markdown and as JSON."""

import json
from dataclasses import asdict, dataclass

from .timing import Timing


@dataclass
class Row:
    name: str
    icesql: Timing
    duckdb: Timing | None = None
    # What icesql asked of the slow store, over all its runs.
    requests: int | None = None
    fetched_mib: int | None = None


def markdown(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def header(remote: bool) -> str:
    peer = "DuckDB 1.5" if remote else "DuckDB 2"
    cells = ["Workload", "icesql", peer, "Ratio", "Worst query", "icesql's peak", f"{peer}'s peak"]
    if remote:
        cells.append("icesql's requests")
    return f"{markdown(cells)}\n{markdown(['---'] * len(cells))}"


def line(row: Row) -> str:
    ours, theirs = row.icesql.seconds, row.duckdb.seconds if row.duckdb else {}
    # Both sums must be over the same statements.
    shared = [number for number in ours if number in theirs]
    counted = shared or list(ours)
    total = sum(ours[number] for number in counted)
    left_out = len(ours) + len(row.icesql.faults) - len(counted)
    name = f"{row.name} ({left_out} left out)" if counted and left_out else row.name
    peer = "failed" if row.duckdb and not theirs else ""
    ratio = worst = ""
    if shared:
        peer_total = sum(theirs[number] for number in shared)
        peer, ratio = f"{peer_total:.3f} s", f"{total / peer_total:.2f}"
    if len(shared) > 1:
        highest, number = max((ours[number] / theirs[number], number) for number in shared)
        worst = f"{highest:.2f} (q{number})"
    peaks = [f"{timing.peak_mib:,} MiB" if timing else "" for timing in (row.icesql, row.duckdb)]
    cells = [name, f"{total:.3f} s" if counted else "failed", peer, ratio, worst, *peaks]
    if row.requests is not None:
        cells.append(f"{row.requests:,}, of {row.fetched_mib:,} MiB")
    return markdown(cells)


def faults(rows: list[Row]) -> list[str]:
    return [
        f"- {row.name}, q{number}, {engine}: {' '.join(fault.split())}"
        for row in rows
        for engine, timing in (("icesql", row.icesql), ("DuckDB", row.duckdb))
        if timing
        for number, fault in timing.faults.items()
    ]


def as_json(rows: list[Row]) -> str:
    return json.dumps([asdict(row) for row in rows], indent=1)
