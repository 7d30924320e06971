//! From text to tokens, and the changes to them that let sqlparser read what it otherwise would not.
//!
//! Afterwards all dialects have the same tokens. A name in `"` matches exactly, and one in backticks as if unquoted.

use std::collections::HashSet;

use datafusion::error::Result;
use datafusion::sql::sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{
    Span, Token, TokenWithSpan, Tokenizer, Whitespace, Word,
};
use icesql_functions::{Dialect, library};

use super::dialect::{self, IcebergDialect};
use super::spark_tokens;
use crate::error::error_at;

const BLANK: Token = Token::Whitespace(Whitespace::Space);

/// The quote of a word that stands where a name was left out. The tokenizer never makes it.
pub(crate) const NO_NAME: char = '[';

/// The text of a variable, by its name. `None` if there is no such variable, or it is not text.
pub(crate) type Texts<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Adds the tokens of `sql` to `tokens`, up to any error.
pub(crate) fn read(
    sql: &str,
    dialect: Dialect,
    tokens: &mut Vec<TokenWithSpan>,
) -> Result<(), ParserError> {
    let rules = IcebergDialect::for_tokens(0, dialect);
    Ok(Tokenizer::new(&rules, sql)
        .with_unescape(dialect != Dialect::Spark)
        .tokenize_with_location_into_buf(tokens)?)
}

pub(super) fn tokenize(
    sql: &str,
    dialect: Dialect,
    variables: Texts<'_>,
) -> Result<Vec<TokenWithSpan>> {
    let mut all = Vec::new();
    read(sql, dialect, &mut all)?;
    dialect::join_operators(&mut all);
    let mut tokens: Vec<_> =
        all.iter_mut().filter(|it| !matches!(it.token, Token::Whitespace(_))).collect();
    if dialect == Dialect::Spark {
        spark_tokens::normalize(&mut tokens);
        tokens.retain(|it| it.token != BLANK);
        tokens.iter_mut().try_for_each(|token| spark_tokens::substitute(token, variables))?;
    } else {
        let quote = if dialect == Dialect::Trino { '`' } else { '"' };
        for token in &mut tokens {
            if let Token::Word(word) = &mut token.token {
                word.quote_style = word.quote_style.map(|_| quote);
            }
        }
    }
    read_hex_of_bytea(&mut tokens);
    mark_asof_joins(&mut tokens)?;
    rewrite_in_calls(&mut tokens, variables);
    let unnamed = ends_of_unnamed_lateral_views(&tokens);
    let with_mark = |token: TokenWithSpan| {
        let mark = unnamed
            .contains(&token.span)
            .then(|| TokenWithSpan::new(Token::make_word("", Some(NO_NAME)), token.span));
        [token].into_iter().chain(mark)
    };
    let all = if unnamed.is_empty() { all } else { all.into_iter().flat_map(with_mark).collect() };
    Ok(all)
}

