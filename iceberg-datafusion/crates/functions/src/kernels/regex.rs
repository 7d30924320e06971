//! Kernels of regular expressions, with the classes and the empty matches of Java's.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use itertools::Itertools;
use regex::{Captures, Match, Regex};

use super::lists::{list_of, rows_of, with_values};
use super::row::{Boolean, Compile, Compiled, Int, Long, Row, Text, Texts, by_row};
use super::values::numbered;
use crate::definition::{Call, Definition};

type Pattern = Compiled<Regex>;

pub(super) static KERNELS: &[Definition] = &[
    by_row!(has_match(text: Text, pattern: Pattern) -> Boolean),
    by_row!(count_matches(text: Text, pattern: Pattern) -> Int),
    by_row!(match_position(text: Text, pattern: Pattern) -> Int),
    by_row!(first_match(text: Text, pattern: Pattern, group: Long) -> Text),
    by_row!(match_or_empty(text: Text, pattern: Pattern, group: Long) -> Text),
    by_row!(all_matches(text: Text, pattern: Pattern, group: Long) -> Texts),
    by_row!(replace_matches(text: Text, pattern: Pattern, replacement: Text) -> Text),
    by_row!(known_groups(pattern: Pattern, replacement: Text) -> Text),
    by_row!(split_at_matches(text: Text, pattern: Pattern, limit: Long) -> Texts),
    Definition {
        names: &["text_pairs"],
        takes: "a text and two regular expressions",
        returns: |types, _| {
            (types.len() == 3)
                .then(|| list_of(&DataType::Struct(numbered([DataType::Utf8, DataType::Utf8]))))
        },
        run: text_pairs,
    },
    by_row!(like_pattern(pattern: Text, escape: Text) -> Text),
];

impl Compile for Regex {
    fn compile(pattern: &str) -> Result<Self> {
        Self::new(&with_ascii_classes(pattern)).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            exec_datafusion_err!("cannot use the regular expression '{pattern}': {cause}")
        })
    }
}

/// To Java and RE2, `\d`, `\w` and `\s` are classes of ASCII. To the regex crate they are Unicode's.
fn with_ascii_classes(pattern: &str) -> String {
    const NAMED: [&str; 8] =
        ["Alpha", "Alnum", "Digit", "Lower", "Upper", "Punct", "Space", "XDigit"];
    let (mut translated, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('\\') {
        let length = after.chars().next().map_or(0, char::len_utf8);
        let (letter, mut after) = after.split_at(length);
        translated += before;
        match letter {
            "d" => translated += "[0-9]",
            "D" => translated += "[^0-9]",
            "w" => translated += "[[:word:]]",
            "W" => translated += "[[:^word:]]",
            "s" => translated += "[[:space:]]",
            "S" => translated += "[[:^space:]]",
            "<" | ">" => translated += letter,
            "Q" => {
                let (quoted, end) = after.split_once("\\E").unwrap_or((after, ""));
                translated += &regex::escape(quoted);
                after = end;
            }
            "p" if let Some((name, end)) =
                after.strip_prefix('{').and_then(|it| it.split_once('}'))
                && NAMED.contains(&name) =>
            {
                translated += &format!("[[:{}:]]", name.to_lowercase());
                after = end;
            }
            _ => translated.extend(["\\", letter]),
        }
        rest = after;
    }
    translated + rest
}

/// Each match. Unlike in the regex crate's own search, an empty one may follow right after another.
fn matches<'t>(text: &'t str, pattern: &Regex) -> impl Iterator<Item = Match<'t>> {
    std::iter::successors(pattern.find(text), move |last| {
        let step = if last.is_empty() { text[last.end()..].chars().next()?.len_utf8() } else { 0 };
        pattern.find_at(text, last.end() + step)
    })
}

fn groups<'t>(text: &'t str, pattern: &Regex) -> impl Iterator<Item = Captures<'t>> {
    matches(text, pattern).filter_map(|found| pattern.captures_at(text, found.start()))
}

fn group_index(pattern: &Regex, group: i64) -> Result<usize> {
    let count = pattern.captures_len() - 1;
    let index = usize::try_from(group).ok().filter(|index| *index <= count);
    index.ok_or_else(|| {
        exec_datafusion_err!("the regular expression has {count} groups, so no group {group}")
    })
}

fn has_match(text: &str, pattern: &Regex) -> Row<bool> {
    Ok(Some(pattern.is_match(text)))
}

fn count_matches(text: &str, pattern: &Regex) -> Row<i32> {
    Ok(Some(matches(text, pattern).count() as i32))
}

fn match_position(text: &str, pattern: &Regex) -> Row<i32> {
    Ok(Some(pattern.find(text).map_or(0, |found| text[..found.start()].chars().count() as i32 + 1)))
}

/// NULL if nothing matches, or the group takes no part in the match.
fn first_match<'t>(text: &'t str, pattern: &Regex, group: i64) -> Row<&'t str> {
    let Some(groups) = pattern.captures(text) else { return Ok(None) };
    Ok(groups.get(group_index(pattern, group)?).map(|found| found.as_str()))
}

fn match_or_empty<'t>(text: &'t str, pattern: &Regex, group: i64) -> Row<&'t str> {
    Ok(first_match(text, pattern, group)?.or(Some("")))
}

fn all_matches<'t>(text: &'t str, pattern: &Regex, group: i64) -> Row<Vec<&'t str>> {
    let part = |groups: Captures<'t>| {
        Ok(groups.get(group_index(pattern, group)?).map_or("", |it| it.as_str()))
    };
    groups(text, pattern).map(part).collect::<Result<_>>().map(Some)
}

