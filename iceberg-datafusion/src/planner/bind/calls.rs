//! What depends on which function a call is of.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::{self, ExprSchemable, Operator, cast};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Ident, UnaryOperator, Value,
};
use icesql_rules::type_resolution::{UNIFYING, widen_date};
use itertools::Itertools;

use super::refuse;
use crate::error::error_at;
use crate::names;

/// Refuses the clauses of a call that DataFusion would ignore or misread.
pub(super) fn check(call: &Function, state: &SessionState) -> Result<()> {
    let name = names::of_function(call);
    let fail = |problem: &str| {
        Err(error_at(names::span(&names::parts(&call.name)), format!("{} {problem}", call.name)))
    };
    refuse(call.parameters != FunctionArguments::None, "a second list of arguments")?;
    let list = match &call.args {
        FunctionArguments::List(list) => list,
        FunctionArguments::Subquery(_) if name == "array" => {
            return fail("of a subquery is not supported; write (SELECT array_agg(x) ...)");
        }
        FunctionArguments::Subquery(_) => {
            return fail("needs its subquery in parentheses of its own");
        }
        FunctionArguments::None => return Ok(()),
    };
    let is_of_pairs = ["corr", "covar", "regr_"].iter().any(|start| name.starts_with(start));
    let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
    refuse(is_distinct && is_of_pairs, "DISTINCT in an aggregate of pairs")?;
    // DataFusion would panic.
    if list.args.is_empty() && ["first_value", "last_value", "nth_value"].contains(&name.as_str()) {
        return fail("needs an argument");
    }
    for argument in &list.args {
        let (FunctionArg::Named { arg, .. }
        | FunctionArg::ExprNamed { arg, .. }
        | FunctionArg::Unnamed(arg)) = argument;
        let is_count = name == "count" && list.args.len() == 1 && !is_distinct;
        if !matches!(
            (arg, is_count),
            (FunctionArgExpr::Expr(_), _) | (FunctionArgExpr::Wildcard, true)
        ) {
            return fail(&format!("cannot take {arg}; name the columns"));
        }
    }
    let has_clause = call.over.is_some()
        || call.filter.is_some()
        || call.null_treatment.is_some()
        || !call.within_group.is_empty()
        || list.duplicate_treatment.is_some()
        || !list.clauses.is_empty();
    if has_clause && state.scalar_functions().contains_key(&name) {
        return fail(
            "is not an aggregate or window function, so it takes no DISTINCT, ORDER BY, FILTER or OVER",
        );
    }
    let function = state.aggregate_functions().get(&name);
    if !list.clauses.is_empty() && function.is_some_and(|it| it.supports_within_group_clause()) {
        return fail("takes its order as WITHIN GROUP (ORDER BY ...)");
    }
    let is_window_only = state.window_functions().contains_key(&name)
        && !state.aggregate_functions().contains_key(&name);
    if is_window_only && call.over.is_none() {
        return fail("is a window function, so it needs OVER");
    }
    Ok(())
}

/// Spark's `array(1, 2)` is DataFusion's `make_array(1, 2)`.
pub(super) fn translate(call: &mut Function, state: &SessionState) {
    if names::of_function(call) == "array" && !state.scalar_functions().contains_key("array") {
        let span = names::span(&names::parts(&call.name));
        call.name = vec![Ident::with_span(span, "make_array")].into();
    }
    // DataFusion would take a number among an aggregate's sort keys for a position.
    let FunctionArguments::List(list) = &mut call.args else { return };
    let inline = list.clauses.iter_mut().flat_map(|clause| match clause {
        FunctionArgumentClause::OrderBy(keys) => keys.as_mut_slice(),
        _ => &mut [],
    });
    for key in inline.chain(&mut call.within_group).filter(|key| matches!(key.expr, Expr::Value(_)))
    {
        key.expr = Expr::Nested(Box::new(key.expr.clone()));
    }
}

/// The parser takes a word such as `user` for a call without parentheses. With no such function, it is a column.
pub(super) fn keyword_as_column(expr: &mut Expr, state: &SessionState) {
    if let Expr::Function(call @ Function { args: FunctionArguments::None, .. }) = expr
        && !state.scalar_functions().contains_key(&names::of_function(call))
        && let [name] = names::parts(&call.name).as_slice()
    {
        *expr = Expr::Identifier(name.clone());
    }
}

pub(super) fn is_aggregate(expr: &Expr, state: &SessionState) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_none() && state.aggregate_functions().contains_key(&names::of_function(call)))
}

/// Writes `time AT TIME ZONE zone` as `timezone(zone, time)`. DataFusion would make it a cast.
pub(super) fn translate_at_time_zone(expr: &mut Expr) {
    let Expr::AtTimeZone { timestamp, time_zone } = expr else { return };
    let argument = |value: &Expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(value.clone()));
    *expr = Expr::Function(Function {
        name: vec![Ident::new("timezone")].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: vec![argument(time_zone), argument(timestamp)],
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    });
}

