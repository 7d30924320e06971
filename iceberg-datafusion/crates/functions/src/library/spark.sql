-- A quotient has its fraction, a zero divisor is an error, and decimals have Spark's places.
"/"(x: integer, y: integer) AS kernel.float_divide(x, y);
"/"(x: decimal, y: decimal) AS kernel.exact_divide(x, y, false);
"/"(x: double, y: double) AS kernel.float_divide(x, y);
"%" | mod(x: integer, y: integer) AS x % y;
"%" | mod(x: decimal, y: decimal) AS x % y;
"%" | mod(x: real, y: real) AS CAST(kernel.float_remainder(x, y) AS FLOAT);
"%" | mod(x: double, y: double) AS kernel.float_remainder(x, y);
"+" | "-" | "*"(x: integer, y: integer) AS same(x, y);
"+"(x: decimal, y: decimal) AS kernel.exact_add(x, y, false);
"-"(x: decimal, y: decimal) AS kernel.exact_subtract(x, y, false);
"*"(x: decimal, y: decimal) AS kernel.exact_multiply(x, y, false);
"+" | "-" | "*"(x: real, y: real) AS same(x, y);
"+" | "-" | "*"(x: double, y: double) AS same(x, y);
-- The difference of two dates is an interval.
"-"(x: date|date, y: date|date) AS kernel.interval_of('day', x - y);
"-"(x: instant|instant, y: timestamp|date) AS CAST(x AS TIMESTAMP) - CAST(y AS TIMESTAMP);
"-"(x: local|date, y: instant|instant) AS CAST(x AS TIMESTAMP) - CAST(y AS TIMESTAMP);
-- Each 24 hours of an interval are a day of the calendar.
"+" | "-"(time: instant|instant, span: interval) AS same(time, kernel.in_days(span));
"+" | "-"(time: text|text, span: interval) AS
    kernel.spark_cast(same(kernel.spark_cast(time, CAST(NULL AS TIMESTAMPTZ)), kernel.in_days(span)), CAST(NULL AS STRING));
"+"(span: interval, time: instant|instant) AS time + kernel.in_days(span);
-- A NULL inside a list or a struct is lowest.
"<" | "<=" | ">" | ">="(x: nested, y: nested) AS same(kernel.order_key([x, y][1]), kernel.order_key([x, y][2]));
max(value: nested) AS max_by(value, kernel.order_key(value));
min(value: nested) AS min_by(value, kernel.order_key(value));
max | min(value) AS same(value);
max_by | min_by(value, key: nested) AS same(value, kernel.order_key(key));
max_by | min_by(value, key) AS same(value, key);
greatest(first: nested, second: nested, more: nested...) AS sort_array(make_array(first, second, more), false)[1];
least(first: nested, second: nested, more: nested...) AS sort_array(array_compact(make_array(first, second, more)))[1];
greatest | least(first, second, more...) AS same(first, second, more);
array_max(list: list) AS sort_array(list, false)[1];
array_min(list: list) AS (kernel.sort_list(list, true, false))[1];
array_sort(list: list) AS kernel.sort_list(list, true, false);
array_sort(list: list, compare: lambda) AS same(list, compare);
-- Positions count from 0, and one outside the list is an error.
"[]"(list: list, position: integer) AS kernel.element(list, position, 0, true);
element_at(list: list, position: integer) AS kernel.element(list, position, -1, true);
"[]" | element_at(map: map, key) AS try_element_at(map, key);
-- NULL if any part is.
"||"(x: binary|binary, y: binary|binary) AS x || y;
"||"(x: text, y: text) AS x || y;
"||" | concat(first: list, lists: list...) AS kernel.unless_null(array_concat(first, lists), first, lists);
concat(first: binary|binary, parts: binary|binary...) AS kernel.concat_all(first, parts);
concat(first: text, parts: text...) AS kernel.concat_all(first, parts);
concat() AS '';
concat_ws(separator: text) AS kernel.unless_null('', separator);
concat_ws(separator: text, parts: text...) AS same(separator, parts);
concat_ws(separator: text, first: text, list: list) AS
    kernel.unless_null(coalesce(array_to_string(array_prepend(first, CAST(list AS ARRAY<STRING>)), separator), first, ''), separator);
