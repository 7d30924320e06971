//! PostgreSQL's run-time settings, as far as drivers read and set them.

use std::collections::BTreeMap;
use std::time::Duration;

use icesql_common::zones::Zone;
use icesql_rest::Principal;

use super::error::{PgError, Result, code};
use crate::Limits;

pub(super) const TIME_ZONE: &str = "TimeZone";
pub(super) const SEARCH_PATH: &str = "search_path";
pub(super) const READ_ONLY: &str = "default_transaction_read_only";
pub(super) const STATEMENT_TIMEOUT: &str = "statement_timeout";
pub(super) const IDLE_TIMEOUT: &str = "idle_in_transaction_session_timeout";

const MAX_VALUE_BYTES: usize = 1024;

#[derive(Clone, Copy)]
enum Rule {
    /// It keeps its value. A client may ask for any that starts with one of these, in lower case and without punctuation.
    Fixed(&'static [&'static str]),
    /// Any value, since it is a label, or tunes what icesql does not have.
    Free,
    Flag,
    /// It can be lowered from the server's limit.
    Timeout,
    /// The engine keeps it.
    Engine,
}

const CONSTANT: Rule = Rule::Fixed(&[]);
const ISOLATION: Rule =
    Rule::Fixed(&["serializable", "repeatableread", "readcommitted", "readuncommitted"]);

/// Each setting's name, first value, and rule, and whether clients are told of its changes.
const SETTINGS: [(&str, &str, Rule, bool); 31] = [
    ("application_name", "", Rule::Free, true),
    ("bytea_output", "hex", Rule::Fixed(&["hex"]), false),
    ("client_encoding", "UTF8", Rule::Fixed(&["utf8", "unicode", "sqlascii"]), true),
    ("client_min_messages", "notice", Rule::Free, false),
    ("DateStyle", "ISO, MDY", Rule::Fixed(&["iso"]), true),
    ("default_table_access_method", "iceberg", CONSTANT, false),
    ("default_transaction_isolation", "serializable", ISOLATION, false),
    (READ_ONLY, "off", Rule::Flag, true),
    ("extra_float_digits", "1", Rule::Free, false),
    (IDLE_TIMEOUT, "", Rule::Timeout, false),
    ("in_hot_standby", "off", CONSTANT, true),
    ("integer_datetimes", "on", CONSTANT, true),
    ("IntervalStyle", "postgres", Rule::Fixed(&["postgres"]), true),
    ("is_superuser", "off", CONSTANT, true),
    ("jit", "off", Rule::Flag, false),
    ("lc_collate", "C", CONSTANT, false),
    ("lock_timeout", "0", Rule::Free, false),
    ("max_connections", "", CONSTANT, false),
    ("max_identifier_length", "255", CONSTANT, false),
    ("max_index_keys", "32", CONSTANT, false),
    (SEARCH_PATH, "", Rule::Engine, false),
    ("server_encoding", "UTF8", CONSTANT, true),
    ("server_version", "15.0", CONSTANT, true),
    ("server_version_num", "150000", CONSTANT, false),
    ("session_authorization", "", CONSTANT, true),
    ("standard_conforming_strings", "on", Rule::Fixed(&["on", "true"]), true),
    (STATEMENT_TIMEOUT, "", Rule::Timeout, false),
    ("synchronous_commit", "on", Rule::Free, false),
    (TIME_ZONE, "UTC", Rule::Engine, true),
    ("transaction_isolation", "serializable", ISOLATION, false),
    ("transaction_read_only", "off", CONSTANT, false),
];

/// The usual spelling of a setting's name.
pub(super) fn known(name: &str) -> Option<&'static str> {
    find(name).ok().map(|(name, _)| name)
}

fn find(name: &str) -> Result<(&'static str, Rule)> {
    let setting = SETTINGS.iter().find(|setting| setting.0.eq_ignore_ascii_case(name));
    let unknown = || PgError::new(code::NO_OBJECT, format!("the server has no setting \"{name}\""));
    setting.map(|&(name, _, rule, _)| (name, rule)).ok_or_else(unknown)
}

