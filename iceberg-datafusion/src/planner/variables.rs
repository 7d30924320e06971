//! A session's variables. `$day` enters a plan as a literal, and never as text to be parsed.

use std::collections::HashMap;

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::sql::sqlparser::tokenizer::Span;

use crate::error::{error_at, hinted};
use crate::names;

/// Their names ignore case.
#[derive(Clone, Default)]
pub(crate) struct Variables(HashMap<String, ScalarValue>);

impl Variables {
    /// With no value, the variable is removed.
    pub(crate) fn set(&mut self, name: &str, value: Option<ScalarValue>) -> Result<()> {
        if !names::is_plain(name) {
            return Err(error_at(
                Span::empty(),
                "the name of a variable is letters, digits and underscores, with no digit first",
            ));
        }
        match value {
            Some(value) => self.0.insert(name.to_lowercase(), value),
            None => self.0.remove(&name.to_lowercase()),
        };
        Ok(())
    }

    /// These and, where they have other names, those of `others`. `None` if that adds nothing to `others`.
    pub(crate) fn over(&self, others: &Self) -> Option<Self> {
        (!self.0.is_empty())
            .then(|| Self(others.0.clone().into_iter().chain(self.0.clone()).collect()))
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        Some(self.0.get(&name.to_lowercase())?.try_as_str()??.to_owned())
    }

    pub(super) fn require(&self, name: &str, span: Span) -> Result<&ScalarValue> {
        self.0.get(&name.to_lowercase()).ok_or_else(|| {
            let hint = format!("give it a value with SET VARIABLE {name} = ...");
            hinted(span, format!("the variable ${name} is not set"), Some(hint))
        })
    }
}
