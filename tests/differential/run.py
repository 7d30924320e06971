#!/usr/bin/env python3
"""Entry point of the differential tester: `run.py BINARY --seed 1 --statements 1000`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from differential.cli import main

    sys.exit(main())
