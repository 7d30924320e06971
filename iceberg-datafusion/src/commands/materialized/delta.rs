//! How a plan's rows have changed, from how its tables have.
//!
//! A *delta* has the plan's columns and a sign: 1 for a row that came, and -1 for one that went. A row may be there with both.
//!
//! | Operator | Its delta |
//! | --- | --- |
//! | Filter, projection, `UNNEST`, `UNION ALL` | The same operator over its inputs' deltas |
//! | `L JOIN R` | `ΔL JOIN R`, and `old L JOIN ΔR` |
//! | Left, semi or anti join | `ΔL` joined to `R`. The old rows of `L` that match `ΔR` are joined again, to both versions of `R` |
//! | Aggregate, window | Its rows for the groups that its input's delta touches, in both versions |
//!
//! A delta is read before the other side of its join, so that its keys rule out files there.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, JoinType, internal_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{
    EmptyRelation, Expr, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, TableScan, Unnest,
    ident, lit,
};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use iceberg_core::spec::Schema;
use itertools::Itertools;
use parking_lot::Mutex;

use super::method::History;
use super::query::Source;
use super::shape::keys_of;
use crate::commands::key_values::KeyValues;
use crate::commands::plans::{
    self, columns, filter, is_plain, join_alike, named_as, project, series, union,
};
use crate::commands::spool;
use crate::error::external;
use crate::planner::table_functions::unique_name;
use crate::provider::changes::{Delta, SIGN};
use crate::provider::convert::to_predicate;
use crate::provider::memory::Claim;

/// More keys than this rule out files by their ranges, since a long list takes long to plan.
const MAX_LISTED_KEYS: usize = 1000;
const CONCURRENT_PLANS: usize = 4;

pub(super) struct Deltas<'a> {
    state: &'a SessionState,
    changed: Vec<Changed<'a>>,
    /// For the rows that are held.
    claims: Mutex<Vec<Claim>>,
}

/// A scan whose rows have changed.
struct Changed<'a> {
    source: &'a Source,
    start: Option<i64>,
    delta: Arc<Delta>,
}

/// Rows that have been read, of which there is at least one.
#[derive(Clone)]
pub(super) struct Held {
    pub(super) plan: LogicalPlan,
    pub(super) rows: u64,
    /// For each key that was asked for, if its type can rule out files.
    values: Vec<Option<KeyValues>>,
}

impl Held {
    /// What a row must meet for these expressions to equal the keys of a held row.
    pub(super) fn conditions(&self, keys: &[Expr], schema: &DFSchema) -> Vec<Expr> {
        let pairs =
            self.values.iter().zip(keys).filter_map(|(values, key)| Some((values.as_ref()?, key)));
        let condition = |(values, key): (&KeyValues, &Expr)| {
            let test = values.cast_to(&key.get_type(schema).ok()?)?.condition(key.clone());
            Some(if values.has_null { test.or(key.clone().is_null()) } else { test })
        };
        pairs.filter_map(condition).collect()
    }

    pub(super) fn may_have_null_keys(&self) -> bool {
        self.values.iter().any(|values| values.as_ref().is_none_or(|values| values.has_null))
    }

    /// Whether the first key is 1 in every row.
    pub(super) fn only_adds(&self) -> bool {
        self.values
            .first()
            .and_then(Option::as_ref)
            .is_some_and(|signs| signs.least() == Some(&1i64.into()))
    }

    fn prune(&self, rows: LogicalPlan, keys: &[Expr]) -> Result<LogicalPlan> {
        let conditions = self.conditions(keys, rows.schema());
        filter(rows, conditions)
    }

    /// Those of `rows` whose `keys` are the first columns of a held row.
    pub(super) fn select(&self, rows: LogicalPlan, keys: &[Expr]) -> Result<LogicalPlan> {
        if keys.is_empty() {
            return Ok(rows);
        }
        let on = keys.iter().cloned().zip(columns(self.plan.schema()));
        join_alike(
            self.prune(rows, keys)?,
            JoinType::LeftSemi,
            self.plan.clone(),
            on,
            self.may_have_null_keys(),
        )
    }
}

