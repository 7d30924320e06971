CREATE TABLE facts PARTITIONED BY (bucket(6, id)) AS
  SELECT value AS id, CASE WHEN value % 11 > 0 THEN value % 7 END AS k, 'a longer piece of text ' || value AS text,
    CAST(value / 4.0 AS DECIMAL(9, 2)) AS amount, named_struct('n', value % 3) AS nested, [value, value + 1] AS list,
    TIMESTAMPTZ '2024-03-01 00:00:00Z' + later AS at
  FROM (SELECT value, CAST(value || ' hours' AS INTERVAL) AS later FROM range(600));
CREATE TABLE dims PARTITIONED BY (k) AS SELECT value AS k, 'dim ' || value AS name FROM range(3, 10);
CREATE TABLE nothing (k BIGINT);

-- Scans, each split once.
SELECT count(*), count(k), sum(id), sum(amount), max(text) FROM facts WHERE id % 2 = 0;
SELECT count(*) FROM (SELECT DISTINCT _file, _pos FROM facts);
SELECT * FROM facts WHERE id IN (5, 77) OR text LIKE '%599' ORDER BY id;
SELECT count(*) FROM (SELECT id FROM facts LIMIT 17);
SELECT count(*) FROM (SELECT id FROM facts WHERE id % 3 = 0 LIMIT 17 OFFSET 190);
SELECT * FROM nothing;

-- A default of 17 digits.
CREATE TABLE defaults TBLPROPERTIES ('format-version' = '3') AS SELECT 1 AS id;
ALTER TABLE defaults ADD COLUMN x DOUBLE DEFAULT 0.21291890726713458;
SELECT id, 'is ' || x FROM defaults;

-- Order across stages.
SELECT id, text FROM facts ORDER BY k NULLS FIRST, id DESC LIMIT 7 OFFSET 2;
SELECT k, count(*) FROM (SELECT * FROM facts ORDER BY id DESC LIMIT 50) GROUP BY k ORDER BY k;
SELECT k, count(*) FROM (SELECT * FROM facts ORDER BY k, id LIMIT 200) GROUP BY k ORDER BY k;
SELECT k, array_agg(id ORDER BY id DESC)[1:3], first_value(text ORDER BY id), median(id), count(DISTINCT nested['n']) FROM facts GROUP BY k ORDER BY k;
SELECT k, nested['n'] AS n, sum(id) FROM facts GROUP BY ROLLUP (k, nested['n']) ORDER BY 1, 2, 3;
SELECT DISTINCT ON (k) k, id FROM facts ORDER BY k, id DESC;
SELECT sum(id * place), sum(previous) FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY id) AS place, lag(id) OVER (ORDER BY id) AS previous FROM facts);
SELECT id, rank() OVER (PARTITION BY k ORDER BY id DESC) FROM facts WHERE k = 2 AND id < 40 ORDER BY id;

-- What DataFusion's encoding of a plan would drop.
SELECT sum(id * previous) FROM (SELECT id, lag(k) IGNORE NULLS OVER (PARTITION BY id % 2 ORDER BY id) AS previous FROM facts);
SELECT sum(running) FROM (SELECT sum(id) FILTER (WHERE id % 2 = 0) OVER (PARTITION BY k ORDER BY id) AS running FROM facts);
SELECT sum(id * a), sum(id * b) FROM (SELECT id, lag(id) OVER (PARTITION BY k ORDER BY id) AS a, lag(id) OVER (PARTITION BY k ORDER BY id DESC) AS b FROM facts);
SELECT count(*) FROM (SELECT id FROM facts WHERE id % 2 = 0 LIMIT 4294967297);
SELECT count(*) FROM (SELECT id FROM facts WHERE id % 2 = 0 OFFSET 4294967297) few JOIN facts USING (id);

