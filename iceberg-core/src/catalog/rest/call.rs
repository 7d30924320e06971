//! One request to a REST catalog.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde_json::Value;

use crate::catalog::{Namespace, TableIdent};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The route is as the specification writes it.
#[derive(Clone)]
pub(super) struct Call<'a> {
    pub(super) method: Method,
    pub(super) route: &'static str,
    namespace: Option<&'a Namespace>,
    name: Option<&'a str>,
    plan_id: Option<&'a str>,
    query: Vec<(&'static str, String)>,
    pub(super) body: Option<Value>,
    pub(super) token: Option<String>,
    /// Whether the reply may come with access to a table's files.
    pub(super) asks_access: bool,
    /// Whether it leaves the catalog as it is.
    pub(super) is_read: bool,
    /// In place of the route's own address.
    pub(super) url: Option<String>,
    pub(super) headers: Vec<(String, String)>,
}

impl<'a> Call<'a> {
    pub(super) fn get(route: &'static str) -> Self {
        Self {
            method: Method::GET,
            route,
            namespace: None,
            name: None,
            query: Vec::new(),
            body: None,
            token: None,
            plan_id: None,
            asks_access: false,
            is_read: true,
            url: None,
            headers: Vec::new(),
        }
    }

    pub(super) fn post(route: &'static str, body: Value) -> Self {
        Self { method: Method::POST, body: Some(body), is_read: false, ..Self::get(route) }
    }

    pub(super) fn delete(route: &'static str) -> Self {
        Self { method: Method::DELETE, is_read: false, ..Self::get(route) }
    }

    pub(super) fn within(self, namespace: &'a Namespace) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    pub(super) fn about(self, name: &'a TableIdent) -> Self {
        Self { name: Some(name.name()), ..self.within(name.namespace()) }
    }

    pub(super) fn with_query(
        mut self,
        name: &'static str,
        value: Option<impl Into<String>>,
    ) -> Self {
        self.query.extend(value.map(|value| (name, value.into())));
        self
    }

    pub(super) fn with_token(self, token: Option<String>) -> Self {
        Self { token, ..self }
    }

    pub(super) fn of_plan(self, id: &'a str) -> Self {
        Self { plan_id: Some(id), ..self }
    }

    pub(super) fn asking_access(self) -> Self {
        Self { asks_access: true, ..self }
    }

    /// For a POST that changes nothing.
    pub(super) fn reading(self) -> Self {
        Self { is_read: true, ..self }
    }

    pub(super) fn table(&self) -> Option<TableIdent> {
        let name = self.name.or_else(|| self.body.as_ref()?["name"].as_str())?;
        Some(TableIdent::new(self.namespace?.clone(), name))
    }

    /// Whether it names a namespace inside another, or asks for those.
    pub(super) fn is_nested(&self) -> bool {
        self.namespace.is_some_and(|namespace| namespace.levels().len() > 1)
            || self.query.iter().any(|(name, _)| *name == "parent")
            || self.body.as_ref().is_some_and(|body| body["namespace"].get(1).is_some())
    }

    pub(super) fn url(
        &self,
        base_url: &str,
        prefix: &str,
        separator: &str,
    ) -> Result<String, String> {
        if let Some(url) = &self.url {
            return Ok(url.clone());
        }
        let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
        // However they are encoded, URL parsers take these for steps in the path.
        let segment = |text: &str| match text {
            "" | "." | ".." => Err(format!("\"{text}\" cannot be a name in a REST catalog")),
            text => Ok(encode(text)),
        };
        let mut url = base_url.to_owned();
        for part in self.route.split('/').skip(1) {
            let part = match part {
                "{prefix}" => prefix.trim_matches('/').to_owned(),
                "{namespace}" => segment(
                    &self.namespace.map(Namespace::levels).unwrap_or_default().join(separator),
                )?,
                "{table}" | "{view}" => segment(self.name.unwrap_or_default())?,
                "{plan-id}" => segment(self.plan_id.unwrap_or_default())?,
                literal => literal.to_owned(),
            };
            if !part.is_empty() {
                url = format!("{url}/{part}");
            }
        }
        let query =
            self.query.iter().map(|(name, value)| format!("{name}={}", encode(value))).join("&");
        Ok(if query.is_empty() { url } else { format!("{url}?{query}") })
    }
}
