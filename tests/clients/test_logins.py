"""Who gets in, and over what."""

import re
import ssl
import urllib.request

import psycopg
import pyarrow
import pytest
import trustme
from pyiceberg import exceptions
from pyiceberg.catalog.rest import RestCatalog
from server import PASSWORD, READER_PASSWORD


@pytest.mark.parametrize("user, password", [("icesql", "wrong"), ("icesql", READER_PASSWORD), ("nobody", PASSWORD)])
def test_a_wrong_login_is_refused(server, user, password):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(server.uri(user, password))
    form = f"grant_type=client_credentials&client_id={user}&client_secret={password}".encode()
    status, reply = server.request("POST", "/v1/oauth/tokens", form, token=None)
    assert (status, reply["error"]) == (401, "invalid_client")


def test_the_password_never_crosses_the_wire(server):
    server.connect(require_auth="scram-sha-256").close()


@pytest.mark.parametrize("token", [None, "wrong", "A" * 200])
@pytest.mark.parametrize("path", ["/v1/config", "/v1/namespaces", "/v1/no-such-route"])
def test_rest_needs_a_token(server, token, path):
    status, reply = server.request("GET", path, token=token)
    assert (status, reply["error"]["type"]) == (401, "NotAuthorizedException")


def test_health_needs_none(server):
    assert server.request("GET", "/health", token=None) == (200, "ok\n")


def oauth(server, credential):
    options = {"credential": credential, "oauth2-server-uri": f"{server.rest}/v1/oauth/tokens"}
    return RestCatalog("served", uri=server.rest, **options)


def test_client_credentials(server, schema):
    catalog = oauth(server, f"icesql:{PASSWORD}")
    catalog.create_table((schema, "t"), pyarrow.schema([("id", pyarrow.int64())]))
    assert catalog.list_tables(schema) == [(schema, "t")]


def test_a_reader_cannot_write(server, schema, trips):
    with psycopg.connect(server.uri("reader", READER_PASSWORD), autocommit=True) as db:
        for unlock in ["SET default_transaction_read_only = off", "DISCARD ALL", "SET ROLE icesql"]:
            try:
                db.execute(unlock)
            except psycopg.Error:
                pass
        for sql in [
            f"DELETE FROM {trips}",
            f"BEGIN READ WRITE; DELETE FROM {trips}",
            f"DROP TABLE {trips}",
            "CREATE SCHEMA mine",
            f"CALL system.expire_snapshots('{trips}')",
        ]:
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                db.execute(sql)
            db.execute("ROLLBACK")
        assert db.execute(f"SELECT count(*) FROM {trips}").fetchone() == (3,)
    for catalog in oauth(server, f"reader:{READER_PASSWORD}"), RestCatalog("r", uri=server.rest, token=READER_PASSWORD):
        assert len(catalog.load_table(trips).scan().to_arrow()) == 3
        with pytest.raises(exceptions.ForbiddenError, match="read-only"):
            catalog.drop_table(trips)


def test_a_read_only_server_has_only_readers(serve):
    server = serve("--read-only")
    assert server.request("POST", "/v1/namespaces", {"namespace": ["n"]})[0] == 403
    with server.connect() as db, pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        db.execute("CREATE TABLE t (id INT)")


def test_a_generated_password_is_shown_once(serve):
    server = serve(password=None)
    password = re.search(r"Password +(\w{20,})", server.log)[1]
    psycopg.connect(server.uri(password=password)).close()
    assert server.request("GET", "/v1/config", token=password)[0] == 200
    assert server.log.count(password) == 1


def test_another_address_needs_tls(serve):
    server = serve("--bind", "0.0.0.0")
    assert server.process.wait() == 2 and "needs TLS" in server.log


def test_tls(serve, tmp_path):
    authority, (root, certificate, key) = trustme.CA(), (tmp_path / name for name in ("root", "cert", "key"))
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(root)
    issued.cert_chain_pems[0].write_to_path(certificate)
    issued.private_key_pem.write_to_path(key)
    server = serve("--tls-cert", str(certificate), "--tls-key", str(key))
    with server.connect(sslmode="verify-full", sslrootcert=str(root), channel_binding="require") as db:
        assert db.execute("SELECT 1").fetchone() == (1,)
    with pytest.raises(psycopg.OperationalError, match="only connections with TLS"):
        server.connect(sslmode="disable")
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=root))
    assert (
        urllib.request.build_opener(urllib.request.ProxyHandler({}), https).open(server.rest + "/health").status == 200
    )


def test_the_log_has_statements_and_no_secrets(serve):
    server = serve()
    with server.connect() as db:
        db.execute("CREATE TABLE people AS SELECT 'hidden-1' AS name")
        db.execute("SELECT name FROM people WHERE name = %s -- hidden-2", ["hidden-3"])
        for sql in [
            "ATTACH 'postgresql://me:hidden-4@127.0.0.1:1/x' AS x",
            "SELECT CAST('hidden-5' AS INT)",
            "SELECT 'hidden-6",
            "ALTER USER me PASSWORD $$hidden-7$$",
        ]:
            with pytest.raises(psycopg.Error):
                db.execute(sql)
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(server.uri("hidden-8", "hidden-9"))
    server.request("GET", "/v1/namespaces?token=hidden-10")
    server.request("GET", "/v1/namespaces", token="hidden-11")
    assert "FROM people WHERE name" in server.log and "GET /v1/namespaces" in server.log
    assert not re.search(f"hidden|{PASSWORD}|{READER_PASSWORD}", server.log)
