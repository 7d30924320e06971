//! What a session remembers of its prepared queries and temporary views, beside DataFusion's plans of them.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Weak};

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, CastKind, Query, Value, visit_expressions_mut};
use icesql_workarounds::tree::{input_schema, mentions};
use parking_lot::Mutex;

use super::Place;
use crate::functions::time::is_instant;
use crate::sql::StatementContext;

#[derive(Default)]
pub(crate) struct Kept {
    pub(super) queries: Mutex<HashMap<String, Arc<Prepared>>>,
    /// The views that work with local times, each with the zone that it was planned in.
    zoned_views: Mutex<Vec<ZonedView>>,
}

type ZonedView = (Weak<dyn TableProvider>, Arc<str>);

/// A query that is planned anew for each `EXECUTE`. A kept plan would round each argument to the type that was
/// guessed for it, and stay in the time zone of the `PREPARE`.
pub(super) struct Prepared {
    pub(super) query: Query,
    pub(super) declared: Vec<ast::DataType>,
    pub(super) place: Place,
}

impl Prepared {
    pub(super) async fn plan(
        &self,
        context: &StatementContext,
        arguments: &[ast::Expr],
    ) -> Result<LogicalPlan> {
        for argument in arguments {
            if context.plan_expr(argument.clone(), &DFSchema::empty()).await?.is_volatile() {
                return plan_err!("the argument {argument} of EXECUTE must be a constant");
            }
        }
        let (mut query, mut wanted) = (self.query.clone(), self.declared.len());
        let _: ControlFlow<()> = visit_expressions_mut(&mut query, |expr| {
            if let Some(number) = parameter_number(expr) {
                wanted = wanted.max(number);
                if let Some(argument) = arguments.get(number - 1) {
                    *expr = typed(argument.clone().into(), self.declared.get(number - 1));
                }
            }
            ControlFlow::Continue(())
        });
        if wanted != arguments.len() {
            let given = arguments.len();
            return plan_err!("the prepared query has {wanted} parameters, but {given} are given");
        }
        context.at(self.place.clone()).plan_query(query).await
    }
}

fn parameter_number(expr: &ast::Expr) -> Option<usize> {
    let ast::Expr::Value(value) = expr else { return None };
    let Value::Placeholder(name) = &value.value else { return None };
    name.strip_prefix('$')?.parse().ok().filter(|&number| number > 0)
}

fn typed(expr: Box<ast::Expr>, declared: Option<&ast::DataType>) -> ast::Expr {
    match declared.cloned() {
        Some(data_type) => {
            ast::Expr::Cast { kind: CastKind::Cast, expr, data_type, array: false, format: None }
        }
        None => ast::Expr::Nested(expr),
    }
}

impl Kept {
    pub(crate) fn note_view(&self, view: &Arc<dyn TableProvider>, zone: Arc<str>) -> Result<()> {
        if view.get_logical_plan().map_or(Ok(false), |plan| uses_zone(&plan))? {
            let mut views = self.zoned_views.lock();
            views.retain(|(view, _)| view.strong_count() > 0);
            views.push((Arc::downgrade(view), zone));
        }
        Ok(())
    }

    /// Refuses a view whose plan would mix the days and hours of two zones.
    pub(crate) fn check_zone(&self, view: &Arc<dyn TableProvider>, zone: &str) -> Result<()> {
        let views = self.zoned_views.lock();
        match views.iter().find(|(known, _)| known.ptr_eq(&Arc::downgrade(view))) {
            Some((_, own)) if own.as_ref() != zone => plan_err!(
                "this temporary view computes times in the zone {own}; create it again to read it in {zone}"
            ),
            _ => Ok(()),
        }
    }
}

/// Whether a plan passes an instant to a cast or a function, or gets one from it, for other than literals.
fn uses_zone(plan: &LogicalPlan) -> Result<bool> {
    let search = plan.apply_with_subqueries(|node| {
        let schema = input_schema(node)?;
        let instant = |expr: &Expr| expr.get_type(&schema).is_ok_and(|own| is_instant(&own));
        let converts = |expr: &Expr| {
            matches!(expr, Expr::Cast(_) | Expr::TryCast(_) | Expr::ScalarFunction(_))
                && (expr.any_column_refs() || !instant(expr))
                && matches!(expr.exists(|part| Ok(instant(part))), Ok(true))
        };
        Ok(if mentions(node, converts)? {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}
