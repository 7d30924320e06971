-- The JSON at a path such as `'$.items[0]'`. `[*]` gives an array. It is also written `json -> '$.path'`.
json_extract(json: text, path: text) AS kernel.json_at(json, path);
-- The JSON at a path as text, so a string has no quotes. It is also written `json ->> '$.path'`.
json_extract_string(json: text, path: text) AS kernel.json_text_at(json, path);
get_json_object(json: text, path: text) AS kernel.get_json_object(json, path);
-- The value at a path as text, or NULL if that is an object or an array.
json_extract_scalar | json_value(json: text, path: text) AS kernel.json_scalar_at(json, path);
-- The text under a key, and under further keys in that.
json_extract_path_text(json: text, key: text, keys: text...) AS json_as_text(json, key, keys);
-- The length of the array at a path, or NULL if that is none.
json_array_length(json: text, path: text = '$') AS kernel.json_length_at(json, path);
-- Whether the text is JSON.
json_valid(text: text) AS kernel.json_valid(text);
-- Reads JSON as a type such as `'a INT, b ARRAY<STRING>'`. What does not fit is NULL, unless the options are `map('mode', 'FAILFAST')`. They may also have a `dateFormat` and a `timestampFormat`.
from_json(json: text, type: type, options: map = NULL) AS kernel.from_json(json, type, options);
-- Any value as JSON. The options may have a `dateFormat`, a `timestampFormat` and `ignoreNullFields`.
to_json(value, options: map = NULL) AS kernel.to_json(value, false, options);
-- A JSON object of names and values in turn.
json_object | json_build_object(name: text, value, more...) AS to_json(named_struct(name, value, more));
