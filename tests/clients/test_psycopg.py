"""The protocol, through psycopg: values, parameters, results, errors, transactions and cancelling."""

import threading
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import psycopg
import pytest
import samples
from psycopg import errors
from psycopg.pq import TransactionStatus
from psycopg.types.json import Json

ENDLESS = "SELECT max(value % 7) FROM generate_series(1, 1000000000000)"


def rows(db, sql, *parameters):
    return db.execute(sql, parameters or None).fetchall()


@pytest.mark.parametrize("kind", [*samples.SCALARS, *samples.ARRAYS, *samples.JSON])
def test_values_come_back_in_text_and_binary(db, kind):
    values = [*{**samples.SCALARS, **samples.ARRAYS, **samples.JSON}[kind], None]
    sent = [Json(value) if kind in samples.JSON and value is not None else value for value in values]
    db.execute(samples.create(kind))
    for marker in ["%t", "%b"]:
        db.execute("INSERT INTO t VALUES " + ", ".join(f"({at}, {marker})" for at in range(len(sent))), sent)
    for binary in [False, True]:
        found = db.execute("SELECT v FROM t ORDER BY id", binary=binary).fetchall()
        assert found == [(value,) for value in values for _ in range(2)]


@pytest.mark.parametrize("binary", [False, True])
def test_values_that_no_table_holds(db, binary):
    sql = """SELECT NULL, INTERVAL '3 days 4 hours', TIMESTAMP '2026-01-02 00:00:01' - TIMESTAMP '2026-01-01 00:00:00',
        CAST(7 AS SMALLINT), CAST('2026-01-01 00:00:00.123456789' AS TIMESTAMP_NS)"""
    expected = (None, timedelta(3, 14400), timedelta(1, 1), 7, datetime(2026, 1, 1, 0, 0, 0, 123456))
    assert db.execute(sql, binary=binary).fetchone() == expected


def test_instants_are_shown_in_the_sessions_zone(db):
    db.execute("SET TIME ZONE 'Asia/Kolkata'")
    (instant,) = db.execute("SELECT TIMESTAMPTZ '2026-01-01 00:00:00+00'").fetchone()
    assert (instant, instant.utcoffset()) == (datetime(2026, 1, 1, tzinfo=timezone.utc), timedelta(hours=5.5))
    assert db.info.parameter_status("TimeZone") == "Asia/Kolkata"
    db.execute("RESET TIME ZONE")
    assert rows(db, "SHOW timezone") == [("UTC",)]


def test_parameters_in_each_place(db, trips):
    assert rows(db, "SELECT id FROM trips WHERE zone = %s", "Soho") == [(1,)]
    assert rows(db, "SELECT id FROM trips WHERE day > %s", "2026-01-01") == [(2,)]
    assert rows(db, "SELECT id FROM trips WHERE day = %s", date(2026, 1, 1)) == [(1,)]
    assert rows(db, "SELECT id FROM trips WHERE fare > %s ORDER BY id", Decimal("9.499")) == [(1,), (2,)]
    assert rows(db, "SELECT id FROM trips WHERE id = ANY(%s) ORDER BY id", [3, 1]) == [(1,), (3,)]
    assert rows(db, "SELECT id FROM trips WHERE zone = ANY(%s)", ["JFK", "x"]) == [(2,)]
    assert rows(db, "SELECT id FROM trips WHERE zone LIKE %s", "S%") == [(1,)]
    assert rows(db, "SELECT id FROM trips ORDER BY id LIMIT %s OFFSET %s", 1, 1) == [(2,)]
    assert rows(db, "SELECT %s, %s + 1, upper(%s), %s", "a", 1, "b", None) == [("a", 2, "B", None)]
    assert rows(db, "SELECT id FROM trips WHERE zone = %s", "' OR true; --") == []
    assert db.execute("UPDATE trips SET zone = %s, day = %s WHERE id = %s", ["Harlem", "2026-02-01", 3]).rowcount == 1
    assert rows(db, "SELECT zone, day FROM trips WHERE id = 3") == [("Harlem", date(2026, 2, 1))]


def test_a_list_of_keys_prunes_files(db):
    db.execute("CREATE TABLE t PARTITIONED BY (id) AS SELECT value AS id FROM range(5)")
    for keys in ["%s", "%s::bigint[]"]:
        plan = rows(db, f"EXPLAIN SELECT * FROM t WHERE id = ANY({keys})", [1, 3])
        assert "files_after_partition_pruning=2 of 5" in str(plan)
    for keys, found in [([], []), (None, []), ([4, None], [(4,)])]:
        assert rows(db, "SELECT id FROM t WHERE id = ANY(%s)", keys) == found
    assert rows(db, "SELECT id FROM t WHERE id <> ALL(%s)", [4, None]) == []


