"""Frames and streams, in and out."""

import datetime
import decimal
import uuid

import icesql
import pandas
import polars
import pyarrow
import pytest

FRESH = {"id": [2, 3], "name": ["B", None]}
UTC = datetime.timezone.utc
VALUES = [
    True,
    -(2**63),
    1.5,
    decimal.Decimal("-12345678901234567890.123"),
    "it's $x ? \0 é",
    b"\0\xff",
    datetime.date(1, 1, 1),
    datetime.time(23, 59, 59, 999999),
    datetime.datetime(2026, 3, 29, 2, 30, 0, 1),
    datetime.datetime(2026, 3, 29, 2, 30, tzinfo=datetime.timezone(datetime.timedelta(hours=5))),
    [1, None],
    {"x": 1, "y": ["a"]},
]


@pytest.mark.parametrize(
    "make",
    [pandas.DataFrame, polars.DataFrame, pyarrow.table, pyarrow.record_batch, lambda it: pyarrow.table(it).to_reader()],
)
def test_any_frame_is_merged(db, make):
    db.register("fresh", make(FRESH))
    merged = db.sql(
        "MERGE INTO t USING fresh ON t.id = fresh.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    assert merged.rowcount == 2
    assert db.sql("SELECT * FROM t ORDER BY id").fetchall() == [(1, "a"), (2, "B"), (3, None)]


def test_a_result_is_any_frame(db):
    result = db.sql("SELECT * FROM t WHERE id >= $low ORDER BY id", {"low": 2})
    expected = {"id": [2], "name": ["b"]}
    assert result.to_polars().to_dict(as_series=False) == expected
    assert result.to_pandas().to_dict("list") == expected
    assert result.to_arrow().to_pydict() == pyarrow.table(result).to_pydict() == expected
    assert polars.DataFrame(db.sql("SELECT * FROM t WHERE false")).columns == ["id", "name"]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_value_comes_back(db, value):
    assert db.sql("SELECT ?", [value]).fetchall() == [(value,)]
    db.sql("CREATE TABLE bound AS SELECT $v AS v", {"v": value})
    for number, make in enumerate([pyarrow.table, polars.DataFrame, pandas.DataFrame]):
        db.register("frame", make({"v": [value]}))
        db.sql(f"CREATE TABLE made{number} AS SELECT * FROM frame; INSERT INTO bound SELECT * FROM made{number}")
    assert db.sql("SELECT * FROM bound").fetchall() == [(value,)] * 4


def test_what_arrow_has_no_plain_type_for(db):
    key = uuid.UUID(int=7)
    db.sql("CREATE TABLE u (id UUID, v VARIANT) TBLPROPERTIES ('format-version' = '3')")
    db.sql("""INSERT INTO u SELECT ?, parse_json('{"a":[1]}')""", [key])
    assert db.sql("SELECT * FROM u WHERE id = ?", [key]).fetchall() == [(key, '{"a":[1]}')]


def test_categories_and_named_indexes(db):
    frame = pandas.DataFrame({"id": [5, 6], "name": pandas.Categorical(["x", None])}).set_index("id")
    db.register("by_pandas", frame)
    db.register(
        "by_polars", polars.DataFrame({"id": [7], "name": ["y"]}, {"id": polars.UInt8, "name": polars.Categorical})
    )
    db.sql("CREATE TABLE u AS SELECT id, name FROM by_pandas; INSERT INTO u SELECT * FROM by_polars")
    assert db.sql("SELECT * FROM u ORDER BY id").fetchall() == [(5, "x"), (6, None), (7, "y")]


def test_pandas_keeps_large_integers_beside_nulls(db):
    frame = db.sql("SELECT * FROM (VALUES (9007199254740993), (NULL)) v(n)").to_pandas()
    assert frame["n"][0] == 9007199254740993 and frame["n"].isna().tolist() == [False, True]


def test_data_crosses_without_a_copy(db):
    given = pyarrow.table({"n": range(1000), "s": ["text"] * 1000})
    db.register("given", given)
    got = db.sql("SELECT n, s FROM given").to_arrow()
    for name in "ns":
        assert got[name].chunk(0).buffers()[-1].address == given[name].chunk(0).buffers()[-1].address


def test_a_result_streams(db):
    result = db.sql("SELECT * FROM range(1000000000000)")
    assert next(iter(result)) == (0,)
    with pytest.raises(icesql.InterfaceError, match="streamed"):
        result.to_arrow()


def test_a_stream_is_read_once_and_whole(db):
    def batches(fails):
        yield from (pyarrow.record_batch({"id": [n], "name": ["s"]}) for n in range(10, 13))
        if fails:
            raise OSError("the source broke")

    schema = pyarrow.schema({"id": pyarrow.int64(), "name": pyarrow.string()})
    db.register("s", pyarrow.RecordBatchReader.from_batches(schema, batches(True)), stream=True)
    with pytest.raises(icesql.Error, match="the source broke"):
        db.sql("INSERT INTO t SELECT * FROM s")
    db.register("s", pyarrow.RecordBatchReader.from_batches(schema, batches(False)), stream=True)
    assert db.sql("INSERT INTO t SELECT * FROM s").rowcount == 3
    with pytest.raises(icesql.Error, match="once"):
        db.sql("INSERT INTO t SELECT * FROM s")
    assert db.sql("SELECT count(*) FROM t").fetchall() == [(5,)]


def test_a_result_can_be_registered(db, tmp_path):
    other = icesql.connect(tmp_path / "other")
    other.register("t", db.sql("SELECT * FROM t"), stream=True)
    assert other.sql("CREATE TABLE copy AS SELECT * FROM t; SELECT count(*) FROM copy").fetchall() == [(2,)]


def test_what_is_no_frame_is_refused(db):
    with pytest.raises(icesql.ProgrammingError, match="collect it first"):
        db.register("lazy", polars.DataFrame(FRESH).lazy())
    with pytest.raises(icesql.DataError):
        db.register("mixed", pandas.DataFrame({"v": [1, "a"]}))
    db.register("gone", pyarrow.table(FRESH))
    db.unregister("gone")
    with pytest.raises(icesql.NotFoundError):
        db.sql("SELECT * FROM gone")


def test_a_frame_takes_no_rows_that_were_meant_for_a_table(db):
    db.register("t", pandas.DataFrame(FRESH))
    with pytest.raises(icesql.ProgrammingError, match="write its namespace too"):
        db.sql("INSERT INTO t SELECT * FROM t")
    db.sql("INSERT INTO default.t SELECT * FROM t")
    assert db.sql("SELECT count(*) FROM default.t").fetchall() == [(4,)]


def test_odd_columns(db):
    db.register("nulls", polars.DataFrame({"id": [3], "name": [None]}))
    assert db.sql("INSERT INTO t SELECT * FROM nulls").rowcount == 1
    for frame in [pandas.DataFrame(FRESH).set_index("id", **how) for how in [{"append": True}, {"drop": False}]]:
        db.register("indexed", frame)
        assert sorted(db.sql("FROM indexed").schema.names) == ["id", "name"]
    for odd in [pandas.DataFrame({"p": pandas.period_range("2024-01", periods=2, freq="M")}), pandas.Series([1])]:
        with pytest.raises(icesql.DataError):
            db.register("odd", odd)
