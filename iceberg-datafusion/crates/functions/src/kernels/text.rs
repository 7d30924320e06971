//! Kernels of text and bytes.

use std::ops::Range;

use arrow::array::new_null_array;
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use datafusion::common::{exec_datafusion_err, exec_err};
use itertools::Itertools;

use super::row::{Bytes, Int, Long, Row, Text, Texts, by_row};
use crate::definition::Definition;

/// The most bytes that padding may give.
const MAX_PADDED_BYTES: i64 = 1 << 24;

pub(super) static KERNELS: &[Definition] = &[
    Definition {
        names: &["concat_all"],
        takes: "texts, or binary values",
        returns: |types, _| {
            Some(if types.first()?.is_binary() { Bytes::data_type() } else { Text::data_type() })
        },
        run: |call| {
            let mut parts =
                (0..call.arguments.len()).map(|position| call.cast(position, call.result));
            let first =
                parts.next().unwrap_or_else(|| Ok(new_null_array(call.result, call.rows)))?;
            parts.try_fold(first, |joined, part| Ok(concat_elements_dyn(&joined, &part?)?))
        },
    },
    by_row!(count_bytes(bytes: Bytes) -> Int),
    by_row!(text_from(text: Text, start: Long, length: Long) -> Text),
    by_row!(bytes_from(bytes: Bytes, start: Long, length: Long) -> Bytes),
    by_row!(pad_bytes(bytes: Bytes, length: Long, padding: Bytes, side: Text) -> Bytes),
    by_row!(find_bytes(bytes: Bytes, part: Bytes) -> Int),
    by_row!(locate(part: Text, text: Text, start: Long) -> Int),
    by_row!(split_text(text: Text, separator: Text, limit: Long) -> Texts),
    by_row!(capitalize_words(text: Text) -> Text),
    by_row!(mask(text: Text, upper: Text, lower: Text, digit: Text, other: Text) -> Text),
    by_row!(encode_text(text: Text, charset: Text) -> Bytes),
    by_row!(decode_text(bytes: Bytes, charset: Text) -> Text),
    by_row!(mime_lines(text: Text) -> Text),
];

fn count_bytes(bytes: &[u8]) -> Row<i32> {
    Ok(Some(bytes.len() as i32))
}

/// The part of `count` items from `start`, which counts from 1, or from the end if it is negative.
fn window(count: impl FnOnce() -> usize, start: i64, length: i64) -> Range<usize> {
    let first = if start < 0 { count() as i64 + start } else { (start - 1).max(0) };
    let index = |position: i64| usize::try_from(position).unwrap_or(0);
    index(first)..index(first.saturating_add(length).max(first))
}

fn text_from(text: &str, start: i64, length: i64) -> Row<&str> {
    let part = window(|| text.chars().count(), start, length);
    let offset = |text: &str, chars| text.char_indices().nth(chars).map_or(text.len(), |it| it.0);
    let rest = &text[offset(text, part.start)..];
    Ok(Some(if part.len() >= rest.len() { rest } else { &rest[..offset(rest, part.len())] }))
}

fn bytes_from(bytes: &[u8], start: i64, length: i64) -> Row<&[u8]> {
    let part = window(|| bytes.len(), start, length);
    Ok(Some(&bytes[part.start.min(bytes.len())..part.end.min(bytes.len())]))
}

fn pad_bytes(bytes: &[u8], length: i64, padding: &[u8], side: &str) -> Row<Vec<u8>> {
    if length > MAX_PADDED_BYTES {
        return exec_err!("a value can be padded to at most {MAX_PADDED_BYTES} bytes");
    }
    let length = usize::try_from(length).unwrap_or(0);
    let kept = &bytes[..length.min(bytes.len())];
    let added = padding.iter().copied().cycle().take(length - kept.len()).collect_vec();
    Ok(Some(if side == "left" { [&added, kept] } else { [kept, &added] }.concat()))
}

fn find_bytes(bytes: &[u8], part: &[u8]) -> Row<i32> {
    let found = (0..=bytes.len()).find(|&at| bytes[at..].starts_with(part));
    Ok(Some(found.map_or(0, |at| at as i32 + 1)))
}

