//! Makes casts follow the session's time zone, and give times the text that SQL gives them.
//!
//! `CAST(instant AS DATE)` becomes `cast_in_zone(instant, NULL::DATE)`, unless the zone is UTC. So
//! does a cast that DataFusion would add by itself, as in `'at ' || instant`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion, TreeNodeRewriter};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Cast, Expr, LogicalPlan, LogicalPlanBuilder, Operator, TryCast, cast, lit,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use icesql_common::zones::{STRICT, Zone};
use icesql_functions::time::cast::{is_container, labelled, with_parts_cast};
use icesql_functions::time::{cast as kernel, is_instant};
use icesql_functions::variant::is_variant;

use super::type_of;

/// A label for instants that were asked for in UTC, whatever the session's zone.
pub(super) const EXPLICIT_UTC: &str = "Etc/UTC";

/// Whether Arrow's cast would be wrong.
pub(super) fn needs_function(zone: &str, from: &DataType, to: &DataType) -> Result<bool> {
    if is_container(from) && to.is_string() {
        return Ok(!is_variant(from));
    }
    Ok(with_parts_cast(from, to, Zone::named(zone)?) != *from)
}

/// Casts `value` under the session's zone.
pub(super) fn convert(zone: &str, value: Expr, from: &DataType, to: &DataType) -> Result<Expr> {
    if !needs_function(zone, from, to)? {
        return Ok(cast(value, to.clone()));
    }
    // A literal stays one, for long lists of them. One that fails does so only if it is reached.
    if let Some(literal) = value.as_literal()
        && let Ok(result) = kernel::cast(&literal.to_array()?, to, Zone::named(zone)?, &STRICT)
    {
        return Ok(lit(ScalarValue::try_from_array(&result, 0)?));
    }
    Ok(kernel::CAST.call(zone, vec![value, lit(ScalarValue::try_new_null(to)?)]))
}

/// Replaces a cast that a plan spells out, if it needs to be. Tells whether it was.
pub(super) fn replace_cast(zone: &str, expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use DataType::Timestamp;
    let is_try = matches!(expr, Expr::TryCast(_));
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        expr
    else {
        return Ok(false);
    };
    let (from, to) = (type_of(value, schema), field.data_type().clone());
    // This is how DataFusion's own SQL plans `AT TIME ZONE 'UTC'`.
    let names_utc = matches!(&to, Timestamp(TimeUnit::Nanosecond, Some(label)) if Zone::is_neutral(label))
        && !Zone::named(zone)?.is_utc();
    if names_utc && matches!(from, Timestamp(TimeUnit::Microsecond, Some(_))) {
        *expr = cast(std::mem::take(value.as_mut()), labelled(&to, EXPLICIT_UTC, true));
        return Ok(true);
    }
    if names_utc || !needs_function(zone, &from, &to)? {
        return Ok(false);
    }
    let value = std::mem::take(value.as_mut());
    *expr = match is_try {
        true => kernel::TRY_CAST.call(zone, vec![value, lit(ScalarValue::try_new_null(&to)?)]),
        false => convert(zone, value, &from, &to)?,
    };
    Ok(true)
}

/// Makes those casts of an expression's operands that DataFusion would get wrong, and refuses to
/// print a list, a struct or a map unasked. Tells whether anything changed.
pub(super) fn coerce_operands(zone: &str, expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let name = match &*expr {
        Expr::ScalarFunction(call) => call.name().to_owned(),
        Expr::AggregateFunction(call) => call.func.name().to_owned(),
        Expr::WindowFunction(call) => call.fun.name().to_owned(),
        Expr::BinaryExpr(binary)
            if binary.op.swap().is_some() && !binary.op.is_logic_operator() =>
        {
            binary.op.to_string()
        }
        Expr::BinaryExpr(binary) if binary.op == Operator::StringConcat => binary.op.to_string(),
        Expr::Between(_) | Expr::InList(_) | Expr::Case(_) => "this expression".to_owned(),
        _ => return Ok(false),
    };
    let types = operand_types(expr, schema)?;
    if !types.iter().any(|data_type| data_type.is_temporal() || is_container(data_type)) {
        return Ok(false);
    }
    // If the operands do not fit, the analyzer will say so.
    let Ok(coerced) = TypeCoercionRewriter::new(schema).f_up(expr.clone()) else {
        return Ok(false);
    };
    let targets = operand_types(&coerced.data, schema)?;
    if targets.len() != types.len() {
        return Ok(false);
    }
    let mut casts = types.iter().zip(&targets);
    let converted = std::mem::take(expr).map_children(|operand| match casts.next() {
        Some((from, to)) if is_container(from) && to.is_string() => {
            plan_err!(
                "{name} needs text here, not a list, a struct or a map: CAST it to get its text"
            )
        }
        Some((from, to)) if needs_function(zone, from, to)? => {
            convert(zone, operand, from, to).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(operand)),
    })?;
    *expr = converted.data;
    Ok(converted.transformed)
}

fn operand_types(expr: &Expr, schema: &DFSchema) -> Result<Vec<DataType>> {
    let mut types = Vec::new();
    expr.apply_children(|operand| {
        types.push(type_of(operand, schema));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(types)
}

/// Labels instants with the session's zone, for the code of DataFusion that steps by days and months.
pub(super) fn label<'a>(
    zone: &str,
    operands: impl IntoIterator<Item = &'a mut Expr>,
    schema: &DFSchema,
) -> bool {
    let mut changed = false;
    for operand in operands.into_iter().filter(|_| !Zone::is_neutral(zone)) {
        let from = type_of(operand, schema);
        if is_instant(&from) && labelled(&from, zone, false) != from {
            (*operand, changed) =
                (cast(std::mem::take(operand), labelled(&from, zone, true)), true);
        }
    }
    changed
}

/// Has a prepared statement read the text or local time that is given for an instant in the session's zone.
pub(super) fn label_parameters(zone: &str, parameters: &mut [FieldRef]) {
    for parameter in parameters {
        let data_type = labelled(parameter.data_type(), zone, false);
        Arc::make_mut(parameter).set_data_type(data_type);
    }
}

/// A relation without the zones that its instants are labelled with, as in some Parquet files.
pub fn unlabelled(plan: LogicalPlan) -> Result<LogicalPlan> {
    let in_utc = |data_type: &DataType| labelled(data_type, "UTC", true);
    let is_plain = |data_type: &DataType| in_utc(data_type) == labelled(data_type, "UTC", false);
    let schema = Arc::clone(plan.schema());
    if schema.fields().iter().all(|field| is_plain(field.data_type())) {
        return Ok(plan);
    }
    let columns = schema.iter().map(|(table, field)| match is_plain(field.data_type()) {
        true => Expr::from((table, field)),
        false => cast(Expr::from((table, field)), in_utc(field.data_type()))
            .alias_qualified(table.cloned(), field.name()),
    });
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}
