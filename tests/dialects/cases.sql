-- One case on each line. See spark.py.

-- Columns and casts
i
d
f
m
dt
ts
ntz
a
sa
mp
st
bin
flag
try_cast(i AS TINYINT)
try_cast(i AS BOOLEAN)
try_cast(i AS DOUBLE)
try_cast(n AS FLOAT)
try_cast(i AS DECIMAL(5,2))
try_cast(i AS TIMESTAMP)
try_cast(b AS INT)
try_cast(b AS DOUBLE)
try_cast(b AS DECIMAL)
try_cast(d AS INT)
try_cast(d AS BIGINT)
try_cast(d AS FLOAT)
try_cast(d AS DECIMAL(10,2))
try_cast(d AS BOOLEAN)
try_cast(m AS INT)
try_cast(m AS DOUBLE)
try_cast(m AS DECIMAL(6,1))
try_cast(m AS BOOLEAN)
try_cast(num AS INT)
try_cast(num AS BIGINT)
try_cast(num AS DOUBLE)
try_cast(num AS DECIMAL(10,2))
try_cast(num AS BOOLEAN)
try_cast(num AS DATE)
try_cast(tx AS DATE)
try_cast(tx AS TIMESTAMP)
try_cast(tx AS TIMESTAMP_NTZ)
try_cast(ts AS DATE)
try_cast(ts AS BIGINT)
try_cast(ts AS DOUBLE)
try_cast(ts AS TIMESTAMP_NTZ)
try_cast(ntz AS TIMESTAMP)
try_cast(ntz AS DATE)
try_cast(dt AS TIMESTAMP)
try_cast(dt AS TIMESTAMP_NTZ)
try_cast(flag AS INT)
try_cast(flag AS DOUBLE)
try_cast(f AS DOUBLE)
try_cast(a AS ARRAY<STRING>)
try_cast(a AS ARRAY<DOUBLE>)
try_cast(st AS STRUCT<p:STRING,q:STRING>)
try_cast(mp AS MAP<STRING,DOUBLE>)
CAST(d AS INT)
CAST(num AS INT)
CAST(m AS INT)
CAST(b AS INT)
int(m)
string(d)
double(num)
bigint(d)
boolean(num)
date(tx)
timestamp(dt)

-- Operators
i + n
m + n
m + m
d + n
d + m
f + n
b + 2
i + 1.5
i - n
m - n
m - m
d - n
d - m
f - n
b - 2
i - 1.5
i * n
m * n
m * m
d * n
d * m
f * n
b * 2
i * 1.5
i / n
m / n
m / m
d / n
d / m
f / n
b / 2
i / 1.5
i % n
m % n
m % m
d % n
d % m
f % n
b % 2
i % 1.5
i DIV n
m DIV 2
-i
~i
i & n
i | n
i ^ n
!flag
s || t
s || i
a || a2
i <=> n
d = d
d > 1
d < f
f = m
m = 1.5
s < t
a < a2
a = a2
st = st
st < named_struct('x', 2, 'y', 'a')
i IN (1, 7, NULL)
i BETWEEN n AND 7
num = 12
num + 1
num * 2.0
dt = tx
dt < '2021'
ts > '2024-03-10 03:00'
ts > dt
ts = ntz
dt + n
dt - n
dt + INTERVAL 1 MONTH
dt + INTERVAL 1 DAY
dt - INTERVAL 1 YEAR
dt + INTERVAL 3 HOURS
ts + INTERVAL 1 DAY
ts - INTERVAL 24 HOURS
ts + INTERVAL 1 MONTH
ts + INTERVAL 1 DAY 2 HOURS
ts + INTERVAL '1 02:03:04' DAY TO SECOND
ts + n * INTERVAL 1 HOUR
ntz + INTERVAL 90 MINUTES
ts + make_interval(0, n)
dt - DATE '2020-01-01' > INTERVAL 30 DAYS
ts - TIMESTAMP '2024-01-01' > INTERVAL 30 DAYS
extract(DAY FROM dt - DATE '2020-01-01')
extract(HOUR FROM ts - TIMESTAMP '2024-01-01')
extract(DAY FROM ts - ntz + INTERVAL 50 HOURS)
a[0]
a[n]
mp['a']
mp[s]
st.x
st.X
array(st).y
1 + 2
7 / 2
1.10 * 3
1e2
10L * i
'it\'s' "a\tb"
r'\d'
CASE WHEN flag THEN i ELSE m END
CASE WHEN flag THEN d ELSE i END
CASE WHEN flag THEN f ELSE i END
CASE n WHEN 1 THEN dt ELSE ts END
s LIKE 'a%'
s LIKE '%\\%%'
s LIKE '%\_%'
s LIKE 'a!%%' ESCAPE '!'
s ILIKE 'abc%'
s LIKE t
s LIKE ANY ('a%', '%d')
s NOT LIKE ALL ('a%', '%d')
s RLIKE '^a.*c$'
s RLIKE '\\d+'
s RLIKE '\\w+ \\w+'
s NOT REGEXP t

