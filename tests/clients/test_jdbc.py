"""pgjdbc and its DatabaseMetaData. The checks are in Jdbc.java."""

import os
import subprocess
from pathlib import Path

from server import PASSWORD

DRIVER = os.environ.get("PGJDBC", "/usr/share/java/postgresql.jar")


def test_jdbc(server, schema, trips):
    url = f"jdbc:postgresql://127.0.0.1:{server.port}/local?user=icesql&password={PASSWORD}&currentSchema={schema}"
    command = ["java", "-Duser.timezone=GMT+05:30", "-cp", DRIVER, Path(__file__).with_name("Jdbc.java"), url, schema]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.stderr, done.stdout) == ("", "passed\n")
