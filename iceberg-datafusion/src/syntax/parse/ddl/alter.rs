//! Parsing ALTER, with the extensions that Iceberg adds to Spark.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use iceberg_core::scan::Version;
use iceberg_core::spec::{Properties, RefKind};

use super::{NAMESPACE, PROPERTIES, columns, query_as_written, refine};
use crate::error::error_at;
use crate::syntax::ast::ddl::{Alter, ColumnChange, CreateView, Ddl, Mode, Placement, SetRef};
use crate::syntax::parse::Words;

pub(super) fn namespace(parser: &mut Parser<'_>) -> Result<Ddl> {
    let name = parser.name()?;
    let (set, remove) = match properties(parser)? {
        Some(Alter::SetProperties(set)) => (set, Vec::new()),
        Some(Alter::UnsetProperties(keys)) => (Properties::new(), keys),
        Some(Alter::SetLocation(location)) => {
            ([("location".to_owned(), location)].into(), Vec::new())
        }
        _ => return parser.unexpected("SET PROPERTIES, UNSET PROPERTIES or SET LOCATION"),
    };
    Ok(Ddl::AlterNamespace { name, set, remove })
}

pub(super) fn view(parser: &mut Parser<'_>, sql: &str) -> Result<Ddl> {
    let name = parser.name()?;
    if parser.eat("RENAME TO") {
        return Ok(Ddl::RenameView { name, to: parser.name()? });
    }
    if parser.eat("AS") {
        let ((query, sql), columns, properties) =
            (query_as_written(parser, sql)?, Vec::new(), Properties::new());
        let view = CreateView {
            name,
            mode: Mode::Replace,
            temporary: false,
            columns,
            properties,
            query,
            sql,
        };
        return Ok(Ddl::CreateView(Box::new(view)));
    }
    match properties(parser)? {
        Some(Alter::SetProperties(set)) => Ok(Ddl::AlterView { name, set, remove: Vec::new() }),
        Some(Alter::UnsetProperties(remove)) => {
            Ok(Ddl::AlterView { name, set: Properties::new(), remove })
        }
        _ => parser.unexpected("AS, RENAME TO, SET TBLPROPERTIES or UNSET TBLPROPERTIES"),
    }
}

/// What follows `COMMENT ON`, as the ALTER that does the same.
pub(super) fn comment(parser: &mut Parser<'_>) -> Result<Ddl> {
    let kinds = ["TABLE", "VIEW", "COLUMN"].into_iter().chain(NAMESPACE);
    let Some(kind) = kinds.into_iter().find(|kind| parser.eat(kind)) else {
        return parser.unexpected("TABLE, VIEW, COLUMN or NAMESPACE");
    };
    let mut path = parser.path()?;
    parser.expect("IS")?;
    let text = if parser.eat("NULL") { None } else { Some(parser.string()?) };
    let set: Properties = text.iter().map(|text| ("comment".to_owned(), text.clone())).collect();
    let remove = Vec::from_iter(text.is_none().then(|| "comment".to_owned()));
    let change = match kind {
        "TABLE" if remove.is_empty() => Alter::SetProperties(set),
        "TABLE" => Alter::UnsetProperties(remove),
        "COLUMN" if path.len() == 1 => {
            return Err(error_at(path[0].span, "write the column after its table, as in t.column"));
        }
        "COLUMN" => Alter::Columns(vec![(
            path.split_off(path.len() - 1),
            ColumnChange::SetComment(text.unwrap_or_default()),
        )]),
        "VIEW" => return Ok(Ddl::AlterView { name: path.into(), set, remove }),
        _ => return Ok(Ddl::AlterNamespace { name: path.into(), set, remove }),
    };
    Ok(Ddl::AlterTable { name: path.into(), if_exists: false, change: Box::new(change) })
}

pub(super) fn table(parser: &mut Parser<'_>) -> Result<Ddl> {
    let (if_exists, name) = (parser.eat("IF EXISTS"), parser.name()?);
    if parser.eat("RENAME TO") {
        return Ok(Ddl::RenameTable { name, if_exists, to: parser.name()? });
    }
    let change = if let Some(change) = properties(parser)? {
        change
    } else if let Some(change) = reference(parser)? {
        change
    } else if parser.eat("ADD PARTITION FIELD") {
        Alter::Partitioning { drop: None, add: Some(columns::partition_field(parser)?) }
    } else if parser.eat("DROP PARTITION FIELD") {
        Alter::Partitioning { drop: Some(columns::term(parser)?), add: None }
    } else if parser.eat("REPLACE PARTITION FIELD") {
        let drop = Some(columns::term(parser)?);
        parser.expect("WITH")?;
        Alter::Partitioning { drop, add: Some(columns::partition_field(parser)?) }
    } else if parser.eat("SET IDENTIFIER FIELDS") {
        Alter::SetIdentifierFields(items(parser, Words::path)?)
    } else if parser.eat("DROP IDENTIFIER FIELDS") {
        Alter::DropIdentifierFields(items(parser, Words::path)?)
    } else if parser.eat("WRITE") {
        write(parser)?
    } else {
        Alter::Columns(column_changes(parser)?)
    };
    Ok(Ddl::AlterTable { name, if_exists, change: Box::new(change) })
}

