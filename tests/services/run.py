#!/usr/bin/env python3
"""Starts the servers that the ignored catalog tests need, runs those tests, and stops the servers.

Everything listens on loopback and keeps its data in a temporary folder. Missing programs are
installed first: PostgreSQL, MariaDB and Java by apt-get, the rest into a cache folder, by
micromamba (MinIO), pip (moto, and PySpark for its Hive jars) and npm (Azurite).
"""

import argparse
import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "icesql-test-services"
TESTS = ["cargo", "test", "--workspace", "--all-features", "--test", "core", "--", "--ignored", "services::"]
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


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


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


def postgresql(folder: Path, stack: ExitStack) -> Environment:
    programs = debian_program("postgresql", "lib/postgresql/*/bin/postgres").parent
    port, data = free_port(), folder / "data"
    initialise: Command = [
        programs / "initdb",
        "-D",
        data,
        "-U",
        USER,
        "-A",
        "trust",
        "-E",
        "UTF8",
        "--no-locale",
        "-N",
    ]
    run([*UNPRIVILEGED, *initialise], folder)
    command: Command = [*UNPRIVILEGED, programs / "postgres", "-D", data, "-h", HOST, "-p", str(port), "-k", "", "-F"]
    probe: Command = [programs / "pg_isready", "-q", "-h", HOST, "-p", str(port)]
    stack.enter_context(serving(command, folder, port, lambda: subprocess.run(probe, check=True)))
    return {"ICESQL_TEST_POSTGRESQL": f"postgresql://{USER}@{HOST}:{port}/postgres"}


def mysql(folder: Path, stack: ExitStack) -> Environment:
    debian_program("mariadb-client-core", "bin/my_print_defaults")  # the set-up script calls it
    setup = debian_program("mariadb-server-core", "bin/mariadb-install-db")
    server = debian_program("mariadb-server-core", "sbin/mariadbd")
    port, script = free_port(), folder / "setup.sql"
    script.write_text(f"GRANT ALL ON *.* TO '{USER}'@'{HOST}' IDENTIFIED BY '{PASSWORD}';\nCREATE DATABASE iceberg;\n")
    options = ["--no-defaults", f"--datadir={folder / 'data'}", "--innodb-log-file-size=8M", "--skip-name-resolve"]
    run([*UNPRIVILEGED, setup, *options], folder)
    options += [f"--bind-address={HOST}", f"--port={port}", f"--socket={folder / 'socket'}", f"--init-file={script}"]
    stack.enter_context(serving([*UNPRIVILEGED, server, *options], folder, port))
    return {"ICESQL_TEST_MYSQL": f"mysql://{USER}:{PASSWORD}@{HOST}:{port}/iceberg"}


def s3(folder: Path, stack: ExitStack) -> Environment:
    create = ["micromamba", "create", "--yes", "--override-channels", "-c", "conda-forge", "minio-server", "-p"]
    minio = cached("minio", lambda prefix: [[*create, prefix]]) / "bin/minio"
    port = free_port()
    url = f"http://{HOST}:{port}"
    (folder / "data/warehouse").mkdir(parents=True)  # MinIO takes a folder for a bucket
    server = serving(
        [minio, "server", "--quiet", "--address", f"{HOST}:{port}", "--certs-dir", "certs", "data"],
        folder,
        port,
        lambda: urllib.request.urlopen(f"{url}/minio/health/cluster").close(),
        MINIO_ROOT_USER=USER,
        MINIO_ROOT_PASSWORD=PASSWORD,
        MINIO_BROWSER="off",
        MINIO_CALLHOME_ENABLE="off",
        MINIO_UPDATE="off",
    )
    stack.enter_context(server)
    profiles = folder / "aws-config"
    profiles.write_text(f"[profile tests]\naws_access_key_id = {USER}\naws_secret_access_key = {PASSWORD}\n")
    return {"ICESQL_TEST_S3": url, "AWS_CONFIG_FILE": str(profiles)}


def glue(folder: Path, stack: ExitStack) -> Environment:
    moto = python_package("moto-5.2.5", "moto[glue]==5.2.5", "flask", "flask-cors") / "bin/moto_server"
    port = free_port()
    stack.enter_context(serving([moto, "-H", HOST, "-p", str(port)], folder, port))
    return dict.fromkeys(["ICESQL_TEST_GLUE", "AWS_ENDPOINT_URL_STS"], f"http://{HOST}:{port}")


def hive(folder: Path, stack: ExitStack) -> Environment:
    java = debian_program("openjdk-17-jdk-headless", "lib/jvm/*17*/bin/javac").with_name("java")
    jars = next(python_package("pyspark-3.5.7", "--no-deps", "pyspark==3.5.7").glob("lib/*/site-packages/pyspark/jars"))
    port = free_port()
    settings = [
        "-Ddatanucleus.schema.autoCreateAll=true",
        "-Dhive.metastore.schema.verification=false",
        f"-Dhive.metastore.warehouse.dir=file://{folder}/warehouse",
    ]
    command: Command = [java, "-XX:TieredStopAtLevel=1", "-Xmx512m", "-cp", f"{jars}/*", *settings]
    stack.enter_context(serving([*command, HERE / "Metastore.java", str(port)], folder, port))
    return {"ICESQL_TEST_HIVE": f"thrift://{HOST}:{port}"}


def azure(folder: Path, stack: ExitStack) -> Environment:
    modules = cached("azurite-3.35.0", lambda prefix: [["npm", "install", "--prefix", prefix, "azurite@3.35.0"]])
    port = free_port()
    options = ["--blobHost", HOST, "--blobPort", str(port), "--inMemoryPersistence", "--disableTelemetry", "--silent"]
    command: Command = [modules / "node_modules/.bin/azurite-blob", "--skipApiVersionCheck", *options]
    key = base64.b64encode(PASSWORD.encode()).decode()
    stack.enter_context(serving(command, folder, port, AZURITE_ACCOUNTS=f"{USER}:{key}"))
    url = f"http://{HOST}:{port}/{USER}"
    python = python_package("azure-storage-blob", "azure-storage-blob") / "bin/python"
    create = (
        "import sys; from azure.storage.blob import ContainerClient; url, user, key = sys.argv[1:];"
        "ContainerClient(url, 'warehouse', {'account_name': user, 'account_key': key}).create_container()"
    )
    run([python, "-c", create, url, USER, key])
    return {"ICESQL_TEST_AZURE": url}


SERVICES = {start.__name__: start for start in (postgresql, mysql, s3, glue, hive, azure)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=SERVICES, help="start just this service; repeatable")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=f"what to run; by default: {' '.join(TESTS)}")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # No client may find the developer's own AWS account, or look for a metadata service.
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull, AWS_EC2_METADATA_DISABLED="true"
    )
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="icesql-services-")))
        root.chmod(0o711)
        for name in arguments.only or SERVICES:
            folder = root / name
            folder.mkdir()
            if IS_ROOT:
                shutil.chown(folder, "nobody")
            os.environ.update(SERVICES[name](folder, stack))
            print(f"{name} is up", file=sys.stderr)
        return subprocess.run(arguments.command or TESTS, cwd=HERE.parent.parent, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
