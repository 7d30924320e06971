"""COPY to and from the client."""

import io
from datetime import date
from decimal import Decimal

import pyarrow.parquet
import pytest
import samples
from psycopg import errors
from psycopg.types.json import Json


def load(db, sql, data):
    with db.cursor() as cursor:
        with cursor.copy(sql) as copy:
            copy.write(data)
        return cursor.rowcount


def unload(db, sql):
    with db.cursor().copy(sql) as copy:
        return b"".join(copy)


@pytest.mark.parametrize("layout", ["text", "csv", "binary"])
def test_every_type_goes_out_and_in(db, layout):
    kinds = {**samples.SCALARS, **samples.ARRAYS, **samples.JSON}
    columns = ", ".join(f"c{at} {kind}" for at, kind in enumerate(kinds))
    db.execute(f"CREATE TABLE t (id INT, {columns}) TBLPROPERTIES ('format-version' = '3')")
    written = [(row, *[values[row] if row < len(values) else None for values in kinds.values()]) for row in range(6)]
    with db.cursor().copy("COPY t FROM STDIN") as copy:
        for row in written:
            as_json = zip(row, [None, *kinds])
            copy.write_row([Json(it) if kind in samples.JSON and it is not None else it for it, kind in as_json])
    data = unload(db, f"COPY t TO STDOUT (FORMAT {layout})")
    db.execute("DELETE FROM t")
    assert load(db, f"COPY t FROM STDIN (FORMAT {layout})", data) == 6
    assert db.execute("SELECT * FROM t ORDER BY id").fetchall() == written


def test_the_bytes_are_postgresqls(db, trips):
    query = "(SELECT id, zone, fare, '' AS empty FROM trips ORDER BY id)"
    assert unload(db, f"COPY {query} TO STDOUT") == b"1\tSoho\t9.50\t\n2\tJFK\t70.00\t\n3\t\\N\t\\N\t\n"
    expected = b'id;zone;fare;empty\n1;Soho;9.50;""\n2;JFK;70.00;""\n3;;;""\n'
    assert unload(db, f"COPY {query} TO STDOUT WITH CSV HEADER DELIMITER ';'") == expected


def test_a_driver_reads_and_writes_the_binary_form(db, trips):
    row = (4, "Noho", Decimal("1.25"), date(2026, 5, 1))
    with db.cursor().copy("COPY trips FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int8", "text", "numeric", "date"])
        copy.write_row(row)
    with db.cursor().copy("COPY (SELECT * FROM trips WHERE id = 4) TO STDOUT (FORMAT binary)") as copy:
        copy.set_types(["int8", "text", "numeric", "date"])
        assert list(copy.rows()) == [row]


def test_parquet_goes_out(db, trips):
    data = unload(db, "COPY trips TO STDOUT (FORMAT parquet)")
    assert sorted(pyarrow.parquet.read_table(io.BytesIO(data))["id"].to_pylist()) == [1, 2, 3]


@pytest.mark.parametrize(
    "data",
    [
        "id,zone\n4,é\n5,b\n".encode(),
        "\ufeffid,zone\r\n4,é\r\n5,b".encode(),
        'ID,Zone\n\n4,"é"\n\n5,b\n\n'.encode(),
        "id,zone\n4,é\n5,b\n".encode("utf-16"),
    ],
)
def test_a_file_as_it_was_saved(db, trips, data):
    assert load(db, "COPY trips (id, zone) FROM STDIN (FORMAT csv, HEADER)", data) == 2
    assert db.execute("SELECT id, zone FROM trips WHERE id > 3 ORDER BY id").fetchall() == [(4, "é"), (5, "b")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"id,zone\n4,a\nfive,b\n", "line 3, column id: 'five' is not a valid bigint"),
        (b"id,zone\n4,a\n5\n", "line 3: expected 2 fields, found 1"),
        (b"id;zone\n4;a\n", "DELIMITER ';'"),
        (b"zone,id\n7,4\n", "it has zone in the place of id"),
        (b'id,zone\n4,"a\n', "a quote is not closed"),
        (b"id,zone\n4,\xe9\n", "not UTF-8"),
    ],
)
def test_bad_data_is_named_and_nothing_is_loaded(db, trips, data, message):
    with pytest.raises(errors.DataError, match=message):
        load(db, "COPY trips (id, zone) FROM STDIN (FORMAT csv, HEADER)", data)
    assert db.execute("SELECT count(*) FROM trips").fetchone() == (3,)


def test_a_copy_that_is_given_up_or_rolled_back_loads_nothing(db, trips):
    with pytest.raises(ZeroDivisionError), db.cursor().copy("COPY trips (id) FROM STDIN") as copy:
        copy.write_row([4])
        raise ZeroDivisionError
    with db.transaction(force_rollback=True):
        assert load(db, "COPY trips (id) FROM STDIN", b"4\n") == 1
    assert db.execute("SELECT count(*) FROM trips").fetchone() == (3,)


def test_dates_in_other_spellings(db):
    db.execute("CREATE TABLE t (day DATE)")
    with db.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write("2024-1-2\n2024/01/02\n20240102\nJan 2 2024\nJanuary 2, 2024\n2-Jan-2024\n")
    assert db.execute("SELECT day::text, count(*) FROM t GROUP BY 1").fetchall() == [("2024-01-02", 6)]
    for ambiguous in ["1/2/2024", "01/02/03"]:
        with (
            pytest.raises(errors.DataError, match="write the year first"),
            db.cursor().copy("COPY t FROM STDIN") as copy,
        ):
            copy.write(ambiguous)
