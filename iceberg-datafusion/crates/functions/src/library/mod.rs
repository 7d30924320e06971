//! The functions of each dialect, written in SQL over DataFusion's functions and the [kernels](crate::kernels).
//!
//! ```sql
//! -- The date so many months later.
//! add_months | other_name(date: date, months: int = 1) AS kernel.plus_months(date, months);
//! ```
//!
//! The binder puts the body in place of a call, so filters on it prune and a cluster runs it as any other expression.
//!
//! - A comment describes the functions below it, for `SHOW FUNCTIONS` and the manual.
//! - A parameter may have a [`Class`] and a default. With `...` after it, it takes all further arguments, if any.
//! - Of a name's overloads, the first that converts the fewest arguments is chosen.
//! - A body is in icesql's own dialect, where `same(..)` is what the called name or operator means.
//! - The call's `DISTINCT`, `ORDER BY`, `FILTER` and `OVER` go to each aggregate in the body. An overload with `OVER`
//!   before its `AS` is only for calls that have one.

mod classes;
mod descriptions;
mod hints;

use std::any::Any;
use std::collections::HashMap;
use std::sync::LazyLock;

use datafusion::execution::{SessionState, SessionStateBuilder};
use itertools::Itertools;

pub use self::classes::{Class, Fit};
pub use self::descriptions::{REPLACED, described, subject_of};
pub use self::hints::equivalent;
use crate::Dialect;

const AGGREGATES: &str = "Aggregates";

/// Each subject and its definitions.
const ICESQL: [(&str, &str); 7] = [
    ("Dates and times", include_str!("icesql/dates.sql")),
    ("Text", include_str!("icesql/text.sql")),
    ("Numbers and hashes", include_str!("icesql/numbers.sql")),
    ("Conditions", include_str!("icesql/conditions.sql")),
    (AGGREGATES, include_str!("icesql/aggregates.sql")),
    ("Lists and maps", include_str!("icesql/collections.sql")),
    ("JSON", include_str!("icesql/json.sql")),
];

/// One form of a function.
#[derive(Clone, Debug)]
pub struct Overload {
    /// The function's name and its aliases.
    pub names: Vec<&'static str>,
    pub parameters: Vec<Parameter>,
    pub needs_over: bool,
    pub body: &'static str,
    pub subject: &'static str,
    pub description: &'static str,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub class: Class,
    pub default: Option<&'static str>,
    pub is_variadic: bool,
}

/// The functions that a dialect defines.
pub struct Library {
    all: Vec<Overload>,
    by_name: HashMap<&'static str, Vec<usize>>,
}

impl Library {
    /// Spark's and Trino's hold only what is not as in icesql's.
    pub fn of(dialect: Dialect) -> &'static Self {
        static OWN: LazyLock<Library> = LazyLock::new(|| Library::parse(&ICESQL));
        static SPARK: LazyLock<Library> =
            LazyLock::new(|| Library::parse(&[("Spark", include_str!("spark.sql"))]));
        static TRINO: LazyLock<Library> =
            LazyLock::new(|| Library::parse(&[("Trino", include_str!("trino.sql"))]));
        match dialect {
            Dialect::Icesql => &OWN,
            Dialect::Spark => &SPARK,
            Dialect::Trino => &TRINO,
        }
    }

    /// In the order of their files.
    pub fn all(&self) -> &[Overload] {
        &self.all
    }

    pub fn overloads(&self, name: &str) -> Vec<&Overload> {
        self.by_name.get(name).into_iter().flatten().map(|index| &self.all[*index]).collect()
    }

    fn parse(files: &[(&'static str, &'static str)]) -> Self {
        let mut all = Vec::new();
        for (subject, text) in files {
            let mut description = "";
            for mut definition in text.split(";\n").map(str::trim) {
                while let Some((comment, rest)) =
                    definition.strip_prefix("-- ").and_then(|it| it.split_once('\n'))
                {
                    (description, definition) = (comment, rest.trim_start());
                }
                all.extend(Overload::parse(definition, subject, description));
            }
        }
        let named = all
            .iter()
            .enumerate()
            .flat_map(|(index, it)| it.names.iter().map(move |name| (*name, index)));
        Self { by_name: named.into_group_map(), all }
    }
}

