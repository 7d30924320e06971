//! JSON in expressions: the value of `json -> key` where it meets another type, and JSON built of JSON.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Case, Cast, Expr, ExprSchemable, Like, Operator, TryCast, cast};
use datafusion::sql::sqlparser::ast;
use icesql_functions::json;
use icesql_rules::type_resolution::UNIFYING;

use super::calls;
use super::exprs::take;
use crate::names;

const OBJECT: [&str; 2] = ["json_object", "json_build_object"];

/// Converts the JSON values among the operands of `expr`. DataFusion would keep only those that have the type it needs,
/// so that `j -> 'n' > 1` would be NULL for 1.5.
pub(super) fn read_values(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    match expr {
        Expr::BinaryExpr(test) if test.op == Operator::StringConcat => {
            as_texts([&mut *test.left, &mut *test.right], schema)
        }
        Expr::BinaryExpr(test)
            if test.op.supports_propagation() && !test.op.is_numerical_operators() =>
        {
            compared(vec![&mut test.left, &mut test.right], schema);
        }
        Expr::Between(test) => {
            compared(vec![&mut test.expr, &mut test.low, &mut test.high], schema)
        }
        Expr::InList(test) => {
            compared([test.expr.as_mut()].into_iter().chain(&mut test.list).collect(), schema)
        }
        Expr::Case(Case { expr: Some(operand), when_then_expr, .. }) => {
            let values = when_then_expr.iter_mut().map(|(when, _)| when);
            compared(values.chain([operand]).map(AsMut::as_mut).collect(), schema);
        }
        Expr::Cast(Cast { expr, .. })
        | Expr::TryCast(TryCast { expr, .. })
        | Expr::Like(Like { expr, .. }) => {
            as_texts([expr.as_mut()], schema);
        }
        Expr::ScalarFunction(call) if !keeps_values(call.name()) => {
            match UNIFYING.contains(&call.name()) {
                true => refuse_values(call.name(), &call.args, schema)?,
                false => as_texts(&mut call.args, schema),
            }
        }
        Expr::AggregateFunction(call) => {
            call.params
                .order_by
                .iter_mut()
                .for_each(|key| json::make_sortable(&mut key.expr, schema));
            refuse_values(call.func.name(), &call.params.args, schema)?;
        }
        Expr::WindowFunction(call) => {
            call.params
                .order_by
                .iter_mut()
                .for_each(|key| json::make_sortable(&mut key.expr, schema));
            refuse_values(call.fun.name(), &call.params.args, schema)?;
        }
        _ => {}
    }
    Ok(())
}

/// Whether the function passes a JSON value on as it is.
fn keeps_values(name: &str) -> bool {
    const KEEPING: &str = "array_agg arrow_typeof count first_value lag last_value lead make_array named_struct struct typeof";
    name.contains("json") || KEEPING.split(' ').any(|known| known == name)
}

fn refuse_values(name: &str, arguments: &[Expr], schema: &DFSchema) -> Result<()> {
    if !keeps_values(name) && arguments.iter().any(|it| is_value(it, schema)) {
        return plan_err!(
            "{name} cannot take the value of ->, which may be of any type; cast it, or write ->>"
        );
    }
    Ok(())
}

fn is_value(expr: &Expr, schema: &DFSchema) -> bool {
    // Finding the type of a long sum is costly.
    !matches!(expr, Expr::BinaryExpr(_)) && json::gives_value(expr, schema)
}

fn as_texts<'e>(operands: impl IntoIterator<Item = &'e mut Expr>, schema: &DFSchema) {
    for value in operands.into_iter().filter(|it| is_value(it, schema)) {
        *value = json::to_text(std::mem::take(value));
    }
}

fn compared(mut operands: Vec<&mut Expr>, schema: &DFSchema) {
    match operands.iter().filter(|it| is_value(it, schema)).count() {
        0 => return,
        count if count == operands.len() => {
            return operands.into_iter().for_each(|it| json::make_sortable(it, schema));
        }
        _ => {}
    }
    let to = operands.iter().find_map(|other| match other.get_type(schema).ok()? {
        DataType::Boolean => Some(DataType::Boolean),
        other if other.is_floating() => Some(DataType::Float64),
        other => other.is_numeric().then_some(DataType::Decimal128(38, 18)),
    });
    for value in operands.iter_mut().filter(|it| is_value(it, schema)) {
        let text = json::to_text(std::mem::take(*value));
        **value = to.iter().cloned().fold(text, cast);
    }
}

/// Makes an object or `to_json` inside `json_object` a part of it. As text, it would be put in quotes.
pub(super) fn nest_objects(call: &mut ast::Function) {
    if !OBJECT.contains(&names::of_function(call).as_str()) {
        return;
    }
    for value in calls::arguments_mut(call).into_iter().flatten().skip(1).step_by(2) {
        let ast::Expr::Function(inner) = value else { continue };
        nest_objects(inner);
        let name = names::of_function(inner);
        let Some(mut arguments) = calls::arguments_mut(inner) else { continue };
        match (name.as_str(), arguments.as_mut_slice()) {
            ("to_json", [only]) => *value = take(only),
            (name, all) if OBJECT.contains(&name) => {
                *value = calls::call("named_struct", all.iter_mut().map(|it| take(it)))
            }
            _ => {}
        }
    }
}
