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
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, Ident, Spanned, Value,
};
use icesql_functions::Dialect;
use icesql_functions::library::Library;
use icesql_rules::type_resolution::{UNIFYING, widen_date};
use itertools::Itertools;

use super::{aggregate_clauses, json, refuse};
use crate::error::error_at;
use crate::names;
use crate::planner::Sources;
use crate::provider::transforms;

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
    if state.scalar_functions().contains_key(&name) {
        refuse_clauses(call)?;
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

/// Gives `[catalog.]system.bucket` and its family the name that they are known by.
pub(super) fn resolve_transform(call: &mut Function, sources: &Sources) -> Result<()> {
    let parts = names::parts(&call.name);
    let (catalog, [system, function]) = match parts.as_slice() {
        [system, function] => (None, [system, function]),
        [catalog, system, function] => (Some(catalog), [system, function]),
        _ => return Ok(()),
    };
    let name =
        [system, function].map(|part| Ident::with_span(part.span, part.value.to_lowercase()));
    if transforms::function(&format!("{}.{}", name[0], name[1])).is_some() {
        catalog.map(|name| sources.require_catalog(name)).transpose()?;
        refuse_clauses(call)?;
        call.name = name.to_vec().into();
    }
    Ok(())
}

/// Fails if the call has a clause that only an aggregate or a window function takes.
pub(super) fn refuse_clauses(call: &Function) -> Result<()> {
    let has_inner = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    if has_inner
        || call.over.is_some()
        || call.filter.is_some()
        || call.null_treatment.is_some()
        || !call.within_group.is_empty()
    {
        let message = format!(
            "{} is not an aggregate or window function, so it takes no DISTINCT, ORDER BY, FILTER or OVER",
            call.name
        );
        return Err(error_at(names::span(&names::parts(&call.name)), message));
    }
    Ok(())
}

/// The arguments of a call, unless one has a name or is `*`.
pub(super) fn arguments(call: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &call.args else {
        return (call.args == FunctionArguments::None).then(Vec::new);
    };
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    plain.collect()
}

pub(super) fn arguments_mut(call: &mut Function) -> Option<Vec<&mut Expr>> {
    let list = match &mut call.args {
        FunctionArguments::List(list) => list,
        other => return (*other == FunctionArguments::None).then(Vec::new),
    };
    let plain = list.args.iter_mut().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    plain.collect()
}

pub(super) fn set_arguments(call: &mut Function, values: Vec<Expr>) {
    if let FunctionArguments::List(list) = &mut call.args {
        list.args = values
            .into_iter()
            .map(|value| FunctionArg::Unnamed(FunctionArgExpr::Expr(value)))
            .collect();
    }
}

/// `name(values)`.
pub(super) fn call(name: &str, values: impl IntoIterator<Item = Expr>) -> Expr {
    let list =
        FunctionArgumentList { duplicate_treatment: None, args: Vec::new(), clauses: Vec::new() };
    let mut call = Function {
        name: name.split('.').map(Ident::new).collect_vec().into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    };
    set_arguments(&mut call, values.into_iter().collect());
    Expr::Function(call)
}

pub(super) fn has_over(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_some())
}

/// Whether the session has a function of this name, beside the library's.
pub(super) fn is_registered(name: &str, state: &SessionState) -> bool {
    state.scalar_functions().contains_key(name)
        || state.aggregate_functions().contains_key(name)
        || state.window_functions().contains_key(name)
}

/// DataFusion would take a number among an aggregate's sort keys for a position.
pub(super) fn protect_sort_keys(call: &mut Function) {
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
        && Library::of(Dialect::Icesql).overloads(&names::of_function(call)).is_empty()
        && let [name] = names::parts(&call.name).as_slice()
    {
        *expr = Expr::Identifier(name.clone());
    }
}

pub(super) fn is_aggregate(expr: &Expr, state: &SessionState) -> bool {
    matches!(expr, Expr::Function(call) if call.over.is_none() && aggregate_clauses::takes_them(&names::of_function(call), state))
}

/// Whether `expr` is a text such as `'$.a.b'`.
pub(super) fn is_json_path(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(key) if matches!(&key.value, Value::SingleQuotedString(text) if text.starts_with("$.") || text.starts_with("$[")))
}

/// Refuses a path where JSON functions take keys. They would find nothing, and give NULL.
pub(super) fn check_json_keys(expr: &Expr) -> Result<()> {
    const FUNCTIONS: [&str; 5] =
        ["json_get", "json_as_text", "json_contains", "json_len", "json_object_keys"];
    let Expr::Function(call) = expr else { return Ok(()) };
    match arguments(call).as_deref() {
        Some([_, key, ..])
            if is_json_path(key)
                && FUNCTIONS.iter().any(|name| names::of_function(call).starts_with(name)) =>
        {
            let message = format!(
                "{} takes keys, not a path: write json_get_str(j, 'a', 'b') or j ->> '$.a.b'",
                call.name
            );
            Err(error_at(Spanned::span(*key), message))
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
) -> Result<logical_expr::Expr> {
    use logical_expr::Expr::{AggregateFunction, ScalarFunction, WindowFunction};
    let typed = expr.transform_up(|mut part| {
        json::read_values(&mut part, schema)?;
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
            _ => return Ok(Transformed::yes(part)),
        };
        if UNIFYING.contains(&name) {
            unify_binary(arguments.iter_mut(), schema);
        }
        // A file's field that is always null has no type.
        if name.starts_with("json_")
            && let Some(json) =
                arguments.first_mut().filter(|it| matches!(it.get_type(schema), Ok(DataType::Null)))
        {
            *json = cast(std::mem::take(json), DataType::Utf8);
        }
        // Quoted text takes the type of what stands beside it, as in `coalesce(day, '2025-01-01')`.
        let mut types = arguments.iter().filter_map(|argument| argument.get_type(schema).ok());
        if name == "coalesce"
            && let Some(to) = types.find(|it| it.is_temporal() || *it == DataType::Boolean)
        {
            let is_text =
                |it: &logical_expr::Expr| it.get_type(schema).is_ok_and(|it| it.is_string());
            for text in arguments.iter_mut().filter(|it| it.as_literal().is_some() && is_text(it)) {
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
