//! Adjusting a stored group's `count`, `sum`, `min` and `max` by a change.
//!
//! A view has no hidden columns, so it does not always tell whether a group has rows left, or a sum has values. Such a group is
//! recomputed, as is one that loses its least or greatest value. Floats are never adjusted, since their sums would drift.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{JoinType, ScalarValue};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, cast, ident, lit, when};
use itertools::Itertools;

use super::delta::Held;
use super::shape::Top;
use super::storage::{Storage, column};
use crate::commands::plans::{
    aggregate, columns, extend, filter, is_plain, join_alike, named_as, project, series,
};
use crate::provider::changes::SIGN;

const IS_STORED: &str = "$is_stored";
const ROWS: &str = "$rows";
/// True, false, or NULL where the group must be recomputed.
const EXISTS: &str = "$exists";

pub(super) struct Totals(Vec<Total>);

struct Total {
    call: AggregateFunction,
    kind: Kind,
    data_type: DataType,
    /// The column of the view that holds it.
    stored: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    CountRows,
    Count,
    Sum,
    Min,
    Max,
}

/// A total after the change.
struct Adjusted {
    value: Expr,
    /// Whether the value is right, given that the group has rows.
    is_known: Expr,
    proves_rows: Expr,
}

impl Totals {
    /// `None` unless every aggregate is of these kinds, and is a column of the view.
    pub(super) fn of(top: &Top) -> Option<Self> {
        let LogicalPlan::Aggregate(node) = &top.node else { return None };
        let outputs = node.schema.iter().skip(node.group_expr.len());
        let total =
            |(call, (table, field)): (&Expr, (_, &datafusion::arrow::datatypes::FieldRef))| {
                let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else {
                    return None;
                };
                let [argument] = &call.params.args[..] else { return None };
                let kind = match call.func.name() {
                    _ if call.params.distinct || !is_plain(field.data_type()) => return None,
                    "count"
                        if call.params.filter.is_none()
                            && argument.as_literal().is_some_and(|it| !it.is_null()) =>
                    {
                        Kind::CountRows
                    }
                    "count" => Kind::Count,
                    "sum" => Kind::Sum,
                    "min" => Kind::Min,
                    "max" => Kind::Max,
                    _ => return None,
                };
                Some(Total {
                    kind,
                    data_type: field.data_type().clone(),
                    stored: top.stored(&Expr::from((table, field)))?,
                    call,
                })
            };
        node.aggr_expr.iter().zip(outputs).map(total).collect::<Option<_>>().map(Self)
    }

    /// Sums up a delta by group. Gives the columns of the keys too, which come first.
    pub(super) fn of_changes(
        &self,
        delta: LogicalPlan,
        keys: &[Expr],
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let (aliases, keys) = series("$group", keys.iter().cloned());
        let (values, own) =
            series("$value", self.0.iter().map(Total::argument).collect::<Result<Vec<_>>>()?);
        let rows = project(delta, aliases.into_iter().chain(values).chain([ident(SIGN)]))?;
        let mut calls = vec![sum(ident(SIGN)).alias(ROWS)];
        for (at, (total, value)) in self.0.iter().zip(own).enumerate() {
            calls.push(
                sum(when(value.clone().is_not_null(), ident(SIGN)).otherwise(lit(0i64))?)
                    .alias(format!("$count{at}")),
            );
            if !matches!(total.kind, Kind::CountRows | Kind::Count) {
                for (name, sign) in [("$came", 1i64), ("$went", -1)] {
                    let value = when(ident(SIGN).eq(lit(sign)), value.clone()).end()?;
                    calls.push(total.call.func.call(vec![value]).alias(format!("{name}{at}")));
                }
            }
        }
        // With no keys, no changes would still give a row.
        Ok((filter(aggregate(rows, keys.clone(), calls)?, [ident(ROWS).is_not_null()])?, keys))
    }

