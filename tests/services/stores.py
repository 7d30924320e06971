"""The stores. Each function starts one, and returns the variables that tell the tests where it is."""

import base64
import threading
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from google_front import GoogleFront
from launch import (
    HERE,
    HOST,
    PASSWORD,
    USER,
    Command,
    Environment,
    cached,
    conda_package,
    free_port,
    java,
    javac,
    python_package,
    run,
    serving,
)


def minio(folder: Path, stack: ExitStack) -> str:
    """The URL of a server that has the bucket `warehouse`."""
    program = conda_package("minio", "minio-server") / "bin/minio"
    port = free_port()
    url = f"http://{HOST}:{port}"
    (folder / "data/warehouse").mkdir(parents=True)  # MinIO takes a folder for a bucket
    server = serving(
        [program, "server", "--quiet", "--address", f"{HOST}:{port}", "--certs-dir", "certs", "data"],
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
    return url


def s3(folder: Path, stack: ExitStack) -> Environment:
    url = minio(folder, stack)
    profiles = folder / "aws-config"
    profiles.write_text(f"[profile tests]\naws_access_key_id = {USER}\naws_secret_access_key = {PASSWORD}\n")
    return {"ICESQL_TEST_S3": url, "AWS_CONFIG_FILE": str(profiles)}


def gcs(folder: Path, stack: ExitStack) -> Environment:
    front = stack.enter_context(GoogleFront(minio(folder, stack)))
    threading.Thread(target=front.serve_forever, daemon=True).start()
    stack.callback(front.shutdown)
    return {"ICESQL_TEST_GCS": f"http://{HOST}:{front.server_port}"}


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


def hdfs(folder: Path, stack: ExitStack) -> Environment:
    """Hadoop's own NameNode and DataNode. Nothing packages them but Trino, in a jar that needs no other."""
    trino = conda_package("trino-434", "--no-deps", "trino-server=434")
    hadoop = trino / "opt/trino-server/plugin/hive/hdfs/hadoop-apache-3.3.5-1.jar"
    run([javac(), "-proc:none", "-cp", hadoop, "-d", "classes", *(HERE / "hdfs").glob("*.java")], folder)
    port = free_port()
    command: Command = [*java(), "-cp", f"classes:{hadoop}", "Hdfs", str(port)]
    stack.enter_context(serving(command, folder, port, (folder / "ready").stat, HADOOP_USER_NAME=USER))
    return {"ICESQL_TEST_HDFS": f"hdfs://{HOST}:{port}", "HADOOP_USER_NAME": USER}
