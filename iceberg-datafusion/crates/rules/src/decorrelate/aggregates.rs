//! Pulls the correlation up through an aggregate, by adding its keys to the groups.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, JoinType};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, first_value, min};
use datafusion::logical_expr::utils::{conjunction, grouping_set_to_exprlist};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, GroupingSet, cast, ident, lit, when,
};
use itertools::Itertools;

use super::build;
use super::dependent::{DependentJoin, Rows};

/// The rows, their key columns, a column for each group, and the calls over them.
type AggregateInput = (Rows, Vec<Expr>, Vec<Expr>, Vec<Expr>);

impl DependentJoin<'_> {
    pub(super) fn aggregate(&self, node: &Aggregate) -> Result<Rows> {
        let rows = self.pull_up(&node.input)?;
        let groups = grouping_set_to_exprlist(&node.group_expr)?;
        let groups = self.translate_all(groups, &node.input, &rows)?;
        let calls = self.translate_all(&node.aggr_expr, &node.input, &rows)?;
        match &node.group_expr[..] {
            [Expr::GroupingSet(sets)] => self.grouping_sets(node, sets, rows, groups, calls),
            _ => self.group(rows, groups, calls),
        }
    }

    /// The result's columns are the groups and then the calls.
    pub(super) fn group(&self, rows: Rows, groups: Vec<Expr>, calls: Vec<Expr>) -> Result<Rows> {
        let (mut rows, keys, mut columns, calls) = self.aggregate_input(rows, groups, calls)?;
        let is_total = columns.is_empty();
        let (aliases, results) = self.context.aliases(calls.clone());
        rows.plan = build::aggregate(rows.plan, [keys, columns.clone()].concat(), aliases)?;
        for (call, result) in calls.iter().zip(results) {
            columns.push(match is_total {
                true => or_value_for_no_rows(call, result, rows.plan.schema())?,
                false => result,
            });
        }
        Ok(Rows { columns, having: is_total.then(Vec::new), is_unique: is_total, ..rows })
    }

    fn aggregate_input(
        &self,
        rows: Rows,
        groups: Vec<Expr>,
        calls: Vec<Expr>,
    ) -> Result<AggregateInput> {
        let (group_count, mut exprs) = (groups.len(), [groups, calls].concat());
        let (Rows { mut plan, conditions, .. }, keys) = self.partition(rows, &mut exprs)?;
        let calls = exprs.split_off(group_count);
        let groups = self.context.append(&mut plan, exprs)?;
        let keys = keys.into_iter().map(|key| key.inner).collect();
        Ok((Rows { plan, conditions, ..Rows::default() }, keys, groups, calls))
    }

    /// The keys go before each set, so that the other columns keep their bits in the grouping id.
    fn grouping_sets(
        &self,
        node: &Aggregate,
        sets: &GroupingSet,
        mut rows: Rows,
        mut groups: Vec<Expr>,
        mut calls: Vec<Expr>,
    ) -> Result<Rows> {
        let has_empty_set = match sets {
            GroupingSet::GroupingSets(sets) => sets.iter().any(Vec::is_empty),
            GroupingSet::Rollup(_) | GroupingSet::Cube(_) => true,
        };
        if has_empty_set {
            rows = self.with_row_for_no_rows(rows, &mut groups, &mut calls)?;
        }
        let (rows, keys, mut columns, calls) = self.aggregate_input(rows, groups, calls)?;
        let pairs = sets.distinct_expr().into_iter().cloned().zip(columns.clone()).collect_vec();
        let sets = build::substitute(Expr::GroupingSet(sets.clone()), &pairs)?;
        let (calls, mut results) = self.context.aliases(calls);
        let mut plan = build::aggregate(rows.plan, [keys, vec![sets]].concat(), calls)?;

        let all_bits = lit(1_u64.checked_shl(pairs.len() as u32).map_or(u64::MAX, |bit| bit - 1));
        let id = cast(ident(Aggregate::INTERNAL_GROUPING_ID), DataType::UInt64) & all_bits.clone();
        if let Some(real_rows) = results.pop_if(|_| has_empty_set) {
            plan = build::filter(plan, vec![real_rows.gt(lit(0_i64)).or(id.clone().eq(all_bits))])?;
        }
        columns.push(cast(id, node.schema.field(pairs.len()).data_type().clone()));
        columns.extend(results);
        Rows { plan, columns, ..rows }.renamed(self.context)
    }

    /// The empty grouping set gives a row even for no input. So each outer row gets at least one row, which
    /// the calls ignore. A last call is added, which counts the real ones.
    fn with_row_for_no_rows(
        &self,
        rows: Rows,
        groups: &mut [Expr],
        calls: &mut Vec<Expr>,
    ) -> Result<Rows> {
        let mut rows = self.localize(rows, &mut [])?;
        let marker = self.context.append_one(&mut rows.plan, lit(true))?;
        let is_real = marker.clone().is_not_null();
        for group in groups {
            *group = when(is_real.clone(), std::mem::take(group)).end()?;
        }
        for call in calls.iter_mut() {
            if let Expr::AggregateFunction(call) = call {
                let filter = call.params.filter.take().map(|filter| *filter);
                call.params.filter =
                    conjunction([is_real.clone()].into_iter().chain(filter)).map(Box::new);
            }
        }
        calls.push(count(marker));
        self.join_domain_as(JoinType::Left, rows)
    }
}

/// An outer join gives NULL where no group matches, but a count of no rows is 0.
fn or_value_for_no_rows(call: &Expr, result: Expr, schema: &DFSchema) -> Result<Expr> {
    let Expr::AggregateFunction(call) = call else { return Ok(result) };
    match call.func.default_value(&result.get_type(schema)?) {
        Ok(value) if !value.is_null() => {
            when(result.clone().is_null(), lit(value)).otherwise(result)
        }
        _ => Ok(result),
    }
}

/// An aggregate that gives the value of a column, for groups in which it has only one.
pub(super) fn any_value(column: &Expr, schema: &DFSchema) -> Result<Expr> {
    use DataType::{Date32, Timestamp};
    let data_type = column.get_type(schema)?;
    // `min` is much faster, where it is exact.
    let is_ordered = data_type.is_integer()
        || data_type.is_decimal()
        || data_type.is_string()
        || matches!(data_type, Date32 | Timestamp(..));
    Ok(if is_ordered { min(column.clone()) } else { first_value(column.clone(), Vec::new()) })
}
