"""Times a release build of icesql beside DuckDB 2, and prints a Markdown table.

A warm figure is the median of runs 2 to 4 in one process, summed over the queries. A cold one is the
median of three new processes, and includes opening the table. A load is the faster of two processes.

In a "files" row, icesql has --data-cache 0 and DuckDB reads the bare Parquet files. In a "cache" row,
icesql has its defaults and DuckDB has the tables in memory. A ratio is icesql's time over DuckDB's.

Answers are checked against DuckDB 1.5's, and the exit status is 1 if icesql fails or differs. The first
run installs DuckDB and PyIceberg and writes the tables, which takes about ten minutes.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import report
from .bench import Bench
from .data import FULL_SCALE, Data, SetupError
from .workloads import FULL_SCALE_ONLY, LOADS, NAMES


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("binary", metavar="BINARY")
    add("workloads", nargs="*", default=[], metavar="WORKLOAD", help=f"{', '.join(NAMES)} (default: all that apply)")
    add("--scale", type=float, default=1, metavar="S", help="at other scales than 1, tpcds runs only if named")
    add("--data", type=Path, default=cache / "icesql/bench", metavar="DIR", help="default: %(default)s")
    add("--memory-limit", metavar="SIZE", help="time icesql alone under this limit, with one run of each query")
    add("--remote", action="store_true", help="read from a store as slow as S3, beside DuckDB 1.5's Iceberg extension")
    add("--json", type=Path, metavar="FILE", help="also write every query's time here")
    args = parser.parse_intermixed_args()

    if not (binary := shutil.which(args.binary)):
        parser.error(f"{args.binary} is not a program")
    args.binary = Path(binary).absolute()
    if not 0.01 <= args.scale < math.inf:
        parser.error("--scale starts at 0.01")

    refused = dict.fromkeys(FULL_SCALE_ONLY, "runs only at scale 1") if args.scale != FULL_SCALE else {}
    if args.remote:
        refused |= dict.fromkeys(LOADS, "cannot run with --remote, whose store is read-only")
    for name in args.workloads:
        if name not in NAMES:
            parser.error(f"{name} is not one of {', '.join(NAMES)}")
        if name in refused:
            parser.error(f"{name} {refused[name]}")
    if not args.workloads:
        args.workloads = [n for n in NAMES if n not in refused and (n != "tpcds" or args.scale == FULL_SCALE)]
    return args


def main() -> int:
    args = parse_arguments()
    bench = Bench(args.binary, Data(args.data.resolve(), args.scale), args.memory_limit, args.remote)
    rows: list[report.Row] = []
    print(report.header(args.remote), flush=True)
    try:
        for name in args.workloads:
            for row in bench.run(name):
                rows.append(row)
                print(report.line(row), flush=True)
                if args.json:  # after each row, so that an interrupted run leaves its figures
                    args.json.write_text(report.as_json(rows))
    except (SetupError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    finally:
        if faults := report.faults(rows):
            print("\nThese are left out of both engines' times:\n", *faults, sep="\n")
    return int(any(row.icesql.faults for row in rows))
