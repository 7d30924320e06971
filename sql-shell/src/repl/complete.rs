//! What Tab offers, judged from the words before the cursor.

use clap::ValueEnum;
use iceberg_datafusion::IcebergSession;
use rustyline::completion::{FilenameCompleter, Pair};

use super::names::Names;
use super::tokens::{Kind, keywords, tokens};
use crate::commands::COMMANDS;
use crate::output::Format;
use crate::text;

const BEFORE_TABLE: &[&str] = &[
    "FROM",
    "JOIN",
    "INTO",
    "UPDATE",
    "TABLE",
    "USING",
    "DESCRIBE",
    "OVERWRITE",
    "TRUNCATE",
    "COPY",
    "TBLPROPERTIES",
    "\\d",
    "\\log",
    "\\tree",
];
const BEFORE_NAMESPACE: &[&str] = &["USE", "NAMESPACE", "\\dt", "\\dn"];
const BEFORE_FILE: &[&str] = &["\\i", "\\o"];

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// The tokens that matter, with each dotted name and backslash command joined into one.
fn words(sql: &str) -> Vec<(Kind, &str)> {
    let mut words: Vec<(Kind, std::ops::Range<usize>)> = Vec::new();
    let is_part =
        |kind, text: &str| matches!(kind, Kind::Name | Kind::Keyword) || matches!(text, "." | "\\");
    for (kind, range) in tokens(sql) {
        match words.last_mut() {
            Some((last_kind, last))
                if is_part(*last_kind, &sql[last.clone()])
                    && is_part(kind, &sql[range.clone()]) =>
            {
                (*last_kind, last.end) = (Kind::Name, range.end);
            }
            _ => words.push((kind, range)),
        }
    }
    words
        .into_iter()
        .filter(|(kind, _)| *kind != Kind::Space)
        .map(|(kind, range)| (kind, &sql[range]))
        .collect()
}

pub(super) struct TableUse<'a> {
    pub(super) name: &'a str,
    alias: Option<&'a str>,
}

pub(super) fn tables_in(sql: &str) -> Vec<TableUse<'_>> {
    let words = words(sql);
    let named_at = |index: usize| {
        words.get(index).filter(|(kind, _)| *kind == Kind::Name).map(|(_, word)| *word)
    };
    let is_at = |index: usize, wanted: &str| {
        words.get(index).is_some_and(|(_, word)| word.eq_ignore_ascii_case(wanted))
    };
    let mut tables = Vec::new();
    for mut index in (0..words.len()).filter(|&index| is_among(words[index].1, BEFORE_TABLE)) {
        while let Some(name) = named_at(index + 1) {
            index += 2 + usize::from(is_at(index + 2, "AS"));
            let alias = named_at(index);
            tables.push(TableUse { name, alias });
            index += usize::from(alias.is_some());
            if !is_at(index, ",") {
                break;
            }
        }
    }
    tables
}

/// The procedure whose arguments follow `words`.
fn procedure_in<'a>(words: &[(Kind, &'a str)]) -> Option<&'a str> {
    let statement = words.rsplit(|(_, word)| *word == ";").next()?;
    match statement {
        [(_, call), (_, name), (_, "("), ..] if call.eq_ignore_ascii_case("CALL") => {
            (*name).rsplit('.').next()
        }
        _ => None,
    }
}

