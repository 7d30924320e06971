//! Window functions, and the named windows that they are written out from.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, LogicalPlan, SortExpr, Window, WindowFrame, lit,
};
use datafusion::sql::sqlparser::ast::{
    Ident, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType,
};
use itertools::Itertools;

use super::columns::{find, replace};
use super::scope::Scope;
use super::select::{self, Clauses};
use super::volatile::untagged;
use super::{Binder, contains, refuse};
use crate::error::error_at;
use crate::names;

type Named = (String, WindowSpec);

/// The windows of a WINDOW clause. Each may build on an earlier one.
pub(super) fn define(definitions: Vec<NamedWindowDefinition>) -> Result<Vec<Named>> {
    let mut windows: Vec<Named> = Vec::new();
    for NamedWindowDefinition(name, definition) in definitions {
        if windows.iter().any(|(earlier, _)| names::matches(&name, earlier)) {
            return Err(error_at(name.span, format!("window {name} is defined twice")));
        }
        let window = match definition {
            NamedWindowExpr::NamedWindow(other) => named(&other, &windows)?,
            NamedWindowExpr::WindowSpec(window) => whole(window, &windows)?,
        };
        windows.push((name.value, window));
    }
    Ok(windows)
}

pub(super) fn write_out(over: &mut WindowType, scope: &Scope) -> Result<()> {
    *over = WindowType::WindowSpec(match &*over {
        WindowType::NamedWindow(name) => named(name, &scope.windows)?,
        WindowType::WindowSpec(window) => whole(window.clone(), &scope.windows)?,
    });
    Ok(())
}

fn named(name: &Ident, windows: &[Named]) -> Result<WindowSpec> {
    let known = || windows.iter().map(|(name, _)| name.as_str());
    let found = windows.iter().find(|(known, _)| names::matches(name, known));
    found.map(|(_, window)| window.clone()).ok_or_else(|| names::unknown("window", name, known()))
}

fn whole(window: WindowSpec, windows: &[Named]) -> Result<WindowSpec> {
    let WindowSpec { window_name: Some(name), partition_by, order_by, window_frame } = window
    else {
        return Ok(window);
    };
    let mut base = named(&name, windows)?;
    let overrides = !partition_by.is_empty()
        || !order_by.is_empty() && !base.order_by.is_empty()
        || window_frame.is_some() && base.window_frame.is_some();
    if overrides {
        let message =
            format!("only an ORDER BY or a frame that window {name} lacks can be added to it");
        return Err(error_at(name.span, message));
    }
    base.order_by.extend(order_by);
    Ok(WindowSpec { window_frame: window_frame.or(base.window_frame), ..base })
}

fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(_))
}

pub(super) fn has_call(expr: &Expr) -> bool {
    contains(expr, is_call)
}

pub(super) fn refuse_calls(expr: &Expr, clause: &str) -> Result<()> {
    if has_call(expr) {
        let advice = if ["WHERE", "HAVING"].contains(&clause) { "; write QUALIFY" } else { "" };
        return plan_err!("a window function cannot be used in {clause}{advice}");
    }
    Ok(())
}

/// The partition and the order of a call.
fn keys(call: &Expr) -> (Vec<Expr>, Vec<SortExpr>) {
    let Expr::WindowFunction(call) = call else { return Default::default() };
    (call.params.partition_by.clone(), call.params.order_by.clone())
}

impl Binder<'_> {
    /// Has the plan compute the window functions of the clauses.
    pub(super) fn compute_windows(
        &mut self,
        plan: LogicalPlan,
        clauses: &mut Clauses,
    ) -> Result<LogicalPlan> {
        let written = find(clauses.exprs(), is_call)?.into_iter().unique().collect_vec();
        for call in &written {
            call.apply_children(|part| {
                refuse_calls(part, "another window function")?;
                let is_unnest = |part: &Expr| matches!(part, Expr::Unnest(_));
                refuse(contains(part, is_unnest), "unnest in a window function")?;
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        // A key is needed by the sort and again by the window, and must not differ between them.
        let mut calls = written.clone();
        let params = calls.iter_mut().filter_map(|call| match call {
            Expr::WindowFunction(call) => Some(&mut call.params),
            _ => None,
        });
        let computed = params.flat_map(|params| {
            params
                .partition_by
                .iter_mut()
                .chain(params.order_by.iter_mut().map(|key| &mut key.expr))
        });
        let mut plan = self.compute(plan, computed.filter(|key| key.as_literal().is_none()))?;

        let mut columns = Vec::new();
        let mut windows: Vec<(_, Vec<Expr>)> = Vec::new();
        for call in calls {
            let window = keys(&call);
            let (call, column) = self.names.alias(untagged(call));
            columns.push(column);
            match windows.iter_mut().find(|(known, _)| *known == window) {
                Some((_, calls)) => calls.push(call),
                None => windows.push((window, vec![call])),
            }
        }
        // A window comes right after those whose keys start with its own, and so needs no sort.
        windows.sort_by_cached_key(|((partition, order), _)| {
            let keys = partition.iter().chain(order.iter().map(|key| &key.expr));
            Reverse(keys.map(Expr::to_string).collect_vec())
        });
        for (_, calls) in windows {
            plan = LogicalPlan::Window(Window::try_new(calls, Arc::new(plan))?);
        }
        replace(clauses.exprs(), &written, &columns)?;
        Ok(plan)
    }

    /// DISTINCT ON: for each value of the keys, the row that comes first in `order`.
    pub(super) fn first_of_each(
        &mut self,
        plan: LogicalPlan,
        keys: Vec<Expr>,
        mut order: Vec<SortExpr>,
    ) -> Result<LogicalPlan> {
        order.retain(|key| !keys.contains(&key.expr));
        let frame = WindowFrame::new((!order.is_empty()).then_some(true));
        let call = row_number().partition_by(keys).order_by(order).window_frame(frame).build()?;
        let (call, number) = self.names.alias(call);
        let numbered = LogicalPlan::Window(Window::try_new(vec![call], Arc::new(plan))?);
        select::filter(numbered, number.eq(lit(1_i64)), "DISTINCT ON")
    }
}
