"""Tests of the shrinker, against made-up faults."""

import unittest
from dataclasses import replace

from .cases import Case, generate
from .schema import Settings
from .shrinker import shrink
from .tree import Dialect, Query, walk


def text(case: Case) -> str:
    return case.statement.render(Dialect.ICESQL)


def long_case(word: str) -> Case:
    cases = (generate(1, number) for number in range(5000))
    return next(case for case in cases if word in text(case) and 600 < len(text(case)) < 1200)


class Shrinking(unittest.TestCase):
    def test_a_statement_keeps_only_what_the_fault_needs(self) -> None:
        small = shrink(long_case("FULL JOIN"), lambda case: "FULL JOIN" in text(case), seconds=60)
        self.assertIn("FULL JOIN", text(small))
        self.assertLess(len(text(small)), 200)
        self.assertEqual(small.settings, Settings())

    def test_tables_and_settings_keep_only_what_the_fault_needs(self) -> None:
        def fails(case: Case) -> bool:
            ids = [row.values[0] for table in case.database if table.name == "t0" for row in table.rows]
            return "FROM t0" in text(case) and "3" in ids and case.settings.batch_size == 2

        small = shrink(replace(long_case("FROM t0"), settings=Settings("Europe/Oslo", 2, 4, "0")), fails, seconds=60)
        self.assertEqual(small.settings, Settings(batch_size=2))
        (table,) = small.database
        self.assertEqual([row.values for row in table.rows], [("3",)])
        self.assertEqual((table.partitioning, table.sort_order, table.properties), ((), (), ()))

    def test_no_candidate_has_a_limit_without_a_total_order(self) -> None:
        limited: list[Query] = []

        def record(case: Case) -> bool:
            limited.extend(node for node in walk(case.statement) if isinstance(node, Query) and node.limit)
            return "LIMIT" in text(case)

        shrink(long_case("LIMIT"), record, seconds=60)
        self.assertEqual({query.total_order for query in limited}, {True})

    def test_each_extended_form_shrinks(self) -> None:
        for word in ("UNNEST(", "LATERAL VIEW", " -> ", " PIVOT", "UNPIVOT", "ASOF", "TABLESAMPLE", "rec.*", "BY ALL"):
            with self.subTest(word):
                small = shrink(long_case(word), lambda case, word=word: word in text(case), seconds=60)
                self.assertLess(len(text(small)), 400)

    def test_no_candidate_lets_the_right_rows_of_an_asof_join_tie(self) -> None:
        def record(case: Case) -> bool:
            if "GROUP BY g0, g1" in text(case) and "ASOF" in text(case):
                self.assertRegex(text(case), r"(ON|AND) \(r\d+\.\w+ (=|IS NOT DISTINCT FROM) r\d+\.g1\)")
                return True
            return False

        shrink(long_case("GROUP BY g0, g1"), record, seconds=60)
