//! A NULL inside a list or a struct is above every value, as in PostgreSQL.
//!
//! In Arrow it goes where NULLS FIRST or NULLS LAST puts an outer one, and to `<` it is the lowest. So
//! `ORDER BY l NULLS FIRST` becomes `ORDER BY l IS NULL DESC, l`, and `a < b` becomes `canonical_compare(a, b) < 0`.

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, SortExpr, lit};
use icesql_functions::comparison::Choice;

use crate::type_resolution::type_of;

pub(super) fn rewrite(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    use Operator::{Gt, GtEq, Lt, LtEq};
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Lt | LtEq | Gt | GtEq, right }) => {
            let common = comparison_coercion(&type_of(left, schema), &type_of(right, schema));
            let Some(common) = common.filter(|common| common.is_nested()) else { return Ok(false) };
            let first = std::mem::take(left.as_mut()).cast_to(&common, schema)?;
            let second = std::mem::replace(right.as_mut(), lit(0_i8));
            **left = Choice::Sign.function().call(vec![first, second]);
            true
        }
        Expr::Between(between) if type_of(&between.expr, schema).is_nested() => {
            let value = between.expr.as_ref();
            let mut tests = [
                value.clone().gt_eq(*between.low.clone()),
                value.clone().lt_eq(*between.high.clone()),
            ];
            tests.iter_mut().try_for_each(|test| rewrite(test, schema).map(drop))?;
            let [above, below] = tests;
            *expr = if between.negated { !above.and(below) } else { above.and(below) };
            true
        }
        // With DISTINCT, only the arguments may be keys.
        Expr::AggregateFunction(call) if !call.params.distinct => {
            split_keys(&mut call.params.order_by, schema)
        }
        Expr::WindowFunction(call) => split_keys(&mut call.params.order_by, schema),
        _ => false,
    })
}

/// Gives the outer NULLs of a nested value a sort key of their own, unless they are the highest.
pub(super) fn split_keys(keys: &mut Vec<SortExpr>, schema: &DFSchema) -> bool {
    let count = keys.len();
    for mut key in std::mem::take(keys) {
        if key.asc == key.nulls_first && type_of(&key.expr, schema).is_nested() {
            keys.push(key.expr.clone().is_null().sort(!key.nulls_first, false));
            key.nulls_first = !key.asc;
        }
        keys.push(key);
    }
    keys.len() > count
}
