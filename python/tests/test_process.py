"""The package among Python's threads, signals and displays, and as a command."""

import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import icesql
import pytest

ENDLESS = "SELECT sum(a.value * b.value % 7) AS n FROM range(1000000) a, range(1000000) b"
ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def ctrl_c():
    """Comes from another thread, which can run only while the engine has let go of the GIL."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda seconds: threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGINT]).start()
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("sql", [ENDLESS, f"INSERT INTO t SELECT n, 'x' FROM ({ENDLESS})"])
def test_ctrl_c_stops_a_statement(db, ctrl_c, sql):
    with pytest.raises(KeyboardInterrupt):
        ctrl_c(0.5)
        db.sql(sql).fetchall()
    assert db.sql("SELECT count(*) FROM t").fetchall() == [(2,)]


def test_a_slow_statement_shows_its_progress(warehouse, ctrl_c, monkeypatch):
    shown = []

    class Terminal:
        def write(self, text):
            if re.search(r"\d s", text) and not shown:
                shown.append(text)
                ctrl_c(0)

        def flush(self):
            pass

    monkeypatch.setattr(sys, "stderr", Terminal())
    with pytest.raises(KeyboardInterrupt):
        icesql.connect(warehouse, progress=True).sql(ENDLESS).fetchall()
    assert shown


def test_threads_write_together(db, warehouse):
    def write(start):
        own = icesql.connect(warehouse)
        for id in range(start, start + 3):
            own.sql("INSERT INTO t VALUES (?, 'thread')", [id])

    threads = [threading.Thread(target=write, args=[start]) for start in (10, 20, 30)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert db.sql("SELECT count(DISTINCT id) FROM t").fetchall() == [(11,)]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_is_refused_and_does_not_hang(db):
    if (child := os.fork()) == 0:
        try:
            db.sql("SELECT 1")
        finally:
            os._exit(int(sys.exc_info()[0] is not icesql.NotSupportedError))
    assert os.waitpid(child, 0)[1] == 0


def test_a_display_escapes_values_and_keeps_the_rows(db):
    result = db.sql("SELECT value, '<b>' || chr(27) AS \"<i>\" FROM range(100000)")
    page = result._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page and "the first 20 rows" in page
    assert "\x1b" not in repr(result)
    assert len(result.to_arrow()) == 100_000
    assert repr(db.sql("DELETE FROM t WHERE id = 1")) == "1 row affected"


def test_the_command_is_installed(db, warehouse):
    command = [Path(sys.executable).with_name("icesql"), "--warehouse", warehouse, "--format", "csv", "-c"]
    assert subprocess.check_output([*command, "SELECT sum(id) AS n FROM t"], text=True) == "n\n3\n"
    assert subprocess.run([*command, "SELEC"], capture_output=True, check=False).returncode == 1


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples_run(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)
