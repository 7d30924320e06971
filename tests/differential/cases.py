"""A case is a statement with its tables and settings. A seed, two numbers and the choice of forms determine it."""

from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Literal

from . import changes, queries
from .schema import Database, Settings, random_database, random_settings
from .scope import Generator
from .tree import Dialect, Node, Role, Sql, role

Forms = Literal["all", "basic"]
"""`basic` leaves out the function library and forms such as UNNEST in FROM, lambdas, PIVOT and UPDATE ... FROM."""

STATEMENTS_PER_DATABASE = 200
STATEMENTS_PER_SETTINGS = 40


@dataclass(frozen=True)
class Case:
    database: Database
    settings: Settings
    statement: Node

    @property
    def changed_table(self) -> str | None:
        return self.statement.children[0].render(Dialect.ICESQL) if role(self.statement) is Role.CHANGE else None

    def script(self) -> str:
        """What to pipe to icesql to run the case."""
        statements = ["ATTACH 'memory:' AS scratch", "CREATE NAMESPACE scratch.test", "USE scratch.test"]
        statements += [statement for table in self.database for statement in table.icesql_setup()]
        statements += [*self.settings.statements(), self.statement.render(Dialect.ICESQL)]
        if self.changed_table:
            statements.append(f"SELECT * FROM {self.changed_table}")
        flags = f"-- with {' '.join(self.settings.flags())}\n" if self.settings.flags() else ""
        return flags + "".join(f"{statement};\n" for statement in statements)


@lru_cache(maxsize=16)
def _database(seed: int, index: int, extended: bool) -> Database:
    return random_database(Random(f"database {seed} {index}"), extended=extended)


def generate(seed: int, number: int, attempt: int = 0, forms: Forms = "all") -> Case:
    extended = forms == "all"
    database = _database(seed, number // STATEMENTS_PER_DATABASE, extended)
    settings = random_settings(Random(f"settings {seed} {number // STATEMENTS_PER_SETTINGS}"))
    rng = Random(f"statement {seed} {number} {attempt}")
    g = Generator(rng, database, queries.subquery, tables_left=rng.choice((1, 2, 2, 3, 3, 4, 4, 6)), extended=extended)
    form = g.weighted((90, queries.statement), (9, changes.statement), (1, _fallible))
    return Case(database, settings, form(g))


def _fallible(g: Generator) -> Node:
    """Arithmetic at the ends of a type's range, on every row, so that no plan can avoid an overflow."""
    width, bits = g.choose((("INT", 31), ("BIGINT", 63)))
    extreme = g.choose((2**bits - 1, 2**bits - 4, -(2**bits), 3 - 2**bits, 2 ** (bits - 3)))
    table = Sql(g.choose(g.database).name, role=Role.TABLE)
    value = f"CASE WHEN id % 2 = 0 THEN CAST('{extreme}' AS {width}) ELSE CAST(id AS {width}) END"
    rows = f"(SELECT {value} AS a, CAST(k AS {width}) AS b FROM {{0}}) AS r"
    if g.chance(0.25):
        # Terms of one sign overflow in any order or in none.
        text = f"SELECT CAST(sum(a) AS BIGINT) FROM {rows} WHERE a {g.choose('<>')} 0"
    else:
        result = g.choose(
            ("a + b", "a - b", "a * b", "a / b", "- a", "abs(a)", "CAST(a AS INT)", "CAST(a AS DECIMAL(12, 2))")
        )
        text = f"SELECT {result} FROM {rows}"
    return Sql(text, (table,), role=Role.FALLIBLE)