concat_ws(separator: text, list: list) AS kernel.unless_null(coalesce(array_to_string(list, separator), ''), separator);
-- A negative start counts from the end.
substr | substring(text: text, start: bigint, length: bigint = 2147483647) AS kernel.text_from(text, start, length);
substr | substring(bytes: binary, start: bigint, length: bigint = 2147483647) AS kernel.bytes_from(bytes, start, length);
left(text: text, length: bigint) AS kernel.text_from(text, 1, length);
left(bytes: binary, length: bigint) AS kernel.bytes_from(bytes, 1, length);
right(text: text, length: bigint) AS same(text, if(length < 0, 0, length));
overlay(text: text, part: text, start: bigint, length: bigint = -1) AS
    kernel.text_from(text, 1, start - 1) || part || kernel.text_from(text, start + if(length < 0, char_length(part), length), 2147483647);
overlay(bytes: binary, part: binary, start: bigint, length: bigint = -1) AS kernel.concat_all(
    kernel.bytes_from(bytes, 1, start - 1), part, kernel.bytes_from(bytes, start + if(length < 0, len(part), length), 2147483647));
-- Any scalar counts as its text.
lower | upper | ascii | reverse | length | len | char_length | character_length | octet_length | bit_length(text: text) AS same(text);
length | len | char_length | character_length | octet_length(bytes: binary) AS len(bytes);
bit_length(bytes: binary) AS CAST(len(bytes) * 8 AS INT);
reverse(list: list) AS array_reverse(list);
trim | ltrim | rtrim | btrim(text: text) AS same(text);
btrim | instr | contains | find_in_set | levenshtein(text: text, other: text) AS same(text, other);
translate | replace(text: text, old: text, new: text) AS same(text, old, new);
replace(text: text, old: text) AS replace(text, old, '');
repeat(text: text, count: bigint) AS same(text, count);
split_part | substring_index(text: text, separator: text, count: bigint) AS same(text, separator, count);
md5(bytes: binary) AS same(bytes);
hex(bytes: binary) AS same(bytes);
hex(number: bigint) AS same(number);
-- The characters to trim come first.
trim | ltrim | rtrim(characters: text, text: text) AS same(text, characters);
-- Bytes are searched and padded too.
contains(bytes: binary|binary, part: binary|binary) AS kernel.find_bytes(bytes, part) > 0;
startswith | endswith(text: text, part: text) AS same(text, part);
startswith(bytes: binary|binary, part: binary|binary) AS kernel.find_bytes(bytes, part) = 1;
endswith(bytes: binary|binary, part: binary|binary) AS kernel.bytes_from(bytes, -len(part), len(part)) = part;
lpad | rpad(text: text, length: bigint, padding: text = ' ') AS same(text, length, padding);
lpad(bytes: binary|binary, length: bigint, padding: binary = X'00') AS kernel.pad_bytes(bytes, length, padding, 'left');
rpad(bytes: binary|binary, length: bigint, padding: binary = X'00') AS kernel.pad_bytes(bytes, length, padding, 'right');
-- The part comes first.
position | locate(part: text, text: text, start: bigint = 1) AS
    kernel.unless_null(coalesce(kernel.locate(part, text, start), CAST(0 AS INT)), if(start IS NULL, '', part || text));
-- A NULL is shown as `null`.
printf(pattern: text, values...) AS format_string(pattern, values);
-- The result has the first type.
nullif(x: text|number|date|timestamp, y: number|date|timestamp) AS if(x = y, NULL, x);
nullif(x, y) AS same(x, y);
-- Only a space starts a word.
initcap(text: text) AS kernel.capitalize_words(text);
-- The code counts modulo 256.
chr | char(code: bigint) AS if(code < 0, '', chr(code % 256));
-- -1 above a threshold.
levenshtein(text: text, other: text, threshold: int) AS
    CAST(kernel.unless_null(if(levenshtein(text, other) > threshold, -1, levenshtein(text, other)), threshold) AS INT);
-- They take a character set.
encode(text: text, charset: text) AS kernel.encode_text(text, charset);
decode(bytes: binary, charset: text) AS kernel.decode_text(bytes, charset);
decode(value, match, result, more...) AS same(value, match, result, more);
to_binary | try_to_binary(text: text, format: 'utf-8'|'utf8') AS to_utf8(text);
to_binary(text: text, format: 'base64') AS unbase64(text);
to_binary(text: text, format: 'hex' = 'hex') AS
    if(text IS NOT NULL AND unhex(text) IS NULL, raise_error('to_binary was given text that is not hexadecimal'), unhex(text));
