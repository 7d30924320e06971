//! `COPY … TO STDOUT` and `COPY … FROM STDIN`, in PostgreSQL's text, CSV and binary formats.

mod layout;
mod load;
mod options;
mod records;

pub(super) use self::layout::Layout;
use self::options::Options;
use super::client::Client;
use super::command::Command;
use super::error::{PgError, Result, code};
use super::query::Query;
use super::words::Words;

pub(super) struct CopyOut {
    pub(super) query: Query,
    pub(super) options: Options,
}

#[derive(Clone)]
pub(super) struct CopyIn {
    /// As SQL.
    table: String,
    /// As SQL, without parentheses.
    columns: Option<String>,
    options: Options,
}

/// Parses what follows `COPY`. `None` leaves it to the engine, which has files and its own formats.
pub(super) fn parse(client: &Client, mut words: Words<'_>) -> Result<Option<Command>> {
    let query = words.parenthesized();
    let Some(source) = query.map(|query| query.text()).or_else(|| words.dotted_name().ok()) else {
        return Ok(None);
    };
    let columns = match words.parenthesized().filter(|_| query.is_none()) {
        Some(list) => Some(list.list(|words| words.dotted_name())?.join(", ")),
        None => None,
    };
    if query.is_none() && words.eat("FROM STDIN") {
        let options = Options::parse(words)?.ok_or_else(|| {
            PgError::unsupported("COPY FROM in a format other than text, csv or binary")
        })?;
        return Ok(Some(Command::CopyIn(CopyIn { table: source.to_owned(), columns, options })));
    }
    if words.eat_any(&["FROM", "TO PROGRAM"]) {
        let message = "permission denied: a client cannot COPY from the server's files, or run its programs; use STDIN, or \\copy in psql";
        return Err(PgError::new(code::DENIED, message));
    }
    if !words.eat("TO STDOUT") {
        return Ok(None);
    }
    let Some(options) = Options::parse(words)? else { return Ok(None) };
    let query = match query {
        Some(_) => Query::of_rows(client, source)?,
        None => Query::new(client, &select(columns.as_deref(), source))?,
    };
    Ok(Some(Command::CopyOut(CopyOut { query, options })))
}

fn select(columns: Option<&str>, table: &str) -> String {
    format!("SELECT {} FROM {table}", columns.unwrap_or("*"))
}