type Values = BTreeMap<&'static str, String>;

pub(super) struct Settings {
    values: Values,
    /// The values at the start, which for timeouts are the limits.
    server_values: Values,
    /// What `RESET` goes back to.
    defaults: Values,
    /// What the end of the transaction goes back to.
    outer: Values,
    reported: Values,
    for_engine: Vec<(&'static str, String)>,
}

impl Settings {
    pub(super) fn new(limits: &Limits, user: &Principal) -> Self {
        let mut values: Values =
            SETTINGS.iter().map(|&(name, value, ..)| (name, value.to_owned())).collect();
        values.extend([
            (STATEMENT_TIMEOUT, format!("{}ms", limits.statement.as_millis())),
            (IDLE_TIMEOUT, format!("{}ms", limits.idle_transaction.as_millis())),
            ("max_connections", limits.connections.to_string()),
            ("session_authorization", user.name.clone()),
            ("transaction_read_only", on_or_off(user.read_only)),
        ]);
        let (server_values, defaults) = (values.clone(), values.clone());
        Self {
            values,
            server_values,
            defaults,
            outer: Values::new(),
            reported: Values::new(),
            for_engine: Vec::new(),
        }
    }

    pub(super) fn get(&self, name: &str) -> Result<&str> {
        Ok(self.values.get(find(name)?.0).map_or("", String::as_str))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.values.iter().map(|(name, value)| (*name, value.as_str()))
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|value| value == "on")
    }

    pub(super) fn timeout(&self, name: &str) -> Duration {
        self.values.get(name).and_then(|value| duration(value)).unwrap_or_default()
    }

    /// Changes a setting, or with no value resets it. Gives the new value.
    pub(super) fn set(
        &mut self,
        name: &str,
        value: Option<&str>,
        is_local: bool,
    ) -> Result<String> {
        let (name, rule) = find(name)?;
        let value = match value {
            Some(value) => self.checked(name, rule, value)?,
            None => self.defaults.get(name).cloned().unwrap_or_default(),
        };
        match self.values.get(name) {
            Some(old) if is_local => drop(self.outer.entry(name).or_insert_with(|| old.clone())),
            _ => drop(self.outer.remove(name)),
        }
        self.store(name, value.clone());
        Ok(value)
    }

    fn store(&mut self, name: &'static str, value: String) {
        match find(name) {
            _ if self.values.get(name) == Some(&value) && self.for_engine.is_empty() => {}
            Ok((_, Rule::Engine)) => {
                self.for_engine.retain(|(other, _)| *other != name);
                self.for_engine.push((name, value));
            }
            _ => drop(self.values.insert(name, value)),
        }
    }

    fn checked(&self, name: &'static str, rule: Rule, value: &str) -> Result<String> {
        let invalid =
            |expected: &str| PgError::new(code::BAD_SETTING, format!("{name} must be {expected}"));
        let first = self.server_values.get(name).cloned().unwrap_or_default();
        match rule {
            _ if value.len() > MAX_VALUE_BYTES || value.contains('\0') => {
                Err(invalid("at most 1,024 bytes, none of them zero"))
            }
            Rule::Fixed(spellings) => {
                let bare: String =
                    value.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
                match spellings.iter().any(|spelling| bare.starts_with(spelling)) {
                    true => Ok(first),
                    false => Err(PgError::new(
                        code::FIXED_SETTING,
                        format!("{name} is {first}, and cannot be changed"),
                    )),
                }
            }
            Rule::Flag => flag(value).map(on_or_off).ok_or_else(|| invalid("on or off")),
            Rule::Timeout => {
                match duration(value).ok_or_else(|| invalid("a time such as 500ms, 30s or 5min"))? {
                    // No limit of the client's own.
                    Duration::ZERO => Ok(first),
                    time if Some(time) <= duration(&first) => {
                        Ok(format!("{}ms", time.as_millis().max(1)))
                    }
                    _ => Err(PgError::new(
                        code::DENIED,
                        format!("{name} cannot be raised above the server's limit of {first}"),
                    )),
                }
            }
            Rule::Engine if name == TIME_ZONE => {
                let zone = offset_zone(value).unwrap_or_else(|| value.to_owned());
                Zone::named(&zone)
                    .map_err(|error| PgError { code: code::BAD_SETTING, ..error.into() })?;
                Ok(zone)
            }
            Rule::Free | Rule::Engine => Ok(value.to_owned()),
        }
    }

