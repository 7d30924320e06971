"""Iceberg's REST protocol, through PyIceberg and by hand. Spark and DuckDB are in tests/interop."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pytest
from pyiceberg import exceptions
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import StringType
from server import PASSWORD

ROWS = pyarrow.table({"id": [1, 2, 3], "zone": ["Soho", "JFK", None]})


@pytest.fixture
def catalog(server):
    return RestCatalog("served", uri=server.rest, token=PASSWORD)


def test_pyiceberg_writes_what_sql_reads(catalog, schema, db):
    table = catalog.create_table((schema, "t"), ROWS.schema)
    with table.update_spec() as spec:
        spec.add_field("id", BucketTransform(2), "bucket")
    table.append(ROWS)
    table.delete("id = 2")
    table.upsert(pyarrow.table({"id": [3], "zone": ["a"]}), join_cols=["id"])
    with table.update_schema() as columns:
        columns.add_column("note", StringType())
    table.append(pyarrow.table({"id": [4], "zone": ["b"], "note": ["y"]}))
    assert db.execute("SELECT * FROM t ORDER BY id").fetchall() == [(1, "Soho", None), (3, "a", None), (4, "b", "y")]


def test_pyiceberg_reads_what_sql_wrote(catalog, schema, db, trips):
    db.execute("DELETE FROM trips WHERE id = 1")
    assert sorted(catalog.load_table(trips).scan().to_arrow()["id"].to_pylist()) == [2, 3]
    assert catalog.list_tables(schema) == [(schema, "trips")]
    assert catalog.list_views(schema) == [(schema, "dear")]
    assert catalog.view_exists((schema, "dear")) and not catalog.table_exists((schema, "dear"))
    catalog.drop_view((schema, "dear"))
    assert catalog.list_views(schema) == []


def test_namespaces(catalog, schema):
    inner = (schema, "a b+c")
    catalog.create_namespace(inner, {"owner": "me", "old": "1"})
    assert catalog.list_namespaces(schema) == [inner]
    summary = catalog.update_namespace_properties(inner, removals={"old", "never"}, updates={"owner": "you"})
    assert (summary.removed, summary.updated, summary.missing) == (["old"], ["owner"], ["never"])
    assert catalog.load_namespace_properties(inner)["owner"] == "you"
    with pytest.raises(exceptions.NamespaceAlreadyExistsError):
        catalog.create_namespace(inner)
    catalog.create_table((*inner, "t"), ROWS.schema)
    with pytest.raises(exceptions.NamespaceNotEmptyError):
        catalog.drop_namespace(inner)
    catalog.drop_table((*inner, "t"))
    catalog.drop_namespace(inner)
    assert not catalog.namespace_exists(inner)


def test_a_staged_table_appears_with_its_rows(catalog, schema, db):
    with catalog.create_table_transaction((schema, "t"), ROWS.schema) as creation:
        creation.append(ROWS)
        assert not catalog.table_exists((schema, "t"))
    assert db.execute("SELECT count(*) FROM t").fetchone() == (3,)


def test_renaming_and_purging(server, catalog, schema):
    catalog.create_table((schema, "t"), ROWS.schema).append(ROWS)
    assert len(catalog.rename_table((schema, "t"), (schema, "u")).scan().to_arrow()) == 3
    with pytest.raises(exceptions.NoSuchTableError):
        catalog.load_table((schema, "t"))
    assert list((server.warehouse / schema).rglob("*.parquet"))
    catalog.purge_table((schema, "u"))
    assert not list((server.warehouse / schema).rglob("*.parquet"))


def test_writers_of_both_protocols_lose_no_row(server, catalog, schema, db):
    catalog.create_table((schema, "t"), ROWS.schema)

    def by_rest():
        done = 0
        while done < 5:
            try:
                catalog.load_table((schema, "t")).append(ROWS)
                done += 1
            except exceptions.CommitFailedException:
                pass

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(by_rest) for _ in range(2)]
        for _ in range(5):
            db.execute("INSERT INTO t VALUES (4, 'sql')")
        for writer in writers:
            writer.result()
    assert db.execute("SELECT count(*) FROM t").fetchone() == (35,)


def test_several_tables_commit_together_or_not_at_all(server, catalog, schema):
    tables = [catalog.create_table((schema, name), ROWS.schema) for name in "ab"]

    def commit(value, second_schema_id):
        changes = [
            {
                "identifier": {"namespace": [schema], "name": name},
                "requirements": [{"type": "assert-current-schema-id", "current-schema-id": schema_id}],
                "updates": [{"action": "set-properties", "updates": {"round": value}}],
            }
            for name, schema_id in [("a", 0), ("b", second_schema_id)]
        ]
        return server.request("POST", "/v1/transactions/commit", {"table-changes": changes})[0]

    assert commit("1", 0) == 204
    assert commit("2", 7) == 409
    assert [table.refresh().properties["round"] for table in tables] == ["1", "1"]


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b"[" * 100_000, {"updates": [{"action": "fly"}], "requirements": []}], ids=len
)
def test_a_malformed_commit_is_a_bad_request(server, schema, trips, body):
    status, reply = server.request("POST", f"/v1/namespaces/{schema}/tables/trips", body)
    assert (status, reply["error"]["type"]) == (400, "BadRequestException")


def test_each_catalog_is_a_warehouse_and_a_database(serve, tmp_path):
    server = serve("--catalog", f"one={tmp_path}/one", "--catalog", f"two={tmp_path}/two")
    two = RestCatalog("two", uri=server.rest, token=PASSWORD, warehouse="two")
    two.create_namespace("n")
    two.create_table("n.t", ROWS.schema).append(ROWS)
    assert not RestCatalog("one", uri=server.rest, token=PASSWORD).namespace_exists("n")
    with server.connect(dbname="two") as db:
        assert db.execute("SELECT current_database(), count(*) FROM n.t").fetchone() == ("two", 3)
    status, reply = server.request("GET", "/v1/config?warehouse=three")
    assert status == 404 and "one, two" in reply["error"]["message"]


def test_the_demo_is_served(serve):
    server = serve("--demo")
    table = RestCatalog("demo", uri=server.rest, token=PASSWORD).load_table("default.taxis")
    with server.connect(dbname="demo") as db:
        assert db.execute("SELECT count(*) FROM taxis").fetchone() == (len(table.scan().to_arrow()),)
