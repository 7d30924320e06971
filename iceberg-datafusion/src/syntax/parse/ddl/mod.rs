//! Parsing CREATE, DROP, SHOW and DESCRIBE, in Spark's forms.

mod alter;
mod columns;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{ObjectName, Query};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use iceberg_core::spec::{Properties, Transform};

pub(crate) use self::columns::data_type_in;
use super::Words;
use crate::error::error_at;
use crate::sql_error::Offsets;
use crate::syntax::ast::Refresh;
use crate::syntax::ast::ddl::{
    CreateTable, CreateView, Ddl, Listed, Mode, PartitionField, Show, Term,
};

pub(crate) use self::columns::sort_key;

const NAMESPACE: [&str; 3] = ["NAMESPACE", "SCHEMA", "DATABASE"];
const PROPERTIES: [&str; 3] = ["PROPERTIES", "DBPROPERTIES", "TBLPROPERTIES"];

/// Parses the statement if it is DDL of ours. `sql` is its text.
pub(crate) fn ddl(parser: &mut Parser<'_>, sql: &str) -> Result<Option<Ddl>> {
    let eat_namespace = |parser: &mut Parser<'_>, verb| {
        NAMESPACE.iter().any(|noun| parser.eat(&format!("{verb} {noun}")))
    };
    for (verb, mode) in [
        ("CREATE", Mode::Create),
        ("CREATE OR REPLACE", Mode::CreateOrReplace),
        ("REPLACE", Mode::Replace),
    ] {
        if !parser.sees(verb) {
            continue;
        }
        for (noun, temporary) in [("TABLE", false), ("TEMP TABLE", true), ("TEMPORARY TABLE", true)]
        {
            if parser.eat(&format!("{verb} {noun}")) {
                return Ok(Some(Ddl::CreateTable(Box::new(create_table(
                    parser, mode, temporary,
                )?))));
            }
        }
        if mode != Mode::Replace && parser.eat(&format!("{verb} MATERIALIZED VIEW")) {
            return Ok(Some(Ddl::CreateTable(Box::new(create_materialized_view(
                parser, mode, sql,
            )?))));
        }
        for (noun, temporary) in [("VIEW", false), ("TEMP VIEW", true), ("TEMPORARY VIEW", true)] {
            if mode != Mode::Replace && parser.eat(&format!("{verb} {noun}")) {
                return Ok(Some(Ddl::CreateView(Box::new(create_view(
                    parser, mode, temporary, sql,
                )?))));
            }
        }
    }
    Ok(Some(if eat_namespace(parser, "CREATE") {
        create_namespace(parser)?
    } else if eat_namespace(parser, "ALTER") {
        alter::namespace(parser)?
    } else if eat_namespace(parser, "DROP") {
        let (if_exists, name) = (parser.eat("IF EXISTS"), parser.name()?);
        let cascade = !parser.eat("RESTRICT") && parser.eat("CASCADE");
        Ddl::DropNamespace { name, if_exists, cascade }
    } else if parser.eat_any(&["ALTER TABLE", "ALTER MATERIALIZED VIEW"]) {
        alter::table(parser)?
    } else if parser.eat("ALTER VIEW") {
        alter::view(parser, sql)?
    } else if parser.eat("COMMENT ON") {
        alter::comment(parser)?
    } else if parser.eat("DROP TABLE") {
        let (if_exists, name) = dropped(parser)?;
        Ddl::DropTable { if_exists, name, purge: parser.eat("PURGE") }
    } else if parser.eat("DROP MATERIALIZED VIEW") {
        let (if_exists, name) = dropped(parser)?;
        Ddl::DropMaterializedView { if_exists, name, purge: parser.eat("PURGE") }
    } else if parser.eat("DROP VIEW") {
        let (if_exists, name) = dropped(parser)?;
        Ddl::DropView { if_exists, name }
    } else {
        return Ok(None);
    }))
}

