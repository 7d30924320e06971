//! The `options` of the procedures that rewrite files, under Spark's names.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::{Bound, RangeBounds};
use std::str::FromStr;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;

use crate::names;

/// Options that are read one by one, after which any that nobody asked for is an error.
pub(crate) struct Options {
    given: BTreeMap<String, String>,
    known: Vec<&'static str>,
}

impl Options {
    pub(crate) fn new(given: Option<&BTreeMap<String, String>>) -> Self {
        Self { given: given.cloned().unwrap_or_default(), known: Vec::new() }
    }

    fn text(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.given.remove(name)
    }

    pub(super) fn flag(&mut self, name: &'static str, default: bool) -> Result<bool> {
        Ok(self.choice(name, &[("true", true), ("false", false)])?.unwrap_or(default))
    }

    pub(super) fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        match choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(text.trim())) {
            Some((_, chosen)) => Ok(Some(*chosen)),
            None => {
                let choices: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
                plan_err!("option {name} is '{text}', but must be one of {}", choices.join(", "))
            }
        }
    }

    pub(super) fn number<T>(
        &mut self,
        name: &'static str,
        range: impl RangeBounds<T>,
    ) -> Result<Option<T>>
    where
        T: FromStr + PartialOrd + Display,
    {
        let Some(text) = self.text(name) else { return Ok(None) };
        if let Some(number) = text.trim().parse().ok().filter(|number| range.contains(number)) {
            return Ok(Some(number));
        }
        let limits = match (range.start_bound(), range.end_bound()) {
            (Bound::Included(least), Bound::Included(most)) => format!(" from {least} to {most}"),
            (Bound::Included(least), _) => format!(" of at least {least}"),
            _ => String::new(),
        };
        plan_err!("option {name} is '{text}', but must be a number{limits}")
    }

    pub(super) fn finish(self) -> Result<()> {
        match self.given.keys().next() {
            Some(name) => Err(names::unknown("option", &Ident::new(name), self.known)),
            None => Ok(()),
        }
    }
}
