"""ADBC's PostgreSQL driver, which moves Arrow's data by binary COPY."""

from datetime import date, datetime, timezone

import pyarrow
import pytest
from adbc_driver_postgresql import dbapi


@pytest.fixture
def adbc(server):
    with dbapi.connect(server.uri()) as connection:
        yield connection


def test_a_table_is_ingested_and_read(adbc, schema, db):
    table = pyarrow.table(
        {
            "id": [1, 2],
            "name": ["é", None],
            "share": [0.5, None],
            "flag": [True, None],
            "bytes": [b"\0", None],
            "day": [date(2026, 1, 1), None],
            "seen": [datetime(2026, 1, 1, 1, 2, 3, 4), None],
            "instant": [datetime(2026, 1, 1, tzinfo=timezone.utc), None],
            "numbers": [[1, None], None],
        }
    )
    with adbc.cursor() as cursor:
        assert cursor.adbc_ingest("t", table, db_schema_name=schema) == 2
        adbc.commit()
        cursor.execute(f"SELECT * FROM {schema}.t ORDER BY id")
        assert cursor.fetch_arrow_table().to_pylist() == table.to_pylist()
    assert db.execute("SELECT count(*) FROM t").fetchone() == (2,)


def test_parameters(adbc, trips):
    with adbc.cursor() as cursor:
        cursor.execute(f"SELECT zone, fare FROM {trips} WHERE id = $1", [1])
        assert cursor.fetchall() == [("Soho", "9.50")]


def test_browsing(adbc, schema, trips):
    assert adbc.adbc_get_table_schema("trips", db_schema_filter=schema).names == ["id", "zone", "fare", "day"]
    (catalog,) = adbc.adbc_get_objects(db_schema_filter=schema).read_all().to_pylist()
    tables = catalog["catalog_db_schemas"][0]["db_schema_tables"]
    found = {it["table_name"]: (it["table_type"], len(it["table_columns"])) for it in tables}
    assert found == {"trips": ("table", 4), "dear": ("view", 2)}
