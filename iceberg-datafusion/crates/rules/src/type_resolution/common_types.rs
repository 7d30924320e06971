//! One type for values that meet: the operands of a comparison, or the branches of a CASE or UNION.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Subquery, Union, cast, lit};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use icesql_functions::time::cast::{is_container, labelled, with_instants_of};
use icesql_functions::time::{is_instant, unit_of};

use super::uuids::{UUID, uuid_literal};
use super::{structs, type_of, zones};

/// Brings expressions that must share a type nearer to the right one. Tells whether any changed.
pub fn unify(zone: &str, exprs: Vec<&mut Expr>, schema: &DFSchema) -> Result<bool> {
    let types: Vec<DataType> = exprs.iter().map(|expr| type_of(expr, schema)).collect();
    refuse_date_with_integer(&types)?;
    let Some(lead) = leading_type(&types) else { return Ok(false) };
    let mut changed = false;
    for (expr, from) in exprs.into_iter().zip(&types) {
        changed |= convert(zone, expr, from, lead)?;
    }
    Ok(changed)
}

/// DataFusion would count the integer as days since 1970, so that `day > 2025-03-15` holds for any recent day.
fn refuse_date_with_integer(types: &[DataType]) -> Result<()> {
    if types.contains(&DataType::Date32) && types.iter().any(DataType::is_integer) {
        return plan_err!(
            "a date cannot be compared or combined with a number; write a date as DATE '2025-03-15'"
        );
    }
    Ok(())
}

fn leading_type(types: &[DataType]) -> Option<&DataType> {
    let rank = |data_type: &DataType| match data_type {
        DataType::Float32 | DataType::FixedSizeBinary(16) => 1,
        DataType::Float64 => 2,
        DataType::Timestamp(TimeUnit::Microsecond, None) => 1,
        DataType::Timestamp(TimeUnit::Nanosecond, None) => 2,
        DataType::Timestamp(unit, Some(_)) => 3 + u8::from(*unit == TimeUnit::Nanosecond),
        _ if is_container(data_type) => u8::from(labelled(data_type, "", true) != *data_type),
        _ => 0,
    };
    types.iter().max_by_key(|data_type| rank(data_type)).filter(|data_type| rank(data_type) > 0)
}

fn convert(zone: &str, expr: &mut Expr, from: &DataType, lead: &DataType) -> Result<bool> {
    let converted = match lead {
        DataType::Float32 | DataType::Float64 if from.is_decimal() => float_literal(expr, lead)
            .unwrap_or_else(|| cast(std::mem::take(expr), DataType::Float64)),
        DataType::Timestamp(unit, label)
            if from.is_string()
                || *from == DataType::Date32
                || matches!(from, DataType::Timestamp(_, None)) && label.is_some() =>
        {
            let to = DataType::Timestamp(unit_of(from).max(*unit), label.clone());
            zones::convert(zone, std::mem::take(expr), from, &to)?
        }
        // With the label UTC, this cast would be taken for `AT TIME ZONE 'UTC'`.
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_))
            if is_instant(from) && unit_of(from) < TimeUnit::Nanosecond =>
        {
            cast(std::mem::take(expr), labelled(lead, zone, false))
        }
        _ if is_container(lead) && is_container(from) => {
            let to = with_instants_of(from, lead);
            if to == *from {
                return Ok(false);
            }
            zones::convert(zone, std::mem::take(expr), from, &to)?
        }
        &UUID => match uuid_literal(expr)? {
            Some(uuid) => uuid,
            None => return Ok(false),
        },
        _ => return Ok(false),
    };
    *expr = converted;
    Ok(true)
}

/// Reads text that meets a decimal as the number that it is. DataFusion would round it to the decimal's places.
pub(super) fn text_to_numbers(exprs: &mut [&mut Expr], schema: &DFSchema) -> bool {
    if !exprs.iter().any(|expr| type_of(expr, schema).is_decimal()) {
        return false;
    }
    let texts = exprs.iter_mut().filter(|expr| type_of(expr, schema).is_string());
    let convert = |text: &mut &mut Expr| {
        **text = match text.as_literal().and_then(ScalarValue::try_as_str) {
            Some(None) => lit(ScalarValue::Null),
            written => written
                .flatten()
                .and_then(exact_decimal)
                .unwrap_or_else(|| cast(text.clone(), DataType::Float64)),
        };
    };
    texts.map(convert).count() > 0
}

