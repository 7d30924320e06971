//! Resolves a plan's types, where DataFusion would do so in a way that loses digits, range or pruning.
//!
//! | Mix | DataFusion | Here |
//! | --- | --- | --- |
//! | decimal and float | decimal(30, 15), which fails on NaN and on 1e20 | float |
//! | timestamp and text or date | nanoseconds, which end in 2262 | the timestamp's type |
//! | timestamp and `now()` | nanoseconds | `now()` is in microseconds |
//! | decimal and text | the text is rounded to the decimal's places | a literal keeps its digits, and other text is a float |
//! | UUID and text | an error | the text is read as a UUID |
//! | an instant and a local time, a date or text | in UTC | in the session's zone |
//!
//! DataFusion also takes a CASE or UNION to have the type of its first branch until its analyzer has
//! run. Those are resolved here too, so that the types of a plan are final. `zone` is the session's time zone.
//!
//! On the way, the modules below replace the operations that DataFusion gets wrong.

mod calls;
mod casts;
mod checked;
mod common_types;
mod groupings;
mod lambdas;
mod numbers;
mod recursion;
mod rule;
mod structs;
mod times;
mod uuids;
mod zones;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Operator, Statement, Subquery, TryCast, cast, lit,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

pub(crate) use self::checked::is_checked;
pub use self::common_types::unify;
use self::common_types::{
    decimals_to_doubles, float_literal, resolve_union, text_to_numbers, unify_with_subquery,
    widen_floats,
};
pub use self::numbers::is_unsigned_count;
pub(crate) use self::rule::TypeResolution;
pub use self::rule::set_resolved;
pub use self::times::{series_bounds, widen_date};
pub use self::uuids::AS_UUID;
pub use self::zones::unlabelled;
use icesql_workarounds::tree::{map_named, mentions};

/// Functions whose arguments must all have one type.
pub const UNIFYING: [&str; 5] = ["coalesce", "greatest", "least", "make_array", "nullif"];

/// Functions that would round their result to the scale of a decimal argument.
const INEXACT: [&str; 2] = ["log", "power"];

/// The functions that type resolution may put into a plan.
pub fn functions() -> impl Iterator<Item = datafusion::logical_expr::ScalarUDF> {
    [casts::function(), checked::function(), times::LENGTH.clone(), uuids::AS_UUID.clone()]
        .into_iter()
        .chain(numbers::functions())
}

/// Resolves the types in the plan of a query in our own SQL.
pub fn resolve_query(zone: &str, plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|plan| {
        if !mentions(&plan, |expr| matches!(expr, Expr::Cast(_) | Expr::TryCast(_)))? {
            return Ok(Transformed::no(plan));
        }
        let schema = merge_schema(&plan.inputs());
        map_named(plan, |expr| {
            expr.transform_up(|expr| Ok(casts::count_seconds(zone, expr, &schema)))
        })
    });
    resolve_plan(zone, plan.data()?)
}

/// Resolves the types in the plan of a whole statement, whose columns are shown or stored.
pub fn resolve_statement(zone: &str, plan: LogicalPlan) -> Result<LogicalPlan> {
    uuids::mark_results(resolve_query(zone, plan)?)
}

fn resolve_plan(zone: &str, plan: LogicalPlan) -> Result<LogicalPlan> {
    // Once a type has changed, the schemas above it are out of date.
    let Transformed { data: plan, transformed: mut stale, .. } = recursion::retype(zone, plan)?;
    let resolved = plan.transform_up_with_subqueries(|mut plan| {
        if let LogicalPlan::Statement(Statement::Prepare(prepare)) = &mut plan {
            zones::label_parameters(zone, &mut prepare.fields);
        }
        if let LogicalPlan::Join(join) = &mut plan
            && let LogicalPlan::Subquery(lateral) = Arc::make_mut(&mut join.right)
        {
            stale |= refresh_outer_types(zone, lateral, join.left.schema())?;
        }
        let schema = merge_schema(&plan.inputs());
        if let LogicalPlan::Join(join) = &mut plan {
            for (left, right) in &mut join.on {
                stale |= unify(zone, vec![left, right], &schema)?;
            }
        }
        if let LogicalPlan::Sort(sort) = &mut plan {
            sort.expr
                .iter_mut()
                .for_each(|key| icesql_functions::json::make_sortable(&mut key.expr, &schema));
        }
        let resolved =
            map_named(plan, |expr| expr.transform_up(|expr| resolve_node(zone, expr, &schema)))?;
        stale |= resolved.transformed;
        let plan = match resolved.data {
            LogicalPlan::Union(union) => {
                stale = true;
                resolve_union(zone, union)?
            }
            LogicalPlan::Aggregate(aggregate) if stale => {
                groupings::match_keys(aggregate)?.recompute_schema()?
            }
            plan if stale => plan.recompute_schema()?,
            plan => plan,
        };
        let rewritten = numbers::rewrite_node(plan)?;
        stale |= rewritten.transformed;
        Ok(Transformed::yes(rewritten.data))
    });
    resolved.data()
}