-- Conditions
coalesce(i, n)
coalesce(f, i)
coalesce(n, num)
coalesce(dt, tx)
coalesce(m, num)
if(flag, num, n)
if(flag, f, m)
CASE WHEN flag THEN dt ELSE tx END
num IN (12, 7)
num BETWEEN 0 AND 20
i IN ('1', '7')
dt BETWEEN '2021' AND '2024-3-1'
ts IN (ntz)
m = num
d > num
flag = ' true'
round(-0.2D * n)
format_string('%.2f %.0f', 1.005D, 2.5D)
coalesce(i, m)
coalesce(m, d)
coalesce(s, t, 'z')
nvl(s, t)
ifnull(i, 0)
nvl2(i, s, t)
nullif(i, n)
nullif(s, '')
if(flag, i, n)
isnull(a)
isnotnull(st)
equal_null(s, t)
nanvl(d, 0)
isnan(d)
decode(n, 1, 'a', NULL, 'b', 'c')
elt(n, s, t)
assert_true(i <> 7)
if(i = 7, raise_error('no'), i)
greatest(i, n)
least(d, m)
greatest(s, t)
least(dt, DATE '2020-01-01')
greatest(a, a2)

-- Numbers
abs(i)
abs(d)
abs(m)
sign(i)
sign(d)
sign(m)
signum(i)
signum(d)
signum(m)
ceil(i)
ceil(m + 0D)
ceil(m)
ceiling(i)
ceiling(m)
floor(i)
floor(m + 0D)
floor(m)
round(i)
round(d)
round(m)
bround(i)
bround(d)
bround(m)
rint(i)
rint(d)
rint(m)
negative(i)
negative(d)
negative(m)
positive(i)
positive(d)
positive(m)
sqrt(i)
sqrt(d)
sqrt(m)
exp(d)
expm1(d)
ln(d)
log(d)
log10(d)
log2(d)
log1p(d)
cbrt(d)
sin(d)
cos(d)
tan(d)
cot(d)
sec(d)
csc(d)
asin(d)
acos(d)
atan(d)
sinh(d)
cosh(d)
tanh(d)
asinh(d)
acosh(d)
atanh(d)
degrees(d)
radians(d)
round(m, 1)
round(m, -1)
round(i, -1)
bround(m, 1)
bround(m, -1)
bround(i, -1)
ceil(m, 1)
ceil(m, -1)
ceil(i, -1)
floor(m, 1)
floor(m, -1)
floor(i, -1)
round(d, 1)
round(f, 2)
round(m, 5)
bround(d, 1)
bround(f, 2)
bround(m, 5)
pow(d, n)
atan2(d, n)
hypot(d, n)
log(d, n)
mod(i, n)
mod(m, n)
mod(d, n)
pmod(i, n)
pmod(m, n)
pmod(d, n)
try_add(i, n)
try_add(m, n)
try_add(d, n)
try_subtract(i, n)
try_subtract(m, n)
try_subtract(d, n)
try_multiply(i, n)
try_multiply(m, n)
try_multiply(d, n)
try_divide(i, n)
try_divide(m, n)
try_divide(d, n)
bin(i)
bin(b)
hex(i)
hex(b)
bit_count(i)
bit_count(b)
shiftleft(i, n)
shiftleft(b, n)
shiftright(i, n)
shiftright(b, n)
shiftrightunsigned(i, n)
shiftrightunsigned(b, n)
factorial(n)
bit_get(i, n)
conv(num, 10, 16)
conv(num, 16, -10)
width_bucket(d, 0, 10, 5)
width_bucket(m, 10, 0, 5)
e()
pi()
format_number(d, 2)
format_number(m, 0)
format_number(i, n)

