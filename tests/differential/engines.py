"""icesql and DuckDB, each in a process that lasts across statements, and is started again if it ends or hangs."""

import multiprocessing
import os
import re
import select
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import duckdb

from . import functions, lambdas, library, library_aggregates
from .answers import Answer, Row, canonical, parse_row
from .cases import Case
from .schema import Database, Settings
from .tree import Dialect

TIMED_OUT = "timed out"
CRASHED = "crashed"
SETUP_FAILED = "setup failed"

_ELAPSED = re.compile(rb"^Elapsed [\d.]+ s\n", re.MULTILINE)
_MEMORY_FOLDER = "/dev/shm"


class _Failed(Exception):
    pass


class Icesql:
    """The tables are in files, since the shell ends at a statement's error."""

    def __init__(self, binary: Path, timeout: float) -> None:
        self._binary = binary
        self._timeout = timeout
        self._folder = tempfile.mkdtemp(prefix="icesql-", dir=_MEMORY_FOLDER if os.path.isdir(_MEMORY_FOLDER) else None)
        self._process: subprocess.Popen[bytes] | None = None
        self._database: Database | None = None
        self._namespaces = 0
        self._settings: Settings | None = None
        self._rewrites = True
        self._tagged: set[str] = set()

    def run(self, case: Case, *, rewrites: bool = True) -> Answer:
        """Leaves the tables as they were."""
        try:
            self._prepare(case, rewrites)
        except _Failed as error:
            self._database = None
            return Answer(error=f"{SETUP_FAILED}: {error}")
        try:
            rows = self._execute(case.statement.render(Dialect.ICESQL))
        except _Failed as error:
            if case.changed_table and str(error).startswith((TIMED_OUT, CRASHED)):
                self._database = None
            return Answer(error=str(error))
        if case.changed_table is None:
            return Answer(rows)
        try:
            answer = Answer(self._execute(f"SELECT * FROM {case.changed_table}"), int(str(rows[0][0])))
            self._execute(f"CALL system.set_current_snapshot('{case.changed_table}', ref => 'base')")
        except _Failed as error:
            self._database = None
            return Answer(error=f"{SETUP_FAILED}: after the change: {error}")
        return answer

    def _prepare(self, case: Case, rewrites: bool) -> None:
        if self._settings and not _can_change(self._settings, case.settings):
            self._stop()
        if self._process is None:
            self._start(case.settings)
            if self._database is not None:
                self._execute(f"USE n{self._namespaces}")
        if case.settings != self._settings:
            for statement in case.settings.statements():
                self._execute(statement)
            self._settings = case.settings
        if case.database != self._database:
            self._set_rewrites(True)
            self._load(case.database)
        if case.changed_table and case.changed_table not in self._tagged:
            self._execute(f"ALTER TABLE {case.changed_table} CREATE TAG base")
            self._tagged.add(case.changed_table)
        self._set_rewrites(rewrites)

    def _set_rewrites(self, rewrites: bool) -> None:
        if rewrites != self._rewrites:
            self._execute(f"SET icesql.optional_rewrites = {str(rewrites).lower()}")
            self._rewrites = rewrites

    def _load(self, database: Database) -> None:
        shutil.rmtree(Path(self._folder, f"n{self._namespaces}"), ignore_errors=True)
        self._namespaces += 1
        self._tagged = set()
        self._execute(f"CREATE NAMESPACE n{self._namespaces}")
        self._execute(f"USE n{self._namespaces}")
        for table in database:
            for statement in table.icesql_setup():
                self._execute(statement)
        self._database = database

    def _start(self, settings: Settings) -> None:
        # `--timing` ends each statement's output with a line, which is how `_execute` knows that it is whole.
        command = [str(self._binary), "--warehouse", self._folder, "--format", "jsonl", "--timing", *settings.flags()]
        # Without a home, the shell reads no configuration of the user's.
        environment = {"HOME": self._folder, "PATH": os.environ.get("PATH", "")}
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=self._folder,
            env=environment,
        )

    def _execute(self, statement: str) -> tuple[Row, ...]:
        process = self._process
        assert process and process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(f"{statement};\n".encode())
            process.stdin.flush()
        deadline = time.monotonic() + self._timeout
        output = bytearray()
        while not _ELAPSED.search(output):
            if not select.select([process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
                self._stop()
                raise _Failed(TIMED_OUT)
            chunk = os.read(process.stdout.fileno(), 1 << 16)
            if not chunk:
                status = process.wait()
                self._stop()
                raise _Failed(_error_message(output.decode(errors="replace"), status))
            output += chunk
        return tuple(parse_row(line) for line in output.decode().split("\n") if line.startswith("{"))

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
        self._process, self._settings, self._rewrites = None, None, True

    def close(self) -> None:
        self._stop()
        shutil.rmtree(self._folder)


def _can_change(old: Settings, new: Settings) -> bool:
    """Whether the new settings' statements override all the old ones."""
    return old.flags() == new.flags() and (old == new or None not in (new.zone, new.batch_size, new.partitions))


def _error_message(output: str, status: int) -> str:
    _, found, message = f"\n{output}".partition("\nerror: ")
    if status != 1 or not found:
        return f"{CRASHED} with status {status}: {output[-300:].strip()}"
    return message.split("\n  at <stdin>")[0].strip()


class DuckDb:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._child: tuple[BaseProcess, Connection] | None = None
        self._database: Database | None = None
        self._zone: str | None = None

    def run(self, case: Case, *, optimizer: bool = True) -> Answer:
        """Leaves the tables as they were."""
        setup = []
        if case.database != self._database:
            setup += [f"DROP TABLE {table.name}" for table in self._database or ()]
            setup += [statement for table in case.database for statement in table.duckdb_setup()]
        zone = case.settings.zone or "UTC"
        if zone != self._zone:
            setup.append(f"SET TimeZone = '{zone}'")
        self._database, self._zone = case.database, zone
        connection = self._connection()
        connection.send((setup, case.statement.render(Dialect.DUCKDB), case.changed_table, optimizer))
        try:
            answer: Answer = connection.recv() if connection.poll(self._timeout) else Answer(error=TIMED_OUT)
        except (EOFError, ConnectionError):
            answer = Answer(error=CRASHED)
        if answer.error and answer.error.startswith((TIMED_OUT, CRASHED, SETUP_FAILED, "FATAL")):
            self.close()
        return answer

    def _connection(self) -> Connection:
        if self._child is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs,), daemon=True)
            process.start()
            theirs.close()
            ours.recv()
            self._child = process, ours
        return self._child[1]

    def close(self) -> None:
        if self._child is not None:
            process, connection = self._child
            process.kill()
            process.join()
            connection.close()
        self._child, self._database, self._zone = None, None, None


