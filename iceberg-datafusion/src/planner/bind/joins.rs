//! Joins, and the keys that USING and NATURAL merge.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{
    self, Expr, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, lit,
};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Ident, Join, JoinConstraint, JoinOperator, TableWithJoins,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use icesql_workarounds::tree::balanced;
use itertools::Itertools;

use super::columns::{Binding, Bound, Visibility};
use super::scope::{self, Scope};
use super::{Binder, refuse, rows, select};
use crate::error::error_at;
use crate::names;

impl Binder<'_> {
    /// The rows of a FROM clause, or one row without columns if it is empty.
    pub(super) fn from(&mut self, items: Vec<TableWithJoins>) -> Result<Bound> {
        let mut items = items.into_iter();
        let Some(first) = items.next() else {
            return Ok(Bound::of(LogicalPlanBuilder::empty(true).build()?));
        };
        let mut left = self.joins(first, &[])?;
        for item in items {
            if let Some(generator) =
                self.generator_of(&item.relation).filter(|_| item.joins.is_empty())
            {
                left = self.expand(left, &generator, false)?;
                continue;
            }
            let right = self.joins(item, &[&left])?;
            left = joined(left, JoinType::Inner, right, None)?;
        }
        Ok(left)
    }

    /// `beside` are the items to the left, for LATERAL.
    pub(super) fn joins(&mut self, item: TableWithJoins, beside: &[&Bound]) -> Result<Bound> {
        let first = self.factor(item.relation, beside)?;
        item.joins.into_iter().try_fold(first, |left, join| self.join(left, join, beside))
    }

    pub(super) fn join(&mut self, left: Bound, join: Join, beside: &[&Bound]) -> Result<Bound> {
        // The parser knows no plain ASOF, so such a join comes marked as GLOBAL.
        let Join { relation, global: mut is_asof, join_operator } = join;
        let (kind, constraint, nearest) = match join_operator {
            JoinOperator::AsOf { match_condition, constraint } => {
                (JoinType::Left, constraint, Some(match_condition))
            }
            other => kind_of(other).map(|(kind, constraint)| (kind, constraint, None))?,
        };
        is_asof |= nearest.is_some();
        let takes_all = match &constraint {
            JoinConstraint::On(condition) => condition.to_string().eq_ignore_ascii_case("true"),
            other => *other == JoinConstraint::None && kind == JoinType::Inner,
        };
        if let Some(generator) = self.generator_of(&relation)
            && takes_all
            && !is_asof
            && beside.is_empty()
            && matches!(kind, JoinType::Inner | JoinType::Left)
        {
            return self.expand(left, &generator, kind == JoinType::Left);
        }
        let right = self.factor(relation, &[beside, &[&left]].concat())?;
        refuse(is_asof && matches!(right.plan, LogicalPlan::Subquery(_)), "a lateral ASOF JOIN")?;
        let constraint = match (constraint, nearest) {
            (constraint, None) => constraint,
            (JoinConstraint::None, Some(nearest)) => JoinConstraint::On(nearest),
            (JoinConstraint::On(keys), Some(nearest)) => {
                JoinConstraint::On(rows::binary(keys, BinaryOperator::And, nearest))
            }
            (_, Some(_)) => return plan_err!("MATCH_CONDITION takes its keys after ON"),
        };
        let keys = match constraint {
            JoinConstraint::None if kind == JoinType::Inner && !is_asof => {
                return joined(left, kind, right, None);
            }
            JoinConstraint::None => return plan_err!("this join needs ON or USING"),
            JoinConstraint::On(condition) => {
                let scope = Scope::of_all(&[&left, &right])?;
                let condition = self.row_expr(condition, "ON", &scope)?;
                select::check_condition(&condition, "ON", &scope.schema)?;
                return if is_asof {
                    self.asof_join(left, kind, right, Some(condition))
                } else {
                    joined(left, kind, right, Some(condition))
                };
            }
            JoinConstraint::Natural if is_asof => {
                return plan_err!("an ASOF JOIN needs ON or USING");
            }
            JoinConstraint::Using(keys) => {
                let single = |key| names::parts(key).into_iter().exactly_one().ok();
                let keys: Option<Vec<_>> = keys.iter().map(single).collect();
                let message = "USING takes the names of columns, without their tables";
                keys.ok_or_else(|| error_at(Span::empty(), message))?
            }
            JoinConstraint::Natural => {
                let names = shown(&left).into_iter().map(|column| Ident::new(&column.name));
                let others = shown(&right);
                names
                    .filter(|name| others.iter().any(|it| names::matches(name, &it.name)))
                    .collect()
            }
        };
        self.join_using(left, kind, right, &keys, is_asof)
    }

    /// Each key becomes one column, which comes first and has the value of a side that has the row.
    fn join_using(
        &mut self,
        mut left: Bound,
        kind: JoinType,
        mut right: Bound,
        keys: &[Ident],
        is_asof: bool,
    ) -> Result<Bound> {
        let (mut equalities, mut names, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for key in keys {
            let (of_left, of_right) = (take_key(key, &mut left)?, take_key(key, &mut right)?);
            let is_time = is_asof && equalities.len() + 1 == keys.len();
            equalities.push(binary_expr(
                of_left.expr(),
                if is_time { Operator::GtEq } else { Operator::Eq },
                of_right.expr(),
            ));
            let (name, value) = match kind {
                JoinType::Full => (&of_left.name, coalesce(vec![of_left.expr(), of_right.expr()])),
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => {
                    (&of_right.name, of_right.expr())
                }
                _ => (&of_left.name, of_left.expr()),
            };
            names.push(name.clone());
            values.push(value);
        }
        let condition = balanced(equalities, Operator::And).unwrap_or(lit(true));
        let rows = if is_asof {
            self.asof_join(left, kind, right, Some(condition))?
        } else {
            joined(left, kind, right, Some(condition))?
        };
        if is_asof {
            // That join has columns of its own, where the left side's keys were.
            let key = |name: &String| {
                rows.columns
                    .iter()
                    .find(|it| it.visibility == Visibility::Merged && it.name == *name)
            };
            values = names.iter().filter_map(key).map(Binding::expr).collect();
        }
        let plan = self.compute(rows.plan, &mut values)?;
        let merged = names.into_iter().zip(values.iter().filter_map(Expr::try_as_col));
        let merged = merged.map(|(name, column)| Binding::new(None, name, column.clone()));
        Ok(Bound { plan, columns: merged.chain(rows.columns).collect() })
    }
}

