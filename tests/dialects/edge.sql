SELECT id, i, n, b, CAST(d AS DOUBLE) AS d, CAST(d AS FLOAT) AS f, CAST(m AS DECIMAL(10, 3)) AS m, s, t, num, CAST(dt AS DATE) AS dt,
  CAST(ts AS TIMESTAMP) AS ts, CAST(ts AS TIMESTAMP_NTZ) AS ntz, ts AS tx, a, a2, sa, mp, st, j, CAST(s AS BINARY) AS bin, flag, g
FROM VALUES
  (0, 0, 0, 0L, '0', '0', '', '', '0', '1970-01-01', '1970-01-01 00:00:00', array(1, 2, 3), array(3, 4), array('a', 'b'), map('a', 1), named_struct('x', 1, 'y', 'p'), '{"a": 1, "b": {"c": "x"}}', true, 'p'),
  (1, 1, 1, 1L, '1.5', '1.5', 'abc', 'b', '12', '2024-02-29', '2024-02-29 23:59:59.999999', array(), array(1), array(), map('a', 1, 'b', 2), named_struct('x', NULL, 'y', 'q'), '{"a": null}', false, 'p'),
  (2, -1, -1, -1L, '-2.5', '-2.5', ' a b ', ' ', ' 7 ', '2023-12-31', '2024-03-10 02:30:00', array(NULL), array(NULL, 1), array('b', NULL, 'a'), map('k', NULL), named_struct('x', 2, 'y', NULL), '[1, 2, {"a": 3}]', NULL, 'q'),
  (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
  (4, 2147483647, 2, 9223372036854775807L, 'NaN', '9999999.999', 'héllo wörld', 'ö', '1.5', '2025-01-31', '2024-11-03 01:30:00', array(3, NULL, 1, 3), array(3, 3), array('é', 'e', 'É'), map('b', 5), named_struct('x', 1, 'y', 'p'), '{"a": "1", "b": [1, 2]}', true, 'q'),
  (5, -2147483648, -2, -9223372036854775808L, 'Infinity', '-9999999.999', 'a,b,,c', ',', '-3', '1969-12-31', '1969-12-31 23:59:59.5', array(5, 4), NULL, array(''), map('a', 0, 'c', -1), named_struct('x', -1, 'y', ''), 'not json', false, 'r'),
  (6, 7, 3, 10000000000L, '-Infinity', '0.005', '日本語😀', '本', '1e3', '2000-01-01', '2000-01-01 12:00:00', array(1, 1), array(), array('x'), map('z', 26), NULL, '{"a": 1.5, "b": true}', true, 'r'),
  (7, -7, 5, -255L, '-0.0', '-0.005', 'ABC def', NULL, 'x', '2021-01-03', '2021-01-03 00:00:00.001', array(-1, 0), array(0, -1), NULL, NULL, named_struct('x', 0, 'y', 'z'), '{}', true, 'p'),
  (8, 100, 10, 255L, '2.5', '123.456', 'aaa', 'aa', 'true', '1999-12-31', '2025-06-15 13:14:15', array(2), array(2), array('a', 'a'), map('a', 2), named_struct('x', 9, 'y', 'a"b'), '{"a": {"x": [10, 20]}}', false, NULL),
  (9, 3, NULL, 1700000000L, '0.1', '2.25', 'a%b_c\\d', '%', '', '2025-03-30', '2025-12-28 18:00:00', array(9, 8, 7, 6), array(6, NULL), array('c', 'b', 'a'), map('b', 1, 'a', 2), named_struct('x', 3, 'y', 'p'), '"text"', true, 'q'),
  (10, NULL, 4, 3L, '1e30', '-0.5', 'Hello-World 42', 'o', '2147483648', NULL, '2038-01-19 03:14:08', NULL, array(1), array('1', '2'), map('1', 1), named_struct('x', 1, 'y', 'a'), '{"a": "é\\n", "a b": 2}', false, 'r'),
  (11, 12, -3, NULL, '123456.789', '100', NULL, 'x', '0.5', '2016-07-31', NULL, array(0), array(0, 0), array(NULL), map('q', 7), named_struct('x', 4, 'y', 'b'), '', true, 'p')
AS v(id, i, n, b, d, m, s, t, num, dt, ts, a, a2, sa, mp, st, j, flag, g)
