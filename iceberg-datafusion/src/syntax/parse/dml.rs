//! INSERT, DELETE, UPDATE, MERGE and TRUNCATE, in Spark's forms.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, SetExpr, Value, With};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::Words;
use crate::error::error_at;
use crate::syntax::ast::{
    Assignment, Delete, Dml, Insert, InsertColumns, Merge, MergeAction, MergeClause, MergeKind,
    Update, Verb,
};

const EVOLUTION: &str = "WITH SCHEMA EVOLUTION";

/// Parses the statement if it is one of these.
pub(super) fn parse(parser: &mut Parser<'_>) -> Result<Option<Dml>> {
    Ok(Some(if parser.eat("INSERT") {
        Dml::Insert(insert(parser)?)
    } else if parser.sees("WITH") && has_insert(parser) {
        Dml::Insert(insert_after_with(parser)?)
    } else if parser.eat("DELETE") {
        parser.expect("FROM")?;
        let (table, alias) = (parser.name()?, alias(parser)?);
        match parser.eat("USING") {
            true => joined(parser, Verb::Delete, table, alias, MergeAction::Delete)?,
            false => Dml::Delete(Delete { table, alias, condition: condition(parser, "WHERE")? }),
        }
    } else if parser.eat("UPDATE") {
        let (table, alias) = (parser.name()?, alias(parser)?);
        parser.expect("SET")?;
        let assignments = parser.commas(assignment)?;
        match parser.eat("FROM") {
            true => joined(parser, Verb::Update, table, alias, MergeAction::Update(assignments))?,
            false => Dml::Update(Update {
                table,
                alias,
                assignments,
                condition: condition(parser, "WHERE")?,
            }),
        }
    } else if parser.eat("MERGE") {
        Dml::Merge(Box::new(merge(parser)?))
    } else if parser.eat("TRUNCATE") {
        parser.eat("TABLE");
        Dml::Truncate(parser.name()?)
    } else {
        return Ok(None);
    }))
}

/// The other tables and the condition of `UPDATE .. FROM` or `DELETE .. USING`.
fn joined(
    parser: &mut Parser<'_>,
    verb: Verb,
    table: ObjectName,
    alias: Option<Ident>,
    action: MergeAction,
) -> Result<Dml> {
    let source = parser.relations()?;
    let on = condition(parser, "WHERE")?.unwrap_or(Expr::value(Value::Boolean(true)));
    let clauses = vec![MergeClause { kind: MergeKind::Matched, condition: None, action }];
    Ok(Dml::Merge(Box::new(Merge { verb, evolves: false, table, alias, source, on, clauses })))
}

pub(super) fn has_insert(parser: &Parser<'_>) -> bool {
    let tokens = (parser.index()..).map(|index| &parser.token_at(index).token);
    let keywords =
        tokens.take_while(|token| **token != Token::EOF).filter_map(|token| match token {
            Token::Word(word) => Some(word.keyword),
            _ => None,
        });
    keywords
        .tuple_windows()
        .any(|pair| matches!(pair, (Keyword::INSERT, Keyword::INTO | Keyword::OVERWRITE)))
}

/// `WITH a AS (..) INSERT INTO t query` is `INSERT INTO t WITH a AS (..) (query)`.
fn insert_after_with(parser: &mut Parser<'_>) -> Result<Insert> {
    let with_token = parser.next_token().into();
    let recursive = parser.eat("RECURSIVE");
    let cte_tables = parser.parse_comma_separated(Parser::parse_cte)?;
    parser.expect("INSERT")?;
    let insert = insert(parser)?;
    let mut source = super::query("SELECT 1", icesql_functions::Dialect::Icesql)?;
    source.with = Some(With { with_token, recursive, cte_tables });
    *source.body = SetExpr::Query(insert.source);
    super::limits::check_tree(source.as_mut())?;
    Ok(Insert { source, ..insert })
}

