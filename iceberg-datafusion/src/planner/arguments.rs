//! Matching the arguments of a call to parameters, and evaluating them.

use std::collections::{BTreeMap, HashMap};

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Spanned,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use iceberg_core::Table;
use itertools::Itertools;

use super::{StatementContext, constant};
use crate::error::{error_at, locate};
use crate::names;
use crate::syntax::parse;

/// The type of a parameter.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Text,
    Integer,
    Boolean,
    Timestamp,
    /// `map('key', 'value', ..)`.
    Map,
    /// `array(1, 2)` or `[1, 2]`.
    IntegerList,
    TextList,
}

/// One parameter of a procedure or table function.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Parameter {
    pub(crate) name: &'static str,
    kind: Kind,
    required: bool,
}

impl Parameter {
    pub(crate) const fn required(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, required: true }
    }

    pub(crate) const fn optional(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, required: false }
    }

    /// The type of its value, unless that is a list or a map.
    pub(crate) fn data_type(&self) -> Option<DataType> {
        match self.kind {
            Kind::Text => Some(DataType::Utf8),
            Kind::Integer => Some(DataType::Int64),
            Kind::Boolean => Some(DataType::Boolean),
            Kind::Timestamp => Some(DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
            Kind::Map | Kind::IntegerList | Kind::TextList => None,
        }
    }
}

enum Value {
    Text(String),
    Integer(i64),
    Boolean(bool),
    Timestamp(i64),
    Map(BTreeMap<String, String>),
    IntegerList(Vec<i64>),
    TextList(Vec<String>),
}

/// The values of a call's arguments, by parameter name. A NULL argument counts as not given.
///
/// A getter gives `None` for an argument that was not given; a required one always was.
pub(crate) struct Arguments {
    values: HashMap<&'static str, (Value, Span)>,
}

impl Arguments {
    /// Checks the `arguments` of a call to `callee` against its `parameters`, and evaluates them.
    pub(crate) async fn bind(
        context: &StatementContext,
        callee: &Ident,
        parameters: &[Parameter],
        arguments: Vec<(Option<Ident>, Expr)>,
    ) -> Result<Self> {
        let usage = || {
            let shown = |p: &Parameter| {
                if p.required { p.name.to_owned() } else { format!("[{}]", p.name) }
            };
            format!("{callee}({})", parameters.iter().map(shown).join(", "))
        };
        let (mut values, mut given, mut named) = (HashMap::new(), Vec::new(), false);
        for (position, (name, expr)) in arguments.into_iter().enumerate() {
            let span = expr.span();
            named |= name.is_some();
            let parameter = match &name {
                Some(name) => parameters
                    .iter()
                    .find(|parameter| names::matches(name, parameter.name))
                    .ok_or_else(|| {
                        names::unknown("argument", name, parameters.iter().map(|p| p.name))
                    })?,
                None if named => {
                    return Err(error_at(
                        span,
                        "an argument without a name cannot follow a named one",
                    ));
                }
                None => parameters
                    .get(position)
                    .ok_or_else(|| error_at(span, format!("too many arguments for {}", usage())))?,
            };
            if given.contains(&parameter.name) {
                return Err(error_at(
                    span,
                    format!("the argument {} is given twice", parameter.name),
                ));
            }
            given.push(parameter.name);
            let value = evaluate(context, parameter.kind, expr).await;
            let value = value.map_err(|error| {
                locate(error, span).context(format!("argument {}", parameter.name))
            })?;
            values.extend(value.map(|value| (parameter.name, (value, span))));
        }
        match parameters
            .iter()
            .find(|parameter| parameter.required && !values.contains_key(parameter.name))
        {
            Some(missing) => Err(error_at(
                callee.span,
                format!("{} needs the argument {}", usage(), missing.name),
            )),
            None => Ok(Self { values }),
        }
    }

    /// The table that a text argument names.
    pub(crate) async fn table(&self, context: &StatementContext, name: &str) -> Result<Table> {
        context.table(&self.dotted_name(name)?).await
    }

    /// A text argument, read as a dotted SQL name.
    pub(crate) fn dotted_name(&self, name: &str) -> Result<Vec<Ident>> {
        match self.values.get(name) {
            Some((Value::Text(text), span)) => parse::name_in_text(text, *span),
            _ => Err(self.invalid(name, "the name of a table is needed")),
        }
    }

