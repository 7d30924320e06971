//! Which statements the server carries out itself, and their syntax. All others go to the engine.

use std::ops::Range;
use std::sync::Arc;

use iceberg_datafusion::datafusion::sql::sqlparser::tokenizer::Token;
use iceberg_datafusion::script;

use super::client::Client;
use super::copy::{self, CopyIn, CopyOut};
use super::error::{PgError, Result, code};
use super::query::Query;
use super::settings;
use super::words::Words;

/// Parsing takes about a hundred times the room of the text.
const MAX_SQL_BYTES: usize = 8 << 20;

/// One statement of a client.
pub(super) struct Parsed {
    pub(super) command: Result<Command>,
    /// What the log shows of it.
    pub(super) logged: String,
}

pub(super) enum Command {
    Empty,
    Engine(Query),
    Transaction(TransactionCommand),
    /// `None` resets the setting.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    ResetAll,
    DiscardAll,
    /// `None` is all of them. The query is for what `PREPARE` made.
    Deallocate(Option<String>, Query),
    Declare {
        name: String,
        is_binary: bool,
        query: Query,
    },
    /// `MOVE` does not keep the rows.
    Fetch {
        name: String,
        count: Option<u64>,
        keeps_rows: bool,
    },
    /// `None` is all cursors.
    Close(Option<String>),
    CopyOut(CopyOut),
    CopyIn(CopyIn),
    /// There is nothing that it would have to undo. Holds its tag.
    Needless(&'static str),
}

pub(super) enum TransactionCommand {
    Begin { read_only: Option<bool> },
    Set { read_only: Option<bool> },
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
}

impl Command {
    /// The statement that takes its parameters.
    pub(super) fn query(&self) -> Option<&Query> {
        match self {
            Self::Engine(query)
            | Self::Declare { query, .. }
            | Self::CopyOut(CopyOut { query, .. }) => Some(query),
            _ => None,
        }
    }

    /// Whether it makes a change that a transaction can hold.
    pub(super) fn is_change(&self) -> bool {
        match self {
            Self::Engine(query) => query.statement.is_transactional_change(),
            other => matches!(other, Self::CopyIn(_)),
        }
    }

