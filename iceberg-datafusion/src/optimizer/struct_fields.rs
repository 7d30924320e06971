//! Has a scan read only the fields of a struct that the query takes out of it.
//!
//! ```text
//! SELECT s.a FROM t     -- s is STRUCT<a INT, b INT>
//!
//! Projection: s[a]                             Projection: s[a]
//!   TableScan: t, s: STRUCT<a, b>       =>       TableScan: t, s: STRUCT<a>
//! ```

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use iceberg_core::spec::{Field, FieldId, Type};
use icesql_workarounds::null_struct_fields::SPREAD_NULLS;

use crate::provider::table::IcebergTableProvider;

/// The rule.
#[derive(Debug)]
pub(super) struct StructFields;

impl OptimizerRule for StructFields {
    fn name(&self) -> &str {
        "struct_fields"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let has_struct = |node: &LogicalPlan| {
            let is_struct = |field: &arrow::datatypes::FieldRef| {
                matches!(field.data_type(), DataType::Struct(_))
            };
            matches!(node, LogicalPlan::TableScan(scan) if scan.source.schema().fields().iter().any(is_struct))
        };
        let search = plan.apply_with_subqueries(|node| {
            Ok(if has_struct(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        });
        if search? == TreeNodeRecursion::Stop {
            narrow_within(plan)
        } else {
            Ok(Transformed::no(plan))
        }
    }
}

/// What is used of a value.
#[derive(Clone)]
enum Need {
    Whole,
    Fields(BTreeMap<String, Need>),
}

impl Need {
    const NOTHING: Self = Self::Fields(BTreeMap::new());

    fn add(&mut self, other: Self) {
        match (&mut *self, other) {
            (Self::Fields(own), Self::Fields(other)) => {
                other
                    .into_iter()
                    .for_each(|(name, need)| own.entry(name).or_insert(Self::NOTHING).add(need));
            }
            _ => *self = Self::Whole,
        }
    }
}

/// By the column's name alone, so that columns of one name need all that either does.
#[derive(Default)]
struct Needs(HashMap<String, Need>);

impl Needs {
    fn add(&mut self, name: &str, need: Need) {
        self.0.entry(name.to_owned()).or_insert(Need::NOTHING).add(need);
    }

    /// Notes what it takes to compute `need` of an expression.
    fn add_for(&mut self, expr: &Expr, need: Need) -> Result<()> {
        match expr {
            Expr::Column(Column { name, .. }) => self.add(name, need),
            Expr::Alias(alias) => self.add_for(&alias.expr, need)?,
            Expr::ScalarFunction(call) if call.name() == SPREAD_NULLS => {
                self.add_for(&call.args[0], need)?
            }
            Expr::ScalarFunction(call)
                if call.func.inner().is::<GetFieldFunc>()
                    && let Some(path) = names(&call.args[1..]) =>
            {
                let within = |need, name: &str| Need::Fields([(name.to_owned(), need)].into());
                self.add_for(&call.args[0], path.into_iter().rev().fold(need, within))?;
            }
            _ => {
                let mut part = |part: &Expr| {
                    stacker::maybe_grow(128 << 10, 2 << 20, || self.add_for(part, Need::Whole))
                };
                expr.apply_children(|child| part(child).map(|()| TreeNodeRecursion::Continue))?;
            }
        }
        Ok(())
    }
}

fn names(keys: &[Expr]) -> Option<Vec<&str>> {
    keys.iter().map(|key| key.as_literal()?.try_as_str()?).collect()
}

/// Narrows what does not reach the plan's own columns.
fn narrow_within(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let outputs = vec![Need::Whole; plan.schema().fields().len()];
    narrow(plan, outputs)
}

fn narrow(plan: LogicalPlan, outputs: Vec<Need>) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Aggregate, Filter, Join, Limit, Projection, Sort, SubqueryAlias, Window};
    let mut needs = Needs::default();
    match &plan {
        Projection(projection) => {
            projection
                .expr
                .iter()
                .zip(outputs)
                .try_for_each(|(expr, need)| needs.add_for(expr, need))?;
        }
        SubqueryAlias(alias) => {
            alias
                .input
                .schema()
                .fields()
                .iter()
                .zip(outputs)
                .for_each(|(it, need)| needs.add(it.name(), need));
        }
        Aggregate(_)
        | Filter(_)
        | Join(_)
        | Limit(_)
        | Sort(_)
        | Window(_)
        | LogicalPlan::TableScan(_) => {
            plan.schema()
                .fields()
                .iter()
                .zip(outputs)
                .for_each(|(it, need)| needs.add(it.name(), need));
            plan.apply_expressions(|expr| {
                needs.add_for(expr, Need::Whole).map(|()| TreeNodeRecursion::Continue)
            })?;
        }
        _ => {
            return plan
                .map_subqueries(narrow_within)?
                .transform_data(|plan| plan.map_children(narrow_within));
        }
    }
    if let LogicalPlan::TableScan(scan) = plan {
        return narrow_scan(scan, &needs);
    }
    let narrowed = plan.map_subqueries(narrow_within)?.transform_data(|plan| {
        plan.map_children(|input| {
            let need = |name: &String| needs.0.get(name).cloned().unwrap_or(Need::NOTHING);
            let outputs = input.schema().fields().iter().map(|field| need(field.name())).collect();
            stacker::maybe_grow(128 << 10, 2 << 20, || narrow(input, outputs))
        })
    })?;
    if narrowed.transformed {
        narrowed.map_data(LogicalPlan::recompute_schema)
    } else {
        Ok(narrowed)
    }
}

fn narrow_scan(scan: TableScan, needs: &Needs) -> Result<Transformed<LogicalPlan>> {
    let source = source_as_provider(&scan.source).ok();
    let table = source.as_ref().and_then(|source| source.downcast_ref::<IcebergTableProvider>());
    let mut unused = Vec::new();
    for column in table.iter().flat_map(|table| table.iceberg_schema().fields()) {
        find_unused(column, needs.0.get(column.name()).unwrap_or(&Need::Whole), &mut unused);
    }
    let Some(table) = table.filter(|_| !unused.is_empty()) else {
        return Ok(Transformed::no(LogicalPlan::TableScan(scan)));
    };
    let source = provider_as_source(Arc::new(table.without_nested(&unused)?));
    let TableScan { table_name, projection, filters, fetch, .. } = scan;
    let scan =
        LogicalPlanBuilder::scan_with_filters_fetch(table_name, source, projection, filters, fetch);
    scan?.build().map(Transformed::yes)
}

fn find_unused(field: &Field, need: &Need, unused: &mut Vec<FieldId>) {
    if let (Type::Struct(fields), Need::Fields(needs)) = (field.ty(), need)
        && fields.iter().any(|field| needs.contains_key(field.name()))
    {
        for field in fields {
            match needs.get(field.name()) {
                Some(need) => find_unused(field, need, unused),
                None => unused.push(field.id()),
            }
        }
    }
}
