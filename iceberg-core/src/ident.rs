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
    pub(crate) fn initial() -> Self {
        Self::new(["default"])
    }

    /// Whether this is `outer`, or lies in it at any depth.
    pub(crate) fn is_within(&self, outer: &Self) -> bool {
        self.0.starts_with(&outer.0)
    }

    /// The child of `parent`, or the top-level namespace, that this is or lies in.
    pub(crate) fn directly_under(&self, parent: Option<&Self>) -> Option<Self> {
        let outer = parent.map_or(&[][..], Self::levels);
        self.0.get(..=outer.len()).filter(|levels| levels.starts_with(outer)).map(Self::new)
    }

    pub(crate) fn missing(&self) -> Error {
        Error::NotFound { kind: "namespace", name: self.to_string() }
    }

    pub(crate) fn taken(&self) -> Error {
        Error::AlreadyExists { kind: "namespace", name: self.to_string() }
    }

    pub(crate) fn not_empty(&self) -> Error {
        Error::NotEmpty(self.to_string())
    }

    pub(crate) fn permanent(&self) -> Error {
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

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Table,
    View,
    /// Something that is not Iceberg's, such as a Hive table.
    Foreign,
}

impl Kind {
    fn word(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::View => "view",
            Self::Foreign => "non-Iceberg table",
        }
    }

    pub(crate) fn missing(self, name: &TableIdent) -> Error {
        Error::NotFound { kind: self.word(), name: name.to_string() }
    }

    /// The error for finding something else than this kind under a name.
    pub(crate) fn mismatch(self, name: &TableIdent, found: Option<Self>) -> Error {
        match (self, found) {
            (Self::Table, Some(Self::Foreign)) => {
                Error::Invalid(format!("{name} is not an Iceberg table"))
            }
            _ => self.missing(name),
        }
    }

    pub(crate) fn taken(self, name: &TableIdent) -> Error {
        Error::AlreadyExists { kind: self.word(), name: name.to_string() }
    }
}
