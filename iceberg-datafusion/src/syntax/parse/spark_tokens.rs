//! Spark's strings and numbers.

use datafusion::error::Result;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

use crate::error::hinted;
use crate::names;

/// Makes each string a plain one, joins those that follow each other, and puts the suffix of a number such as `2S` into
/// its digits. A token that has gone into the one before becomes a space.
pub(super) fn normalize(tokens: &mut [&mut TokenWithSpan]) {
    let mut previous: Option<&mut TokenWithSpan> = None;
    for next in tokens {
        let text = match &mut next.token {
            Token::SingleQuotedString(text) => Some(unescaped(text, '\'')),
            Token::DoubleQuotedString(text) => Some(unescaped(text, '"')),
            Token::SingleQuotedRawStringLiteral(text)
            | Token::DoubleQuotedRawStringLiteral(text) => Some(std::mem::take(text)),
            Token::Word(word) if word.quote_style.is_some() => {
                word.value = word.value.replace("``", "`");
                None
            }
            _ => None,
        };
        if let Some(text) = text {
            next.token = Token::SingleQuotedString(text);
        }
        let touches =
            previous.as_ref().is_some_and(|previous| previous.span.end == next.span.start);
        match (previous.as_mut().map(|previous| &mut previous.token), &next.token) {
            (Some(Token::SingleQuotedString(first)), Token::SingleQuotedString(second)) => {
                *first += second
            }
            (Some(Token::Number(digits, false)), Token::Word(word))
                if touches
                    && ["Y", "S", "L", "F", "D", "BD"]
                        .contains(&word.value.to_uppercase().as_str()) =>
            {
                *digits += &word.value.to_uppercase();
            }
            _ => {
                previous = Some(next);
                continue;
            }
        }
        next.token = Token::Whitespace(Whitespace::Space);
    }
}

/// Puts the value of a variable in place of each `${name}` in a string. It stays a part of that string.
pub(super) fn substitute(
    token: &mut TokenWithSpan,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<()> {
    let Token::SingleQuotedString(text) = &mut token.token else { return Ok(()) };
    let mut pieces = text.split("${");
    let mut whole = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let reference = piece
            .split_once('}')
            .map(|(name, rest)| (name.rsplit(':').next().unwrap_or(name), rest));
        let Some((name, rest)) = reference.filter(|(name, _)| names::is_plain(name)) else {
            whole.extend(["${", piece]);
            continue;
        };
        let hint = format!("give it one with --var {name}=... or SET VARIABLE {name} = '...'");
        whole += &variable(name).ok_or_else(|| {
            hinted(token.span, format!("${{{name}}} has no text as its value here"), Some(hint))
        })?;
        whole += rest;
    }
    *text = whole;
    Ok(())
}

/// Two quotes in a row end one string and start the next, so they leave nothing.
fn unescaped(text: &str, quote: char) -> String {
    let (mut units, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        let Some(escaped) = rest.chars().next().filter(|_| first == '\\') else {
            units.extend(first.encode_utf16(&mut [0; 2]).iter().filter(|_| first != quote));
            continue;
        };
        let code = |from, to, radix| {
            u32::from_str_radix(rest.get(from..to)?, radix).ok().map(|code| (code, to))
        };
        let (code, length) = match escaped {
            'u' => code(1, 5, 16),
            'U' => code(1, 9, 16),
            '0' | '1' => code(0, 3, 8),
            _ => None,
        }
        .unwrap_or_else(|| {
            let plain = "0\0b\x08n\nr\rt\tZ\x1a"
                .as_bytes()
                .chunks(2)
                .find(|pair| char::from(pair[0]) == escaped);
            (plain.map_or(escaped.into(), |pair| pair[1].into()), escaped.len_utf8())
        });
        // These two keep their backslash, for LIKE.
        units.extend(matches!(escaped, '%' | '_').then_some(u16::from(b'\\')));
        match char::from_u32(code) {
            Some(whole) => units.extend(whole.encode_utf16(&mut [0; 2]).iter()),
            None => units.push(code as u16),
        }
        rest = &rest[length..];
    }
    String::from_utf16_lossy(&units)
}