fn insert(parser: &mut Parser<'_>) -> Result<Insert> {
    let evolves = parser.eat(EVOLUTION);
    let overwrite = parser.eat("OVERWRITE");
    if !parser.eat("INTO") && !overwrite {
        return parser.unexpected("INTO or OVERWRITE");
    }
    parser.eat("TABLE");
    let table = parser.name()?;
    let mut partition = Vec::new();
    if parser.eat("PARTITION") {
        partition = parser.list(|parser| {
            let column = parser.parse_identifier()?;
            Ok((column, parser.consume_token(&Token::Eq).then(|| parser.expr()).transpose()?))
        })?;
    }
    // A parenthesis opens the query, unless a name and then a comma or parenthesis follow it.
    let lists_columns = matches!(
        parser.peek_tokens(),
        [Token::LParen, Token::Word(_), Token::Comma | Token::RParen]
    );
    let columns = if parser.eat("BY NAME") {
        InsertColumns::ByName
    } else if lists_columns {
        InsertColumns::Listed(parser.list(|parser| Ok(parser.parse_identifier()?))?)
    } else {
        InsertColumns::ByPosition
    };
    Ok(Insert { table, overwrite, evolves, partition, columns, source: parser.query()? })
}

fn merge(parser: &mut Parser<'_>) -> Result<Merge> {
    let evolves = parser.eat(EVOLUTION);
    parser.expect("INTO")?;
    let (table, alias) = (parser.name()?, alias(parser)?);
    parser.expect("USING")?;
    let source = parser.relation()?;
    parser.expect("ON")?;
    let on = parser.expr()?;
    let mut clauses: Vec<MergeClause> = Vec::new();
    while clauses.is_empty() || parser.sees("WHEN") {
        let span = parser.here();
        let clause = merge_clause(parser)?;
        if clauses.iter().any(|earlier| earlier.kind == clause.kind && earlier.condition.is_none())
        {
            return Err(error_at(
                span,
                "this clause can never apply: an earlier one of its kind has no condition",
            ));
        }
        clauses.push(clause);
    }
    Ok(Merge { verb: Verb::Merge, evolves, table, alias, source, on, clauses })
}

fn merge_clause(parser: &mut Parser<'_>) -> Result<MergeClause> {
    parser.expect("WHEN")?;
    let kind = if parser.eat("MATCHED") {
        MergeKind::Matched
    } else if parser.eat("NOT MATCHED BY SOURCE") {
        MergeKind::NotMatchedBySource
    } else if parser.eat_any(&["NOT MATCHED BY TARGET", "NOT MATCHED"]) {
        MergeKind::NotMatched
    } else {
        return parser.unexpected("MATCHED or NOT MATCHED");
    };
    let condition = condition(parser, "AND")?;
    parser.expect("THEN")?;
    let action = if kind == MergeKind::NotMatched {
        parser.expect("INSERT")?;
        merge_insert(parser)?
    } else if parser.eat("DELETE") {
        MergeAction::Delete
    } else if !parser.eat("UPDATE SET") {
        return parser.unexpected("UPDATE SET or DELETE");
    } else if kind == MergeKind::Matched && parser.consume_token(&Token::Mul) {
        MergeAction::UpdateAll
    } else {
        MergeAction::Update(parser.commas(assignment)?)
    };
    Ok(MergeClause { kind, condition, action })
}

fn merge_insert(parser: &mut Parser<'_>) -> Result<MergeAction> {
    if parser.consume_token(&Token::Mul) {
        return Ok(MergeAction::InsertAll);
    }
    let columns =
        if parser.next_is(&Token::LParen) { parser.list(Words::path)? } else { Vec::new() };
    let span = parser.here();
    parser.expect("VALUES")?;
    let values = parser.list(Words::expr)?;
    if !columns.is_empty() && columns.len() != values.len() {
        return Err(error_at(
            span,
            format!("INSERT names {} columns but has {} values", columns.len(), values.len()),
        ));
    }
    Ok(MergeAction::Insert { columns, values })
}

fn alias(parser: &mut Parser<'_>) -> Result<Option<Ident>> {
    match parser.maybe_parse_table_alias()? {
        Some(alias) if !alias.columns.is_empty() || alias.at.is_some() => Err(error_at(
            alias.name.span,
            "the alias of the table that changes must be a plain name",
        )),
        alias => Ok(alias.map(|alias| alias.name)),
    }
}

fn condition(parser: &mut Parser<'_>, keyword: &str) -> Result<Option<Expr>> {
    parser.eat(keyword).then(|| parser.expr()).transpose()
}

fn assignment(parser: &mut Parser<'_>) -> Result<Assignment> {
    let path = parser.path()?;
    parser.expect_token(&Token::Eq)?;
    Ok(Assignment { path, value: parser.expr()? })
}
