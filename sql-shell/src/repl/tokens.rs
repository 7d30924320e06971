//! The tokens of SQL that is still being typed.

use std::ops::Range;

use iceberg_datafusion::datafusion::sql::sqlparser::dialect::GenericDialect;
use iceberg_datafusion::datafusion::sql::sqlparser::tokenizer::{
    Location, Token, Tokenizer, Whitespace,
};

/// The words worth colouring and completing. The parser's own list has a thousand, `name` and `id` among them.
const KEYWORDS: &str = "\
    ADD ALL ALTER ANALYZE AND ANY ARRAY AS ASC ATTACH BEGIN BETWEEN BIGINT BINARY BOOLEAN BRANCH BY CALL CASE \
    CAST CATALOGS COLUMN COLUMNS COMMENT COMMIT COPY CREATE CROSS DATE DECIMAL DEFAULT DELETE DESC DESCRIBE \
    DISTINCT DOUBLE DROP ELSE END EXCEPT EXCLUDE EXECUTE EXISTS EXPLAIN FALSE FIELD FILTER FIRST FLOAT FOR FROM \
    FULL GROUP HAVING IF ILIKE IN INNER INSERT INT INTERSECT INTERVAL INTO IS JOIN LAST LEFT LIKE LIMIT LOCATION \
    MAP MATCHED MATERIALIZED MERGE NAMESPACE NAMESPACES NOT NULL NULLS OF OFFSET ON OR ORDER ORDERED OUTER OVER OVERWRITE \
    PARTITION PARTITIONED PREPARE PURGE QUALIFY RECURSIVE REFRESH RENAME REPLACE RETAIN RIGHT ROLLBACK SELECT SET SHOW \
    STRING STRUCT SYSTEM_TIME SYSTEM_VERSION TABLE TABLES TAG TBLPROPERTIES THEN TIMESTAMP TIMESTAMPTZ TO \
    TRANSACTION TRUE TRUNCATE UNION UNSET UPDATE USE USING VALUES VERSION VIEW VIEWS WHEN WHERE WINDOW WITH \
    WRITE";

pub(super) fn keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.split(' ')
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Keyword,
    Name,
    Number,
    Text,
    /// From a quote or comment that is still open, to the end.
    Unfinished,
    Comment,
    Space,
    Symbol,
}

/// Covers the whole text, in order.
pub(super) fn tokens(sql: &str) -> Vec<(Kind, Range<usize>)> {
    let mut found = Vec::new();
    // On an error the tokens before it remain, and the rest is unfinished.
    let _ = Tokenizer::new(&GenericDialect {}, sql).tokenize_with_location_into_buf(&mut found);
    let mut chars = sql.chars();
    let (mut place, mut start) = (Location::new(1, 1), 0);
    let mut tokens = Vec::new();
    for token in found {
        while place < token.span.end
            && let Some(c) = chars.next()
        {
            place = if c == '\n' {
                Location::new(place.line + 1, 1)
            } else {
                Location::new(place.line, place.column + 1)
            };
        }
        let end = sql.len() - chars.as_str().len();
        tokens.push((kind(&token.token), start..end));
        start = end;
    }
    if start < sql.len() {
        tokens.push((Kind::Unfinished, start..sql.len()));
    }
    tokens
}

fn kind(token: &Token) -> Kind {
    match token {
        Token::Word(word)
            if word.quote_style.is_none()
                && keywords().any(|k| k.eq_ignore_ascii_case(&word.value)) =>
        {
            Kind::Keyword
        }
        Token::Word(_) => Kind::Name,
        Token::Number(..) => Kind::Number,
        Token::SingleQuotedString(_)
        | Token::DollarQuotedString(_)
        | Token::EscapedStringLiteral(_) => Kind::Text,
        Token::Whitespace(
            Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_),
        ) => Kind::Comment,
        Token::Whitespace(_) => Kind::Space,
        _ => Kind::Symbol,
    }
}
