"""SQLAlchemy's reflection, and pandas through it."""

from decimal import Decimal

import pandas
import pytest
import sqlalchemy


@pytest.fixture(params=["psycopg", "psycopg2"])
def engine(request, server, schema):
    uri = server.uri().replace("postgresql:", f"postgresql+{request.param}:")
    engine = sqlalchemy.create_engine(uri, connect_args={"options": f"-c search_path={schema}"})
    yield engine
    engine.dispose()


def test_reflection(engine, schema, trips):
    inspector = sqlalchemy.inspect(engine)
    assert schema in inspector.get_schema_names()
    assert (inspector.get_table_names(), inspector.get_view_names(schema)) == (["trips"], ["dear"])
    assert (inspector.has_table("trips"), inspector.has_table("nowhere")) == (True, False)
    assert "fare > 10" in inspector.get_view_definition("dear")
    tables = sqlalchemy.MetaData()
    tables.reflect(engine, views=True)
    table = tables.tables["trips"]
    assert table.comment == "one row a trip"
    assert [(it.name, str(it.type), it.nullable, it.comment) for it in table.columns] == [
        ("id", "BIGINT", False, "the key"),
        ("zone", "TEXT", True, None),
        ("fare", "NUMERIC(8, 2)", True, None),
        ("day", "DATE", True, None),
    ]
    with engine.begin() as db:
        db.execute(table.update().where(table.c.zone == "JFK").values(fare=table.c.fare + 1))
        assert db.scalar(sqlalchemy.select(sqlalchemy.func.sum(table.c.fare))) == Decimal("80.50")


def test_pandas_writes_and_reads(engine):
    frame = pandas.DataFrame(
        {
            "id": [1, 2],
            "Full name": ["a'b", None],
            "share": [0.5, None],
            "is_new": [True, False],
            "seen": pandas.to_datetime(["2026-01-01 10:00", "2026-01-02 11:30"]).as_unit("us"),
        }
    )
    for _ in range(2):
        frame.to_sql("people", engine, index=False, if_exists="replace")
    for read in [pandas.read_sql_table("people", engine), pandas.read_sql("SELECT * FROM people", engine)]:
        pandas.testing.assert_frame_equal(read.sort_values("id", ignore_index=True), frame)