try_to_binary(text: text, format: 'hex' = 'hex') AS unhex(text);
-- In lines of 76 characters.
base64(bytes: binary) AS kernel.mime_lines(same(bytes));
-- The separator is a regular expression.
split(text: text, pattern: text, limit: bigint = 0) AS kernel.split_at_matches(text, pattern, limit);
-- The group is the first, unless another is given.
regexp_extract | regexp_extract_all(text: text, pattern: text, group: bigint = 1) AS same(text, pattern, group);
-- Each match is replaced, and `$1` stands for a group.
regexp_replace(text: text, pattern: text, replacement: text) AS kernel.replace_matches(text, pattern, replacement);
regexp_like(text: text, pattern: text) AS rlike(text, pattern);
regexp_count(text: text, pattern: text) AS kernel.count_matches(text, pattern);
regexp_instr(text: text, pattern: text) AS kernel.match_position(text, pattern);
regexp_substr(text: text, pattern: text) AS nullif(same(text, pattern), '');
-- They take and give doubles, and NaN where there is no result.
exp | sin | cos | tan | cot | asin | acos | atan | sinh | cosh | tanh | acosh | atanh | cbrt | degrees |
radians(x: double) AS same(x);
asinh(x: double) AS asinh(x + 0e0);
sign | signum(x: double) AS if(x = 0e0, x, signum(x));
atan2(x: double, y: double) AS atan2(x + 0e0, y + 0e0);
nanvl(x: double, y: double) AS same(x, y);
sqrt(x: double) AS kernel.float_sqrt(x);
pow | power(base: double, exponent: double) AS kernel.float_power(base, exponent);
isnan(x: double) AS isnan(x) IS TRUE;
abs(number: number) AS same(number);
-- A zero divisor is an error.
pmod(x: integer|decimal, y: integer|decimal) AS same(x, y);
pmod(x: double, y: double) AS if(kernel.float_remainder(x, y) < 0e0, (x % y + y) % y, x % y);
-- NULL where there is no result. `log` is the natural logarithm.
ln | log10 | log2(x: double) AS same(kernel.if_positive(x));
log(x: double) AS ln(kernel.if_positive(x));
log(base: double, x: double) AS ln(kernel.if_positive(x)) / ln(kernel.if_positive(base));
factorial(number: int) AS factorial(if(number BETWEEN 0 AND 20, number));
-- A float is rounded as it is printed, and rounded up or down it is an integer.
round(number: decimal|decimal, places: int = 0) AS same(number, places);
round(number: number, places: int = 0) AS kernel.round_to(number, places, 'half_away');
ceil | ceiling | floor(number: decimal|decimal) AS same(number);
ceil | ceiling | floor(number: integer|integer) AS CAST(number AS BIGINT);
ceil | ceiling | floor(number: double) AS CAST(same(number) AS BIGINT);
ceil | ceiling | floor(number: decimal, places: int) AS same(number, places);
-- They read text as Spark's casts do.
year | quarter | month | weekofyear | day | dayofmonth | dayofyear | weekday(date: date) AS same(date);
hour | minute | second(time: timestamp) AS same(time);
date_format(time: timestamp, pattern: text) AS same(time, pattern);
date_trunc(unit: text, time: instant) AS same(unit, time);
trunc(date: date, unit: 'year'|'yyyy'|'yy'|'quarter'|'month'|'mm'|'mon'|'week') AS same(date, unit);
date_add | dateadd | date_sub(date: date, days: int) AS same(date, days);
date_add | dateadd | timestampadd(unit: unit, count: int, time: timestamp) AS time + kernel.interval_of(unit, count);
-- The time of day is that since midnight, also where the clocks have changed.
months_between(until: instant, start: instant, rounded: boolean = true) AS
    same(CAST(CAST(until AS DATE) AS TIMESTAMP) + (until - date_trunc('day', until)),
    CAST(CAST(start AS DATE) AS TIMESTAMP) + (start - date_trunc('day', start)), rounded);