/// Reads `[IF EXISTS] name [CASCADE | RESTRICT]`. Views find their tables by name whenever they are read, so nothing
/// depends on a table or view, and those two mean the same.
fn dropped(parser: &mut Parser<'_>) -> Result<(bool, ObjectName)> {
    let dropped = (parser.eat("IF EXISTS"), parser.name()?);
    parser.eat_any(&["CASCADE", "RESTRICT"]);
    Ok(dropped)
}

/// Reads `IF NOT EXISTS`, which only a plain CREATE takes.
fn refine(parser: &mut Parser<'_>, mode: Mode) -> Result<Mode> {
    let span = parser.here();
    match (parser.eat("IF NOT EXISTS"), mode) {
        (false, mode) => Ok(mode),
        (true, Mode::Create) => Ok(Mode::CreateIfAbsent),
        (true, _) => Err(error_at(span, "REPLACE and IF NOT EXISTS contradict each other")),
    }
}

/// Reads `COMMENT 'text'` or a list of properties into `properties`. Tells whether one came next.
fn comment_or_properties(parser: &mut Parser<'_>, properties: &mut Properties) -> Result<bool> {
    let span = parser.here();
    let more = if parser.eat("COMMENT") {
        vec![("comment".to_owned(), parser.string()?)]
    } else if parser.eat_any(&PROPERTIES)
        || parser.eat_any(&["WITH PROPERTIES", "WITH DBPROPERTIES"])
    {
        parser.properties()?
    } else {
        return Ok(false);
    };
    for (key, value) in more {
        if properties.insert(key.clone(), value).is_some() {
            return Err(error_at(span, format!("the property '{key}' is given twice")));
        }
    }
    Ok(true)
}

fn create_namespace(parser: &mut Parser<'_>) -> Result<Ddl> {
    let (if_not_exists, name) = (parser.eat("IF NOT EXISTS"), parser.name()?);
    let mut properties = Properties::new();
    loop {
        if !properties.contains_key("location") && parser.eat("LOCATION") {
            properties.insert("location".to_owned(), parser.string()?);
        } else if !comment_or_properties(parser, &mut properties)? {
            return Ok(Ddl::CreateNamespace { name, if_not_exists, properties });
        }
    }
}

fn create_table(parser: &mut Parser<'_>, mode: Mode, temporary: bool) -> Result<CreateTable> {
    let (mode, name) = (refine(parser, mode)?, parser.name()?);
    let mut columns = Vec::new();
    let mut like = parser.eat("LIKE").then(|| parser.name()).transpose()?;
    if like.is_none() && parser.consume_tokens(&[Token::LParen]) {
        if parser.eat("LIKE") {
            like = Some(parser.name()?);
            parser.expect_token(&Token::RParen)?;
        } else {
            parser.prev_token();
        }
    }
    if like.is_none() && parser.next_is(&Token::LParen) {
        columns = parser.list(|parser| {
            columns::refuse_constraint(parser, &["PRIMARY KEY", "FOREIGN KEY", "CONSTRAINT"])?;
            Ok((parser.parse_identifier()?, columns::column_type(parser)?))
        })?;
    }
    let (mut partitioning, mut location, mut properties) = (Vec::new(), None, Properties::new());
    loop {
        if parser.eat("USING") {
            parser.expect("ICEBERG")?;
        } else if partitioning.is_empty() && parser.eat("PARTITIONED BY") {
            partitioning = parser.list(|parser| {
                // Hive's form, `PARTITIONED BY (day date)`, also adds the column.
                match parser.peek_tokens() {
                    [Token::Word(_), Token::Word(next)]
                        if !next.value.eq_ignore_ascii_case("AS") =>
                    {
                        let name = parser.parse_identifier()?;
                        columns.push((name.clone(), columns::column_type(parser)?));
                        Ok(PartitionField {
                            term: Term { column: vec![name], transform: Transform::Identity },
                            name: None,
                        })
                    }
                    _ => columns::partition_field(parser),
                }
            })?;
        } else if location.is_none() && parser.eat("LOCATION") {
            location = Some(parser.string()?);
        } else if !comment_or_properties(parser, &mut properties)? {
            break;
        }
    }
    let query = (like.is_none() && parser.eat("AS")).then(|| parser.query()).transpose()?;
    if like.is_some() && !columns.is_empty() {
        return Err(error_at(
            columns[0].0.span,
            "LIKE gives all the columns, so PARTITIONED BY takes no type",
        ));
    }
    if query.is_none() && like.is_none() && columns.is_empty() {
        return parser.unexpected("a list of columns, or AS and a query");
    }
    if query.is_none() && !parser.at_end() {
        return parser.unexpected(
            "PARTITIONED BY, LOCATION, COMMENT, TBLPROPERTIES, AS or the end of the statement",
        );
    }
    Ok(CreateTable {
        name,
        mode,
        temporary,
        like,
        columns,
        partitioning,
        location,
        properties,
        query,
        definition: None,
    })
}