fn locate(part: &str, text: &str, start: i64) -> Row<i32> {
    let Ok(skipped) = usize::try_from(start.saturating_sub(1)) else { return Ok(Some(0)) };
    if part.is_empty() {
        return Ok(Some(1));
    }
    let from = text.char_indices().nth(skipped).map_or(text.len(), |it| it.0);
    let found = text[from..].find(part).map(|at| text[..from + at].chars().count());
    Ok(Some(found.map_or(0, |before| before as i32 + 1)))
}

/// An empty separator gives the characters. A limit below 1 is none.
fn split_text<'a>(text: &'a str, separator: &str, limit: i64) -> Row<Vec<&'a str>> {
    let limit = usize::try_from(limit).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    if !separator.is_empty() || text.is_empty() {
        return Ok(Some(text.splitn(limit, separator).take(text.len() + 1).collect()));
    }
    let starts = text.char_indices().map(|it| it.0).take(limit).chain([text.len()]);
    Ok(Some(starts.tuple_windows().map(|(start, end)| &text[start..end]).collect()))
}

/// Only a space starts a word.
fn capitalize_words(text: &str) -> Row<String> {
    let mut before = ' ';
    let capitalize = |letter: char| match std::mem::replace(&mut before, letter) {
        ' ' => letter.to_uppercase().exactly_one().unwrap_or(letter),
        _ => letter,
    };
    Ok(Some(text.to_lowercase().chars().map(capitalize).collect()))
}

/// An empty replacement keeps its kind of character.
fn mask(text: &str, upper: &str, lower: &str, digit: &str, other: &str) -> Row<String> {
    if [upper, lower, digit, other].iter().any(|it| it.chars().nth(1).is_some()) {
        return exec_err!("mask replaces each character by a single one");
    }
    let masked = |own: char| {
        let replacement = match own {
            _ if own.is_uppercase() => upper,
            _ if own.is_lowercase() => lower,
            _ if own.is_numeric() => digit,
            _ => other,
        };
        replacement.chars().next().unwrap_or(own)
    };
    Ok(Some(text.chars().map(masked).collect()))
}

fn unknown_charset<T>(charset: &str) -> Row<T> {
    exec_err!(
        "the character sets are UTF-8, US-ASCII, ISO-8859-1, UTF-16BE and UTF-16LE, not '{charset}'"
    )
}

/// A character that the set lacks becomes `?`, as in Spark.
fn encode_text(text: &str, charset: &str) -> Row<Vec<u8>> {
    let up_to =
        |last: char| text.chars().map(|it| if it <= last { it as u8 } else { b'?' }).collect();
    Ok(Some(match charset.to_ascii_lowercase().as_str() {
        "utf-8" | "utf8" => text.into(),
        "us-ascii" => up_to('\x7f'),
        "iso-8859-1" => up_to('ÿ'),
        "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => return unknown_charset(charset),
    }))
}

/// Bytes that spell no character become U+FFFD, as in Spark.
fn decode_text(bytes: &[u8], charset: &str) -> Row<String> {
    let up_to = |last| bytes.iter().map(move |&it| if it <= last { it.into() } else { '\u{fffd}' });
    let utf16 = |unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (units, []) => Ok(String::from_utf16_lossy(&units.iter().copied().map(unit).collect_vec())),
        _ => Err(exec_datafusion_err!("UTF-16 has an even number of bytes")),
    };
    Ok(Some(match charset.to_ascii_lowercase().as_str() {
        "utf-8" | "utf8" => String::from_utf8_lossy(bytes).into_owned(),
        "us-ascii" => up_to(0x7f).collect(),
        "iso-8859-1" => up_to(0xff).collect(),
        "utf-16be" => utf16(u16::from_be_bytes)?,
        "utf-16le" => utf16(u16::from_le_bytes)?,
        _ => return unknown_charset(charset),
    }))
}

/// Base64 in lines of 76 characters, as Spark 3.5 writes it.
fn mime_lines(text: &str) -> Row<String> {
    Ok(Some(text.as_bytes().chunks(76).map(String::from_utf8_lossy).join("\r\n")))
}