/// One or more items, with or without parentheses around them.
fn items<'a, T>(
    parser: &mut Parser<'a>,
    item: impl FnMut(&mut Parser<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let parenthesized = parser.consume_token(&Token::LParen);
    let items = parser.commas(item)?;
    if parenthesized && !parser.consume_token(&Token::RParen) {
        parser.unexpected("a comma or )")
    } else {
        Ok(items)
    }
}

fn properties(parser: &mut Parser<'_>) -> Result<Option<Alter>> {
    let eat = |parser: &mut Parser<'_>, verb| {
        PROPERTIES.iter().any(|noun| parser.eat(&format!("{verb} {noun}")))
    };
    Ok(Some(if eat(parser, "SET") {
        Alter::SetProperties(parser.properties()?.into_iter().collect())
    } else if eat(parser, "UNSET") {
        // As in Spark, a property that is not set is no error either way.
        parser.eat("IF EXISTS");
        Alter::UnsetProperties(parser.list(Words::property_key)?)
    } else if parser.eat("SET LOCATION") {
        Alter::SetLocation(parser.string()?)
    } else {
        return Ok(None);
    }))
}

fn write(parser: &mut Parser<'_>) -> Result<Alter> {
    let (mut order, mut distribution, mut by_partition) = (None, None, false);
    loop {
        if !by_partition && parser.eat("DISTRIBUTED BY PARTITION") {
            by_partition = true;
        } else if order.is_none() && parser.eat("UNORDERED") {
            (order, distribution) = (Some(Vec::new()), Some("none"));
        } else if order.is_none()
            && (parser.sees("ORDERED BY") || parser.sees("LOCALLY ORDERED BY"))
        {
            distribution = (!parser.eat("LOCALLY")).then_some("range");
            parser.eat("ORDERED BY");
            order = Some(items(parser, columns::sort_key)?);
        } else if by_partition || order.is_some() {
            return Ok(Alter::Write {
                order,
                distribution: by_partition.then_some("hash").or(distribution),
            });
        } else {
            return parser.unexpected(
                "ORDERED BY, LOCALLY ORDERED BY, UNORDERED or DISTRIBUTED BY PARTITION",
            );
        }
    }
}

fn column_changes(parser: &mut Parser<'_>) -> Result<Vec<(Vec<Ident>, ColumnChange)>> {
    if parser.eat_any(&["ADD COLUMNS", "ADD COLUMN", "ADD"]) {
        let if_not_exists = parser.eat("IF NOT EXISTS");
        items(parser, |parser| {
            columns::refuse_constraint(parser, &["PRIMARY KEY", "FOREIGN KEY", "CONSTRAINT"])?;
            let (path, column) = (parser.path()?, columns::column_type(parser)?);
            Ok((path, ColumnChange::Add { column, placement: placement(parser)?, if_not_exists }))
        })
    } else if parser.eat_any(&["DROP COLUMNS", "DROP COLUMN"]) {
        let if_exists = parser.eat("IF EXISTS");
        items(parser, |parser| Ok((parser.path()?, ColumnChange::Drop { if_exists })))
    } else if parser.eat("RENAME COLUMN") {
        let path = parser.path()?;
        parser.expect("TO")?;
        Ok(vec![(path, ColumnChange::Rename(parser.parse_identifier()?))])
    } else if parser.eat_any(&["ALTER COLUMN", "CHANGE COLUMN", "ALTER"]) {
        Ok(parser.commas(alter_column)?.into_iter().flatten().collect())
    } else {
        parser.unexpected(
            "ADD, DROP, RENAME or ALTER COLUMN; ADD, DROP or REPLACE PARTITION FIELD; WRITE; SET or UNSET \
             TBLPROPERTIES; SET or DROP IDENTIFIER FIELDS; CREATE, REPLACE or DROP BRANCH or TAG; or RENAME TO",
        )
    }
}

