//! `AS OF` clauses, which sqlparser reads in few spellings and DataFusion then ignores.
//!
//! Before parsing, `t FOR VERSION AS OF 1` becomes `t([VERSION] => 1)`. No user can write that name,
//! and as an argument the clause cannot be overlooked: whoever does not take it fails on it.

use std::ops::Range;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, TableFunctionArgs};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::Words;
use super::dialect::IcebergDialect;
use super::limits::PARSER_RECURSION;
use crate::error::{error_at, hinted};
use crate::sql_error::span_of;

/// The tokenizer never makes an identifier with this quote.
const MARK: char = '[';
const VERSION: &str = "VERSION AS OF";
const TIMESTAMP: &str = "TIMESTAMP AS OF";

const SPELLINGS: [(&str, &str); 4] = [
    (VERSION, VERSION),
    ("SYSTEM_VERSION AS OF", VERSION),
    (TIMESTAMP, TIMESTAMP),
    ("SYSTEM_TIME AS OF", TIMESTAMP),
];

/// The state of a table that a query asks for.
pub(crate) enum AsOf {
    /// A snapshot id, branch or tag.
    Version(Expr),
    Timestamp(Expr),
}

/// Where a clause lies among the tokens.
struct Clause {
    kind: &'static str,
    span: Span,
    start: usize,
    value: Range<usize>,
}

/// Turns each clause among `tokens` into an argument of the table before it, and tells where they were.
pub(super) fn rewrite(
    dialect: &IcebergDialect,
    tokens: Vec<TokenWithSpan>,
) -> Result<(Vec<TokenWithSpan>, Vec<Span>)> {
    if !tokens
        .iter()
        .any(|token| matches!(&token.token, Token::Word(word) if word.keyword == Keyword::OF))
    {
        return Ok((tokens, Vec::new()));
    }
    let mut parser = Parser::new(dialect)
        .with_recursion_limit(PARSER_RECURSION)
        .with_tokens_with_locations(tokens);
    let mut clauses = Vec::new();
    while !parser.next_is(&Token::EOF) {
        match clause(&mut parser)? {
            Some(clause) => clauses.push(clause),
            None => parser.advance_token(),
        }
    }
    let tokens = parser.into_tokens();
    let spans = clauses.iter().map(|clause| clause.span).collect();
    let (mut rewritten, mut copied) = (Vec::with_capacity(tokens.len()), 0);
    for Clause { kind, span, start, value } in clauses {
        let between = &tokens[copied..start];
        if copied > 0 && between.iter().all(|token| matches!(token.token, Token::Whitespace(_))) {
            return Err(error_at(span, "a table can have only one AS OF clause"));
        }
        rewritten.extend_from_slice(between);
        if ends_with_subquery(&rewritten) || ends_with_alias(&rewritten) {
            return Err(misplaced(span));
        }
        let token = |token| TokenWithSpan::new(token, span);
        // After a table function it joins the arguments that are there.
        let opening = match rewritten.pop_if(|last: &mut TokenWithSpan| last.token == Token::RParen)
        {
            Some(_) => Token::Comma,
            None => Token::LParen,
        };
        rewritten.extend([
            token(opening),
            token(Token::make_word(kind, Some(MARK))),
            token(Token::RArrow),
        ]);
        rewritten.extend_from_slice(&tokens[value.clone()]);
        rewritten.push(token(Token::RParen));
        copied = value.end;
    }
    rewritten.extend_from_slice(&tokens[copied..]);
    Ok((rewritten, spans))
}

fn ends_with_alias(tokens: &[TokenWithSpan]) -> bool {
    let mut last = tokens
        .iter()
        .rev()
        .map(|token| &token.token)
        .filter(|token| !matches!(token, Token::Whitespace(_)));
    match (last.next(), last.next()) {
        (Some(Token::Word(_)), Some(Token::Word(before))) => before.keyword == Keyword::AS,
        (Some(Token::Word(_)), Some(Token::RParen)) => true,
        _ => false,
    }
}

fn ends_with_subquery(tokens: &[TokenWithSpan]) -> bool {
    let (mut depth, mut first) = (0, &Token::EOF);
    for token in tokens.iter().rev().map(|token| &token.token) {
        depth += i32::from(*token == Token::RParen) - i32::from(*token == Token::LParen);
        if depth <= 0 {
            break;
        }
        if !matches!(token, Token::Whitespace(_) | Token::LParen) {
            first = token;
        }
    }
    matches!(first, Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES | Keyword::FROM))
}

fn misplaced(clause: Span) -> DataFusionError {
    let hint = "to write to a branch, name it as table.branch_NAME";
    hinted(
        clause,
        "AS OF goes right after the name of a table that a query reads, before any alias",
        Some(hint.to_owned()),
    )
}

/// Rewords a syntax error at one of the `clauses`, which would quote tokens that nobody wrote.
pub(super) fn explain_misplaced(error: DataFusionError, clauses: &[Span]) -> DataFusionError {
    let start = span_of(&error).map(|span| span.start);
    clauses
        .iter()
        .find(|clause| Some(clause.start) == start)
        .map_or(error, |clause| misplaced(*clause))
}

fn clause(parser: &mut Parser<'_>) -> Result<Option<Clause>> {
    let (start, span) = (parser.index(), parser.here());
    let has_for = parser.eat("FOR");
    let spelling = SPELLINGS.iter().find(|(spelling, _)| parser.sees(spelling));
    // Neither `SELECT version AS of FROM t` nor `CREATE TAG version AS OF VERSION 1` has the clause.
    let is_other = || match &parser.peek_nth_token_ref(3).token {
        Token::Comma | Token::RParen | Token::SemiColon | Token::EOF => true,
        Token::Word(word) => matches!(word.keyword, Keyword::FROM | Keyword::VERSION),
        _ => false,
    };
    let Some((spelling, kind)) = spelling.filter(|_| has_for || !is_other()) else {
        if has_for {
            parser.prev_token();
        }
        return Ok(None);
    };
    parser.eat(spelling);
    let value = parser.index();
    parser.parse_expr()?;
    // Having looked ahead and stepped back, the parser may stand after white space.
    let mut end = parser.index();
    while matches!(parser.token_at(end - 1).token, Token::Whitespace(_) | Token::EOF) {
        end -= 1;
    }
    Ok(Some(Clause { kind, span, start, value: value..end }))
}

/// Refuses a rewritten clause, if one comes next.
pub(super) fn refuse_clause(parser: &Parser<'_>) -> Result<()> {
    match &parser.peek_nth_token_ref(1).token {
        Token::Word(word) if word.quote_style == Some(MARK) => Err(misplaced(parser.here())),
        _ => Ok(()),
    }
}

/// Takes the clause out of the arguments of a table. If none remain, it was no table function.
pub(crate) fn take_clause(arguments: &mut Option<TableFunctionArgs>) -> Option<(AsOf, Span)> {
    let list = &mut arguments.as_mut()?.args;
    let marked = |last: &mut FunctionArg| matches!(last, FunctionArg::Named { name, .. } if name.quote_style == Some(MARK));
    let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } = list.pop_if(marked)?
    else {
        return None;
    };
    if list.is_empty() {
        *arguments = None;
    }
    Some((
        if name.value == VERSION { AsOf::Version(value) } else { AsOf::Timestamp(value) },
        name.span,
    ))
}
