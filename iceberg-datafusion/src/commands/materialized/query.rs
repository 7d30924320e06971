//! A view's query, planned on the tables that a statement sees.

use std::sync::Arc;

use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, Volatility};
use iceberg_core::catalog::Namespace;
use iceberg_core::materialized_view::{self, Definition, SourceState, State};
use iceberg_core::spec::{Field, MetadataColumn, Snapshot};
use iceberg_core::uuid::Uuid;
use icesql_functions::Dialect;
use icesql_rules::MAY_BE_SHARED;
use itertools::Itertools;

use super::shape::Shape;
use crate::commands::plans::{columns, named_as, no_set_operation, project};
use crate::error::{external, iceberg_error};
use crate::planner::StatementContext;
use crate::planner::lookup::FullName;
use crate::provider::scan::columns_in;
use crate::syntax::parse;
use crate::{IcebergTableProvider, SqlError};

pub(crate) struct Query {
    /// With the view's dialect, namespace and time zone.
    pub(super) context: StatementContext,
    pub(crate) plan: LogicalPlan,
    pub(super) refresh: Refreshable,
    pub(super) sources: Vec<Source>,
    digest: String,
}

/// How a query's rows can be kept current. A text says why not better.
pub(super) enum Refreshable {
    Incrementally(Box<Shape>),
    WhenSourcesChange(String),
    /// Its rows can change while its tables do not.
    Always(String),
}

/// One scan of an Iceberg table.
pub(super) struct Source {
    pub(super) scan: TableScan,
    pub(super) provider: IcebergTableProvider,
    pub(super) snapshot: Option<Arc<Snapshot>>,
    /// Those that it gives or filters by, in the table's order.
    pub(super) columns: Vec<Field>,
}

impl Query {
    pub(crate) async fn plan(
        context: &StatementContext,
        name: &FullName,
        definition: &Definition,
    ) -> Result<Self> {
        let Definition { sql, dialect, scope } = definition;
        let Some(dialect) = Dialect::named(dialect) else {
            return plan_err!(
                "{} is in the {dialect} dialect, which icesql does not read",
                name.quoted()
            );
        };
        let place = context.place_of_view(
            name,
            scope.catalog.as_deref(),
            &Namespace::new(&scope.namespace),
        )?;
        let context = context
            .in_materialized_view(name.quoted(), place, &scope.time_zone)?
            .in_dialect(dialect);
        let planned = async { context.plan_query(*parse::query(sql, dialect)?).await };
        // A position would be in the view's text, not in the statement's.
        let plan = planned.await.map_err(|error| {
            if iceberg_error(&error).is_some() { error } else { SqlError::from(error).into() }
        })?;
        let Survey { mut sources, series, volatility } = Survey::of(&plan)?;
        let refresh = match volatility {
            Some(why) => Refreshable::Always(why),
            None => match Shape::of(&optimized(&context, plan.clone())?)? {
                Ok(shape) => {
                    sources = Survey::of(&shape.plan)?.sources;
                    Refreshable::Incrementally(shape.into())
                }
                Err(why) => Refreshable::WhenSourcesChange(why),
            },
        };
        let parts = definition.properties().into_values().chain(context.views_read()).chain(series);
        Ok(Self { digest: materialized_view::digest(parts), context, plan, refresh, sources })
    }

    /// The plan of a full refresh.
    pub(super) fn rows(&self) -> LogicalPlan {
        match &self.refresh {
            Refreshable::Incrementally(shape) if shape.breaks_ties => shape.plan.clone(),
            _ => self.plan.clone(),
        }
    }

    /// What a refresh from this plan records.
    pub(super) fn state(&self) -> State {
        State {
            query: self.digest.clone(),
            incremental: matches!(self.refresh, Refreshable::Incrementally(_)),
            sources: self.sources.iter().map(Source::state).collect(),
            ..State::default()
        }
    }

    pub(super) fn reads(&self, table: Uuid) -> bool {
        self.sources.iter().any(|source| source.provider.table().metadata().uuid() == table)
    }
}

impl Source {
    fn new(scan: &TableScan, provider: &IcebergTableProvider) -> Result<Self> {
        let schema = provider.iceberg_schema();
        let filtered = columns_in(&scan.filters, schema);
        let is_read = |field: &&Field| {
            filtered.contains(field)
                || scan.projected_schema.has_column_with_unqualified_name(field.name())
        };
        Ok(Self {
            snapshot: provider.table().snapshot_at(provider.version()).map_err(external)?.cloned(),
            columns: schema.fields().iter().filter(is_read).cloned().collect(),
            scan: scan.clone(),
            provider: provider.clone(),
        })
    }

    pub(super) fn name(&self) -> String {
        self.provider.table().name()
    }

    pub(super) fn state(&self) -> SourceState {
        SourceState {
            uuid: self.provider.table().metadata().uuid(),
            snapshot_id: self.snapshot.as_ref().map(|snapshot| snapshot.id()),
            columns: materialized_view::columns_digest(&self.columns),
        }
    }
}

/// What a plan's rows depend on.
#[derive(Default)]
struct Survey {
    sources: Vec<Source>,
    /// Their bounds are computed while planning, perhaps from the date.
    series: Vec<String>,
    volatility: Option<String>,
}

impl Survey {
    fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut survey = Self::default();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                survey.add(scan)?;
            }
            node.apply_expressions(|expr| {
                expr.apply(|part| {
                    if let Expr::ScalarFunction(call) = part
                        && call.func.signature().volatility != Volatility::Immutable
                    {
                        survey.volatility.get_or_insert_with(|| {
                            format!("it calls {}, whose value changes", call.name())
                        });
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        Ok(survey)
    }

    fn add(&mut self, scan: &TableScan) -> Result<()> {
        let provider = source_as_provider(&scan.source)?;
        if let Some(table) = provider.downcast_ref::<IcebergTableProvider>() {
            let stored = table.iceberg_schema().fields().len();
            // Compaction changes most of them.
            if let Some(column) = provider.schema().fields().get(stored) {
                self.volatility = Some(format!("it reads the metadata column {}", column.name()));
            }
            self.sources.push(Source::new(scan, table)?);
        } else if provider.is::<GenerateSeriesTable>() {
            self.series.push(format!("{provider:?}"));
        } else if !provider.is::<CteWorkTable>() {
            self.volatility = Some("it reads a system table or a table function".to_owned());
        }
        Ok(())
    }
}

/// A plan whose parts can go into others, which are then analyzed and optimized in their turn.
fn optimized(context: &StatementContext, plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = context.state().optimize(&unshared(plan)?)?.transform_up(|node| match node {
        LogicalPlan::Join(join) => Ok(Transformed::yes(no_set_operation(join))),
        other => Ok(Transformed::no(other)),
    });
    plan.data()
}

/// The plan without the marks by which the optimizer would hide a repeated `WITH` query in a table.
fn unshared(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plain = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::SubqueryAlias(mark) if mark.alias.table().starts_with(MAY_BE_SHARED) => {
            let named = named_as(columns(mark.input.schema()), &mark.schema);
            project(Arc::unwrap_or_clone(mark.input), named).map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    });
    plain.data()
}

/// A column of the view that would hide one by which its rows are deleted.
pub(super) fn hidden_metadata_column(plan: &LogicalPlan) -> Option<&'static str> {
    let names = plan.schema().fields().iter().map(|field| field.name().as_str()).collect_vec();
    MetadataColumn::ALL.iter().map(|column| column.name()).find(|name| names.contains(name))
}