fn keyword(tokens: &[&mut TokenWithSpan], at: usize) -> Keyword {
    match tokens.get(at).map(|it| &it.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// `'\x01ff'::bytea` is two bytes, and not those of the text. That is how PostgreSQL's drivers write binary values.
fn read_hex_of_bytea(tokens: &mut [&mut TokenWithSpan]) {
    for at in 0..tokens.len() {
        let is_cast = tokens.get(at + 1).is_some_and(|it| it.token == Token::DoubleColon)
            || keyword(tokens, at + 1) == Keyword::AS
                && at >= 2
                && keyword(tokens, at - 2) == Keyword::CAST;
        if is_cast
            && keyword(tokens, at + 2) == Keyword::BYTEA
            && let Token::SingleQuotedString(text) = &tokens[at].token
            && let Some(digits) = text.strip_prefix("\\x")
        {
            tokens[at].token = Token::HexStringLiteral(digits.to_owned());
        }
    }
}

/// sqlparser knows only Snowflake's `ASOF JOIN .. MATCH_CONDITION`. Any other gets the mark of a `GLOBAL` join.
fn mark_asof_joins(tokens: &mut [&mut TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    for at in 0..tokens.len() {
        if !matches!(
            keyword(tokens, at + 1),
            JOIN | LEFT | INNER | RIGHT | FULL | CROSS | NATURAL | SEMI | ANTI
        ) {
            continue;
        }
        match keyword(tokens, at) {
            GLOBAL
                if !matches!(keyword(tokens, at.saturating_sub(1)), FROM | JOIN | AS)
                    && tokens[at.saturating_sub(1)].token != Token::Period =>
            {
                return Err(error_at(tokens[at].span, "GLOBAL JOIN is not supported"));
            }
            ASOF => {
                let mut depth = 0;
                let condition = (at..tokens.len()).find(|&next| {
                    depth += i32::from(tokens[next].token == Token::LParen)
                        - i32::from(tokens[next].token == Token::RParen);
                    depth == 0 && matches!(keyword(tokens, next), ON | USING | MATCH_CONDITION)
                });
                if condition.is_none_or(|next| keyword(tokens, next) != MATCH_CONDITION) {
                    tokens[at].token = Token::make_keyword("GLOBAL");
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The last token of each `LATERAL VIEW f(..) name`. sqlparser would take an ORDER or a LIMIT after it for a column.
fn ends_of_unnamed_lateral_views(tokens: &[&mut TokenWithSpan]) -> HashSet<Span> {
    let (mut open, mut ends) = (Vec::new(), HashSet::new());
    for (at, token) in tokens.iter().enumerate() {
        let before = |distance| {
            at.checked_sub(distance).map_or(Keyword::NoKeyword, |at| keyword(tokens, at))
        };
        match token.token {
            Token::LParen => open.push(
                [2, 3]
                    .into_iter()
                    .any(|it| (before(it + 1), before(it)) == (Keyword::LATERAL, Keyword::VIEW)),
            ),
            Token::RParen
                if open.pop() == Some(true)
                    && RESERVED_FOR_COLUMN_ALIAS.contains(&keyword(tokens, at + 2)) =>
            {
                ends.insert(tokens[at + 1].span);
            }
            _ => {}
        }
    }
    ends
}

/// An open bracket.
struct Level {
    /// Where the token before it is, which may be the name of a function.
    name: usize,
    /// How many arguments came before the current one, and where that starts.
    position: usize,
    start: usize,
}

/// The changes that depend on the call that a token is in.
fn rewrite_in_calls(tokens: &mut [&mut TokenWithSpan], variables: Texts<'_>) {
    use Keyword::*;
    let mut levels: Vec<Level> = Vec::new();
    for at in 1..tokens.len() {
        let function = levels.last().map_or(NoKeyword, |level| keyword(tokens, level.name));
        match (&tokens[at].token, levels.last_mut()) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) => {
                levels.push(Level { name: at - 1, position: 0, start: at + 1 })
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) => drop(levels.pop()),
            (Token::Comma, Some(level)) => {
                (level.position, level.start) = (level.position + 1, at + 1)
            }
            (Token::Arrow, Some(level)) if are_parameters(&tokens[level.start..at]) => {
                // Elsewhere `j -> 'a'` is the operator of JSON.
                if let Token::Word(name) = &mut tokens[level.name].token
                    && library::takes_lambda(&name.value.to_lowercase(), level.position)
                {
                    name.keyword = NoKeyword;
                    tokens[at].token = Token::CustomBinaryOperator(dialect::LAMBDA.to_owned());
                }
            }
            // `b.user` is a column, and no call without parentheses.
            (Token::Word(word), _)
                if word.keyword != NoKeyword && tokens[at - 1].token == Token::Period =>
            {
                tokens[at].token = Token::Word(Word { keyword: NoKeyword, ..word.clone() });
            }
            (Token::Number(digits, is_long), _) if digits.contains('_') => {
                tokens[at].token = Token::Number(digits.replace('_', ""), *is_long);
            }
            // It only advises the planner.
            (Token::Word(word), _)
                if word.keyword == MATERIALIZED
                    && tokens.get(at + 1).is_some_and(|next| next.token == Token::LParen) =>
            {
                let start = at - usize::from(keyword(tokens, at - 1) == NOT);
                if keyword(tokens, start.saturating_sub(1)) == AS {
                    tokens[start..=at].iter_mut().for_each(|token| token.token = BLANK);
                }
            }
            // sqlparser takes these aggregates for quantifiers after any operator.
            (Token::Word(word), _)
                if matches!(word.keyword, ANY | SOME)
                    && tokens.get(at + 1).is_some_and(|next| next.token == Token::LParen)
                    && !compares(&tokens[at - 1].token) =>
            {
                let value = word.value.clone();
                tokens[at].token =
                    Token::Word(Word { value, quote_style: None, keyword: NoKeyword });
            }
            // `trim(BOTH FROM text)`
            (Token::Word(word), _)
                if word.keyword == FROM
                    && function == TRIM
                    && matches!(keyword(tokens, at - 1), BOTH | LEADING | TRAILING) =>
            {
                tokens[at].token = BLANK;
            }
            // Where the grammar takes a string and no expression, a variable's value is that string.
            (Token::Placeholder(name), _) => {
                let takes_string = match (keyword(tokens, 0), keyword(tokens, at - 1)) {
                    (ATTACH, _)
                    | (COPY, TO)
                    | (SET, ZONE)
                    | (COMMENT, IS)
                    | (_, LOCATION | COMMENT | JOIN | DESCRIBE) => true,
                    (MERGE | DELETE, USING) => true,
                    (_, FROM) => !matches!(function, EXTRACT | SUBSTRING | SUBSTR | TRIM | OVERLAY),
                    _ => function == TBLPROPERTIES,
                };
                if let Some(text) = variables(&name[1..]).filter(|_| takes_string) {
                    tokens[at].token = Token::SingleQuotedString(text);
                }
            }
            _ => {}
        }
    }
}

fn compares(operator: &Token) -> bool {
    use Token::{DoubleEq, Eq, Gt, GtEq, Lt, LtEq, Neq};
    matches!(operator, Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq)
        || matches!(operator, Token::Word(word) if matches!(word.keyword, Keyword::LIKE | Keyword::ILIKE))
}

/// Whether tokens are `x` or `(x, y)`.
fn are_parameters(tokens: &[&mut TokenWithSpan]) -> bool {
    let is_part = |token: &&mut TokenWithSpan| matches!(token.token, Token::Word(_) | Token::Comma);
    match tokens {
        [only] => is_part(only),
        [open, names @ .., close] => {
            open.token == Token::LParen && close.token == Token::RParen && names.iter().all(is_part)
        }
        [] => false,
    }
}
