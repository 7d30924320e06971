"""Runs `icesql serve` on loopback. The environment variable ICESQL names the binary."""

import json
import os
import re
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg

PASSWORD = "first-dummy-password"
READER_PASSWORD = "reader-dummy-password"
# Only so that a hang fails.
PATIENCE = 120


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


class Server:
    """Has the users icesql and reader, and its warehouse in `folder`."""

    def __init__(self, folder: Path, *flags: str, password: str | None = PASSWORD) -> None:
        folder.mkdir(exist_ok=True)
        self.folder, self.warehouse, self._log = folder, folder / "warehouse", folder / "server.log"
        config = folder / "config.yaml"
        config.write_text(f"users:\n  reader:\n    password: {READER_PASSWORD}\n    read-only: true\n")
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "SERVER_SECRET": "dummy-secret-of-the-server"}
        if password:
            environment["ICESQL_PASSWORD"] = password
        ports = [] if {"--postgres", "--rest"} & set(flags) else ["--postgres", "0", "--rest", "0"]
        command = [os.path.abspath(os.environ["ICESQL"]), "serve", "--config", str(config), *ports, *flags]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        eventually(lambda: "stops the server" in self.log or self.process.poll() is not None)

    @property
    def log(self) -> str:
        return self._log.read_text()

    def _announced(self, pattern: str) -> str:
        found = re.search(pattern, self.log)
        assert found, self.log
        return found[1]

    @property
    def port(self) -> int:
        return int(self._announced(r"postgresql://icesql@127.0.0.1:(\d+)"))

    @property
    def rest(self) -> str:
        return self._announced(r"Iceberg REST +(\S+)")

    @property
    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def is_idle(self) -> bool:
        before = self.cpu_seconds
        time.sleep(0.5)
        return self.cpu_seconds == before

    def uri(self, user: str = "icesql", password: str = PASSWORD, database: str = "local") -> str:
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def connect(self, **options: Any) -> psycopg.Connection[Any]:
        return psycopg.connect(self.uri(), **{"autocommit": True, **options})

    def request(self, method: str, path: str, body: Any = None, token: str | None = PASSWORD) -> tuple[int, Any]:
        """The status and body of a reply on the REST port."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(self.rest + path, data, headers, method=method)
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            text = reply.read().decode()
        return reply.status, json.loads(text) if text.startswith("{") else text

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        assert "panicked" not in self.log, self.log
