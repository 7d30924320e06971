//! Rewrites of conditions that hold in three-valued logic.
//!
//! | From | To | For |
//! | --- | --- | --- |
//! | `5 < x` | `x > 5` | Pruning |
//! | `x BETWEEN a AND b` | `x >= a AND x <= b` | Pruning |
//! | `NOT (a OR x < 5)` | `NOT a AND x >= 5` | Pushdown |
//! | `a AND true`, `a OR true` | `a`, `true` | Pushdown |
//! | `(a AND b) OR (a AND c)` | `a AND (b OR c)` | Join keys, as in TPC-H 19 |
//! | `x IN (1, 2)` | `x = 1 OR x = 2` | Speed |

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::utils::{iter_conjunction, iter_conjunction_owned};
use datafusion::logical_expr::{Between, BinaryExpr, Expr, Operator, binary_expr};
use icesql_workarounds::tree::balanced;

/// Up to this many comparisons are faster than a lookup in a set.
const MAX_SPELLED_OUT: usize = 3;

pub(super) fn normalize(expr: Expr) -> Transformed<Expr> {
    Transformed::yes(match expr {
        Expr::Not(operand) => return negate(*operand),
        Expr::Between(Between { expr, negated, low, high }) if !expr.is_volatile() => {
            let within = expr.clone().gt_eq(*low).and(expr.lt_eq(*high));
            if negated { negate(within).data } else { within }
        }
        Expr::InList(list) if is_short(&list) => {
            let equalities = list.list.into_iter().map(|item| Expr::eq(*list.expr.clone(), item));
            let any = balanced(equalities, Operator::Or).unwrap_or_default();
            if list.negated { negate(any).data } else { any }
        }
        Expr::BinaryExpr(binary) if binary.op.is_logic_operator() => return connective(binary),
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if is_comparison(op) && left.as_literal().is_some() && right.as_literal().is_none() =>
        {
            binary_expr(*right, op.swap().unwrap_or(op), *left)
        }
        _ => return Transformed::no(expr),
    })
}

/// Whether `operator` is `=`, `<>`, `<`, `<=`, `>` or `>=`.
pub(crate) fn is_comparison(operator: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq)
}

fn is_short(list: &InList) -> bool {
    (1..=MAX_SPELLED_OUT).contains(&list.list.len())
        && matches!(*list.expr, Expr::Column(_))
        && list.list.iter().all(|item| item.as_literal().is_some())
}

/// `NOT operand`. Every type has a total order, NaN included, so `NOT a < b` is `a >= b`.
fn negate(operand: Expr) -> Transformed<Expr> {
    Transformed::yes(match operand {
        Expr::Not(inner) => *inner,
        Expr::IsNull(inner) => Expr::IsNotNull(inner),
        Expr::IsNotNull(inner) => Expr::IsNull(inner),
        Expr::InList(list) => Expr::InList(InList { negated: !list.negated, ..list }),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            negate(*left).data.or(negate(*right).data)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            negate(*left).data.and(negate(*right).data)
        }
        Expr::BinaryExpr(binary) if is_comparison(binary.op) => {
            Expr::BinaryExpr(BinaryExpr { op: binary.op.negate().unwrap_or(binary.op), ..binary })
        }
        _ => return Transformed::no(Expr::Not(Box::new(operand))),
    })
}

fn connective(binary: BinaryExpr) -> Transformed<Expr> {
    let truth = |side: &Expr| match side.as_literal() {
        Some(ScalarValue::Boolean(value)) => *value,
        _ => None,
    };
    // The value that decides the result alone.
    let decisive = binary.op == Operator::Or;
    match (truth(&binary.left), truth(&binary.right)) {
        (Some(value), _) => {
            Transformed::yes(*if value == decisive { binary.left } else { binary.right })
        }
        (_, Some(value)) => {
            Transformed::yes(*if value == decisive { binary.right } else { binary.left })
        }
        _ if binary.op == Operator::Or => factor(binary),
        _ => Transformed::no(Expr::BinaryExpr(binary)),
    }
}

/// Takes the conjuncts that both sides of an OR have out of it.
fn factor(or: BinaryExpr) -> Transformed<Expr> {
    let is_common = |part: &&Expr| {
        iter_conjunction(&or.right).any(|other| other == *part) && !part.is_volatile()
    };
    let common: Vec<_> = iter_conjunction(&or.left).filter(is_common).cloned().collect();
    if common.is_empty() {
        return Transformed::no(Expr::BinaryExpr(or));
    }
    let rest = |side: Expr| {
        balanced(iter_conjunction_owned(side).filter(|part| !common.contains(part)), Operator::And)
    };
    // `a OR (a AND b)` is `a`.
    let either = rest(*or.left).zip(rest(*or.right)).map(|(left, right)| left.or(right));
    Transformed::yes(balanced(common.into_iter().chain(either), Operator::And).unwrap_or_default())
}