-- Hashes
hash(i)
hash(b)
hash(d)
hash(f)
hash(m)
hash(s)
hash(dt)
hash(ts)
hash(flag)
hash(a)
hash(st)
hash(i, s)
xxhash64(i)
xxhash64(b)
xxhash64(d)
xxhash64(f)
xxhash64(m)
xxhash64(s)
xxhash64(dt)
xxhash64(ts)
xxhash64(flag)
xxhash64(a)
xxhash64(st)
xxhash64(i, s)
md5(s)
sha1(s)
crc32(s)
base64(s)
hex(s)
sha2(s, 256)
sha2(s, 0)
sha2(s, n)
unhex(hex(s))
hex(unhex(num))
unbase64(base64(bin))
hex(encode(s, 'UTF-16BE'))
decode(bin, 'UTF-8')
hex(try_to_binary(num))

-- Text
upper(s)
lower(s)
ucase(s)
lcase(s)
initcap(s)
length(s)
len(s)
char_length(s)
octet_length(s)
bit_length(s)
ascii(s)
reverse(s)
trim(s)
ltrim(s)
rtrim(s)
soundex(s)
mask(s)
url_encode(s)
length(i)
length(bin)
upper(dt)
chr(i)
space(n)
luhn_check(num)
url_decode(s)
left(s, n)
right(s, n)
repeat(s, n)
substr(s, n)
lpad(s, n)
rpad(s, n)
instr(s, t)
locate(s, t)
position(s, t)
contains(s, t)
startswith(s, t)
endswith(s, t)
btrim(s, t)
levenshtein(s, t)
find_in_set(s, t)
replace(s, t)
concat(s, t)
trim(s, t)
substr(s, n, 2)
substr(s, 2, n)
substr(s, -10, 8)
substring(s, n, 2)
substring(s, 2, n)
substring(s, -10, 8)
lpad(s, 6, t)
rpad(s, 6, t)
substring(s FROM n FOR 2)
hex(substr(bin, n, 2))
position(t IN s)
locate(t, s, n)
trim(LEADING 'a' FROM s)
trim(BOTH t FROM s)
replace(s, t, '-')
translate(s, 'abc', 'X')
overlay(s PLACING t FROM 2)
overlay(s PLACING '_' FROM n FOR 2)
concat(s, i, dt)
concat(d, ':', m, ':', ts)
concat_ws('-', s, t, i)
concat_ws(t, s, 'z')
concat_ws('-', sa)
concat_ws('-', s, sa)
split(s, ',')
split(s, '[ ,]', n)
split(s, '')
split(s, t)
split(s, ',')[0]
split_part(s, ',', n)
split_part(s, t, 1)
substring_index(s, ',', n)
substring_index(s, t, -1)
regexp_extract(s, '([a-z]+) ?([a-z]*)')
regexp_extract(s, '(a)|(b)', 2)
regexp_extract(s, '\\d+', 0)
regexp_extract_all(s, '(\\w)\\w*')
regexp_replace(s, '[a-c]', '<$0>')
regexp_replace(s, '(\\w)(\\w)', '$2$1x')
regexp_replace(s, '\\s+', '')
regexp_replace(t, 'a*', '-')
regexp_like(s, '(?i)abc')
regexp_count(s, 'a')
regexp_instr(s, 'b')
regexp_substr(s, '[b-d]+')
format_string('%s|%5d|%.2f', s, i, m + 0D)
printf('%05d', n)
format_string('%s %s %s %s', m, d, f, flag)
format_string('%,.1f|%e|%10.3f|%+.0f', d, d, d, d)
format_string('%,d|%-4d|%x|%X|%o|%08d|%%', i, n, i, b, i, n)
format_string('%2$s %1$5.2s|%3$b|%2$S', s, t, flag)
nullif(CAST(i AS STRING), 12)
levenshtein(s, t, 3)
str_to_map(s, ',', 'b')
parse_url(concat('http://h.example/p?k=', n), 'QUERY', 'k')