fn shown(side: &Bound) -> Vec<&Binding> {
    side.columns.iter().filter(|column| column.is_shown()).collect()
}

/// Finds a key on one side of a join, which from then on shows it only after its table's name.
fn take_key(key: &Ident, side: &mut Bound) -> Result<Binding> {
    let columns = shown(side);
    let Some(found) = scope::column_among(key, &columns)?.cloned() else {
        return Err(names::unknown("column", key, columns.iter().map(|it| it.name.as_str())));
    };
    for column in side.columns.iter_mut().filter(|it| it.is_shown() && it.column == found.column) {
        column.visibility = Visibility::Merged;
    }
    Ok(found)
}

/// The optimizer finds the keys in the condition.
fn joined(left: Bound, kind: JoinType, right: Bound, condition: Option<Expr>) -> Result<Bound> {
    let columns = match kind {
        JoinType::LeftSemi | JoinType::LeftAnti => left.columns,
        JoinType::RightSemi | JoinType::RightAnti => right.columns,
        _ => [left.columns, right.columns].concat(),
    };
    let join = logical_expr::Join::try_new(
        Arc::new(left.plan),
        Arc::new(right.plan),
        Vec::new(),
        condition,
        kind,
        logical_expr::JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    );
    Ok(Bound { plan: LogicalPlan::Join(join?), columns })
}

fn kind_of(operator: JoinOperator) -> Result<(JoinType, JoinConstraint)> {
    use JoinOperator::*;
    Ok(match operator {
        Join(on) | Inner(on) | CrossJoin(on) => (JoinType::Inner, on),
        Left(on) | LeftOuter(on) => (JoinType::Left, on),
        Right(on) | RightOuter(on) => (JoinType::Right, on),
        FullOuter(on) => (JoinType::Full, on),
        Semi(on) | LeftSemi(on) => (JoinType::LeftSemi, on),
        Anti(on) | LeftAnti(on) => (JoinType::LeftAnti, on),
        RightSemi(on) => (JoinType::RightSemi, on),
        RightAnti(on) => (JoinType::RightAnti, on),
        CrossApply | OuterApply => return plan_err!("APPLY is not supported; write LATERAL"),
        AsOf { .. } | StraightJoin(_) | ArrayJoin | LeftArrayJoin | InnerArrayJoin => {
            return plan_err!("this kind of join is not supported");
        }
    })
}