impl Overload {
    fn parse(
        definition: &'static str,
        subject: &'static str,
        description: &'static str,
    ) -> Option<Self> {
        let (head, body) = definition.split_once(" AS")?;
        let (names, parameters) = head.split_once('(')?;
        let (parameters, over) = parameters.rsplit_once(')')?;
        let parameters = parameters.split(", ").filter(|it| !it.is_empty()).map(Parameter::parse);
        Some(Self {
            names: names
                .split_whitespace()
                .filter(|it| *it != "|")
                .map(|it| it.trim_matches('"'))
                .collect(),
            parameters: parameters.collect::<Option<_>>()?,
            needs_over: over == " OVER",
            body: body.trim(),
            subject,
            description,
        })
    }

    /// The parameter that takes the argument at this position.
    pub fn parameter(&self, position: usize) -> Option<&Parameter> {
        self.parameters.get(position).or(self.parameters.last().filter(|last| last.is_variadic))
    }

    pub fn takes(&self, count: usize) -> bool {
        let required =
            self.parameters.iter().filter(|it| it.default.is_none() && !it.is_variadic).count();
        count >= required && (count == 0 || self.parameter(count - 1).is_some())
    }

    /// How a call is written, such as `lpad(text, length [, padding])`.
    pub fn usage(&self, name: &str) -> String {
        let shown = self.parameters.iter().enumerate().map(|(position, parameter)| {
            let comma = if position == 0 { "" } else { ", " };
            let name = parameter.class.word().unwrap_or(parameter.name);
            match parameter {
                Parameter { is_variadic: true, .. } => format!("{comma}{name}..."),
                Parameter { default: Some(_), .. } => {
                    format!("{}[{comma}{name}]", &comma[comma.len().min(1)..])
                }
                _ => format!("{comma}{name}"),
            }
        });
        format!("{name}({})", shown.format(""))
    }
}

impl Parameter {
    fn parse(text: &'static str) -> Option<Self> {
        let (text, is_variadic) =
            text.strip_suffix("...").map_or((text, false), |text| (text, true));
        let (text, default) =
            text.split_once(" = ").map_or((text, None), |(text, it)| (text, Some(it)));
        let (name, class) = text.split_once(": ").unwrap_or((text, "any"));
        Some(Self { name, class: Class::named(class)?, default, is_variadic })
    }
}

/// Whether the library has an aggregate of this name.
pub fn is_aggregate(name: &str) -> bool {
    Library::of(Dialect::Icesql)
        .overloads(name)
        .iter()
        .any(|overload| overload.subject == AGGREGATES)
}

/// Whether the application has registered a function of this name, which the library then leaves alone.
pub fn is_applications(state: &SessionState, name: &str) -> bool {
    static STANDARD: LazyLock<SessionState> = LazyLock::new(|| {
        let mut state = SessionStateBuilder::new().with_default_features().build();
        // A session has been through this already, and reported any failure.
        crate::register(&mut state).ok();
        state
    });
    let kinds = |state: &SessionState| {
        [
            state
                .scalar_functions()
                .get(name)
                .map(|it| (it.inner().as_ref() as &dyn Any).type_id()),
            state
                .aggregate_functions()
                .get(name)
                .map(|it| (it.inner().as_ref() as &dyn Any).type_id()),
            state
                .window_functions()
                .get(name)
                .map(|it| (it.inner().as_ref() as &dyn Any).type_id()),
        ]
    };
    let own = kinds(state);
    own != [None; 3]
        && own
            .into_iter()
            .zip(kinds(&STANDARD))
            .any(|(own, standard)| own.is_some() && own != standard)
}

/// Whether a function of any dialect takes a lambda at this position.
pub fn takes_lambda(name: &str, position: usize) -> bool {
    let dialects = [Dialect::Icesql, Dialect::Trino];
    let mut overloads =
        dialects.into_iter().flat_map(|dialect| Library::of(dialect).overloads(name));
    overloads
        .any(|overload| overload.parameter(position).is_some_and(|it| it.class == Class::LAMBDA))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_definition_is_read_and_described() {
        let own: String = ICESQL.iter().map(|(_, text)| *text).collect();
        let files = [
            (Dialect::Icesql, own.as_str()),
            (Dialect::Spark, include_str!("spark.sql")),
            (Dialect::Trino, include_str!("trino.sql")),
        ];
        for (dialect, text) in files {
            let all = Library::of(dialect).all();
            assert_eq!(all.len(), text.matches(";\n").count(), "{dialect}");
            assert!(all.iter().all(|overload| overload.description.ends_with('.')), "{dialect}");
        }
    }
}
