//! `BEGIN`, `COMMIT` and `ROLLBACK`, in the spellings of PostgreSQL and the standard.

use datafusion::error::Result;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Words;
use crate::error::{ErrorKind, error_at};
use crate::syntax::ast::TransactionControl;

/// The standard lets a transaction run at a stricter level than it asks for, and each here is serializable.
const LEVELS: [&str; 5] =
    ["SERIALIZABLE", "SNAPSHOT", "REPEATABLE READ", "READ COMMITTED", "READ UNCOMMITTED"];

/// `None` if another kind of statement comes next.
pub(super) fn parse(parser: &mut Parser<'_>) -> Result<Option<TransactionControl>> {
    let end = if parser.eat("START TRANSACTION") {
        return modes(parser).map(Some);
    } else if parser.eat("BEGIN") {
        parser.eat_any(&["TRANSACTION", "WORK"]);
        return modes(parser).map(Some);
    } else if parser.eat_any(&["COMMIT", "END"]) {
        TransactionControl::Commit
    } else if parser.eat_any(&["ROLLBACK", "ABORT"]) {
        TransactionControl::Rollback
    } else if parser.sees("SAVEPOINT") || parser.sees("RELEASE") {
        return unsupported(parser, "savepoints are not supported");
    } else if parser.sees("SET TRANSACTION") {
        return unsupported(parser, "SET TRANSACTION is not supported; give its modes to BEGIN");
    } else {
        return Ok(None);
    };
    parser.eat_any(&["TRANSACTION", "WORK"]);
    if parser.sees("TO") {
        return unsupported(parser, "savepoints are not supported");
    } else if parser.sees("AND CHAIN") {
        return unsupported(parser, "AND CHAIN is not supported; write BEGIN next");
    }
    parser.eat("AND NO CHAIN");
    Ok(Some(end))
}

fn modes(parser: &mut Parser<'_>) -> Result<TransactionControl> {
    let mut read_only = None;
    while !parser.at_end() {
        if parser.eat("ISOLATION LEVEL") {
            if !parser.eat_any(&LEVELS) {
                return parser.unexpected("an isolation level, such as SERIALIZABLE");
            }
        } else if read_only.is_none() && parser.eat("READ ONLY") {
            read_only = Some(true);
        } else if read_only.is_none() && parser.eat("READ WRITE") {
            read_only = Some(false);
        } else {
            return parser
                .unexpected("READ ONLY, READ WRITE, ISOLATION LEVEL or the end of the statement");
        }
        let _ = parser.consume_token(&Token::Comma);
    }
    Ok(TransactionControl::Begin { read_only: read_only == Some(true) })
}

fn unsupported<T>(parser: &Parser<'_>, message: &str) -> Result<T> {
    Err(ErrorKind::Unsupported.mark(error_at(parser.here(), message)))
}
