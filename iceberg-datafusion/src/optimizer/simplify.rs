//! DataFusion's simplifier, kept from the rewrites that change which rows a condition selects.
//!
//! - It combines two `IN` lists of one column as sets, which ignores NULL. `x NOT IN (1, 2) OR x NOT IN (3, 4)`
//!   becomes true, so that a DELETE would lose the rows where `x` is NULL.
//! - It tells -0.0 from 0.0 in constants and `IN` lists, though the two compare as equal.
//! - It drops a cast from a comparison even if the cast rounds, shifts a time between zones, or may give NULL.
//! - It takes `x % 1` for 0 with decimals too, and minus for a bitwise NOT.
//! - It turns a regular expression into LIKE without regard to backslashes or NULL.
//! - It turns a CASE into AND and OR, and so evaluates branches that were not chosen.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Volatility,
    create_udf, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::casts::changes_values;
use super::logical::{map_named, mentions};

/// The simplifier works inside an alias, but matches no pattern across one.
const FENCE: &str = "$fence";
/// It simplifies to the operator `~`.
const REGEXP_LIKE: &str = "regexp_like";

/// Wraps the rule `simplify_expressions`.
#[derive(Debug)]
pub(super) struct Guarded(pub(super) Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        rewrite_expressions(plan, before)?
            .transform_data(|plan| self.0.rewrite(plan, config))?
            .transform_data(|plan| rewrite_expressions(plan, after))
    }
}

/// Runs `simplify` on one expression, with the same guard.
pub(crate) fn guarded(
    expr: Expr,
    schema: &DFSchema,
    simplify: impl FnOnce(Expr) -> Result<Expr>,
) -> Result<Expr> {
    let fenced = expr.transform_up(|part| before(part, schema)).data()?;
    simplify(fenced)?.transform_up(|part| after(part, schema)).data()
}

fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    // Saving a name prints the expression, which few plans need.
    if !mentions(&plan, may_concern)? {
        return Ok(Transformed::no(plan));
    }
    let schema = merge_schema(&plan.inputs());
    map_named(plan, |expr| expr.transform_up(|part| rewrite(part, &schema)))
}

fn may_concern(expr: &Expr) -> bool {
    use Operator::{Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Multiply, NotEq, Plus};
    match expr {
        Expr::Alias(alias) => alias.name == FENCE,
        Expr::BinaryExpr(BinaryExpr { op, .. }) => {
            !matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | Plus | Minus | Multiply | Divide)
        }
        Expr::Case(_) => true,
        Expr::ScalarFunction(call) => [REGEXP_LIKE, FENCE].contains(&call.name()),
        Expr::Negative(operand) if is_bitwise(operand) => true,
        Expr::Cast(_) | Expr::TryCast(_) if expr.any_column_refs() => true,
        _ => zero(expr).is_some(),
    }
}

fn before(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let fence_cast = |operand: Expr| {
        let must_stay = match &operand {
            Expr::Cast(Cast { expr, field }) if expr.any_column_refs() => {
                !expr.get_type(schema).is_ok_and(|from| !changes_values(&from, field.data_type()))
            }
            Expr::TryCast(cast) => cast.expr.any_column_refs(),
            _ => false,
        };
        Ok(if must_stay {
            Transformed::yes(operand.alias(FENCE))
        } else {
            Transformed::no(operand)
        })
    };
    match expr {
        Expr::Alias(_) => Ok(Transformed::no(expr)),
        _ => (expr.map_children(fence_cast)?)
            .transform_data(|expr| Ok(fence_operands(expr, schema)))?
            .transform_data(|expr| keep_case(expr, schema))?
            .transform_data(fence_lists),
    }
}

fn fence(operand: &mut Expr) {
    let inner = std::mem::take(operand);
    // An alias would be folded away with a constant, but a volatile function is not.
    *operand = match inner.get_type(&DFSchema::empty()) {
        Ok(ty) if !inner.any_column_refs() => {
            let same = Arc::new(|arguments: &[ColumnarValue]| Ok(arguments[0].clone()));
            create_udf(FENCE, vec![ty.clone()], ty, Volatility::Volatile, same).call(vec![inner])
        }
        _ => inner.alias(FENCE),
    };
}

/// Hides the operands that would make a rule match which does not hold for them.
fn fence_operands(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    use Operator::{Modulo, RegexIMatch, RegexMatch, RegexNotIMatch, RegexNotMatch};
    let is_tricky = |pattern: &Expr| {
        let pattern = constant(pattern);
        let text = pattern.as_ref().and_then(ScalarValue::try_as_str).flatten();
        text.is_some_and(|text| text == ".*" || text.contains('\\'))
    };
    // Constants are folded before any rule sees them.
    if !may_concern(&expr) || !expr.any_column_refs() && !expr.contains_outer() {
        return Transformed::no(expr);
    }
    let is_bitwise = is_bitwise(&expr);
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) if is_bitwise => {
            if matches!(**left, Expr::BinaryExpr(_) | Expr::Negative(_)) {
                fence(left);
            }
            fence(right);
        }
        Expr::Negative(operand) if self::is_bitwise(operand) => fence(operand),
        Expr::BinaryExpr(BinaryExpr { left, op: Modulo, right })
            if !left.get_type(schema).is_ok_and(|ty| ty.is_integer()) =>
        {
            fence(right)
        }
        Expr::BinaryExpr(BinaryExpr {
            op: RegexMatch | RegexNotMatch | RegexIMatch | RegexNotIMatch,
            right,
            ..
        }) if is_tricky(right) => fence(right),
        Expr::ScalarFunction(call)
            if call.name() == REGEXP_LIKE && call.args.get(1).is_some_and(is_tricky) =>
        {
            fence(&mut call.args[1]);
        }
        _ => return Transformed::no(expr),
    }
    Transformed::yes(expr)
}