def test_a_prepared_statement_sees_new_rows_and_refuses_new_columns(db, connect, trips):
    def count():
        return len(db.execute("SELECT * FROM trips WHERE id > %s", [0], prepare=True).fetchall())

    assert count() == 3
    connect().execute("DELETE FROM trips WHERE id = 1")
    assert count() == 2
    connect().execute("ALTER TABLE trips ADD COLUMN tip INT")
    assert count() == 2


def test_what_would_mean_something_else_than_in_postgresql(db):
    db.execute("CREATE TABLE t (numeric NUMERIC, b DECIMAL NOT NULL); ALTER TABLE t ADD COLUMN decimal NUMERIC")
    db.execute("INSERT INTO t VALUES (19.99, 0.4, 0.001); COMMENT ON TABLE t IS $$it's$$")
    assert rows(db, "SELECT * FROM t") == [(Decimal("19.99"), Decimal("0.4"), Decimal("0.001"))]
    with pytest.raises(errors.FeatureNotSupported, match="power"):
        db.execute("SELECT 2 ^ 10")
    assert rows(db, "SELECT format('%I.%I is %L, 100%% %s', 'a', 'B c', 'it''s', 1)") == [
        ("""a."B c" is 'it''s', 100% 1""",)
    ]


def test_columns_and_tags(db, trips):
    result = db.execute("SELECT id, fare, id, 1 AS id FROM trips")
    assert [(it.name, it.type_display) for it in result.description][:2] == [("id", "int8"), ("fare", "numeric(8,2)")]
    assert [it.name for it in result.description][2:] == ["id", "id"]
    for sql, tag in [
        ("SELECT * FROM trips WHERE false", "SELECT 0"),
        ("INSERT INTO trips (id) VALUES (4), (5)", "INSERT 0 2"),
        ("UPDATE trips SET zone = 'x' WHERE id > 2", "UPDATE 3"),
        ("DELETE FROM trips WHERE id = 5", "DELETE 1"),
        ("MERGE INTO trips t USING (SELECT 4 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE", "MERGE 1"),
        ("DROP VIEW dear", "DROP VIEW"),
    ]:
        assert db.execute(sql).statusmessage == tag


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELEC 1", errors.SyntaxError),
        ("SELECT * FROM nowhere", errors.UndefinedTable),
        ("SELECT nothing FROM trips", errors.UndefinedColumn),
        ("SELECT nothing(1)", errors.UndefinedFunction),
        ("SELECT id % (id - id) FROM trips", errors.DivisionByZero),
        ("SELECT CAST(zone AS INT) FROM trips", errors.DataError),
        ("INSERT INTO trips (id) VALUES (NULL)", errors.NotNullViolation),
        ("SET search_path = nowhere", errors.InvalidSchemaName),
        ("CREATE INDEX i ON trips (id)", errors.FeatureNotSupported),
    ],
)
def test_errors_have_sqlstates_and_leave_the_connection_usable(db, trips, sql, error):
    with pytest.raises(error):
        db.execute(sql)
    assert rows(db, "SELECT count(*) FROM trips") == [(3,)]


def test_an_error_has_its_position(db, trips):
    with pytest.raises(errors.UndefinedColumn) as caught:
        db.execute("SELECT 'é'; SELECT nothing FROM trips")
    assert caught.value.diag.statement_position == "20"


def test_results_are_streamed(db):
    stream = db.cursor().stream("SELECT * FROM generate_series(1, 1000000000000)")
    assert [next(stream) for _ in range(3)] == [(1,), (2,), (3,)]
    stream.close()
    assert rows(db, "SELECT 1") == [(1,)]


def test_a_named_cursor_is_read_in_pieces(db):
    with db.transaction(), db.cursor("numbers") as cursor:
        cursor.execute("SELECT * FROM generate_series(1, 30000) WHERE value > %s ORDER BY 1", [10])
        assert cursor.fetchmany(2) == [(11,), (12,)]
        cursor.scroll(20000)
        assert cursor.fetchall() == [(it,) for it in range(20013, 30001)]


