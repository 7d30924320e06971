-- The number of rows for which the condition is true.
count_if | countif(condition: boolean) AS count(CASE WHEN condition THEN 1 END);
-- The number of rows that have none of the values NULL. With `DISTINCT`, that of their combinations.
count(first, second, more...) AS count(kernel.complete_row(first, second, more));
-- The value in the row with the highest or the lowest key. Rows with a NULL key are left out.
max_by(value, key) OVER AS max(named_struct('key', key, 'value', value)) FILTER (WHERE key IS NOT NULL)['value'];
max_by(value, key) AS first_value(value ORDER BY key DESC) FILTER (WHERE key IS NOT NULL);
min_by(value, key) OVER AS min(named_struct('key', key, 'value', value)) FILTER (WHERE key IS NOT NULL)['value'];
min_by(value, key) AS first_value(value ORDER BY key) FILTER (WHERE key IS NOT NULL);
-- As `max_by` and `min_by`, among the rows whose value is not NULL.
arg_max(value, key) AS max_by(value, key) FILTER (WHERE value IS NOT NULL);
arg_min(value, key) AS min_by(value, key) FILTER (WHERE value IS NOT NULL);
-- The first or last value, in the call's `ORDER BY`. With `true`, NULLs are passed over.
first(value) AS first_value(value);
first | first_value(value, ignore_nulls: 'true') AS first_value(value) IGNORE NULLS;
first | first_value(value, ignore_nulls: 'false') AS first_value(value);
last(value) AS last_value(value);
last | last_value(value, ignore_nulls: 'true') AS last_value(value) IGNORE NULLS;
last | last_value(value, ignore_nulls: 'false') AS last_value(value);
-- Any value that is not NULL.
arbitrary(value) AS first_value(value) IGNORE NULLS;
-- Whether the condition holds in any row or, for `every`, in all.
every(condition: boolean) AS bool_and(condition);
any | some(condition: boolean) AS bool_or(condition);
-- The values as a list, with their NULLs.
list(value) AS array_agg(value);
-- The values that are not NULL, or the distinct ones in ascending order. With none, the list is empty.
collect_list(value) AS kernel.or_empty(array_agg(value) FILTER (WHERE value IS NOT NULL));
collect_set(value) AS kernel.field_of_each(kernel.value_counts(value), {'0': 0});
-- The texts with a separator between them. The order goes in the call or in `WITHIN GROUP (ORDER BY ...)`.
listagg(text: text, separator: text = '') AS string_agg(text, separator);
group_concat(text: text, separator: text = ',') AS string_agg(text, separator);
string_agg(text) AS string_agg(text, ',');
-- A map from each key to one of its values.
map_agg(key, value) AS kernel.map_of(array_agg(struct(key, value)) FILTER (WHERE key IS NOT NULL), true);
-- A map from each value to the number of rows that have it.
histogram(value) AS kernel.map_of(kernel.value_counts(value), false);
-- The most frequent value, and of several the lowest.
mode(value) AS kernel.most_frequent(kernel.value_counts(value));
-- The first value at or past a fraction of the rows, or a list of them. It is also written `percentile_disc(fraction) WITHIN GROUP (ORDER BY value)`.
percentile_disc | quantile_disc | quantile(value, fraction: double, descending: boolean = false) AS
    (kernel.discrete_percentiles(kernel.value_counts(value), [fraction], descending))[1];
percentile_disc | quantile_disc | quantile(value, fractions: list, descending: boolean = false) AS
    kernel.discrete_percentiles(kernel.value_counts(value), fractions, descending);
-- The same as `percentile_disc`, and so exact.
approx_percentile | percentile_approx | approx_quantile(value, fraction: double, accuracy: number = 10000) AS
    (kernel.discrete_percentiles(kernel.value_counts(value), [fraction], false))[1];
approx_percentile | percentile_approx | approx_quantile(value, fractions: list, accuracy: number = 10000) AS
    kernel.discrete_percentiles(kernel.value_counts(value), fractions, false);
-- The number at a fraction of the rows, between two where need be, or a list of them.
percentile(number: number, fraction: double) AS (kernel.continuous_percentiles(kernel.value_counts(number), [fraction]))[1];
percentile(number: number, fractions: list) AS kernel.continuous_percentiles(kernel.value_counts(number), fractions);
-- An estimate of the number of distinct values.
approx_count_distinct(value) AS approx_distinct(value);
-- The standard deviation and the variance of a sample.
std(number: double) AS stddev_samp(number);
variance(number: double) AS var_samp(number);
-- The skewness and the excess kurtosis of the population.
skewness(number: number) AS kernel.standard_moment(kernel.value_counts(number), 3);
kurtosis(number: number) AS kernel.standard_moment(kernel.value_counts(number), 4) - 3e0;
-- `sum` and `avg`, but NULL where a sum of integers overflows.
try_sum(number: integer) AS TRY_CAST(sum(CAST(number AS DECIMAL(20, 0))) AS BIGINT);
try_sum(number: number) AS sum(number);
try_avg(number: number) AS avg(number);
-- A bit for each of these keys of `GROUP BY`, or of all, that is set where the row is a total over it.
grouping_id(key, keys...) AS CAST(grouping(key, keys) AS BIGINT);
grouping_id() AS CAST(grouping('*') AS BIGINT);
