#!/usr/bin/env python3
"""Starts the servers that the ignored catalog tests need, runs those tests, and stops the servers.

Everything listens on loopback and keeps its data in a temporary folder. Missing programs are
installed first: PostgreSQL, MariaDB and Java by apt-get, the rest into a cache folder, by
micromamba (MinIO, SeaweedFS, and Trino for its Hadoop jar), pip (moto, and PySpark for its Hive
jars) and npm (Azurite).
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from catalogs import glue, hive, mysql, postgresql, seaweedfs
from launch import HERE, IS_ROOT
from stores import azure, gcs, hdfs, s3

TESTS = ["cargo", "test", "--workspace", "--all-features", "--test", "core", "--", "--ignored", "services::"]
SERVICES = {start.__name__: start for start in (postgresql, mysql, s3, glue, hive, seaweedfs, azure, gcs, hdfs)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=SERVICES, help="start just this service; repeatable")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=f"what to run; by default: {' '.join(TESTS)}")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # No client may find the developer's own accounts, or look for a metadata service.
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "HADOOP_"))]:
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