impl<'a> Deltas<'a> {
    /// Finds the files that have changed.
    pub(super) async fn plan(
        state: &'a SessionState,
        sources: &'a [Source],
        histories: &[History],
    ) -> Result<Self> {
        let mut changed = Vec::new();
        for (source, history) in sources.iter().zip(histories) {
            let (table, all) = (source.provider.table(), source.provider.iceberg_schema());
            // Rows are counted by some column.
            let some = all
                .fields()
                .iter()
                .min_by_key(|field| field.ty().is_nested())
                .filter(|_| source.columns.is_empty());
            let schema = Schema::new(source.columns.iter().chain(some).cloned().collect())
                .map_err(external)?;
            let filter = to_predicate(&source.scan.filters, all);
            let plans = history.stretches().map(|(start, end)| {
                table
                    .changes_between(
                        start.and_then(|id| table.metadata().snapshot(id)).map(Arc::as_ref),
                        end,
                        &schema,
                        &filter,
                    )
                    .boxed()
            });
            let stretches: Vec<_> = stream::iter(plans.collect_vec())
                .buffered(CONCURRENT_PLANS)
                .try_collect()
                .await
                .map_err(external)?;
            let delta = Arc::new(Delta::new(stretches, schema));
            changed.extend((delta.rows_to_read() > 0).then_some(Changed {
                source,
                start: history.start,
                delta,
            }));
        }
        Ok(Self { state, changed, claims: Mutex::default() })
    }

    /// About how many rows must be read to learn the changes of one scan, or of all.
    pub(super) fn rows_to_read(&self, scan: Option<&TableScan>) -> u64 {
        let chosen =
            self.changed.iter().filter(|it| scan.is_none_or(|scan| it.source.scan == *scan));
        chosen.map(|it| it.delta.rows_to_read()).fold(0, u64::saturating_add)
    }

    /// `None` if nothing has changed.
    pub(super) fn of<'b>(
        &'b self,
        plan: &'b LogicalPlan,
    ) -> BoxFuture<'b, Result<Option<LogicalPlan>>> {
        async move {
            let inputs = plan.inputs();
            match plan {
                LogicalPlan::TableScan(scan) => self
                    .change_of(scan)
                    .map(|it| rescan(scan, Arc::clone(&it.delta) as _, Some(ident(SIGN))))
                    .transpose(),
                LogicalPlan::Join(join) => self.of_join(join).await,
                LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
                    self.of_groups(plan, inputs[0]).await
                }
                _ => {
                    let mut parts = Vec::new();
                    for input in inputs {
                        parts.extend(
                            self.of(input)
                                .await?
                                .map(|delta| passed_through(plan, input, delta))
                                .transpose()?,
                        );
                    }
                    union(parts)
                }
            }
        }
        .boxed()
    }

    fn change_of(&self, scan: &TableScan) -> Option<&Changed<'a>> {
        self.changed.iter().find(|it| it.source.scan == *scan)
    }

    /// The plan over its tables as the last refresh read them.
    fn old(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let old = plan.clone().transform_up(|node| {
            let LogicalPlan::TableScan(scan) = &node else { return Ok(Transformed::no(node)) };
            Ok(match self.change_of(scan) {
                Some(Changed { source, start: Some(id), .. }) => Transformed::yes(rescan(
                    scan,
                    Arc::new(source.provider.of_snapshot(*id)),
                    None,
                )?),
                Some(_) => Transformed::yes(LogicalPlan::EmptyRelation(EmptyRelation {
                    produce_one_row: false,
                    schema: Arc::clone(node.schema()),
                })),
                None => Transformed::no(node),
            })
        });
        old.data()
    }

    /// Reads rows now, and notes the values of `keys`. `None` if there are no rows.
    pub(super) async fn hold(
        &self,
        rows: Option<LogicalPlan>,
        keys: &[Expr],
    ) -> Result<Option<Held>> {
        let Some(rows) = rows else { return Ok(None) };
        let can_prune = keys
            .iter()
            .map(|key| key.get_type(rows.schema()).is_ok_and(|it| is_plain(&it)))
            .collect_vec();
        let noted =
            keys.iter().zip(&can_prune).filter(|(_, can)| **can).map(|(key, _)| key.clone());
        let spool = spool::read(self.state, rows, noted.collect(), MAX_LISTED_KEYS).boxed().await?;
        self.claims.lock().push(spool.claim);
        let mut values = spool.keys.into_iter();
        let values =
            can_prune.into_iter().map(|can| can.then(|| values.next()).flatten()).collect();
        Ok((spool.rows > 0).then_some(Held { plan: spool.plan, rows: spool.rows, values }))
    }

    /// The distinct values of `keys` in a delta.
    pub(super) async fn touched(
        &self,
        delta: Option<LogicalPlan>,
        keys: &[Expr],
    ) -> Result<Option<Held>> {
        let (aliases, own) = series("$touched", keys.iter().cloned());
        let distinct = delta.map(|delta| match keys {
            [] => {
                LogicalPlanBuilder::from(delta).project([ident(SIGN)])?.limit(0, Some(1))?.build()
            }
            _ => plans::aggregate(project(delta, aliases)?, own.clone(), Vec::new()),
        });
        self.hold(distinct.transpose()?, &own).await
    }

    async fn of_groups(
        &self,
        node: &LogicalPlan,
        input: &LogicalPlan,
    ) -> Result<Option<LogicalPlan>> {
        let Some(keys) = keys_of(node) else {
            return internal_err!("an operator has no keys to recompute it by");
        };
        let Some(touched) = self.touched(self.of(input).await?, &keys).await? else {
            return Ok(None);
        };
        let version = |input, sign: i64| {
            signed(plans::over(node, touched.select(input, &keys)?)?, node.schema(), lit(sign))
        };
        union([version(input.clone(), 1)?, version(self.old(input)?, -1)?])
    }

    async fn of_join(&self, join: &Join) -> Result<Option<LogicalPlan>> {
        use JoinType::{Inner, LeftSemi, Right, RightAnti, RightSemi};
        let is_mirrored = matches!(join.join_type, Right | RightSemi | RightAnti);
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
        // The outer side is the one whose rows are kept without a match.
        let ((outer, outer_keys), (inner, inner_keys)) =
            mirrored(is_mirrored, (&*join.left, left_keys), (&*join.right, right_keys));
        let joined = |outer: LogicalPlan, inner: LogicalPlan, kind: JoinType| {
            let (left, right) = mirrored(is_mirrored, outer.into(), inner.into());
            Join::try_new(
                left,
                right,
                join.on.clone(),
                join.filter.clone(),
                kind,
                join.join_constraint,
                join.null_equality,
                false,
            )
            .map(LogicalPlan::Join)
        };
        let part =
            |outer, inner, sign| signed(joined(outer, inner, join.join_type)?, &join.schema, sign);

        let mut parts = Vec::new();
        if let Some(delta) = self.hold(self.of(outer).await?, &outer_keys).await? {
            parts.push(part(
                delta.plan.clone(),
                delta.prune(inner.clone(), &inner_keys)?,
                ident(SIGN),
            )?);
        }
        if let Some(delta) = self.hold(self.of(inner).await?, &inner_keys).await? {
            let candidates = delta.prune(self.old(outer)?, &outer_keys)?;
            if join.join_type == Inner {
                parts.push(part(candidates, delta.plan, ident(SIGN))?);
            } else if let Some(touched) = self
                .hold(
                    Some(joined(
                        candidates,
                        delta.plan,
                        if is_mirrored { RightSemi } else { LeftSemi },
                    )?),
                    &outer_keys,
                )
                .await?
            {
                for (inner, sign) in [(inner.clone(), 1i64), (self.old(inner)?, -1)] {
                    parts.push(part(
                        touched.plan.clone(),
                        touched.prune(inner, &inner_keys)?,
                        lit(sign),
                    )?);
                }
            }
        }
        union(parts)
    }
}