fn create_materialized_view(parser: &mut Parser<'_>, mode: Mode, sql: &str) -> Result<CreateTable> {
    let (mode, name) = (refine(parser, mode)?, parser.name()?);
    let (mut partitioning, mut location, mut properties) = (Vec::new(), None, Properties::new());
    while !parser.eat("AS") {
        if partitioning.is_empty() && parser.eat("PARTITIONED BY") {
            partitioning = parser.list(columns::partition_field)?;
        } else if location.is_none() && parser.eat("LOCATION") {
            location = Some(parser.string()?);
        } else if !comment_or_properties(parser, &mut properties)? {
            return parser.unexpected("PARTITIONED BY, LOCATION, COMMENT, TBLPROPERTIES, or AS and a query that names the columns");
        }
    }
    let (query, definition) = query_as_written(parser, sql)?;
    let (query, definition, columns) = (Some(query), Some(definition), Vec::new());
    Ok(CreateTable {
        name,
        mode,
        temporary: false,
        like: None,
        columns,
        partitioning,
        location,
        properties,
        query,
        definition,
    })
}

/// Parses the statement if it is a REFRESH.
pub(crate) fn refresh(parser: &mut Parser<'_>) -> Result<Option<Refresh>> {
    let explains = parser.sees("EXPLAIN REFRESH") && parser.eat("EXPLAIN");
    Ok(Some(if parser.eat("REFRESH MATERIALIZED VIEW") {
        // As in PostgreSQL, it asks that readers need not wait, and they never do.
        parser.eat("CONCURRENTLY");
        Refresh::One { name: parser.name()?, in_full: parser.eat("FULL"), explains }
    } else if explains {
        return parser.unexpected("REFRESH MATERIALIZED VIEW and one view");
    } else if parser.eat("REFRESH MATERIALIZED VIEWS") {
        Refresh::All { within: parser.eat("IN").then(|| parser.name()).transpose()? }
    } else {
        return Ok(None);
    }))
}

fn create_view(
    parser: &mut Parser<'_>,
    mode: Mode,
    temporary: bool,
    sql: &str,
) -> Result<CreateView> {
    let (mode, name) = (refine(parser, mode)?, parser.name()?);
    let mut columns = Vec::new();
    if parser.next_is(&Token::LParen) {
        columns = parser.list(|parser| {
            Ok((
                parser.parse_identifier()?,
                parser.eat("COMMENT").then(|| parser.string()).transpose()?,
            ))
        })?;
    }
    let mut properties = Properties::new();
    while comment_or_properties(parser, &mut properties)? {}
    parser.expect("AS")?;
    let (query, sql) = query_as_written(parser, sql)?;
    Ok(CreateView { name, mode, temporary, columns, properties, query, sql })
}

fn query_as_written(parser: &mut Parser<'_>, sql: &str) -> Result<(Box<Query>, String)> {
    let mut offsets = Offsets::new(sql);
    let start = offsets.advance_to(parser.here().start);
    let query = parser.query()?;
    let end = if parser.next_is(&Token::EOF) {
        sql.len()
    } else {
        offsets.advance_to(parser.here().start)
    };
    Ok((query, sql[start..end].trim_end().to_owned()))
}

