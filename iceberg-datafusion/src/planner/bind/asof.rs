//! ASOF JOIN: each left row meets the nearest right row that an inequality allows.
//!
//! The rows of both sides are sorted together, so the cost is that of sorting, however many pairs there are. A running
//! count of the right rows then makes a group of each with the left rows that follow it:
//!
//! ```text
//! time  side   count  rate          time  rate
//! 09:00 right  1      5
//! 09:30 left   1             =>     09:30 5
//! 10:00 right  2      6
//! 10:00 left   2                    10:00 6
//! ```

use std::sync::Arc;

use datafusion::common::{DFSchema, JoinType, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_window::expr_fn::first_value;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprFunctionExt, LogicalPlan, Operator, SortExpr, Window, WindowFrame, lit,
};
use datafusion::sql::sqlparser::ast::{SetOperator, SetQuantifier};
use icesql_workarounds::tree::balanced;
use itertools::Itertools;

use super::columns::{Bound, project};
use super::{Binder, refuse, select};

/// A part of the condition, with the left side's operand first.
fn comparison(part: Expr, left: &DFSchema, right: &DFSchema) -> Option<BinaryExpr> {
    let Expr::BinaryExpr(written) = part else { return None };
    let reads = |operand: &Expr, side: &DFSchema| {
        operand.any_column_refs()
            && !operand.is_volatile()
            && operand.column_refs().iter().all(|it| side.has_column(it))
    };
    let swapped = written
        .op
        .swap()
        .map(|op| BinaryExpr::new(written.right.clone(), op, written.left.clone()));
    [Some(written), swapped]
        .into_iter()
        .flatten()
        .find(|it| reads(&it.left, left) && reads(&it.right, right))
}

impl Binder<'_> {
    pub(super) fn asof_join(
        &mut self,
        left: Bound,
        kind: JoinType,
        right: Bound,
        condition: Option<Expr>,
    ) -> Result<Bound> {
        use Operator::{Eq, Gt, GtEq, IsNotDistinctFrom, Lt, LtEq};
        refuse(
            !matches!(kind, JoinType::Inner | JoinType::Left),
            "an ASOF JOIN that is neither inner nor LEFT",
        )?;
        let (of_left, of_right) = (Arc::clone(left.plan.schema()), Arc::clone(right.plan.schema()));
        let parts = condition
            .into_iter()
            .flat_map(split_conjunction_owned)
            .map(|part| comparison(part, &of_left, &of_right));
        let parts = parts.collect::<Option<Vec<_>>>().unwrap_or_default();
        let (mut parts, ordered): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|it| matches!(it.op, Eq | IsNotDistinctFrom));
        let [nearest @ BinaryExpr { op: op @ (Gt | GtEq | Lt | LtEq), .. }] = ordered.as_slice()
        else {
            return plan_err!(
                "an ASOF JOIN needs one inequality between its two sides, and beside that only equalities between them"
            );
        };
        parts.push(nearest.clone());
        let known = parts
            .iter()
            .filter(|it| it.op != IsNotDistinctFrom)
            .map(|it| it.right.clone().is_not_null());
        let matchable =
            select::filter(right.plan, balanced(known, Operator::And).unwrap_or(lit(true)), "ON")?;

        // Both sides get the left's columns, the right's, the operands of the condition, and a mark for the right.
        let nulls = |schema: &DFSchema| vec![Expr::default(); schema.fields().len()];
        let own = |schema: &DFSchema| schema.iter().map(Expr::from).collect_vec();
        let operands =
            |side: fn(&BinaryExpr) -> &Expr| parts.iter().map(side).cloned().collect_vec();
        let mut side = |plan, exprs: [Vec<Expr>; 4]| {
            Ok::<_, datafusion::error::DataFusionError>(Bound::of(project(
                plan,
                exprs.concat().into_iter().map(|it| self.names.alias(it).0).collect(),
            )?))
        };
        let first = side(
            left.plan,
            [own(&of_left), nulls(&of_right), operands(|it| &it.left), vec![Expr::default()]],
        )?;
        let second = side(
            matchable,
            [nulls(&of_left), own(&of_right), operands(|it| &it.right), vec![lit(true)]],
        )?;
        let plan = self.set_operation(first, SetOperator::Union, SetQuantifier::All, second)?.plan;
        let mut columns = own(plan.schema());
        let mut keys = columns.split_off(of_left.fields().len() + of_right.fields().len());
        let (mark, time) = (keys.pop().unwrap_or_default(), keys.pop().unwrap_or_default());

        let order = vec![
            time.sort(matches!(op, Gt | GtEq), true),
            mark.clone().sort(true, matches!(op, Gt | Lt)),
        ];
        let count = Expr::from(WindowFunction::new(count_udaf(), vec![mark.clone()]));
        let (plan, count) = self.running(plan, vec![count], &keys, order)?;
        keys.extend(count.clone());
        let values =
            columns.split_off(of_left.fields().len()).into_iter().map(first_value).collect();
        let (plan, values) =
            self.running(plan, values, &keys, vec![mark.clone().sort(true, false)])?;
        let is_matched =
            count.into_iter().filter(|_| kind == JoinType::Inner).map(|count| count.gt(lit(0_i64)));
        let plan = select::filter(plan, is_matched.fold(mark.is_null(), Expr::and), "ON")?;
        let plan = project(plan, [columns, values].concat())?;

        let (mut bindings, before) =
            ([left.columns, right.columns].concat(), of_left.join(&of_right)?);
        for binding in &mut bindings {
            binding.column =
                plan.schema().qualified_field(before.index_of_column(&binding.column)?).into();
        }
        Ok(Bound { plan, columns: bindings })
    }

    /// Has the plan compute window functions over the rows up to each, and gives their columns.
    fn running(
        &mut self,
        plan: LogicalPlan,
        calls: Vec<Expr>,
        keys: &[Expr],
        order: Vec<SortExpr>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let over = |call: Expr| {
            call.partition_by(keys.to_vec())
                .order_by(order.clone())
                .window_frame(WindowFrame::new(Some(true)))
                .build()
        };
        let calls: Vec<_> = calls.into_iter().map(over).try_collect()?;
        let (calls, columns) = calls.into_iter().map(|call| self.names.alias(call)).unzip();
        Ok((LogicalPlan::Window(Window::try_new(calls, Arc::new(plan))?), columns))
    }
}