fn is_bitwise(expr: &Expr) -> bool {
    use Operator::{BitwiseAnd, BitwiseOr, BitwiseXor};
    matches!(expr, Expr::BinaryExpr(BinaryExpr { op: BitwiseAnd | BitwiseOr | BitwiseXor, .. }))
}

/// Writes `CASE WHEN` as `CASE true WHEN`, which is left as it is, if a branch could fail.
fn keep_case(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let can_fail = |part: &Expr| {
        Ok(matches!(part, Expr::Cast(_) | Expr::ScalarFunction(_)) && part.any_column_refs()
            || matches!(part, Expr::BinaryExpr(binary) if binary.op.is_numerical_operators()))
    };
    let is_at_risk = matches!(&expr, Expr::Case(case) if case.expr.is_none())
        && expr.get_type(schema).is_ok_and(|ty| ty == DataType::Boolean)
        && expr.exists(can_fail)?;
    if is_at_risk && let Expr::Case(case) = &mut expr {
        case.expr = Some(Box::new(lit(true)));
    }
    Ok(Transformed::new_transformed(expr, is_at_risk))
}

fn fence_lists(mut expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &mut expr
        && may_be_combined(left, *op, right)?
    {
        fence(right);
        return Ok(Transformed::yes(expr));
    }
    settle_zeros(expr)
}

fn after(expr: Expr, _: &DFSchema) -> Result<Transformed<Expr>> {
    match expr {
        Expr::Alias(alias) if alias.name == FENCE => Ok(Transformed::yes(*alias.expr)),
        Expr::ScalarFunction(mut call) if call.name() == FENCE => {
            Ok(Transformed::yes(call.args.swap_remove(0)))
        }
        _ => settle_zeros(expr),
    }
}

/// Whether both sides may simplify to lists of one column that would then be intersected or subtracted.
fn may_be_combined(left: &Expr, op: Operator, right: &Expr) -> Result<bool> {
    if !matches!(op, Operator::And | Operator::Or) {
        return Ok(false);
    }
    let mut values = HashMap::<&Column, usize>::new();
    right.apply(|part| {
        if let Some((operand, count)) = listing(part) {
            for column in operand.column_refs() {
                *values.entry(column).or_default() += count;
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    values.retain(|_, count| *count > 1);
    let is_listed = |(operand, _): (&Expr, usize)| {
        operand.column_refs().iter().any(|column| values.contains_key(column))
    };
    // Lists under OR are only united, unless one is negated.
    let negates = |side: &Expr| side.exists(|part| Ok(may_negate(part)));
    Ok(!values.is_empty()
        && left.exists(|part| Ok(listing(part).is_some_and(is_listed)))?
        && (op == Operator::And || negates(right)? || negates(left)?))
}

/// What a test compares with values, and how far that goes toward a list, which takes two equalities.
fn listing(expr: &Expr) -> Option<(&Expr, usize)> {
    match expr {
        Expr::InList(list) => Some((&list.expr, 2)),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::NotEq, right }) => {
            match (left.any_column_refs(), right.any_column_refs()) {
                (true, false) => Some((left, 1)),
                (false, true) => Some((right, 1)),
                _ => None,
            }
        }
        _ => None,
    }
}

/// `a = false` and some forms of CASE simplify to `NOT a`.
fn may_negate(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Not(_)
            | Expr::InList(InList { negated: true, .. })
            | Expr::Literal(ScalarValue::Boolean(_), _)
    )
}

/// Gives a comparison the positive zero, and a list both.
fn settle_zeros(mut expr: Expr) -> Result<Transformed<Expr>> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let mut changed = false;
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            for side in [left, right] {
                let Some(found) = zero(side) else { continue };
                let positive = ScalarValue::new_zero(&found.data_type())?;
                if found != positive {
                    (**side, changed) = (lit(positive), true);
                }
            }
        }
        Expr::InList(InList { list, .. }) => {
            let zeros: Vec<_> = list.iter().filter_map(zero).collect();
            if let Some(twin) = zeros.first().map(ScalarValue::arithmetic_negate).transpose()?
                && !zeros.contains(&twin)
            {
                list.push(lit(twin));
                changed = true;
            }
        }
        _ => {}
    }
    Ok(Transformed::new_transformed(expr, changed))
}

/// The value of a constant, if it is a floating-point zero.
fn zero(expr: &Expr) -> Option<ScalarValue> {
    let may_be_float = match expr {
        Expr::Literal(value, _) => {
            matches!(value, ScalarValue::Float32(_) | ScalarValue::Float64(_))
        }
        Expr::Cast(cast) => cast.field.data_type().is_floating(),
        _ => matches!(expr, Expr::Negative(_)),
    };
    let is_zero = |value: &ScalarValue| {
        matches!(value, ScalarValue::Float32(Some(0.0)) | ScalarValue::Float64(Some(0.0)))
    };
    may_be_float.then(|| constant(expr))?.filter(is_zero)
}

fn constant(expr: &Expr) -> Option<ScalarValue> {
    match expr {
        Expr::Literal(value, _) => Some(value.clone()),
        Expr::Cast(Cast { expr, field }) => constant(expr)?.cast_to(field.data_type()).ok(),
        Expr::Negative(expr) => constant(expr)?.arithmetic_negate().ok(),
        _ => None,
    }
}
