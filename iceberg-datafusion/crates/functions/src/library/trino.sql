-- Arithmetic whose result Trino gives the same type. Of decimals, that is all but the quotient.
"+" | "-" | "*" | "/" | "%" | mod(x: integer, y: integer) AS same(x, y);
"+" | "-" | "*" | "%" | mod(x: decimal, y: decimal) AS same(x, y);
"+" | "-" | "*" | "/"(x: real, y: real) AS same(x, y);
"+" | "-" | "*" | "/" | "%" | mod(x: double|double, y: double) AS same(x, y);
"+" | "-" | "*" | "/" | "%" | mod(x: double, y: double|double) AS same(x, y);
"+" | "-"(time: date|local, step: interval) AS same(time, step);
-- Comparisons of scalars. In Trino a NULL inside a list or a row makes one unknown, and NaN is above nothing.
"=" | "<>" | "<" | "<=" | ">" | ">="(x: decimal|integer|text|boolean|date|timestamp|time|binary, y: decimal|integer|text|boolean|date|timestamp|time|binary) AS same(x, y);
"=" | "<" | "<=" | ">" | ">="(x: double, y: double) AS CASE WHEN isnan(x) OR isnan(y) THEN kernel.unless_null(false, x, y) ELSE same(x, y) END;
"<>"(x: double, y: double) AS CASE WHEN isnan(x) OR isnan(y) THEN kernel.unless_null(true, x, y) ELSE x <> y END;
-- A position outside the list is an error.
"[]"(list: list, position: integer) AS kernel.element(list, position, 1, true);
"[]"(map: map, key) AS if(NOT map_contains_key(map, key), raise_error('the map lacks the key'), try_element_at(map, key));
element_at(collection: list|map, key) AS try_element_at(collection, key);
cardinality(collection: list|map) AS CAST(size(collection) AS BIGINT);
contains(list: list, value) AS kernel.unless_null(value = ANY(list), value);
-- NULL if any argument is.
"||" | concat(first: text, parts: text...) AS kernel.concat_all(first, parts);
greatest | least(first: decimal|integer|text|date|timestamp, more...) AS kernel.unless_null(same(first, more), first, more);
-- A negative start counts from the end, and one outside the text gives none of it.
substr | substring(text: text, start: bigint, length: bigint = 2147483647) AS
    kernel.text_from(text, start, if(start = 0 OR start < -char_length(text), length * 0, length));
-- Functions that mean what they do in icesql's dialect.
lower | upper | length | reverse | json_array_length(text: text) AS same(text);
strpos | starts_with | split | json_extract_scalar(text: text, other: text) AS same(text, other);
lpad | rpad(text: text, length: bigint, padding: text) AS same(text, length, padding);
abs | ceil | ceiling | floor(number: number) AS same(number);
exp | sin | cos | tan(x: double) AS same(x);
year | quarter | month | week | day | day_of_month | day_of_week | dow | day_of_year | doy | hour | minute | second |
date | last_day_of_month(time: date|local) AS same(time);
date_part(field: 'year'|'quarter'|'month'|'week'|'day'|'hour'|'minute', time: date|local) AS same(field, time);
date_add(unit: text, count: bigint, time: date|local) AS same(unit, count, time);
date_diff(unit: 'second'|'minute'|'hour'|'day'|'week', start: date|local, until: date|local) AS same(unit, start, until);
date_parse(text: text, pattern: text) AS same(text, pattern);
now | current_date | current_timestamp | localtimestamp | row_number | rank | dense_rank | percent_rank | cume_dist() AS same();
coalesce | count | lag | lead | first_value | last_value | nth_value | ntile | grouping(value, more...) AS same(value, more);
nullif(x: decimal|integer|text|boolean|date|timestamp, y) AS same(x, y);
if(condition: boolean, yes, no = NULL) AS same(condition, yes, no);
sum(number: decimal|integer|double) AS same(number);
avg | stddev | stddev_samp | stddev_pop | variance | var_samp | var_pop(number: integer|double) AS same(number);
min | max(value: decimal|integer|text|boolean|date|timestamp|time) AS same(value);
min_by | max_by(value, key: decimal|integer|text|date|timestamp) AS same(value, key);
count_if | bool_and | bool_or | every(condition: boolean) AS same(condition);
array_agg | arbitrary(value) AS same(value);
map_keys | map_values(map: map) AS same(map);
transform | filter | any_match | all_match | none_match(list: list, function: lambda) AS same(list, function);
-- NaN is the highest or the lowest value only if it is the only one.
max(number: double|real) AS coalesce(max(number) FILTER (WHERE NOT isnan(number)), max(number));
min(number: double|real) AS min(number);
-- A date stays one.
date_trunc(unit: text, date: date|date) AS CAST(same(unit, date) AS DATE);
date_trunc(unit: text, time: local) AS same(unit, time);
-- The pattern is MySQL's, and the time is rounded to milliseconds.
date_format(time: date|local, pattern: text) AS
    to_char(date_trunc('millisecond', CAST(time AS TIMESTAMP) + INTERVAL '500 microseconds'), kernel.mysql_pattern(pattern));
-- All that Java counts as white space goes.
ltrim(text: text) AS kernel.replace_matches(text, '^[[\p{White_Space}\x1c-\x1f]&&[^\x85\xa0\u2007\u202f]]+', '');
rtrim(text: text) AS kernel.replace_matches(text, '[[\p{White_Space}\x1c-\x1f]&&[^\x85\xa0\u2007\u202f]]+\z', '');
trim(text: text) AS kernel.replace_matches(text,
    '^[[\p{White_Space}\x1c-\x1f]&&[^\x85\xa0\u2007\u202f]]+|[[\p{White_Space}\x1c-\x1f]&&[^\x85\xa0\u2007\u202f]]+\z', '');
-- The text to replace must not be empty, and a part past the last is NULL.
replace(text: text, old: text, new: text = '') AS replace(text, if(old = '', raise_error('replace needs a text to look for'), old), new);
split_part(text: text, separator: text, position: bigint) AS
    kernel.element(split(text, separator), if(position < 1, raise_error('the position of a part counts from 1'), position), 1, false);
position(part: text, text: text) AS strpos(text, part);
-- NULL if nothing matches, and each match is replaced.
regexp_like(text: text, pattern: text) AS rlike(text, pattern);
regexp_extract(text: text, pattern: text, group: bigint = 0) AS kernel.first_match(text, pattern, group);
regexp_replace(text: text, pattern: text, replacement: text = '') AS kernel.replace_matches(text, pattern, replacement);
-- Rounded to some places, a decimal keeps its own.
round(number: decimal|integer) AS same(number);
round(number: decimal|integer, places: int) AS kernel.round_to(number, places, 'half_away');
sqrt(x: double) AS kernel.float_sqrt(x);
