//! MERGE: a join of source and target, in which each row takes the first clause that applies to it.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Case, Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, Operator,
    ident, lit,
};
use iceberg_core::expr::Predicate;
use iceberg_core::spec::{Field, MetadataColumn};
use itertools::Itertools;

use super::changes::{self, Changes, Settings};
use super::new_row;
use super::target::{TargetRows, condition, is_subquery};
use crate::commands::spool;
use crate::planner::lossy_text::Lineage;
use crate::provider::write::Destination;
use crate::syntax::ast::{Merge, MergeAction, MergeClause, MergeKind, Verb};
use crate::syntax::parse;

/// Up to this many distinct keys prune one by one, which buckets need. More prune by their ranges.
const MAX_LISTED_KEYS: usize = 10_000;

/// True in every source row, so null where the join found none.
const IN_SOURCE: &str = "$in_source";
/// The number of the clause that a joined row takes, or null.
const CLAUSE: &str = "$clause";

/// A planned WHEN clause.
struct Clause {
    applies: Expr,
    /// Absent for DELETE.
    row: Option<Vec<Expr>>,
}

pub(super) async fn plan(
    target: &TargetRows<'_>,
    merge: &Merge,
    planned: Option<LogicalPlan>,
    will_run: bool,
) -> Result<Changes> {
    let Merge { verb, evolves, table: _, alias: _, source, on, clauses: written_clauses } = merge;
    let (context, table) = (target.context, &target.branch.table);
    let settings = Settings::of(table.metadata(), &format!("{verb:?}").to_lowercase())?;
    let destination = if *verb == Verb::Delete {
        Destination::for_deletes(table)
    } else {
        Destination::new(table)?
    }
    .moving_rows();
    let source = match planned {
        Some(planned) => planned,
        None if *verb == Verb::Merge => context.plan_relation(source.clone()).await?,
        None => context.plan_query(*parse::select_each_from(source.clone())?).await?,
    };
    let mut source = qualified(source, target)?;
    let source_schema = Arc::clone(source.schema());
    let both = source_schema.join(&target.schema)?;
    let on = condition(context, on, &both).await?;
    let mut clauses = Vec::new();
    for clause in written_clauses {
        clauses.push(plan_clause(target, clause, *evolves, &source_schema, &both).await?);
    }
    let lineage = Lineage::of(&source)?;
    for row in clauses.iter().filter_map(|clause| clause.row.as_ref()) {
        lineage.check(row, &both, target.fields())?;
    }

    let has = |kind| written_clauses.iter().any(|clause| clause.kind == kind);
    let keeps_target = has(MergeKind::NotMatchedBySource);
    if *verb != Verb::Merge {
        // WHERE also joins the other tables to each other, and their product must not be read whole.
        let is_of_source = |part: &&Expr| {
            let has_subquery = !matches!(part.exists(|expr| Ok(is_subquery(expr))), Ok(false));
            part.column_refs().iter().all(|column| source_schema.has_column(column))
                && !part.is_volatile()
                && !has_subquery
        };
        if let Some(own) =
            conjunction(split_conjunction(&on).into_iter().filter(is_of_source).cloned())
        {
            source = LogicalPlanBuilder::from(source).filter(own)?.build()?;
        }
    }
    let keys = if will_run && !keeps_target {
        keys(&on, &source_schema, &target.schema)?
    } else {
        Vec::new()
    };
    let mut matchable = vec![on.clone()];
    let mut claim = None;
    if !keys.is_empty() {
        let (of_target, of_source): (Vec<_>, _) = keys.into_iter().unzip();
        let read = spool::read(context.state(), source, of_source, MAX_LISTED_KEYS).await?;
        (source, claim) = (read.plan, Some(read.claim));
        matchable.extend(
            read.keys.into_iter().zip(of_target).map(|(values, key)| values.condition(key)),
        );
    }
    let filter = match conjunction(matchable).filter(|_| !keeps_target) {
        Some(matchable) => target.file_filter(&matchable)?,
        None => Predicate::always(),
    };
    let scanned = target.branch.files(filter.clone()).await?;

    let join_type = match (has(MergeKind::NotMatched), keeps_target) {
        (false, false) => JoinType::Inner,
        (true, false) => JoinType::Left,
        (false, true) => JoinType::Right,
        (true, true) => JoinType::Full,
    };
    let joined = with_column(source.into(), lit(true).alias(IN_SOURCE))?;
    let joined = joined.join_on(target.scan(scanned.clone())?.build()?, join_type, [on])?;
    let numbers =
        (0i32..).zip(&clauses).map(|(number, clause)| (clause.applies.clone(), lit(number)));
    let chosen = with_column(joined, case(None, numbers, None).alias(CLAUSE))?
        .filter(ident(CLAUSE).is_not_null())?;

    let writing = (0i32..)
        .zip(&clauses)
        .filter_map(|(number, clause)| Some((number, clause.row.as_ref()?)))
        .collect_vec();
    let value = |(index, field): (usize, &Field)| match writing.as_slice() {
        [] => changes::null_of(field),
        [(_, row)] if clauses.len() == 1 => Ok(row[index].clone()),
        _ => Ok(by_clause(
            writing.iter().map(|(number, row)| (*number, row[index].clone())),
            changes::null_of(field)?,
        )),
    };
    let row = target.fields().iter().enumerate().map(value).try_collect()?;
    let keep = writing
        .iter()
        .map(|(number, _)| ident(CLAUSE).eq(lit(*number)))
        .reduce(Expr::or)
        .unwrap_or(lit(false));
    let query = chosen.project(changes::columns(target, &destination, row, keep))?.build()?;

    // Deleting a row twice has one meaning, if nothing else could be meant.
    let mut matched = written_clauses.iter().filter(|clause| clause.kind == MergeKind::Matched);
    let repeats = matched.all(|clause| {
        matches!(clause, MergeClause { condition: None, action: MergeAction::Delete, .. })
    });
    Ok(Changes {
        query,

        _source_memory: claim,
        repeats,
        scanned,
        dropped: Vec::new(),
        filter,
        settings,
        destination,
    })
}