/// Resolves an expression over `schema`, and the subqueries in it.
pub fn resolve_expr(zone: &str, expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let resolved = expr.transform_up(|mut expr| {
        if let Some(subquery) = subquery_of(&mut expr) {
            subquery.subquery = Arc::new(resolve_query(zone, subquery.subquery.as_ref().clone())?);
        }
        casts::count_seconds(zone, expr, schema)
            .transform_data(|expr| resolve_node(zone, expr, schema))
    });
    resolved.data()
}

/// The subquery that an expression is, or tests.
pub fn subquery_of(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        Expr::Exists(exists) => Some(&mut exists.subquery),
        _ => None,
    }
}

fn resolve_node(zone: &str, expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    resolve_types(zone, expr, schema)?.transform_data(|expr| numbers::rewrite_expr(expr, schema))
}

fn resolve_types(zone: &str, mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if zones::replace_cast(zone, &mut expr, schema)? || times::replace_sum(zone, &mut expr, schema)?
    {
        return Ok(Transformed::yes(expr));
    }
    let mut changed =
        calls::replace(zone, &mut expr, schema)? | lambdas::expose_columns(zone, &mut expr);
    if let Expr::WindowFunction(call) = &mut expr {
        changed |= calls::window(zone, call, schema)?;
    }
    let mut resolved = resolve_operands(zone, expr, schema)?;
    resolved.transformed |= zones::coerce_operands(zone, &mut resolved.data, schema)? || changed;
    Ok(resolved)
}

fn resolve_operands(zone: &str, mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if checked::replace(&mut expr, schema)? {
        return Ok(Transformed::yes(expr));
    }
    let is_refreshed = subquery_of(&mut expr)
        .map_or(Ok(false), |inner| refresh_outer_types(zone, inner, schema))?;
    let changed = match &mut expr {
        Expr::BinaryExpr(binary) => {
            let operands = vec![binary.left.as_mut(), binary.right.as_mut()];
            match binary.op {
                Operator::Eq
                | Operator::NotEq
                | Operator::Lt
                | Operator::LtEq
                | Operator::Gt
                | Operator::GtEq
                | Operator::IsDistinctFrom
                | Operator::IsNotDistinctFrom => compare(zone, operands, schema)?,
                op if op.is_numerical_operators()
                    && operands.iter().any(|e| type_of(e, schema).is_floating()) =>
                {
                    decimals_to_doubles(operands, schema)
                }
                Operator::Plus | Operator::Minus => times::arithmetic(zone, binary, schema)?,
                _ => false,
            }
        }
        Expr::Between(between) => {
            compare(zone, vec![&mut between.expr, &mut between.low, &mut between.high], schema)?
        }
        Expr::InList(list) => {
            compare(zone, [list.expr.as_mut()].into_iter().chain(&mut list.list).collect(), schema)?
        }
        Expr::ScalarFunction(call) if call.name() == "now" => {
            let DataType::Timestamp(_, own) = type_of(&expr, schema) else {
                return Ok(Transformed::no(expr));
            };
            return Ok(Transformed::yes(cast(
                expr,
                DataType::Timestamp(TimeUnit::Microsecond, own),
            )));
        }
        Expr::ScalarFunction(call) if UNIFYING.contains(&call.name()) => {
            let is_list = call.name() == "make_array";
            let mut arguments: Vec<_> = call.args.iter_mut().collect();
            (!is_list && text_to_numbers(&mut arguments, schema)) | unify(zone, arguments, schema)?
        }
        Expr::ScalarFunction(call) if INEXACT.contains(&call.name()) => {
            decimals_to_doubles(call.args.iter_mut().collect(), schema)
                | widen_floats(&mut call.args, schema)
        }
        Expr::InSubquery(InSubquery { expr, subquery, .. })
        | Expr::SetComparison(SetComparison { expr, subquery, .. }) => {
            unify_with_subquery(zone, expr, subquery, schema)?
        }
        Expr::Case(case) => {
            let (whens, mut results): (Vec<_>, Vec<_>) = case
                .when_then_expr
                .iter_mut()
                .map(|(when, then)| (when.as_mut(), then.as_mut()))
                .unzip();
            results.extend(case.else_expr.as_deref_mut());
            let types: Vec<_> = results.iter().map(|result| type_of(result, schema)).collect();
            structs::check_same_fields(&types)?;
            unify(zone, results, schema)?;
            if let Some(operand) = &mut case.expr {
                let mut compared: Vec<_> = [operand.as_mut()].into_iter().chain(whens).collect();
                text_to_numbers(&mut compared, schema);
                unify(zone, compared, schema)?;
            }
            zones::coerce_operands(zone, &mut expr, schema)?;
            // If the branches do not fit together, the analyzer will say so.
            let coerced = expr.clone().rewrite(&mut TypeCoercionRewriter::new(schema)).data();
            return Ok(Transformed::yes(coerced.unwrap_or(expr)));
        }
        Expr::ScalarFunction(call) if call.name() == "round" => {
            call.args.get_mut(1).is_some_and(plain_digits)
        }
        Expr::Cast(cast) => {
            let is_prepared =
                casts::prepare(zone, &mut cast.expr, cast.field.data_type(), false, schema)?;
            match casts::as_opaque_udf(cast, schema)? {
                Some(call) => return Ok(Transformed::yes(call)),
                None => is_prepared,
            }
        }
        Expr::TryCast(TryCast { expr, field }) => {
            casts::prepare(zone, expr, field.data_type(), true, schema).unwrap_or_else(|_| {
                **expr = lit(ScalarValue::Null);
                true
            })
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed || is_refreshed))
}