    /// An error that points at the argument `name`.
    pub(crate) fn invalid(&self, name: &str, why: impl std::fmt::Display) -> DataFusionError {
        let span = self.values.get(name).map_or(Span::empty(), |(_, span)| *span);
        error_at(span, format!("argument {name}: {why}"))
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        if let Value::Text(text) = self.value(name)? { Some(text) } else { None }
    }

    pub(crate) fn integer(&self, name: &str) -> Option<i64> {
        if let Value::Integer(integer) = self.value(name)? { Some(*integer) } else { None }
    }

    /// An integer that must be at least 1.
    pub(crate) fn positive(&self, name: &str) -> Result<Option<usize>> {
        let checked = |number: i64| usize::try_from(number).ok().filter(|number| *number > 0);
        self.integer(name)
            .map(|number| {
                checked(number).ok_or_else(|| self.invalid(name, "it must be at least 1"))
            })
            .transpose()
    }

    pub(crate) fn boolean(&self, name: &str) -> Option<bool> {
        if let Value::Boolean(boolean) = self.value(name)? { Some(*boolean) } else { None }
    }

    /// Milliseconds since the epoch.
    pub(crate) fn timestamp_ms(&self, name: &str) -> Option<i64> {
        if let Value::Timestamp(ms) = self.value(name)? { Some(*ms) } else { None }
    }

    pub(crate) fn map(&self, name: &str) -> Option<&BTreeMap<String, String>> {
        if let Value::Map(map) = self.value(name)? { Some(map) } else { None }
    }

    pub(crate) fn integers(&self, name: &str) -> Option<&[i64]> {
        if let Value::IntegerList(list) = self.value(name)? { Some(list) } else { None }
    }

    pub(crate) fn texts(&self, name: &str) -> Option<&[String]> {
        if let Value::TextList(list) = self.value(name)? { Some(list) } else { None }
    }

    fn value(&self, name: &str) -> Option<&Value> {
        self.values.get(name).map(|(value, _)| value)
    }
}

async fn evaluate(context: &StatementContext, kind: Kind, expr: Expr) -> Result<Option<Value>> {
    let span = expr.span();
    let mut scalars = Vec::new();
    let items = match kind {
        Kind::Map => items_of(&expr, "map"),
        Kind::IntegerList | Kind::TextList => items_of(&expr, "array"),
        Kind::Text | Kind::Integer | Kind::Boolean | Kind::Timestamp => None,
    };
    let single = items.is_none();
    for item in items.unwrap_or_else(|| vec![expr]) {
        scalars.push(context.evaluate_argument(item).await?);
    }
    if single && scalars[0].is_null() {
        return Ok(None);
    }
    Ok(Some(match kind {
        Kind::Text => Value::Text(constant::text(&scalars[0])?),
        Kind::Integer => Value::Integer(constant::integer(&scalars[0])?),
        Kind::Boolean => Value::Boolean(constant::boolean(&scalars[0])?),
        Kind::Timestamp => Value::Timestamp(constant::timestamp_ms(&scalars[0], context.state())?),
        Kind::Map if single || scalars.len() % 2 == 1 => {
            return Err(error_at(span, "expected map('key', 'value', ...)"));
        }
        Kind::Map => {
            let texts: Vec<String> = scalars.iter().map(constant::text).try_collect()?;
            if let Some(key) = texts.iter().step_by(2).duplicates().next() {
                return Err(error_at(span, format!("the key '{key}' is given twice")));
            }
            Value::Map(texts.into_iter().tuples().collect())
        }
        Kind::IntegerList => {
            Value::IntegerList(scalars.iter().map(constant::integer).try_collect()?)
        }
        Kind::TextList => Value::TextList(scalars.iter().map(constant::text).try_collect()?),
    }))
}

/// The items of `function(..)` or of the literal that means the same. Taking them one by one lets a
/// map mix numbers with text.
fn items_of(expr: &Expr, function: &str) -> Option<Vec<Expr>> {
    match expr {
        Expr::Array(array) if function == "array" => Some(array.elem.clone()),
        Expr::Map(map) if function == "map" => Some(
            map.entries
                .iter()
                .flat_map(|entry| [(*entry.key).clone(), (*entry.value).clone()])
                .collect(),
        ),
        Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case(function) => {
            let FunctionArguments::List(list) = &call.args else { return None };
            let item = |argument: &FunctionArg| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(item)) => Some(item.clone()),
                _ => None,
            };
            list.args.iter().map(item).collect()
        }
        _ => None,
    }
}