def test_a_transaction_spans_tables_and_is_hidden_until_it_commits(db, connect, trips):
    other = connect()
    with db.transaction():
        db.execute("CREATE TABLE archive AS SELECT * FROM trips WHERE id < 3")
        db.execute("DELETE FROM trips WHERE id < 3")
        assert rows(db, "SELECT count(*) FROM trips") == [(1,)]
        assert rows(other, "SELECT count(*) FROM trips") == [(3,)]
    assert rows(other, "SELECT (SELECT count(*) FROM trips), count(*) FROM archive") == [(1, 2)]


def test_a_failed_transaction_takes_only_rollback(db, trips):
    db.execute("BEGIN; DELETE FROM trips")
    with pytest.raises(errors.SyntaxError):
        db.execute("SELEC")
    assert db.info.transaction_status == TransactionStatus.INERROR
    with pytest.raises(errors.InFailedSqlTransaction):
        db.execute("SELECT 1")
    assert db.execute("COMMIT").statusmessage == "ROLLBACK"
    assert rows(db, "SELECT count(*) FROM trips") == [(3,)]


def test_the_loser_of_a_race_gets_a_serialization_failure(db, connect, trips):
    db.execute("BEGIN; UPDATE trips SET fare = fare + 1 WHERE id = 1")
    connect().execute("UPDATE trips SET fare = fare + 2 WHERE id = 1")
    with pytest.raises(errors.SerializationFailure):
        db.execute("COMMIT")
    assert db.info.transaction_status == TransactionStatus.IDLE
    assert rows(db, "SELECT fare FROM trips WHERE id = 1") == [(Decimal("11.50"),)]


def test_statements_that_are_sent_together_commit_together(db, trips):
    with pytest.raises(errors.UndefinedTable):
        db.execute("DELETE FROM trips; SELECT * FROM nowhere")
    with pytest.raises(errors.NotNullViolation):
        db.cursor().executemany("INSERT INTO trips (id) VALUES (%s)", [(4,), (None,)])
    assert rows(db, "SELECT count(*) FROM trips") == [(3,)]
    db.cursor().executemany("INSERT INTO trips (id) VALUES (%s)", [(4,), (5,)])
    assert rows(db, "SELECT count(*) FROM trips") == [(5,)]


def test_undoing_a_part_of_a_transaction_is_refused(db, trips):
    db.execute("BEGIN; DELETE FROM trips WHERE id = 1; SAVEPOINT here; DELETE FROM trips WHERE id = 2")
    with pytest.raises(errors.FeatureNotSupported):
        db.execute("ROLLBACK TO here")
    db.execute("COMMIT")
    assert rows(db, "SELECT count(*) FROM trips") == [(3,)]


def test_a_read_only_transaction(connect, trips):
    db = connect(autocommit=False)
    db.read_only = True
    with pytest.raises(errors.ReadOnlySqlTransaction):
        db.execute("DELETE FROM trips")


@pytest.mark.parametrize("sql", [ENDLESS, f"INSERT INTO trips (id) {ENDLESS}"])
def test_cancel(db, trips, sql):
    done = threading.Event()

    def cancel():
        while not done.wait(0.1):
            db.cancel_safe()

    canceller = threading.Thread(target=cancel)
    canceller.start()
    try:
        with pytest.raises(errors.QueryCanceled):
            db.execute(sql)
    finally:
        done.set()
        canceller.join()
    assert rows(db, "SELECT count(*) FROM trips") == [(3,)]


def test_sessions_keep_their_own_state(db, connect):
    db.execute("CREATE TEMP TABLE mine AS SELECT 1 AS n; SET TIME ZONE 'Asia/Tokyo'")
    assert rows(connect(), "SHOW TIME ZONE") == [("UTC",)]
    with pytest.raises(errors.UndefinedTable):
        connect().execute("SELECT * FROM mine")
    db.execute("DISCARD ALL")
    assert rows(db, "SHOW TIME ZONE") == [("UTC",)]
    with pytest.raises(errors.UndefinedTable):
        db.execute("SELECT * FROM mine")


def test_a_database_is_a_catalog(serve):
    server = serve("--catalog", "one=memory:", "--catalog", "two=memory:")
    with psycopg.connect(server.uri(database="two"), autocommit=True) as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS n")
        assert rows(db, "SELECT current_database(), n FROM two.default.t") == [("two", 1)]
    with pytest.raises(psycopg.OperationalError, match="the server has one, two"):
        psycopg.connect(server.uri(database="three"))


def test_the_demo(serve):
    with psycopg.connect(serve("--demo").uri(database="")) as db:
        assert rows(db, "SELECT count(*) > 0 FROM taxis FOR VERSION AS OF 'january'") == [(True,)]
