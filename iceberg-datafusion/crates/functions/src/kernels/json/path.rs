//! Kernels that find a value in JSON by a path such as `$.items[0].name`.

use std::borrow::Cow;

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use itertools::Itertools;

use super::{Json, with_double_quotes};
use crate::definition::Definition;
use crate::kernels::row::{Boolean, Compile, Compiled, Int, Row, Text, Texts, by_row};

type Path = Compiled<Steps>;

pub(in crate::kernels) static KERNELS: &[Definition] = &[
    by_row!(json_at(json: Text, path: Path) -> Text),
    by_row!(json_text_at(json: Text, path: Path) -> Text),
    by_row!(json_scalar_at(json: Text, path: Path) -> Text),
    by_row!(json_length_at(json: Text, path: Path) -> Int),
    by_row!(get_json_object(json: Text, path: Path) -> Text),
    by_row!(json_member(json: Text, key: Text) -> Text),
    by_row!(json_member_names(json: Text) -> Texts),
    by_row!(json_valid(json: Text) -> Boolean),
];

enum Step {
    Key(String),
    Index(usize),
    /// `[*]`
    Each,
}

struct Steps(Vec<Step>);

impl Compile for Steps {
    fn compile(path: &str) -> Result<Self> {
        let invalid =
            || exec_datafusion_err!("'{path}' is not a JSON path such as '$.items[0].name'");
        let (mut steps, mut rest) = (Vec::new(), path.strip_prefix('$').ok_or_else(invalid)?);
        while !rest.is_empty() {
            let between = |open: &str, close: &str| rest.strip_prefix(open)?.split_once(close);
            let quoted = between("['", "']")
                .or_else(|| between("[\"", "\"]"))
                .or_else(|| between(".\"", "\""));
            let (step, after) = if let Some((key, after)) = quoted {
                (Step::Key(key.to_owned()), after)
            } else if let Some((index, after)) = between("[", "]") {
                (
                    if index == "*" {
                        Step::Each
                    } else {
                        Step::Index(index.parse().map_err(|_| invalid())?)
                    },
                    after,
                )
            } else {
                let name = rest.strip_prefix('.').ok_or_else(invalid)?;
                let (key, after) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
                (
                    Step::Key(
                        Some(key)
                            .filter(|key| !["", "*"].contains(key))
                            .ok_or_else(invalid)?
                            .to_owned(),
                    ),
                    after,
                )
            };
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }
}

impl Steps {
    fn has_many(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::Each))
    }

    fn find<'a>(&self, json: &'a str) -> Vec<Json<'a>> {
        self.0.iter().fold(Json::parse(json).into_iter().collect(), |found: Vec<_>, step| {
            let inner = found.into_iter().flat_map(|value| match step {
                Step::Key(key) => Vec::from_iter(member(value, key)),
                Step::Index(index) => {
                    Vec::from_iter(value.elements().and_then(|all| all.get(*index).copied()))
                }
                Step::Each => value.elements().unwrap_or_default(),
            });
            inner.collect()
        })
    }
}

fn member<'a>(object: Json<'a>, key: &str) -> Option<Json<'a>> {
    object.members()?.into_iter().find_map(|(own, value)| (own == key).then_some(value))
}

fn as_array(values: &[Json], as_spark: bool) -> String {
    format!("[{}]", values.iter().map(|value| value.compact(as_spark)).format(","))
}

fn json_at(json: &str, path: &Steps) -> Row<String> {
    let found = path.find(json);
    Ok(if path.has_many() {
        Some(as_array(&found, false))
    } else {
        found.first().map(|it| it.compact(false))
    })
}

fn json_text_at<'a>(json: &'a str, path: &Steps) -> Row<Cow<'a, str>> {
    if path.has_many() {
        return Ok(json_at(json, path)?.map(Cow::Owned));
    }
    Ok(path.find(json).pop().filter(|value| !value.is_null()).map(|value| value.text(false)))
}

fn json_scalar_at<'a>(json: &'a str, path: &Steps) -> Row<Cow<'a, str>> {
    let found = path.find(json).pop().filter(|value| !path.has_many() && !value.is_null());
    Ok(found.filter(|value| !value.0.starts_with(['[', '{'])).map(|value| value.text(false)))
}

fn json_length_at(json: &str, path: &Steps) -> Row<i32> {
    Ok(path
        .find(&with_double_quotes(json))
        .pop()
        .and_then(Json::elements)
        .map(|all| all.len() as i32))
}

/// Of several values that `[*]` finds, Spark makes an array. A single one stays as it is, with its quotes.
fn get_json_object(json: &str, path: &Steps) -> Row<String> {
    let json = with_double_quotes(json);
    let mut found = path.find(&json);
    found.retain(|value| !value.is_null() || !matches!(path.0.last(), Some(Step::Key(_))));
    Ok(match found.as_slice() {
        [] => None,
        [only] if path.has_many() => Some(only.compact(true)),
        [only] => Some(only.text(true).into_owned()),
        several => Some(as_array(several, true)),
    })
}

/// Of a repeated key, `json_tuple` takes the last value.
fn json_member(json: &str, key: &str) -> Row<String> {
    let json = with_double_quotes(json);
    let members = Json::parse(&json).and_then(Json::members).unwrap_or_default();
    let found = members.into_iter().rfind(|(own, value)| own == key && !value.is_null());
    Ok(found.map(|(_, value)| value.text(true).into_owned()))
}

fn json_member_names(json: &str) -> Row<Vec<String>> {
    let json = with_double_quotes(json);
    let members = Json::parse(&json).and_then(Json::members);
    Ok(members.map(|members| members.into_iter().map(|(key, _)| key.into_owned()).collect()))
}

fn json_valid(json: &str) -> Row<bool> {
    Ok(Some(Json::parse(json).is_some()))
}