/// A reference to the outer row holds the type that its column had before it was resolved. Tells whether any did.
fn refresh_outer_types(zone: &str, subquery: &mut Subquery, outer: &DFSchema) -> Result<bool> {
    let refreshed = |expr: &Expr| {
        let Expr::OuterReferenceColumn(old, column) = expr else { return None };
        let (_, field) = outer.qualified_field_from_column(column).ok()?;
        (field.data_type() != old.data_type())
            .then(|| Expr::OuterReferenceColumn(Arc::clone(field), column.clone()))
    };
    if !subquery.outer_ref_columns.iter().any(|expr| refreshed(expr).is_some()) {
        return Ok(false);
    }
    let refresh = |part: Expr| Ok(refreshed(&part).map_or(Transformed::no(part), Transformed::yes));
    let plan = subquery.subquery.as_ref().clone().transform_up_with_subqueries(|node| {
        node.map_expressions(|expr| expr.transform_up(refresh))?
            .map_data(LogicalPlan::recompute_schema)
    });
    subquery.subquery = Arc::new(resolve_plan(zone, plan.data()?)?);
    for reference in &mut subquery.outer_ref_columns {
        *reference = refreshed(reference).unwrap_or_else(|| reference.clone());
    }
    Ok(true)
}

/// An expression whose type cannot be told yet, such as a placeholder, counts as NULL.
fn type_of(expr: &Expr, schema: &DFSchema) -> DataType {
    expr.get_type(schema).unwrap_or(DataType::Null)
}

fn compare(zone: &str, mut operands: Vec<&mut Expr>, schema: &DFSchema) -> Result<bool> {
    let has_read_text = text_to_numbers(&mut operands, schema);
    Ok(times::compare_lengths(&mut operands, schema)
        || unify(zone, operands, schema)?
        || has_read_text)
}

/// Makes a constant count of digits the literal that `round` needs to tell the scale of its result. It would
/// otherwise promise one scale, and give another once the constant has been folded.
fn plain_digits(digits: &mut Expr) -> bool {
    let simplifier = ExprSimplifier::new(SimplifyContext::default());
    let coerced = simplifier.coerce(cast(digits.clone(), DataType::Int32), &DFSchema::empty());
    let folded = coerced.and_then(|digits| simplifier.simplify(digits));
    folded
        .ok()
        .filter(|folded| folded.as_literal().is_some())
        .map(|folded| *digits = folded)
        .is_some()
}
