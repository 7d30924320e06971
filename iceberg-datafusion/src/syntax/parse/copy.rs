//! `COPY {table | (query)} TO 'file' [WITH] [(option [value], ..)]`.

use datafusion::error::Result;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Words;
use crate::error::error_at;
use crate::syntax::ast::{CopyTo, table_factor};

/// Parses what follows `COPY`.
pub(super) fn parse(parser: &mut Parser<'_>) -> Result<CopyTo> {
    let source = if parser.consume_token(&Token::LParen) {
        let query = parser.query()?;
        parser.expect_token(&Token::RParen)?;
        query
    } else {
        super::select_all_from(table_factor(parser.path()?.into()))?
    };
    if parser.sees("FROM") {
        return Err(error_at(
            parser.here(),
            "to load a file, use INSERT INTO table SELECT * FROM 'file'",
        ));
    }
    parser.expect("TO")?;
    let target = parser.string()?;
    let mut options = Vec::new();
    if parser.eat("STORED AS") {
        options.push(("format".to_owned(), parser.parse_identifier()?.value));
    }
    if parser.eat_any(&["WITH", "OPTIONS"]) || parser.next_is(&Token::LParen) {
        options.extend(parser.list(option)?);
    }
    Ok(CopyTo { source, target, options })
}

/// An option with no value, such as `HEADER`, is true.
fn option(parser: &mut Parser<'_>) -> Result<(String, String)> {
    let name = parser.property_key()?;
    let _ = parser.consume_token(&Token::Eq) || parser.consume_token(&Token::RArrow);
    let value = match &parser.peek_token_ref().token {
        Token::Comma | Token::RParen => "true".to_owned(),
        Token::Word(_) => parser.parse_identifier()?.value,
        _ => parser.string()?,
    };
    Ok((name, value))
}
