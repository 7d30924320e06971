"""psql, and its commands that browse."""

import subprocess

import pytest


@pytest.fixture
def psql(server, schema, tmp_path):
    def psql(*commands):
        flags = [flag for command in [f"SET search_path = {schema}", *commands] for flag in ["-c", command]]
        command = ["psql", "-XAq", "-v", "ON_ERROR_STOP=1", server.uri(), *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return psql


def test_a_query(psql, trips):
    assert psql("SELECT * FROM trips WHERE id = 1") == ["id|zone|fare|day", "1|Soho|9.50|2026-01-01", "(1 row)"]


def test_lists(psql, schema, trips):
    assert psql("\\dt")[2:] == [f"{schema}|trips|table|icesql", "(1 row)"]
    assert psql("\\dv")[2:] == [f"{schema}|dear|view|icesql", "(1 row)"]
    assert psql("\\d")[2:] == [f"{schema}|dear|view|icesql", f"{schema}|trips|table|icesql", "(2 rows)"]
    assert psql(f"\\dt+ {schema}.tr*")[2].endswith("|one row a trip")
    assert f"{schema}|icesql" in psql("\\dn")
    assert psql("\\l")[2].startswith("local|icesql|UTF8")


def test_a_table_and_a_view_are_described(psql, schema, trips):
    columns = ["id|bigint||not null|", "zone|text|||", "fare|numeric(8,2)|||", "day|date|||"]
    assert psql("\\d trips") == [f'Table "{schema}.trips"', "Column|Type|Collation|Nullable|Default", *columns]
    assert psql(f"\\d+ {trips}")[2].endswith("|the key")
    assert "fare > 10" in "".join(psql("\\d+ dear"))


@pytest.mark.parametrize("command", ["\\di", "\\ds", "\\dm", "\\df", "\\dx", "\\du", "\\dT"])
def test_lists_of_what_iceberg_lacks_do_not_fail(psql, command):
    assert not any("trips" in line for line in psql(command))


def test_copy_from_and_to_the_clients_files(psql, trips, tmp_path):
    psql("\\copy trips TO 'trips.csv' CSV HEADER", "\\copy trips FROM 'trips.csv' CSV HEADER")
    assert "1,Soho,9.50,2026-01-01\n" in (tmp_path / "trips.csv").read_text()
    assert psql("SELECT count(*) AS n, sum(fare) AS fares FROM trips")[1] == "6|159.00"