-- Dates and times
year(dt)
year(ts)
year(tx)
quarter(dt)
quarter(ts)
quarter(tx)
month(dt)
month(ts)
month(tx)
weekofyear(dt)
weekofyear(ts)
weekofyear(tx)
day(dt)
day(ts)
day(tx)
dayofmonth(dt)
dayofmonth(ts)
dayofmonth(tx)
dayofweek(dt)
dayofweek(ts)
dayofweek(tx)
weekday(dt)
weekday(ts)
weekday(tx)
dayofyear(dt)
dayofyear(ts)
dayofyear(tx)
last_day(dt)
last_day(ts)
last_day(tx)
to_date(dt)
to_date(ts)
to_date(tx)
unix_timestamp(dt)
unix_timestamp(ts)
unix_timestamp(tx)
hour(ts)
hour(ntz)
hour(tx)
minute(ts)
minute(ntz)
minute(tx)
second(ts)
second(ntz)
second(tx)
unix_seconds(ts)
unix_millis(ts)
unix_micros(ts)
date_add(dt, n)
date_add(ts, 1)
date_sub(dt, n)
date_sub(ts, 1)
add_months(dt, n)
add_months(ts, 1)
date_trunc('year', ts)
date_trunc('quarter', ts)
date_trunc('MM', ts)
date_trunc('week', ts)
date_trunc('day', ts)
date_trunc('hour', ts)
date_trunc('minute', ts)
date_trunc('millisecond', ts)
trunc(dt, 'YEAR')
trunc(dt, 'MM')
trunc(dt, 'week')
trunc(dt, 'quarter')
extract(YEAR FROM ts)
extract(YEAROFWEEK FROM ts)
extract(WEEK FROM ts)
extract(DOW FROM ts)
extract(DOW_ISO FROM ts)
extract(DOY FROM ts)
extract(HOUR FROM ts)
extract(SECOND FROM ts)
timestampadd(MONTH, n, ts)
timestampadd(DAY, n, ts)
timestampadd(HOUR, n, ts)
timestampdiff(YEAR, dt, ts)
timestampdiff(MONTH, dt, ts)
timestampdiff(DAY, dt, ts)
timestampdiff(HOUR, dt, ts)
date_format(ts, 'yyyy-MM-dd HH:mm:ss')
date_format(ts, 'yy/M/d h:m:s a')
date_format(ts, 'EEE, MMM dd')
date_format(ts, 'EEEE MMMM')
date_format(ts, 'D Q')
date_format(ts, 'HH:mm:ss.SSS')
date_format(ts, 'yyyyMMdd')
date_format(ts, 'yyyy-MM-dd\'T\'HHXXX')
date_trunc('day', dt)
date_trunc('hour', ntz)
date_format(dt, 'dd.MM.yyyy')
date_format(tx, 'yyyy')
datediff(dt, ts)
datediff(tx, '2024-01-01')
months_between(dt, ts)
months_between(dt, DATE '2024-01-31', false)
next_day(dt, 'MON')
unix_date(dt)
date_from_unix_date(n)
from_unixtime(i)
from_unixtime(i, 'yyyy-MM')
timestamp_seconds(i)
timestamp_seconds(m)
timestamp_millis(i)
timestamp_micros(i)
to_timestamp(tx)
to_timestamp(dt)
to_timestamp_ntz(tx)
to_timestamp(tx, 'yyyy-MM-dd HH:mm:ss')
to_date(substr(tx, 1, 10), 'yyyy-MM-dd')
to_date(date_format(dt, 'd/M/yyyy'), 'd/M/yyyy')
to_date(date_format(dt, 'yyyyMMdd'), 'yyyyMMdd')
try_to_timestamp(num)
try_to_timestamp(s, 'yyyy')
to_unix_timestamp(substr(tx, 1, 10), 'yyyy-MM-dd')
from_utc_timestamp(ts, 'Asia/Kolkata')
to_utc_timestamp(ts, 'Europe/Oslo')
convert_timezone('UTC', 'Asia/Tokyo', ntz)
make_date(2024, n, 30)
make_timestamp(2024, 3, 10, n, 30, 1.5)
make_timestamp_ntz(2024, 2, 29, n, 0, 0)

