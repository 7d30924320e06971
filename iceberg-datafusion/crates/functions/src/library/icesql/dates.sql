-- The year.
year(time: date|timestamp|text|interval) AS date_part('year', time);
-- The quarter, from 1 to 4.
quarter(time: date|timestamp|text) AS date_part('quarter', time);
-- The month, from 1 to 12.
month(time: date|timestamp|text|interval) AS date_part('month', time);
-- The ISO week, from 1 to 53.
week | weekofyear | week_of_year(time: date|timestamp|text) AS date_part('week', time);
-- The year that the ISO week belongs to.
isoyear | year_of_week | yow(time: date|timestamp|text) AS date_part('isoyear', time);
-- The day of the month.
day | dayofmonth | day_of_month(time: date|timestamp|text|interval) AS date_part('day', time);
-- The day of the year.
dayofyear | day_of_year | doy(time: date|timestamp|text) AS date_part('doy', time);
-- The day of the week, from 0 for Sunday.
dayofweek(time: date|timestamp|text) AS date_part('dow', time);
-- The day of the week, from 0 for Monday.
weekday(time: date|timestamp|text) AS CAST((date_part('dow', time) + 6) % 7 AS INT);
-- The day of the week, from 1 for Monday.
isodow | day_of_week | dow(time: date|timestamp|text) AS CAST(weekday(time) + 1 AS INT);
-- The hour, from 0 to 23.
hour(time: date|timestamp|text|time|interval) AS date_part('hour', time);
-- The minute.
minute(time: date|timestamp|text|time|interval) AS date_part('minute', time);
-- The whole second.
second(time: date|timestamp|text|time|interval) AS date_part('second', time);
-- The name of the day, such as `Monday`.
dayname(time: timestamp) AS date_format(time, 'EEEE');
-- The name of the month, such as `March`.
monthname(time: timestamp) AS date_format(time, 'MMMM');
-- The date of a timestamp or a text.
date | from_iso8601_date(time: date) AS time;
-- The last day of the month.
last_day | last_day_of_month(date: date) AS kernel.last_day(date);
-- The first later date that is a day such as `'Tuesday'` or `'TU'`.
next_day(date: date, day: text) AS kernel.next_day(date, day);
-- The first day of the `'year'`, `'quarter'`, `'month'` or `'week'`.
trunc(date: date|timestamp|text, unit: text) AS CAST(date_trunc(unit, date) AS DATE);
-- So many days, an interval or so many units later. A unit is a word such as `'hour'` or `MONTH`.
date_add | dateadd(date: date, days: integer) AS date + days;
date_add | dateadd(time: date|timestamp, span: interval) AS time + span;
date_add | dateadd(unit: 'day'|'week'|'month'|'quarter'|'year', count: bigint, date: date|date) AS
    CAST(date + kernel.interval_of(unit, count) AS DATE);
date_add | dateadd | timestampadd(unit: unit, count: bigint, time: timestamp) AS time + kernel.interval_of(unit, count);
-- So many days, or an interval, earlier.
date_sub(date: date, days: integer) AS date - days;
date_sub(time: date|timestamp, span: interval) AS time - span;
-- So many months later. A day that the month lacks becomes its last.
add_months(date: date, months: int) AS kernel.plus_months(date, months);
-- The days from `start` to `until`.
datediff | date_diff(until: date, start: date) AS CAST(until - start AS INT);
-- The whole units from `start` to `until`, on the session's clock.
datediff | date_diff | timestampdiff | date_sub(unit: unit, start: timestamp, until: timestamp) AS
    kernel.units_between(unit, start, until);
-- The months from `start` to `until`, with a fraction in which a month has 31 days.
months_between(until: timestamp, start: timestamp, rounded: boolean = true) AS kernel.months_between(until, start, rounded);
-- A local time from its parts, or an instant if a zone is given.
make_timestamp | make_timestamp_ntz(year: int, month: int, day: int, hour: int, minute: int, second: double) AS
    kernel.local_time(year, month, day, hour, minute, second);
make_timestamp | make_timestamptz(year: int, month: int, day: int, hour: int, minute: int, second: double, zone: text) AS
    make_timestamp(year, month, day, hour, minute, second) AT TIME ZONE zone;
-- An interval from its parts.
make_interval(years: bigint = 0, months: bigint = 0, weeks: bigint = 0, days: bigint = 0, hours: bigint = 0, mins: bigint = 0, secs: double = 0) AS
    kernel.interval_of('month', years * 12 + months) + make_dt_interval(weeks * 7 + days, hours, mins, secs);
make_dt_interval(days: bigint = 0, hours: bigint = 0, mins: bigint = 0, secs: double = 0) AS
    kernel.interval_of('day', days) + kernel.interval_of('minute', hours * 60 + mins) + INTERVAL '1 second' * secs;
