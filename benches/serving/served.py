"""A server on a throwaway warehouse."""

import os
import re
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def served(binary: str, *flags: str) -> Iterator[tuple[str, int]]:
    """Gives the URI to connect to, and the process id."""
    password = secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w") as log, open(log.name) as banner:
        command = [binary, "serve", "--postgres", "0", "--warehouse", f"{folder}/warehouse", *flags]
        with subprocess.Popen(command, env={**os.environ, "ICESQL_PASSWORD": password}, stderr=log) as server:
            try:
                while not (address := re.search(r"icesql@(\S+)\n", banner.read())):
                    banner.seek(0)
                    if server.poll() is not None:
                        raise SystemExit(banner.read())
                yield f"postgresql://icesql:{password}@{address[1]}", server.pid
            finally:
                server.terminate()
