//! From text to a [`Statement`].
//!
//! sqlparser reads queries and expressions. Iceberg's statements are read here, with its tokens.

mod copy;
mod dialect;
mod dml;
mod limits;
mod time_travel;
mod words;

use datafusion::arrow::array::timezone::Tz;
use datafusion::error::Result;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, Query};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, Tokenizer};

pub(crate) use self::limits::{MAX_NESTING, MAX_READS, check_plan, with_stack};
pub(crate) use self::time_travel::{AsOf, take_clause};
pub(crate) use self::words::Words;
use super::ast::{Call, Statement, Use};
use super::error::{error_at, hinted};
use super::names;
use crate::ddl;

/// Parses one statement, which may end in a semicolon.
pub(crate) fn statement(sql: &str) -> Result<Statement> {
    parse_all(sql, |parser| any_statement(parser, sql))
}

/// Parses a query, such as that of a view.
pub(crate) fn query(sql: &str) -> Result<Box<Query>> {
    parse_all(sql, |parser| parser.parser.query())
}

/// Parses an expression that was passed as text.
pub(crate) fn expr(sql: &str) -> Result<Expr> {
    parse_all(sql, |parser| parser.parser.expr())
}

/// Parses a dotted name that was passed as text, in a string at `span`.
pub(crate) fn name_in_text(text: &str, span: Span) -> Result<Vec<Ident>> {
    let parts = parse_all(text, |parser| parser.parser.path());
    let parts = parts.map_err(|_| {
        error_at(span, format!("'{text}' is not a name; put odd parts in double quotes"))
    })?;
    Ok(parts.into_iter().map(|part| Ident { span, ..part }).collect())
}