    /// Makes the values that the startup packet has set the defaults.
    pub(super) fn keep_as_defaults(&mut self) {
        self.defaults = self.values.clone();
    }

    pub(super) fn reset_all(&mut self) {
        self.outer.clear();
        self.defaults.clone().into_iter().for_each(|(name, value)| self.store(name, value));
    }

    /// Undoes `SET LOCAL`.
    pub(super) fn end_transaction(&mut self) {
        std::mem::take(&mut self.outer)
            .into_iter()
            .for_each(|(name, value)| self.store(name, value));
    }

    pub(super) fn observe(&mut self, zone: &str, search_path: &str) {
        self.values.extend([(TIME_ZONE, zone.to_owned()), (SEARCH_PATH, search_path.to_owned())]);
    }

    pub(super) fn has_changes_for_engine(&self) -> bool {
        !self.for_engine.is_empty()
    }

    pub(super) fn take_for_engine(&mut self) -> Vec<(&'static str, String)> {
        std::mem::take(&mut self.for_engine)
    }

    /// The changes that the client has not been told of.
    pub(super) fn take_reports(&mut self) -> Vec<(&'static str, String)> {
        let watched = SETTINGS
            .iter()
            .filter(|setting| setting.3)
            .filter_map(|setting| self.values.get_key_value(setting.0));
        let changed = watched.filter(|(name, value)| self.reported.get(*name) != Some(value));
        let changed: Vec<_> = changed.map(|(name, value)| (*name, value.clone())).collect();
        self.reported.extend(changed.clone());
        changed
    }
}

/// The settings in a startup packet's `options`, such as `-c search_path=gold`.
pub(super) fn in_options(options: &str) -> Result<Vec<(String, String)>> {
    let options = options.replace("\\ ", "\0");
    let settings = options.split_whitespace().filter(|word| *word != "-c").map(|word| {
        let setting = word.trim_start_matches("-c").trim_start_matches("--").split_once('=');
        let (name, value) = setting
            .ok_or_else(|| PgError::new(code::SYNTAX, "options takes only -c name=value"))?;
        Ok((name.replace('-', "_"), value.replace('\0', " ")))
    });
    settings.collect()
}

pub(super) fn flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "on" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn on_or_off(is_on: bool) -> String {
    if is_on { "on" } else { "off" }.to_owned()
}

/// Milliseconds, unless it has a unit.
fn duration(text: &str) -> Option<Duration> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let milliseconds = match &text[number.len()..] {
        "" | "ms" => 1.0,
        "s" => 1e3,
        "min" => 60e3,
        "h" => 3600e3,
        "d" => 86_400e3,
        _ => return None,
    };
    let milliseconds =
        number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)? * milliseconds;
    Some(Duration::from_millis(milliseconds.ceil() as u64))
}

/// Hours east of Greenwich, or POSIX's `GMT-05:30`, which counts westward and is what pgjdbc sends.
fn offset_zone(name: &str) -> Option<String> {
    let minutes = match name.strip_prefix("GMT").or(name.strip_prefix("UTC")) {
        Some(offset) => {
            let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "0"));
            let size = i32::from(hours.parse::<i8>().ok()?).abs() * 60
                + i32::from(minutes.parse::<u8>().ok()?);
            if offset.starts_with('-') { size } else { -size }
        }
        None => (name.parse::<f64>().ok().filter(|hours| hours.abs() < 24.0)? * 60.0) as i32,
    };
    Some(format!(
        "{}{:02}:{:02}",
        if minutes < 0 { '-' } else { '+' },
        minutes.abs() / 60,
        minutes.abs() % 60
    ))
}
