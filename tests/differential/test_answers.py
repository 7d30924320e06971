"""Tests of how answers are compared and judged."""

import unittest
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from . import datatypes as t
from .answers import Answer, Row, canonical, parse_row, same
from .cases import Case
from .oracles import Judge, Outcome
from .schema import Settings
from .tree import Items, Query, Role, Sql


def query(*positions: int, total: bool = False, type_: t.Type = t.INT) -> Query:
    select = Sql("SELECT {0}", (Items((Sql("a", type=t.INT), Sql("b", type=type_))),), role=Role.SELECT)
    keys = Items(tuple(Sql(str(position), role=Role.POSITION) for position in positions))
    return Query((Items(()), select, keys), total)


def answer(*rows: Row) -> Answer:
    return Answer(tuple(tuple(map(canonical, row)) for row in rows))


class Comparison(unittest.TestCase):
    def test_copies_count(self) -> None:
        self.assertTrue(same(query(), answer((1, 1), (2, 2)), answer((2, 2), (1, 1))))
        self.assertFalse(same(query(), answer((1, 1), (1, 1), (2, 2)), answer((1, 1), (2, 2), (2, 2))))

    def test_order_matters_as_far_as_the_keys_fix_it(self) -> None:
        rows = answer((1, 1), (1, 2), (2, 0))
        peers_swapped = answer((1, 2), (1, 1), (2, 0))
        self.assertTrue(same(query(1), rows, peers_swapped))
        self.assertFalse(same(query(1, total=True), rows, peers_swapped))
        self.assertFalse(same(query(1), rows, answer((2, 0), (1, 1), (1, 2))))

    def test_a_float_equals_its_shortest_digits(self) -> None:
        self.assertTrue(same(query(), answer((1, 40100.0625)), answer((1, 40100.062))))
        self.assertFalse(same(query(), answer((1, 40100.0625)), answer((1, 40100.066))))

    def test_only_approximate_statements_have_a_tolerance(self) -> None:
        first, second = answer((1, 0.1 + 0.2)), answer((1, 0.3))
        self.assertFalse(same(query(), first, second))
        self.assertTrue(same(query(type_=t.APPROXIMATE), first, second))
        self.assertFalse(same(query(type_=t.APPROXIMATE), first, answer((1, 0.3001))))
        self.assertFalse(same(query(type_=t.APPROXIMATE), answer((2**60, 0.3)), answer((2**60 + 1, 0.3))))

    def test_both_engines_values_have_one_form(self) -> None:
        printed = (
            '{"a":"2024-03-31T01:00:00.25Z","b":2.50,"c":"NaN","d":[true,null],"e":{"k":-0.0},"f":"00ff","g":"-inf"}'
        )
        instant = datetime(2024, 3, 31, 3, 0, 0, 250000, ZoneInfo("Europe/Oslo"))
        fetched = (instant, Decimal("2.5"), float("nan"), [True, None], {"k": 0.0}, b"\x00\xff", float("-inf"))
        self.assertEqual((parse_row(printed),), answer(fetched).rows)

    def test_values_of_other_types_differ(self) -> None:
        for first, second in ((True, 1), ("1", 1), (None, ""), ("2024-03-31T01:00:00", "2024-03-31T01:00:00Z")):
            self.assertNotEqual(canonical(first), canonical(second))


@dataclass
class Engine:
    optimized: Answer
    plain: Answer

    def run(self, case: Case, *, rewrites: bool = True, optimizer: bool = True) -> Answer:
        return self.optimized if rewrites and optimizer else self.plain


class Judgement(unittest.TestCase):
    def test_outcomes(self) -> None:
        one, two = answer((1, 1)), answer((2, 2))
        refusal, bug = Answer(error="unknown column a"), Answer(error="Internal error: no input")
        for icesql, duckdb, outcome in (
            ((one, one), (one, one), Outcome.RIGHT),
            ((two, two), (one, one), Outcome.WRONG),
            ((one, two), (one, one), Outcome.WRONG),
            ((two, one), (one, two), Outcome.WRONG),
            ((two, one), (refusal, refusal), Outcome.WRONG),
            ((two, two), (one, two), Outcome.DUCKDB_INCONSISTENT),
            ((two, two), (refusal, refusal), Outcome.DUCKDB_FAILED),
            ((refusal, refusal), (one, one), Outcome.REFUSED),
            ((bug, one), (refusal, refusal), Outcome.INTERNAL_ERROR),
        ):
            with self.subTest(icesql=icesql, duckdb=duckdb):
                judge = Judge(Engine(*icesql), Engine(*duckdb), "all")
                self.assertIs(judge.verdict(Case((), Settings(), query()), duckdb[0]).outcome, outcome)