/// Parses all of a text.
pub(crate) fn parse_all<T>(
    sql: &str,
    parse: impl FnOnce(&mut DFParser<'_>) -> Result<T>,
) -> Result<T> {
    let mut tokens =
        Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(ParserError::from)?;
    dialect::join_operators(&mut tokens);
    limits::check_tokens(&tokens)?;
    let tokens = dialect::enclose_grouping_terms(tokens);
    with_stack(tokens.len(), || {
        let dialect = dialect::IcebergDialect::for_tokens(tokens.len());
        let rewritten = time_travel::rewrite(&dialect, tokens);
        dialect.check_effort()?;
        let (tokens, clauses) = rewritten?;
        let mut parser = DFParserBuilder::new(tokens)
            .with_dialect(&dialect)
            .with_recursion_limit(limits::PARSER_RECURSION)
            .build()?;
        let parsed =
            parse(&mut parser).and_then(|parsed| finish(&mut parser.parser).map(|()| parsed));
        dialect.check_effort()?;
        parsed.map_err(|error| time_travel::explain_misplaced(error, &clauses))
    })
}

fn finish(parser: &mut Parser<'_>) -> Result<()> {
    let mut ended = false;
    while parser.consume_token(&Token::SemiColon) {
        ended = true;
    }
    match parser.peek_token_ref() {
        next if next.token == Token::EOF => Ok(()),
        next if ended => Err(error_at(next.span, "only one statement can be run at a time")),
        _ => parser.unexpected("the end of the statement"),
    }
}

fn any_statement(outer: &mut DFParser<'_>, sql: &str) -> Result<Statement> {
    let parser = &mut outer.parser;
    let explains = ["INSERT", "DELETE", "UPDATE", "MERGE"]
        .iter()
        .any(|verb| parser.sees(&format!("EXPLAIN {verb}")));
    let explains = explains && parser.eat("EXPLAIN");
    if let Some(dml) = dml::parse(parser)? {
        Ok(if explains { Statement::ExplainDml(dml) } else { Statement::Dml(dml) })
    } else if let Some(ddl) = ddl::parse::ddl(parser, sql)? {
        Ok(Statement::Ddl(ddl))
    } else if let Some(show) = ddl::parse::show(parser)? {
        Ok(Statement::Show(show))
    } else if parser.eat("CALL") {
        let procedure = parser.name()?;
        Ok(Statement::Call(Call { procedure, arguments: parser.list(argument)? }))
    } else if parser.eat("COPY") {
        copy::parse(parser).map(Statement::CopyTo)
    } else if parser.eat("SET TIME ZONE") {
        let span = parser.here();
        let zone = parser.string()?;
        zone.parse::<Tz>().map_err(|_| {
            error_at(span, "a time zone is a name such as 'Europe/Oslo', or '+08:00'")
        })?;
        statement(&format!("SET datafusion.execution.time_zone = {}", names::literal(&zone)))
    } else if parser.eat("USE CATALOG") || parser.eat("SET CATALOG") {
        Ok(Statement::Use(Use::Catalog(parser.parse_identifier()?)))
    } else if parser.eat("USE") {
        parser.eat_any(&["NAMESPACE", "SCHEMA", "DATABASE"]);
        Ok(Statement::Use(Use::Namespace(parser.name()?)))
    } else if parser.eat("ATTACH") {
        // The usual message would quote the token at fault, which may be a secret.
        let usage = "syntax error: expected ATTACH 'URI' AS name [('key' = 'value', ...)]";
        attach(parser).map_err(|_| error_at(Span::empty(), usage))
    } else if parser.eat("DETACH") {
        Ok(Statement::Detach(parser.parse_identifier()?))
    } else {
        datafusion_statement(outer).map(Statement::DataFusion)
    }
}

fn argument(parser: &mut Parser<'_>) -> Result<(Option<Ident>, Expr)> {
    let mut name = None;
    if matches!(parser.peek_nth_token_ref(1).token, Token::RArrow | Token::Assignment) {
        name = Some(parser.parse_identifier()?);
        parser.advance_token();
    }
    Ok((name, parser.expr()?))
}

fn attach(parser: &mut Parser<'_>) -> Result<Statement> {
    let uri = parser.string()?;
    parser.expect("AS")?;
    let name = parser.parse_identifier()?;
    let properties = if parser.next_is(&Token::LParen) { parser.properties()? } else { Vec::new() };
    if !parser.at_end() {
        return parser.unexpected("the end of the statement");
    }
    Ok(Statement::Attach { uri, name, properties })
}

/// One of the statements that DataFusion runs. Its own DDL and DML are kept out of reach, also
/// inside EXPLAIN and PREPARE.
fn datafusion_statement(parser: &mut DFParser<'_>) -> Result<DataFusionStatement> {
    let first = parser.parser.peek_token();
    let mut statement = parser.parse_statement().map_err(|error| match &first.token {
        Token::Word(word)
            if !STATEMENTS.iter().any(|start| start.eq_ignore_ascii_case(&word.value)) =>
        {
            let hint = names::suggest(&word.value, STATEMENTS.iter().copied())
                .map(|hint| hint.replace('"', ""));
            hinted(first.span, format!("syntax error: no statement starts with {word}"), hint)
        }
        _ => error,
    })?;
    let refuse = |message: &str| Err(error_at(first.span, message));
    match &mut statement {
        DataFusionStatement::Statement(inner) => {
            limits::check_tree(inner.as_mut())?;
            match inner.as_ref() {
                ast::Statement::Prepare { statement, .. }
                    if !matches!(**statement, ast::Statement::Query(_)) =>
                {
                    return refuse("only a query can be prepared");
                }
                ast::Statement::StartTransaction { .. }
                | ast::Statement::Commit { .. }
                | ast::Statement::Rollback { .. } => {
                    return refuse(
                        "transactions are not supported: each statement commits by itself",
                    );
                }
                ast::Statement::Query(_)
                | ast::Statement::Prepare { .. }
                | ast::Statement::Execute { .. }
                | ast::Statement::Deallocate { .. }
                | ast::Statement::Set(_)
                | ast::Statement::ShowVariable { .. }
                | ast::Statement::ShowFunctions { .. }
                | ast::Statement::CreateFunction(_)
                | ast::Statement::DropFunction(_) => {}
                _ => {
                    return refuse(&format!(
                        "this kind of {} statement is not supported",
                        first.token
                    ));
                }
            }
        }
        DataFusionStatement::Explain(explain) => match explain.statement.as_mut() {
            DataFusionStatement::Statement(inner)
                if matches!(**inner, ast::Statement::Query(_)) =>
            {
                limits::check_tree(inner.as_mut())?;
            }
            _ => {
                return refuse(
                    "EXPLAIN takes a query or, with no options, INSERT, DELETE, UPDATE or MERGE",
                );
            }
        },
        DataFusionStatement::CopyTo(_) => {
            return refuse("this kind of COPY statement is not supported");
        }
        DataFusionStatement::CreateExternalTable(_) | DataFusionStatement::Reset(_) => {}
    }
    Ok(statement)
}

/// The words that start a statement.
const STATEMENTS: &[&str] = &[
    "ALTER",
    "ATTACH",
    "CALL",
    "COPY",
    "CREATE",
    "DEALLOCATE",
    "DELETE",
    "DESCRIBE",
    "DETACH",
    "DROP",
    "EXECUTE",
    "EXPLAIN",
    "FROM",
    "INSERT",
    "MERGE",
    "PREPARE",
    "RESET",
    "SELECT",
    "SET",
    "SHOW",
    "TRUNCATE",
    "UPDATE",
    "USE",
    "VALUES",
    "WITH",
];
