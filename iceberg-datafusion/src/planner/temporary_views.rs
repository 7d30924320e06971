//! Reading a temporary view.
//!
//! DataFusion holds the plan that a view was created with. A statement plans the view's query again, so that it sees
//! the views and files that it names as they are now.

use std::ops::ControlFlow;
use std::sync::{Arc, Weak};

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Ident, Query, visit_relations};
use icesql_functions::time::is_instant;
use icesql_functions::{Dialect, time_zone};
use icesql_workarounds::tree::{input_schema, mentions};
use itertools::Itertools;
use parking_lot::Mutex;

use super::lossy_text::keep_traceable;
use super::{CurrentNamespace, StatementContext, Variables, lookup};
use crate::error::iceberg_error;
use crate::{SqlError, names};

/// A view's query, and what gave that its meaning.
struct Definition {
    name: String,
    query: Query,
    /// The names of the query's columns, and those that the view gives them.
    columns: Vec<(String, String)>,
    /// The session's own tables and views that it names.
    reads: Vec<String>,
    /// Its other names, which a later temporary table or view must not take over.
    in_catalogs: Arc<[Vec<Ident>]>,
    place: CurrentNamespace,
    dialect: Dialect,
    variables: Variables,
}

impl Definition {
    /// Its plan, which a statement makes once.
    async fn plan(&self, now: &StatementContext) -> Result<LogicalPlan> {
        let context = now
            .at(self.place.clone())
            .in_dialect(self.dialect)
            .with_variables(self.variables.clone());
        let context = context.in_temporary_view(Arc::clone(&self.in_catalogs));
        let plan = async || self.conform(context.plan_query(self.query.clone()).await?);
        let planned = now.planned_temporary_view(&self.name).get_or_try_init(plan).await.cloned();
        // The position is in the view's text, not in the statement's.
        planned.map_err(|error| {
            match iceberg_error(&error).is_some_and(iceberg_core::Error::is_retryable) {
                true => SqlError::from(error).into(),
                false => plan_datafusion_err!(
                    "cannot read the view {}: {}",
                    self.name,
                    SqlError::from(error).message()
                ),
            }
        })
    }

    fn conform(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let now = plan.schema().columns();
        let is_same =
            now.iter().map(|column| &column.name).eq(self.columns.iter().map(|(own, _)| own));
        let column = |(position, (own, name)): (usize, &(String, String))| {
            let found = now.iter().filter(|column| column.name == *own).exactly_one().ok();
            match if is_same { now.get(position) } else { found } {
                Some(column) => Ok(Expr::Column(column.clone()).alias(name)),
                None => plan_err!("its query no longer gives the column {own}"),
            }
        };
        let columns: Vec<_> = self.columns.iter().enumerate().map(column).try_collect()?;
        keep_traceable(LogicalPlanBuilder::from(plan).project(columns)?.build()?)
    }
}

enum Binding {
    Late(Arc<Definition>),
    /// A view over a pipe, or over the view that it replaced, keeps its plan. If that works with local times, this is
    /// their zone.
    Early(Option<Arc<str>>),
}

#[derive(Default)]
pub(crate) struct TemporaryViews(Mutex<Vec<(Weak<dyn TableProvider>, Binding)>>);

impl TemporaryViews {
    /// Records a view before it is registered. `planned` is the plan of `query`.
    pub(crate) async fn note(
        &self,
        context: &StatementContext,
        name: &str,
        view: &Arc<dyn TableProvider>,
        query: &Query,
        planned: &LogicalPlan,
    ) -> Result<()> {
        let mut named = Vec::new();
        let _ = visit_relations(query, |relation| {
            named.push(names::parts(relation));
            ControlFlow::<()>::Continue(())
        });
        let (mut reads, mut in_catalogs) = (Vec::new(), Vec::new());
        for parts in named.into_iter().unique() {
            match lookup::in_session(context, &parts).await? {
                Some(_) => reads.extend(parts.last().map(|last| last.value.clone())),
                None => in_catalogs.push(parts),
            }
        }
        let schema = view.schema();
        let columns = planned.schema().fields().iter().zip(schema.fields());
        let definition = Definition {
            name: name.to_owned(),
            query: query.clone(),
            columns: columns
                .map(|(own, given)| (own.name().clone(), given.name().clone()))
                .collect(),
            reads,
            in_catalogs: in_catalogs.into(),
            place: context.current().committed(),
            dialect: context.dialect(),
            variables: context.environment().variables.clone(),
        };
        let names_it =
            |reader: &Definition| reader.reads.iter().any(|read| is_same_name(read, name));
        let is_circular =
            names_it(&definition) || self.read_by(&definition).iter().any(|read| names_it(read));
        let binding = match is_circular || context.reads_once() {
            true => Binding::Early(
                uses_zone(planned)?.then(|| time_zone(context.state().config_options())),
            ),
            false => Binding::Late(Arc::new(definition)),
        };
        let mut views = self.0.lock();
        views.retain(|(view, binding)| {
            view.strong_count() > 0 && !matches!(binding, Binding::Late(old) if old.name == name)
        });
        views.push((Arc::downgrade(view), binding));
        Ok(())
    }

    /// The views that `reader` reads by any path, each after those that it reads.
    fn read_by(&self, reader: &Definition) -> Vec<Arc<Definition>> {
        fn visit(
            reader: &Definition,
            unseen: &mut Vec<Arc<Definition>>,
            found: &mut Vec<Arc<Definition>>,
        ) {
            for name in &reader.reads {
                if let Some(at) = unseen.iter().position(|view| is_same_name(&view.name, name)) {
                    let view = unseen.swap_remove(at);
                    visit(&view, unseen, found);
                    found.push(view);
                }
            }
        }
        let late = |(view, binding): &(Weak<dyn TableProvider>, Binding)| match binding {
            Binding::Late(definition) if view.strong_count() > 0 => Some(Arc::clone(definition)),
            _ => None,
        };
        let (mut unseen, mut found) = (self.0.lock().iter().filter_map(late).collect(), Vec::new());
        visit(reader, &mut unseen, &mut found);
        found
    }

    /// The plan of `view` for this statement. `None` if the provider itself is to be read.
    pub(super) async fn plan(
        &self,
        context: &StatementContext,
        view: &Arc<dyn TableProvider>,
    ) -> Result<Option<LogicalPlan>> {
        let zone = time_zone(context.state().config_options());
        let definition = match self
            .0
            .lock()
            .iter()
            .find(|(known, _)| known.ptr_eq(&Arc::downgrade(view)))
        {
            Some((_, Binding::Late(definition))) => Arc::clone(definition),
            Some((_, Binding::Early(Some(own)))) if *own != zone => {
                return plan_err!(
                    "this temporary view computes times in the zone {own}; create it again to read it in {zone}"
                );
            }
            _ => return Ok(None),
        };
        // From the bottom up, so that a long chain of views does not deepen the stack.
        for read in self.read_by(&definition) {
            read.plan(context).await?;
        }
        definition.plan(context).await.map(Some)
    }
}

fn is_same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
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
