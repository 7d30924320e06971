"""Tests of what the generator draws."""

import re
import unittest
from functools import cache

from .cases import Forms, generate
from .tree import Dialect, Items, Query, Role, Sql, walk, width

EXTENDED = (
    r"JOIN UNNEST\(",
    "WITH ORDINALITY",
    "LATERAL VIEW OUTER posexplode",
    r"\w\.\*",
    " -> ",
    " PIVOT ",
    " UNPIVOT ",
    "ASOF LEFT JOIN",
    "TABLESAMPLE",
    r" AS (a\d+), .*\b\1\b",
    r"\(\(r\d+\.\w+, r\d+\.\w+\) NOT IN \(SELECT",
    "ORDER BY ALL",
    "FETCH FIRST",
    r"INTERVAL '[^']*' \* ",
    " ESCAPE ",
    "WITH ROLLUP",
    r"^DELETE FROM \w+ AS \w+ USING",
    r"^UPDATE .* FROM \w+ AS \w+ WHERE r\d+\.\w+ = r\d+\.id",
    r"\(year\(r\d+\.\w+\) = 20",
    r"count_if\(",
)


@cache
def statements(forms: Forms) -> list[str]:
    return [generate(200, number, forms=forms).statement.render(Dialect.ICESQL) for number in range(3000)]


class Generating(unittest.TestCase):
    def test_only_all_forms_has_the_extended_ones(self) -> None:
        for pattern in EXTENDED:
            with self.subTest(pattern):
                self.assertTrue(any(re.search(pattern, text) for text in statements("all")))
                self.assertFalse(any(re.search(pattern, text) for text in statements("basic")))

    def test_grouping_sets_do_not_have_both_a_struct_and_its_field(self) -> None:
        # The first of these drew `ROLLUP (r4.wide, r4.rec.k, r4.rec)`.
        for number in (445, 2824, 5565):
            for node in walk(generate(200, number, forms="basic").statement):
                if isinstance(node, Sql) and node.template.startswith(("ROLLUP", "CUBE")):
                    keys = [key.render(Dialect.ICESQL) for key in node.children[0].children]
                    self.assertFalse([key for key in keys for other in keys if f"{other}." in key])

    def test_a_total_order_covers_both_fields_of_a_struct(self) -> None:
        items = Items((Sql("id"), Sql("{0}.*", (Sql("rec"),), role=Role.STRUCT_FIELDS)))
        query = Query((Items(()), Sql("SELECT {0}", (items,), role=Role.SELECT), Items(())), total_order=True)
        self.assertEqual(width(query), 3)
        self.assertEqual(query.render(Dialect.ICESQL), "SELECT id, rec.* ORDER BY 1, 2, 3")
