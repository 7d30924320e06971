//! What to write in place of a function that another engine has.

const EQUIVALENTS: &[(&str, &str)] = &[
    ("age", "end - start, or date_diff('year', start, end)"),
    ("charindex", "locate(part, text)"),
    ("convert_tz", "convert_timezone(source, target, time)"),
    ("explode", "it as a whole item of the select list, in FROM or after LATERAL VIEW"),
    ("format", "format_string('%s and %d', a, b)"),
    ("getdate", "now()"),
    ("getvariable", "$name"),
    ("json_agg", "to_json(array_agg(x))"),
    ("json_array_elements", "unnest(from_json(json, 'ARRAY<STRING>'))"),
    ("json_each", "explode(from_json(json, 'MAP<STRING, STRING>'))"),
    ("json_group_array", "to_json(array_agg(x))"),
    ("regexp_matches", "regexp_like(text, pattern), or regexp_extract_all(text, pattern)"),
    ("struct_pack", "named_struct('a', a, 'b', b)"),
    ("sysdate", "now()"),
    ("time_bucket", "date_bin(width, time, origin)"),
    ("to_number", "CAST(text AS DECIMAL(p, s))"),
    ("try", "try_cast, try_divide, try_element_at or another try_ function"),
    ("try_to_number", "TRY_CAST(text AS DECIMAL(p, s))"),
];

pub fn equivalent(name: &str) -> Option<&'static str> {
    EQUIVALENTS.iter().find(|(known, _)| *known == name).map(|(_, equivalent)| *equivalent)
}
