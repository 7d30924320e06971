//! Hive-style folder names, such as `city=Oslo`.

use std::fmt::Write;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Appends `name=value`, in which nothing can be taken for a separator, a wildcard or NULL.
pub(super) fn push_folder(name: &str, value: Option<&str>, path: &mut String) {
    push_escaped(name, name.starts_with('.'), path);
    path.push('=');
    match value {
        Some(value) => push_escaped(value, value == NULL, path),
        None => path.push_str(NULL),
    }
}

fn push_escaped(text: &str, escapes_first: bool, path: &mut String) {
    for (at, character) in text.char_indices() {
        // Windows drops a dot at the end of a name.
        let is_plain = character.is_alphanumeric()
            || matches!(character, '-' | '_')
            || (character == '.' && at + 1 < text.len());
        if is_plain && !(escapes_first && at == 0) {
            path.push(character);
        } else {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                write!(path, "%{byte:02X}").ok();
            }
        }
    }
}

/// The names and values in the folders of a file's path, outermost first.
pub(super) fn folders(file: &str) -> Vec<(String, Option<String>)> {
    let mut parts = file.split(std::path::is_separator);
    parts.next_back();
    let pairs =
        parts.filter_map(|folder| folder.split_once('=').filter(|(name, _)| !name.is_empty()));
    pairs
        .map(|(name, value)| (unescaped(name), (value != NULL).then(|| unescaped(value))))
        .collect()
}

/// What is not percent-encoded UTF-8 stays as it is written.
fn unescaped(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    while let [first, after @ ..] = rest {
        rest = after;
        if let (b'%', [high, low, after @ ..]) = (first, after)
            && let Some((high, low)) = digit(high).zip(digit(low))
        {
            bytes.push((high * 16 + low) as u8);
            rest = after;
        } else {
            bytes.push(*first);
        }
    }
    String::from_utf8(bytes).unwrap_or_else(|_| text.to_owned())
}
