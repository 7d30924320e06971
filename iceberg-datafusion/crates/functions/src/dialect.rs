//! Whose SQL a statement is written in.

use std::fmt;

/// Whose SQL a statement is written in. It decides quoting, operators, casts and functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// icesql's own, which has PostgreSQL's meaning where engines differ.
    #[default]
    Icesql,
    /// That of Spark 3.5 in ANSI mode.
    Spark,
    /// The part of Trino's SQL that icesql gives Trino's meaning. The rest is an error.
    Trino,
}

impl Dialect {
    /// The name that `SET dialect` takes, and that an Iceberg view is stored with.
    pub fn name(self) -> &'static str {
        match self {
            Self::Icesql => "icesql",
            Self::Spark => "spark",
            Self::Trino => "trino",
        }
    }

    /// The dialect of this [name](Self::name), in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Icesql, Self::Spark, Self::Trino];
        all.into_iter().find(|dialect| dialect.name().eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
