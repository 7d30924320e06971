"""Browsing a catalog loads only the tables that a client asks about."""

import subprocess

import pytest
import sqlalchemy


def test_only_what_is_asked_for_is_loaded(serve):
    server = serve()
    with server.connect() as db:
        db.execute("BEGIN;" + "".join(f"CREATE TABLE t{n} (c{n} INT);" for n in range(60)) + "COMMIT")
    server.close()
    # Loading any other table now fails, which a listing notes in the log.
    for file in server.warehouse.rglob("*.metadata.json"):
        if file.parts[-3].split("-")[0] != "t7":
            file.write_text("damaged")
    server = serve()
    engine = sqlalchemy.create_engine(server.uri().replace("postgresql:", "postgresql+psycopg:"))
    inspector = sqlalchemy.inspect(engine)
    assert len(inspector.get_table_names()) == 60
    assert [column["name"] for column in inspector.get_columns("t7")] == ["c7"]
    listed = subprocess.check_output(["psql", "-X", server.uri(), "-c", r"\dt+", "-c", r"\d t7"], text=True)
    assert "t59" in listed and "c7" in listed
    with server.connect() as db:
        columns = "SELECT column_name FROM information_schema.columns"
        assert db.execute(f"{columns} WHERE table_name = 't7'").fetchall() == [("c7",)]
        assert "left " not in server.log
        assert db.execute(columns).fetchall() == [("c7",)]
        assert server.log.count("out of a listing") == 59
    engine.dispose()


@pytest.mark.parametrize("name", ['"{}.inner".t', "{}.inner.t", 'local."{}.inner".t'])
def test_a_nested_namespace_is_a_schema_with_a_dot(db, schema, name):
    db.execute(f"CREATE SCHEMA {schema}.inner; CREATE TABLE {schema}.inner.t AS SELECT 1 AS id")
    found = db.execute("SELECT table_name FROM information_schema.tables WHERE table_schema = %s", [f"{schema}.inner"])
    assert found.fetchall() == [("t",)]
    assert db.execute(f"SELECT id FROM {name.format(schema)}").fetchall() == [(1,)]
