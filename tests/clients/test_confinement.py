"""A client reaches no file outside the warehouse and the allowed folders, and none of the server's secrets."""

import psycopg
import pyarrow
import pyarrow.parquet
import pytest
from psycopg.errors import InsufficientPrivilege
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import ForbiddenError
from server import PASSWORD

ROWS = pyarrow.table({"id": [7]})


@pytest.fixture
def outside(tmp_path):
    """A folder with a CSV file, a Parquet file and a table."""
    folder = tmp_path / "outside"
    (folder / "files").mkdir(parents=True)
    (folder / "rows.csv").write_text("id\n7\n")
    pyarrow.parquet.write_table(ROWS, folder / "files/rows.parquet")
    return folder


@pytest.fixture
def foreign(outside):
    catalog = SqlCatalog("other", uri="sqlite://", warehouse=f"file://{outside}")
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", ROWS.schema)
    table.append(ROWS)
    return table


NAMING_FILES = [
    "SELECT * FROM '{outside}/rows.csv'",
    "SELECT * FROM '{outside}/*.csv'",
    "SELECT * FROM read_csv('{outside}/rows.csv')",
    "SELECT * FROM read_parquet('file://{outside}/files/rows.parquet')",
    "DESCRIBE '{outside}/rows.csv'",
    "SET VARIABLE f = '{outside}/rows.csv'; SELECT * FROM read_csv($f)",
    "CREATE TEMP VIEW v AS SELECT * FROM '{outside}/rows.csv'",
    "COPY t TO '{outside}/copy.csv'",
    "COPY (SELECT 1 AS n) TO '{outside}/copy.parquet'",
    "SELECT * FROM iceberg_scan('{metadata}')",
    "CALL system.add_files('t', '{outside}/files')",
    "CALL system.register_table('r', '{metadata}')",
    "CALL system.rewrite_table_path('t', '/', '/elsewhere', staging_location => '{outside}/staged')",
    "CREATE TABLE u (id BIGINT) LOCATION '{outside}/u'",
    "CREATE TABLE u TBLPROPERTIES ('write.data.path' = '{outside}/u') AS SELECT 1 AS id",
    "ALTER TABLE t SET TBLPROPERTIES ('write.metadata.path' = '{outside}/u')",
    "CREATE NAMESPACE more WITH DBPROPERTIES ('location' = '{outside}/more')",
]


@pytest.mark.parametrize("sql", NAMING_FILES)
def test_a_file_outside_is_refused(db, outside, foreign, sql):
    db.execute("CREATE TABLE t AS SELECT CAST(1 AS BIGINT) AS id")
    before = set(outside.rglob("*"))
    with pytest.raises(InsufficientPrivilege, match="permission denied"):
        db.execute(sql.format(outside=outside, metadata=foreign.metadata_location))
    assert set(outside.rglob("*")) == before


def test_an_allowed_folder_is_open(serve, outside, foreign):
    server = serve("--allow-folder", str(outside))
    with server.connect() as db:
        db.execute("CREATE TABLE t AS SELECT CAST(1 AS BIGINT) AS id")
        for sql in NAMING_FILES[:12]:
            db.execute(sql.format(outside=outside, metadata=foreign.metadata_location))
        db.execute(f"CREATE TABLE u LOCATION '{outside}/u' AS SELECT * FROM r")
        assert db.execute("SELECT sum(id) FROM (FROM t UNION ALL FROM u)").fetchone() == (15,)


def test_no_path_leads_out_of_an_allowed_folder(serve, outside, tmp_path):
    allowed = tmp_path / "out"  # a prefix of the other's name
    allowed.mkdir()
    (allowed / "link").symlink_to(outside)
    (allowed / "link.csv").symlink_to(outside / "rows.csv")
    with serve("--allow-folder", str(allowed)).connect() as db:
        for path in ["../outside/rows.csv", "link/rows.csv", "link.csv", "*.csv", "l*/rows.csv"]:
            with pytest.raises(psycopg.Error, match="permission denied"):
                db.execute(f"SELECT * FROM '{allowed}/{path}'")
        for sql in [f"SELECT * FROM '{outside}/rows.csv'", f"COPY (SELECT 1) TO '{allowed}/link/new.csv'"]:
            with pytest.raises(InsufficientPrivilege):
                db.execute(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "ATTACH '{outside}' AS other",
        "DETACH local",
        "CREATE EXTERNAL TABLE e STORED AS CSV LOCATION '{outside}/rows.csv'",
        "SELECT * FROM read_csv('config.yaml')",
        "SELECT * FROM read_csv('{warehouse}/catalog.db')",
        "COPY t TO '{warehouse}/catalog.db'",
        "COPY t FROM '{outside}/rows.csv'",
        "COPY t TO PROGRAM 'true'",
        "CREATE TABLE u (id INT) LOCATION '{warehouse}/../u'",
        "CREATE TABLE u (id INT) LOCATION '{warehouse}/catalog.db-wal'",
        "ALTER TABLE t SET TBLPROPERTIES ('write.data.path' = '../../../u')",
        "SET datafusion.runtime.memory_limit = '100G'",
        "SET datafusion.runtime.temp_directory = '{outside}'",
        "SET datafusion.execution.target_partitions = 1000",
        "RESET datafusion.runtime.memory_limit",
    ],
)
def test_what_no_client_may_do(server, db, outside, sql):
    db.execute("CREATE TABLE t AS SELECT 1 AS id")
    with pytest.raises(InsufficientPrivilege):
        db.execute(sql.format(outside=outside, warehouse=server.warehouse))