-- Every kind of join, with the small table on either side.
SELECT name, count(*) FROM facts JOIN dims USING (k) GROUP BY name ORDER BY name;
SELECT name, count(id) FROM dims LEFT JOIN facts USING (k) GROUP BY name ORDER BY name;
SELECT name, count(id) FROM facts LEFT JOIN dims USING (k) GROUP BY name ORDER BY name;
SELECT count(*), count(id), count(name) FROM dims FULL JOIN facts ON dims.k = facts.k + 1;
SELECT count(*), count(id), count(name) FROM dims FULL JOIN facts ON dims.k < facts.k;
SELECT name, count(id) FROM dims LEFT JOIN facts ON dims.k < facts.k GROUP BY name ORDER BY name;
SELECT name FROM dims WHERE EXISTS (SELECT 1 FROM facts WHERE facts.k = dims.k) ORDER BY name;
SELECT name FROM dims WHERE NOT EXISTS (SELECT 1 FROM facts WHERE facts.k > dims.k) ORDER BY name;
SELECT name FROM dims WHERE k = 9 OR k IN (SELECT k FROM facts) ORDER BY name;
SELECT count(*) FROM dims WHERE k NOT IN (SELECT k FROM facts);
SELECT name FROM dims WHERE k NOT IN (SELECT k FROM facts WHERE k IS NOT NULL) ORDER BY name;
SELECT count(*), sum(id) FROM facts CROSS JOIN dims;
SELECT count(*) FROM facts LEFT JOIN nothing USING (k);
SELECT count(*) FROM (SELECT id FROM facts LIMIT 5) few JOIN facts USING (id);
SELECT sum(n * b) FROM (SELECT b.id AS b, count(*) AS n FROM facts a JOIN facts b ON a.id = b.id JOIN dims ON a.k = dims.k GROUP BY b.id);

-- Unions and subqueries.
SELECT count(*), sum(k) FROM (SELECT k FROM facts UNION ALL SELECT max(k) FROM dims UNION ALL SELECT 1 UNION ALL SELECT k FROM nothing);
SELECT k, sum(n) FROM (SELECT k, count(*) AS n FROM facts GROUP BY k UNION ALL SELECT k, count(*) FROM dims GROUP BY k) GROUP BY k ORDER BY k;
SELECT count(*) FROM (SELECT id FROM facts WHERE k = 1 UNION ALL SELECT value FROM range(5));
SELECT k FROM facts EXCEPT SELECT k FROM dims ORDER BY k;
SELECT count(*) FROM facts WHERE id > (SELECT avg(id) FROM facts WHERE k > (SELECT min(k + 0) FROM dims));
SELECT k, (SELECT count(*) FROM facts WHERE facts.k = dims.k) FROM dims ORDER BY k;
WITH RECURSIVE up AS (SELECT k FROM dims WHERE k = 6 UNION ALL SELECT dims.k FROM up JOIN dims ON dims.k = up.k + 1) SELECT k FROM up ORDER BY k;

-- What only the client can read, joined to what the cluster reads.
SELECT name, count(*) FROM facts JOIN 'names.csv' USING (k) GROUP BY name ORDER BY name;
SELECT name, n FROM 'names.csv' FULL JOIN (SELECT k, count(*) AS n FROM facts GROUP BY k) USING (k) ORDER BY name, n;
SELECT sum(record_count) FROM (SELECT DISTINCT _file FROM facts) JOIN facts.files ON _file = file_path;

-- Functions and settings.
SELECT id, parse_json('{"a": ' || id || '}') AS v, variant_get(parse_json('[' || id || ']'), '$[0]', 'int') AS first FROM facts WHERE id < 3 ORDER BY id;
SELECT json_get_int('{"a": ' || id || '}', 'a'), array_length(list), unnest(list) AS item FROM facts WHERE id < 3 ORDER BY id, item;
SELECT id, system.bucket(4, id), system.days(at) FROM facts WHERE id < 5 ORDER BY id;
SET datafusion.execution.time_zone = 'America/New_York';
SELECT at, to_timestamp(id), CAST('2024-03-0' || (id + 1) AS TIMESTAMPTZ), date_trunc('day', at) FROM facts WHERE id < 2 ORDER BY id;
