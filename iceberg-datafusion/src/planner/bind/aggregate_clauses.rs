//! `DISTINCT`, `ORDER BY`, `FILTER` and `OVER`, which a call of the library hands down to the aggregates in its body.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, Function, FunctionArgumentClause, FunctionArguments, OrderByExpr,
    WindowType,
};
use icesql_functions::{kernels, library};

use super::calls;
use crate::names;

/// Whether the function of this name is an aggregate or a window function.
pub(super) fn takes_them(name: &str, state: &SessionState) -> bool {
    state.aggregate_functions().contains_key(name)
        || state.window_functions().contains_key(name)
        || name.strip_prefix(kernels::PREFIX).and_then(kernels::aggregate).is_some()
        || library::is_aggregate(name)
}

/// The keys that order the call's rows or its window.
pub(super) fn sort_keys(call: &mut Function) -> Vec<&mut OrderByExpr> {
    parts(call).0
}

/// The expressions in the call's clauses, but for the bounds of a frame.
pub(super) fn operands(call: &mut Function) -> Vec<&mut Expr> {
    let (keys, others) = parts(call);
    keys.into_iter().map(|key| &mut key.expr).chain(others).collect()
}

fn parts(call: &mut Function) -> (Vec<&mut OrderByExpr>, Vec<&mut Expr>) {
    let (mut keys, mut others) =
        (Vec::from_iter(&mut call.within_group), Vec::from_iter(call.filter.as_deref_mut()));
    if let FunctionArguments::List(list) = &mut call.args {
        for clause in &mut list.clauses {
            if let FunctionArgumentClause::OrderBy(inline) = clause {
                keys.extend(inline);
            }
        }
    }
    if let Some(WindowType::WindowSpec(window)) = &mut call.over {
        keys.extend(&mut window.order_by);
        others.extend(window.partition_by.iter_mut());
    }
    (keys, others)
}

pub(super) fn hand_down(call: &Function, body: &mut Expr, state: &SessionState) -> Result<()> {
    let mut is_taken = false;
    let _ = ast::visit_expressions_mut(body, |part| {
        if let Expr::Function(inner) = part
            && takes_them(&names::of_function(inner), state)
        {
            add_clauses(call, inner);
            is_taken = true;
        }
        ControlFlow::<()>::Continue(())
    });
    if is_taken { Ok(()) } else { calls::refuse_clauses(call) }
}

fn add_clauses(call: &Function, inner: &mut Function) {
    inner.over.clone_from(&call.over);
    inner.within_group.clone_from(&call.within_group);
    inner.null_treatment = call.null_treatment.or(inner.null_treatment);
    inner.filter = match (inner.filter.take(), call.filter.clone()) {
        // The call's own condition comes first, as it may guard the other.
        (Some(right), Some(left)) => {
            Some(Box::new(Expr::BinaryOp { left, op: BinaryOperator::And, right }))
        }
        (own, other) => own.or(other),
    };
    let (FunctionArguments::List(outer), FunctionArguments::List(list)) =
        (&call.args, &mut inner.args)
    else {
        return;
    };
    list.duplicate_treatment = list.duplicate_treatment.or(outer.duplicate_treatment);
    for clause in &outer.clauses {
        match (clause, list.clauses.first_mut()) {
            (
                FunctionArgumentClause::OrderBy(more),
                Some(FunctionArgumentClause::OrderBy(keys)),
            ) => keys.extend_from_slice(more),
            _ => list.clauses.push(clause.clone()),
        }
    }
}