/// Where the word at the cursor starts, and what may replace it.
pub(super) fn complete(
    names: &Names,
    line: &str,
    cursor: usize,
) -> rustyline::Result<(usize, Vec<Pair>)> {
    let before = &line[..cursor];
    let mut words = words(before);
    let typed = match words.last() {
        Some((Kind::Unfinished, text)) if text.starts_with('\'') => {
            let (typed, closing) =
                (&text[1..], if line[cursor..].starts_with('\'') { "" } else { "'" });
            // A procedure's first argument is a table.
            let wants_table = procedure_in(&words).is_some()
                && !words
                    .iter()
                    .rev()
                    .take_while(|(_, word)| *word != "(")
                    .any(|(_, word)| *word == ",");
            if !wants_table {
                return complete_file(typed, closing, cursor);
            }
            let tables = names.tables().into_iter().filter(|table| starts_like(table, typed));
            return Ok((cursor - typed.len(), pairs(tables.collect())));
        }
        Some((Kind::Comment, _)) if !before.ends_with('\n') => return Ok((cursor, Vec::new())),
        Some(&(kind, text))
            if before.ends_with(text)
                && (matches!(kind, Kind::Name | Kind::Keyword) || text == "\\") =>
        {
            words.pop();
            text
        }
        _ => "",
    };
    if let Some((command, path)) = before.split_once(' ')
        && is_among(command, BEFORE_FILE)
    {
        return complete_file(path.trim_start(), "", cursor);
    }
    let previous = words.last().map_or("", |(_, word)| word);
    let (qualifier, partial) = typed.rsplit_once('.').unwrap_or(("", typed));
    let or_functions = |mut offers: Vec<String>, functions: fn(&IcebergSession) -> Vec<String>| {
        offers.retain(|offer| starts_like(offer.trim_start_matches('"'), partial));
        // There are hundreds, which would bury the names of a user's own.
        if offers.is_empty() && qualifier.is_empty() && !partial.is_empty() {
            offers.extend(functions(names.session()).into_iter().map(|name| name + "("));
        }
        offers
    };
    let offers = if typed.starts_with('\\') {
        COMMANDS.iter().map(|[name, ..]| (*name).to_owned()).collect()
    } else if previous == "\\format" {
        let formats = Format::value_variants().iter().filter_map(ValueEnum::to_possible_value);
        formats.map(|format| format.get_name().to_owned()).collect()
    } else if let Some(procedure) = procedure_in(&words).filter(|_| matches!(previous, "(" | ",")) {
        IcebergSession::parameter_names(procedure)
            .iter()
            .map(|name| format!("{name} => "))
            .collect()
    } else if previous.eq_ignore_ascii_case("CALL") {
        let prefix = if qualifier.is_empty() { "system." } else { "" };
        let procedures =
            IcebergSession::procedure_names().into_iter().map(|name| format!("{prefix}{name}("));
        let mut offers: Vec<_> =
            procedures.filter(|name| starts_like(&name[prefix.len()..], partial)).collect();
        if offers.is_empty() && starts_like("system", partial) {
            offers.push("system.".to_owned());
        }
        return Ok((cursor - partial.len(), pairs(offers)));
    } else if is_among(previous, &["FROM", "JOIN"]) {
        or_functions(next_parts(names, qualifier, true), IcebergSession::table_function_names)
    } else if is_among(previous, BEFORE_TABLE) || is_among(previous, BEFORE_NAMESPACE) {
        next_parts(names, qualifier, is_among(previous, BEFORE_TABLE))
    } else {
        let mut offers =
            or_functions(columns(names, line, qualifier), IcebergSession::function_names);
        if qualifier.is_empty() && !partial.is_empty() {
            let is_lower = partial.contains(char::is_lowercase);
            offers.extend(
                keywords().map(|word| if is_lower { word.to_lowercase() } else { word.to_owned() }),
            );
        }
        offers
    };
    let offers =
        offers.into_iter().filter(|offer| starts_like(offer.trim_start_matches('"'), partial));
    Ok((cursor - partial.len(), pairs(offers.collect())))
}

/// `closing` follows a file's name once that is complete.
fn complete_file(
    path: &str,
    closing: &str,
    cursor: usize,
) -> rustyline::Result<(usize, Vec<Pair>)> {
    // The quote tells the completer to leave spaces unescaped.
    let quoted = format!("'{path}");
    let mut files = FilenameCompleter::new().complete_path(&quoted, quoted.len())?.1;
    if let [only] = &mut files[..]
        && !only.replacement.ends_with(std::path::MAIN_SEPARATOR)
    {
        only.replacement.push_str(closing);
    }
    Ok((cursor - path.len(), files))
}

fn starts_like(name: &str, start: &str) -> bool {
    name.to_lowercase().starts_with(&start.to_lowercase())
}

fn pairs(mut offers: Vec<String>) -> Vec<Pair> {
    offers.retain(|offer| text::escape(offer) == *offer);
    offers.sort();
    offers.dedup();
    offers
        .into_iter()
        .map(|offer| Pair { display: offer.trim_end_matches('(').to_owned(), replacement: offer })
        .collect()
}

