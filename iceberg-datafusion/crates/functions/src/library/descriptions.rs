//! What `SHOW FUNCTIONS` says of the registered functions whose own manual is missing or wrong.

const TIMES: &str = "Dates and times";
const CONDITIONS: &str = "Conditions";
const LISTS: &str = "Lists and maps";
const JSON: &str = "JSON";

/// Names, their arguments, their subject, and what they give.
const DESCRIPTIONS: &[(&str, &str, &str, &str)] = &[
    (
        "date_bin",
        "(width, time [, origin])",
        TIMES,
        "The start of the interval of this width that holds the time.",
    ),
    (
        "date_format",
        "(time, pattern)",
        TIMES,
        "The time as text, by a pattern such as `'dd.MM.yyyy'`.",
    ),
    (
        "date_trunc datetrunc",
        "(unit, time)",
        TIMES,
        "The start of the `'year'`, `'month'`, `'day'`, `'hour'` or other unit.",
    ),
    ("from_unixtime", "(seconds [, zone])", TIMES, "The time so many seconds after 1970."),
    ("timezone", "(zone, time)", TIMES, "The same as `time AT TIME ZONE zone`."),
    (
        "to_char",
        "(time, pattern)",
        TIMES,
        "The time as text, by a pattern such as `'%d.%m.%Y'` or `'DD.MM.YYYY'`.",
    ),
    ("to_date", "(value, patterns...)", TIMES, "Reads a date, by the first pattern that fits."),
    ("to_local_time", "(instant)", TIMES, "What the session's clock shows at an instant."),
    (
        "to_time",
        "(value, patterns...)",
        TIMES,
        "Reads a time of day, by the first pattern that fits.",
    ),
    (
        "to_timestamp",
        "(value, patterns...)",
        TIMES,
        "Reads an instant, by the first pattern that fits. A number counts seconds.",
    ),
    (
        "to_timestamp_seconds to_timestamp_millis to_timestamp_micros to_timestamp_nanos",
        "(value, patterns...)",
        TIMES,
        "As `to_timestamp`, in that unit.",
    ),
    ("to_unixtime", "(time, patterns...)", TIMES, "Whole seconds since 1970."),
    (
        "regexp_replace",
        "(text, pattern, replacement [, flags])",
        "Text",
        "Replaces the first match, or with the flag `'g'` all. `\\1` and `$1` stand for a group.",
    ),
    ("bool_or", "(condition)", super::AGGREGATES, "Whether the condition holds for any row."),
    ("covar_pop", "(y, x)", super::AGGREGATES, "The population covariance."),
    ("ifnull nvl", "(value, otherwise)", CONDITIONS, "The value, or `otherwise` where it is NULL."),
    (
        "nvl2",
        "(value, present, absent)",
        CONDITIONS,
        "`present` where the value is not NULL, and otherwise `absent`.",
    ),
    (
        "json_as_text",
        "(json, keys...)",
        JSON,
        "The value under these keys, as text. It is also written `json ->> key`.",
    ),
    ("json_contains", "(json, keys...)", JSON, "Whether there is a value under these keys."),
    ("json_from_scalar scalar_to_json", "(value)", JSON, "A scalar as a JSON value."),
    (
        "json_get",
        "(json, keys...)",
        JSON,
        "The value under these keys. It is also written `json -> key`.",
    ),
    (
        "json_get_array json_get_bool json_get_float json_get_int json_get_json json_get_str",
        "(json, keys...)",
        JSON,
        "The value under these keys if it has that type, or else NULL.",
    ),
    (
        "json_keys json_object_keys",
        "(json, keys...)",
        JSON,
        "The keys of the object under these keys.",
    ),
    (
        "json_len json_length",
        "(json, keys...)",
        JSON,
        "The size of the array or object under these keys.",
    ),
    ("json_union_to_text", "(value)", JSON, "A result of `json_get` as JSON text."),
    ("parse_json", "(json)", JSON, "The variant that a JSON text spells."),
    (
        "variant_get",
        "(variant, path [, type])",
        JSON,
        "The part of a variant at a path such as `'$.items[0]'`, cast to a type such as `'bigint'`.",
    ),
    (
        "try_variant_get",
        "(variant, path [, type])",
        JSON,
        "As `variant_get`, but NULL for a part that cannot be cast.",
    ),
    ("variant_to_json", "(variant)", JSON, "A variant as JSON text."),
    (
        "array_sort list_sort",
        "(list, direction, nulls)",
        LISTS,
        "The list in order, with NULLs last. `direction` is `'ASC'` or `'DESC'`, and `nulls` is `'NULLS FIRST'` or `'NULLS LAST'`.",
    ),
];

/// DataFusion's functions that the library replaces in all their forms.
pub const REPLACED: [&str; 4] = ["array_remove", "array_sum", "list_sum", "position"];

/// The arguments, the subject and the description of a function.
pub fn described(name: &str) -> Option<(&'static str, &'static str, &'static str)> {
    let found = DESCRIPTIONS.iter().find(|(names, ..)| names.split(' ').any(|known| known == name));
    found.map(|&(_, arguments, subject, description)| (arguments, subject, description))
}

/// The library's subject for a section of DataFusion's manual.
pub fn subject_of(section: &str) -> &'static str {
    match section.split(' ').next().unwrap_or_default() {
        "Time" => TIMES,
        "String" | "Binary" | "Regular" => "Text",
        "Math" | "Hashing" => "Numbers and hashes",
        "Conditional" => CONDITIONS,
        "General" | "Statistical" | "Approximate" | "Aggregate" => super::AGGREGATES,
        "Array" | "Map" | "Struct" => LISTS,
        "Ranking" | "Analytical" => "Windows",
        _ => "Other",
    }
}