-- Lists and maps
size(a)
cardinality(a)
array_size(a)
array_max(a)
array_min(a)
array_distinct(a)
array_compact(a)
array_sort(a)
sort_array(a)
reverse(a)
array_contains(a, n)
array_position(a, n)
array_remove(a, n)
array_append(a, n)
array_prepend(a, n)
element_at(a, n)
try_element_at(a, n)
get(a, n)
array_union(a, a2)
array_intersect(a, a2)
array_except(a, a2)
arrays_overlap(a, a2)
concat(a, a2)
size(mp)
map_keys(mp)
map_values(mp)
map_entries(mp)
sort_array(sa, false)
array(i, n)
array(i, m)
array(s, NULL)
array_repeat(s, n)
array_insert(a, n, 0)
array_join(sa, '-')
array_join(sa, t, '?')
slice(a, n, 2)
slice(a, 1, n)
flatten(array(a, a2))
arrays_zip(a, sa)
sequence(1, n)
sequence(0, 6, n)
sequence(dt, dt + 2)
sequence(dt, dt + 70, INTERVAL 1 MONTH)
element_at(mp, 'a')
map_contains_key(mp, 'b')
map(s, i)
map('a', i, 'b', m)
map_concat(mp, map('z', 0))
map_from_arrays(sa, sa)
map_from_entries(array(st))
struct(i, n + 1)
struct(i AS k, st.y).y
named_struct('k', a)
transform(a, x -> x + n)
transform(a, (x, k) -> x * k)
transform(a, x -> x / 2)
transform(a, x -> transform(a2, y -> x + y))
transform(sa, x -> upper(x) || s)
filter(a, x -> x > n)
filter(a, (x, k) -> k > 0)
exists(a, x -> x = 1)
forall(a, x -> x > 0)
aggregate(a, 0, (acc, x) -> acc + x)
aggregate(a, 0D, (acc, x) -> acc + x, acc -> acc * 2)
reduce(sa, '', (acc, x) -> concat(acc, x))
zip_with(a, a2, (x, y) -> x - y)
array_sort(a2, (x, y) -> coalesce(y, 0) - coalesce(x, 0))
map_filter(mp, (k, v) -> v > 1)
transform_keys(mp, (k, v) -> upper(k))
transform_values(mp, (k, v) -> v + i)
map_zip_with(mp, map('a', 9), (k, x, y) -> coalesce(x, y))

-- JSON
get_json_object(j, '$')
get_json_object(j, '$.a')
get_json_object(j, '$.b.c')
get_json_object(j, '$.b')
get_json_object(j, '$.b[1]')
get_json_object(j, '$[2].a')
get_json_object(j, '$.a.x[*]')
get_json_object(j, '$[\'a b\']')
to_json(st)
to_json(a)
to_json(mp)
to_json(named_struct('d', d, 'm', m, 'dt', dt, 'ts', ts, 's', s, 'b', bin))
json_array_length(j)
json_object_keys(j)
from_json(j, 'a INT')
from_json(j, 'a STRING, b STRING')
from_json(j, 'a DOUBLE').a
from_json(j, 'b ARRAY<INT>')
from_json(j, 'STRUCT<b: STRUCT<c: STRING>>').b.c
from_json(j, 'MAP<STRING, STRING>')
from_json(j, 'a INT', map('mode', 'FAILFAST'))

