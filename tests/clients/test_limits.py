"""The limits, and what becomes of work whose client or server goes away."""

import http.client
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors
from server import PASSWORD, PATIENCE, eventually

ENDLESS = "SELECT sum(a.value * b.value % 7) AS n FROM range(1000000) a, range(1000000) b"


def start(server, sql):
    """Sends a statement, and returns once the server is at work on it."""
    db = server.connect()
    before = server.cpu_seconds
    db.pgconn.send_query(sql.encode())
    db.pgconn.flush()
    eventually(lambda: server.cpu_seconds > before + 0.5)
    return db


def test_connections(serve):
    server = serve("--max-connections", "2")
    held = [server.connect(), server.connect()]
    with pytest.raises(psycopg.OperationalError, match="limit of 2 connections"):
        server.connect()
    held.pop().close()

    def connects():
        try:
            return server.connect().close() is None
        except psycopg.OperationalError:
            return False

    eventually(connects)
    for _ in range(2):
        held.append(http.client.HTTPConnection(server.rest.removeprefix("http://")))
        held[-1].request("GET", "/v1/config", headers={"Authorization": f"Bearer {PASSWORD}"})
        assert held[-1].getresponse().status == 200
    status, reply = server.request("GET", "/v1/config")
    assert status == 503 and "limit of 2 connections" in reply["error"]["message"]
    assert server.request("GET", "/health")[0] == 200


def test_message_size(serve):
    server = serve("--max-message-size", "10KiB")
    with server.connect() as db:
        assert db.execute("SELECT length(%s)", ["x" * 9000]).fetchone() == (9000,)
        db.execute("CREATE TABLE t (s STRING)")
        with pytest.raises(errors.ProgramLimitExceeded), db.cursor().copy("COPY t FROM STDIN") as copy:
            for _ in range(20):
                copy.write("x" * 1000)
        with pytest.raises(psycopg.OperationalError, match="--max-message-size"):
            db.execute("SELECT length(%s)", ["x" * 11_000])
    status, reply = server.request("POST", "/v1/namespaces", {"namespace": ["x" * 11_000]})
    assert status == 413 and "--max-message-size" in reply["error"]["message"]


@pytest.mark.parametrize(
    "greeting",
    [struct.pack("!II", 1 << 30, 3 << 16), struct.pack("!II", 8, 2 << 16), b"\0\0\0\0" * 2, b"GET / HTTP/1.1\r\n\r\n"],
)
def test_a_bad_greeting_is_answered_at_once(server, greeting):
    with socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE) as raw:
        raw.sendall(greeting)
        reply = raw.makefile("rb").read()
    assert reply.startswith(b"E") and b"too long to log in" not in reply


def test_statement_time(serve):
    with serve("--statement-timeout", "3s").connect() as db:
        for lift in [
            "SET statement_timeout = '1h'",
            "SELECT set_config('statement_timeout', '1h', false)",
            "SET idle_in_transaction_session_timeout = '1d'",
        ]:
            with pytest.raises(psycopg.Error, match="cannot be raised above"):
                db.execute(lift)
        db.execute("SET statement_timeout = 0")
        with pytest.raises(errors.QueryCanceled, match="after 3s"):
            db.execute(f"CREATE TABLE t AS {ENDLESS}")
        assert db.execute("SELECT to_regclass('t')").fetchone() == (None,)
        db.execute("SET statement_timeout = 500")
        with pytest.raises(errors.QueryCanceled, match="after 500ms"):
            db.execute(ENDLESS)


def test_a_join_without_matches_is_stopped_too(serve):
    server = serve("--statement-timeout", "1s")
    with pytest.raises(errors.QueryCanceled):
        server.connect().execute("SELECT * FROM range(1000000) a, range(1000000) b WHERE a.value + b.value = -1")
    eventually(server.is_idle)


def test_an_idle_transaction(serve):
    server = serve("--idle-transaction-timeout", "1s")
    with server.connect() as idle, server.connect() as other:
        idle.execute("BEGIN; CREATE TABLE t AS SELECT 1 AS id")
        eventually(lambda: "25P03" in server.log)
        with pytest.raises(errors.IdleInTransactionSessionTimeout):
            idle.execute("COMMIT")
        assert other.execute("SELECT to_regclass('t')").fetchone() == (None,)
    assert not list(server.warehouse.rglob("*.parquet"))


def test_heavy_queries_starve_nobody(serve):
    server = serve()
    heavy = [start(server, ENDLESS) for _ in range(2)]
    with server.connect() as db:
        db.execute("CREATE TABLE t AS SELECT * FROM range(1000)")
        assert db.execute("SELECT count(*) FROM t WHERE value > 0").fetchone() == (999,)
    assert server.request("GET", "/v1/namespaces/default/tables/t")[0] == 200
    for db in heavy:
        db.pgconn.consume_input()
        assert db.pgconn.is_busy()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT length(repeat('x', 2000000000))",
        "SELECT cardinality(range(4000000000))",
        "SELECT max(lpad('x', CAST(value AS INT) + 10000000, 'y')) FROM range(10000)",
        "SELECT cardinality(array_agg(repeat('x', 1000) || value)) FROM range(10000000)",
    ],
)
def test_a_greedy_query_fails_alone(serve, sql):
    with serve("--memory-limit", "200MiB").connect() as db:
        with pytest.raises(errors.OutOfMemory):
            db.execute(sql)
        assert db.execute("SELECT 1").fetchone() == (1,)


def test_deep_nesting(db):
    with pytest.raises(psycopg.Error, match="nest"):
        db.execute("SELECT " + "(" * 100_000 + "1" + ")" * 100_000)
    assert db.execute("SELECT 1").fetchone() == (1,)


def test_a_dropped_connection_cancels_and_rolls_back(serve):
    server = serve()
    db = start(server, f"BEGIN; CREATE TABLE t AS SELECT 1 AS id; {ENDLESS}")
    assert list(server.warehouse.rglob("*.parquet"))
    socket.socket(fileno=os.dup(db.fileno())).shutdown(socket.SHUT_RDWR)
    eventually(lambda: not list(server.warehouse.rglob("*.parquet")))
    eventually(server.is_idle)
    assert server.connect().execute("SELECT to_regclass('t')").fetchone() == (None,)


def test_sigterm_lets_a_transaction_end(serve):
    server = serve("--drain-timeout", "10m")
    busy, idle = server.connect(), server.connect()
    busy.execute("BEGIN; CREATE TABLE t AS SELECT 1 AS id")
    server.process.terminate()
    eventually(lambda: "57P01" in server.log)
    for refused in server.connect, lambda: idle.execute("SELECT 1"):
        with pytest.raises(psycopg.OperationalError):
            refused()
    busy.execute("INSERT INTO t VALUES (2)")
    busy.execute("COMMIT")
    assert server.process.wait(PATIENCE) == 0
    assert serve().connect().execute("SELECT sum(id) FROM t").fetchone() == (3,)


def test_sigterm_cancels_what_outlasts_the_drain(serve):
    server = serve("--drain-timeout", "200ms")
    with ThreadPoolExecutor() as pool, server.connect() as db:
        running = pool.submit(db.execute, f"BEGIN; CREATE TABLE t AS SELECT 1 AS id; {ENDLESS}")
        eventually(lambda: "CREATE TABLE t" in server.log)
        server.process.terminate()
        assert isinstance(running.exception(), errors.AdminShutdown)
    assert server.process.wait(PATIENCE) == 0
    assert not list(server.warehouse.rglob("*.parquet"))