-- Sunday is 1.
dayofweek(date: date) AS CAST(date_part('dow', date) + 1 AS INT);
-- Seconds have their fraction, and Sunday is 1.
date_part | datepart(field: 'second'|'seconds'|'s'|'sec'|'secs', time: timestamp|date|interval) AS
    CAST(date_part('microsecond', time) * 0.000001 AS DECIMAL(8, 6));
date_part | datepart(field: 'dow'|'dayofweek', time: date) AS CAST(date_part('dow', time) + 1 AS INT);
date_part | datepart(field: 'dow_iso'|'dayofweek_iso', time: date) AS isodow(time);
date_part | datepart(field: 'yearofweek', time: date) AS isoyear(time);
date_part | datepart(field: 'year'|'years'|'y'|'yr'|'yrs', time: timestamp|date|interval) AS year(time);
date_part | datepart(field: 'quarter'|'qtr', time: date) AS quarter(time);
date_part | datepart(field: 'month'|'months'|'mon'|'mons', time: timestamp|date|interval) AS month(time);
date_part | datepart(field: 'week'|'weeks'|'w', time: date) AS week(time);
date_part | datepart(field: 'day'|'days'|'d', time: timestamp|date) AS day(time);
date_part | datepart(field: 'day'|'days'|'d', span: interval) AS day(kernel.in_days(span));
date_part | datepart(field: 'doy', time: date) AS doy(time);
date_part | datepart(field: 'hour'|'hours'|'h'|'hr'|'hrs', time: timestamp|date) AS hour(time);
date_part | datepart(field: 'hour'|'hours'|'h'|'hr'|'hrs', span: interval) AS hour(kernel.in_days(span));
date_part | datepart(field: 'minute'|'minutes'|'m'|'min'|'mins', time: timestamp|date|interval) AS minute(time);
-- The patterns are Spark's alone.
to_date(date: date) AS date;
to_date(text: text, pattern: text) AS kernel.spark_parse_time(text, pattern, CAST(NULL AS DATE));
to_date(time: date|timestamp, pattern: text) AS date(time);
to_timestamp | to_timestamp_ltz | timestamp(time: instant) AS time;
to_timestamp | to_timestamp_ltz | timestamp(seconds: integer|number) AS to_timestamp(seconds);
to_timestamp | to_timestamp_ltz(text: text, pattern: text) AS parse_datetime(text, pattern);
to_timestamp | to_timestamp_ltz(time: instant|date|local, pattern: text) AS CAST(time AS TIMESTAMPTZ);
to_timestamp_ntz(text: text|text) AS kernel.spark_cast(text, CAST(NULL AS TIMESTAMP));
to_timestamp_ntz(time: timestamp|date) AS CAST(time AS TIMESTAMP);
to_timestamp_ntz(text: text, pattern: text) AS same(text, pattern);
try_to_timestamp(text: text) AS kernel.spark_try_cast(text, CAST(NULL AS TIMESTAMPTZ));
try_to_timestamp(text: text, pattern: text) AS kernel.spark_try_parse_time(text, pattern, CAST(NULL AS TIMESTAMPTZ));
unix_timestamp() AS same();
unix_timestamp | to_unix_timestamp(text: text, pattern: text = 'yyyy-MM-dd HH:mm:ss') AS to_unixtime(parse_datetime(text, pattern));
unix_timestamp | to_unix_timestamp(time: instant|date|local, pattern: text = '') AS unix_seconds(time);
-- It gives text.
from_unixtime(seconds: bigint, pattern: text = 'yyyy-MM-dd HH:mm:ss') AS date_format(to_timestamp(seconds), pattern);
-- They give instants, and of two at which the clocks show a time the earlier.
from_utc_timestamp(time: instant, zone: text) AS (time AT TIME ZONE zone) AT TIME ZONE 'UTC';
to_utc_timestamp(time: instant, zone: text) AS kernel.earlier_utc_time(time AT TIME ZONE 'UTC', zone) AT TIME ZONE 'UTC';
make_timestamp | make_timestamp_ltz(year: int, month: int, day: int, hour: int, minute: int, second: double) AS
    kernel.spark_cast(make_timestamp(year, month, day, hour, minute, second), CAST(NULL AS TIMESTAMPTZ));