-- Aggregates
SELECT g, count(i) FROM edge GROUP BY g
SELECT g, count(d) FROM edge GROUP BY g
SELECT g, count(s) FROM edge GROUP BY g
SELECT g, count(a) FROM edge GROUP BY g
SELECT g, count(st) FROM edge GROUP BY g
SELECT g, min(i) FROM edge GROUP BY g
SELECT g, min(d) FROM edge GROUP BY g
SELECT g, min(s) FROM edge GROUP BY g
SELECT g, min(a) FROM edge GROUP BY g
SELECT g, min(st) FROM edge GROUP BY g
SELECT g, max(i) FROM edge GROUP BY g
SELECT g, max(d) FROM edge GROUP BY g
SELECT g, max(s) FROM edge GROUP BY g
SELECT g, max(a) FROM edge GROUP BY g
SELECT g, max(st) FROM edge GROUP BY g
SELECT g, sum(i) FROM edge GROUP BY g
SELECT g, sum(n) FROM edge GROUP BY g
SELECT g, sum(m) FROM edge GROUP BY g
SELECT g, sum(d) FROM edge GROUP BY g
SELECT g, sum(f) FROM edge GROUP BY g
SELECT g, avg(i) FROM edge GROUP BY g
SELECT g, avg(n) FROM edge GROUP BY g
SELECT g, avg(m) FROM edge GROUP BY g
SELECT g, avg(d) FROM edge GROUP BY g
SELECT g, avg(f) FROM edge GROUP BY g
SELECT g, stddev(m) FROM edge GROUP BY g
SELECT g, stddev_pop(m) FROM edge GROUP BY g
SELECT g, variance(m) FROM edge GROUP BY g
SELECT g, var_pop(m) FROM edge GROUP BY g
SELECT g, skewness(m) FROM edge GROUP BY g
SELECT g, kurtosis(m) FROM edge GROUP BY g
SELECT g, median(m) FROM edge GROUP BY g
SELECT g, try_sum(m) FROM edge GROUP BY g
SELECT g, try_avg(m) FROM edge GROUP BY g
SELECT g, bool_and(flag) FROM edge GROUP BY g
SELECT g, bool_or(flag) FROM edge GROUP BY g
SELECT g, every(flag) FROM edge GROUP BY g
SELECT g, some(flag) FROM edge GROUP BY g
SELECT g, any(flag) FROM edge GROUP BY g
SELECT g, count_if(flag) FROM edge GROUP BY g
SELECT g, bit_and(n) FROM edge GROUP BY g
SELECT g, bit_or(n) FROM edge GROUP BY g
SELECT g, bit_xor(n) FROM edge GROUP BY g
SELECT g, max_by(s, m) FROM edge GROUP BY g
SELECT g, max_by(i, dt) FROM edge GROUP BY g
SELECT g, min_by(s, m) FROM edge GROUP BY g
SELECT g, min_by(i, dt) FROM edge GROUP BY g
SELECT g, corr(m, id) FROM edge GROUP BY g
SELECT g, covar_pop(m, id) FROM edge GROUP BY g
SELECT g, covar_samp(m, id) FROM edge GROUP BY g
SELECT g, regr_slope(m, id) FROM edge GROUP BY g
SELECT g, regr_count(m, id) FROM edge GROUP BY g
SELECT g, regr_r2(m, id) FROM edge GROUP BY g
SELECT g, count(DISTINCT g, flag) FROM edge GROUP BY g
SELECT g, count(i, n) FROM edge GROUP BY g
SELECT g, sum(DISTINCT n) FROM edge GROUP BY g
SELECT g, sum(b) FROM edge GROUP BY g
SELECT g, try_sum(b) FROM edge GROUP BY g
SELECT g, sort_array(collect_list(n)) FROM edge GROUP BY g
SELECT g, sort_array(collect_set(flag)) FROM edge GROUP BY g
SELECT g, sort_array(array_agg(s)) FROM edge GROUP BY g
SELECT g, percentile(n, 0.3) FROM edge GROUP BY g
SELECT g, percentile(m, array(0, 0.5)) FROM edge GROUP BY g
SELECT g, percentile_approx(n, 0.5) FROM edge GROUP BY g
SELECT g, approx_count_distinct(g) FROM edge GROUP BY g
SELECT g, percentile_cont(0.25) WITHIN GROUP (ORDER BY n) FROM edge GROUP BY g
SELECT g, percentile_disc(0.25) WITHIN GROUP (ORDER BY n DESC) FROM edge GROUP BY g
SELECT g, sum(n) FILTER (WHERE flag) FROM edge GROUP BY g
SELECT g, sum(m) / count(*) FROM edge GROUP BY g
SELECT g, avg(m) * 2 FROM edge GROUP BY g
SELECT mode(g) FROM edge
SELECT sum(i), count(*), collect_list(i), max(s), percentile(n, 0.5) FROM edge WHERE id < 0
SELECT g, flag, grouping(g), grouping_id(), count(*) FROM edge GROUP BY g, flag WITH ROLLUP
SELECT g, flag, grouping_id(g, flag), count(*) FROM edge GROUP BY CUBE (g, flag)
SELECT g, flag, count(*) FROM edge GROUP BY g, flag GROUPING SETS ((g), (flag), ())
SELECT year(dt) AS y, count(*) FROM edge GROUP BY y HAVING y > 2000
SELECT n % 2, count(*) FROM edge GROUP BY n % 2
SELECT upper(g), sum(n) / 2 FROM edge GROUP BY ALL

