-- A list of the values.
array | list_value(values...) AS make_array(values);
-- The number of elements or entries.
size | array_size(list: list) AS CAST(array_length(list) AS INT);
size(map: map) AS CAST(cardinality(map) AS INT);
-- The element at a position from 1, or from the end if that is negative, or the value of a key. NULL if there is none.
element_at | try_element_at(list: list, position: integer) AS kernel.element(list, position, -1, false);
try_element_at(map: map, key) AS map_extract(map, key)[1];
-- The element at a position from 0, or NULL.
get(list: list, position: integer) AS kernel.element(list, position, 0, false);
-- Whether the list has the value, or the map the key.
contains(list: list, value) AS array_has(list, value);
map_contains_key | map_contains(map: map, key) AS array_has(map_keys(map), key);
-- So many elements from a position, which counts as in `element_at`.
slice(list: list, start: bigint, length: bigint) AS kernel.list_from(list, start, length);
-- The list with a value put at a position.
array_insert(list: list, position: bigint, value) AS kernel.unless_null(kernel.move_last(array_append(list, value), position), list);
-- The list in order, with NULL as the lowest value.
sort_array(list: list, ascending: boolean = true) AS kernel.sort_list(list, ascending, ascending);
-- The list in order, with NULLs last. `direction` is `'ASC'` or `'DESC'`, and `nulls` is `'NULLS FIRST'` or `'NULLS LAST'`.
array_sort | list_sort(list: list, direction: text = 'ASC') AS same(list, direction, 'NULLS LAST');
-- The list without the elements that equal the value.
array_remove(list: list, value) AS array_remove_all(list, value);
-- The sum of the elements that are not NULL, or NULL if there are none.
array_sum | list_sum(list: list) AS
    if(size(array_compact(list)) > 0, aggregate(array_compact(list), CAST(0 AS BIGINT), (total, next) -> total + next));
-- The list in the order of a lambda, which gives a negative number, 0 or a positive one for two elements.
array_sort(list: list, compare: lambda) AS kernel.sort_with(list, compare);
-- The lowest element.
list_min(list: list) AS array_min(list);
-- The integers, dates or timestamps from `start` to `stop`, both included.
sequence(start: integer, stop: integer) AS generate_series(start, stop, if(start <= stop, 1, -1));
sequence(start: integer, stop: integer, step: integer) AS generate_series(start, stop, CASE
    WHEN start < stop AND step <= 0 OR start > stop AND step >= 0 THEN raise_error('the step of a sequence must lead from its start to its stop')
    WHEN step = 0 THEN 1 ELSE step END);
sequence(start: date|timestamp, stop: date|timestamp) AS sequence(start, stop, if(start <= stop, INTERVAL '1 day', INTERVAL '-1 day'));
sequence(start: date, stop: date, step: interval) AS kernel.time_series(start, stop, step);
sequence(start: timestamp, stop: timestamp, step: interval) AS kernel.time_series(start, stop, step);
-- The results of `x -> ...` for each element. `(x, i) -> ...` also has its position, from 0.
transform(list: list, function: lambda) AS kernel.field_of_each(kernel.apply(kernel.indexed(list, 0), function), {'2': 0});
-- The elements for which `x -> ...` is true. `(x, i) -> ...` also has the position, from 0.
filter(list: list, test: lambda) AS kernel.field_of_each(kernel.where_last(kernel.apply(kernel.indexed(list, 0), test)), {'0': 0});
-- As `filter` and `transform`, with positions from 1.
list_transform | array_transform(list: list, function: lambda) AS
    kernel.field_of_each(kernel.apply(kernel.indexed(list, 1), function), {'2': 0});
list_filter | array_filter(list: list, test: lambda) AS
    kernel.field_of_each(kernel.where_last(kernel.apply(kernel.indexed(list, 1), test)), {'0': 0});
-- Whether `x -> ...` is true for all elements (`all_match`, `forall`), for none (`none_match`), or for any (the others).
exists | any_match | array_any_match(list: list, test: lambda) AS kernel.has_truth(transform(list, test), true);
forall | all_match(list: list, test: lambda) AS NOT kernel.has_truth(transform(list, test), false);
none_match(list: list, test: lambda) AS NOT any_match(list, test);
-- Folds the list with `(total, x) -> ...` from `start`, and gives the total to `finish`.
aggregate | reduce(list: list, start, merge: lambda) AS kernel.fold(list, start, merge);
aggregate | reduce(list: list, start, merge: lambda, finish: lambda) AS
    kernel.unless_null(transform([kernel.fold(list, start, merge)], finish)[1], list);
-- Folds the list with `(total, x) -> ...` from its first element.
list_reduce(list: list, merge: lambda) AS kernel.fold(slice(list, 2, 2147483647), kernel.element(list, 1, 1, true), merge);
-- The results of `(x, y) -> ...` for the elements of two lists, the shorter padded with NULL.
zip_with(first: list, second: list, function: lambda) AS
    kernel.field_of_each(kernel.apply(kernel.zipped(first, second), function), {'2': 0});
-- A map of a list of keys and one of values, or of a list of structs.
map_from_entries(entries: list) AS kernel.map_of(entries, false);
map_from_arrays(keys: list, values: list) AS
    if(size(keys) <> size(values), raise_error('a map needs as many values as keys'), map_from_entries(kernel.zipped(keys, values)));
-- A map of a text such as `'a:1,b:2'`. The separators are regular expressions.
str_to_map(text: text, between_pairs: text = ',', within_pair: text = ':') AS
    map_from_entries(kernel.text_pairs(text, between_pairs, within_pair));
-- The entries of all the maps. Of a key that several have, the last value stays.
map_concat(map: map) AS map;
map_concat(first: map, second: map, maps: map...) AS
    map_concat(kernel.unless_null(kernel.map_of(array_concat(map_entries(first), map_entries(second)), true), first, second), maps);
-- The entries for which `(key, value) -> ...` is true.
map_filter(map: map, test: lambda) AS
    map_from_entries(kernel.two_fields(kernel.where_last(kernel.apply(map_entries(map), test)), {'0': 0, '1': 0}));
-- The map with the results of `(key, value) -> ...` as its keys or its values.
transform_keys(map: map, function: lambda) AS map_from_entries(kernel.two_fields(kernel.apply(map_entries(map), function), {'2': 0, '1': 0}));
transform_values(map: map, function: lambda) AS map_from_entries(kernel.two_fields(kernel.apply(map_entries(map), function), {'0': 0, '2': 0}));
-- A map from each key of either map to the result of `(key, first, second) -> ...`.
map_zip_with(first: map, second: map, function: lambda) AS
    map_from_entries(kernel.two_fields(kernel.apply(kernel.joined_entries(map_entries(first), map_entries(second)), function), {'0': 0, '3': 0}));