fn replace_matches(text: &str, pattern: &Regex, replacement: &str) -> Row<String> {
    let (mut replaced, mut copied) = (String::new(), 0);
    let has_groups = replacement.contains(['$', '\\']);
    for found in matches(text, pattern) {
        replaced += &text[copied..found.start()];
        match has_groups.then(|| pattern.captures_at(text, found.start())).flatten() {
            Some(groups) => expand(replacement, &groups, &mut replaced)?,
            None => replaced += replacement,
        }
        copied = found.end();
    }
    Ok(Some(replaced + &text[copied..]))
}

/// `$1` and `${name}` stand for groups, and a backslash makes the next character plain.
fn expand(replacement: &str, groups: &Captures, out: &mut String) -> Result<()> {
    let invalid = || {
        exec_err!("the replacement '{replacement}' has a $ without a group, or ends in a backslash")
    };
    let mut rest = replacement;
    while let Some(at) = rest.find(['$', '\\']) {
        let after = &rest[at + 1..];
        *out += &rest[..at];
        let is_group =
            |digits: &usize| after[..*digits].parse().is_ok_and(|it: usize| it < groups.len());
        let (text, length) = if rest[at..].starts_with('\\') {
            let Some(plain) = after.chars().next() else { return invalid() };
            (Some(&after[..plain.len_utf8()]), plain.len_utf8())
        } else if let Some((name, _)) = after.strip_prefix('{').and_then(|it| it.split_once('}')) {
            (groups.name(name).map(|it| it.as_str()), name.len() + 2)
        } else {
            let digits = after.bytes().take_while(u8::is_ascii_digit).count();
            let Some(digits) = (1..=digits).take_while(is_group).last() else { return invalid() };
            let group = after[..digits].parse().ok().and_then(|index| groups.get(index));
            (group.map(|it| it.as_str()), digits)
        };
        *out += text.unwrap_or_default();
        rest = &after[length..];
    }
    *out += rest;
    Ok(())
}

/// A replacement for the regex crate, in which each `$` that names no group of the pattern is plain.
fn known_groups(pattern: &Regex, replacement: &str) -> Row<String> {
    let is_group = |name: &&str| {
        name.parse().is_ok_and(|index: usize| index < pattern.captures_len())
            || pattern.capture_names().contains(&Some(name))
    };
    let (mut escaped, mut rest) = (String::new(), replacement);
    while let Some((before, after)) = rest.split_once('$') {
        let run = |is_part: fn(char) -> bool| {
            after.split_at(after.find(|it| !is_part(it)).unwrap_or(after.len()))
        };
        let braced = after.strip_prefix('{').and_then(|it| it.split_once('}'));
        let mut readings = braced.into_iter().chain([
            run(|it| it.is_ascii_digit()),
            run(|it| it.is_ascii_alphanumeric() || it == '_'),
        ]);
        escaped += before;
        rest = match readings.find(|(name, _)| is_group(name)) {
            Some((name, rest)) => {
                escaped.extend(["${", name, "}"]);
                rest
            }
            None => {
                escaped += "$$";
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    Ok(Some(escaped + rest))
}

/// A limit below 1 is none.
fn split_at_matches<'t>(text: &'t str, pattern: &Regex, limit: i64) -> Row<Vec<&'t str>> {
    let cuts = usize::try_from(limit.saturating_sub(1)).unwrap_or(usize::MAX);
    let is_cut = |found: &Match| {
        found.end() > 0 && (found.start() < text.len() || !pattern.as_str().is_empty())
    };
    let (mut parts, mut start) = (Vec::new(), 0);
    for found in matches(text, pattern).filter(is_cut).take(cuts) {
        parts.push(&text[start..found.start()]);
        start = found.end();
    }
    parts.push(&text[start..]);
    Ok(Some(parts))
}

/// Splits a text at the first pattern, and each part once at the second.
fn text_pairs(call: &Call) -> Result<ArrayRef> {
    let (texts, between, within) =
        (Text::read(call, 0)?, Pattern::read(call, 1)?, Pattern::read(call, 2)?);
    let mut values = Vec::new();
    let keys = Texts::collect((0..call.rows).map(|row| {
        let (Some(text), Some(between), Some(within)) =
            (texts.get(row), between.get(row), within.get(row))
        else {
            return Ok(None);
        };
        let mut keys = Vec::new();
        for pair in split_at_matches(text, between, 0)?.unwrap_or_default() {
            let mut parts = split_at_matches(pair, within, 2)?.into_iter().flatten();
            keys.extend(parts.next());
            values.push(parts.next());
        }
        Ok(Some(keys))
    }))?;
    let columns = vec![
        Arc::clone(keys.as_list::<i32>().values()),
        Text::collect(values.into_iter().map(Ok))?,
    ];
    with_values(keys.as_list(), rows_of(columns)?)
}

/// The same pattern of LIKE, with a backslash as its escape character. An empty `escape` is none.
fn like_pattern(pattern: &str, escape: &str) -> Row<String> {
    if escape.chars().nth(1).is_some() {
        return exec_err!("the ESCAPE of LIKE must be one character, not '{escape}'");
    }
    let (mut translated, mut chars) = (String::new(), pattern.chars());
    while let Some(mut next) = chars.next() {
        let is_escaped = escape.starts_with(next);
        if is_escaped {
            let ends =
                || exec_datafusion_err!("the pattern '{pattern}' ends in its escape character");
            next = chars.next().ok_or_else(ends)?;
        }
        if next == '\\' || is_escaped && matches!(next, '%' | '_') {
            translated.push('\\');
        }
        translated.push(next);
    }
    Ok(Some(translated))
}
