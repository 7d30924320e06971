"""Installing a server, and keeping it running."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "icesql-test-services"
HOST = "127.0.0.1"
# The tests log in with these too.
USER, PASSWORD = "icesql", "icesql-password"
IS_ROOT = os.geteuid() == 0
# PostgreSQL and MariaDB refuse to run as root.
UNPRIVILEGED = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if IS_ROOT else []

Command = Sequence[str | Path]
Environment = dict[str, str]


def run(command: Command, folder: Path | None = None) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def debian_program(package: str, pattern: str) -> Path:
    """The program that matches `pattern` under /usr, installing `package` if there is none."""
    if not any(Path("/usr").glob(pattern)):
        apt = ["apt-get"] if IS_ROOT else ["sudo", "apt-get"]
        run([*apt, "update"])
        run([*apt, "install", "--yes", "--no-install-recommends", package])
    return max(Path("/usr").glob(pattern))


def cached(name: str, install: Callable[[Path], list[Command]]) -> Path:
    """A folder in the cache, filled once by the commands of `install`."""
    folder = CACHE / name
    if not (folder / "installed").exists():
        print(f"installing {name}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        for command in install(folder):
            if not Path(command[0]).is_absolute() and not shutil.which(command[0]):
                sys.exit(f"installing {name} needs {command[0]}, which is not on PATH")
            run(command)
        (folder / "installed").touch()
    return folder


def python_package(name: str, *arguments: str) -> Path:
    def install(folder: Path) -> list[Command]:
        return [[sys.executable, "-m", "venv", folder], [folder / "bin/pip", "install", *arguments]]

    return cached(name, install)


def conda_package(name: str, *arguments: str) -> Path:
    create = ["micromamba", "create", "--yes", "--override-channels", "-c", "conda-forge", *arguments, "-p"]
    return cached(name, lambda prefix: [[*create, prefix]])


def javac() -> Path:
    return debian_program("openjdk-17-jdk-headless", "lib/jvm/*17*/bin/javac")


def java() -> Command:
    return [javac().with_name("java"), "-XX:TieredStopAtLevel=1", "-Xmx512m"]


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def free_port() -> int:
    return free_ports(1)[0]


@contextmanager
def serving(
    command: Command, folder: Path, port: int, ready: Callable[[], object] | None = None, **environment: str
) -> Iterator[None]:
    """Runs a server until the block ends. It is up once `ready`, or else a connection, succeeds."""
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 240
        while True:
            try:
                ready() if ready else socket.create_connection((HOST, port)).close()
                break
            except (OSError, subprocess.CalledProcessError):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{folder.name} did not start:\n{log.read_text()[-4000:]}")
                time.sleep(0.2)
        yield
    finally:
        server.terminate()
        try:
            server.wait(15)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