fn alter_column(parser: &mut Parser<'_>) -> Result<Vec<(Vec<Ident>, ColumnChange)>> {
    let (path, mut changes) = (parser.path()?, Vec::new());
    loop {
        let change = if parser.eat_any(&["TYPE", "SET DATA TYPE"]) {
            ColumnChange::SetType(columns::data_type(parser)?)
        } else if parser.eat("DROP NOT NULL") {
            ColumnChange::SetRequired(false)
        } else if parser.eat("SET NOT NULL") {
            ColumnChange::SetRequired(true)
        } else if parser.eat("COMMENT") {
            ColumnChange::SetComment(parser.string()?)
        } else if parser.eat("SET DEFAULT") {
            ColumnChange::SetDefault(Some(parser.expr()?))
        } else if parser.eat("DROP DEFAULT") {
            ColumnChange::SetDefault(None)
        } else if let Some(placement) = placement(parser)? {
            ColumnChange::Move(placement)
        } else if changes.is_empty() {
            return parser.unexpected(
                "TYPE, COMMENT, DROP NOT NULL, SET DEFAULT, DROP DEFAULT, FIRST or AFTER",
            );
        } else {
            return Ok(changes);
        };
        changes.push((path.clone(), change));
    }
}

fn placement(parser: &mut Parser<'_>) -> Result<Option<Placement>> {
    if parser.eat("AFTER") {
        return Ok(Some(Placement::After(parser.parse_identifier()?)));
    }
    Ok(parser.eat("FIRST").then_some(Placement::First))
}

fn reference(parser: &mut Parser<'_>) -> Result<Option<Alter>> {
    for (noun, kind) in [("BRANCH", RefKind::Branch), ("TAG", RefKind::Tag)] {
        if parser.eat(&format!("DROP {noun}")) {
            return Ok(Some(Alter::DropRef {
                kind,
                if_exists: parser.eat("IF EXISTS"),
                name: parser.parse_identifier()?,
            }));
        }
        for (verb, mode) in [
            ("CREATE", Mode::Create),
            ("REPLACE", Mode::Replace),
            ("CREATE OR REPLACE", Mode::CreateOrReplace),
        ] {
            if parser.eat(&format!("{verb} {noun}")) {
                return Ok(Some(Alter::SetRef(set_ref(parser, kind, mode)?)));
            }
        }
    }
    Ok(None)
}

fn set_ref(parser: &mut Parser<'_>, kind: RefKind, mode: Mode) -> Result<SetRef> {
    let (mode, name) = (refine(parser, mode)?, parser.parse_identifier()?);
    let version = if !parser.eat("AS OF VERSION") {
        Version::Current
    } else if let Ok(name) = parser.string() {
        Version::Ref(name)
    } else {
        let sign = if parser.consume_token(&Token::Minus) { -1 } else { 1 };
        Version::Snapshot(sign * parser.number::<i64>()?)
    };
    let max_ref_age_ms = parser.eat("RETAIN").then(|| duration_ms(parser)).transpose()?;
    let (mut min_snapshots_to_keep, mut max_snapshot_age_ms) = (None, None);
    if kind == RefKind::Branch && parser.eat("WITH SNAPSHOT RETENTION") {
        if parser.peek_nth_token_ref(1).token.to_string().eq_ignore_ascii_case("SNAPSHOTS") {
            min_snapshots_to_keep = Some(parser.number()?);
            parser.advance_token();
        }
        if min_snapshots_to_keep.is_none() || !parser.at_end() {
            max_snapshot_age_ms = Some(duration_ms(parser)?);
        }
    }
    Ok(SetRef {
        kind,
        mode,
        name,
        version,
        max_ref_age_ms,
        min_snapshots_to_keep,
        max_snapshot_age_ms,
    })
}

fn duration_ms(parser: &mut Parser<'_>) -> Result<i64> {
    const UNITS: [([&str; 2], i64); 3] = [
        (["DAYS", "DAY"], 86_400_000),
        (["HOURS", "HOUR"], 3_600_000),
        (["MINUTES", "MINUTE"], 60_000),
    ];
    let span = parser.here();
    let count: i64 = parser.number()?;
    let Some((_, ms)) = UNITS.into_iter().find(|(names, _)| parser.eat_any(names)) else {
        return parser.unexpected("DAYS, HOURS or MINUTES");
    };
    count.checked_mul(ms).ok_or_else(|| error_at(span, "this time is too long"))
}
