//! Names in PostgreSQL's spelling.

use iceberg_datafusion::datafusion::sql::sqlparser::keywords::{
    ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_COLUMN_ALIAS,
};

/// A name as SQL, quoted only if it needs to be.
pub(in crate::postgres) fn quote_ident(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    let keyword =
        ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).map(|at| ALL_KEYWORDS_INDEX[at]);
    let is_reserved = name == "default"
        || keyword.is_ok_and(|keyword| RESERVED_FOR_COLUMN_ALIAS.contains(&keyword));
    if is_plain && !is_reserved {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

/// The names in a list such as `a, "b,c"`, without their quotes.
pub(in crate::postgres) fn split_names(text: &str, separator: char) -> Vec<String> {
    let mut is_quoted = false;
    let parts = text.split(|c| {
        is_quoted ^= c == '"';
        c == separator && !is_quoted
    });
    let unquoted =
        |part: &str| match part.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(inside) => inside.replace("\"\"", "\""),
            None => part.trim().to_owned(),
        };
    parts.map(unquoted).collect()
}
