"""The `icesql` command."""

import signal
import sys

from ._native import run_command


def main() -> None:
    # The command handles Ctrl-C itself, and Python's handler would raise it again at the end.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(["icesql", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