make_timestamp | make_timestamp_ltz(year: int, month: int, day: int, hour: int, minute: int, second: double, zone: text) AS
    kernel.earlier_utc_time(make_timestamp(year, month, day, hour, minute, second), zone) AT TIME ZONE 'UTC';
make_date(year: int, month: int, day: int) AS CAST(make_timestamp(year, month, day, 0, 0, 0) AS DATE);
-- Casts, under the names of their types.
string(value: text) AS value;
int(value: int) AS value;
bigint(value: bigint) AS value;
double(value: double) AS value;
float(value: double) AS CAST(value AS FLOAT);
binary(value: binary) AS value;
boolean(value) AS kernel.spark_cast(value, CAST(NULL AS BOOLEAN));
-- A NULL list gives NULL, and the list comes first.
array_append(list: list, value) AS kernel.unless_null(same(list, value), list);
array_prepend(list: list, value) AS kernel.unless_null(same(value, list), list);
array_remove(list: list, value) AS kernel.unless_null(array_remove_all(list, value), value);
array_union | array_intersect | array_except(first: list, second: list) AS kernel.unless_null(array_distinct(same(first, second)), first, second);
array_repeat(value, count: bigint) AS kernel.unless_null(same(value, count), count);
flatten(lists: list) AS if(size(array_compact(lists)) = size(lists), same(lists));
arrays_zip(list: list, lists: list...) AS kernel.zipped(list, lists);
cardinality(collection: list|map) AS size(collection);
array_join(list: list, separator: text) AS kernel.unless_null(array_to_string(kernel.spark_cast(list, CAST(NULL AS ARRAY<STRING>)), separator), separator);
array_join(list: list, separator: text, for_null: text) AS
    kernel.unless_null(array_to_string(kernel.spark_cast(list, CAST(NULL AS ARRAY<STRING>)), separator, for_null), separator, for_null);
-- The numbers or times from `start` to `stop`. Of two `INT`s it is a list of `INT`.
sequence(start: int|int, stop: int|int, step: int|int...) AS CAST(same(start, stop, step) AS ARRAY<INT>);
sequence(start, stop, step...) AS same(start, stop, step);
-- NULL where only a NULL element could match.
array_contains(list: list, value) AS kernel.unless_null(value = ANY(list), value);
arrays_overlap(first: list, second: list) AS kernel.unless_null(CASE
    WHEN array_has_any(array_compact(first), array_compact(second)) THEN true
    WHEN size(first) = 0 OR size(second) = 0 THEN false
    WHEN size(array_compact(first)) = size(first) AND size(array_compact(second)) = size(second) THEN false END, first, second);
-- 0 if the list lacks the value.
array_position(list: list, value) AS kernel.unless_null(coalesce(same(list, value), 0), list, value);
-- A key that comes twice is an error.
map_concat(map: map) AS map;
map_concat(first: map, second: map) AS kernel.unless_null(map_from_entries(array_concat(map_entries(first), map_entries(second))), first, second);
map_concat(first: map, second: map, third: map) AS
    kernel.unless_null(map_from_entries(array_concat(map_entries(first), map_entries(second), map_entries(third))), first, second, third);
-- NULL fields are left out.
to_json(value: nested, options: map = NULL) AS kernel.to_json(value, true, options);
json_object_keys(json: text) AS kernel.json_member_names(json);
-- NULLs are left out, and no rows give an empty list.
array_agg(value) AS collect_list(value);
-- The first value, which may be NULL.
any_value(value, ignore_nulls: 'false' = false) AS first_value(value);
any_value(value, ignore_nulls: 'true') AS first_value(value) IGNORE NULLS;
-- They give doubles.
median(number: double) AS percentile(number, 0.5e0);
percentile_disc(number: double, fraction: double, descending: boolean = false) AS same(number, fraction, descending);
-- The count is exact.
approx_count_distinct(value, deviation: number = 0.05) AS count(DISTINCT value);
-- Text is read as a double.
sum | avg(text: text|text) AS same(kernel.spark_cast(text, CAST(NULL AS DOUBLE)));
sum | avg(value) AS same(value);
-- They take the key of their order, and ignore it.
row_number | rank | dense_rank(keys...) AS CAST(same() AS INT);
percent_rank(keys...) AS same();
-- The number of the row's bucket, as an `INT`.
ntile(buckets) AS CAST(same(buckets) AS INT);
