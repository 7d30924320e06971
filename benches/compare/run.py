#!/usr/bin/env python3
"""Entry point of the comparison with DuckDB: `run.py BINARY [WORKLOAD...]`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from compare.cli import main

    sys.exit(main())
