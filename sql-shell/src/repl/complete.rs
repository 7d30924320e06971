//! What Tab offers, judged from the words before the cursor.

use iceberg_datafusion::IcebergSession;
use rustyline::completion::{FilenameCompleter, Pair};

use super::names::Names;
use super::tokens::{Kind, keywords, tokens};
use crate::commands::COMMANDS;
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
    let table_after = |(index, (_, word)): (usize, &(Kind, &str))| {
        let name = named_at(index + 1).filter(|_| is_among(word, BEFORE_TABLE))?;
        let has_as = words.get(index + 2).is_some_and(|(_, word)| word.eq_ignore_ascii_case("AS"));
        Some(TableUse { name, alias: named_at(index + 2 + usize::from(has_as)) })
    };
    words.iter().enumerate().filter_map(table_after).collect()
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
            return complete_file(
                &text[1..],
                if line[cursor..].starts_with('\'') { "" } else { "'" },
                cursor,
            );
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
    let offers = if typed.starts_with('\\') {
        COMMANDS.iter().map(|[name, ..]| (*name).to_owned()).collect()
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
    } else if is_among(previous, BEFORE_TABLE) || is_among(previous, BEFORE_NAMESPACE) {
        next_parts(names, qualifier, is_among(previous, BEFORE_TABLE))
    } else {
        expression_words(names, line, qualifier, partial)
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
    let tables = names.tables();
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
        parts.extend(names.catalogs());
    } else if parts.is_empty() && !qualifier.is_empty() && !names.columns(qualifier).is_empty() {
        parts.extend(IcebergSession::system_table_names().into_iter().map(str::to_owned));
    }
    parts
}

/// The columns of the statement's tables and, once a letter is typed, keywords in its case.
fn expression_words(names: &Names, line: &str, qualifier: &str, partial: &str) -> Vec<String> {
    let is_meant = |table: &&TableUse| {
        let name = table.alias.or(table.name.rsplit('.').next());
        qualifier.is_empty() || name.is_some_and(|name| name.eq_ignore_ascii_case(qualifier))
    };
    let columns: Vec<_> = tables_in(line)
        .iter()
        .filter(is_meant)
        .flat_map(|table| names.columns(table.name))
        .collect();
    let mut words: Vec<_> = columns
        .into_iter()
        .filter(|column| starts_like(column.trim_start_matches('"'), partial))
        .collect();
    if qualifier.is_empty() && !partial.is_empty() {
        let is_lower = partial.contains(char::is_lowercase);
        words.extend(
            keywords().map(|word| if is_lower { word.to_lowercase() } else { word.to_owned() }),
        );
    }
    words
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