    pub(super) fn may_write(&self) -> bool {
        const HARMLESS: [&str; 7] = ["SELECT", "SHOW", "EXPLAIN", "SET", "RESET", "USE", "PREPARE"];
        match self {
            Self::Engine(query) => !HARMLESS.contains(&query.statement.effective_tag()),
            other => matches!(other, Self::CopyIn(_)),
        }
    }
}

/// The bytes of each statement in a message.
pub(super) fn split(client: &Client, sql: &str) -> Result<Vec<Range<usize>>> {
    if sql.len() > MAX_SQL_BYTES {
        let message = format!(
            "the SQL is longer than the limit of {MAX_SQL_BYTES} bytes; send values as parameters or with COPY"
        );
        return Err(PgError::new(code::LIMIT, message));
    }
    let pieces = script::split_in(sql, client.session.dialect());
    Ok(pieces.iter().map(|piece| piece.offset()..piece.offset() + piece.text().len()).collect())
}

/// Parses the statement at these bytes of a message.
pub(super) fn parse(client: &Client, message: &Arc<str>, bytes: Range<usize>) -> Parsed {
    let sql = &message[bytes.clone()];
    let (tokens, is_whole) = script::tokens(sql, client.session.dialect());
    let words = Words::new(sql, &tokens);
    let for_engine =
        || Query::from_tokens(client, sql, &tokens, Some((Arc::clone(message), bytes.start)));
    let own = if is_whole { own_command(client, words).transpose() } else { None };
    let command = own.unwrap_or_else(|| {
        let query = for_engine()?;
        Ok(match query.statement.tag() {
            "BEGIN" => {
                Command::Transaction(TransactionCommand::Begin { read_only: access_mode(words) })
            }
            "COMMIT" => Command::Transaction(TransactionCommand::Commit),
            "ROLLBACK" => Command::Transaction(TransactionCommand::Rollback),
            "DEALLOCATE" => {
                let mut words = words;
                words.eat_any(&["DEALLOCATE PREPARE", "DEALLOCATE"]);
                Command::Deallocate(name_or_all(words)?, query)
            }
            _ => Command::Engine(query),
        })
    });
    Parsed { command, logged: words.masked() }
}

fn own_command(client: &Client, mut words: Words<'_>) -> Result<Option<Command>> {
    let last_name = |mut words: Words<'_>| words.name().and_then(|name| words.end(name));
    Ok(Some(if words.eat("SAVEPOINT") {
        Command::Transaction(TransactionCommand::Savepoint(last_name(words)?))
    } else if words.eat_any(&["RELEASE SAVEPOINT", "RELEASE"]) {
        Command::Transaction(TransactionCommand::Release(last_name(words)?))
    } else if words.eat_any(&["ROLLBACK TO", "ROLLBACK WORK TO", "ROLLBACK TRANSACTION TO"]) {
        words.eat("SAVEPOINT");
        Command::Transaction(TransactionCommand::RollbackTo(last_name(words)?))
    } else if words.eat("SET TRANSACTION") {
        Command::Transaction(TransactionCommand::Set { read_only: modes(client, words)? })
    } else if words.eat("SET SESSION CHARACTERISTICS AS TRANSACTION") {
        modes(client, words)?.map_or(Command::Needless("SET"), |read_only| Command::Set {
            name: settings::READ_ONLY.to_owned(),
            value: Some(read_only.to_string()),
            is_local: false,
        })
    } else if words.eat("SET") {
        return set(words);
    } else if words.eat("RESET ALL") {
        words.end(Command::ResetAll)?
    } else if words.eat("RESET") {
        let name = setting_name(&mut words).filter(|_| words.is_done());
        return Ok(name.map(|name| Command::Set {
            name: name.to_owned(),
            value: None,
            is_local: false,
        }));
    } else if words.eat("SHOW ALL") && words.is_done() {
        Command::Engine(Query::new(
            client,
            "SELECT name, setting, short_desc AS description FROM pg_settings",
        )?)
    } else if words.eat("SHOW") {
        let Some(name) = setting_name(&mut words).filter(|_| words.is_done()) else {
            return Ok(None);
        };
        Command::Engine(Query::new(
            client,
            &format!("SELECT current_setting('{name}') AS `{name}`"),
        )?)
    } else if words.eat("DISCARD ALL") {
        words.end(Command::DiscardAll)?
    } else if words.eat("DISCARD PLANS") {
        words.end(Command::Needless("DISCARD PLANS"))?
    } else if words.eat("UNLISTEN") {
        Command::Needless("UNLISTEN")
    } else if words.eat("DECLARE") {
        return declare(client, words);
    } else if words.eat("FETCH") {
        fetch(words, true)?
    } else if words.eat("MOVE") {
        fetch(words, false)?
    } else if words.eat("CLOSE") {
        Command::Close(name_or_all(words)?)
    } else if words.eat("COPY") {
        return copy::parse(client, words);
    } else {
        return Ok(None);
    }))
}

fn name_or_all(mut words: Words<'_>) -> Result<Option<String>> {
    let name = if words.eat("ALL") { None } else { Some(words.name()?) };
    words.end(name)
}

/// `Some(true)` for `READ ONLY`.
fn access_mode(words: Words<'_>) -> Option<bool> {
    let (reads, writes) = (words.contains("READ ONLY"), words.contains("READ WRITE"));
    (reads || writes).then_some(reads)
}

/// The access mode among the modes of a transaction, which are those of `BEGIN`.
fn modes(client: &Client, words: Words<'_>) -> Result<Option<bool>> {
    client.session.prepare(&format!("BEGIN {}", words.text()))?;
    Ok(access_mode(words))
}

/// The name that comes next, if it is of one of the server's settings.
fn setting_name(words: &mut Words<'_>) -> Option<&'static str> {
    const PHRASES: [(&str, &str); 4] = [
        ("TIME ZONE", "timezone"),
        ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
        ("NAMES", "client_encoding"),
        ("SCHEMA", "search_path"),
    ];
    let phrase = PHRASES.iter().find(|(phrase, _)| words.eat(phrase));
    settings::known(&phrase.map(|(_, name)| (*name).to_owned()).or_else(|| words.name().ok())?)
}

fn set(mut words: Words<'_>) -> Result<Option<Command>> {
    let is_local = !words.eat("SESSION") && words.eat("LOCAL");
    let Some(name) = setting_name(&mut words) else { return Ok(None) };
    let _ = words.eat("TO") || words.eat_token(&Token::Eq);
    let value = match name {
        _ if words.eat_any(&["DEFAULT", "LOCAL"]) => words.end(None)?,
        // The engine also takes variables and intervals.
        settings::TIME_ZONE if words.list(Words::value).is_err() => return Ok(None),
        settings::SEARCH_PATH if !matches!(words.peek(), Some(Token::SingleQuotedString(_))) => {
            Some(words.text().to_owned())
        }
        _ => Some(words.list(Words::value)?.join(", ")),
    };
    Ok(Some(Command::Set { name: name.to_owned(), value, is_local }))
}

/// `None` for the declaration of a variable.
fn declare(client: &Client, mut words: Words<'_>) -> Result<Option<Command>> {
    let (name, is_binary) = (words.name()?, words.eat("BINARY"));
    while words.eat_any(&["ASENSITIVE", "INSENSITIVE", "NO SCROLL"]) {}
    if words.eat("SCROLL") || words.eat("CURSOR WITH HOLD") {
        return Err(PgError::unsupported("a cursor with SCROLL or WITH HOLD"));
    }
    if !words.eat_any(&["CURSOR FOR", "CURSOR WITHOUT HOLD FOR"]) {
        return Ok(None);
    }
    Ok(Some(Command::Declare { name, is_binary, query: Query::of_rows(client, words.text())? }))
}

fn fetch(mut words: Words<'_>, keeps_rows: bool) -> Result<Command> {
    words.eat_any(&["FORWARD", "NEXT"]);
    let count = match words.peek() {
        _ if words.eat("ALL") => None,
        Some(Token::Number(digits, _)) => words.next().and(digits.parse().ok()).or(Some(0)),
        Some(Token::Minus) => Some(0),
        _ if words.eat_any(&["PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE", "BACKWARD"]) => {
            Some(0)
        }
        _ => Some(1),
    };
    if count == Some(0) {
        return Err(PgError::unsupported("moving a cursor other than forward by a number of rows"));
    }
    words.eat_any(&["FROM", "IN"]);
    let name = words.name()?;
    words.end(Command::Fetch { name, count, keeps_rows })
}
