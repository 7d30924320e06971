//! From text to a [`Statement`].
//!
//! sqlparser reads queries and expressions. Iceberg's statements are read here, with its tokens.

mod copy;
pub(crate) mod ddl;
mod dialect;
mod dml;
mod limits;
mod settings;
mod spark_tokens;
#[cfg(test)]
mod tests;
mod time_travel;
pub(crate) mod tokens;
mod transactions;
mod words;

use std::num::NonZeroU16;

use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::sql::parser::{DFParser, DFParserBuilder, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{self, Expr, Ident, Query, SetExpr, TableFactor};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token};
use icesql_functions::Dialect;

pub(crate) use self::limits::{MAX_NESTING, MAX_READS, check_plan, with_stack};
pub(crate) use self::time_travel::{AsOf, take_clause};
use self::tokens::Texts;
pub(crate) use self::words::Words;
use super::ast::{Call, Statement, Use};
use crate::error::{ErrorKind, error_at, hinted};
use crate::names;

/// Parses one statement, which may end in a semicolon.
pub(crate) fn statement(sql: &str, dialect: Dialect, variables: Texts<'_>) -> Result<Statement> {
    parse_with(sql, dialect, variables, |parser| any_statement(parser, sql, dialect))
}

/// Parses a query, such as that of a view.
pub(crate) fn query(sql: &str, dialect: Dialect) -> Result<Box<Query>> {
    query_with(sql, dialect, &|_| None)
}

/// Parses a query whose files may be named by variables.
pub(crate) fn query_with(sql: &str, dialect: Dialect, variables: Texts<'_>) -> Result<Box<Query>> {
    parse_with(sql, dialect, variables, |parser| parser.parser.query())
}

/// Parses an expression that was passed as text.
pub(crate) fn expr(sql: &str, dialect: Dialect) -> Result<Expr> {
    parse_all(sql, dialect, |parser| parser.parser.expr())
}

/// Parses a dotted name that was passed as text, in a string at `span`.
pub(crate) fn name_in_text(text: &str, span: Span) -> Result<Vec<Ident>> {
    let parts = parse_all(text, Dialect::Icesql, |parser| parser.parser.path());
    let parts = parts.map_err(|_| {
        error_at(span, format!("'{text}' is not a name; put odd parts in double quotes"))
    })?;
    Ok(parts.into_iter().map(|part| Ident { span, ..part }).collect())
}

