//! `COPY {table | (query)} TO {'file' | $variable | (expression) | STDOUT} [WITH] [(option [value], ..)]`.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Value};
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
    let target = match parser.peek_token().token {
        Token::Placeholder(_) | Token::LParen => Some(parser.operand()?),
        _ if parser.eat("STDOUT") => None,
        _ => Some(Expr::value(Value::SingleQuotedString(parser.string()?))),
    };
    let (mut options, mut partition_by) = (Vec::new(), Vec::new());
    if parser.eat("STORED AS") {
        options.push(("format".to_owned(), parser.parse_identifier()?.value));
    }
    if parser.eat("PARTITIONED BY") {
        partition_by = columns(parser)?;
    }
    if parser.eat_any(&["WITH", "OPTIONS"]) || parser.next_is(&Token::LParen) {
        parser.list(|parser| {
            let span = parser.here();
            match option_name(parser)? {
                name if !name.eq_ignore_ascii_case("partition_by") => {
                    options.push((name, option_value(parser)?))
                }
                _ if partition_by.is_empty() => partition_by = columns(parser)?,
                _ => return Err(error_at(span, "option partition_by is given twice")),
            }
            Ok(())
        })?;
    }
    Ok(CopyTo { source, target: target.map(Box::new), partition_by, options })
}

/// One column, or several in parentheses.
fn columns(parser: &mut Parser<'_>) -> Result<Vec<Ident>> {
    if !parser.consume_token(&Token::LParen) {
        return Ok(vec![parser.parse_identifier()?]);
    }
    let columns = parser.commas(|parser| Ok(parser.parse_identifier()?))?;
    parser.expect_token(&Token::RParen)?;
    Ok(columns)
}

fn option_name(parser: &mut Parser<'_>) -> Result<String> {
    let name = parser.property_key()?;
    let _ = parser.consume_token(&Token::Eq) || parser.consume_token(&Token::RArrow);
    Ok(name)
}

/// An option with no value, such as `HEADER`, is true.
fn option_value(parser: &mut Parser<'_>) -> Result<String> {
    match &parser.peek_token_ref().token {
        Token::Comma | Token::RParen => Ok("true".to_owned()),
        Token::Word(_) => Ok(parser.parse_identifier()?.value),
        _ => parser.string(),
    }
}