fn exact_decimal(text: &str) -> Option<Expr> {
    let (whole, places) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let digits: i128 =
        format!("{whole}{places}").parse().ok().filter(|_| !places.starts_with(['+', '-']))?;
    let precision = digits.unsigned_abs().to_string().len().max(places.len());
    (precision <= 38)
        .then(|| lit(ScalarValue::Decimal128(Some(digits), precision as u8, places.len() as i8)))
}

pub(super) fn decimals_to_doubles(exprs: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let mut changed = false;
    for expr in exprs.into_iter().filter(|expr| type_of(expr, schema).is_decimal()) {
        *expr = float_literal(expr, &DataType::Float64)
            .unwrap_or_else(|| cast(std::mem::take(expr), DataType::Float64));
        changed = true;
    }
    changed
}

/// A FLOAT beside a DOUBLE would decide the precision of the result.
pub(super) fn widen_floats(arguments: &mut [Expr], schema: &DFSchema) -> bool {
    let has_double = arguments.iter().any(|it| type_of(it, schema) == DataType::Float64);
    let narrow =
        arguments.iter_mut().filter(|it| has_double && type_of(it, schema) == DataType::Float32);
    narrow.map(|it| *it = cast(std::mem::take(it), DataType::Float64)).count() > 0
}

/// A decimal literal as the nearest float. Arrow's cast divides, and so can miss it by one bit.
pub(super) fn float_literal(expr: &Expr, to: &DataType) -> Option<Expr> {
    let text = match expr {
        Expr::Literal(ScalarValue::Decimal128(Some(digits), _, scale), _) => {
            format!("{digits}e{}", -i32::from(*scale))
        }
        Expr::Literal(ScalarValue::Decimal256(Some(digits), _, scale), _) => {
            format!("{digits}e{}", -i32::from(*scale))
        }
        _ => return None,
    };
    match to {
        DataType::Float32 => text.parse::<f32>().ok().map(lit),
        DataType::Float64 => text.parse::<f64>().ok().map(lit),
        _ => None,
    }
}

pub(super) fn unify_with_subquery(
    zone: &str,
    expr: &mut Expr,
    subquery: &mut Subquery,
    schema: &DFSchema,
) -> Result<bool> {
    let [field] = subquery.subquery.schema().fields().as_ref() else { return Ok(false) };
    let types = [type_of(expr, schema), field.data_type().clone()];
    if types.iter().any(DataType::is_decimal) && types.iter().any(DataType::is_string) {
        return plan_err!("a subquery cannot compare a decimal with text; cast the text");
    }
    if types.iter().any(icesql_functions::json::is_value) {
        return plan_err!("a subquery cannot compare the value of ->; cast it, or write ->>");
    }
    refuse_date_with_integer(&types)?;
    let Some(lead) = leading_type(&types) else { return Ok(false) };
    subquery.subquery = convert_columns(zone, subquery.subquery.clone(), &[Some(lead.clone())])?;
    convert(zone, expr, &types[0], lead)?;
    Ok(true)
}

pub(super) fn resolve_union(zone: &str, union: Union) -> Result<LogicalPlan> {
    let leads: Vec<Option<DataType>> = (0..union.schema.fields().len())
        .map(|column| {
            let fields =
                union.inputs.iter().filter_map(|input| input.schema().fields().get(column));
            let types: Vec<_> = fields.map(|field| field.data_type().clone()).collect();
            structs::check_same_fields(&types)?;
            refuse_date_with_integer(&types)?;
            Ok(leading_type(&types).cloned())
        })
        .collect::<Result<_>>()?;
    let inputs = union
        .inputs
        .into_iter()
        .map(|input| convert_columns(zone, input, &leads))
        .collect::<Result<_>>()?;
    TypeCoercionRewriter::coerce_union(Union::try_new_with_loose_types(inputs)?)
}

fn convert_columns(
    zone: &str,
    plan: Arc<LogicalPlan>,
    leads: &[Option<DataType>],
) -> Result<Arc<LogicalPlan>> {
    let (mut columns, mut changed) = (Vec::new(), false);
    for ((qualifier, field), lead) in plan.schema().iter().zip(leads) {
        let mut column = Expr::from((qualifier, field));
        if let Some(lead) = lead
            && convert(zone, &mut column, field.data_type(), lead)?
        {
            column = column.alias_qualified(qualifier.cloned(), field.name());
            changed = true;
        }
        columns.push(column);
    }
    Ok(if changed {
        Arc::new(LogicalPlan::Projection(Projection::try_new(columns, plan)?))
    } else {
        plan
    })
}
