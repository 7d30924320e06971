"""`--maintain-every` and `--refresh-every`."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors
from server import PATIENCE, eventually

VIEW = "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS ids, sum(n) AS n FROM t"


def count(db, rows):
    return db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def test_both_are_off_unless_asked_for(serve):
    with serve().connect() as db:
        notices = []
        db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        db.execute(f"CREATE TABLE t (id INT, n INT); {VIEW}" + "; INSERT INTO t VALUES (1, 1)" * 6)
        assert "incrementally" in notices[0]
        time.sleep(1)
        assert (count(db, "t.files"), count(db, "total.snapshots")) == (6, 1)


@pytest.mark.parametrize("version", [2, 3])
def test_writers_lose_nothing_and_never_fail_beside_them(serve, version):
    server = serve("--maintain-every", "100ms", "--refresh-every", "100ms")
    with server.connect() as db:
        db.execute(
            f"""CREATE TABLE t (id INT, n INT) PARTITIONED BY (truncate(10, id))
            TBLPROPERTIES ('format-version' = '{version}', 'write.merge.mode' = 'merge-on-read'); {VIEW}"""
        )

        def write(first):
            with server.connect() as db:
                for step in range(30):
                    db.execute(
                        f"""MERGE INTO t USING (VALUES ({first + step % 7}), ({first + 9})) s(id)
                        ON t.id = s.id AND t.id BETWEEN {first} AND {first + 9}
                        WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)"""
                    )

        with ThreadPoolExecutor() as pool:
            list(pool.map(write, [0, 10]))
        assert db.execute("SELECT count(*), sum(n) FROM t").fetchone() == (16, 120)
        eventually(lambda: db.execute("FROM total").fetchone() == (16, 120))
        eventually(lambda: count(db, "t.data_files") < 10)
        assert db.execute("CALL system.check_table('t')").fetchall() == []
    assert "incremental refresh" in server.log
    assert "full refresh" not in server.log
    assert "failed" not in server.log
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0


def stall_the_second_view(db):
    """`total` is refreshed at once, and then `zz` without end."""
    db.execute(f"CREATE TABLE t (id INT, n INT); {VIEW}")
    db.execute("CREATE MATERIALIZED VIEW zz AS SELECT sum(a.id * b.id % 7) AS n FROM t a, t b WHERE a.id <> b.id")
    db.execute("INSERT INTO t SELECT value % 1000, 1 FROM range(1000000)")


def test_a_refresh_of_all_views_times_out_after_its_first_commit(serve):
    with serve().connect() as db:
        stall_the_second_view(db)
        db.execute("SET statement_timeout = '5s'")
        with pytest.raises(errors.QueryCanceled):
            db.execute("REFRESH MATERIALIZED VIEWS")
        assert db.execute("SELECT ids FROM total").fetchone() == (1_000_000,)


def test_sigterm_ends_a_round_that_has_committed(serve):
    server = serve("--refresh-every", "100ms")
    with server.connect() as db:
        stall_the_second_view(db)
        eventually(lambda: db.execute("SELECT ids FROM total").fetchone() == (1_000_000,))
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0


def test_a_view_cannot_read_the_servers_files_when_it_is_refreshed(serve, tmp_path):
    secret = tmp_path / "secret.csv"
    secret.write_text("word\nhidden\n")
    server = serve("--refresh-every", "100ms")
    with server.connect() as db:
        db.execute("CREATE MATERIALIZED VIEW v AS SELECT 'plain' AS word")
        query = {"icesql.materialized-view.sql": f"SELECT word FROM read_csv('{secret}')"}
        update = {"requirements": [], "updates": [{"action": "set-properties", "updates": query}]}
        assert server.request("POST", "/v1/local/namespaces/default/tables/v", update)[0] == 200
        eventually(lambda: "a refresh failed" in server.log)
        assert "local.default.v" in server.log
        assert db.execute("FROM v").fetchall() == [("plain",)]


def test_a_read_only_server_refuses_them(serve):
    server = serve("--read-only", "--maintain-every", "1m")
    assert server.process.wait() == 2
    assert "--read-only" in server.log