/// The source, with a qualifier on each column that tells it from the target's.
fn qualified(source: LogicalPlan, target: &TargetRows<'_>) -> Result<LogicalPlan> {
    let qualifiers = || source.schema().iter().map(|(qualifier, _)| qualifier);
    if let Some(same) =
        qualifiers().flatten().find(|qualifier| qualifier.resolved_eq(&target.qualifier))
    {
        return plan_err!(
            "the source and the target are both called {same}; give one of them an alias"
        );
    }
    if qualifiers().all(|qualifier| qualifier.is_some()) {
        return Ok(source);
    }
    let columns = source
        .schema()
        .iter()
        .map(|(table, field)| match table {
            Some(_) => Expr::from((table, field)),
            None => Expr::from((table, field)).alias_qualified(Some("$unnamed"), field.name()),
        })
        .collect_vec();
    LogicalPlanBuilder::from(source).project(columns)?.build()
}

/// A clause about rows of just one side sees only that side's columns.
async fn plan_clause(
    target: &TargetRows<'_>,
    clause: &MergeClause,
    evolves: bool,
    source: &DFSchema,
    both: &DFSchema,
) -> Result<Clause> {
    let MergeClause { kind, condition: written_condition, action } = clause;
    let (in_source, position) = (ident(IN_SOURCE), target.column(MetadataColumn::Pos.name()));
    let (mut applies, schema) = match kind {
        MergeKind::Matched => (in_source.is_not_null().and(position.is_not_null()), both),
        MergeKind::NotMatched => (position.is_null(), source),
        MergeKind::NotMatchedBySource => (in_source.is_null(), target.schema.as_ref()),
    };
    if let Some(written) = written_condition {
        applies = applies.and(condition(target.context, written, schema).await?);
    }
    let row = match action {
        MergeAction::Delete => None,
        MergeAction::Update(assignments) => {
            Some(new_row::updated(target, assignments, schema).await?)
        }
        MergeAction::Insert { columns, values } => {
            Some(new_row::inserted(target, columns, values, schema).await?)
        }
        MergeAction::UpdateAll | MergeAction::InsertAll => {
            let lacking = |field: &Field| match action {
                _ if !evolves => {
                    plan_err!("* needs column {}, which the source lacks", field.name())
                }
                MergeAction::UpdateAll => Ok(target.column(field.name())),
                _ => Ok(new_row::with_defaults(
                    target.context,
                    std::slice::from_ref(field),
                    vec![None],
                    source,
                )?
                .remove(0)),
            };
            Some(new_row::from_source(target.context, target.fields(), source, lacking)?)
        }
    };
    Ok(Clause { applies, row })
}

/// The equalities between a column of the target and an expression over the source.
fn keys(on: &Expr, source: &DFSchema, target: &DFSchema) -> Result<Vec<(Expr, Expr)>> {
    let mut keys = Vec::new();
    for part in split_conjunction(on) {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = part else { continue };
        let reads_only = |expr: &Expr, schema: &DFSchema| {
            expr.any_column_refs()
                && expr.column_refs().iter().all(|column| schema.has_column(column))
        };
        let mut sides = [(left, right), (right, left)].into_iter();
        let Some((of_target, of_source)) =
            sides.find(|(a, b)| reads_only(a, target) && reads_only(b, source))
        else {
            continue;
        };
        if part.is_volatile() || part.exists(|expr| Ok(is_subquery(expr)))? {
            continue;
        }
        // The join compares both sides as this type. Floats have values that equal each other and sort apart.
        let common =
            comparison_coercion(&of_target.get_type(target)?, &of_source.get_type(source)?);
        if let Some(data_type) = common
            .filter(|common| !common.is_floating() && !common.is_nested() && !common.is_null())
        {
            let source = of_source.as_ref().clone().cast_to(&data_type, source)?;
            keys.push((of_target.as_ref().clone(), source));
        }
    }
    Ok(keys)
}

fn with_column(plan: LogicalPlanBuilder, column: Expr) -> Result<LogicalPlanBuilder> {
    let columns =
        plan.schema().columns().into_iter().map(Expr::Column).chain([column]).collect_vec();
    plan.project(columns)
}

fn by_clause(values: impl Iterator<Item = (i32, Expr)>, otherwise: Expr) -> Expr {
    case(Some(ident(CLAUSE)), values.map(|(number, value)| (lit(number), value)), Some(otherwise))
}

fn case(
    operand: Option<Expr>,
    branches: impl Iterator<Item = (Expr, Expr)>,
    otherwise: Option<Expr>,
) -> Expr {
    let branches = branches.map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    Expr::Case(Case::new(operand.map(Box::new), branches, otherwise.map(Box::new)))
}
