"""`stopwatch.py REPORT LIMIT COMMAND...` runs a command and writes its status, seconds and peak MiB to REPORT.

Linux starts a child's peak memory at its parent's, so the parent has to be a process as small as this one.
"""

import os
import signal
import sys
import time


def main(report: str, limit: str, *command: str) -> None:
    started = time.perf_counter()
    child = os.posix_spawn(command[0], command, os.environ)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(int(limit))
    _, status, usage = os.wait4(child, 0)
    signal.alarm(0)
    seconds = time.perf_counter() - started
    peak_mib = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    with open(report, "w") as file:
        print(os.waitstatus_to_exitcode(status), seconds, peak_mib, file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
