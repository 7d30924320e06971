//! Forms of expression that DataFusion does not plan, written as others that mean the same.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, Expr, Function,
    FunctionArgumentClause, FunctionArguments, Interval, Spanned, TrimWhereField, UnaryOperator,
    Value,
};
use icesql_functions::Dialect;
use itertools::Itertools;

use super::calls::{self, call};
use super::exprs::take;
use super::json;
use super::rows::{all, any, binary, negated_if};
use crate::error::error_at;
use crate::names;

/// The aggregates that take their order after the call too.
const COLLECTING: [&str; 6] =
    ["array_agg", "collect_list", "group_concat", "list", "listagg", "string_agg"];

fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

/// Rewrites the top of `expr`.
pub(super) fn translate(expr: &mut Expr, dialect: Dialect) -> Result<()> {
    *expr = match expr {
        // DataFusion would make this a cast.
        Expr::AtTimeZone { timestamp, time_zone } => {
            call("timezone", [take(time_zone), take(timestamp)])
        }
        Expr::RLike { negated, expr, pattern, regexp: _ } => {
            negated_if(*negated, call("rlike", [take(expr), take(pattern)]))
        }
        Expr::Like { .. } | Expr::ILike { .. } => return like(expr, dialect),
        Expr::UnaryOp { op: UnaryOperator::BangNot, expr } => negated_if(true, take(expr)),
        Expr::BinaryOp {
            left,
            op: BinaryOperator::MyIntegerDivide | BinaryOperator::DuckIntegerDivide,
            right,
        } => call("div", [take(left), take(right)]),
        Expr::BinaryOp { left, op: BinaryOperator::Arrow, right } if calls::is_json_path(right) => {
            call("json_extract", [take(left), take(right)])
        }
        Expr::BinaryOp { left, op: BinaryOperator::LongArrow, right }
            if calls::is_json_path(right) =>
        {
            call("json_extract_string", [take(left), take(right)])
        }
        Expr::Ceil { expr, field: CeilFloorKind::Scale(places) } => {
            call("ceil", [take(expr), Expr::Value(places.clone())])
        }
        Expr::Floor { expr, field: CeilFloorKind::Scale(places) } => {
            call("floor", [take(expr), Expr::Value(places.clone())])
        }
        Expr::Interval(interval) => match plain_interval(interval)? {
            Some(plain) => plain,
            None => return Ok(()),
        },
        Expr::Function(call) => {
            if dialect == Dialect::Icesql {
                keep_dollars(call);
                json::nest_objects(call);
            }
            return within_group(call);
        }
        _ if dialect == Dialect::Icesql => return Ok(()),
        _ => match as_call(expr) {
            Some(call) => call,
            None => return Ok(()),
        },
    };
    Ok(())
}

/// The call that a function with a syntax of its own is, so that a dialect's library can define it.
fn as_call(expr: &mut Expr) -> Option<Expr> {
    const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
    Some(match expr {
        Expr::Ceil { expr, field: WHOLE } => call("ceil", [take(expr)]),
        Expr::Floor { expr, field: WHOLE } => call("floor", [take(expr)]),
        Expr::Extract { field, expr, syntax: _ } => {
            call("date_part", [text(field.to_string()), take(expr)])
        }
        Expr::Position { expr, r#in } => call("position", [take(expr), take(r#in)]),
        Expr::Substring { expr, substring_from: Some(start), substring_for, .. } => call(
            "substring",
            [take(expr), take(start)].into_iter().chain(substring_for.as_deref_mut().map(take)),
        ),
        Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => {
            let required = [take(expr), take(overlay_what), take(overlay_from)];
            call("overlay", required.into_iter().chain(overlay_for.as_deref_mut().map(take)))
        }
        Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
            let name = match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                Some(TrimWhereField::Both) | None => "trim",
            };
            let after_comma = trim_characters.take().into_iter().flatten();
            call(
                name,
                trim_what
                    .as_deref_mut()
                    .map(take)
                    .into_iter()
                    .chain([take(expr)])
                    .chain(after_comma),
            )
        }
        _ => return None,
    })
}

/// `LIKE ANY (..)`, `LIKE ALL (..)`, and an escape character other than the backslash.
fn like(expr: &mut Expr, dialect: Dialect) -> Result<()> {
    let (Expr::Like { any: is_any, pattern, .. } | Expr::ILike { any: is_any, pattern, .. }) = expr
    else {
        return Ok(());
    };
    let (patterns, is_all) = match (std::mem::take(is_any), pattern.as_ref()) {
        (true, Expr::Tuple(patterns)) => (patterns.clone(), false),
        (true, Expr::Nested(only)) if !matches!(**only, Expr::Subquery(_)) => {
            (vec![*only.clone()], false)
        }
        (true, other) => {
            return Err(error_at(other.span(), "LIKE ANY takes patterns in parentheses"));
        }
        (false, Expr::Function(quantified))
            if let name @ ("all" | "some") = names::of_function(quantified).as_str() =>
        {
            (
                calls::arguments(quantified).unwrap_or_default().into_iter().cloned().collect(),
                name == "all",
            )
        }
        (false, _) => (Vec::new(), false),
    };
    let with_pattern = |own: Expr| {
        let mut single = expr.clone();
        if let Expr::Like { pattern, .. } | Expr::ILike { pattern, .. } = &mut single {
            **pattern = own;
        }
        single
    };
    let tests = patterns.into_iter().map(with_pattern);
    if let Some(combined) = if is_all { all(tests) } else { any(tests) } {
        *expr = Expr::Nested(Box::new(combined));
    } else if let Expr::Like { pattern, escape_char, .. }
    | Expr::ILike { pattern, escape_char, .. } = expr
    {
        let escape =
            escape_char.take().map(Expr::Value).or((dialect == Dialect::Trino).then(|| text("")));
        if let Some(escape) = escape {
            **pattern = call("kernel.like_pattern", [take(pattern), escape]);
        }
    }
    Ok(())
}

