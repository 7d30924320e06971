import itertools

import pytest
from server import Server

numbers = itertools.count()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One with the default options, which the tests share."""
    server = Server(tmp_path_factory.mktemp("server"))
    yield server
    server.close()


@pytest.fixture
def serve(tmp_path):
    """Starts a server with the given flags."""
    started = []

    def serve(*flags, **options):
        started.append(Server(tmp_path / "server", *flags, **options))
        return started[-1]

    yield serve
    for server in started:
        server.close()


@pytest.fixture
def schema(server):
    name = f"s{next(numbers)}"
    with server.connect() as db:
        db.execute(f"CREATE SCHEMA {name}")
    return name


@pytest.fixture
def connect(server, schema):
    """Opens a connection whose current schema is the test's own."""
    opened = []

    def connect(**options):
        opened.append(server.connect(options=f"-c search_path={schema}", **options))
        return opened[-1]

    yield connect
    for db in opened:
        db.close()


@pytest.fixture
def db(connect):
    return connect()


@pytest.fixture
def trips(db, schema):
    db.execute(
        """CREATE TABLE trips (id BIGINT NOT NULL COMMENT 'the key', zone STRING, fare DECIMAL(8, 2), day DATE)
        COMMENT 'one row a trip';
        INSERT INTO trips VALUES (1, 'Soho', 9.50, DATE '2026-01-01'), (2, 'JFK', 70, DATE '2026-01-02'),
            (3, NULL, NULL, NULL);
        CREATE VIEW dear AS SELECT id, fare FROM trips WHERE fare > 10"""
    )
    return f"{schema}.trips"
