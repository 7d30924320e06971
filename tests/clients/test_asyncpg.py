"""asyncpg, which leaves the types of parameters to the server and takes every value in binary."""

import asyncio
import json
from datetime import date
from decimal import Decimal

import asyncpg
import pytest
import samples


@pytest.fixture
def run(server, schema):
    async def connected(work):
        db = await asyncpg.connect(server.uri(), server_settings={"search_path": schema})
        try:
            await work(db)
        finally:
            await db.close()

    return lambda work: asyncio.run(connected(work))


@pytest.mark.parametrize("kind", [*samples.SCALARS, *samples.ARRAYS, *samples.JSON])
def test_values_come_back(run, kind):
    values = [*{**samples.SCALARS, **samples.ARRAYS, **samples.JSON}[kind], None]

    async def work(db):
        await db.set_type_codec("json", encoder=json.dumps, decoder=json.loads, schema="pg_catalog")
        await db.execute(samples.create(kind))
        await db.executemany("INSERT INTO t VALUES ($1, $2)", list(enumerate(values)))
        assert [row["v"] for row in await db.fetch("SELECT v FROM t ORDER BY id")] == values

    run(work)


def test_parameters_take_their_types_from_the_statement(run, trips):
    async def work(db):
        query = await db.prepare("SELECT zone FROM trips WHERE id = $1 AND day < $2 AND fare > $3 LIMIT $4")
        assert [it.name for it in query.get_parameters()] == ["int8", "date", "numeric", "int8"]
        assert await query.fetchval(1, date(2027, 1, 1), Decimal("9.499"), 5) == "Soho"
        assert await db.fetchval("SELECT count(*) FROM trips WHERE id = ANY($1)", [1, 3, 9]) == 2
        assert await db.fetchval("SELECT count(*) FROM trips WHERE id = ANY($1::int[])", [1]) == 1
        assert await db.fetchval("SELECT $1::int + $2", 1, 2) == 3
        assert await db.execute("UPDATE trips SET fare = $1 WHERE zone = $2", Decimal(1), "JFK") == "UPDATE 1"

    run(work)


def test_a_portal_is_read_in_pieces_beside_other_statements(run):
    async def work(db):
        async with db.transaction():
            cursor = await db.cursor("SELECT * FROM generate_series(1, 1000000000000)")
            assert [row[0] for row in await cursor.fetch(2)] == [1, 2]
            assert await db.fetchval("SELECT 7") == 7
            assert [row[0] for row in await cursor.fetch(1)] == [3]

    run(work)


def test_a_cached_statement_follows_its_table(run, trips):
    async def work(db):
        assert len(await db.fetchrow("SELECT * FROM trips")) == 4
        await db.execute("ALTER TABLE trips DROP COLUMN zone")
        assert list((await db.fetchrow("SELECT * FROM trips")).keys()) == ["id", "fare", "day"]

    run(work)


def test_a_timeout_cancels_and_copy_loads(run, trips):
    async def work(db):
        with pytest.raises(asyncio.TimeoutError):
            await db.fetch("SELECT max(value % 7) FROM generate_series(1, 1000000000000)", timeout=0.3)
        assert await db.copy_records_to_table("trips", records=[(4, "x", Decimal(2), None)]) == "COPY 1"

    run(work)


def test_a_pool(server, trips):
    async def work():
        async with asyncpg.create_pool(server.uri(), min_size=1, max_size=4) as pool:
            lookups = [pool.fetchval(f"SELECT id FROM {trips} WHERE id = $1", at % 3 + 1) for at in range(12)]
            assert await asyncio.gather(*lookups) == [1, 2, 3] * 4

    asyncio.run(work())