def test_a_view_cannot_carry_a_file_in(server, db, schema, outside):
    version = {"version-id": 1, "timestamp-ms": 1, "schema-id": 0, "summary": {}, "default-namespace": [schema]}
    sql = {"type": "sql", "dialect": "icesql", "sql": f"SELECT id FROM read_csv('{outside}/rows.csv')"}
    columns = {"type": "struct", "schema-id": 0, "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}
    view = {"name": "v", "schema": columns, "view-version": {**version, "representations": [sql]}, "properties": {}}
    assert server.request("POST", f"/v1/namespaces/{schema}/views", view)[0] == 200
    with pytest.raises(psycopg.Error, match="permission denied|file"):
        db.execute("SELECT * FROM v")
    elsewhere = {**view, "name": "w", "location": str(outside)}
    assert server.request("POST", f"/v1/namespaces/{schema}/views", elsewhere)[0] == 403


def test_the_servers_secrets_stay_there(serve):
    server = serve("--warehouse", "warehouse", "--conf", "local.s3.secret-access-key=dummy-secret-of-the-store")
    seen = []
    with server.connect() as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS id")
        for sql in [
            "SHOW ALL",
            "SHOW CATALOGS",
            "SHOW VARIABLES",
            "SHOW CREATE TABLE t",
            "SELECT * FROM pg_settings",
            "SELECT * FROM pg_roles",
            "SELECT * FROM information_schema.df_settings",
            "SELECT getenv('SERVER_SECRET')",
            "SELECT $SERVER_SECRET",
            "SELECT current_setting('SERVER_SECRET')",
            "EXPLAIN VERBOSE SELECT * FROM t",
        ]:
            try:
                seen.append(db.execute(sql).fetchall())
            except psycopg.Error as error:
                seen.append(str(error))
    seen += [server.request("GET", path) for path in ["/v1/config", "/v1/namespaces/default/tables/t"]]
    assert seen[-1][0] == 200 and "dummy-" not in repr(seen)


class TestRest:
    @pytest.fixture
    def catalog(self, server):
        return RestCatalog("served", uri=server.rest, token=PASSWORD)

    @pytest.fixture
    def table(self, catalog, schema):
        return catalog.create_table((schema, "t"), ROWS.schema)

    def test_locations(self, catalog, schema, outside, foreign):
        with pytest.raises(ForbiddenError):
            catalog.create_table((schema, "t"), ROWS.schema, location=f"file://{outside}/t")
        with pytest.raises(ForbiddenError):
            catalog.create_table((schema, "t"), ROWS.schema, properties={"write.metadata.path": str(outside)})
        with pytest.raises(ForbiddenError):
            catalog.create_namespace((schema, "n"), {"location": str(outside)})
        with pytest.raises(ForbiddenError):
            catalog.update_namespace_properties(schema, updates={"location": str(outside)})
        with pytest.raises(ForbiddenError):
            catalog.register_table((schema, "t"), foreign.metadata_location)

    def test_a_name_is_no_path(self, server, catalog, schema):
        assert catalog.create_table((schema, "../../out"), ROWS.schema).metadata_location
        assert not (server.folder / "out").exists()

    def test_a_data_file_in_a_manifest(self, table, outside):
        with pytest.raises(ForbiddenError, match="rows.parquet"):
            table.add_files([f"file://{outside}/files/rows.parquet"])
        assert table.refresh().current_snapshot() is None

    def test_paths_in_a_commit(self, server, schema, table, outside, foreign):
        table.append(ROWS)
        snapshot = foreign.current_snapshot().model_dump(exclude_none=True) | {"sequence-number": 2}
        carried = server.warehouse / schema / "list.avro"
        with foreign.io.new_input(snapshot["manifest-list"]).open() as manifest_list:
            carried.write_bytes(manifest_list.read())
        file = {
            "snapshot-id": table.metadata.current_snapshot_id,
            "statistics-path": f"{outside}/rows.csv",
            "file-size-in-bytes": 5,
        }
        for update in [
            {"action": "set-location", "location": str(outside)},
            {"action": "set-properties", "updates": {"write.data.path": str(outside)}},
            {"action": "add-snapshot", "snapshot": snapshot},
            {"action": "add-snapshot", "snapshot": {**snapshot, "manifest-list": str(carried)}},
            {"action": "set-statistics", "statistics": {**file, "file-footer-size-in-bytes": 1, "blob-metadata": []}},
            {"action": "set-partition-statistics", "partition-statistics": file},
        ]:
            commit = {"identifier": {"namespace": [schema], "name": "t"}, "requirements": [], "updates": [update]}
            for path, body in [
                (f"/v1/namespaces/{schema}/tables/t", commit),
                ("/v1/transactions/commit", {"table-changes": [commit]}),
            ]:
                status, reply = server.request("POST", path, body)
                assert status == 403, reply