-- The local time now, in the session's zone.
localtimestamp() AS CAST(now() AS TIMESTAMP);
-- The date today, in the session's zone.
curdate() AS current_date;
-- What clocks in the zone show when those in UTC show `time`.
from_utc_timestamp(time: timestamp, zone: text) AS (CAST(time AS TIMESTAMP) AT TIME ZONE 'UTC') AT TIME ZONE zone;
from_utc_timestamp(time: instant, zone: text) AS time AT TIME ZONE zone;
-- What clocks in UTC show when those in the zone show `time`.
to_utc_timestamp(time: timestamp, zone: text) AS convert_timezone(zone, 'UTC', time);
-- What clocks in the `target` zone show when those in the `source` zone, or the session's, show `time`.
convert_timezone(source: text, target: text, time: timestamp) AS (CAST(time AS TIMESTAMP) AT TIME ZONE source) AT TIME ZONE target;
convert_timezone(target: text, time: instant) AS time AT TIME ZONE target;
-- Seconds since 1970, with their fraction. A local time counts as UTC.
epoch(time: date|timestamp|interval) AS date_part('epoch', time);
-- Milliseconds since 1970, or the local time of so many.
epoch_ms(time: instant) AS unix_millis(time);
epoch_ms(time: date|local) AS unix_millis(CAST(time AS TIMESTAMP) AT TIME ZONE 'UTC');
epoch_ms(milliseconds: integer) AS timestamp_millis(milliseconds) AT TIME ZONE 'UTC';
-- Whole seconds since 1970, of now or of a time. Text may have a pattern.
unix_timestamp() AS to_unixtime(now());
unix_timestamp | to_unix_timestamp | unix_seconds(time: instant) AS to_unixtime(time);
unix_timestamp | to_unix_timestamp(text: text, pattern: text) AS to_unixtime(text, pattern);
-- Whole microseconds or milliseconds since 1970.
unix_millis(time: instant) AS unix_micros(date_trunc('millisecond', time)) / 1000;
unix_micros(time: instant) AS kernel.micros(time AT TIME ZONE 'UTC');
-- The instant so long after 1970.
timestamp_seconds(seconds: number) AS to_timestamp(seconds);
timestamp_millis(milliseconds: bigint) AS to_timestamp_micros(milliseconds * 1000);
timestamp_micros(microseconds: bigint) AS to_timestamp_micros(microseconds);
-- The date so many days after 1970, and the days of a date since 1970.
unix_date(date: date) AS datediff(date, DATE '1970-01-01');
date_from_unix_date(days: int) AS DATE '1970-01-01' + days;
-- Writes or reads a time by a pattern such as `'%d.%m.%Y'`. `%g` is milliseconds, and `%f` microseconds.
strftime(time: date|timestamp|time, pattern: text) AS to_char(time, replace(replace(replace(pattern, '%f', '%6f'), '%g', '%3f'), '%n', '%9f'));
strftime(pattern: text, time: date|timestamp) AS strftime(time, pattern);
strptime(text: text, pattern: text) AS CAST(to_timestamp(text, replace(replace(pattern, '.%g', '%.f'), '.%f', '%.f')) AS TIMESTAMP);
-- Writes or reads a time by a pattern such as `'dd.MM.yyyy'`.
format_datetime(time: timestamp, pattern: text) AS date_format(time, pattern);
parse_datetime(text: text, pattern: text) AS kernel.spark_parse_time(text, pattern, CAST(NULL AS TIMESTAMPTZ));
-- Reads a local time by a pattern of MySQL's, such as `'%Y-%m-%d %H:%i:%s'`.
date_parse(text: text, pattern: text) AS CAST(to_timestamp(text, kernel.mysql_pattern(pattern)) AS TIMESTAMP);
-- Reads an instant, or a local time.
to_timestamp_ltz | from_iso8601_timestamp(time: instant) AS time;
to_timestamp_ltz(text: text, pattern: text) AS to_timestamp(text, pattern);
to_timestamp_ntz(time: timestamp) AS CAST(time AS TIMESTAMP);
to_timestamp_ntz(text: text, pattern: text) AS kernel.spark_parse_time(text, pattern, CAST(NULL AS TIMESTAMP));
-- As without `try_`, but NULL for text that fits no pattern.
try_to_timestamp(value) AS TRY_CAST(value AS TIMESTAMPTZ);
try_to_timestamp(text: text, pattern: text, patterns: text...) AS kernel.try_parse_time(text, pattern, patterns, CAST(NULL AS TIMESTAMPTZ));
try_to_date(value) AS TRY_CAST(value AS DATE);
try_to_date(text: text, pattern: text, patterns: text...) AS kernel.try_parse_time(text, pattern, patterns, CAST(NULL AS DATE));
try_strptime(text: text, pattern: text) AS kernel.try_parse_time(text, replace(replace(pattern, '.%g', '%.f'), '.%f', '%.f'), CAST(NULL AS TIMESTAMP));
