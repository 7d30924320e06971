"""Python exits cleanly while the engine is still reading one of its streams."""

import subprocess
import sys

import pytest

# NumPy's memory is freed under the GIL, so dropping these batches enters Python too.
PRELUDE = """
import atexit, threading, time, numpy, pyarrow

def batch():
    return pyarrow.record_batch({"id": numpy.arange(10_000)})

def endless(pause):
    while True:
        time.sleep(pause)
        yield batch()

def connect(batches):
    import icesql
    db = icesql.connect("memory:")
    db.register("s", pyarrow.RecordBatchReader.from_batches(batch().schema, batches), stream=True)
    return db
"""

ENDINGS = {
    "a limit": "db.sql('SELECT id + 1 FROM s WHERE id > 3 LIMIT 3').fetchall()",
    "an open result": "rows = db.sql('FROM s').to_reader(); rows.read_next_batch()",
    "an error": "try: db.sql('CREATE TABLE t AS SELECT 1 / id AS x FROM s')\nexcept icesql.DataError: pass",
}


def run(program):
    command = [sys.executable, "-c", PRELUDE + program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("pause", [0, 0.02])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_stream_is_left_unfinished(ending, pause):
    assert run(f"import icesql\ndb = connect(endless({pause}))\n{ENDINGS[ending]}\nprint('done')") == "done\n"


def test_a_stream_never_gives_its_next_batch():
    program = """
asked = threading.Event()
def stuck():
    yield batch()
    asked.set()
    threading.Event().wait()
rows = connect(stuck()).sql("FROM s").to_reader()
print(rows.read_next_batch()[0][1], asked.wait())
"""
    assert run(program) == "1 True\n"


def test_a_stream_that_is_read_too_late_is_not_taken_for_empty():
    program = """
@atexit.register
def after_icesql():
    try:
        print(db.sql("SELECT count(*) FROM s").fetchall())
    except Exception as error:
        print(error)
db = connect([batch()])
"""
    assert "cannot be read while Python exits" in run(program)
