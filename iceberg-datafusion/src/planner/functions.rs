//! The functions that a session has: DataFusion's, the application's and the library's.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::execution::SessionState;
use datafusion::logical_expr::Documentation;
use icesql_functions::Dialect;
use icesql_functions::library::{self, Library};
use itertools::Itertools;

use crate::names;
use crate::provider::transforms;

/// One way to call a function, as `SHOW FUNCTIONS` lists it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Form {
    pub(crate) name: String,
    pub(crate) usage: String,
    pub(crate) subject: String,
    pub(crate) description: String,
}

/// All forms of all functions, by name. Those that `dialect` defines anew hide the others.
pub(crate) fn forms(state: &SessionState, dialect: Dialect) -> BTreeSet<Form> {
    let of_library = |dialect| {
        Library::of(dialect).all().iter().flat_map(|overload| {
            overload.names.iter().filter(|name| names::is_plain(name)).map(|&name| Form {
                name: name.to_owned(),
                usage: overload.usage(name),
                subject: overload.subject.to_owned(),
                description: overload.description.to_owned(),
            })
        })
    };
    let mut forms: BTreeSet<_> =
        registered(state).into_iter().map(|(name, manual)| documented(name, manual)).collect();
    forms.retain(|form| {
        !library::REPLACED.contains(&&*form.name) || library::is_applications(state, &form.name)
    });
    forms.extend(
        of_library(Dialect::Icesql).filter(|form| !library::is_applications(state, &form.name)),
    );
    forms.extend(transforms::MANUAL.map(|(name, arguments, description)| Form {
        name: name.to_owned(),
        usage: format!("{name}({arguments})"),
        subject: "Other".to_owned(),
        description: description.to_owned(),
    }));
    if dialect != Dialect::Icesql {
        forms.retain(|form| {
            dialect != Dialect::Trino && Library::of(dialect).overloads(&form.name).is_empty()
        });
        forms.extend(of_library(dialect));
    }
    forms
}

fn registered(state: &SessionState) -> BTreeMap<&String, Option<&Documentation>> {
    let scalar = state.scalar_functions().iter().map(|(name, it)| (name, it.documentation()));
    let window = state.window_functions().iter().map(|(name, it)| (name, it.documentation()));
    let aggregate = state.aggregate_functions().iter().map(|(name, it)| (name, it.documentation()));
    scalar.chain(window).chain(aggregate).collect()
}

fn documented(name: &str, manual: Option<&Documentation>) -> Form {
    let (usage, subject, description) = match (library::described(name), manual) {
        (Some((usage, subject, description)), _) => {
            (format!("{name}{usage}"), subject, description.to_owned())
        }
        (None, Some(manual)) => {
            // The text goes on to examples and options, and an alias shares that of its function.
            let first_line =
                |text: &str| text.trim().lines().next().unwrap_or_default().trim().to_owned();
            let arguments =
                manual.syntax_example.find('(').map_or("(...)", |at| &manual.syntax_example[at..]);
            (
                format!("{name}{}", first_line(arguments)),
                library::subject_of(manual.doc_section.label),
                first_line(manual.description.split_inclusive(". ").next().unwrap_or_default()),
            )
        }
        (None, None) => (format!("{name}(...)"), "Other", String::new()),
    };
    Form { name: name.to_owned(), usage, subject: subject.to_owned(), description }
}

/// Advice for an unknown function: what does its job, or the name that it is a slip of the fingers for.
pub(super) fn hint(name: &str, state: &SessionState) -> Option<String> {
    if let Some(equivalent) = library::equivalent(name) {
        return Some(format!("write {equivalent}"));
    }
    let known = forms(state, Dialect::Icesql).into_iter().map(|form| form.name).dedup();
    let meant =
        known.filter(|known| is_slip(name.as_bytes(), known.as_bytes())).exactly_one().ok()?;
    Some(format!("did you mean {meant}?"))
}

/// Whether two letters were swapped, or one inside the word was left out or doubled. Any other near name, such as
/// `lead` for `lean`, is more likely another function.
fn is_slip(written: &[u8], known: &[u8]) -> bool {
    let same = written.iter().zip(known).take_while(|(first, second)| first == second).count();
    match (&written[same..], &known[same..]) {
        _ if same == 0 => false,
        ([doubled, rest @ ..], others) if rest == others && *doubled == written[same - 1] => true,
        _ if known.len() < 5 => false,
        ([a, b, rest @ ..], [c, d, others @ ..]) if (a, b) == (d, c) && rest == others => true,
        (rest, [_, others @ ..]) if rest == others && !rest.is_empty() => true,
        _ => false,
    }
}
