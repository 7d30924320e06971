"""A scheduler and its executors, as processes on loopback."""

import json
import re
import shlex
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

Command = Sequence[str | Path]
PATIENCE = 300


def require(holds: object, otherwise: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {otherwise}")


class Server:
    """A process with a log, which is killed when `stack` closes."""

    def __init__(self, command: Command, log: Path, stack: ExitStack) -> None:
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(command, cwd=log.parent, stderr=output)
        stack.callback(self.kill)

    def kill(self) -> None:
        """With SIGKILL, so that it tells nobody."""
        self.process.kill()
        self.process.wait()

    def wait_for(self, pattern: str, after: int = 0) -> re.Match[str]:
        """Waits until the log has this, past its first `after` characters."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, self.log.read_text()[after:])):
            is_hopeful = self.process.poll() is None and time.monotonic() < deadline
            require(is_hopeful, f"{self.log.name} never said {pattern}:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.005)
        return found

    def tasks_finished(self) -> int:
        return self.log.read_text().count("Finished task")


class Cluster:
    """A scheduler with two executors. `client` is an icesql that uses them."""

    def __init__(self, icesql: Path, folder: Path, stack: ExitStack, sources: Command, log_level: str) -> None:
        folder.mkdir()
        self.icesql, self.folder, self.stack, self.sources, self.log_level = icesql, folder, stack, sources, log_level
        self.servers: list[Server] = []
        self.scheduler = self.start("scheduler", "--port", "0", "--executor-timeout", "10")
        self.address = self.scheduler.wait_for(r"listening on (\S+)\n")[1]
        self.executors = [self.start_executor(), self.start_executor()]
        self.client = folder / "icesql"
        self.client.write_text(f'#!/bin/sh\nexec {shlex.quote(str(icesql))} --cluster {self.address} "$@"\n')
        self.client.chmod(0o755)

    def start(self, role: str, *flags: str | Path) -> Server:
        log = self.folder / f"{role}-{len(self.servers)}.log"
        self.servers.append(Server([self.icesql, role, *flags, "--log-level", self.log_level], log, self.stack))
        return self.servers[-1]

    def start_executor(self) -> Server:
        flags: Command = ["--scheduler", self.address, "--cores", "1", "--work-dir", self.folder, *self.sources]
        executor = self.start("executor", *flags)
        executor.wait_for("registration succeed")
        return executor

    @contextmanager
    def both_working(self, what: str) -> Iterator[None]:
        before, started = [executor.tasks_finished() for executor in self.executors], time.monotonic()
        yield
        tasks = [executor.tasks_finished() - then for executor, then in zip(self.executors, before, strict=True)]
        require(all(tasks), f"{what}: an executor did no work")
        print(f"{what}: the executors ran {tasks[0]} and {tasks[1]} tasks in {time.monotonic() - started:.0f} s")

    def api(self, path: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.address}/api/{path}") as reply:
            return str(reply.read().decode())

    def everything_shown(self) -> str:
        """The logs, and each page of the scheduler's API."""
        jobs = [job["job_id"] for job in json.loads(self.api("jobs"))]
        pages = [self.api(f"job/{job}{page}") for job in jobs for page in ("", "/config", "/stages", "/dot")]
        logs = [server.log.read_text() for server in self.servers]
        return "\n".join([self.api("state"), self.api("executors"), self.api("jobs"), *pages, *logs])
