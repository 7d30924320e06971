import icesql
import pytest


@pytest.fixture
def warehouse(tmp_path):
    return tmp_path / "warehouse"


@pytest.fixture
def db(warehouse):
    with icesql.connect(warehouse) as db:
        db.sql("CREATE TABLE t (id BIGINT NOT NULL, name STRING); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
        yield db