    /// For each changed group: its keys, its totals and whether it exists.
    pub(super) fn adjust(
        &self,
        top: &Top,
        storage: &Storage<'_>,
        changes: &Held,
        stored: LogicalPlan,
    ) -> Result<LogicalPlan> {
        let keys = columns(changes.plan.schema()).into_iter().take(top.keys.len()).collect_vec();
        let on = keys.iter().zip(&top.keys).map(|(key, (_, at))| {
            Ok((storage.convert(key.clone(), &changes.plan, *at)?, column(*at)))
        });
        let stored = extend(stored, [lit(true).alias(IS_STORED)])?;
        let rows = join_alike(
            changes.plan.clone(),
            JoinType::Left,
            stored,
            on.collect::<Result<Vec<_>>>()?,
            changes.may_have_null_keys(),
        )?;

        let (is_stored, zero) = (|| ident(IS_STORED).is_not_null(), || lit(0i64));
        let adjusted: Vec<_> =
            self.0.iter().enumerate().map(|(at, total)| total.adjust(at)).try_collect()?;
        let count = self.0.iter().zip(&adjusted).find(|(total, _)| total.kind == Kind::CountRows);
        let is_empty = match count {
            _ if keys.is_empty() => lit(false),
            Some((_, count)) => count.value.clone().eq(zero()),
            None => (!is_stored()).and(ident(ROWS).eq(zero())),
        };
        let proofs =
            [lit(keys.is_empty()), ident(ROWS).gt(zero()), is_stored().and(ident(ROWS).eq(zero()))];
        let has_rows = proofs
            .into_iter()
            .chain(adjusted.iter().map(|it| it.proves_rows.clone()))
            .fold(lit(false), Expr::or);
        let is_known = adjusted.iter().map(|it| it.is_known.clone()).fold(has_rows, Expr::and);
        // A group that is not stored may be one that HAVING has dropped.
        let is_filtered = top.above.iter().any(|step| matches!(step, LogicalPlan::Filter(_)));
        let exists = when(lit(is_filtered).and(!is_stored()), lit(ScalarValue::Boolean(None)))
            .when(is_empty, lit(false))
            .when(is_known, lit(true))
            .end()?;
        let (totals, _) = series("$total", adjusted.into_iter().map(|it| it.value));
        project(rows, keys.into_iter().chain(totals).chain([exists.alias(EXISTS)]))
    }

    /// The adjusted groups that exist, as the aggregate would give them, and those that must be recomputed.
    pub(super) fn split(
        &self,
        top: &Top,
        adjusted: LogicalPlan,
    ) -> Result<(LogicalPlan, LogicalPlan)> {
        let outputs = named_as(columns(adjusted.schema()), top.node.schema());
        let known = project(filter(adjusted.clone(), [ident(EXISTS)])?, outputs)?;
        Ok((known, extend(filter(adjusted, [ident(EXISTS).is_null()])?, [lit(1i64).alias(SIGN)])?))
    }
}

impl Total {
    /// NULL in a row that the call leaves out.
    fn argument(&self) -> Result<Expr> {
        let mut value = self.call.params.args[0].clone();
        if matches!(self.kind, Kind::CountRows | Kind::Count) {
            value = when(value.is_not_null(), lit(true)).end()?;
        }
        match &self.call.params.filter {
            Some(condition) => when(Expr::clone(condition), value).end(),
            None => Ok(value),
        }
    }

    fn adjust(&self, at: usize) -> Result<Adjusted> {
        let [count, came, went] =
            ["$count", "$came", "$went"].map(|name| ident(format!("{name}{at}")));
        let old = cast(column(self.stored), self.data_type.clone());
        Ok(match self.kind {
            Kind::CountRows | Kind::Count => {
                let value = when(old.clone().is_null(), count.clone()).otherwise(old + count)?;
                Adjusted { proves_rows: value.clone().gt(lit(0i64)), value, is_known: lit(true) }
            }
            Kind::Sum => {
                // Only the result must fit its type.
                let scale =
                    if let DataType::Decimal128(_, scale) = self.data_type { scale } else { 0 };
                let wide = DataType::Decimal256(50, scale);
                let zero = lit(ScalarValue::new_zero(&wide)?);
                let term = |value: Expr| {
                    when(value.clone().is_null(), zero.clone()).otherwise(cast(value, wide.clone()))
                };
                let total =
                    cast(term(old.clone())? + term(came)? - term(went)?, self.data_type.clone());
                let keeps_count = count.clone().eq(lit(0i64));
                let has_values = total
                    .clone()
                    .not_eq(lit(ScalarValue::new_zero(&self.data_type)?))
                    .or(count.gt(lit(0i64)))
                    .or(old.is_not_null().and(keeps_count.clone()));
                Adjusted {
                    value: when(has_values.clone(), total).end()?,
                    is_known: has_values.clone().or(keeps_count),
                    proves_rows: has_values,
                }
            }
            Kind::Min | Kind::Max => {
                let beats = |one: Expr, other: Expr| {
                    if self.kind == Kind::Min { one.lt(other) } else { one.gt(other) }
                };
                let best = when(old.clone().is_null().or(beats(came.clone(), old.clone())), came)
                    .otherwise(old)?;
                let is_known = went.clone().is_null().or(beats(best.clone(), went));
                Adjusted {
                    proves_rows: is_known.clone().and(best.clone().is_not_null()),
                    value: best,
                    is_known,
                }
            }
        })
    }
}
