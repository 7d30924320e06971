//! Names of namespaces, tables and views.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;

/// The name of a namespace: one or more levels, outermost first.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Namespace(Vec<String>);

impl Namespace {
    /// A namespace with these levels.
    pub fn new(levels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(levels.into_iter().map(Into::into).collect())
    }

    /// Splits `a.b` into its levels: the reverse of [`Display`](fmt::Display).
    pub fn from_dotted(name: &str) -> Self {
        Self::new(name.split('.'))
    }

    /// The levels, outermost first.
    pub fn levels(&self) -> &[String] {
        &self.0
    }

    /// The namespace that embedded catalogs start with.
    pub(super) fn initial() -> Self {
        Self::new(["default"])
    }

    /// Whether this is `outer`, or lies in it at any depth.
    pub(super) fn is_within(&self, outer: &Self) -> bool {
        self.0.starts_with(&outer.0)
    }

    /// The child of `parent`, or the top-level namespace, that this is or lies in.
    pub(super) fn directly_under(&self, parent: Option<&Self>) -> Option<Self> {
        let outer = parent.map_or(&[][..], Self::levels);
        self.0.get(..=outer.len()).filter(|levels| levels.starts_with(outer)).map(Self::new)
    }

    pub(super) fn missing(&self) -> Error {
        Error::NotFound { kind: "namespace", name: self.to_string() }
    }

    pub(super) fn taken(&self) -> Error {
        Error::AlreadyExists { kind: "namespace", name: self.to_string() }
    }

    pub(super) fn not_empty(&self) -> Error {
        Error::Invalid(format!("namespace {self} is not empty"))
    }

    pub(super) fn permanent(&self) -> Error {
        Error::Invalid(format!("namespace {self} cannot be dropped"))
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// The name of a table or view within a catalog.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableIdent {
    namespace: Namespace,
    name: String,
}

impl TableIdent {
    /// The table or view `name` in `namespace`.
    pub fn new(namespace: Namespace, name: impl Into<String>) -> Self {
        Self { namespace, name: name.into() }
    }

    /// The namespace that holds it.
    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// Its name within the namespace.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for TableIdent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, self.name)
    }
}
