"""dbt-postgres, on the project in dbt/."""

import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

from server import PASSWORD


def test_a_project_is_built_twice_tested_and_documented(server, db, schema, trips, tmp_path):
    project = shutil.copytree(Path(__file__).with_name("dbt"), tmp_path / "project")
    settings = {"PORT": str(server.port), "PASSWORD": PASSWORD, "SOURCE": schema, "DO_NOT_TRACK": "1"}

    def dbt(*arguments, status=0):
        command = [Path(sys.executable).with_name("dbt"), *arguments]
        done = subprocess.run(
            command, cwd=project, env=os.environ | settings, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stdout

    def rows(model):
        return db.execute(f"SELECT * FROM {schema}_marts.{model} ORDER BY 1").fetchall()

    dbt("build")
    db.execute("UPDATE trips SET fare = 80 WHERE id = 2; INSERT INTO trips VALUES (4, 'Soho', 0.50, NULL)")
    dbt("build")
    assert rows("boroughs") == [("Manhattan", 2, 10), ("Queens", 1, 80)]
    assert rows("merged") == rows("replaced") == [(1, Decimal("9.5")), (2, 80), (4, Decimal("0.5"))]
    assert rows("appended") == [(1, Decimal("9.5")), (2, 70), (4, Decimal("0.5"))]
    dbt("docs", "generate")
    catalog = json.loads((project / "target/catalog.json").read_text())
    assert list(catalog["nodes"]["model.taxis.merged"]["columns"]) == ["id", "fare"]
    db.execute("INSERT INTO trips VALUES (4, 'Soho', 1, NULL)")
    dbt("test", status=1)
