//! Pulls the correlation up through a join within the subquery.

use datafusion::common::{JoinType, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, binary_expr, when};

use super::build::{self, conjuncts};
use super::dependent::{DependentJoin, Rows};

impl DependentJoin<'_> {
    pub(super) fn join(&self, node: &Join) -> Result<Rows> {
        if node.null_aware {
            return not_impl_err!("a subquery that was already optimized cannot be decorrelated");
        }
        let left = self.localize(self.pull_up(&node.left)?, &mut [])?;
        let right = self.localize(self.pull_up(&node.right)?, &mut [])?;
        let sides = [(node.left.schema().as_ref(), &left), (node.right.schema().as_ref(), &right)];
        let mut on = Vec::new();
        for (left, right) in &node.on {
            let (left, right) =
                (self.translate(left, &sides[..1])?, self.translate(right, &sides[1..])?);
            on.push(binary_expr(left, build::key_operator(node), right));
        }
        if let Some(filter) = &node.filter {
            on.extend(conjuncts(self.translate(filter, &sides)?));
        }
        match node.join_type {
            JoinType::Inner if left.conditions.is_empty() || right.conditions.is_empty() => {
                self.inner_join(left, right, on)
            }
            JoinType::Full => self.full_join(left, right, on),
            JoinType::Right => {
                let right_width = right.columns.len();
                let mut rows = self.left_join(right, JoinType::Left, left, on)?;
                rows.columns.rotate_left(right_width);
                Ok(rows)
            }
            kind @ (JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark) => {
                self.left_join(right, kind.swap(), left, on)
            }
            kind => self.left_join(left, kind, right, on),
        }
    }

    /// At most one side has conditions, and they can as well come after the join.
    fn inner_join(&self, left: Rows, right: Rows, on: Vec<Expr>) -> Result<Rows> {
        let (correlated, local) = on.into_iter().partition(|part| self.is_correlated(part));
        let rows = Rows {
            plan: build::join(left.plan, JoinType::Inner, right.plan, local)?,
            columns: [left.columns, right.columns].concat(),
            conditions: [left.conditions, right.conditions].concat(),
            domain: [left.domain, right.domain].concat(),
            is_unique: left.is_unique && right.is_unique,
            ..Rows::default()
        };
        self.filter(rows, correlated)
    }

    /// The conditions of the right side become the join's, with the outer values taken from the left side.
    fn left_join(
        &self,
        left: Rows,
        kind: JoinType,
        mut right: Rows,
        mut on: Vec<Expr>,
    ) -> Result<Rows> {
        on.append(&mut right.conditions);
        let mut rows = self.localize(left, &mut on)?;
        if kind == JoinType::LeftMark {
            rows.columns.push(self.context.mark(&mut rows.plan, right.plan, on)?);
            return Ok(rows);
        }
        if kind == JoinType::Left {
            right = right.null_padded(self.context)?;
        }
        if matches!(kind, JoinType::Inner | JoinType::Left) {
            rows.columns.append(&mut right.columns);
            rows.is_unique &= right.is_unique;
        }
        rows.plan = build::join(rows.plan, kind, right.plan, on)?;
        Ok(rows)
    }

    /// Both sides are joined to the domain, as a row of either may be without a partner.
    fn full_join(&self, left: Rows, right: Rows, on: Vec<Expr>) -> Result<Rows> {
        let left = self.join_domain(left)?.null_padded(self.context)?;
        let right = self.join_domain(right)?.null_padded(self.context)?;
        let ((outer_key, left_key), (_, right_key)) =
            (left.domain[0].clone(), right.domain[0].clone());
        let mut on = build::substitute_all(on, &left.domain)?;
        on.push(left_key.clone().eq(right_key.clone()));
        let mut plan = build::join(left.plan, JoinType::Full, right.plan, on)?;
        let key = when(left_key.clone().is_null(), right_key).otherwise(left_key)?;
        let conditions = vec![outer_key.eq(self.context.append_one(&mut plan, key)?)];
        Ok(Rows {
            plan,
            columns: [left.columns, right.columns].concat(),
            conditions,
            ..Rows::default()
        })
    }
}