fn mirrored<T>(is_mirrored: bool, first: T, second: T) -> (T, T) {
    if is_mirrored { (second, first) } else { (first, second) }
}

/// The columns of `schema`, which `rows` has, and a sign.
pub(super) fn signed(rows: LogicalPlan, schema: &DFSchema, sign: Expr) -> Result<LogicalPlan> {
    project(rows, columns(schema).into_iter().chain([sign.alias(SIGN)]))
}

/// What an operator that sees each row by itself makes of the delta of its `input`.
fn passed_through(
    node: &LogicalPlan,
    input: &LogicalPlan,
    delta: LogicalPlan,
) -> Result<LogicalPlan> {
    let values = match node {
        LogicalPlan::Filter(own) => return filter(delta, [own.predicate.clone()]),
        LogicalPlan::Unnest(own) => {
            let rows =
                Unnest::try_new(delta.into(), own.exec_columns.clone(), own.options.clone())?;
            return signed(LogicalPlan::Unnest(rows), node.schema(), ident(SIGN));
        }
        LogicalPlan::Projection(own) => {
            own.expr.iter().map(|value| value.clone().unalias()).collect()
        }
        LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Sort(_) => {
            columns(input.schema())
        }
        other => return internal_err!("the changes of {} are unknown", other.display()),
    };
    project(delta, named_as(values, node.schema()).into_iter().chain([ident(SIGN)]))
}

/// What `scan` would give from another table with its columns.
fn rescan(
    scan: &TableScan,
    table: Arc<dyn TableProvider>,
    sign: Option<Expr>,
) -> Result<LogicalPlan> {
    let rows = LogicalPlanBuilder::scan(unique_name("$version"), provider_as_source(table), None)?;
    let rows = scan
        .filters
        .iter()
        .try_fold(rows, |rows, test| rows.filter(unnormalize_col(test.clone())))?;
    let own = scan.projected_schema.fields().iter().map(|field| ident(field.name()));
    rows.project(
        named_as(own, &scan.projected_schema).into_iter().chain(sign.map(|sign| sign.alias(SIGN))),
    )?
    .build()
}