/// Parses all of a text.
pub(crate) fn parse_all<T>(
    sql: &str,
    dialect: Dialect,
    parse: impl FnOnce(&mut DFParser<'_>) -> Result<T>,
) -> Result<T> {
    parse_with(sql, dialect, &|_| None, parse)
}

fn parse_with<T>(
    sql: &str,
    dialect: Dialect,
    variables: Texts<'_>,
    parse: impl FnOnce(&mut DFParser<'_>) -> Result<T>,
) -> Result<T> {
    let tokens = tokens::tokenize(sql, dialect, variables)?;
    limits::check_tokens(&tokens)?;
    let tokens = dialect::enclose_grouping_terms(tokens);
    with_stack(tokens.len(), || {
        let dialect = dialect::IcebergDialect::for_tokens(tokens.len(), dialect);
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

fn any_statement(outer: &mut DFParser<'_>, sql: &str, dialect: Dialect) -> Result<Statement> {
    let parser = &mut outer.parser;
    let explains = ["INSERT", "DELETE", "UPDATE", "MERGE"]
        .iter()
        .any(|verb| parser.sees(&format!("EXPLAIN {verb}")))
        || parser.sees("EXPLAIN WITH") && dml::has_insert(parser);
    let explains = explains && parser.eat("EXPLAIN");
    if let Some(dml) = dml::parse(parser)? {
        Ok(if explains { Statement::ExplainDml(dml) } else { Statement::Dml(dml) })
    } else if let Some(control) = transactions::parse(parser)? {
        Ok(Statement::Transaction(control))
    } else if parser.eat("PREPARE") {
        prepare(outer, sql, dialect)
    } else if parser.eat("EXECUTE") {
        let name = parser.parse_identifier()?;
        let arguments =
            if parser.next_is(&Token::LParen) { parser.list(Words::expr)? } else { Vec::new() };
        Ok(Statement::Execute { name, arguments })
    } else if parser.eat("DEALLOCATE") {
        parser.eat("PREPARE");
        Ok(Statement::Deallocate(if parser.eat("ALL") {
            None
        } else {
            Some(parser.parse_identifier()?)
        }))
    } else if let Some(ddl) = ddl::ddl(parser, sql)? {
        Ok(Statement::Ddl(ddl))
    } else if let Some(show) = ddl::show(parser)? {
        Ok(Statement::Show(show))
    } else if let Some(refresh) = ddl::refresh(parser)? {
        Ok(Statement::Refresh(refresh))
    } else if parser.eat("CALL") {
        let procedure = parser.name()?;
        Ok(Statement::Call(Call { procedure, arguments: parser.list(argument)? }))
    } else if parser.eat("COPY") {
        copy::parse(parser).map(Statement::CopyTo)
    } else if let Some(setting) = settings::parse(parser)? {
        Ok(setting)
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

fn prepare(outer: &mut DFParser<'_>, sql: &str, dialect: Dialect) -> Result<Statement> {
    let parser = &mut outer.parser;
    let name = parser.parse_identifier()?;
    let types = match parser.next_is(&Token::LParen) {
        true => parser.list(|parser| Ok(parser.parse_data_type()?))?,
        false => Vec::new(),
    };
    parser.expect("AS")?;
    let start = parser.here();
    let refusal =
        || error_at(start, "only a query, INSERT, UPDATE, DELETE or MERGE can be prepared");
    if parser.sees("PREPARE") {
        return Err(refusal());
    }
    let statement = Box::new(any_statement(outer, sql, dialect)?);
    if !matches!(statement.tag(), "SELECT" | "INSERT" | "UPDATE" | "DELETE" | "MERGE") {
        return Err(refusal());
    }
    Ok(Statement::Prepare {
        name,
        parameters: parameter_count(sql, dialect)?.max(types.len()),
        types,
        statement,
    })
}

/// The highest `$n` in a statement.
pub(crate) fn parameter_count(sql: &str, dialect: Dialect) -> Result<usize> {
    if !sql.contains('$') {
        return Ok(0);
    }
    let mut tokens = Vec::new();
    tokens::read(sql, dialect, &mut tokens)?;
    let numbers = tokens.iter().filter_map(|token| match &token.token {
        Token::Placeholder(name) => parameter_number(name),
        _ => None,
    });
    Ok(numbers.max().unwrap_or(0))
}

/// The number of a placeholder from `$1` to `$65535`.
pub(crate) fn parameter_number(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix('$')?.parse::<NonZeroU16>().ok().map(|number| number.get().into())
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
/// inside EXPLAIN.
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
    let refuse = |message: &str| Err(ErrorKind::Unsupported.mark(error_at(first.span, message)));
    match &mut statement {
        DataFusionStatement::Statement(inner) => {
            limits::check_tree(inner.as_mut())?;
            match inner.as_ref() {
                ast::Statement::Query(_)
                | ast::Statement::Set(_)
                | ast::Statement::ShowVariable { .. }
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
    "BEGIN",
    "CALL",
    "COMMENT",
    "COMMIT",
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
    "ROLLBACK",
    "SELECT",
    "SET",
    "SHOW",
    "START",
    "SUMMARIZE",
    "TRUNCATE",
    "UPDATE",
    "USE",
    "VALUES",
    "WITH",
];

/// `SELECT * FROM relation`.
pub(crate) fn select_all_from(relation: TableFactor) -> Result<Box<Query>> {
    filled("SELECT * FROM t", |select| select.from[0].relation = relation)
}

/// `SELECT a.*, b.* FROM a JOIN b`, in which each table keeps its copy of a key of USING.
pub(crate) fn select_each_from(relation: TableFactor) -> Result<Box<Query>> {
    fn tables(relation: &TableFactor) -> Option<Vec<ast::ObjectName>> {
        match relation {
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. }
            | TableFactor::Pivot { alias: Some(alias), .. }
            | TableFactor::Unpivot { alias: Some(alias), .. }
            | TableFactor::UNNEST { alias: Some(alias), .. } => {
                Some(vec![alias.name.clone().into()])
            }
            TableFactor::Table { name, args: None, .. }
                if name
                    .0
                    .iter()
                    .all(|it| it.as_ident().is_some_and(|it| it.quote_style != Some('\''))) =>
            {
                Some(vec![name.clone()])
            }
            TableFactor::NestedJoin { table_with_joins: all, alias: None } => {
                let keeps_both = |join: &ast::Join| {
                    use ast::JoinOperator::{Anti, LeftAnti, LeftSemi, RightAnti, RightSemi, Semi};
                    !matches!(
                        join.join_operator,
                        Semi(_) | LeftSemi(_) | RightSemi(_) | Anti(_) | LeftAnti(_) | RightAnti(_)
                    )
                };
                let joined = all
                    .joins
                    .iter()
                    .map(|join| tables(&join.relation).filter(|_| keeps_both(join)));
                Some(
                    [tables(&all.relation)]
                        .into_iter()
                        .chain(joined)
                        .collect::<Option<Vec<_>>>()?
                        .concat(),
                )
            }
            _ => None,
        }
    }
    let Some(tables) = tables(&relation) else { return select_all_from(relation) };
    let all_of = |table| {
        ast::SelectItem::QualifiedWildcard(
            ast::SelectItemQualifiedWildcardKind::ObjectName(table),
            Default::default(),
        )
    };
    filled("SELECT * FROM t", |select| {
        (select.projection, select.from[0].relation) =
            (tables.into_iter().map(all_of).collect(), relation)
    })
}

/// `SELECT value`.
fn select_value(value: Expr) -> Result<Box<Query>> {
    filled("SELECT 1", |select| select.projection = vec![ast::SelectItem::UnnamedExpr(value)])
}

fn filled(template: &str, fill: impl FnOnce(&mut ast::Select)) -> Result<Box<Query>> {
    let mut query = self::query(template, Dialect::Icesql)?;
    let SetExpr::Select(select) = query.body.as_mut() else {
        return Err(internal_datafusion_err!("not a SELECT"));
    };
    fill(select);
    Ok(query)
}