-- Windows
row_number() OVER (PARTITION BY g ORDER BY n, id)
ntile(2) OVER (PARTITION BY g ORDER BY n, id)
lag(s) OVER (PARTITION BY g ORDER BY n, id)
lead(i, 2, 0) OVER (PARTITION BY g ORDER BY n, id)
first(i) OVER (PARTITION BY g ORDER BY n, id)
first(i, true) OVER (PARTITION BY g ORDER BY n, id)
last(s, true) OVER (PARTITION BY g ORDER BY n, id)
nth_value(i, 2) OVER (PARTITION BY g ORDER BY n, id)
collect_list(i) OVER (PARTITION BY g ORDER BY n, id)
avg(m) OVER (PARTITION BY g ORDER BY n, id)
max_by(s, m) OVER (PARTITION BY g ORDER BY n, id)
count_if(flag) OVER (PARTITION BY g ORDER BY n, id)
rank() OVER (ORDER BY n DESC)
dense_rank() OVER (ORDER BY n DESC)
percent_rank() OVER (ORDER BY n DESC)
cume_dist() OVER (ORDER BY n DESC)
sum(m) OVER (ORDER BY n DESC)
rank() OVER (ORDER BY a)
rank() OVER (ORDER BY d)
sum(n) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)
count(*) OVER (ORDER BY n RANGE BETWEEN 2 PRECEDING AND CURRENT ROW)
lag(i) IGNORE NULLS OVER (ORDER BY id)
size(collect_set(g) OVER ())