/// What may follow `qualifier` in the name of a table: a namespace, a table or a system table.
fn next_parts(names: &Names, qualifier: &str, wants_tables: bool) -> Vec<String> {
    let mut tables = names.tables();
    if let Some(catalog) = names.session().current_catalog() {
        let in_namespaces = tables.iter().filter(|table| table.contains('.'));
        let in_full: Vec<_> = in_namespaces.map(|table| format!("{catalog}.{table}")).collect();
        tables.extend(in_full);
    }
    let prefix = if qualifier.is_empty() { String::new() } else { format!("{qualifier}.") };
    let below = tables
        .iter()
        .filter(|table| starts_like(table, &prefix))
        .filter_map(|table| table.get(prefix.len()..));
    let next = |rest: &str| match rest.split_once('.').filter(|_| !rest.starts_with('"')) {
        Some((namespace, _)) => Some(format!("{namespace}{}", if wants_tables { "." } else { "" })),
        None => wants_tables.then(|| rest.to_owned()),
    };
    let mut parts: Vec<_> = below.filter_map(next).collect();
    if qualifier.is_empty() && !wants_tables {
        parts.extend(names.session().catalog_names());
    } else if parts.is_empty() && !qualifier.is_empty() && !names.columns(qualifier).is_empty() {
        parts.extend(IcebergSession::system_table_names().into_iter().map(str::to_owned));
    }
    parts
}

/// The columns of the statement's tables, or of the one that `qualifier` means.
fn columns(names: &Names, line: &str, qualifier: &str) -> Vec<String> {
    let is_meant = |table: &&TableUse| {
        let name = table.alias.or(table.name.rsplit('.').next());
        qualifier.is_empty() || name.is_some_and(|name| name.eq_ignore_ascii_case(qualifier))
    };
    tables_in(line).iter().filter(is_meant).flat_map(|table| names.columns(table.name)).collect()
}

#[cfg(test)]
mod tests {
    use iceberg_datafusion::SessionOptions;

    use super::*;

    #[test]
    fn tab_offers_what_fits_the_place() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let session = IcebergSession::new(SessionOptions::default()).unwrap();
        session.attach("lake", "memory:", Default::default()).unwrap();
        for sql in
            ["CREATE NAMESPACE nyc", "CREATE TABLE nyc.taxis (VendorID INT, \"trip id\" INT)"]
        {
            runtime.block_on(session.execute(sql)).unwrap();
        }
        let names = Names::new(session, runtime.handle().clone());
        // The cursor is at the bar.
        let cases = [
            ("sel|", "select"),
            ("SELECT * FROM ny|", "SELECT * FROM nyc."),
            ("\\log nyc.t|", "\\log nyc.taxis"),
            ("FROM nyc.taxis.snap|", "FROM nyc.taxis.snapshots"),
            ("SELECT vend| FROM nyc.taxis", "SELECT VendorID"),
            ("SELECT '北', t.tr| FROM nyc.taxis AS t", "SELECT '北', t.\"trip id\""),
            ("CALL expire|", "CALL system.expire_snapshots("),
            ("CALL system.expire_snapshots('nyc.ta|", "CALL system.expire_snapshots('nyc.taxis"),
            ("CALL expire_snapshots('t', ret|", "CALL expire_snapshots('t', retain_last => "),
            ("FROM lake.nyc.t|", "FROM lake.nyc.taxis"),
            ("FROM read_c|", "FROM read_csv("),
            ("SELECT date_tr|", "SELECT date_trunc("),
            ("SELECT b.v| FROM x a, nyc.taxis b", "SELECT b.VendorID"),
            ("\\format m|", "\\format markdown"),
            ("\\tim|", "\\timing"),
            ("FROM 'Cargo.to|", "FROM 'Cargo.toml'"),
        ];
        for (typed, expected) in cases {
            let (line, cursor) = (typed.replace('|', ""), typed.find('|').unwrap());
            // Names load in the background, so a Tab may come too early for them.
            let mut tabs = (0..200).map(|_| complete(&names, &line, cursor).unwrap());
            let (start, offers) = tabs.find(|(_, offers)| !offers.is_empty()).expect(typed);
            let completed: Vec<_> = offers
                .iter()
                .map(|offer| format!("{}{}", &line[..start], offer.replacement))
                .collect();
            assert_eq!(completed, [expected]);
        }
    }
}
