//! Pushdown into a tree of inner joins, which is rebuilt so that it has no needless cross join.
//!
//! `FROM a, b, c WHERE a.x = c.x AND b.y = c.y` joins `a`, `c` and then `b`. The order by cost is chosen
//! later, in the physical plan.

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator, Projection, binary_expr};

use super::joins::{as_key, narrow_outer_join, set_condition};
use super::{conjuncts, filtered, implied, is_pinned, push, reads_only};

pub(super) fn can_flatten(join: &Join) -> bool {
    join.join_type == JoinType::Inner
        && !join.filter.iter().any(is_pinned)
        && !join.on.iter().any(|(left, right)| is_pinned(left) || is_pinned(right))
        // The right side of LATERAL reads the left.
        && !matches!(*join.right, LogicalPlan::Subquery(_))
        && !matches!(&*join.right, LogicalPlan::SubqueryAlias(alias) if matches!(*alias.input, LogicalPlan::Subquery(_)))
}

pub(super) fn push_into(join: Join, mut predicates: Vec<Expr>) -> Result<LogicalPlan> {
    let schema = Arc::clone(&join.schema);
    let mut inputs = Vec::new();
    flatten(LogicalPlan::Join(join), &mut inputs, &mut predicates);

    let equalities: Vec<_> = predicates.iter().filter_map(implied::equal_columns).collect();
    let derived = predicates.iter().flat_map(|test| implied::through_equalities(test, &equalities));
    predicates.extend(derived.collect::<Vec<_>>());

    let mut own = Vec::new();
    for input in &inputs {
        let is_own = |predicate: &mut Expr| reads_only(predicate, input.schema());
        own.push(predicates.extract_if(.., is_own).collect::<Vec<_>>());
    }
    let mut pushed = Vec::new();
    for (input, mut own) in inputs.into_iter().zip(own) {
        own.extend(
            predicates.iter().filter_map(|shared| implied::restricted_to(shared, input.schema())),
        );
        pushed.push(push(input, own)?);
    }

    let joined = assemble(pushed, predicates)?;
    if joined.schema().iter().map(Expr::from).eq(schema.iter().map(Expr::from)) {
        return Ok(joined);
    }
    let columns = schema.iter().map(Expr::from).collect();
    Projection::try_new(columns, Arc::new(joined)).map(LogicalPlan::Projection)
}

/// Adds the inputs of a tree of inner joins, and puts its conditions before those of the joins above it.
fn flatten(plan: LogicalPlan, inputs: &mut Vec<LogicalPlan>, predicates: &mut Vec<Expr>) {
    let LogicalPlan::Join(mut join) = plan else { return inputs.push(plan) };
    narrow_outer_join(&mut join, predicates);
    if !can_flatten(&join) {
        return inputs.push(LogicalPlan::Join(join));
    }
    let equals = match join.null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    };
    let keys = join.on.into_iter().map(|(left, right)| binary_expr(left, equals, right));
    predicates.splice(..0, keys.chain(join.filter.into_iter().flat_map(conjuncts)));
    flatten(Arc::unwrap_or_clone(join.left), inputs, predicates);
    flatten(Arc::unwrap_or_clone(join.right), inputs, predicates);
}

/// Joins the inputs in their order, but each time takes the first that has a key in common with those before.
fn assemble(mut inputs: Vec<LogicalPlan>, mut predicates: Vec<Expr>) -> Result<LogicalPlan> {
    let mut joined = inputs.remove(0);
    while !inputs.is_empty() {
        let has_key = |input: &DFSchema, operator| {
            predicates.iter().any(|it| as_key(it, operator, joined.schema(), input).is_some())
        };
        let next = [Operator::Eq, Operator::IsNotDistinctFrom]
            .into_iter()
            .find_map(|operator| inputs.iter().position(|input| has_key(input.schema(), operator)));
        let (left, right) = (Arc::new(joined), Arc::new(inputs.remove(next.unwrap_or(0))));
        let nulls = NullEquality::NullEqualsNothing;
        let mut join = Join::try_new(
            left,
            right,
            Vec::new(),
            None,
            JoinType::Inner,
            JoinConstraint::On,
            nulls,
            false,
        )?;
        let decidable = predicates.extract_if(.., |it| reads_only(it, &join.schema));
        // A join's own filter cannot wait for a subquery.
        let (above, condition) = decidable.partition(Expr::contains_scalar_subquery);
        set_condition(&mut join, condition);
        joined = filtered(LogicalPlan::Join(join), above);
    }
    Ok(filtered(joined, predicates))
}
