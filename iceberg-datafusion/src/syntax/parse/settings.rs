//! The forms of SET that are not DataFusion's.

use datafusion::arrow::array::timezone::Tz;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, Value};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use icesql_functions::Dialect;

use super::Words;
use crate::error::{ErrorKind, error_at};
use crate::names;
use crate::syntax::ast::{Setting, Statement};

/// How those of Spark's settings start that tune how it runs, and cannot change a result.
const SPARKS_TUNING: [&str; 5] = [
    "spark.sql.adaptive.",
    "spark.sql.autobroadcastjointhreshold",
    "spark.sql.broadcasttimeout",
    "spark.sql.files.maxpartitionbytes",
    "spark.sql.shuffle.partitions",
];

/// `None` if another kind of statement comes next.
pub(super) fn parse(parser: &mut Parser<'_>) -> Result<Option<Statement>> {
    let setting = if parser.eat("SET TIME ZONE") {
        return time_zone(parser, Words::string).map(Some);
    } else if parser.eat("SET DIALECT") {
        equals(parser)?;
        let (span, name) = (parser.here(), plain_value(parser)?);
        let unknown =
            || error_at(span, format!("the dialects are icesql, spark and trino, not {name}"));
        Setting::Dialect(Dialect::named(&name).ok_or_else(unknown)?)
    } else if parser.eat("RESET DIALECT") {
        Setting::Dialect(Dialect::default())
    } else if parser.eat_any(&["SET VARIABLE", "SET VAR"]) {
        let name = parser.parse_identifier()?;
        equals(parser)?;
        Setting::Variable { name, value: Some(super::select_value(parser.expr()?)?) }
    } else if parser.eat("RESET VARIABLE") {
        Setting::Variable { name: parser.parse_identifier()?, value: None }
    } else if parser.sees("SET SPARK") && parser.eat("SET") {
        return of_spark(parser).map(Some);
    } else if parser.sees("RESET SPARK") && parser.eat("RESET") {
        let (span, key) = (parser.here(), parser.property_key()?);
        let unknown = || error_at(span, format!("{key} cannot be reset; SET it"));
        wap(&key.to_lowercase()).ok_or_else(unknown)?(None)
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::Set(setting)))
}

fn equals(parser: &mut Parser<'_>) -> Result<()> {
    if parser.consume_token(&Token::Eq) || parser.eat("TO") {
        Ok(())
    } else {
        parser.unexpected("=")
    }
}

/// A string, or else the rest of the statement.
fn plain_value(parser: &mut Parser<'_>) -> Result<String> {
    parser.string().or_else(|error| {
        let rest = std::iter::from_fn(|| {
            (!parser.at_end()).then(|| parser.next_token().token.to_string())
        });
        Some(rest.collect::<String>()).filter(|rest| !rest.is_empty()).ok_or(error)
    })
}

fn time_zone<'a>(
    parser: &mut Parser<'a>,
    read: fn(&mut Parser<'a>) -> Result<String>,
) -> Result<Statement> {
    let (span, zone) = (parser.here(), read(parser)?);
    zone.parse::<Tz>()
        .map_err(|_| error_at(span, "a time zone is a name such as 'Europe/Oslo', or '+08:00'"))?;
    let sql = format!("SET datafusion.execution.time_zone = {}", names::literal(&zone));
    super::statement(&sql, Dialect::Icesql, &|_| None)
}

type Named = fn(Option<Box<Expr>>) -> Setting;

fn wap(key: &str) -> Option<Named> {
    match key {
        "spark.wap.branch" => Some(Setting::WapBranch),
        "spark.wap.id" => Some(Setting::WapId),
        _ => None,
    }
}

fn of_spark(parser: &mut Parser<'_>) -> Result<Statement> {
    let (span, key) = (parser.here(), parser.property_key()?);
    equals(parser)?;
    let lower = key.to_lowercase();
    if lower == "spark.sql.session.timezone" {
        return time_zone(parser, plain_value);
    }
    if let Some(setting) = wap(&lower) {
        let value = match parser.peek_token_ref().token {
            Token::Placeholder(_) => parser.expr()?,
            _ => Expr::value(Value::SingleQuotedString(plain_value(parser)?)),
        };
        return Ok(Statement::Set(setting(Some(Box::new(value)))));
    }
    let value = plain_value(parser)?.to_lowercase();
    if lower == "spark.sql.sources.partitionoverwritemode"
        && ["static", "dynamic"].contains(&&*value)
    {
        return Ok(Statement::Set(Setting::DynamicOverwrite(value == "dynamic")));
    }
    if [("spark.sql.ansi.enabled", "true"), ("spark.sql.legacy.timeparserpolicy", "corrected")]
        .contains(&(&*lower, &*value))
        || SPARKS_TUNING.iter().any(|start| lower.starts_with(start))
    {
        return Ok(Statement::Set(Setting::Unchanged));
    }
    Err(ErrorKind::Unsupported.mark(error_at(
        span,
        format!("Spark's setting {key}, or this value of it, is not supported"),
    )))
}
