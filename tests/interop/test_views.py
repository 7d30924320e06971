"""A view gives the same rows in the engine that stored it and in icesql. Needs the lab's servers."""

import unittest
from pathlib import Path

import labkit
from engines import Icesql, comparable, fresh_namespace, spark

EDGE = (Path(__file__).resolve().parents[1] / "dialects/edge.sql").read_text()

TRINOS = """
n + 1; n * 2; n / 2; i % 7; m + n; m * m; m % 2; d + 1; d / n; CAST(f * f AS DOUBLE); -m; abs(n); mod(n, 2)
ceil(d); floor(m); ceil(n); round(m, 1); round(m); round(n, -1); sqrt(d); exp(n)
n = 1; m > 1; d > 1; d <> d; d = d; d < m; f > 1; s < t; dt < DATE '2021-01-01'; ntz > dt; n IN (1, NULL); n BETWEEN 0 AND 3
d BETWEEN 0 AND 1e308 * 10; d IN (0, 1.5); d IS DISTINCT FROM d; a IS DISTINCT FROM a2; a IN (a2)
CASE WHEN flag THEN n ELSE m END; CASE n WHEN 1 THEN s END; CASE d WHEN d THEN 1 END; coalesce(n, m); CAST(coalesce(f, n) AS DOUBLE); nullif(n, 1); if(flag, s)
s || t; concat(s, t, 'x'); upper(s); lower(s); length(s); reverse(s); substr(s, n); substr(s, n, 2); substring(s FROM 2 FOR n)
strpos(s, t); starts_with(s, t); split(s, ','); lpad(s, 6, 'xy'); rpad(s, 2, 'x'); s LIKE 'a%'; s LIKE '%\\%'; s LIKE 'a!%%' ESCAPE '!'
trim(s); ltrim(s); rtrim(s); replace(s, 'a', 'x'); replace(s, 'a'); split_part(s, ',', 2); position('b' IN s)
regexp_like(s, '^a'); regexp_extract(s, '[b-d]+'); regexp_extract(s, '(a)(b)', 2); regexp_replace(s, '(a)', '$1$1'); regexp_replace(s, 'a')
greatest(n, 2); least(s, t); json_extract_scalar(j, '$.a'); json_array_length(j)
year(dt); quarter(ntz); week(dt); day_of_week(dt); day_of_year(dt); hour(ntz); second(ntz); extract(MONTH FROM dt); last_day_of_month(dt); date(ntz)
dt + INTERVAL '1' MONTH; ntz - INTERVAL '90' MINUTE; date_add('month', n, dt); date_add('hour', n, ntz); date_diff('day', dt, ntz)
date_trunc('month', dt); date_trunc('week', ntz); date_format(ntz, '%Y-%m-%d %H:%i:%s'); date_parse('2025/03/01', '%Y/%m/%d')
CAST(m AS INTEGER); CAST(n AS VARCHAR); CAST(m AS VARCHAR); CAST(m AS DOUBLE); CAST(m AS DECIMAL(12, 1)); TRY_CAST(trim(num) AS INTEGER); CAST(ntz AS DATE); CAST(dt AS VARCHAR)
element_at(a, 2); element_at(a, -1); element_at(mp, 'a'); cardinality(a); cardinality(mp); contains(a, 1); map_keys(mp); st.x; ARRAY[n, 1][2]
transform(a, x -> x * n); filter(a, x -> x > 1); any_match(a, x -> x = 1); all_match(a, x -> x > 0)
rank() OVER (ORDER BY n); rank() OVER (ORDER BY n DESC); rank() OVER (ORDER BY d); lag(s) OVER (ORDER BY id); ntile(3) OVER (ORDER BY id)
sum(n) OVER (PARTITION BY g); sum(m) OVER (ORDER BY id); avg(n) OVER (PARTITION BY g); count(*) OVER (PARTITION BY g); count_if(flag) OVER ()
max(d) OVER (PARTITION BY g); min(d) OVER (PARTITION BY g); max(s) OVER (); bool_or(flag) OVER (PARTITION BY g); max_by(s, m) OVER ()
"""


class Views(unittest.TestCase):
    def setUp(self):
        self.icesql, self.namespace = Icesql("rest"), fresh_namespace("rest")
        self.icesql.run(f"SET dialect = 'spark'; CREATE TABLE {self.namespace}.edge AS {EDGE}")

    def test_trinos_views_have_its_values_or_are_refused(self):
        trino, read = labkit.trino(), 0
        expressions = TRINOS.strip().replace("\n", ";").split(";")
        for number, expression in enumerate(expressions):
            with self.subTest(expression):
                view = f"{self.namespace}.v{number}"
                query = f"SELECT id, {expression} AS v FROM {self.namespace.split('.')[1]}.edge"
                # This Trino stores no Iceberg views, so icesql stores the text that it would.
                try:
                    self.icesql.run(f"SET dialect = 'trino'; CREATE VIEW {view} AS {query}")
                except AssertionError as error:
                    self.assertIn("not supported in Trino's dialect", str(error))
                    continue
                self.assertEqual(self.icesql.rows(f"SELECT * FROM {view}"), comparable(trino.execute(query).fetchall()))
                read += 1
        self.assertGreater(read, len(expressions) * 0.9)

    def test_sparks_views_both_ways(self):
        query = f"""SELECT id, n / 2 AS half, get(a, 0) AS item, substr(s, -2) AS tail, split(s, "\\\\s")[0] AS word, x
            FROM {self.namespace}.edge LATERAL VIEW OUTER explode(a2) exploded AS x"""
        spark.run(f"CREATE VIEW {self.namespace}.theirs AS {query}")
        self.icesql.run(f"SET dialect = 'spark'; CREATE VIEW {self.namespace}.first AS {query}")
        self.icesql.run(
            f"ALTER VIEW {self.namespace}.first RENAME TO ours; COMMENT ON VIEW {self.namespace}.ours IS 'a'"
        )
        wanted = spark.rows(query)
        self.assertEqual(self.icesql.rows(f"SELECT * FROM {self.namespace}.theirs"), wanted)
        self.assertEqual(spark.rows(f"SELECT * FROM {self.namespace}.ours"), wanted)
