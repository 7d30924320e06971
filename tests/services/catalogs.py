"""The catalogs. Each function starts one, and returns the variables that tell the tests where it is."""

import json
import subprocess
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from launch import (
    HERE,
    HOST,
    PASSWORD,
    UNPRIVILEGED,
    USER,
    Command,
    Environment,
    conda_package,
    debian_program,
    free_port,
    free_ports,
    java,
    python_package,
    run,
    serving,
)
from signing import signed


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


def glue(folder: Path, stack: ExitStack) -> Environment:
    moto = python_package("moto-5.2.5", "moto[glue]==5.2.5", "flask", "flask-cors") / "bin/moto_server"
    port = free_port()
    stack.enter_context(serving([moto, "-H", HOST, "-p", str(port)], folder, port))
    return dict.fromkeys(["ICESQL_TEST_GLUE", "AWS_ENDPOINT_URL_STS"], f"http://{HOST}:{port}")


def hive(folder: Path, stack: ExitStack) -> Environment:
    jars = next(python_package("pyspark-3.5.7", "--no-deps", "pyspark==3.5.7").glob("lib/*/site-packages/pyspark/jars"))
    port = free_port()
    settings = [
        "-Ddatanucleus.schema.autoCreateAll=true",
        "-Dhive.metastore.schema.verification=false",
        f"-Dhive.metastore.warehouse.dir=file://{folder}/warehouse",
    ]
    command: Command = [*java(), "-cp", f"{jars}/*", *settings]
    stack.enter_context(serving([*command, HERE / "Metastore.java", str(port)], folder, port))
    return {"ICESQL_TEST_HIVE": f"thrift://{HOST}:{port}"}


def seaweedfs(folder: Path, stack: ExitStack) -> Environment:
    """An Iceberg REST catalog, with the S3 gateway that holds its files."""
    weed = conda_package("seaweedfs-4.18", "seaweedfs=4.18") / "bin/weed"
    parts = ("master", "volume", "filer", "s3")
    listeners = ["s3.port.iceberg", *(f"{part}.port{kind}" for part in parts for kind in ("", ".grpc"))]
    ports = dict(zip(listeners, free_ports(len(listeners)), strict=True))
    options = {
        "ip": HOST,
        "ip.bind": HOST,
        "dir": ".",
        "master.telemetry": "false",
        "master.peers": "none",  # or it waits for an election
        "volume.max": 32,
        "volume.preStopSeconds": 0,
        "filer.localSocket": folder / "filer.sock",
        "s3.localSocket": folder / "s3.sock",
        **ports,
    }
    for part in parts:  # no flag moves these sockets, and some outlive the server
        stack.callback(Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink, missing_ok=True)
    gateway, catalog = (f"http://{HOST}:{ports[name]}" for name in ("s3.port", "s3.port.iceberg"))
    server = serving(
        [weed, "-logtostderr", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())],
        folder,
        ports["s3.port.iceberg"],
        AWS_ACCESS_KEY_ID=USER,
        AWS_SECRET_ACCESS_KEY=PASSWORD,
    )
    stack.enter_context(server)
    # The catalog serves the table bucket of this name when it is given no prefix.
    url, body = f"{gateway}/buckets", json.dumps({"name": "warehouse"}).encode()
    headers = signed("PUT", url, body, "s3tables") | {"content-type": "application/x-amz-json-1.1"}
    urllib.request.urlopen(urllib.request.Request(url, body, headers, method="PUT")).close()
    return {"ICESQL_TEST_SEAWEEDFS": catalog, "ICESQL_TEST_SEAWEEDFS_S3": gateway}