/// DataFusion's `regexp_replace` takes the `$5` or `$USD` of a replacement for a group, and drops it if there is none.
fn keep_dollars(function: &mut Function) {
    if names::of_function(function) == "regexp_replace"
        && let Some([_, pattern, replacement, ..]) = calls::arguments_mut(function).as_deref_mut()
        && !matches!(replacement, Expr::Value(literal) if !literal.to_string().contains('$'))
    {
        **replacement = call("kernel.known_groups", [pattern.clone(), take(replacement)]);
    }
}

/// Moves the key of `WITHIN GROUP` to where the function takes it.
fn within_group(call: &mut Function) -> Result<()> {
    if call.within_group.is_empty() {
        return Ok(());
    }
    let name = names::of_function(call);
    let arguments = calls::arguments(call).unwrap_or_default().into_iter().cloned().collect_vec();
    let arguments = match (name.as_str(), call.within_group.as_slice(), arguments.as_slice()) {
        ("percentile_disc", [key], [fraction]) => {
            vec![
                key.expr.clone(),
                fraction.clone(),
                Expr::value(Value::Boolean(key.options.asc == Some(false))),
            ]
        }
        ("mode", [key], []) if key.options.asc != Some(false) => vec![key.expr.clone()],
        (name, _, _)
            if COLLECTING.contains(&name)
                && let FunctionArguments::List(list) = &mut call.args =>
        {
            list.clauses
                .push(FunctionArgumentClause::OrderBy(std::mem::take(&mut call.within_group)));
            return Ok(());
        }
        _ => return Ok(()),
    };
    call.within_group.clear();
    calls::set_arguments(call, arguments);
    Ok(())
}

/// `INTERVAL n DAY` for any `n`, and the standard's `INTERVAL '1-6' YEAR TO MONTH`.
fn plain_interval(interval: &mut Interval) -> Result<Option<Expr>> {
    let of = |value: Expr, leading_field| {
        let (leading_precision, last_field, fractional_seconds_precision) = (None, None, None);
        Expr::Interval(Interval {
            value: Box::new(value),
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        })
    };
    let (is_negated, unsigned) = match interval.value.as_ref() {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => (true, expr.as_ref()),
        other => (false, other),
    };
    let literal = match unsigned {
        Expr::Value(literal) if !matches!(literal.value, Value::Placeholder(_)) => literal,
        _ if interval.leading_field.is_none() => {
            let (expr, data_type) = (
                Box::new(take(&mut interval.value)),
                DataType::Interval { fields: None, precision: None },
            );
            return Ok(Some(Expr::Cast {
                kind: CastKind::Cast,
                expr,
                data_type,
                array: false,
                format: None,
            }));
        }
        _ if interval.last_field.is_none() => {
            return Ok(Some(binary(
                take(&mut interval.value),
                BinaryOperator::Multiply,
                of(text("1"), interval.leading_field.take()),
            )));
        }
        _ => return Ok(None),
    };
    // DataFusion takes only text in the frame of a window.
    if let (Value::Number(count, _), Some(unit), None, false) =
        (&literal.value, &interval.leading_field, &interval.last_field, is_negated)
    {
        return Ok(Some(of(text(count), Some(unit.clone()))));
    }
    let (Some(first), Some(last), Value::SingleQuotedString(written)) =
        (&interval.leading_field, &interval.last_field, &literal.value)
    else {
        return Ok(None);
    };
    const UNITS: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
    let position = |field: &DateTimeField| UNITS.iter().position(|unit| *unit == field.to_string());
    let units = position(first)
        .zip(position(last))
        .and_then(|(first, last)| UNITS.get(first..=last))
        .unwrap_or_default();
    let digits = written.trim().trim_start_matches(['-', '+']);
    let numbers = digits.split(['-', ' ', ':']).collect_vec();
    if numbers.len() != units.len() || numbers.iter().any(|number| number.parse::<f64>().is_err()) {
        return Err(error_at(
            literal.span,
            format!("'{written}' is not an interval of {first} TO {last}"),
        ));
    }
    let sign = if is_negated == written.trim().starts_with('-') { "" } else { "-" };
    Ok(Some(of(
        text(
            numbers
                .iter()
                .zip(units)
                .map(|(number, unit)| format!("{sign}{number} {unit}"))
                .join(" "),
        ),
        None,
    )))
}

/// The name of a form that the parser accepts, but that has no meaning here.
pub(super) fn unsupported(expr: &Expr) -> Option<&'static str> {
    Some(match expr {
        // DataFusion would take the pattern for a regular expression.
        Expr::SimilarTo { .. } => "SIMILAR TO (write LIKE or ~)",
        Expr::Collate { .. } => "COLLATE",
        Expr::Convert { .. } => "CONVERT (write CAST)",
        Expr::InUnnest { .. } => "IN UNNEST (write array_has)",
        Expr::IsNormalized { .. } => "IS NORMALIZED",
        Expr::Lambda(_) => "a lambda as this argument",
        Expr::MatchAgainst { .. } => "MATCH ... AGAINST",
        Expr::MemberOf(_) => "MEMBER OF (write array_has)",
        Expr::OuterJoin(_) => "(+) (write LEFT JOIN)",
        Expr::Prefixed { .. } => "a character set before a string",
        Expr::Prior(_) => "PRIOR",
        _ => return None,
    })
}