/// Refuses a path such as `$.a.b` where JSON functions take keys. They would find nothing, and give NULL.
pub(super) fn check_json_keys(expr: &Expr) -> Result<()> {
    const FUNCTIONS: [&str; 5] =
        ["json_get", "json_as_text", "json_contains", "json_len", "json_object_keys"];
    let key = match expr {
        Expr::BinaryOp { op: BinaryOperator::Arrow | BinaryOperator::LongArrow, right, .. } => {
            right
        }
        Expr::Function(call @ Function { args: FunctionArguments::List(list), .. }) => {
            let is_json =
                || FUNCTIONS.iter().any(|name| names::of_function(call).starts_with(name));
            match list.args.get(1) {
                Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(key))) if is_json() => key,
                _ => return Ok(()),
            }
        }
        _ => return Ok(()),
    };
    let Expr::Value(key) = key else { return Ok(()) };
    match &key.value {
        Value::SingleQuotedString(text) if text.starts_with("$.") || text.starts_with("$[") => {
            let message = "JSON functions take keys, not a path: write json_get_str(j, 'a', 'b') or j -> 'a' ->> 'b'";
            Err(error_at(key.span, message))
        }
        _ => Ok(()),
    }
}

/// Corrects what DataFusion has planned, where an expression around it needs its type before types are resolved.
///
/// That is the NULL of `sum(NULL)`, the literal of `coalesce(bytes, X'00')`, a date plus hours, and `array_agg(x)[n]`.
pub(super) fn fit_arguments(
    expr: logical_expr::Expr,
    schema: &DFSchema,
    is_constant: impl Fn(&logical_expr::Expr) -> bool,
) -> Result<logical_expr::Expr> {
    use logical_expr::Expr::{AggregateFunction, ScalarFunction, WindowFunction};
    let typed = expr.transform_up(|mut part| {
        let (name, arguments) = match &mut part {
            // This is what DataFusion makes of `array_agg(DISTINCT x)[n]`, and it ignores DISTINCT.
            AggregateFunction(call)
                if call.func.name() == "nth_value"
                    && let [_, index] = call.params.args.as_slice()
                    && (call.params.distinct || index.as_literal().is_none()) =>
            {
                let index = call.params.args.remove(1);
                call.func = array_agg_udaf();
                return Ok(Transformed::yes(array_element(part, index)));
            }
            AggregateFunction(call) => (call.func.name(), &mut call.params.args),
            WindowFunction(call) => (call.fun.name(), &mut call.params.args),
            ScalarFunction(call) => (call.func.name(), &mut call.args),
            // What reads the result must know its type before type resolution.
            logical_expr::Expr::BinaryExpr(sum)
                if matches!(sum.op, Operator::Plus | Operator::Minus) =>
            {
                let is_widened = widen_date(sum, schema);
                return Ok(Transformed::new_transformed(part, is_widened));
            }
            logical_expr::Expr::Case(case) => {
                let results = case.when_then_expr.iter_mut().map(|(_, then)| then);
                unify_binary(results.chain(&mut case.else_expr).map(AsMut::as_mut), schema);
                return Ok(Transformed::yes(part));
            }
            _ => return Ok(Transformed::no(part)),
        };
        if UNIFYING.contains(&name) {
            unify_binary(arguments.iter_mut(), schema);
        }
        // Quoted text takes the type of what stands beside it, as in `coalesce(day, '2025-01-01')`.
        let mut types = arguments.iter().filter_map(|argument| argument.get_type(schema).ok());
        if name == "coalesce"
            && let Some(to) = types.find(|it| it.is_temporal() || *it == DataType::Boolean)
        {
            let is_text =
                |it: &logical_expr::Expr| it.get_type(schema).is_ok_and(|it| it.is_string());
            for text in arguments.iter_mut().filter(|it| is_constant(it) && is_text(it)) {
                *text = cast(std::mem::take(text), to.clone());
            }
        }
        if ["sum", "avg", "bit_and", "bit_or", "bit_xor"].contains(&name)
            && let [argument] = arguments.as_mut_slice()
            && matches!(argument.get_type(schema), Ok(DataType::Null))
        {
            *argument = cast(std::mem::take(argument), DataType::Int64);
        }
        Ok(Transformed::yes(part))
    });
    typed.data()
}

/// Writes `x = ANY(list)` as `NOT (x <> ALL(list))`. DataFusion's `ANY` overlooks a NULL in the list.
pub(super) fn translate_any(expr: &mut Expr) {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let Expr::AnyOp { left, compare_op, right, .. } = expr else { return };
    let mut list = right.as_ref();
    while let Expr::Nested(inner) = list {
        list = inner;
    }
    let compare_op = match compare_op {
        _ if matches!(list, Expr::Subquery(_)) => return,
        Eq => NotEq,
        NotEq => Eq,
        Lt => GtEq,
        LtEq => Gt,
        Gt => LtEq,
        GtEq => Lt,
        _ => return,
    };
    let all = Expr::AllOp { left: left.clone(), compare_op, right: right.clone() };
    *expr = Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(all) };
}

/// DataFusion finds no common type for binary values of a fixed and of any length.
fn unify_binary<'a>(values: impl Iterator<Item = &'a mut logical_expr::Expr>, schema: &DFSchema) {
    let typed = values.filter_map(|value| Some((value.get_type(schema).ok()?, value)));
    let binary = typed.filter(|(data_type, _)| data_type.is_binary()).collect_vec();
    if !binary.iter().map(|(data_type, _)| data_type).all_equal() {
        for (_, value) in binary {
            *value = cast(std::mem::take(value), DataType::BinaryView);
        }
    }
}