def _serve(pipe: Connection) -> None:
    options: dict[str, Any] = {
        "threads": 1,
        "memory_limit": "1GB",
        "autoinstall_known_extensions": False,
        "integer_division": True,
        "order_by_non_integer_literal": True,
        "default_null_order": "NULLS_LAST_ON_ASC_FIRST_ON_DESC",
    }
    connection = duckdb.connect(config=options)
    for module in (functions, library, library_aggregates, lambdas):
        for macro in module.DUCKDB_MACROS:
            connection.execute(macro)
    pipe.send("ready")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            pipe.send(_answer(connection, *pipe.recv()))


def _answer(
    connection: "duckdb.DuckDBPyConnection", setup: Sequence[str], statement: str, table: str | None, optimizer: bool
) -> Answer:
    def rows(sql: str) -> tuple[Row, ...]:
        return tuple(tuple(map(canonical, row)) for row in connection.execute(sql).fetchall())

    try:
        for sql in setup:
            connection.execute(sql)
    except duckdb.Error as error:
        return Answer(error=f"{SETUP_FAILED}: {error}")
    undo = []
    try:
        try:
            if not optimizer:
                connection.execute("PRAGMA disable_optimizer")
                undo.append("PRAGMA enable_optimizer")
            if table is None:
                return Answer(rows(statement))
            connection.execute("BEGIN")
            undo.append("ROLLBACK")
            changed = int(str(rows(statement)[0][0]))
            return Answer(rows(f"SELECT * FROM {table}"), changed)
        finally:
            for sql in reversed(undo):
                connection.execute(sql)
    except (duckdb.Error, OverflowError) as error:
        return Answer(error=str(error).split("\n")[0])