/// Parses the statement if it is a SHOW or DESCRIBE of ours.
pub(crate) fn show(parser: &mut Parser<'_>) -> Result<Option<Show>> {
    let listings = [
        ("SHOW CATALOGS", Listed::Catalogs),
        ("SHOW NAMESPACES", Listed::Namespaces),
        ("SHOW SCHEMAS", Listed::Namespaces),
        ("SHOW DATABASES", Listed::Namespaces),
        ("SHOW TABLES", Listed::Tables),
        ("SHOW VIEWS", Listed::Views),
        ("SHOW MATERIALIZED VIEWS", Listed::MaterializedViews),
    ];
    Ok(Some(if let Some((_, what)) = listings.into_iter().find(|(phrase, _)| parser.eat(phrase)) {
        let within = (what != Listed::Catalogs && parser.eat_any(&["IN", "FROM"]))
            .then(|| parser.name())
            .transpose()?;
        let pattern =
            (parser.eat("LIKE") || !parser.at_end()).then(|| parser.string()).transpose()?;
        Show::List { what, within, pattern }
    } else if parser.eat_any(&[
        "SHOW CURRENT NAMESPACE",
        "SHOW CURRENT SCHEMA",
        "SHOW CURRENT DATABASE",
    ]) {
        Show::CurrentNamespace
    } else if parser.eat("SHOW FUNCTIONS") {
        Show::Functions {
            pattern: (parser.eat("LIKE") || !parser.at_end())
                .then(|| parser.string())
                .transpose()?,
        }
    } else if parser.eat("SUMMARIZE") {
        Show::Summary(if starts_query(parser) {
            parser.query()?
        } else {
            super::select_all_from(parser.relation()?)?
        })
    } else if parser.eat("SHOW TBLPROPERTIES") {
        let table = parser.name()?;
        let mut key = None;
        if parser.consume_token(&Token::LParen) {
            key = Some(parser.property_key()?);
            parser.expect_token(&Token::RParen)?;
        }
        Show::Properties { table, key }
    } else if parser.eat_any(&[
        "SHOW CREATE TABLE",
        "SHOW CREATE VIEW",
        "SHOW CREATE MATERIALIZED VIEW",
    ]) {
        Show::Create(parser.name()?)
    } else if parser.eat_any(&["SHOW COLUMNS IN", "SHOW COLUMNS FROM"]) {
        Show::Columns(parser.name()?)
    } else if parser.eat_any(&["DESCRIBE", "DESC"]) {
        describe(parser)?
    } else {
        return Ok(None);
    }))
}

fn describe(parser: &mut Parser<'_>) -> Result<Show> {
    // These words are not reserved, so alone each is the name of a table.
    let eat_before_more = |parser: &mut Parser<'_>, words: &[&str]| {
        !matches!(parser.peek_nth_token_ref(1).token, Token::EOF | Token::SemiColon | Token::Period)
            && parser.eat_any(words)
    };
    if eat_before_more(parser, &NAMESPACE) {
        eat_before_more(parser, &["EXTENDED"]);
        return Ok(Show::DescribeNamespace(parser.name()?));
    }
    if eat_before_more(parser, &["QUERY"]) || starts_query(parser) {
        return Ok(Show::DescribeQuery(parser.query()?));
    }
    eat_before_more(parser, &["TABLE", "VIEW"]);
    let extended = eat_before_more(parser, &["EXTENDED", "FORMATTED"]);
    let mut tokens = (parser.index()..).map(|index| &parser.token_at(index).token);
    let after_name = tokens
        .find(|token| !matches!(token, Token::Word(_) | Token::Period | Token::Whitespace(_)));
    if matches!(after_name, Some(Token::EOF | Token::SemiColon)) || extended {
        return Ok(Show::DescribeTable { name: parser.name()?, extended });
    }
    // A file, a table function, or a table as of some version.
    Ok(Show::DescribeQuery(super::select_all_from(parser.relation()?)?))
}

fn starts_query(parser: &Parser<'_>) -> bool {
    ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| parser.sees(word))
}