-- Queries
SELECT id FROM edge ORDER BY n, id LIMIT 3
SELECT id FROM edge ORDER BY n DESC, id LIMIT 3
SELECT id FROM edge ORDER BY a, id LIMIT 5
SELECT -id AS id FROM edge ORDER BY id + 0 LIMIT 2
SELECT g, n FROM edge ORDER BY ALL LIMIT 3
SELECT id FROM edge SORT BY id DESC
SELECT id FROM edge DISTRIBUTE BY g
SELECT /*+ BROADCAST(y) */ x.id FROM edge x JOIN edge y ON x.n = y.i
SELECT `ID`, EDGE.`s` FROM Edge WHERE `G` = "p"
SELECT id + 1 AS k, k * 2 FROM edge
SELECT id, st.* FROM edge
SELECT id, explode(a) FROM edge
SELECT id, explode_outer(a) FROM edge
SELECT id, posexplode(sa) AS (k, v) FROM edge
SELECT id, posexplode_outer(mp) FROM edge
SELECT id, inline(array(st)) FROM edge
SELECT id, stack(2, i, n, 5) FROM edge
SELECT id, json_tuple(j, 'a', 'b') FROM edge
SELECT id, x, y FROM edge LATERAL VIEW explode(a) p AS x LATERAL VIEW OUTER explode(a2) q AS y
SELECT id, p.key, value FROM edge LATERAL VIEW explode(mp) p WHERE value > 1
SELECT id, col FROM edge, LATERAL explode(a)
SELECT * FROM explode(array(1, 2))
SELECT id * 2 FROM range(1, 4)
SELECT col1, col2 FROM VALUES (1, 'a'), (2, NULL)
SELECT * FROM (SELECT g, flag, n FROM edge) PIVOT (sum(n) FOR flag IN (true, false))
SELECT g, t_c, f_m FROM (SELECT g, flag, n FROM edge) PIVOT (count(n) AS c, max(n) AS m FOR flag IN (true AS t, false AS f))
SELECT * FROM (SELECT id, i, n FROM edge) UNPIVOT (v FOR k IN (i, n))
SELECT * FROM (SELECT id, i, n FROM edge) UNPIVOT INCLUDE NULLS (v FOR k IN (i AS one, n))
SELECT id FROM edge WHERE (i, n) IN (SELECT n, i FROM edge)
SELECT id FROM edge WHERE (i, n) NOT IN (SELECT n, id FROM edge WHERE id > 4)
SELECT x.id FROM edge x LEFT SEMI JOIN edge y ON x.i = y.n
SELECT x.id FROM edge x LEFT ANTI JOIN edge y ON x.i = y.n
SELECT x.id, y.id FROM edge x JOIN edge y ON x.i <=> y.n
SELECT i FROM edge UNION SELECT m FROM edge
SELECT i FROM edge UNION SELECT f FROM edge
SELECT n / 2 FROM (SELECT n FROM edge UNION ALL SELECT m FROM edge)
SELECT i FROM edge MINUS SELECT n FROM edge
SELECT DISTINCT d FROM edge
SELECT id, (SELECT max(y.m) FROM edge y WHERE y.g = x.g) / 2 FROM edge x
WITH w AS (SELECT *, row_number() OVER (PARTITION BY g ORDER BY ts DESC) AS k FROM edge) SELECT id FROM w WHERE k = 1
SELECT count(*) FROM edge TABLESAMPLE (5 ROWS)
SELECT try_to_timestamp('2025-03-01 10:20', 'yyyy-MM-dd HH:mm'), try_to_timestamp('2025-3-1', 'yyyy-M-d')
SELECT to_date('25-03-01', 'yyyy-MM-dd')
SELECT to_date('2025-3-1', 'yyyy-MM-dd')
SELECT to_date('2025-03-01 ', 'yyyy-MM-dd')
SELECT to_timestamp('2025-03-01 10:20:30.1234', 'yyyy-MM-dd HH:mm:ss.SSS')
SELECT to_timestamp('2025-03-01 10:20:30.12', 'yyyy-MM-dd HH:mm:ss.SSS'), to_date('20250301', 'yyyyMMdd'), to_date('01 Mar 25', 'dd MMM yy')
SELECT '2025-03-01' + INTERVAL 1 DAY, '2025-03-01 10:00:00' - INTERVAL 2 HOURS
SELECT typeof(nullif(1, 2.5)), nullif(1, 2.5), typeof(nullif(n, 2L)) FROM edge
SELECT typeof(row_number() OVER (ORDER BY id)), typeof(rank() OVER (ORDER BY id)), typeof(ntile(2) OVER (ORDER BY id)), typeof(sequence(1, 3)) FROM edge
SELECT array_join(array(1e0, 1e10, NULL), ','), array_join(array(1e0, NULL), ',', '-')
SELECT sum(CAST(n AS STRING)), avg(CAST(n AS STRING)) FROM edge
SELECT id, n LIKE '%1%', d LIKE '2024%' FROM edge
SELECT s.a, s.b FROM (SELECT named_struct('a', 1, 'b', 2) AS s UNION ALL SELECT named_struct('b', 3, 'a', 4))
SELECT id, count(*) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 7 DAYS PRECEDING AND CURRENT ROW) FROM edge WHERE year(ts) BETWEEN 1900 AND 2100
