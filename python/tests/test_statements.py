"""Transactions, DB-API 2.0 and errors."""

import datetime
import decimal

import icesql
import pandas
import pytest


def ids(warehouse):
    return [id for (id,) in icesql.connect(warehouse).sql("SELECT id FROM t ORDER BY id")]


def test_a_transaction_is_all_or_nothing(db, warehouse):
    with db.transaction():
        db.sql("INSERT INTO t VALUES (3, 'c'); DELETE FROM t WHERE id = 1")
        assert ids(warehouse) == [1, 2]
    with pytest.raises(ZeroDivisionError), db.transaction():
        db.sql("DELETE FROM t")
        raise ZeroDivisionError
    assert ids(warehouse) == [2, 3] and not db.in_transaction


def test_a_swallowed_error_does_not_pass_for_a_commit(db, warehouse):
    with pytest.raises(icesql.TransactionError), db.transaction():
        db.sql("DELETE FROM t WHERE id = 1")
        with pytest.raises(icesql.IntegrityError):
            db.sql("INSERT INTO t VALUES (NULL, 'c')")
    assert ids(warehouse) == [1, 2] and not db.in_transaction


def test_a_conflict_can_be_retried(db, warehouse):
    with pytest.raises(icesql.ConflictError) as caught, db.transaction():
        db.sql("UPDATE t SET name = 'mine' WHERE id = 1")
        icesql.connect(warehouse).sql("DELETE FROM t WHERE id = 1")
    assert caught.value.retryable and caught.value.sqlstate == "40001"


def test_a_cursor(db, warehouse):
    assert (icesql.apilevel, icesql.paramstyle) == ("2.0", "qmark")
    cursor = db.cursor()
    assert cursor.executemany("INSERT INTO t VALUES (?, ?)", [(3, "?"), (4, None)]).rowcount == 2
    assert cursor.executemany("UPDATE t SET name = ? WHERE id = ?", [("x", 1), ("y", 9)]).rowcount == 1
    assert ids(warehouse) == [1, 2]
    db.commit()
    cursor.execute("DELETE FROM t")
    db.rollback()
    cursor.execute("SELECT id, name FROM t WHERE name IS DISTINCT FROM 'what?' AND id > ? ORDER BY id", [0])
    assert [column[:2] for column in cursor.description] == [("id", icesql.NUMBER), ("name", icesql.STRING)]
    assert (cursor.fetchone(), cursor.fetchmany(2), cursor.fetchall()) == ((1, "x"), [(2, "b"), (3, "?")], [(4, None)])
    assert cursor.fetchone() is None


@pytest.mark.parametrize(
    "type, values",
    [
        ("DATE", ["2026-01-02", None]),
        ("DATE", [datetime.date(2026, 1, 2), "2026-01-03"]),
        ("DECIMAL(5, 1)", [decimal.Decimal("1.25"), decimal.Decimal(100)]),
        ("BIGINT", [2**53 + 1, 2.0]),
        ("INT", [1, 2]),
        ("TIMESTAMPTZ", [datetime.datetime(2026, 1, 2), datetime.datetime(2026, 1, 3)]),
        ("STRING", [None, None]),
    ],
)
def test_executemany_stores_what_execute_does(db, type, values):
    db.sql(f"CREATE TABLE many (v {type}); CREATE TABLE single (v {type})")
    db.cursor().executemany("INSERT INTO many VALUES (?)", [(value,) for value in values])
    for value in values:
        db.cursor().execute("INSERT INTO single VALUES (?)", [value])
    assert db.sql("FROM many ORDER BY v").fetchall() == db.sql("FROM single ORDER BY v").fetchall()


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_takes_the_connection(db):
    assert pandas.read_sql("SELECT name FROM t WHERE id = ?", db, params=[2])["name"].tolist() == ["b"]


@pytest.mark.parametrize(
    "sql, parameters, kind",
    [
        ("SELEC 1", None, icesql.ParseError),
        ("SELECT * FROM nowhere", None, icesql.NotFoundError),
        ("CREATE TABLE t (id INT)", None, icesql.AlreadyExistsError),
        ("SELECT 1 / (id - id) FROM t", None, icesql.DataError),
        ("INSERT INTO t VALUES (NULL, 'c')", None, icesql.IntegrityError),
        ("SELECT * FROM t FOR UPDATE", None, icesql.NotSupportedError),
        ("COMMIT", None, icesql.TransactionError),
        ("SELECT $a", {"b": 1}, icesql.ProgrammingError),
        ("SELECT ?, ?", [1], icesql.ProgrammingError),
        ("SELECT ?", [1, 2], icesql.ProgrammingError),
        ("SELECT ?", "a", icesql.ProgrammingError),
        ("SELECT ?", [object()], icesql.DataError),
        ("", None, icesql.ProgrammingError),
    ],
)
def test_each_error_has_its_class(db, sql, parameters, kind):
    with pytest.raises(kind):
        db.sql(sql, parameters).fetchall()


def test_options(db, warehouse):
    with pytest.raises(icesql.ReadOnlyError):
        icesql.connect(warehouse, read_only=True).sql("DELETE FROM t")
    with pytest.raises(icesql.OutOfMemoryError):
        icesql.connect("memory:", memory_limit=32 << 20).sql("SELECT array_agg(value) FROM range(100000000)").fetchall()
    assert icesql.connect("memory:", dialect="spark").sql('SELECT "text"').fetchall() == [("text",)]
    sql_catalog = icesql.connect(f"sqlite:///{warehouse}/other.db", {"warehouse": f"{warehouse}-other"}, name="other")
    sql_catalog.attach("first", warehouse)
    sql_catalog.sql("CREATE NAMESPACE n; CREATE TABLE n.t AS SELECT * FROM first.default.t")
    assert sql_catalog.sql("SELECT count(*) FROM other.n.t").fetchall() == [(2,)]


def test_closing_rolls_back(db, warehouse):
    db.cursor().execute("DELETE FROM t")
    db.close()
    assert ids(warehouse) == [1, 2]
    with pytest.raises(icesql.InterfaceError, match="closed"):
        db.sql("SELECT 1")
