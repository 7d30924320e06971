//! Names in PostgreSQL's spelling.

use iceberg_datafusion::datafusion::sql::sqlparser::keywords::RESERVED_FOR_COLUMN_ALIAS;

pub(super) fn reserved_words() -> impl Iterator<Item = String> {
    let words = RESERVED_FOR_COLUMN_ALIAS.iter().map(|word| format!("{word:?}").to_lowercase());
    words.chain(["default".to_owned()])
}

/// A name as SQL, quoted only if it needs to be.
pub(in crate::postgres) fn quote_ident(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
    let is_reserved = reserved_words().any(|word| word == name);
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
