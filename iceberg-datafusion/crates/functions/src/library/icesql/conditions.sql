-- `yes` where the condition is true, and otherwise `no`.
if | iff(condition: boolean, yes, no = NULL) AS CASE WHEN condition THEN yes ELSE no END;
-- The same as `IS NOT NULL` and `IS NULL`.
isnull(value) AS value IS NULL;
isnotnull(value) AS value IS NOT NULL;
-- Whether two values are equal or both NULL. It is also written `x <=> y`.
equal_null(x, y) AS x IS NOT DISTINCT FROM y;
-- NULL in place of 0, and 0 in place of NULL.
nullifzero(number: number) AS nullif(number, 0);
zeroifnull(number: number) AS coalesce(number, 0);
-- The result after the first `match` that equals the value, or else the last argument if it stands alone.
decode(value, match, result) AS if(equal_null(value, match), result);
decode(value, match, result, otherwise) AS if(equal_null(value, match), result, otherwise);
decode(value, match, result, match_2, result_2, more...) AS if(equal_null(value, match), result, decode(value, match_2, result_2, more));
-- The text at a position among the others, from 1.
elt(position: bigint, text: text, texts: text...) AS kernel.element(make_array(text, texts), position, 1, true);
-- Fails the statement with a message, if a row reaches it.
raise_error | error | fail(message: text) AS kernel.raise_error(message);
-- NULL where the condition is true. Otherwise it fails the statement.
assert_true(condition: boolean, message: text = 'the condition of assert_true does not hold') AS
    CASE WHEN condition THEN CAST(NULL AS BOOLEAN) ELSE raise_error(message) END;
-- The name of the value's type.
typeof(value) AS kernel.type_of(value);
